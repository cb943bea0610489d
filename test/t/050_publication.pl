# The table that a first model creates can stop a subscription: bpn warns, and the manual's steps mend it.
use strict;
use warnings;

use BpnJobs;
use BpnServer;
use BpnTest;
use PostgreSQL::Test::Utils;
use Test::More;

only_once();

my $node = start_node('publication', allows_streaming => 'logical', conf => 'wal_retrieve_retry_interval = 100ms');

sub warnings_of
{
	my ($model) = @_;
	my (undef, undef, $stderr) = $node->psql('shop', 'SELECT ' . train_sql($model), on_error_die => 1);

	return join "\n", $stderr =~ /WARNING: +(.*)/g;
}

for my $database (qw(shop shop_copy))
{
	query($node, "CREATE DATABASE $database");
	query($node, 'CREATE EXTENSION bpn; CREATE TABLE orders (id int PRIMARY KEY)', $database);
	create_points($node, $database);
}
query($node, 'CREATE SCHEMA listed; CREATE SCHEMA whole; CREATE PUBLICATION few FOR TABLE orders', 'shop');
is(warnings_of('listed.m'), '', 'a publication of other tables gives no warning');
SKIP:
{
	skip 'PostgreSQL 14 cannot publish a schema', 1 if query($node, 'SHOW server_version_num') < 150000;
	query($node, 'CREATE PUBLICATION part FOR TABLES IN SCHEMA whole', 'shop');
	is(warnings_of('whole.m'), 'publication "part" will include the new table whole.bpn_models', 'one of the schema does');
}

query($node, q{DROP SCHEMA listed, whole CASCADE; CREATE PUBLICATION everything FOR ALL TABLES;
	SELECT pg_create_logical_replication_slot('shop', 'pgoutput')}, 'shop');
query($node, 'CREATE SUBSCRIPTION shop CONNECTION ' . literal($node->connstr('shop'))
	  . ' PUBLICATION everything WITH (create_slot = false, copy_data = false)', 'shop_copy');
is(warnings_of('m'), 'publication "everything" will include the new table public.bpn_models', 'so does one of all tables');
is(warnings_of('m'), '', '  but only for the first model');
query($node, 'INSERT INTO orders VALUES (1)', 'shop');
wait_until('the subscription stops', sub { slurp_file($node->logfile) =~ /target relation "public.bpn_models" does not exist/ });

my ($steps) = slurp_file('docs/operations.md') =~ /^## Logical replication.*?^```sh\n(.*?)^```/ms;

local @ENV{qw(PGHOST PGPORT)} = ($node->host, $node->port);
command_ok([ 'sh', '-ec', $steps ], "the manual's steps run");

my $state = q{SELECT count(*), (SELECT count(*) FROM bpn_models) FROM orders};
my $predict = q{SELECT bpn_predict('m', 1, 1)};

wait_until('the subscription goes on', sub { query($node, $state, 'shop_copy') eq '1|2' });
is(query($node, $predict, 'shop_copy'), query($node, $predict, 'shop'), '  and the subscriber has the orders and the models');

done_testing();
