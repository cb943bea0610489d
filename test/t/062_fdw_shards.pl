# A table partitioned over postgres_fdw: train on the parent, and predict on the shards.
use strict;
use warnings;

use BpnScoring;
use BpnTest;
use Test::More;

my $parent = start_node('parent', conf => 'enable_partitionwise_aggregate = on');
plan skip_all => 'postgres_fdw is not installed'
  unless query($parent, "SELECT count(*) FROM pg_available_extensions WHERE name = 'postgres_fdw'");

my @shards = map { start_node("shard$_") } 0, 1;
my @kinds = ("'kind 0'", "'kind 1', 'kind 2'");
my $columns = 'id int, a float8, b float8, kind text, y float8, score float8';

query($parent, "CREATE EXTENSION postgres_fdw; CREATE TABLE t ($columns) PARTITION BY LIST (kind)");
for my $s (0, 1)
{
	my ($host, $port) = ($shards[$s]->host, $shards[$s]->port);

	query($shards[$s], "CREATE TABLE t ($columns)");
	query($parent, qq{
		CREATE SERVER shard$s FOREIGN DATA WRAPPER postgres_fdw OPTIONS (host '$host', port '$port',
		    dbname 'postgres', extensions 'bpn', batch_size '1000', fetch_size '10000');
		CREATE USER MAPPING FOR CURRENT_USER SERVER shard$s;
		CREATE FOREIGN TABLE t$s PARTITION OF t FOR VALUES IN ($kinds[$s])
		    SERVER shard$s OPTIONS (table_name 't')});
}
query($parent, 'CREATE TABLE here AS ' . rows_sql(12000) . '; INSERT INTO t TABLE here; ANALYZE t');
query($_, 'ANALYZE t') for @shards;

my $summary = query_json($parent, "SELECT bpn_train('m', 'SELECT a, b, kind, y FROM t', options => $small_network)");
is_deeply([ @$summary{qw(rows device)} ], [ 12000, $device ], 'training reads every shard');

my $score = "bpn_predict($twin, a, b, kind)";

# What the shards are sent.
sub remote_sql
{
	my ($sql) = @_;

	return query($parent, "EXPLAIN (VERBOSE, COSTS OFF) $sql") =~ /Remote SQL: (.*)/g;
}

sub shards_predict
{
	my ($sql, $pattern, $name) = @_;

	return is(scalar(grep { /$pattern/ } remote_sql($sql)), 2, "$name runs on both shards");
}

my $filter = "SELECT id FROM t WHERE $score > 1.5 ORDER BY id";
my $chosen = query($parent, $filter =~ s/FROM t /FROM here /r);
shards_predict($filter, qr/WHERE .*bpn_predict\(\$1::bytea, a, b, kind\)/, 'a filter');
cmp_ok(length $chosen, '>', 1000, 'it keeps some rows');
is(query($parent, $filter), $chosen, 'the ones that it keeps of a local table');

# A partition's aggregate is sent only if it is whole: each group must lie in one shard.
my $grouped = "SELECT kind, avg($score) AS s FROM t GROUP BY kind";
shards_predict($grouped, qr/avg\(public\.bpn_predict\(.*GROUP BY/, 'an aggregate by the partition key');
is( query($parent, qq{
		SELECT count(*) FROM ($grouped) g JOIN (SELECT kind, avg($score) FROM here GROUP BY kind) h USING (kind)
		WHERE abs(s - avg) < 1e-5}),
	3, 'with the local values');

my $total = "SELECT sum(s) FROM (SELECT sum($score) s FROM t0 UNION ALL SELECT sum($score) FROM t1) shards";
shards_predict($total, qr/^SELECT sum\(public\.bpn_predict\(/, 'a total of each shard');
cmp_ok(abs(query($parent, $total) - query($parent, "SELECT sum($score) FROM here")), '<', 0.01, 'with the local sum');

my $update = "UPDATE t SET score = $score";
shards_predict($update, qr/^UPDATE public\.t SET score = public\.bpn_predict\(/, 'an UPDATE');
query($parent, $update);
is(query($parent, "SELECT count(*) FROM here h JOIN t USING (id) WHERE t.score = bpn_predict('m', h)"),
	12000, 'to the very bits that the parent computes');

# These stay on the parent, as the manual says.
for my $sql ("SELECT $score FROM t", "SELECT id FROM t WHERE bpn_predict($twin, t) > 1.5",
	"SELECT id FROM t WHERE bpn_predict('m', a, b, kind) > 1.5", "SELECT sum($score) FROM t")
{
	is(scalar(grep { !/bpn_predict/ } remote_sql($sql)), 2, "not sent: $sql");
}
is((batch_nodes($parent, "SELECT sum($score) FROM t", 'SET enable_partitionwise_aggregate = off'))[0]{Device},
	$device, 'the parent batches what stays with it');

query($parent, "ALTER SERVER shard$_ OPTIONS (ADD async_capable 'true')") for 0, 1;
query($parent, 'ANALYZE t0, t1');
for my $sql ("SELECT $score FROM t", join ' UNION ALL ', map { "SELECT $score FROM t$_ WHERE id > 0" } 0, 1)
{
	my %plans = map { $_ => query($parent, "SET bpn.enable_batch = $_; EXPLAIN (COSTS OFF) $sql") } qw(on off);

  SKIP:
	{
		skip 'PostgreSQL 14 does not read shards side by side below a projection', 2 if $parent->pg_version < 15;
		like($plans{off}, qr/Async Foreign Scan/, 'shards can be read side by side');
		is($plans{on}, $plans{off}, 'and batching leaves that so');
	}
}

like(sql_error($shards[0], "SELECT bpn_predict('m', a, b, kind) FROM t"),
	qr/42704.*HINT: .*SELECT model FROM bpn_models/s, 'on a shard, a name gets a hint at the twin');

done_testing();
