# Many sessions at once, in several databases, share one worker and disturb no one.
use strict;
use warnings;

use BpnJobs;
use BpnServer;
use BpnTest;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = start_node('crowd', conf => "max_connections = 50\nlog_min_messages = debug1\nbpn.cpu_threads = 2");
my @databases = qw(postgres second third fourth);
my $versions = "SELECT string_agg(version || CASE WHEN active THEN '*' ELSE '' END, ' ' ORDER BY version)";

sub await_lock_waiters
{
	my ($count) = @_;
	return wait_for($node, "SELECT 1 FROM pg_locks WHERE NOT granted HAVING count(*) = $count");
}

create_points($node);
query($node, "CREATE DATABASE $_ TEMPLATE postgres", 'template1') for @databases[ 1 .. 3 ];

# Sessions with one seed differ only in what ran beside them.
sub work
{
	my ($name, $seed) = @_;

	return 'SELECT ' . train_sql($name, seed => $seed, epochs => 20, ensemble => 2, validation => 0.2) . qq{->>'device';
		SELECT md5(string_agg(w::text, '')) FROM bpn_weights('$name') w;
		SELECT bpn_evaluate('$name', 'TABLE points');
		SELECT sum(bpn_predict('$name', p)) FROM points p};
}

my @gates = map { hold_sql($node, 'SELECT pg_advisory_lock(1)', $_) } @databases;
my @crowd = map {
	start_sql($node, "SELECT pg_advisory_lock_shared(1) \\gset\n" . work("m$_", $_ % 3), $databases[ $_ % 4 ])
} 0 .. 31;

await_lock_waiters(32);
finish_sql($_) for @gates;
my @results = map { [ finish_sql($_) ] } @crowd;
my @alone = map { query($node, work('alone', $_)) } 0 .. 2;

like($alone[0], qr/^$device\n/, "the jobs run on $device");
isnt($alone[0], $alone[1], 'the seed matters');
is($results[$_][1], $alone[ $_ % 3 ], "session $_ got what it would alone") or diag $results[$_][0] for 0 .. 31;
is(scalar(() = slurp_file($node->logfile) =~ /starting background worker process "bpn worker"/g),
	1, 'one worker was started');

my $session = hold_sql($node, work('alone', 0));
my $backend = ask_sql($session, 'SELECT pg_backend_pid()');

unlike(slurp_file("/proc/$_/maps"), qr/lib(bpn_)?cuda/, 'the server\'s processes never load CUDA')
  for $backend, supervisor_pid($node);
finish_sql($session);

# The first session has created the table, and not yet committed.
query($node, 'CREATE SCHEMA fresh');
for my $case ([ 'the first models of a schema', 'fresh.a', 'fresh.b', '1* 1*' ],
	[ 'two versions of one name', 'fresh.a', 'fresh.a', '1 1* 2 3*' ])
{
	my ($what, $first_name, $second_name, $expected) = @$case;
	my $first = hold_sql($node, 'BEGIN; SELECT ' . train_sql($first_name));
	my $second = start_sql($node, 'SELECT ' . train_sql($second_name));

	await_lock_waiters(1);
	unlike(finish_sql($first, 'COMMIT') . finish_sql($second), qr/ERROR/, "$what: both succeed");
	is(join(' ', sort split / /, query($node, "$versions FROM fresh.bpn_models")), $expected, '  and are stored');
}

query($node, 'CREATE SCHEMA abandoned');
my $first = hold_sql($node, 'BEGIN; SELECT ' . train_sql('abandoned.a'));
my $second = start_sql($node, 'SELECT ' . train_sql('abandoned.a'));

await_lock_waiters(1);
finish_sql($_, $_ == $first && 'ROLLBACK') for $first, $second;
is(query($node, "$versions FROM abandoned.bpn_models"), '1*', 'if the first rolls back, the second creates the table');

finish_sql($_) for map { start_sql($node, 'SELECT ' . train_sql('same')) } 1 .. 8;
is(query($node, "$versions FROM bpn_models WHERE name = 'same'"), '1 2 3 4 5 6 7 8*', 'eight sessions train one name');

$session = hold_sql($node, 'BEGIN ISOLATION LEVEL REPEATABLE READ; TABLE points');
train_quickly($node, 'same');
like(finish_sql($session, 'SELECT ' . train_sql('same')), qr/ERROR:  40001/,
	'a version that the snapshot cannot see is a serialization failure');

query($node, 'CREATE SCHEMA doomed');
$session = start_endless($node, 'doomed.m');
like(sql_error($node, 'SET lock_timeout = 100; DROP SCHEMA doomed'),
	qr/ERROR:  55P03/, 'a schema cannot be dropped from under its training');
cancel($node, $session);

done_testing();
