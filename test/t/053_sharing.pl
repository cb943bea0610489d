# No query, role or client keeps the worker from the others.
use strict;
use warnings;

use BpnJobs;
use BpnServer;
use BpnTest;
use Cwd;
use PostgreSQL::Test::Utils;
use Socket qw(AF_UNIX SOCK_NONBLOCK SOCK_STREAM pack_sockaddr_un);
use Test::More;
use Time::HiRes qw(usleep);

my $node = start_node('sharing', conf => "bpn.max_jobs = 2\nbpn.cpu_threads = 1\nmax_parallel_workers_per_gather = 0");
my $jobs = "SELECT string_agg(model || ' ' || phase, ', ' ORDER BY model) FROM bpn_jobs";

sub has_jobs
{
	my ($expected, $name) = @_;
	return ok($node->poll_query_until('postgres', "SELECT coalesce(($jobs), '') = '$expected'"), $name);
}

# Starts an endless job of that role, or one with these options, and returns its session.
sub start_as
{
	my ($role, $model, %options) = @_;
	my $session = start_sql($node, "SET ROLE $role; SELECT " . train_sql($model, %endless, %options));

	$session->{pid} = wait_for($node, "SELECT pid FROM bpn_jobs WHERE model = '$model' AND phase <> 'scanning'");
	return $session;
}

