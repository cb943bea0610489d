# bpn_explain and bpn_importance, on networks and tables whose right answers are known.
use strict;
use warnings;

use BpnTest;
use Test::More;

my $node = start_node('explain');

sub near
{
	my ($got, $expected, $tolerance, $name) = @_;

	local $Test::Builder::Level = $Test::Builder::Level + 1;
	return ok($got ne '' && abs($got - $expected) <= $tolerance, $name) || diag "got $got, not $expected";
}

sub contributions
{
	return query_json($node, "SELECT json_object_agg(feature, contribution) FROM bpn_explain($_[0])");
}

# A ReLU network with given weights over columns x1 to xN, whose typical values are all 0.
sub given_network
{
	my ($name, $weights, $bias, $output) = @_;
	my $columns = join ', ', map { "g AS x$_" } 1 .. @{ $weights->[0] };
	my $options = literal({
		preset => 'classic', epochs => 0, hidden => [ scalar @$bias ], activation => 'relu',
		output_activation => 'linear',
		initial_weights => [ { weights => $weights, bias => $bias }, { weights => [$output], bias => [0] } ] });

	return query($node,
		"SELECT bpn_train('$name', 'SELECT $columns, g * 0.5 AS y FROM generate_series(-1, 1) g', options => $options)");
}

# 6 if x1, x2 and x3 are all 1, which no two of them gain, plus 2 x4.
given_network('few', [ [ 1, 1, 1, 0, 0 ], [ 0, 0, 0, 1, 0 ] ], [ -2, 9 ], [ 6, 2 ]);
my $got = contributions("'few', 1, 1, 1, -4, 7");
near($got->{"x$_"}, 2, 1e-12, "x$_ has a third of what three gain together") for 1 .. 3;
near($got->{x4}, -8, 1e-12, 'a column that acts alone has its own effect');
is($got->{x5}, 0, 'a column without effect has none');
is(query($node, "SELECT feature, value FROM bpn_explain('few', 1, 1, 1, -4, 7) LIMIT 1"), 'x4|-4', 'the largest comes first');
is(query($node, "SELECT count(*), sum(abs(contribution)) FROM bpn_explain('few', 0, 0, 0, 0, 0)"),
	'5|0', 'the typical row needs no explaining');

# Too many for every subset: x1 to x3 as before, 4 if x4 and x5 are 1, and i for each other xi.
given_network('many', [ [ 1, 1, 1, (0) x 17 ], [ 0, 0, 0, 1, 1, (0) x 15 ], [ (0) x 5, 6 .. 20 ] ], [ -2, -1, 0 ], [ 6, 4, 1 ]);
my $ones = join ', ', (1) x 20;
$got = contributions("'many', $ones");
near($got->{"x$_"}, 2, 0.6, "x$_ has about a third, by sampled orders") for 1 .. 3;
near($got->{x1} + $got->{x2} + $got->{x3}, 6, 1e-9, 'and the three add up');
near($got->{x4}, 2, 1e-9, 'what two gain together is still shared exactly');
near($got->{"x$_"}, $_, 1e-9, "as is what x$_ gains alone") for 6, 20;
is_deeply(contributions("'many', $ones"), $got, 'another session gets the same');
is_deeply(contributions("(SELECT model FROM bpn_models WHERE name = 'many'), $ones"), $got, 'and so does the twin');

# The medians are 0, the commonest colour is red, and only a, b, colour and pair matter.
query($node, q{
	SELECT setseed(0.25);
	CREATE TABLE t AS
	SELECT *, 5 * a + 2 * b + 3 * (colour = 'blue')::int + pair[1] - pair[2] AS y
	FROM (SELECT (g % 11 - 5) / 5.0 AS a, (g % 13 - 6) / 6.0 AS b, (g % 7 - 3) / 3.0 AS noise,
	             CASE WHEN random() < 0.5 THEN 'red' WHEN random() < 0.5 THEN 'blue' ELSE 'green' END AS colour,
	             ARRAY[g % 3 - 1, g % 5 - 2] AS pair, 1 AS constant
	      FROM generate_series(1, 3003) g) s});
my $small = q{'{"hidden": [16], "epochs": 30, "ensemble": 1, "dropout": 0, "learning_rate": 0.01, "batch_size": 64,
                "encoding": "standard"}'};
is(query($node, "SELECT bpn_train('formula', 'TABLE t', options => $small)->>'device'"), $device, "trained on $device");

my $row = "'formula', 0.8, -0.5, 1, 'blue', ARRAY[1, -1], 1";
my $typical = "0, 0, 0, 'red', ARRAY[0, 0], 1";
my %expected = (a => 4, b => -1, noise => 0, colour => 3, pair => 2, constant => 0);
$got = contributions($row);
is_deeply([ sort keys %$got ], [ sort keys %expected ], 'a row for each column, not each input');
near($got->{$_}, $expected{$_}, 0.3, "the contribution of $_") for sort keys %expected;
near(query($node, "SELECT sum(contribution) - bpn_predict($row) + bpn_predict('formula', $typical) FROM bpn_explain($row)"),
	0, 1e-9, 'contributions add up to the prediction less the typical one');

