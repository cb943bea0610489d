# Cancel, timeout and termination end a job in any phase, and free what it held.
use strict;
use warnings;

use BpnJobs;
use BpnServer;
use BpnTest;
use List::Util qw(uniq);
use Test::More;
use Time::HiRes qw(time);

my $node = start_node('cancel', conf => "bpn.max_jobs = 1\nbpn.cpu_threads = 1");

prepare_phases($node);
my $worker = worker_pid($node);
my %sqlstates = (cancel => 'ERROR:  57014', terminate => 'FATAL:  57P01');
my %delays; # by phase

# A test that dies must not leave the worker stopped, though the server would end it even then.
END { kill 'CONT', $worker if $worker && status_of($worker, 'State') eq 'T' }

sub interrupt
{
	my ($session, $phase, $how, $name) = @_;
	my $started = time;

	query($node, "SELECT pg_${how}_backend($session->{pid})");
	like(finish_sql($session), qr/$sqlstates{$how}/, $name);
	push @{ $delays{$phase} }, time - $started;
	return;
}

sub is_freed
{
	wait_until('the job is gone',
		sub { !row_files($worker) && !temporary_files($node) && !query($node, 'SELECT 1 FROM bpn_jobs') });
	is(worker_pid($node), $worker, '  the job and its files go, and the worker stays');
	return;
}

for my $phase (@phases)
{
	for my $how (sort keys %sqlstates)
	{
		my $session = start_in_phase($node, $phase);

		ok(temporary_files($node), "a job that is $phase has a file");
		interrupt($session, $phase, $how, "  $how ends it");
		leave_phase($node, $session);
		is_freed();
	}

	my $session = start_in_phase($node, $phase);

	kill 'STOP', $worker;
	interrupt($session, $phase, 'cancel', "cancel while $phase, with the worker stopped");
	leave_phase($node, $session);
	wait_until('the files are removed', sub { !temporary_files($node) });
	is_deeply([ uniq map { (stat)[7] } row_files($worker) ], [0], '  the files that the worker holds are empty')
	  if $phase ne 'scanning';
	kill 'CONT', $worker;
	is_freed();
}

if ($device eq 'cpu')
{
	my $resident = status_of($worker, 'VmRSS');
	my $session = start_endless($node, 'm', hidden => [ 3000, 3000 ], ensemble => 4, batch_size => 1);

	cmp_ok(status_of($worker, 'VmRSS'), '>', $resident + 100_000, 'a large job takes memory');
	interrupt($session, 'training', 'cancel', '  cancel ends it');
	ok(wait_until('the memory is freed', sub { status_of($worker, 'VmRSS') < $resident + 20_000 }), '  and frees that');
}

for my $phase (qw(scanning waiting training))
{
	my $ahead = $phase eq 'waiting' && start_endless($node, 'ahead');
	my $query = $phase eq 'scanning' ? 'SELECT points.* FROM points, pg_sleep(1000)' : 'TABLE points';

	like(sql_error($node, 'SET statement_timeout = 300; SELECT ' . train_sql('m', %endless, query => $query)),
		qr/ERROR:  57014: .*statement timeout/, "timeout while $phase");
	cancel($node, $ahead) if $ahead;
	is_freed();
}

kill 'STOP', $worker;
for my $sql (train_sql('m'), "bpn_evaluate('m', 'TABLE points')", 'bpn_devices()', '* FROM bpn_jobs')
{
	like(sql_error($node, "SET statement_timeout = 100; SELECT $sql"),
		qr/ERROR:  57014/, 'timeout while a stopped worker does not answer');
}
like(query($node, "SELECT bpn_predict('m', 0.5, 0.5)"), qr/^-?\d/, 'predicting a row needs no worker');
kill 'CONT', $worker;
is_freed();

# The session lives on here, so its connection is not closed by its exit.
my $session = hold_sql($node, 'SET statement_timeout = 300; DO $do$ BEGIN PERFORM ' . train_sql('m', %endless)
	  . '; EXCEPTION WHEN query_canceled THEN NULL; END $do$; RESET statement_timeout');

is_freed();
is_deeply([ finish_sql($session, 'SELECT ' . train_sql('m') . "->'version'") ],
	[ '', 2 ], 'a session that caught the cancel trains again, and no cancelled job stored a version');

# A busy host can delay any one of them, but not most.
for my $phase (@phases)
{
	my @slowest = sort { $b <=> $a } @{ $delays{$phase} };

	note sprintf 'the slowest interrupt while %s took %.3f s', $phase, $slowest[0];
	cmp_ok($slowest[1], '<', 1, "interrupts while $phase take less than a second");
}

done_testing();
