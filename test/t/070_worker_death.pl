# bpn_worker dies in each phase of a job, and only that job's statement fails.
use strict;
use warnings;

use BpnJobs;
use BpnServer;
use BpnTest;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = start_node('death', conf => "bpn.max_jobs = 1\nbpn.cpu_threads = 1");

prepare_phases($node);
my $model = "SELECT count(*), bpn_predict('m', 0.5, 0.5) FROM bpn_models WHERE name = 'm'";
my $before = query($node, $model);
my $bystander = hold_sql($node, 'BEGIN; CREATE TABLE bystander AS SELECT 42');

for my $signal (qw(KILL SEGV))
{
	for my $phase (@phases)
	{
		my $session = start_in_phase($node, $phase);
		my $worker = worker_pid($node);

		kill $signal, $worker;
		wait_until('the worker is gone', sub { !is_running($worker) });
		leave_phase($node, $session);
		like(finish_sql($session), qr/ERROR:  58000: bpn_worker ended unexpectedly\nHINT:  Try again/,
			"$signal while $phase is an error");
		is(query($node, $model), $before, '  the active model stays');
		is(train_quickly($node), $device, '  the next call works');
	}
}
is_deeply([ temporary_files($node) ], [], 'no file of rows is left');
is_deeply([ finish_sql($bystander, 'COMMIT; TABLE bystander') ], [ '', 42 ], 'another session went on throughout');
like(slurp_file($node->logfile), qr/bpn_worker ended: .* signal $_/, "the log names signal $_") for 9, 11;

my $worker = worker_pid($node);

is(slurp_file("/proc/$worker/oom_score_adj"), "1000\n", 'the kernel would kill the worker before the server');
if ($device eq 'cpu')
{
	unlike(slurp_file("/proc/$worker/maps"), qr{/SYSV|/dev/zero|/PostgreSQL\.\d}, 'it shares no memory with the server');
	unlike(status_of($worker, 'SigBlk'), qr/[^0]/, 'it has no signal blocked');
}

my $session = start_endless($node, 'm');
my $supervisor = supervisor_pid($node);

query($node, "SELECT pg_cancel_backend($supervisor), pg_sleep(0.2)");
like(cancel($node, $session), qr/ERROR:  57014/, 'cancelling the supervisor harms no job');

$session = start_endless($node, 'm');
query($node, "SELECT pg_terminate_backend($supervisor)");
like(finish_sql($session), qr/ERROR:  58000: bpn_worker ended/, 'terminating it fails the running job');
is(train_quickly($node), $device, '  and the next call works');
ok(!is_running($worker), '  in a new worker');

unlike(slurp_file($node->logfile), qr/terminating any other active server processes/, 'the server never restarted');

done_testing();