# Shuffling a term adds twice its variance to the squared error.
my $importance = query_json($node, "SELECT json_object_agg(feature, importance) FROM bpn_importance('formula', 'TABLE t')");
my $variance = query_json($node, q{
	SELECT json_build_object('a', var_pop(5 * a), 'b', var_pop(2 * b), 'colour', var_pop(3 * (colour = 'blue')::int),
	                         'pair', var_pop(pair[1] - pair[2])) FROM t});
near($importance->{$_} / (2 * $variance->{$_}), 1, 0.15, "the importance of $_") for sort keys %$variance;
near($importance->{noise}, 0, 0.05, 'noise has no importance');
is($importance->{constant}, 0, 'nor has a column that was left out');
is(query($node, "SELECT string_agg(feature, ' ') FROM bpn_importance('formula', 'TABLE t') WHERE importance > 1"),
	'a pair colour b', 'the most important comes first');
is(query($node, "SELECT count(*), sum(abs(importance)) FROM bpn_importance('formula', 'TABLE t LIMIT 1')"),
	'6|0', 'one row cannot be shuffled');
like(sql_error($node, "SELECT bpn_importance('formula', 'SELECT a, y FROM t')"), qr/42703.*"b"/, 'a missing column is named');

for my $case ([ 'two', 'y > 3', 'true' ], [ 'three', q{CASE WHEN y > 3 THEN ''high'' WHEN y < -2 THEN ''low'' ELSE ''middle'' END}, 'low' ])
{
	my ($name, $label, $class) = @$case;
	my $low = "-1, -1, 1, 'green', ARRAY[0, 1], 1";

	query($node, "SELECT bpn_train('$name', 'SELECT a, b, noise, colour, pair, constant, $label AS label FROM t', options => $small)");
	near(query($node, qq{
		SELECT sum(contribution) - bpn_probability('$name', '$class', $low) + bpn_probability('$name', '$class', $typical)
		FROM bpn_explain('$name', $low)}), 0, 1e-9, "of $name classes, the probability of $class is explained");
	is(query($node, qq{
		SELECT min(feature) FILTER (WHERE rank = 1), max(rank) FILTER (WHERE importance > 0.02)
		FROM bpn_importance('$name', 'SELECT *, $label AS label FROM t') WITH ORDINALITY AS i(feature, importance, rank)}),
		'a|4', "of $name classes, the four columns that matter are found");
}

is(query($node, "SELECT count(*) FROM (TABLE t LIMIT 50) r, bpn_explain('formula', r)"), 300, 'a lateral call explains each row');
is(query($node, "SELECT count(*) FROM bpn_explain('formula', NULL::t)"), 0, 'a NULL row has no explanation');
query($node, q{SELECT bpn_train('both', 'SELECT a, b, y FROM t', 'b, y', options => '{"hidden": [], "epochs": 1}')});
like(sql_error($node, "SELECT bpn_explain('both', 1)"), qr/42809.*2 values.*HINT/s, 'several targets are refused');

# Values come back as they were given, in every form of the features and whatever the settings.
query($node, q{
	CREATE TABLE kinds AS
	SELECT g * 0.1::real AS r, g % 2 = 0 AS flag, date '2024-01-01' + g AS day,
	       timestamptz '2024-01-01 10:30:00.25+00' + g * interval '1 day' AS seen, time '08:00' + g * interval '1 s' AS clock,
	       g * interval '1 min' AS took, ARRAY[g, 0.5] AS list, 'tag' || g % 2 AS tag, 'same' AS unused, nullif(g, 3) AS gap, g AS y
	FROM generate_series(1, 60) g;
	ALTER TABLE kinds ALTER r TYPE real;
	SELECT bpn_train('kinds', 'TABLE kinds', options => '{"hidden": [], "epochs": 1}');
	UPDATE kinds SET tag = 'unseen', r = 0.3});
my %values = (r => '0.3', flag => 'false', day => '2024-01-04', seen => '2024-01-04T10:30:00.25+00:00', clock => '08:00:03',
	took => '180 seconds', list => '{3,0.5}', tag => 'unseen', unused => 'same', gap => undef);
for my $features ('k', 'to_jsonb(k)', 'to_json(k)', 'r, flag, day, seen, clock, took, list, tag, unused, gap',
	'ARRAY[0.3, 0, 180, 3, 0.5, NULL], day, seen, clock, tag, unused')
{
	is_deeply(query_json($node, qq{
		SET DateStyle = German; SET TimeZone = 'Asia/Tokyo';
		SELECT json_object_agg(feature, value) FROM kinds k, bpn_explain('kinds', $features) WHERE y = 3}),
		\%values, "values given as $features");
}
query($node, q{SELECT bpn_train('tag', 'SELECT colour, y FROM t', options => '{"hidden": [], "epochs": 1}')});
is(query($node, "SELECT value FROM bpn_explain('tag', $_)"), 'a: b', "an unseen category given as $_")
  for q{'a: b'}, q{' { "colour": "a: b"}'};

done_testing();
