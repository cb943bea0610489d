# Batched queries get their answers whatever becomes of the worker, and leave nothing behind.
use strict;
use warnings;

use BpnScoring;
use BpnTest;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = start_node('batch', conf => "bpn.max_jobs = 1\nmax_parallel_workers_per_gather = 0");
my $rows = 30000;

query($node, 'CREATE TABLE t AS ' . rows_sql($rows) . q{;
	ANALYZE t;
	SELECT FROM bpn_train('m', 'SELECT a, b, kind, y FROM t LIMIT 3000',
	                      options => '{"hidden": [70, 24], "epochs": 3, "ensemble": 2}');
	SET bpn.enable_batch = off;
	CREATE TABLE scored AS SELECT *, bpn_predict('m', t) AS expected FROM t;
	ANALYZE scored;
	-- Holds a scan up for as long as another session has the lock.
	CREATE FUNCTION gate(int) RETURNS boolean STABLE LANGUAGE plpgsql AS
	    'BEGIN PERFORM pg_advisory_xact_lock_shared(1); RETURN true; END'});

# The rows whose value is the one that it has without batching.
my $agreeing = "SELECT sum((bpn_predict('m', s) = expected)::int) FROM scored s";
my $gated = "$agreeing WHERE id <> 21000 OR gate(id)";

sub await_no_jobs
{
	return $node->poll_query_until('postgres', 'SELECT count(*) = 0 FROM bpn_jobs');
}

sub worker_pid
{
	my $supervisor = query($node, "SELECT pid FROM pg_stat_activity WHERE backend_type = 'bpn worker'");

	for my $file (glob '/proc/[0-9]*/stat')
	{
		my $status = eval { slurp_file($file) } // '';
		return $1 if $status =~ /^(\d+) \(bpn_worker\) \S $supervisor /;
	}
	die 'bpn_worker is not running';
}

# Runs $query in a new session, and $event while the scan stands at the gate. Returns what the
# session printed, with its plan.
sub interrupt
{
	my ($query, $event) = @_;
	my $keeper = $node->background_psql('postgres');
	my $session = $node->background_psql('postgres', on_error_stop => 0);

	await_no_jobs();
	$keeper->query_safe('SELECT pg_advisory_lock(1)');
	$session->query_until(qr/started/, qq{
		LOAD 'auto_explain'; SET auto_explain.log_min_duration = 0; SET auto_explain.log_analyze = on;
		SET auto_explain.log_level = notice;
		\\echo started
		$query;\n});
	$node->poll_query_until('postgres', "SELECT count(*) = 1 FROM pg_stat_activity WHERE wait_event = 'advisory'")
	  or die 'the scan did not reach the gate';
	$event->();
	$keeper->quit;

	my $printed = $session->query('SELECT') . "\n$session->{stderr}";
	my $pid = $session->query('SELECT pg_backend_pid()');

	unlike(slurp_file("/proc/$pid/maps"), qr/bpn rows/, 'the session has let go of its blocks');
	$session->quit;
	return $printed;
}

# This is a session's first query, with nothing preloaded and no worker yet.
$node->restart;
my ($first) = batch_nodes($node, $agreeing);
is_deeply([ @$first{ 'Device', 'Blocks', 'Rows in Backend' } ], [ $device, 8, 0 ], "the first query is batched on $device");
ok(await_no_jobs(), 'its job ends with it');
is(query($node, $agreeing), $rows, 'every value agrees');
is(scalar batch_nodes($node, $agreeing, 'SET bpn.enable_batch = off'), 0, 'bpn.enable_batch turns the node off');

# One model has many categories to look up, and the other has few.
for my $shape ([ wide => 'id % 400', 'auto' ], [ narrow => 'id % 2', 'standard' ])
{
	my ($name, $code, $encoding) = @$shape;
	my $options = literal({ hidden => [24], epochs => 1, ensemble => 2, encoding => $encoding, categorical => ['code'] });
	my $scores = "SELECT id, bpn_predict('$name', a, $code) AS score FROM t";

	await_no_jobs();
	query($node, qq{
		SELECT FROM bpn_train('$name', 'SELECT a, $code AS code, y FROM t LIMIT 8000', options => $options);
		CREATE TABLE $name AS $scores});
	is(query($node, "SET bpn.enable_batch = off; SELECT count(*) FROM $name JOIN t USING (id) WHERE score = bpn_predict('$name', a, $code)"),
		$rows, "a model with $name inputs agrees");
	await_no_jobs();
	is((batch_nodes($node, $scores))[0]{Device}, $device, "on $device");
}

