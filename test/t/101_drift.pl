# bpn_drift flags what has changed, and nothing else.
use strict;
use warnings;

use BpnTest;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = start_node('drift');
my $small = '"hidden": [8], "epochs": 3, "ensemble": 1, "learning_rate": 0.02';
my @features = qw(amount rare plan tag flag day list noise);

query($node, qq{
	SELECT setseed(0.7);
	CREATE TABLE t AS
	SELECT *, amount / 40 + (plan = 'Pro')::int + random() AS y FROM (
	    SELECT g, random() * 100 AS amount, CASE WHEN random() < 0.08 THEN 1 + random() * 900 ELSE 0 END AS rare,
	           (ARRAY['Free', 'Pro', 'Team'])[1 + floor(random() * 3)] AS plan, 't' || floor(random() ^ 4 * 3000) AS tag,
	           random() < 0.96 AS flag, date '2024-01-01' + (random() * 300)::int AS day,
	           ARRAY[random(), random() * 1000, random()] AS list, CASE WHEN random() > 0.1 THEN random() END AS noise
	    FROM generate_series(1, 6000) g) s;
	CREATE VIEW earlier AS SELECT @{[ join ', ', @features ]}, 'same' AS unused, y FROM t WHERE g <= 4000;
	SELECT bpn_train('m', 'TABLE earlier', options => '{$small}')});

