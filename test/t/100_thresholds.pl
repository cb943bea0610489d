# Thresholds and weighted metrics, against what scikit-learn makes of the same predictions.
use strict;
use warnings;

use BpnTest;
use JSON::PP;
use List::Util qw(first max);
use PostgreSQL::Test::Utils;
use Test::More;

my $python = $ENV{BPN_PYTHON_ONNX} or plan skip_all => 'there is no Python with scikit-learn';
my $node = start_node('thresholds');
my $folder = PostgreSQL::Test::Utils::tempdir;
my %small = (hidden => [8], epochs => 8, ensemble => 2, learning_rate => 0.02, weight_column => 'w');
my (%summary, %evaluated);

query($node, q{
	SELECT setseed(0.3);
	CREATE TABLE t AS
	SELECT *, a + b + random() AS y, a - random() AS z, (a + random() * 1.5 > 1.6)::int AS two,
	       width_bucket(a + random(), 0, 2, 3) - 1 AS three, floor(random() * 4) * (0.3 + a) AS w,
	       floor(a * (g % 7)) AS claims, exp(a + g % 5) AS cost
	FROM (SELECT g, round(random()::numeric, 2)::float8 AS a, (g % 11) / 10.0 AS b FROM generate_series(1, 3000) g) s;
	CREATE VIEW later AS SELECT * FROM t WHERE g > 1500});

sub training
{
	my ($name, $target, %options) = @_;

	return sprintf "SELECT bpn_train('$name', 'SELECT a, b, w, $target FROM t WHERE g <= 1500', '$target', %s, %s)",
	  $target =~ /two|three/ ? "'classification'" : 'NULL', literal({ %small, %options });
}

