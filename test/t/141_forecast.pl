# Forecasts learn what there is to learn, their ranges hold, and nothing sees the future.
use strict;
use warnings;

use BpnTest;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = start_node('forecast');
my $fast = q{series => 's', options => '{"effort": "fast"}'};

query($node, q{
	SELECT setseed(0.5);
	CREATE TABLE draws AS
	SELECT s, i, date '2024-01-01' + i AS day, random() AS chance, sqrt(-2 * ln(1 - random())) * cos(2 * pi() * random()) AS noise
	FROM generate_series(1, 30) s, generate_series(0, 127) i;
	CREATE TABLE shops AS SELECT s, day, s * (20 + 6 * (i % 7 / 5) + 2 * noise) AS y FROM draws;
	CREATE TABLE walks AS SELECT s, day, 100 + sum(noise) OVER (PARTITION BY s ORDER BY i) AS y FROM draws;
	CREATE TABLE spares AS SELECT s, day, 4 * (chance < 0.2)::int AS y FROM draws;
	CREATE TABLE offers AS SELECT s, day, (chance < 0.2)::int AS cut, CASE WHEN chance > 0.8 THEN 'rain' ELSE 'dry' END AS sky,
	                              s * (20 + 10 * (chance < 0.2)::int - 8 * (chance > 0.8)::int + noise) AS y FROM draws});

my $cut = "date '2024-04-30'";    # 7 days before the end

