# The worker is killed at random moments of mixed jobs. BPN_KILLS says how often, and BPN_SEED when.
use strict;
use warnings;

use BpnJobs;
use BpnServer;
use BpnTest;
use PostgreSQL::Test::Utils;
use Test::More;
use Time::HiRes qw(sleep);

my ($kills, $seed) = ($ENV{BPN_KILLS} // 25, $ENV{BPN_SEED} // 1);
my $node = start_node('kills', conf => "bpn.max_jobs = 2\nbpn.cpu_threads = 2\nclient_min_messages = error");

create_points($node);
query($node, q{
	CREATE TABLE many AS SELECT p.* FROM points p, generate_series(1, 100); ANALYZE many;
	CREATE ROLE other SUPERUSER;
	CREATE TABLE stop (); CREATE TABLE outcomes (job text, answer text, failure text);
	CREATE FUNCTION digest(model text) RETURNS text BEGIN ATOMIC
	    SELECT md5(string_agg(weights::text, '')) FROM bpn_weights(model);
	END;
	-- A job's answer is committed together with any model that it stored.
	CREATE PROCEDURE repeat_job(job text, statement text) LANGUAGE plpgsql AS $$
	DECLARE
	    answer text;
	BEGIN
	    WHILE NOT EXISTS (TABLE stop) LOOP
	        BEGIN
	            EXECUTE statement INTO answer;
	            INSERT INTO outcomes VALUES (job, answer);
	        EXCEPTION WHEN system_error THEN
	            INSERT INTO outcomes VALUES (job, NULL, SQLERRM);
	        END;
	        COMMIT;
	    END LOOP;
	END $$});
train_quickly($node, 'm', hidden => [ 300, 300 ]);
train_quickly($node, 'small', hidden => [ 64, 64 ]);

my %trainings = (
	quick => [],
	ensemble => [ ensemble => 3, epochs => 30, validation => 0.2 ],
	warm => [ warm_start => 'm', epochs => 1 ]);
my %jobs = (
	(map { $_ => "SELECT digest('$_\@' || (" . train_sql($_, @{ $trainings{$_} }) . "->>'version'))" } keys %trainings),
	evaluate => "SELECT bpn_evaluate('small', 'TABLE many')",
	predict => "SELECT sum((abs(score - bpn_predict('small', a, b)) < 1e-4)::int) FROM scored",
	list => 'SELECT count(*) < 99 FROM bpn_jobs, pg_sleep(0.02)');

query($node, "CREATE TABLE scored AS SELECT a, b, bpn_predict('small', a, b) AS score FROM many; ANALYZE scored");
query($node, "INSERT INTO outcomes SELECT '$_', answer::text FROM ($jobs{$_}) j (answer)") for sort keys %jobs;

# A session in the background has a time limit, which a long run would pass.
local $PostgreSQL::Test::Utils::timeout_default = $PostgreSQL::Test::Utils::timeout_default + 2 * $kills;
my @sessions = map {
	start_sql($node, ($_ eq 'quick' ? 'SET ROLE other; ' : '') . "CALL repeat_job('$_', " . literal($jobs{$_}) . ')')
} sort keys %jobs;
my ($worker, $signals) = (0, 0);

sub logged_kills
{
	return scalar(() = slurp_file($node->logfile) =~ /bpn_worker ended: .* signal/g);
}

# Most workers die young, in their start or a job's, and some live for many jobs.
srand $seed;
while (logged_kills() < $kills && $signals < 2 * $kills)
{
	$worker = wait_until('there is a new worker', sub {
		my $pid = eval { worker_pid($node) };
		return $pid && $pid != $worker && $pid;
	});
	sleep 0.6 * rand()**3;
	kill +(qw(KILL SEGV TERM))[ rand 3 ], $worker;
	$signals++;
}

# No job may hang on a worker that is gone.
query($node, 'INSERT INTO stop DEFAULT VALUES');
is(scalar finish_sql($_), '', 'a session lives through every kill') for @sessions;
note query($node, 'SELECT job, count(answer), count(failure), array_agg(DISTINCT failure) FROM outcomes GROUP BY 1 ORDER BY 1');

cmp_ok(query($node, 'SELECT count(failure) FROM outcomes'), '>=', $kills / 2, 'the kills hit jobs');
is(query($node, "SELECT count(failure) FROM outcomes WHERE job IN ('predict', 'list')"), 0, 'no prediction or listing fails');
is(query($node, "SELECT count(DISTINCT answer) FROM outcomes WHERE job = '$_'"), 1, "$_ always gives the same answer")
  for sort keys %jobs;
is( query($node, "SELECT count(*), max(version), max(version) FILTER (WHERE active) FROM bpn_models WHERE name = '$_'"),
	query($node, "SELECT count(answer), count(answer), count(answer) FROM outcomes WHERE job = '$_'"),
	"every $_ training that returned has its model, and no other has")
  for sort keys %trainings;
is(train_quickly($node), $device, 'the next call works');
is_deeply([ temporary_files($node) ], [], 'no file of rows is left');

# When two sessions start a worker at once, the spare one exits by itself, and a signal may miss it.
cmp_ok(logged_kills(), '>=', $kills, 'the log has every kill');
cmp_ok($signals - logged_kills(), '<=', 1 + $kills / 100, '  and hardly any signal missed');
unlike(slurp_file($node->logfile), qr/terminating any other active server processes/, 'the server never restarted');

done_testing();
