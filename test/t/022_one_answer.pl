# Single rows, batches and evaluations see the same numbers. test/unit/infer.c tries many more models.
use strict;
use warnings;

use BpnScoring;
use BpnTest;
use Test::More;

my $node = start_node('one_answer', conf => "bpn.device = $device");

query($node, q{
	CREATE TABLE t AS
	SELECT sin(i) ^ 5 * 9 AS a, 'kind ' || i % 7 AS kind, date '2020-01-01' + i % 900 AS day, cos(i) + i % 7 AS y
	FROM generate_series(1, 6000) i;
	ANALYZE t});

for my $precision (qw(fp32 fp64))
{
	my $scores = "SELECT bpn_predict('$precision', t) AS score FROM t";
	my $digest = "SELECT sha256(string_agg(float8send(score), '')) FROM ($scores OFFSET 0) s";

	query($node, qq{
		SELECT FROM bpn_train('$precision', 'TABLE t LIMIT 1000', options => '{"precision": "$precision",
		    "hidden": [{"units": 70, "activation": "gelu"}, 24], "epochs": 2, "ensemble": 3}')});
	is((batch_nodes($node, $digest))[0]{Device}, $device, "$precision: the worker makes the batches");
	is(query($node, $digest), query($node, "SET bpn.enable_batch = off; $digest"), '  with the bits of single rows');

	# Against a target that is the prediction, any difference is an error above 0.
	query($node, "SET bpn.enable_batch = off;
		CREATE TABLE own_$precision AS SELECT a, kind, day, bpn_predict('$precision', t) AS y FROM t");
	is(query($node, "SELECT bpn_evaluate('$precision', 'TABLE own_$precision')->>'mae'"),
		0, '  which an evaluation sees too');
}

done_testing();
