# Exported models pass onnx.checker, and ONNX Runtime gives bpn's answers from the raw columns.
use strict;
use warnings;

use BpnTest;
use JSON::PP;
use PostgreSQL::Test::Utils;
use Test::More;

only_once;
my $python = $ENV{BPN_PYTHON_ONNX} or plan skip_all => 'there is no Python with onnx and onnxruntime';
my $node = start_node('onnx');
my $folder = PostgreSQL::Test::Utils::tempdir;
my @cases;

# Trains on one query, and saves the file with bpn's answers for the rows of another.
sub add_case
{
	my ($name, $training, $testing, $options, %case) = @_;
	my $summary = query_json($node, sprintf "SELECT bpn_train('m', %s, %s, options => %s)",
		literal($training), $case{target} ? "'$case{target}'" : 'NULL',
		literal({ hidden => [8], epochs => 3, ensemble => 2, learning_rate => 0.01, %$options }));
	my $answers = !$summary->{classes} ? '' : ", 'class', bpn_classify('m', r)";

	$answers .= ", 'probabilities', bpn_probabilities('m', r)" if $answers && !$options->{loss};
	$answers = ", 'quantiles', ARRAY(SELECT bpn_quantile('m', l, r) FROM unnest('{0.01,0.05,0.1,0.25,0.5,0.75,0.9,0.95,0.99}'::float8[]) l)"
		if $options->{quantiles};
	append_to_file("$folder/" . @cases, query($node, qq{
		SELECT json_build_object('file', encode(bpn_export_onnx('m'), 'hex'),
		    'null', @{[ literal($case{null} // '') ]}, 'feed_all', @{[ $case{feed_all} ? 'true' : 'false' ]},
		    'rows', (SELECT json_agg(json_build_object('features', r, 'outputs', bpn_outputs('m', r) $answers))
		             FROM ($testing) r))}));
	push @cases, { name => $name, tolerance => 1e-5, %case };
	return;
}

query($node, q{
	SELECT setseed(0.5);
	CREATE TABLE everything AS
	SELECT g, 'same' AS unused, random() * 10 AS x, CASE WHEN g % 9 > 0 THEN exp(random() * 9) END AS skewed,
	       g % 3 = 0 AS flag, CASE WHEN g % 11 > 0 THEN (ARRAY['red', 'grün', 'blue'])[1 + g % 3] END AS colour,
	       nullif(g % 5, 4) * 100 AS code, (g % 4 * 0.1)::real AS size, 9007199254740992 + g % 3 AS big,
	       date '1969-01-01' + nullif(g % 900, 7) AS day, timestamptz '2024-01-01 00:00+00' + g * interval '7 hours' AS seen,
	       time '00:00' + g * interval '37 minutes' AS clock,
	       CASE WHEN g % 13 > 0 THEN ARRAY[random(), random() * 5, nullif(g % 4, 0)] END AS list,
	       g % 7 + g % 3 * random() AS y
	FROM generate_series(1, 1500) g;
	CREATE TABLE strange AS SELECT * FROM everything WHERE g <= 300;
	UPDATE strange SET x = (x - 5) * 10 ^ (g % 8), colour = 'unseen', code = 7, size = 9, big = 1, day = day + 9000 WHERE g % 4 = 0;
	UPDATE strange SET x = NULL, flag = NULL, size = NULL, big = NULL, seen = NULL, clock = NULL WHERE g % 4 = 1;
	CREATE TABLE signals AS
	SELECT x, x[1] * x[2] + x[12] AS y FROM (
	    SELECT ARRAY(SELECT random() FROM generate_series(1, 12) WHERE g > 0) AS x FROM generate_series(1, 200) g) s});

my @columns = qw(unused x skewed flag colour code size big day seen clock list);
my $features = join ', ', @columns;
my %listed = (categorical => [qw(code size big)]);

add_case('every kind of column', "SELECT $features, y FROM everything", 'TABLE strange', \%listed,
	inputs => \@columns, required => [ @columns[ 1 .. $#columns ] ], outputs => ['bpn_outputs']);
add_case('ids, and pairs of them',
	"SELECT 'same' AS unused, g % 61 AS a, g / 5 % 50 * 3 AS b, hashint4(g % 61) % 9 + hashint4(g / 5 % 50) % 9 + hashint4(g % 61 * 99 + g / 5 % 50) % 9 AS y FROM generate_series(1, 9000) g",
	'SELECT nullif(g % 70, 3) AS a, nullif(g % 160, 6) AS b FROM generate_series(1, 900) g', {});
like(query($node, "SELECT summary -> 'statistics' FROM bpn_models WHERE active"), qr/", "/, 'that case has a pair');
add_case('more labels than inputs',
	"SELECT md5((g % 5000)::text) AS a, g * 7 % 4999 AS b, hashint4(g % 5000) % 9 + hashint4(-(g * 7 % 4999)) % 9 AS y FROM generate_series(1, 30000) g",
	'SELECT md5(nullif(g * 7, 7)::text) AS a, nullif(g * 6, 12) AS b FROM generate_series(1, 900) g', { categorical => ['b'], epochs => 1 });
is(query($node, "SELECT summary -> 'statistics' @> '[[\"a\"], [\"b\"]]' FROM bpn_models WHERE active"), 't', 'that case has statistics');
add_case('a Poisson loss with exposures', 'SELECT x, colour, g % 4 / 2.0 AS years, y FROM everything WHERE g % 4 > 0',
	'SELECT x, colour, g % 5 * 0.7 AS years FROM strange WHERE x < 20', { loss => 'poisson', exposure_column => 'years' });
add_case('a floor under one of two targets', 'SELECT x, greatest(x - 5, 0) AS y, x - 5 AS z FROM everything',
	'SELECT x FROM strange', { hidden => [], epochs => 9 }, target => 'y, z');
add_case("quantiles with the loss $_", 'SELECT x, colour, y FROM everything', 'SELECT x, colour FROM strange WHERE abs(x) < 20',
	{ quantiles => \1, loss => $_ }, outputs => [qw(bpn_outputs bpn_quantiles)]) for qw(mse poisson);
add_case('fp64, with the unused column fed', "SELECT $features, y FROM everything", 'TABLE strange',
	{ %listed, precision => 'fp64' }, tolerance => 1e-9, feed_all => 1, null => '\N');
add_case('standard encoding and two targets', "SELECT $features, y FROM everything", 'TABLE everything LIMIT 300',
	{ encoding => 'standard' }, target => 'x, y');
add_case('weighted classes', "SELECT $features, 'c' || width_bucket(y, 0, 4, 2) AS label FROM everything", 'TABLE strange',
	{ class_weight => 'balanced' }, outputs => [qw(bpn_outputs bpn_probabilities bpn_classify)]);
add_case('classes without probabilities', 'SELECT x, y > 0.7 AS high FROM signals', 'TABLE signals',
	{ output_activation => 'tanh', loss => 'mse' }, outputs => [qw(bpn_outputs bpn_classify)]);
add_case("a threshold for $_", 'SELECT x, y > 0.7 AS high FROM signals', 'TABLE signals', { threshold => { recall => 0.9 }, positive_class => $_ })
  for qw(true false);
add_case('sigmoid classes', 'SELECT x, y > 0.7 AS high FROM signals', 'TABLE signals', { preset => 'classic' }, tolerance => 1e-12);
for my $precision (qw(fp32 fp64))
{
	add_case("$_ in $precision", 'TABLE signals', 'TABLE signals', { activation => $_, precision => $precision })
	  for qw(relu sigmoid tanh gelu silu linear);
	add_case("windows in $precision", 'TABLE signals', 'TABLE signals',
		{ hidden => [ { window => 3, activation => 'tanh' }, 6, { window => 2, activation => 'silu' } ], precision => $precision });
}
my $coded = q{SELECT nullif(g % 40, 3) * 2 AS number, 'k' || nullif(g % 31, 5) AS word, hashint4(g % 40) % 9 + hashint4(-(g % 31)) % 9 + 0.0 AS y};
add_case("statistics, $_", "$coded FROM everything", "$coded FROM everything WHERE g < 200 UNION ALL VALUES (7, 'new', 0), (-1, 'k1', 0), (999, NULL, 0)",
	{ effort => $_, hidden => [32] })
  for qw(fast thorough);
my $written = q{SELECT x::text, coalesce(skewed::text, 'NA') AS skewed, code::text, y FROM everything};
add_case('numbers as text', $written, "$written LIMIT 200", {}, inputs => [qw(x skewed code)]);
my $awkward = q{SELECT x AS t3, skewed AS bpn_outputs, CASE colour WHEN 'red' THEN '' ELSE colour END AS "a b", y FROM everything};
add_case('awkward names and an empty label', $awkward, "$awkward LIMIT 200", {}, null => '\N', outputs => ['bpn_outputs_1']);

for my $set (qw(adult california_housing bike_sharing))
{
  SKIP:
	{
		skip "the data set $set is not here", 1 unless -f "$ENV{BPN_DATA}/$set.csv.gz";
		query($node, slurp_file("$ENV{BPN_DATA}/$set.sql")
			  . "\\copy $set FROM PROGRAM 'gzip -dc $ENV{BPN_DATA}/$set.csv.gz' WITH (FORMAT csv, HEADER)");
		add_case($set, "SELECT * FROM $set WHERE NOT is_test", "SELECT * FROM $set WHERE is_test LIMIT 4200",
			{ hidden => [ 16, 16 ], epochs => 1, ignore => ['is_test'] });
	}
}

my ($stdout, $stderr) = run_command([ $python, 'test/onnx/compare.py', map { "$folder/$_" } 0 .. $#cases ]);
is($stderr, '', 'the checker and the runtime have no complaint');
my $results = decode_json($stdout);

for my $case (@cases)
{
	my $result = shift @$results;

	note "$case->{name}: $result->{error}";
	cmp_ok($result->{spread}, '>', 1e-3, "$case->{name}: the answers vary");
	cmp_ok($result->{error}, '<=', $case->{tolerance}, "$case->{name}: the same answers");
	cmp_ok($result->{other_class}, '<', 0.001, "$case->{name}: the same classes") if exists $result->{other_class};
	is_deeply($result->{$_}, $case->{$_}, "$case->{name}: $_") for grep { $case->{$_} } qw(inputs required outputs);
}

like(sql_error($node, "SELECT bpn_export_onnx('nothing')"), qr/42704/, 'an unknown model is an error');

done_testing();
