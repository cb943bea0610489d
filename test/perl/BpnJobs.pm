# Jobs for the tests of faults and crowds: a quick one, an endless one, and one held in each phase.
package BpnJobs;

use strict;
use warnings;

use BpnServer;
use BpnTest;
use Exporter 'import';
use Test::More;

our @EXPORT = qw(@phases %endless create_points train_sql train_quickly start_endless cancel
  prepare_phases start_in_phase leave_phase);

our @phases = qw(scanning waiting preparing training evaluating);
our %endless = (epochs => 2_000_000_000, patience => 0, validation => 0);

sub create_points
{
	my ($node, $database) = @_;

	query($node, q{CREATE TABLE points AS
		SELECT sin(i) AS a, cos(3 * i) AS b, sin(i) - 2 * cos(3 * i) AS y FROM generate_series(1, 200) i},
		$database);
	return;
}

# A call that trains a tiny network. Options: query, and bpn_train's own.
sub train_sql
{
	my ($model, %options) = @_;
	my $query = delete $options{query} // 'TABLE points';

	return sprintf 'bpn_train(%s, %s, options => %s)', literal($model), literal($query),
	  literal({ $options{warm_start} ? () : (hidden => [8], ensemble => 1), epochs => 3, validation => 0, %options });
}

# Returns the device that it ran on.
sub train_quickly
{
	my ($node, $model, %options) = @_;
	return query($node, 'SELECT ' . train_sql($model // 'quick', %options) . "->>'device'");
}

sub await_phase
{
	my ($node, $session, $model, @wanted) = @_;
	my $list = join ', ', map { literal($_) } @wanted;

	@$session{qw(pid phase)} = split /\|/,
	  wait_for($node, "SELECT pid, phase FROM bpn_jobs WHERE model = '$model' AND phase IN ($list)");
	return $session;
}

# Returns the session, with its pid, once its job is in the phase. Options: phase, and train_sql's.
sub start_endless
{
	my ($node, $model, %options) = @_;
	my $phase = delete $options{phase} // 'training';

	return await_phase($node, start_sql($node, 'SELECT ' . train_sql($model, %endless, %options)), $model, $phase);
}

sub cancel
{
	my ($node, $session) = @_;

	query($node, "SELECT pg_cancel_backend($session->{pid})");
	return scalar finish_sql($session);
}

# The server must allow one job at a time, on one thread.
sub prepare_phases
{
	my ($node) = @_;
	my $columns = join ', ', map { "sin($_ * i)::real AS x$_" } 1 .. 50;

	create_points($node);
	query($node, "CREATE TABLE wide AS SELECT $columns, cos(i) AS y FROM generate_series(1, 100) i");
	train_quickly($node, 'm');
	train_quickly($node, 'heavy', query => 'TABLE wide', epochs => 0,
		$device eq 'cuda' ? (hidden => [ 2048, 2048 ], ensemble => 8) : (hidden => [ 1024, 1024 ]));
	return;
}

# Starts a job that would replace the model "m", or else evaluates. Call leave_phase before the next.
sub start_in_phase
{
	my ($node, $phase) = @_;

	if ($phase eq 'scanning')
	{
		my $gate = hold_sql($node, 'SELECT pg_advisory_lock(1)');
		my $session = start_endless($node, 'm', phase => $phase, query => q{
			SELECT i::float8 AS a, i % 7 * 0.5 AS y FROM generate_series(1, 50000) i
			WHERE i < 50000 OR pg_advisory_lock(1) IS NOT NULL});

		wait_for($node, "SELECT 1 FROM pg_locks WHERE pid = $session->{pid} AND NOT granted");
		$session->{gate} = $gate;
		return $session;
	}
	if ($phase eq 'waiting')
	{
		my $ahead = start_endless($node, 'ahead');
		my $session = start_endless($node, 'm', phase => $phase);

		$session->{ahead} = $ahead;
		return $session;
	}
	if ($phase eq 'preparing')
	{
		# Drawing these weights takes a few tenths of a second, which a busy host may yet miss.
		my $sql = 'SELECT ' . train_sql('m', %endless, hidden => [ 3000, 3000 ], ensemble => 4, batch_size => 1);
		my $session = await_phase($node, start_sql($node, $sql), 'm', $phase, 'training');

		note "the job was caught while $session->{phase}";
		return $session;
	}
	return start_endless($node, 'm') if $phase eq 'training';

	my $copies = $device eq 'cuda' ? 1000 : 200;
	my $sql = "SELECT bpn_importance('heavy', 'SELECT wide.* FROM wide, generate_series(1, $copies)')";

	return await_phase($node, start_sql($node, $sql), 'heavy', $phase);
}

# Removes what held a job in its phase.
sub leave_phase
{
	my ($node, $session) = @_;

	finish_sql($session->{gate}) if $session->{gate};
	cancel($node, $session->{ahead}) if $session->{ahead};
	return;
}

1;
