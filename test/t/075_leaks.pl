# A thousand jobs, of which some fail, leave the worker and the session as they were.
use strict;
use warnings;

use BpnJobs;
use BpnServer;
use BpnTest;
use Test::More;

my $node = start_node('leaks', conf => 'bpn.cpu_threads = 2');

create_points($node);
train_quickly($node, 'm');
my $train = train_sql('m', validation => 0.2, epochs => 1);
my $diverge = train_sql('m', optimizer => 'sgd', learning_rate => 1e29, epochs => 5, precision => 'fp32');

query($node, qq{
	CREATE PROCEDURE run_jobs(count int) LANGUAGE plpgsql AS \$do\$
	BEGIN
	    FOR round IN 1 .. count / 5 LOOP
	        PERFORM $train;
	        PERFORM bpn_evaluate('m', 'TABLE points');
	        PERFORM bpn_importance('m', 'TABLE points');
	        BEGIN
	            PERFORM $diverge;
	            RAISE 'it did not diverge';
	        EXCEPTION WHEN floating_point_exception THEN NULL;
	        END;
	        BEGIN
	            PERFORM bpn_evaluate('m', 'SELECT a, b, y / 0 AS y FROM points');
	        EXCEPTION WHEN division_by_zero THEN NULL;
	        END;
	        COMMIT;
	    END LOOP;
	END \$do\$});

my $worker = worker_pid($node);
my $session = hold_sql($node, 'SET bpn.model_cache_size = 0; SET client_min_messages = warning');

sub after_jobs
{
	my ($count) = @_;
	my ($backend, $bytes) = split /\|/, ask_sql($session,
		"CALL run_jobs($count); SELECT pg_backend_pid(), sum(used_bytes) FROM pg_backend_memory_contexts");

	# A job's thread lets go of its socket just after it has sent the result.
	query($node, 'SELECT pg_sleep(0.5)');
	return {
		'worker descriptors' => scalar(my @held = descriptors($worker)),
		'worker threads' => status_of($worker, 'Threads'),
		'worker kB' => status_of($worker, 'VmRSS'),
		'backend descriptors' => scalar(grep { readlink =~ /socket|pgsql_tmp/ } descriptors($backend)),
		'backend kB' => $bytes / 1024
	};
}

my $before = after_jobs(100);
my $after = after_jobs(1000);
my %allowed = ('worker kB' => 4096, 'backend kB' => 64);

# The driver has threads, files and memory of its own.
@allowed{ 'worker descriptors', 'worker threads', 'worker kB' } = (2, 2, 16384) if $device eq 'cuda';

for my $figure (sort keys %$before)
{
	note "$figure: $before->{$figure}, then $after->{$figure}";
	cmp_ok($before->{$figure}, '>', 0, "$figure can be seen");
	cmp_ok($after->{$figure}, '<=', $before->{$figure} + ($allowed{$figure} // 0), "$figure stay flat");
}
is(worker_pid($node), $worker, 'one worker served them all');
is(query($node, "SELECT count(*) FROM bpn_models WHERE summary->>'device' = '$device'"), 221, "they ran on $device");
is(scalar finish_sql($session), '', 'no resource was reported as leaked');

done_testing();
