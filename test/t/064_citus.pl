# Citus: train on a distributed table, and predict on the workers.
use strict;
use warnings;

use BpnScoring;
use BpnTest;
use Test::More;

plan skip_all => 'Citus is not installed' unless -f "$ENV{BPN_LIBDIR}/citus.so";

my $conf = "shared_preload_libraries = citus\ncitus.shard_count = 2\nmax_prepared_transactions = 20";
my ($coordinator, @workers) = map { start_node($_, conf => $conf) } qw(coordinator worker1 worker2);

query($_, 'CREATE EXTENSION citus') for $coordinator, @workers;
query($coordinator, sprintf "SELECT citus_set_coordinator_host('%s', %d)", $coordinator->host, $coordinator->port);
query($coordinator, sprintf "SELECT citus_add_node('%s', %d)", $_->host, $_->port) for @workers;
query($coordinator, 'CREATE TABLE here AS ' . rows_sql(16000) . q{;
	CREATE TABLE t (LIKE here, score float8);
	SELECT create_distributed_table('t', 'id');
	INSERT INTO t TABLE here;
	CREATE VIEW v AS SELECT kind, b, a FROM t;
	ANALYZE t});

my $summary = query_json($coordinator, "SELECT bpn_train('m', 'SELECT a, b, kind, y FROM t', options => $small_network)");
is_deeply([ @$summary{qw(rows device)} ], [ 16000, $device ], 'training reads every shard');

my $mean = query($coordinator, "SELECT avg(bpn_predict('m', h)) FROM here h");
my %sources = (
	'values' => "bpn_predict($twin, a, b, kind)) FROM t",
	'whole rows' => "bpn_predict($twin, t)) FROM t",
	'rows of a view' => "bpn_predict($twin, v)) FROM v",
	'rows of a subquery' => "bpn_predict($twin, s)) FROM (SELECT kind, b, a FROM t) s",
	'objects from a subquery' =>
	  "bpn_predict($twin, jsonb_build_object('a', a, 'b', b, 'kind', kind))) FROM (SELECT * FROM t) s");

for my $form (sort keys %sources)
{
	my $sql = "SELECT avg($sources{$form}";
	my $plan = query($coordinator, "SET citus.explain_all_tasks = on; EXPLAIN (ANALYZE, VERBOSE) $sql");

	is(scalar(() = $plan =~ /Query: SELECT .*bpn_predict/g), 2, "$form: the call is sent to both shards");
	is(scalar(() = $plan =~ /Device: $device/g), 2, "$form: which batch it on $device");
	cmp_ok(abs(query($coordinator, $sql) - $mean), '<', 1e-5, "$form: to the local mean");
}

like(query($coordinator, "EXPLAIN (ANALYZE, VERBOSE) SELECT id, bpn_predict($twin, t) FROM t"),
	qr/Task\n.*BpnPredict.*Device: $device/s, 'a select list is batched on the workers');

my $filter = "WHERE bpn_predict($twin, a, b, kind) > 1.5";
my $count = query($coordinator, "SELECT count(*) FROM here $filter");
cmp_ok($count, '>', 100, 'a filter keeps some rows');
is(query($coordinator, "SELECT count(*) FROM t $filter"), $count, 'as many on the workers');

query($coordinator, "UPDATE t SET score = bpn_predict($twin, a, b, kind); CREATE TABLE fetched AS TABLE t");
is(query($coordinator, "SELECT count(*) FROM fetched f WHERE score = bpn_predict('m', f)"),
	16000, 'an UPDATE stores the very bits that the coordinator computes');

like(sql_error($coordinator, "SELECT avg(bpn_predict('m', a, b, kind)) FROM t"),
	qr/model "m" does not exist.*HINT: .*SELECT model FROM bpn_models/s, 'a name gets a hint at the twin');

done_testing();
