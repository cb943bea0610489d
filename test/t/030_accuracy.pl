# With no options, public tables are learned about as well as boosted trees learn them.
use strict;
use warnings;

use BpnTest;
use PostgreSQL::Test::Utils;
use Test::More;

my $data = $ENV{BPN_DATA} // '';

plan skip_all => 'the public data sets are absent' unless -f "$data/sets.tsv";

my $node = start_node('accuracy');

# Each bound is a little short of what scikit-learn's HistGradientBoosting reaches.
for my $set (
	[ 'adult', 'income', 'accuracy', '>=', 0.865 ],
	[ 'energy_efficiency', 'heating_load, cooling_load', 'rmse', '<=', 0.817 ],
	[ 'penguins', 'species', 'accuracy', '>=', 0.97 ])
{
	my ($name, $target, $metric, $compared, $bound) = @$set;

	query($node, slurp_file("$data/$name.sql") . "\\copy $name FROM PROGRAM 'gzip -dc $data/$name.csv.gz' CSV HEADER\n");
	is(query($node, "SELECT bpn_train('m', 'SELECT * FROM $name WHERE NOT is_test', '$target')->>'device'"),
		$device, "$name trained on $device");
	cmp_ok(query_json($node, "SELECT bpn_evaluate('m', 'SELECT * FROM $name WHERE is_test')")->{$metric},
		$compared, $bound, "$name: $metric");
}

done_testing();