# The blocks of all of a node's calls share one budget.
query($node, q{
	CREATE FUNCTION mapped_mb() RETURNS float8 STABLE LANGUAGE sql AS $$
	    SELECT sum(('x' || lpad(m[2], 16, '0'))::bit(64)::int8 - ('x' || lpad(m[1], 16, '0'))::bit(64)::int8) / 1e6
	    FROM regexp_matches(pg_read_file('/proc/self/maps'), '^(\w+)-(\w+) .*bpn rows', 'gn') m $$;
	CREATE TABLE long_rows AS SELECT id, array_fill(a, ARRAY[60]) AS v, y FROM t LIMIT 5000;
	ANALYZE long_rows;
	SELECT FROM bpn_train('long', 'SELECT v, id, y FROM long_rows LIMIT 100', options => }
	  . $small_network . ')');
my $forty = join ' + ', map { "bpn_predict('long', v, id + $_)" } 1 .. 40;
my $mapped = query($node,
	"BEGIN; DECLARE c CURSOR FOR SELECT $forty FROM long_rows; MOVE 4000 IN c; SELECT mapped_mb()");
ok($mapped > 1 && $mapped < 20, "the blocks of 40 calls take $mapped MB");
await_no_jobs();

# A cursor's blocks grow, until the worker is worth calling.
my (undef, undef, $fetched) = $node->psql('postgres', q{
	LOAD 'auto_explain'; SET auto_explain.log_min_duration = 0; SET auto_explain.log_analyze = on;
	SET auto_explain.log_level = notice;
	BEGIN;
	DECLARE few CURSOR FOR SELECT bpn_predict('m', t) FROM t; MOVE 20 IN few; CLOSE few;
	DECLARE many CURSOR FOR SELECT bpn_predict('m', t) FROM t WHERE id % 7 > 0; MOVE 9000 IN many; CLOSE many});
like($fetched, qr/Rows in Backend: 20\n[^\n]*actual [^\n]*rows=20\b/, 'a cursor reads no more than its first rows');
like($fetched, qr/cursor for.*id % 7.*Device: $device/is, 'and is batched once it has gone far');
await_no_jobs();

my $parallel = 'SET max_parallel_workers_per_gather = 2; SET min_parallel_table_scan_size = 0';
cmp_ok((batch_nodes($node, $agreeing, $parallel))[0]{'Actual Loops'}, '>', 1, 'parallel workers run the node');
is(query($node, "$parallel; $agreeing"), $rows, 'and agree, though only one of them can have a job');

my $printed = interrupt($gated, sub {
	is(query($node, 'SELECT model, phase, device FROM bpn_jobs'), "m|predicting|$device", 'the job is listed');
	query($node, "SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE wait_event = 'advisory'");
});
like($printed, qr/canceling statement/, 'a batched query can be cancelled');

$printed = interrupt($gated, sub { ok(await_no_jobs(), 'a query that is held up gives up its turn') });
like($printed, qr/^$rows\b.*Fallback: bpn_worker closed/s, 'and goes on in the backend');

$printed = interrupt($gated, sub { kill 'KILL', worker_pid() });
like($printed, qr/^$rows\b.*Device: $device.*Fallback: bpn_worker closed/s, 'the worker is killed in mid-query');
is((batch_nodes($node, $agreeing))[0]{Device}, $device, 'the next query starts another');

my $stopped = worker_pid();
$printed = interrupt($gated, sub { kill 'STOP', $stopped });
like($printed, qr/^$rows\b.*Fallback: bpn_worker did not answer/s, 'the worker is stopped in mid-query');
is(query($node, $agreeing), $rows, 'or before the query');
kill 'CONT', $stopped;

await_no_jobs();
my $trainer = $node->background_psql('postgres', on_error_stop => 0);
$trainer->query_until(qr/started/, q{
	\echo started
	SELECT bpn_train('endless', 'SELECT a, y FROM t',
	                 options => '{"hidden": [4], "epochs": 1000000, "patience": 0, "ensemble": 1}');
});
$node->poll_query_until('postgres', "SELECT phase = 'training' FROM bpn_jobs") or die 'training did not start';
my ($busy) = batch_nodes($node, $agreeing);
is_deeply([ @$busy{ 'Device', 'Rows in Backend', 'Fallback' } ], [ 'backend', $rows, 'bpn_worker is busy' ], 'the worker is busy');
is(query($node, $agreeing), $rows, 'and the answer is the same');
query($node, 'SELECT pg_cancel_backend(pid) FROM bpn_jobs');
$trainer->quit;

{
	local $ENV{CUDA_VISIBLE_DEVICES} = '';
	$node->restart;
}
my ($no_gpu) = batch_nodes($node, $agreeing, 'SET bpn.device = cuda');
is($no_gpu->{Device}, 'backend', 'the device is missing');
like($no_gpu->{Fallback}, qr/CUDA|GPU|NVIDIA/, 'and the plan says so');

$node->append_conf('postgresql.conf', 'max_files_per_process = 100');
$node->restart;

# Merged inputs run at once, and these have more calls among them than there are descriptors.
my $calls = join ', ', map { "bpn_predict('m', a + $_, b, kind)" } 1 .. 5;
query($node, 'CREATE INDEX ON t (id)');
for my $case ([ 8, 8 ], [ 9, 0 ])
{
	my ($inputs, $nodes) = @$case;
	my $branches = join ' UNION ALL ',
	  ("(SELECT id, $calls FROM t WHERE id <= 6000 ORDER BY id)") x $inputs;

	is(scalar batch_nodes($node, "$branches ORDER BY id", 'SET enable_sort = off'),
		$nodes, "$nodes of $inputs merged inputs hold blocks");
}

$node->append_conf('postgresql.conf', 'max_worker_processes = 0');
$node->restart;
is((batch_nodes($node, $agreeing))[0]{Fallback}, 'bpn_worker could not be started', 'no worker can start');
is(query($node, $agreeing), $rows, 'and the answer is the same');

done_testing();
