# What the TAP tests share. scripts/test runs each of them once for each device.
package BpnTest;

use strict;
use warnings;

use Exporter 'import';
use JSON::PP;
use PostgreSQL::Test::Cluster;
use Test::More;

our @EXPORT = qw($device only_once only_on_request start_node query query_json literal sql_error messages);

our $device = $ENV{BPN_TEST_DEVICE} // 'cpu';

# For a test that no device takes part in.
sub only_once
{
	plan skip_all => 'it does not depend on the device' if $device ne 'cpu';
	return;
}

# For a test that needs the host to itself.
sub only_on_request
{
	my ($name, $reason) = @_;

	plan skip_all => "$reason: set BPN_TEST_EXTRA=$name" unless ($ENV{BPN_TEST_EXTRA} // '') =~ /\b$name\b/;
	return;
}

# A running server with the extension, forced onto the device. Options: conf, and init's own.
sub start_node
{
	my ($name, %options) = @_;
	my $conf = delete $options{conf} // '';
	my $node = PostgreSQL::Test::Cluster->new($name);

	$node->init(extra => [ '--encoding=UTF8', '--no-locale' ], %options);
	$node->append_conf('postgresql.conf',
		"bpn.device = $device\nbpn.progress_interval = 0\nlog_statement = none\n$conf");
	$node->start;
	$node->safe_psql('postgres', 'CREATE EXTENSION bpn');
	return $node;
}

sub query
{
	my ($node, $sql, $database) = @_;
	return $node->safe_psql($database // 'postgres', $sql);
}

sub query_json
{
	return JSON::PP->new->allow_nonref->decode(query(@_));
}

# An SQL literal: of a string, or of a structure as JSON.
sub literal
{
	my ($value) = @_;
	my $text = ref $value ? JSON::PP->new->canonical->encode($value) : $value;

	$text =~ s/'/''/g;
	return "'$text'";
}

# What psql prints for a statement that fails, with the SQLSTATE; empty if it succeeds.
sub sql_error
{
	my ($node, $sql, $database) = @_;
	my ($status, undef, $stderr) = $node->psql($database // 'postgres', "\\set VERBOSITY verbose\n$sql");

	return $status ? $stderr : '';
}

# The notices and warnings of statements that must succeed, one a line and without their hints.
sub messages
{
	my ($node, $sql) = @_;
	my (undef, undef, $stderr) = $node->psql('postgres', $sql, on_error_die => 1);

	return join "\n", $stderr =~ /((?:NOTICE|WARNING): .*)/g;
}

1;
