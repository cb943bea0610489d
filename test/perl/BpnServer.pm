# A test server's processes and files, and sessions that run in the background.
package BpnServer;

use strict;
use warnings;

use BpnTest;
use Carp qw(confess);
use Exporter 'import';
use IPC::Run;
use PostgreSQL::Test::Utils;
use Time::HiRes qw(sleep time);

our @EXPORT = qw(wait_until wait_for start_sql ask_sql hold_sql finish_sql supervisor_pid worker_pid
  end_worker is_running status_of descriptors row_files temporary_files configure own_installation);

# Returns the first true value of the function.
sub wait_until
{
	my ($what, $function) = @_;
	my $deadline = time + $PostgreSQL::Test::Utils::timeout_default;

	while (time < $deadline)
	{
		my $value = $function->();

		return $value if $value;
		sleep 0.01;
	}
	confess "timed out waiting until $what";
}

# Waits until a query returns a row, and returns it.
sub wait_for
{
	my ($node, $sql) = @_;
	return wait_until("$sql returns a row", sub { query($node, $sql) });
}

# Starts statements in a new session, and returns it at once.
sub start_sql
{
	my ($node, $sql, $database) = @_;
	my $session = { input => "\\set VERBOSITY verbose\n$sql;\n", out => '', err => '' };

	$session->{run} = IPC::Run::start(
		[ 'psql', '-XAtq', '-v', 'ON_ERROR_STOP=1', '-f', '-', $node->connstr($database // 'postgres') ],
		'<', \$session->{input}, '>', \$session->{out}, '2>', \$session->{err},
		IPC::Run::timeout($PostgreSQL::Test::Utils::timeout_default));
	$session->{run}->pump while length $session->{input};
	return $session;
}

# Runs more statements in a session, and returns what it has printed.
sub ask_sql
{
	my ($session, $sql) = @_;

	$session->{input} .= "$sql;\n\\echo answered\n";
	until ($session->{out} =~ s/\n?^answered\n//m)
	{
		confess "the session ended: $session->{err}" unless $session->{run}->pumpable;
		$session->{run}->pump;
	}
	return substr $session->{out}, 0, length $session->{out}, '';
}

# Runs statements in a new session, and returns it open.
sub hold_sql
{
	my ($node, $sql, $database) = @_;
	my $session = start_sql($node, '', $database);

	ask_sql($session, $sql);
	return $session;
}

# Ends a session, after any more statements. Returns its errors and notices, then its output.
sub finish_sql
{
	my ($session, $sql) = @_;

	$session->{input} .= "$sql;\n" if $sql;
	$session->{run}->finish;
	chomp $session->{out};
	return wantarray ? @$session{qw(err out)} : $session->{err};
}

sub read_proc
{
	my ($pid, $name) = @_;

	open my $file, '<', "/proc/$pid/$name" or return '';
	local $/;
	return <$file> // '';
}

# The first word of a field of /proc/PID/status, or nothing.
sub status_of
{
	my ($pid, $field) = @_;
	return read_proc($pid, 'status') =~ /^$field:\s*(\S+)/m ? $1 : '';
}

sub is_running
{
	my ($pid) = @_;
	return status_of($pid, 'State') =~ /^[^ZX]/ ? 1 : 0;
}

sub supervisor_pid
{
	my ($node) = @_;
	return query($node,
		"SELECT pid FROM pg_stat_activity WHERE backend_type = 'bpn worker' ORDER BY backend_start DESC LIMIT 1");
}

# The child of this server's newest supervisor.
sub worker_pid
{
	my ($node) = @_;
	my $supervisor = supervisor_pid($node) or confess 'the server has no bpn worker';
	my @children = grep { status_of($_, 'PPid') eq $supervisor } map { m{(\d+)$} } glob '/proc/[0-9]*';

	confess "the supervisor has the children (@children)" if @children != 1;
	return $children[0];
}

sub end_worker
{
	my ($node) = @_;

	query($node, "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE backend_type = 'bpn worker'");
	wait_until('the supervisor is gone', sub { !supervisor_pid($node) });
	return;
}

sub descriptors
{
	my ($pid) = @_;
	return glob "/proc/$pid/fd/*";
}

# Those of a process's descriptors that are of temporary files.
sub row_files
{
	return grep { (readlink($_) // '') =~ m{/pgsql_tmp\d} } descriptors(@_);
}

sub temporary_files
{
	my ($node) = @_;
	return glob $node->data_dir . '/base/pgsql_tmp/*';
}

# Changes the configuration, and waits until new sessions have it. Give values as SHOW prints them.
sub configure
{
	my ($node, %settings) = @_;

	$node->append_conf('postgresql.conf', "$_ = '$settings{$_}'") for keys %settings;
	$node->reload;
	wait_for($node, "SELECT 1 WHERE current_setting('$_', true) = '$settings{$_}'") for keys %settings;
	return;
}

# Makes the servers that start from now on use a copy of the installation. Returns its pkglibdir.
sub own_installation
{
	my $shared = "$ENV{SANDBOX}/root";
	my $own = PostgreSQL::Test::Utils::tempdir() . '/root';

	system_or_bail('cp', '-R', $shared, $own);
	$ENV{PATH} =~ s/\Q$shared\E/$own/g or confess "$shared is not on the PATH";
	return $ENV{BPN_LIBDIR} =~ s/\Q$shared\E/$own/r;
}

1;