# Of forecasts of the last 7 days from those before.
sub judge
{
	my ($table, $query, $arguments) = @_;

	return query_json($node, qq{
		SELECT to_jsonb(r) FROM (
		    SELECT count(*) AS rows, sum(abs(forecast - y)) / sum(abs(y)) AS wape, avg(forecast - y) AS bias,
		           avg((y BETWEEN low AND high)::int) AS coverage, avg(forecast) AS mean, min(low) AS lowest,
		           bool_and(forecast BETWEEN low AND high) AS ordered,
		           avg(high - low) FILTER (WHERE step = 7) / avg(high - low) FILTER (WHERE step = 1) AS widening,
		           md5(string_agg(f::text, '' ORDER BY s, step)) AS bits
		    FROM bpn_forecast(@{[ literal($query // "SELECT * FROM $table WHERE day <= $cut") ]}, 7, @{[ $arguments // $fast ]}) f
		    JOIN $table t ON t.s = (series->>'s')::int AND day = at::date) r});
}

sub backtest { return query_json($node, "SELECT bpn_backtest(@{[ literal($_[0]) ]}, 7, $fast)"); }
sub near { return cmp_ok(abs($_[0] - $_[1]), '<', $_[2], "$_[3] ($_[0])"); }

my $shops = judge('shops');
is($shops->{rows}, 210, 'a row for each series and step');
cmp_ok($shops->{wape}, '<', 0.088, 'a noisy week: the noise alone is 0.073, and the last week has 0.104');
near($shops->{coverage}, 0.8, 0.09, '  the range covers 80%');
ok($shops->{ordered}, '  and holds the forecast');
near($shops->{widening}, 1, 0.2, '  and keeps its width');
near(judge('shops', undef, $fast =~ s/\{/{"coverage": 0.5, /r)->{coverage}, 0.5, 0.1, 'another coverage');
is(judge('shops', "SELECT * FROM shops WHERE day <= $cut ORDER BY md5(shops::text)")->{bits}, $shops->{bits}, 'the order of the rows changes no bit');

cmp_ok(judge('walks')->{widening}, '>', 1.8, "a random walk's range widens");

my $spares = judge('spares');
near($spares->{mean}, 0.8, 0.15, 'mostly zeros are forecast by their mean');
near(query($node, qq{SELECT avg(forecast) FROM generate_series(1, 5) k, bpn_forecast(format(
		\$\$SELECT s, day, 4 * (hashtext(%s || '/' || s || '/' || i) %% 5 = 0)::int FROM draws WHERE i <= 120\$\$, k), 7, $fast)}),
	0.8, 0.05, '  with no lean towards 0');
is($spares->{lowest}, 0, '  and their range starts at 0');

my $offers = judge('offers', "SELECT s, day, cut, sky, CASE WHEN day <= $cut THEN y END AS y FROM offers");
cmp_ok($offers->{wape}, '<', 0.08, 'features known in advance are used: without them the error is above 0.17');

# A factor for the shops' values, and the limit of the error as a share of the last season's.
# The last two have odd days in their past, which rightly widen the range.
for (
	[ 'a doubling nine days ago', 'CASE WHEN i > 111 THEN 2 ELSE 1 END', 1, 0.8 ],
	[ 'a fall that only all series together show', 'CASE WHEN i > 111 THEN 0.8 ELSE 1 END', 1, 0.8 ],
	[ 'a launch after zeros', '(i > 104)::int', 1.1, 0.8 ],
	[ 'a fall soon after a holiday', 'CASE WHEN i > 111 THEN 0.6 WHEN i = 103 THEN 0.1 ELSE 1 END', 1 ],
	[ 'a busy week that has ended is no new level', 'CASE WHEN i BETWEEN 111 AND 118 THEN 2 ELSE 1 END', 0.7 ])
{
	my ($name, $factor, $limit, $coverage) = @$_;

	query($node, "CREATE OR REPLACE VIEW shifted AS SELECT s, day, y * $factor AS y FROM shops JOIN draws USING (s, day)");

	my $shifted = judge('shifted');
	my $share = $shifted->{wape} / query($node, "SELECT sum(abs(a.y - b.y)) / sum(a.y) FROM shifted a JOIN shifted b ON a.s = b.s AND a.day = b.day + 7 WHERE a.day > $cut");
	cmp_ok($share, '<', $limit, "$name ($share)");
	near($shifted->{coverage}, $coverage, 0.12, '  and its range') if $coverage;
}
query($node, "CREATE OR REPLACE VIEW shifted AS SELECT s, day, y * (1 + (day > $cut - 3)::int) AS y FROM shops");
cmp_ok(judge('shifted')->{coverage}, '>', 0.65, 'the range reaches a level that is three days old');

my $backtest = backtest('TABLE shops');
my @folds = @{ $backtest->{folds} };
is("$backtest->{rows} $backtest->{step} $backtest->{season} " . @folds, '630 1 day 7 3', 'a backtest has three folds');
near($folds[2]{$_}, $shops->{$_}, 1e-9, "  the last has the $_ of a forecast that never had its rows") for qw(wape bias coverage);

# The baseline repeats a mistyped value too.
query($node, "CREATE VIEW rough AS SELECT s, day, y * CASE WHEN s = 1 AND day = $cut - 3 THEN 1000 ELSE 1 END AS y FROM shifted");
my $baseline = backtest('TABLE rough')->{baseline};
my $repeated = query_json($node, qq{
	SELECT to_jsonb(r) FROM (SELECT sum(abs(e)) / sum(y) AS wape, avg(abs(e)) AS mae, sqrt(avg(e * e)) AS rmse, avg(e) AS bias
	FROM (SELECT day, y, lag(y, 7) OVER (PARTITION BY s ORDER BY day) - y AS e FROM rough) l WHERE day > $cut - 14) r});
near($baseline->{$_}, $repeated->{$_}, 1e-9, "the baseline's $_") for qw(wape mae rmse bias);

# The bias moves by just what the answers did only if no forecast has moved.
my @changed = @{ backtest("SELECT s, day, y - 5000 * (day > $cut)::int FROM shops")->{folds} };
is_deeply([ @changed[ 0, 1 ] ], [ @folds[ 0, 1 ] ], 'later values change no earlier fold');
near($changed[2]{bias} - $folds[2]{bias}, 5000, 1e-9, '  nor the forecasts of their own');

is(judge('shops', undef, q{series => 's', options => '{"effort": "thorough", "max_seconds": 0.01, "seed": 3}'})->{rows},
	210, 'with no time to train there is still a forecast');

SKIP:
{
	my $folder = $ENV{BPN_SERIES} // '';

	skip 'the public series are absent', 1 unless -f "$folder/sets.tsv";
	for (grep { !/^name/ } split /\n/, slurp_file("$folder/sets.tsv"))
	{
		my ($name, $horizon) = split /\t/;
		my ($peer) = sort { $a <=> $b } slurp_file("$folder/peers.tsv") =~ /^$name\t\w+\t(.*)/mg;
		my ($wape, $coverage) = split /\|/, query($node, slurp_file("$folder/$name.sql") . qq{
			\\copy $name FROM PROGRAM 'gzip -dc $folder/$name.csv.gz' CSV HEADER
			SELECT sum(abs(forecast - y)) / sum(abs(y)), avg((y BETWEEN low AND high)::int)
			FROM bpn_forecast('SELECT series, day, y FROM $name WHERE NOT is_test', $horizon, series => 'series') f
			JOIN $name t ON t.series = f.series->>'series' AND day = at::date});

		# One horizon of series that move together is a small sample, and devices round differently.
		cmp_ok($wape, '<', 1.05 * $peer, "$name: at most 5% worse than its peers");
		near($coverage, 0.8, 0.13, '  and the range holds');
	}
}

done_testing();
