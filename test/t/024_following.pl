# bpn_worker surveys the rows while the scan writes them, and how far it got changes nothing.
use strict;
use warnings;

use BpnServer;
use BpnTest;
use List::Util qw(sum0);
use Test::More;

my $node = start_node('following', conf => "min_parallel_table_scan_size = 0\nmax_worker_processes = 12");
my $rows = 60000;

# Each column that ends in "late" shows its nature only in the last rows, which the survey reads itself.
query($node, qq{
	CREATE TABLE t WITH (parallel_workers = 4) AS
	SELECT i, 1e6 + sin(i) AS a, CASE WHEN i > 20000 THEN i % 11 - 5.5 END::real AS b, 'k' || i % 5 AS kind,
		nullif('r' || i % 700, 'r1') AS many, 'same' AS same, NULL::text AS empty, 7 AS seven,
		CASE WHEN i > $rows - 90 THEN 'new' ELSE 'old' END AS kind_late, CASE WHEN i < 90 THEN 'a' ELSE 'b' END AS kind_early,
		CASE WHEN i > $rows - 90 THEN 1 ELSE 0 END AS flag_late, CASE WHEN i = $rows THEN ARRAY[1, 2] END AS array_late
	FROM generate_series(1, $rows) i;
	CREATE FUNCTION gate(i int) RETURNS boolean LANGUAGE sql
		AS 'SELECT i NOT IN (1, $rows) OR pg_advisory_xact_lock_shared(i) IS NOT NULL';
	CREATE FUNCTION dawdle() RETURNS boolean LANGUAGE plpgsql PARALLEL SAFE
		AS 'BEGIN PERFORM pg_sleep(0.05); RETURN true; END';
	SELECT bpn_devices();
	ANALYZE t});

my $worker = worker_pid($node);
my $features = 'a, b, kind, many, same, empty, seven, kind_late, kind_early, flag_late, array_fill(b, ARRAY[8]) AS wide';

sub train
{
	my ($columns, $condition, $task, %options) = @_;
	my $options = literal({ $options{warm_start} ? () : (hidden => [], ensemble => 1), epochs => 1, batch_size => 512, %options });

	return qq{SET extra_float_digits = 3; SET client_min_messages = error;
		SELECT bpn_train('m', ${\ literal("SELECT $columns FROM t WHERE $condition")}, task => ${\ ($task ? literal($task) : 'NULL')}, options => $options) -> 'validation';
		SELECT md5(string_agg(w::text, '' ORDER BY member, layer)) FROM bpn_weights('m') w;
		SELECT md5(string_agg(d::text, '')) FROM bpn_drift('m', ${\ literal("SELECT $columns FROM t WHERE i % 99 = 0")}) d};
}

sub bytes_read
{
	return PostgreSQL::Test::Utils::slurp_file("/proc/$worker/io") =~ /^rchar: (\d+)/ ? $1 : 0;
}

# Returns the session once its scan waits at that row, and the one that holds it there.
sub start_to_row
{
	my ($row, $sql) = @_;
	my $gate = hold_sql($node, "SELECT pg_advisory_lock($row)");
	my $session = start_sql($node, $sql);

	$session->{pid} = wait_for($node, 'SELECT pid FROM pg_locks WHERE NOT granted');
	return ($session, $gate);
}

sub output_of
{
	my ($errors, $output) = finish_sql(@_);

	die $errors if $errors;
	return $output;
}

# A worker that sleeps through the scan finds the request waiting.
sub unfollowed
{
	my ($session, $gate) = start_to_row(1, @_);

	kill 'STOP', $worker;
	finish_sql($gate);
	wait_for($node, "SELECT 1 FROM pg_stat_activity WHERE pid = $session->{pid} AND wait_event = 'Extension'");
	kill 'CONT', $worker;
	return output_of($session);
}

sub followed
{
	my $before = bytes_read();
	my ($session, $gate) = start_to_row($rows, @_);

	wait_until('the worker has read some rows', sub { bytes_read() - $before > 2e6 });
	finish_sql($gate);
	return output_of($session);
}

query($node, train("$features, kind || 'x' AS y", 'i % 3 = 0', 'classification') =~ s/'m'/'earlier'/gr);
for (
	[ 'a regression', 'a + b AS y', 'regression' ],
	[ 'means and deviations', 'i AS y', 'regression', encoding => 'standard' ],
	[ 'a wild target', 'CASE i WHEN 9 THEN 1e12 ELSE a END AS y', 'regression' ],
	[ 'classes of text', "'c' || (7 - i % 7) AS y", 'classification', class_weight => 'balanced' ],
	[ 'two whole numbers that prove to be classes', '1 - 2 * (i % 3 = 0)::int AS y', undef ],
	[ 'two that are alike in their last 16 bits', '65536 * (i % 3 = 0)::int AS y', undef ],
	[ 'a warm start', "kind || 'x' AS y", 'classification', warm_start => 'earlier' ],
	[ 'later rows held out', 'i, a AS y', 'regression', time_column => 'i' ],
	[ 'text that proves to be numbers', '(i % 977)::text AS typed, a AS y', 'regression' ])
{
	my ($name, $target, @how) = @$_;
	my $gated = train("$features, $target", 'gate(i)', @how);
	my $expected = unfollowed($gated);

	is(followed($gated), $expected, $name);
	is(query($node, 'SET max_parallel_workers_per_gather = 4;' . train("$features, $target", 'i % 9000 > 0 OR dawdle()', @how)),
		$expected, '  and behind parallel workers, of which some are slow to write');
}

my $growing = train("$features, array_late, a AS y", 'gate(i)', 'regression');

is(followed($growing), unfollowed($growing), 'rows that grow at the end of the scan');

# The worker has the first file open, but the rows have moved to a second.
my $typed = "SELECT $features, (i % 977)::text AS typed, a AS y FROM t";
my ($session, $gate) = start_to_row(1, qq{SET log_temp_files = '2MB'; SELECT bpn_train('m', ${\ literal($typed)}, options => ${\ literal({ validation_query => "$typed WHERE gate(i)" })})});

wait_until('the worker has the file', sub { row_files($worker) });
is(sum0(map { -s || 0 } row_files($worker)), 0, 'a file that was rewritten takes no room');
like(PostgreSQL::Test::Utils::slurp_file($node->logfile), qr/temporary file: .* size \d{7}/, '  but is logged with its size');
query($node, "SELECT pg_cancel_backend($session->{pid})");
finish_sql($_) for $session, $gate;
ok(wait_until('the worker has closed it', sub { !row_files($worker) }), 'and a cancel closes it');

done_testing();
