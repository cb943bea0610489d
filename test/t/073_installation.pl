# What a server may lack: each has an error and a hint of its own, and mending it needs no restart.
use strict;
use warnings;

use BpnJobs;
use BpnServer;
use BpnTest;
use File::Copy qw(cp);
use PostgreSQL::Test::Utils;
use Test::More;

only_once();

my $folder = own_installation();
my ($program, $library) = map { "$folder/$_" } qw(bpn_worker libbpn_cuda.so);

# On a host with a GPU, this leaves the driver none to find.
$ENV{CUDA_VISIBLE_DEVICES} = '-1';
# This is what an OpenBLAS older than the processor falls back to.
$ENV{OPENBLAS_CORETYPE} = 'Prescott';
my $node = start_node('installation');
my $train = 'SELECT ' . train_sql('m');

# As install does it, with a new file.
sub install
{
	my ($path, $bytes) = @_;

	unlink $path;
	append_to_file($path, $bytes);
	chmod 0755, $path;
	return;
}

create_points($node);
my $real = slurp_file($program);

unlink $program;
like(sql_error($node, $train), qr/ERROR:  58P01: could not run ".*bpn_worker".*\nHINT:  Install bpn again/,
	'a missing program');

install($program, "#!/bin/sh\necho no libopenblas here\nexit 127\n");
like(sql_error($node, $train), qr/ERROR:  58000: bpn_worker could not be started\nHINT:  The server's log/,
	'a program that cannot start');
like(slurp_file($node->logfile), qr/LOG:  bpn_worker: no libopenblas here/, '  says why in the log');

install($program, $real =~ s/(\d\+)\d(?=\d{4,}\0)/$1x/gr);
like(sql_error($node, $train),
	qr/ERROR:  55000: bpn_worker is build \S+x\d+, but this session has loaded build .*\nHINT:  .*reconnect/,
	'a program of another build');
install($program, $real);
is(train_quickly($node), 'cpu', '  is replaced once the right one is installed');

SKIP:
{
	skip 'the processor has no AVX2', 1 unless slurp_file('/proc/cpuinfo') =~ /\bavx2\b/;
	like(query($node, "SELECT name FROM bpn_devices() WHERE device = 'cpu'"),
		qr/(Haswell|SkylakeX) kernels/, 'an OpenBLAS that misjudges the processor is put right');
}

my $session = start_endless($node, 'old');
my $old_worker = worker_pid($node);

install($program, $real);
train_quickly($node);
isnt(worker_pid($node), $old_worker, 'after an upgrade, new jobs get a new worker');
like(cancel($node, $session), qr/ERROR:  57014/, '  while a running job goes on');
wait_until('the old worker is gone', sub { !is_running($old_worker) });

sub has_no_gpu
{
	my ($why, $hint) = @_;

	end_worker($node);
	like(sql_error($node, 'SELECT ' . train_sql('m', device => 'cuda')),
		qr/ERROR:  55000: .*(?:$why).*\nHINT:  .*(?:$hint)/, "the device cuda is refused: $why");
	like(query($node, "SELECT usable, detail FROM bpn_devices() WHERE device = 'cuda'"),
		qr/^f\|.*(?:$why)/, '  bpn_devices says the same');
	is(train_quickly($node, 'm', device => 'auto', hidden => [ 512, 512 ], epochs => 10),
		'cpu', '  and auto takes the CPU');
	return;
}

SKIP:
{
	skip 'bpn was built without CUDA', 3 unless -e $library;
	has_no_gpu('NVIDIA driver|could not load the CUDA engine', 'driver|nvidia-smi|CUDA libraries');
}
SKIP:
{
	skip 'bpn was built without CUDA', 10 unless -e $library;
	my $drivers = PostgreSQL::Test::Utils::tempdir();
	my %reasons = (102 => 'license', 304 => 'OS call', 801 => 'not supported', 805 => 'MPS', 999 => 'unknown error');

	cp("$ENV{SANDBOX}/faults/mock_driver.so", "$drivers/libcuda.so.1") or die "could not copy the mock driver: $!";
	for my $code (sort keys %reasons)
	{
		local @ENV{qw(LD_LIBRARY_PATH MOCK_DRIVER_ERROR)} = (join(':', $drivers, $ENV{LD_LIBRARY_PATH} // ()), $code);
		$node->restart;
		is(train_quickly($node, 'm', device => 'auto', hidden => [ 512, 512 ], epochs => 10),
			'cpu', "if the driver fails to start with $code, auto takes the CPU");
		like(query($node, "SELECT usable, detail FROM bpn_devices() WHERE device = 'cuda'"),
			qr/^f\|.*$reasons{$code}/, '  and bpn_devices says why');
	}
	$node->restart;
}
install($library, 'not a library');
has_no_gpu('could not load the CUDA engine', 'Install the CUDA libraries');

my $mock = slurp_file("$ENV{SANDBOX}/faults/mock_gpu.so");
$mock =~ s/(\d+\.\d+\.\d+\+)(\d)/$1x/ or die 'the mock GPU has no build id';
install($library, $mock);
has_no_gpu('belongs to another build', 'Install bpn again');
unlink $library;
has_no_gpu('built without CUDA', 'nvcc');

cp("$ENV{SANDBOX}/faults/mock_gpu.so", $library) or die "could not copy the mock GPU: $!";
end_worker($node);
configure($node, 'bpn.gpu' => 3);
like(sql_error($node, 'SELECT ' . train_sql('m', device => 'cuda')),
	qr/ERROR:  55000: bpn.gpu is 3, but the number of GPUs is 1\nHINT:  See bpn_devices/, 'a GPU that is not there');

like(
	sql_error($node,
		"SET temp_file_limit = '100kB'; SELECT "
		  . train_sql('m', query => 'SELECT points.* FROM points, generate_series(1, 100)')),
	qr/ERROR:  53400: temporary file size exceeds .*\nHINT:  Rows take 4 or 8 bytes/,
	'temp_file_limit');
is_deeply([ temporary_files($node) ], [], '  leaves no file');

# The launcher of logical replication takes the only slot.
$node->append_conf('postgresql.conf', 'max_worker_processes = 1');
$node->restart;
like(sql_error($node, $train),
	qr/ERROR:  53400: no background worker slot is free for bpn\nHINT:  Raise max_worker_processes/,
	'no free worker slot');
is(query($node, "SELECT count(bpn_predict('m', p)) FROM points p"), 200, '  and predictions work without one');

done_testing();
