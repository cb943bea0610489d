# However the server stops, no process is left, and the next start can train.
use strict;
use warnings;

use BpnJobs;
use BpnServer;
use BpnTest;
use Test::More;

my $node = start_node('stop');
my $socket = $node->data_dir . '/base/pgsql_tmp_bpn.sock';

create_points($node);
is(supervisor_pid($node), '', 'nothing runs before the first job');
is(query($node, 'SELECT count(*) FROM bpn_jobs') . supervisor_pid($node), 0, 'nor does listing the jobs start it');

for my $case ([ 'smart', 'idle' ], map { ([ $_, 'training' ], [ $_, 'stopped' ]) } qw(fast immediate))
{
	my ($mode, $state) = @$case;

	is(train_quickly($node), $device, 'the server trains');
	my $session = $state ne 'idle' && start_endless($node, 'm');
	my @pids = (supervisor_pid($node), worker_pid($node));

	kill 'STOP', $pids[1] if $state eq 'stopped';
	$node->stop($mode);
	is_deeply([ grep { -e "/proc/$_" } @pids ], [], "$mode stop, worker $state: no process is left");
	ok(!-e $socket, '  and no socket');
	finish_sql($session) if $session;
	$node->start;
}

train_quickly($node);
my $worker = worker_pid($node);

ok(-S $socket, 'a worker has a socket');
kill 'KILL', $worker;
wait_until('the supervisor is gone', sub { !supervisor_pid($node) });
ok(!-e $socket, '  which is removed if it is killed');

# The supervisor is one of the server's own processes, so the server restarts.
$node->append_conf('postgresql.conf', 'restart_after_crash = on');
$node->restart;
train_quickly($node);
$worker = worker_pid($node);
my $log_size = -s $node->logfile;

kill 'KILL', supervisor_pid($node);
wait_until('the worker is gone', sub { !is_running($worker) });
$node->wait_for_log(qr/ready to accept connections/, $log_size);
is(train_quickly($node), $device, 'the worker dies with its supervisor, and a new one starts');

configure($node, 'bpn.idle_timeout' => '1s');
my $session = start_endless($node, 'm');

$worker = worker_pid($node);
query($node, 'SELECT pg_sleep(1.5)');
like(cancel($node, $session), qr/ERROR:  57014/, 'a job outlasts bpn.idle_timeout');
wait_until('the worker is gone', sub { !query($node, 'TABLE bpn_jobs') && !supervisor_pid($node) });
ok(!-e "/proc/$worker" && !-e $socket, 'an idle worker exits, though bpn_jobs is being watched');
is(train_quickly($node), $device, '  and the next job starts another');

done_testing();
