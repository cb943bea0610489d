# The build fits other people's toolkits and folders.
use strict;
use warnings;

use BpnJobs;
use BpnServer;
use BpnTest;
use PostgreSQL::Test::Utils;
use Test::More;

only_once();

my $folder = PostgreSQL::Test::Utils::tempdir();

delete @ENV{qw(MAKEFLAGS MAKELEVEL CUDA_ARCHS BUILD)};

# What make would run with an nvcc of that release, and what it says.
sub plan_with_toolkit
{
	my ($release) = @_;

	append_to_file("$folder/$release", "#!/bin/sh\necho 'Cuda compilation tools, release $release, V$release.1'\n");
	chmod 0755, "$folder/$release";
	return run_command([ qw(make --dry-run install), "NVCC=$folder/$release", "BUILD=$folder/planned" ]);
}

for my $case ([ '12.0', '80' ], [ '12.1', '80 90' ], [ '12.6', '80 90' ], [ '12.8', '80 90 100 120' ],
	[ '12.10', '80 90 100 120' ], [ '13.0', '80 90 100 120' ])
{
	my ($release, $expected) = @$case;
	my ($compile) = (plan_with_toolkit($release))[0] =~ /(.*-c engine\.cu)/;

	is(join(' ', $compile =~ /code=sm_(\d+)/g), $expected, "CUDA $release compiles for $expected");
}

my ($commands, $said) = plan_with_toolkit('11.8');

like($said, qr/without GPU support: .* CUDA 11\.8, and bpn needs 12\.0/, 'an older one is named');
ok($commands =~ /bpn_worker/ && $commands !~ /libbpn_cuda/, '  and the rest is installed');

SKIP:
{
	my ($header) = grep { -f } map { s{bin/nvcc$}{include/driver_types.h}r } $ENV{NVCC} || ();

	skip 'there is no CUDA toolkit', 2 unless $header;
	my %described = reverse slurp_file($header) =~ m{/\*\*((?:(?!\*/).)*)\*/\s*(cudaError\w+)\s*=}gs;
	my @fatal = grep { $described{$_} =~ /relaunch/ } sort keys %described;
	my ($handled) = slurp_file('cuda/device.cu') =~ /bool is_sticky(.*?)^}/ms;

	cmp_ok(scalar @fatal, '>=', 10, 'the toolkit names errors after which a process must be relaunched');
	is_deeply([ grep { $handled !~ /\b$_\b/ } @fatal ], [], '  and each of them ends the worker');
}

SKIP:
{
	skip 'extension_control_path came with PostgreSQL 18', 3 if (run_command([qw(pg_config --version)]))[0] !~ / (1[89]|[2-9]\d)/;

	# SANITIZE comes last among the compiler's flags.
	command_ok([ qw(make install NVCC=), 'SANITIZE=-O0 -DBPN_PORTABLE',
		"BUILD=$folder/build", "prefix=$folder/extras" ], 'make install takes a prefix');
	my $libdir = own_installation();

	unlink glob "$libdir/*bpn*";
	system_or_bail('find', $libdir =~ s{/root/.*}{/root}r, qw(-name bpn.control -delete));
	my $node = start_node('elsewhere', conf => "extension_control_path = '$folder/extras/share/postgresql:\$system'
		dynamic_library_path = '$folder/extras/lib/postgresql:\$libdir'");

	create_points($node);
	is(train_quickly($node), 'cpu', '  from which the server trains');
	is(readlink('/proc/' . worker_pid($node) . '/exe'), "$folder/extras/lib/postgresql/bpn_worker", '  with the worker beside the library');
}

done_testing();
