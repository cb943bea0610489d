# A regression's quantiles: right for each row, in order, calibrated, and the same on every path.
use strict;
use warnings;

use BpnTest;
use Test::More;

my $node = start_node('quantiles');
my %small = (hidden => [ 32, 32 ], ensemble => 2, epochs => 15, batch_size => 64, quantiles => \1);

query($node, q{
	SELECT setseed(0.4);
	CREATE TABLE t AS SELECT *, 10 * b + (0.2 + 3 * a) * -ln(1 - random()) AS y
	FROM (SELECT i, random() AS a, random() AS b FROM generate_series(1, 16000) i OFFSET 0) r;
	CREATE VIEW new AS SELECT * FROM t WHERE i > 8000});

my $rows = 'SELECT a, b, y FROM t WHERE i <= 8000';

sub training
{
	my ($query, %options) = @_;
	return "SELECT bpn_train('m', @{[ literal($query) ]}, options => @{[ literal({ %small, %options }) ]})";
}

sub coverage { return query($node, "SELECT avg((y BETWEEN bpn_quantile('m', 0.05, n) AND bpn_quantile('m', 0.95, n))::int) FROM new n WHERE $_[0]"); }
sub rmse { return query($node, "SELECT bpn_evaluate('m', 'TABLE new') -> 'rmse'"); }

query($node, training($rows, quantiles => \0));
my $plain = rmse();

like(sql_error($node, "SELECT bpn_quantile('m', 0.5, 0.5, 0.5)"), qr/42809: the model of "y" has no quantiles.*HINT/s, 'they must be asked for');
for my $options ({ loss => 'tweedie' }, { effort => 'thorough', epochs => 6 }, { encoding => 'standard', precision => 'fp64' }, {})
{
	query($node, training($rows, %$options));
	cmp_ok(abs(coverage('true') - 0.9), '<', 0.02, 'nine new rows in ten are covered with ' . literal($options));
}
cmp_ok(rmse(), '<', 1.01 * $plain, 'the mean is as good as without them');
# One width for all rows would cover about 100% and 75% of these.
cmp_ok(abs(coverage($_) - 0.9), '<', 0.075, "so are the rows with $_") for 'a < 0.2', 'a > 0.8';
cmp_ok(query($node, "SELECT avg(abs(bpn_quantile('m', $_, n) - (10 * b - (0.2 + 3 * a) * ln(1 - $_)))) FROM new n"), '<', 0.45,
	"level $_ is near the truth") for 0.02, 0.3, 0.5, 0.85;
is( query($node, q{
		SELECT count(*) FILTER (WHERE q < before), count(*) FILTER (WHERE q < 0), count(*) FROM (
		    SELECT q, lag(q) OVER (PARTITION BY a, b ORDER BY level) AS before
		    FROM unnest('{-50, -1, 0, 0.5, 1, 3, 1000}'::float8[]) a, unnest('{-9, 0, 0.5, 9}'::float8[]) b,
		         generate_series(0.01, 0.99, 0.005) level, bpn_quantile('m', level, a, b) q) s}),
	'0|0|5516', 'they never cross, nor fall below the floor, however strange the row');
is(query($node, "SELECT cardinality(bpn_outputs('m', 0.5, 0.5)), bpn_quantile('m', 0.3, 0.5, 0.5) = bpn_quantile(model, 0.3, 0.5, 0.5),
		bpn_quantile('m', 0.3, NULL::t) IS NULL, (SELECT count(*) FROM bpn_explain('m', 0.1, 0.1)) FROM bpn_models WHERE active"),
	'1|t|t|2', 'the other functions see one output, and the twin agrees');

my $many = "SELECT sum(bpn_quantile('m', 0.01 + 0.98 * b, t)::numeric) FROM (SELECT t.* FROM t, generate_series(1, 3) OFFSET 0) t";

like(query($node, "EXPLAIN (ANALYZE) $many"), qr/Blocks.*[1-9]/i, 'a level for each row is batched');
is(query($node, $many), query($node, "SET bpn.enable_batch = off; $many"), '  with the answers of single rows');

my ($reported) = query($node, "SELECT bpn_report('m', 'SELECT * FROM new WHERE i <= 11000')") =~ /covers ([\d.]+)% of/;

cmp_ok(abs($reported - 100 * coverage('i <= 11000')), '<=', 0.051, 'the report shows the coverage');

query($node, training($rows, warm_start => 'm', epochs => 1, map { $_ => undef } qw(hidden ensemble quantiles)));
cmp_ok(abs(coverage('true') - 0.9), '<', 0.02, 'a warm start keeps them');
query($node, training($rows, epochs => 0));
cmp_ok(abs(query($node, "SELECT avg((y <= bpn_quantile('m', 0.5, n))::int) FROM new n") - 0.5), '<', 0.03, 'calibration alone puts an untrained median right');
query($node, training('SELECT i, a, b, y FROM t WHERE i <= 8000', time_column => 'i', ignore => ['i']));
cmp_ok(abs(coverage('true') - 0.9), '<', 0.04, 'they go with time_column');
query($node, training('SELECT a, b, CASE WHEN i % 2 = 0 THEN y ELSE y + 20 END AS y, 1e-6 + (i % 2 = 0)::int AS w FROM t WHERE i <= 8000', weight_column => 'w'));
cmp_ok(abs(coverage('true') - 0.9), '<', 0.03, 'and follow the weights');

for my $case (
	[ 22023, 'level 1 ', "SELECT bpn_quantile('m', 1, 0.5, 0.5)" ],
	[ 22023, 'level nan', "SELECT bpn_quantile('m', 'NaN', 0.5, 0.5)" ],
	[ 22004, 'level', "SELECT bpn_quantile('m', NULL, 0.5, 0.5)" ],
	[ 22023, '"quantiles"', training('SELECT a, y > 5 AS y FROM t') ],
	[ 22023, '"quantiles"', training('SELECT a, ARRAY[y, b] AS y FROM t') ],
	[ 22023, '"quantiles"', training($rows, validation => 0) ],
	[ 22023, '"quantiles"', training('SELECT a, b FROM t', output_activation => 'sigmoid') ],
	[ 22023, '"quantiles"', training($rows, loss => 'poisson', exposure_column => 'a') ])
{
	my ($state, $words, $sql) = @$case;

	like(sql_error($node, $sql), qr/ERROR:  $state: [^\n]*$words.*HINT/si, "$state: " . substr $sql, 7, 70);
}

done_testing();
