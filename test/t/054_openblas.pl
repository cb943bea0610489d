# Every build of OpenBLAS gives the same weights, and none hangs for lack of memory.
use strict;
use warnings;

use BpnJobs;
use BpnServer;
use BpnTest;
use PostgreSQL::Test::Utils;
use Test::More;
use Time::HiRes qw(usleep);

only_once();

# Each thread would otherwise reserve 64 MB for malloc, if it could.
$ENV{MALLOC_ARENA_MAX} = 1;
my $node = start_node('openblas', conf => 'bpn.cpu_threads = 4');

# Small products take a shortcut that needs no buffer, and no threads of OpenBLAS's own.
my %shape = (hidden => [ 400, 400 ], ensemble => 4, batch_size => 200);
my $train = 'SELECT ' . train_sql('m', %shape, epochs => 10);

sub weights
{
	return query($node, "$train \\gset\nSELECT md5(string_agg(weights::text, '')) FROM bpn_weights('m')");
}

# Starts a worker that can map only this many more megabytes.
sub start_worker_with_room
{
	my ($megabytes) = @_;

	end_worker($node);
	query($node, 'SELECT FROM bpn_devices()');
	my $worker = worker_pid($node);

	system_or_bail('prlimit', "--pid=$worker", '--as=' . (status_of($worker, 'VmSize') + $megabytes * 1024) * 1024 . ':');
	return;
}

create_points($node);
my %marks = (pthread => qr/^(?!.*USE_OPENMP).*MAX_THREADS/, openmp => qr/USE_OPENMP/, serial => qr/SINGLE_THREADED/);
my $expected;

for my $build (qw(pthread openmp serial))
{
  SKIP:
	{
		my ($folder) = glob "$ENV{BPN_OPENBLAS_BUILDS}/$build/usr/lib/*/openblas-$build";

		skip "Debian's $build OpenBLAS is not here", 1 unless $folder;
		local @ENV{qw(LD_LIBRARY_PATH OMP_NUM_THREADS OPENBLAS_NUM_THREADS)} = ($folder, 4, 4);
		$node->restart;
		like(query($node, "SELECT detail FROM bpn_devices() WHERE device = 'cpu'"), $marks{$build}, "the $build build");
		my $worker = worker_pid($node);
		my $size = status_of($worker, 'VmSize');

		my $weights = weights();

		is($weights, $expected, '  gives the same weights') if $expected;
		$expected //= $weights;

		# Threads seldom collide, so wrong weights are not the only sign to look for.
		my $buffers = int((status_of($worker, 'VmSize') - $size) / (128 << 10));

		is($buffers, 1, '  one product at a time') if $build eq 'serial';

		my $session = start_endless($node, 'm', %shape);

		wait_for($node, 'SELECT 1 FROM bpn_jobs WHERE epoch > 0');
		# The listener, the job, and three more in each of its two pools. Those of jobs that have ended may linger.
		my $looks = 0;

		usleep(100_000) while status_of($worker, 'Threads') > 8 && ++$looks < 100;
		cmp_ok(status_of($worker, 'Threads'), '<=', 8, '  and starts no threads of its own');
		cancel($node, $session);
	}
}

$node->restart;
$expected = weights();
start_worker_with_room(120);
like(sql_error($node, $train), qr/ERROR:  53200: out of memory: OpenBLAS.*\nHINT:  Free memory/, 'no room for a buffer is an error');
start_worker_with_room(250);
is(weights(), $expected, 'with room for one, four threads share it');

done_testing();