create_points($node);
train_quickly($node, $_, hidden => [ 64, 64 ]) for qw(p q);
query($node, 'CREATE ROLE alice SUPERUSER; CREATE ROLE bob SUPERUSER;
	CREATE TABLE many AS SELECT p.* FROM points p, generate_series(1, 500); CREATE TABLE few AS TABLE many LIMIT 6000; ANALYZE');

my $select = start_sql($node, q{SELECT avg(bpn_predict('p', s.a, t.b)), avg(bpn_predict('q', s.a, t.b)) FROM many s, many t});

has_jobs('p predicting, q predicting', 'one query takes every slot');
$select->{pid} = query($node, 'SELECT DISTINCT pid FROM bpn_jobs');
my @alice = start_as('alice', 'a1');

wait_for($node, "SELECT 1 WHERE ($jobs) ~ '^a1 training, . predicting\$'");
push @alice, start_as('alice', 'a2');
has_jobs('a1 training, a2 training', '  and gives each up to a training');
like(cancel($node, $select), qr/ERROR:  57014/, '  while the query goes on');

push @alice, start_as('alice', 'a3');
my @bob = map { start_as('bob', $_) } qw(b1 b2);

has_jobs('a1 training, a2 waiting, a3 waiting, b1 training, b2 waiting', 'a role that has every slot gives one to another');
cancel($node, shift @bob);
has_jobs('a1 training, a2 waiting, a3 waiting, b2 training', 'a free slot goes to the role that has the fewest');
cancel($node, shift @bob);
has_jobs('a1 training, a2 training, a3 waiting', 'the job that gave way goes on first');
cancel($node, pop @alice) for 1 .. 2;

my $timed = start_as('alice', 'timed', max_seconds => 3);

@bob = start_as('bob', 'b1');
is(scalar finish_sql($timed), '', 'a job that gave way still ends by max_seconds');
cancel($node, @bob);

my $weights = "SELECT md5(string_agg(w::text, '')) FROM bpn_weights('steady') w";
my %steady = (epochs => 8000, hidden => [ 32, 32 ]);

train_quickly($node, 'steady', %steady);
my $undisturbed = query($node, $weights);
my $steady = start_as('alice', 'steady', %steady);

@bob = start_as('bob', 'b1');
my $paused = wait_for($node, "SELECT count(*) > 0 FROM bpn_jobs WHERE model = 'steady'
	HAVING bool_and(phase = 'waiting') IS NOT FALSE") eq 't';

cancel($node, @bob);
finish_sql($steady);
SKIP:
{
	skip 'the job ended before it could give way', 1 unless $paused;
	is(query($node, $weights), $undisturbed, '  and gets the weights that it gets alone');
}

# The large model has 16 MB, and the medium one more than a socket holds.
train_quickly($node, 'large', hidden => [ 2000, 2000 ], epochs => 0);
train_quickly($node, 'medium', hidden => [ 350, 350 ], epochs => 0);
cancel($node, @alice);
@alice = map { start_endless($node, $_) } qw(a1 a2);

my $worker = worker_pid($node);
my $resident = 0;

# The two jobs that have just begun take memory until their first steps.
wait_until('the memory has settled', sub {
	my $before = $resident;

	usleep(500_000);
	return ($resident = status_of($worker, 'VmRSS')) < $before + 500;
});

my @queued = map { start_sql($node, "SELECT bpn_evaluate('large', 'TABLE points LIMIT 5')->'rows'") } 1 .. 4;
my $crowd = 'a1 training, a2 training' . ', large waiting' x 4;

has_jobs($crowd, 'evaluations of a large model wait');
# They would take 64 MB.
cmp_ok(status_of($worker, 'VmRSS'), '<', $resident + 8000, '  and the worker does not hold their models');
like(query($node, "EXPLAIN ANALYZE SELECT bpn_predict('medium', a, b) FROM few"),
	qr/Fallback: bpn_worker is busy/, '  nor that of a prediction that it turns away');

END { kill 'CONT', $worker if $worker }
kill 'STOP', $worker;
my (undef, $listed, $warning) = $node->psql('postgres', $jobs);
my $here = getcwd;

# Each look leaves a connection that the worker has yet to accept, until there is room for no more.
chdir $node->data_dir or die $!;
for (my $room = 1; $room;)
{
	socket my $socket, AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0 or die $!;
	$room = connect $socket, pack_sockaddr_un('base/pgsql_tmp_bpn.sock');
}
chdir $here or die $!;
my (undef, $listed_later) = $node->psql('postgres', $jobs);

kill 'CONT', $worker;
is($listed, $crowd, 'bpn_jobs lists the jobs of a stopped worker');
like($warning, qr/WARNING:  bpn_worker does not answer/, '  with a warning');
is($listed_later, $crowd, '  however often it is asked');
cancel($node, $_) for @alice;
is_deeply([ map { [ finish_sql($_) ] } @queued ], [ ([ '', 5 ]) x 4 ], 'the evaluations then run');

# Three seconds of notices fill the sockets from the worker to the session, and on to its client.
my %stalled = map {
	$_ => start_sql($node, 'SET bpn.progress_interval = 1; SELECT ' . train_sql($_, %endless, max_seconds => 5))
} qw(client session);
my $session = wait_for($node, "SELECT pid FROM bpn_jobs WHERE model = 'session' AND phase = 'training'");

END { kill 'CONT', $session if $session }
kill 'STOP', $session;
$stalled{client}{run}->signal('STOP');
has_jobs('', 'jobs end by max_seconds, though nothing reads their progress');
ok($node->poll_query_until('postgres', "SELECT count(*) = 1 FROM bpn_models WHERE name = 'client'"),
	'  and the session of a stalled client stores its model');
kill 'CONT', $session;
$stalled{client}{run}->signal('CONT');
unlike(finish_sql($_), qr/ERROR/, '  which it learns later') for values %stalled;

# As docs/operations.md tells it.
for my $case ([ 'bpn.progress_interval = 10', 0 ], [ 'client_connection_check_interval = 10', 0 ], [ 'bpn.progress_interval = 0', 1 ])
{
	my ($setting, $stored) = @$case;
	my $lost = start_sql($node, "SET $setting; SELECT " . train_sql('lost', %endless, $stored ? (max_seconds => 2) : ()));
	my $pid = wait_for($node, "SELECT pid FROM bpn_jobs WHERE model = 'lost'");

	$lost->{run}->kill_kill;
	wait_until('the session is gone', sub { !is_running($pid) });
	is(query($node, "SELECT count(*) FROM bpn_models WHERE name = 'lost'"), $stored,
		"with $setting, a lost client's training is " . ($stored ? 'stored' : 'cancelled'));
}

done_testing();
