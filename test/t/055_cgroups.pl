# The defaults for threads and memory keep within the limits of a container or a systemd service.
use strict;
use warnings;

use BpnJobs;
use BpnServer;
use BpnTest;
use File::Basename qw(dirname);
use File::Path qw(make_path remove_tree);
use List::Util qw(min);
use PostgreSQL::Test::Utils;
use Test::More;
use Time::HiRes qw(usleep);

only_once();

my $root = PostgreSQL::Test::Utils::tempdir();
my $node = start_node('cgroups', conf => 'shared_buffers = 64MB');
my $cpu = "SELECT split_part(name, ' ', 1), memory_total >> 20 FROM bpn_devices() WHERE device = 'cpu'";
my $large = 'SELECT ' . train_sql('m', hidden => [ 1500, 1500 ], epochs => 1);

# Arguments: the text of /proc/self/cgroup, then files under /sys/fs/cgroup with theirs.
sub set_cgroups
{
	my ($own, %files) = @_;

	remove_tree($root, { keep_root => 1 });
	make_path("$root/proc/self", map { dirname("$root/sys/fs/cgroup/$_") } keys %files);
	append_to_file("$root/proc/self/cgroup", "$own\n");
	append_to_file("$root/sys/fs/cgroup/$_", "$files{$_}\n") for keys %files;
	return;
}

{
	local @ENV{qw(LD_PRELOAD MOCK_CGROUP)} = ("$ENV{SANDBOX}/faults/mock_cgroup.so", $root);
	$node->restart;
}
create_points($node);
my $unlimited = query($node, $cpu);

set_cgroups('0::/a', 'a/cpu.max' => 'max 100000', 'a/memory.max' => 'max');
is(query($node, $cpu), $unlimited, 'version 2 without limits');
set_cgroups("2:memory:/\n1:cpu:/", 'cpu/cpu.cfs_quota_us' => -1, 'cpu/cpu.cfs_period_us' => 100000,
	'memory/memory.limit_in_bytes' => '9223372036854771712');
is(query($node, $cpu), $unlimited, 'version 1 without limits');
is(sql_error($node, $large), '', '  where a large network trains');

set_cgroups("4:memory:/docker/x\n3:cpuset:/\n2:cpuacct,cpu:/docker/x\n0::/", 'cpu/cpu.cfs_quota_us' => 50000,
	'cpu/cpu.cfs_period_us' => 100000, 'memory/memory.limit_in_bytes' => 300 << 20);
is(query($node, $cpu), '1|300', 'version 1, in a container that sees only its own group');
set_cgroups('0::/', 'cpu.max' => '100000 100000', 'memory.max' => 200 << 20);
is(query($node, $cpu), '1|200', 'version 2, in a container');
set_cgroups('0::/a/b', 'a/cpu.max' => '20000 50000', 'a/b/cpu.max' => '800000 100000',
	'a/memory.max' => 320 << 20, 'a/b/memory.max' => 900 << 20);
is(query($node, $cpu), '1|320', 'version 2, where a group above has the lower limits');

# Where there is a GPU, bpn_devices() has started its driver, which has threads of its own.
my $idle = min(map { usleep(50_000); status_of(worker_pid($node), 'Threads') } 1 .. 5);
my $session = start_endless($node, 'm', ensemble => 4);

wait_for($node, 'SELECT 1 FROM bpn_jobs WHERE epoch > 0');
ok(wait_until('the job adds one thread', sub { status_of(worker_pid($node), 'Threads') <= $idle + 1 }), 'a job takes one thread');
cancel($node, $session);
like(sql_error($node, $large), qr/ERROR:  54000: .*lowered to fit the server's cgroup, allows 32 MB/,
	'and its share of half the memory that shared_buffers leaves');
configure($node, 'bpn.memory_limit' => '2GB');
is(sql_error($node, $large), '', '  unless the limit is set');

done_testing();
