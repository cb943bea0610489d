# Counts and amounts: losses with a log link, exposures, and the floor under other regressions.
use strict;
use warnings;

use BpnTest;
use Test::More;

my $node = start_node('amounts');
my %small = (hidden => [ 32, 32 ], ensemble => 2, epochs => 12, batch_size => 128);

query($node, q{
	SELECT setseed(0.3);
	CREATE TABLE policies AS
	SELECT *, (SELECT count(*) FROM generate_series(1, 100) WHERE random() < rate * years / 100)::int AS claims
	FROM (SELECT *, exp(2 * risk - 1) * CASE kind WHEN 'van' THEN 2 ELSE 1 END AS rate
	      FROM (SELECT id, random() AS risk, (ARRAY['car', 'van'])[1 + id % 2] AS kind, 0.1 + 3 * random() AS years
	            FROM generate_series(1, 6000) id OFFSET 0) p) r});

my $rows = 'SELECT risk, kind, claims, years FROM policies';
my %poisson = (loss => 'poisson', exposure_column => 'years');

sub training
{
	my ($query, %options) = @_;
	return "SELECT bpn_train('m', @{[ literal($query) ]}, options => @{[ literal({ %small, %options }) ]})";
}

sub worst_rate { return query($node, "SELECT avg(abs(ln(bpn_predict('m', p) / (rate * years)))) FROM policies p"); }

for my $options ({ loss => 'tweedie', tweedie_power => 1.3 }, { effort => 'thorough', epochs => 4 }, {})
{
	my $summary = query_json($node, training($rows, %poisson, %$options));

	cmp_ok(worst_rate(), '<', 0.1, 'the true means are found with ' . literal($options));
	cmp_ok($summary->{validation}{deviance}, '<', 0.65 * $summary->{baseline}{deviance}, '  and beat one rate for all');
}
is(query($node, "SELECT summary -> 'targets', summary -> 'features' FROM bpn_models WHERE active"),
	'["claims"]|["risk", "kind", "years"]', 'the exposure is a feature, and never the default target');