# The later rows without their target, with some columns replaced.
sub later
{
	my (%changed) = @_;
	return literal('SELECT ' . join(', ', map { ($changed{$_} // $_) . " AS $_" } @features) . ' FROM t WHERE g > 4000');
}

sub flagged
{
	my ($model, $query) = @_;
	return query($node, "SELECT string_agg(coalesce(feature, 'prediction'), ' ') FROM bpn_drift('$model', $query) WHERE drifted IS NOT FALSE");
}

is(query($node, "SELECT string_agg(coalesce(feature, '-'), ' '), max(psi) FILTER (WHERE feature > '') < 1e-9, max(psi) < 0.02, max(out_of_range) < 0.01
		FROM bpn_drift('m', 'TABLE earlier')"),
	"@features -|t|t|t", 'the training rows have not drifted; a row for each feature that is read, and one for the prediction');
is(flagged('m', later()), '', 'nor have new rows of the same kind');
is(query($node, "SELECT count(*) FILTER (WHERE drifted) FROM unnest('{1, 5, 30, 100}'::int[]) n, generate_series(0, 900, 100) skip,
		bpn_drift('m', format('%s OFFSET %s LIMIT %s', @{[ later() ]}, skip, n))"), 0, 'however few they are');

for my $case (
	[ amount => 'amount * 100', 'amount prediction', 'a smaller unit' ],
	[ amount => 'amount / 100', 'amount prediction', 'a larger unit, which stays in range' ],
	[ rare => 'rare / 100', 'rare', 'the unit of an amount that is mostly 0' ],
	[ plan => 'reverse(plan)', 'plan( prediction)?', 'categories with other names' ],
	[ plan => "CASE WHEN g % 20 = 0 THEN 'New' ELSE plan END", 'plan', 'a new category in a few rows' ],
	[ plan => "CASE WHEN g % 2 = 0 THEN 'Team' ELSE plan END", 'plan( prediction)?', 'another mix of the same categories' ],
	[ noise => 'CASE WHEN g % 8 > 0 THEN noise END', 'noise', 'more NULLs' ],
	[ flag => 'flag AND g % 3 > 0', 'flag', 'a rare value that has become common' ],
	[ list => 'ARRAY[list[1], list[2], list[3] / 10]', 'list', 'one element of an array' ],
	[ day => 'day + 100', 'day', 'later dates' ])
{
	like(flagged('m', later(@$case[ 0, 1 ])), qr/^$case->[2]$/, $case->[3]);
}

query($node, q{
	CREATE VIEW codes AS SELECT g, amount, zip, amount / 40 + hashint4(zip) % 1000 / 500.0 AS y
	FROM t, LATERAL (SELECT 10000 + abs(hashint4(g)) % 200 * 37 AS zip) z;
	SELECT bpn_train('codes', 'SELECT amount, zip, y FROM codes WHERE g <= 4000', options => '{"epochs": 3, "effort": "fast"}')});
is(query($node, q{SELECT string_agg(round(unseen::numeric, 2) || ' ' || drifted, ', ' ORDER BY shift)
		FROM unnest('{0, 18}'::int[]) shift, bpn_drift('codes', format('SELECT amount, zip + %s AS zip FROM codes WHERE g > 4000', shift))
		WHERE feature = 'zip'}),
	'0.00 false, 1.00 true', 'new codes among integers, though they are spread as the old ones were');
is(messages($node, "SELECT bpn_evaluate('codes', 'SELECT * FROM codes')"), '', 'evaluation is quiet about known codes');
like(messages($node, "SELECT bpn_evaluate('codes', 'SELECT amount, (zip + 18 * (g % 3 = 0)::int)::$_ AS zip, y FROM codes')"),
	qr/^NOTICE: +many rows have categories unseen in training: "zip" \(3\d% of the rows\)$/, "and names new ones, given as $_")
  for qw(smallint bigint);

# About one such table in 30 is flagged, and nearly all would be without the held-out rows' sketch.
my $alarms = grep {
	query($node, qq{
		SELECT setseed($_);
		CREATE TABLE noisy AS SELECT g, ARRAY(SELECT 'tag ' || floor(random() * 3000) FROM generate_series(g, g + 29)) AS tags,
			amount, amount / 100 + 3 * random() AS y FROM t;
		SELECT bpn_train('by_heart', 'SELECT tags, amount, y FROM noisy WHERE g <= 1000',
			options => '{"hidden": [32], "ensemble": 4, "epochs": 60, "batch_size": 64, "patience": 0, "dropout": 0, "tags": ["tags"]}')});
	my $flagged = flagged('by_heart', "'SELECT * FROM noisy WHERE g > 1000'");

	query($node, 'DROP TABLE noisy');
	$flagged;
} 0.1, 0.2, 0.3;
cmp_ok($alarms, '<=', 1, 'a model that knows its rows by heart seldom raises an alarm on new ones');

query($node, qq{SELECT bpn_train('flags', 'SELECT amount, g = 9 AS seldom, g <> 9 AS mostly, y FROM t', options => '{$small}')});
like(flagged('flags', "'SELECT amount, true AS seldom, false AS mostly FROM t'"), qr/^seldom mostly/, 'a flag that was set in one row, now in all');
is(flagged('flags', "'SELECT amount, g < 4 AS seldom, g > 3 AS mostly FROM t'"), '', '  but not in three');

my $changed = later(amount => 'CASE g % 10 WHEN 0 THEN NULL WHEN 1 THEN -1 WHEN 2 THEN 101 ELSE 50 END', plan => "CASE WHEN g % 4 = 0 THEN 'New' ELSE plan END");
is(query($node, "SELECT missing, unseen, out_of_range FROM bpn_drift('m', $changed) WHERE feature IN ('amount', 'plan')"),
	"0.1|0|0.2\n0|0.25|0", 'the shares are exact');
is( query($node, qq{
		SELECT abs(psi - (SELECT sum((now - before) * ln(now / before)) FROM (
		    SELECT count(*) FILTER (WHERE g <= 4000) / 4000.0 AS before, count(*) FILTER (WHERE g <= 1000) / 1000.0 AS now
		    FROM t GROUP BY plan) s)) < 1e-7, psi > 0
		FROM bpn_drift('m', 'SELECT * FROM t WHERE g <= 1000') WHERE feature = 'plan'}),
	't|t', 'PSI is that of its definition');

for my $target ('y > 2', 'round(y)::text', 'ARRAY[y, -y]')
{
	query($node, "SELECT bpn_train('other', 'SELECT amount, plan, $target AS y FROM earlier', options => '{$small}')");
	is(flagged('other', later()) . '/' . flagged('other', later(amount => 'amount / 10')), '/amount prediction', "the prediction of $target");
}

# The model stores each tag's mean target, which holds a training row's own and not a new row's.
my $tagged = 'SELECT tag, mod(hashtext(tag), 100) / 50.0 + noise AS y FROM t WHERE noise >= 0 AND g %s 4000';
query($node, sprintf qq{SELECT bpn_train('tags', '$tagged', options => '{$small}')}, '<=');
is(flagged('tags', sprintf "'$tagged'", $_), '', "a model of categories alone, on rows $_ 4000") for '<=', '>';

query($node, qq{SELECT bpn_train('plain', 'TABLE earlier', options => '{$small, "encoding": "standard"}')});
is(query($node, "SELECT get_byte(model, 4), summary ? 'profile' FROM bpn_models WHERE name = 'plain'"), '1|f',
	'the profile needs no newer format, and stays out of sight');

# The model with a pattern in its bytes replaced by text of the same length.
sub import_with
{
	my ($name, $pattern, $text) = @_;

	return query($node, qq{
		SELECT bpn_import('$name', substr(model, 1, 8) || sha256(body) || body)
		FROM bpn_models, overlay(substr(model, 41) PLACING '$text' FROM position('$pattern' IN model) - 40) body WHERE name = 'm'});
}

import_with('old', '"profile"', '"profane"');
is( query($node, "SELECT feature, psi, missing, unseen, out_of_range, drifted FROM bpn_drift('old', $changed)
		WHERE feature IN ('amount', 'plan') OR feature IS NULL"),
	"amount||0.1|0|0.2|t\nplan||0|0.25|0|t\n|||||", 'a model without a profile gives what its encoder knows');
is(query($node, "SELECT max(out_of_range), bool_or(drifted) FILTER (WHERE feature <> 'tag') FROM bpn_drift('old', 'TABLE earlier')"), '0|f',
	'and its training rows are within range');
import_with('forged', '"profile": "', '"profile": "////');
like(sql_error($node, "SELECT bpn_drift('forged', 'TABLE earlier')"), qr/22P03: model is damaged: its profile/, 'a profile is checked');
like(sql_error($node, "SELECT bpn_drift('m', 'SELECT amount FROM t')"), qr/42703: .*"rare"/, 'a missing feature is named');

is(messages($node, "SELECT bpn_evaluate('m', 'SELECT * FROM t WHERE g > 4000')"), '', 'evaluation is quiet about a column that always has new values');
like(messages($node, "SELECT bpn_evaluate('m', 'SELECT amount, rare, reverse(plan) AS plan, tag, flag, day, list, noise, y FROM t')"),
	qr/^NOTICE: +many rows have categories unseen in training: "plan" \(100% of the rows\)$/, 'but not about one that has changed');

SKIP:
{
	skip 'the public data sets are not here', 1 unless -f "$ENV{BPN_DATA}/sets.tsv";
	for my $line (grep { /\tplain$/ } split /\n/, slurp_file("$ENV{BPN_DATA}/sets.tsv"))
	{
		my ($set, $task, $targets) = split /\t/, $line;

		query($node, slurp_file("$ENV{BPN_DATA}/$set.sql")
			  . "\\copy $set FROM PROGRAM 'gzip -dc $ENV{BPN_DATA}/$set.csv.gz' WITH (FORMAT csv, HEADER)");
		unlike(
			messages($node, qq{
				SELECT bpn_train('$set', 'SELECT * FROM $set WHERE NOT is_test', '$targets', '$task', '{$small, "ignore": ["is_test"]}');
				SELECT bpn_evaluate('$set', 'SELECT * FROM $set WHERE is_test')}),
			qr/gives the target away|row number|unseen|unknown class|case or spaces|0 or 1/, "$set: no false alarm");
		is(flagged($set, "'SELECT * FROM $set WHERE is_test'"), '', "$set: its test rows have not drifted");
	}
}

done_testing();
