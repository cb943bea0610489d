# Each program in test/clients does the same things through its driver, and is judged here.
package BpnClient;

use strict;
use warnings;

use BpnTest;
use Exporter 'import';
use JSON::PP;
use PostgreSQL::Test::Utils;
use Test::More;

our @EXPORT = qw(check_client);

sub check_client
{
	my ($name, @command) = @_;
	my $node = start_node($name, conf => 'statement_timeout = 120s');

	query($node, q{
		CREATE TABLE customers AS
		SELECT nullif(g % 40, 0)::float8 AS spend, (ARRAY['basic', 'it''s'])[1 + g % 2] AS plan,
		       date '2024-01-01' + g % 90 AS joined, ARRAY[g % 3, g % 5] AS usage, g % 40 < 10 AS churned
		FROM generate_series(1, 400) g});
	local @ENV{qw(PGHOST PGPORT PGDATABASE PGUSER)} = ($node->host, $node->port, 'postgres', query($node, 'SELECT user'));
	my ($stdout, $stderr) = run_command(\@command);

	is($stderr, '', 'the program runs');
	my $seen = decode_json($stdout);
	my ($expected, $missing) =
	  map { query($node, "SELECT bpn_probability('m\@1', 'true', $_, 'it''s', '2024-02-03', ARRAY[1, 2])") } 12.5, 'NULL';

	is($seen->{device}, $device, 'it trains with parameters, and reads the summary');
	cmp_ok(abs($seen->{answers}{$_} - $expected), '<', 1e-12, "it predicts as psql does: $_")
	  for sort keys %{ $seen->{answers} };
	cmp_ok(abs($seen->{missing} - $missing), '<', 1e-12, 'null in an object is a missing value');
	is($seen->{'absent key'}, '42703', 'an error has its SQLSTATE');
	is($seen->{cancel}, '57014', 'it cancels training');
	like(slurp_file($node->logfile), qr/canceling statement due to user request/, 'by its own request');
	is($seen->{'next version'}, 2, 'and trains again on the same connection');
	ok($node->poll_query_until('postgres', 'SELECT count(*) = 0 FROM bpn_jobs'), 'no job is left');
	return;
}

1;