is(query($node, "SELECT bpn_predict('m', 0.5, 'van', 4) / bpn_predict('m', 0.5, 'van', 1), bpn_predict('m', 0.5, 'van', 0),
		bpn_predict('m', jsonb '{\"risk\": 0.5, \"kind\": \"van\", \"years\": 1024}') / bpn_predict('m', 0.5, 'van', 1)"),
	'4|0|1024', 'the mean is proportional to it, far beyond its range too');

my $many = "SELECT sum(bpn_predict('m', p)::numeric) FROM (SELECT risk, kind, years * n AS years FROM policies, generate_series(0, 9) n OFFSET 0) p";

like(query($node, "EXPLAIN (ANALYZE) $many"), qr/Blocks.*[1-9]/i, 'the worker scores its batches');
is(query($node, $many), query($node, "SET bpn.enable_batch = off; $many"), '  with the answers of single rows');
is(query($node, "SELECT abs((bpn_evaluate('m', 'TABLE policies') -> 'mae')::float8 - avg(abs(bpn_predict('m', p) - claims))) < 1e-12 FROM policies p"),
	't', '  as evaluation has them');
is(query($node, "SELECT string_agg(feature, ' ' ORDER BY feature) FROM bpn_importance('m', 'TABLE policies') WHERE importance > 0.2"),
	'kind risk years', 'all three columns are important');
is(query($node, "SELECT count(*) FILTER (WHERE contribution > 0.5) FROM bpn_explain('m', 0.9::float8, 'van', 3)"),
	3, 'and all three raise a high prediction');
is(query($node, "SELECT string_agg(coalesce(feature, 'prediction'), ' ') FROM bpn_drift('m', 'SELECT risk, kind, years * 12 AS years FROM policies') WHERE drifted"),
	'years prediction', 'an exposure in another unit has drifted');
ok(query($node, "SELECT bpn_report('m', 'TABLE policies')") =~ /<th>Deviance/, 'the report has the deviance');
ok(query_json($node, "SELECT bpn_cross_validate('$rows', options => @{[ literal({ %small, %poisson, epochs => 2 }) ]}, folds => 2)")->{mean}{deviance},
	'and so has cross-validation');

query($node, training($rows, warm_start => 'm', hidden => undef, ensemble => undef, epochs => 2));
cmp_ok(worst_rate(), '<', 0.1, 'a warm start keeps the loss and the exposure');
ok(!query_json($node, training('SELECT kind, claims FROM policies', activate_if_better => 'TABLE policies'))->{activated},
	'a worse model with another loss is not activated');

my $idle = 'SELECT risk, kind, CASE WHEN id % 5 = 0 THEN 50 ELSE claims END AS claims, years * (id % 5 > 0)::int AS years FROM policies';

cmp_ok(query_json($node, training($idle, %poisson))->{validation}{deviance}, '<', 1.3, 'rows without exposure have no deviance');
cmp_ok(worst_rate(), '<', 0.1, '  and teach nothing');
is(query_json($node, training('SELECT risk, least(claims, 1) AS claims FROM policies', loss => 'poisson', epochs => 1))->{task},
	'regression', 'a count of 0 or 1 is not taken for classes');

query($node, training($rows, %poisson, epochs => 1));
for my $case (
	[ 22003, 'claims', training('SELECT risk, claims - 1 AS claims FROM policies', loss => 'poisson') ],
	[ 22003, 'claims', training($rows, %poisson, loss => 'tweedie', tweedie_power => 2) ],
	[ 22003, 'claims', "SELECT bpn_evaluate('m', 'SELECT risk, kind, years, -claims AS claims FROM policies')" ],
	[ 22003, 'years', training('SELECT risk, years - 1 AS years, claims FROM policies', %poisson) ],
	[ 22003, 'years', "SELECT bpn_predict('m', 0.5, 'van', -1)" ],
	[ 22003, 'years', "SELECT sum(bpn_predict('m', risk, kind, years - 0.2)) FROM policies" ],
	[ 22003, 'years', "SELECT bpn_evaluate('m', 'SELECT risk, kind, -years AS years, claims FROM policies')" ],
	[ 22004, 'years', "SELECT bpn_predict('m', 0.5, 'van', NULL)" ],
	[ 22004, 'years', training('SELECT risk, nullif(id, 7) AS years, claims FROM policies', %poisson) ],
	[ 22000, 'exposure_column', training('SELECT risk, 0 AS years, claims FROM policies', %poisson) ],
	[ 42804, 'kind', training($rows, %poisson, exposure_column => 'kind') ],
	[ 42703, 'exposure_column', training($rows, %poisson, exposure_column => 'days') ],
	[ 22023, 'exposure_column', training($rows, %poisson, ignore => ['years']) ],
	[ 22023, 'exposure_column', training($rows, exposure_column => 'years') ],
	[ 22023, 'tweedie_power', training($rows, %poisson, tweedie_power => 1.5) ],
	[ 22023, 'tweedie_power', training($rows, loss => 'tweedie', tweedie_power => 1) ],
	[ 22023, 'loss', training($rows, %poisson, output_activation => 'sigmoid') ],
	[ 22023, 'loss', training($rows, loss => 'poisson') =~ s/options =>/task => 'classification', options =>/r ],
	[ 22023, 'loss', training($rows, warm_start => 'm', hidden => undef, ensemble => undef, loss => 'mse') ])
{
	my ($state, $name, $sql) = @$case;

	like(sql_error($node, $sql), qr/ERROR:  $state: [^\n]*"$name".*HINT/s, "$state for $name: " . substr $sql, 7, 90);
}

# A straight line through a hinge goes below 0 at one end.
my $hinge = 'SELECT risk, greatest(risk - 0.7, 0) AS y FROM policies';
my %line = (hidden => [], encoding => 'auto', epochs => 1, learning_rate => 0.05);

sub lowest { return query($node, "SELECT min(bpn_predict('m', n / 100.0)) FROM generate_series(-50, 100) n"); }

query($node, training($hinge, %line));
is(lowest(), 0, 'a target that was never negative is not predicted so');
query($node, training($hinge, warm_start => 'm', hidden => undef, ensemble => undef, epochs => 0));
is(lowest(), 0, '  nor after a warm start');
query($node, training("$hinge UNION ALL SELECT 0, -0.1", warm_start => 'm', hidden => undef, ensemble => undef, epochs => 0));
cmp_ok(lowest(), '<', 0, '  unless that has a negative one');
query($node, training($hinge, %line, encoding => 'standard'));
cmp_ok(lowest(), '<', 0, '  and not under another encoding');

done_testing();