# Validates on the later rows, and saves the predictions for them.
sub add_case
{
	my ($name, $target, %options) = @_;
	my $classes = $target =~ /two|three/;
	my $positive = $target eq 'two' ? ", 'positive', " . ($options{positive_class} // 1) : '';
	my $power = $options{tweedie_power} // (($options{loss} // '') eq 'poisson' ? 1 : 0);
	my $probabilities = "(SELECT json_agg(value ORDER BY key) FROM jsonb_each(bpn_probabilities('$name', r)))";

	$summary{$name} = query_json($node, training($name, $target, validation_query => 'TABLE later', %options));
	$evaluated{$name} = query_json($node, "SELECT bpn_evaluate('$name', 'TABLE later')");
	append_to_file("$folder/$name", query($node, sprintf(
		"SELECT json_build_object('actual', json_agg(%s), 'predicted', json_agg(%s), 'probabilities', %s, 'weights', json_agg(w), 'power', $power $positive) FROM later r",
		$classes ? ($target, "bpn_predict('$name', r)", "json_agg($probabilities)") : ("ARRAY[$target]", "bpn_outputs('$name', r)", 'NULL'))));
	return;
}

add_case('one', 'y');
add_case('several', 'y, z');
add_case('poisson', 'claims', loss => 'poisson');
add_case('tweedie', 'claims', loss => 'tweedie', tweedie_power => 1.4);
add_case('gamma', 'cost', loss => 'tweedie', tweedie_power => 2);
add_case('three', 'three');
add_case('two', 'two', encoding => 'standard');
add_case('fixed', 'two', threshold => 0.2, class_weight => 'balanced', encoding => 'standard');
add_case('f1', 'two', threshold => 'F1');
add_case('precision', 'two', threshold => { precision => 0.9 }, positive_class => 0);
add_case('recall', 'two', threshold => { Recall => '0.95' });

my ($stdout, $stderr) = run_command([ $python, 'test/clients/sklearn_metrics.py', glob "$folder/*" ]);
is($stderr, '', 'scikit-learn has no complaint');
my $expected = decode_json($stdout);

sub differences
{
	my ($got, $wanted) = @_;
	return join ' ', grep { !defined $got->{$_} || abs($got->{$_} - $wanted->{$_}) > 1e-10 } sort keys %$wanted;
}

for my $name (sort keys %summary)
{
	for my $metrics ($summary{$name}{validation}, $evaluated{$name})
	{
		is(differences($metrics, $expected->{$name}{plain}), '', "$name: the metrics");
		is(differences($metrics->{weighted}, $expected->{$name}{weighted}), '', "$name: the weighted metrics");
	}
}
cmp_ok($summary{one}{baseline}{weighted}{r2}, '>', -0.01, 'the weighted baseline guesses the weighted mean');
ok(!exists query_json($node, "SELECT bpn_evaluate('one', 'SELECT a, b, y FROM t')")->{weighted}, 'a query may lack the weights');
like(messages($node, "SELECT bpn_evaluate('one', 'SELECT a, b, y, nullif(g, 7) AS w FROM t')"),
	qr/^NOTICE: +there are no weighted metrics: column "w" .* 1 of the rows$/, 'or have some that are of no use');

# Each point of a curve is a threshold, a precision, a recall and an F1.
sub curve { return @{ $expected->{ $_[0] }{curve} }; }
sub f1_of { return 2 / (1 / $_[0]{precision} + 1 / $_[0]{recall}); }

cmp_ok(abs(f1_of($evaluated{f1}) - max(map { $_->[3] } curve('f1'))), '<', 1e-12, 'the goal "f1" takes the best threshold');
cmp_ok(abs($evaluated{precision}{recall} - max(map { $_->[2] } grep { $_->[1] >= 0.9 } curve('precision'))), '<', 1e-12,
	'a precision is met with the most recall');
cmp_ok($evaluated{precision}{precision}, '>=', 0.9, '  and is met');
cmp_ok(abs($evaluated{recall}{precision} - (first { $_->[2] >= 0.95 } curve('recall'))->[1]), '<', 1e-12,
	'a recall is met with the fewest rows');
cmp_ok($evaluated{recall}{recall}, '>=', 0.95, '  and is met');
cmp_ok(query_json($node, training('held', 'two', threshold => { recall => 0.9 }))->{validation}{recall}, '>=', 0.9,
	'a goal is met on the rows that the members held out');

my $rows = query_json($node, "SELECT json_agg(c) FROM bpn_thresholds('two', 'TABLE later') c");
my $positives = query($node, 'SELECT sum(two) FROM later');
my @curve = curve('two');

cmp_ok(scalar @curve, '>', 400, 'there are more scores than bpn_thresholds may return');
ok(@$rows > 150 && @$rows <= 200, 'it returns at most 200');
is($rows->[-1]{flagged}, 1500, 'the last flags every row');
cmp_ok(abs(max(map { $_->{f1} } @$rows) - max(map { $_->[3] } @curve)), '<', 1e-12, 'the best by F1 is there');
is(join('', map {
		my $row = $_;

		shift @curve while $curve[0][0] > $row->{threshold};
		my ($threshold, $precision, $recall, $f1) = @{ shift @curve };
		differences($row, { threshold => $threshold, precision => $precision, recall => $recall, f1 => $f1,
			lift => $precision * 1500 / $positives, true_positives => $recall * $positives,
			flagged => $recall * $positives / $precision, false_positives => $row->{flagged} - $row->{true_positives} });
	} grep { $_->{true_positives} } @$rows), '', 'each row is a point of the curve, by falling threshold');
is(query($node, "SELECT count(*), count(recall), count(lift) FROM bpn_thresholds('two', 'SELECT g % 3 / 4.0 AS a, 0 AS b, 0 AS two FROM t')"),
	'3|0|0', 'few scores each get a row, and without positives there is no recall');

is($summary{fixed}{threshold}, 0.2, 'the summary has the threshold');
is( query($node, q{
		SELECT bool_and(bpn_classify('fixed', r) = (p >= 0.2)::int::text AND bpn_predict('fixed', r) = (p >= 0.2)::int),
		       count(*) FILTER (WHERE p BETWEEN 0.2 AND 0.5) > 100,
		       count(*) FILTER (WHERE p >= 0.2) = (SELECT sum(count) FROM bpn_confusion('fixed', 'TABLE later') WHERE predicted = '1')
		FROM later r, bpn_probability('fixed', '1', r) p}),
	't|t|t', 'it decides the class, for predictions and the confusion matrix');
is(query($node, "SELECT get_byte(model, 4), summary ? 'threshold' FROM bpn_models WHERE name IN ('fixed', 'two') ORDER BY name"),
	"2|t\n1|f", 'only a model that has one needs format 2');
is(query($node, "SELECT bpn_train('warm', 'TABLE t', options => '{\"warm_start\": \"fixed\", \"epochs\": 1$_->[0]}') -> 'threshold'"), $_->[1], $_->[2])
  for [ '', 0.2, 'a warm start keeps it' ], [ ', "positive_class": 0', '', 'but not for the other class' ];

my $noise = q{SELECT bpn_train('noise', 'SELECT g % 2 AS x, g % 7 = 0 AS y FROM t', options => '{"hidden": [], "epochs": 2,
	"validation_query": "SELECT g % 2 AS x, g % 7 = 0 AS y FROM t WHERE g <= 1400", "threshold": {"precision": %s}}')};
like(sql_error($node, $noise =~ s/%s/0.9/r), qr/22023: .* the best precision on the validation rows is 0.1428, not 0.9/,
	'a goal that is out of reach gives the best');
is(sql_error($node, $noise =~ s/%s/0.1428/r), '', 'which can be met');

done_testing();
