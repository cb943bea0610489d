# A GPU fault fails the jobs on the GPU and nothing else. Without a GPU, a mock stands in for it.
use strict;
use warnings;

use BpnJobs;
use BpnServer;
use BpnTest;
use File::Copy qw(cp);
use PostgreSQL::Test::Utils;
use Test::More;

my $engine = "$ENV{SANDBOX}/faults/" . ($device eq 'cuda' ? 'libbpn_cuda.so' : 'mock_gpu.so');

cp($engine, own_installation() . '/libbpn_cuda.so') or die "could not copy $engine: $!";
my $node = start_node('gpu_fault', conf => "bpn.device = cuda\nbpn.cpu_threads = 1");
my $model = "SELECT count(*), bpn_predict('m', 0.5, 0.5) FROM bpn_models WHERE name = 'm'";
my $fault = 'SELECT ' . train_sql('m', learning_rate => 0.000666);
my $failed = qr/ERROR:  58000: the GPU failed: an illegal memory access.*\nHINT:  .*again/;

create_points($node);
is(train_quickly($node, 'm'), 'cuda', 'the engine trains');
my $before = query($node, $model);
my $worker = worker_pid($node);

my $on_gpu = start_endless($node, 'on_gpu');
my $on_cpu = start_endless($node, 'on_cpu', device => 'cpu');

like(sql_error($node, $fault), $failed, 'an illegal access is an error');
like(finish_sql($on_gpu), qr/ERROR:  58000: the GPU failed.*\nHINT:  .*again/, 'another job on the GPU fails too');
is(query($node, $model), $before, 'the active model stays');
is(train_quickly($node), 'cuda', 'the next call works');
isnt(worker_pid($node), $worker, '  in a new worker');
like(cancel($node, $on_cpu), qr/ERROR:  57014/, 'a job on the CPU went on meanwhile');
wait_until('the old worker is gone', sub { !is_running($worker) });

# With no pause between the two, the retry meets the old worker as it leaves.
for my $round (1 .. 3)
{
	my (undef, $out, $err) =
	  $node->psql('postgres', "\\set VERBOSITY verbose\n$fault; SELECT " . train_sql('quick') . "->>'device'",
		on_error_stop => 0);

	like($err, $failed, "fault $round");
	is($out, 'cuda', '  and a retry at once works');
}

SKIP:
{
	skip 'the real GPU is filled by 085_gpu_memory.pl', 3 if $device eq 'cuda';
	$worker = worker_pid($node);
	$on_gpu = start_endless($node, 'on_gpu');
	like(sql_error($node, 'SELECT ' . train_sql('m', learning_rate => 0.000777)),
		qr/ERROR:  53200: out of GPU memory\nHINT/, 'no GPU memory is an error');
	like(cancel($node, $on_gpu), qr/ERROR:  57014/, '  for that job alone');
	is(train_quickly($node) . worker_pid($node), "cuda$worker", '  and the worker stays');
}

my $log = slurp_file($node->logfile);

like($log, qr/bpn_worker: exiting after the running jobs: the GPU failed/, 'the log has the fault');
unlike($log, qr/terminating any other active server processes/, 'the server never restarted');

SKIP:
{
	skip 'only the mock can fail to start', 6 if $device eq 'cuda';
	for my $failure (qw(fault other))
	{
		local $ENV{MOCK_GPU_FAILS_TO_START} = $failure;
		$node->restart;
		my $log_size = -s $node->logfile;

		is(train_quickly($node, 'm', device => 'auto', hidden => [ 512, 512 ], epochs => 10),
			'cpu', "if the driver fails to start ($failure), auto takes the CPU");
		like(slurp_file($node->logfile, $log_size), qr/using the CPU, since the GPU did not start: the mock/, '  and logs why');
		like(sql_error($node, 'SELECT ' . train_sql('m')), qr/ERROR:  58\d+: the mock driver failed/, '  while cuda fails');
	}
}

done_testing();
