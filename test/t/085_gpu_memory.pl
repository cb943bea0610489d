# The GPU's memory: it stays flat, running out fails one job, and an idle worker gives it all back.
use strict;
use warnings;

use BpnJobs;
use BpnServer;
use BpnTest;
use Test::More;

plan skip_all => 'it needs a GPU' if $device ne 'cuda';
only_on_request('gpu_memory', 'it fills the GPU, and nothing else may use it');

# Another server's worker reads the figure, which is that of the whole GPU.
my $observer = start_node('observer', conf => 'bpn.idle_timeout = 0');
my $node = start_node('gpu_memory', conf => 'bpn.gpu_memory_limit = 1TB');

sub megabytes
{
	my ($when) = @_;
	my $used = query($observer, "SELECT memory_used >> 20 FROM bpn_devices() WHERE device = 'cuda' LIMIT 1");

	diag "$used MB of the GPU $when" if $when;
	return $used;
}

sub run_jobs
{
	my ($count) = @_;

	query($node, 'SELECT count(' . train_sql('m', validation => 0.2) . ") FROM generate_series(1, $count / 2);
		SELECT count(bpn_evaluate('m', 'TABLE points')) FROM generate_series(1, $count / 2)");
	return;
}

create_points($node);
my $unused = megabytes('without the worker');

run_jobs(100);
my $warm = megabytes('after 100 jobs');

cmp_ok($warm, '>', $unused + 100, 'the worker\'s context can be seen');
run_jobs(1000);
cmp_ok(megabytes('after 1000 more'), '<=', $warm + 16, 'a thousand jobs take no more');

# The worker keeps up to 256 MB for the next job, and cuBLAS loads its kernels as they are needed.
my $kept = 768;
my $session = start_endless($node, 'large', hidden => [ 8000, 8000 ], ensemble => 2);

cmp_ok(megabytes('during a large job'), '>', $warm + 2 * $kept, 'a large job takes memory');
cancel($node, $session);
ok(wait_until('the memory is freed', sub { megabytes() < $warm + $kept }), '  which cancelling it frees');

my $worker = worker_pid($node);

$session = start_endless($node, 'small');
wait_for($node, 'SELECT 1 FROM bpn_jobs WHERE epoch > 100');
like(
	sql_error($node,
		'SELECT ' . train_sql('m', hidden => [ 14000, 14000 ], validation => 0.2, search => { seed => [ 1 .. 64 ] })),
	qr/ERROR:  53200: out of GPU memory\nHINT/,
	'64 networks of 750 MB do not fit');
like(cancel($node, $session), qr/ERROR:  57014/, '  another job goes on');
cmp_ok(megabytes('after running out'), '<', $warm + $kept, '  the memory is given back');
is(train_quickly($node) . worker_pid($node), "cuda$worker", '  and the same worker serves the next');

configure($node, 'bpn.idle_timeout' => '1s');
wait_until('the worker is gone', sub { !supervisor_pid($node) });
cmp_ok(megabytes('after bpn.idle_timeout'), '<=', $unused + 16, 'an idle worker frees the GPU');

done_testing();
