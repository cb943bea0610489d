# The summary's validation error is the error on new rows, though rows have groups, times or copies.
use strict;
use warnings;

use BpnTest;
use Test::More;

my $node = start_node('held_out');
my %small = (hidden => [ 32, 32 ], epochs => 30, batch_size => 128, dropout => 0);

query($node, <<'SQL');
CREATE FUNCTION gauss() RETURNS float8 LANGUAGE sql VOLATILE
	AS 'SELECT sqrt(-2 * ln(1 - random())) * cos(2 * pi() * random())';
SELECT setseed(0.1);
CREATE TABLE people AS SELECT *, a + luck > 0 AS y
	FROM (SELECT id, gauss() a, gauss() b, gauss() c, gauss() d, gauss() luck FROM generate_series(1, 6000) id OFFSET 0) q;
-- A person's luck shows in each of their 1 to 9 visits, and their own numbers give them away.
CREATE TABLE visits AS SELECT id, a, b, c, gauss() AS x, a + luck + gauss() / 10 AS y
	FROM people, generate_series(1, id % 9 + 1);
-- Each day has a level of its own, which the days before say nothing about.
CREATE TABLE sales AS SELECT date '2020-01-01' + id AS day, shop, x, x + luck + gauss() / 10 AS y
	FROM (SELECT id, luck, shop, gauss() AS x FROM people, generate_series(1, 5) shop WHERE id <= 2000 OFFSET 0) q;
SQL

sub train
{
	my ($rows, %options) = @_;
	return query_json($node, "SELECT bpn_train('m', " . literal($rows) . ', options => ' . literal({ %small, %options }) . ')');
}

# The validation error, as a share of the error on new rows.
sub honesty
{
	my ($summary, $new_rows) = @_;
	my $metric = $summary->{classes} ? 'log_loss' : 'rmse';
	my $real = query_json($node, "SELECT bpn_evaluate('m', " . literal($new_rows) . ')')->{$metric};

	note "$metric: $summary->{validation}{$metric} held out, $real on new rows";
	return $summary->{validation}{$metric} / $real;
}

sub is_honest
{
	my ($summary, $new_rows, $name) = @_;
	return cmp_ok(abs(honesty($summary, $new_rows) - 1), '<', 0.15, "$name: validation is within 15% of new rows");
}

sub stored
{
	return query_json($node, "SELECT summary -> '$_[0]' FROM bpn_models WHERE active");
}

sub weights
{
	return query($node, "SELECT md5(string_agg(bpn_outputs('m', t)::text, '')) FROM ($_[0] LIMIT 50) t");
}

my ($known, $new) = map { "SELECT * FROM visits WHERE id $_ 1500" } qw(<= >);
my $summary = train($known, group_column => 'id');

is_honest($summary, $new, 'groups');
is_deeply(stored('features'), [qw(a b c x)], 'the group is no feature');
cmp_ok(abs($summary->{validation}{rows} / $summary->{rows} - 0.5), '<', 0.01, 'four members hold out an eighth each');

train($known, group_column => 'id', epochs => 2);

my $by_number = weights($new);

for my $spelling ("'p' || id", 'md5(id::text)::uuid', "round(id, (x > 0)::int)", 'ARRAY[id, 1]', 'jsonb_build_array(id)')
{
	train("SELECT a, b, c, x, y, $spelling AS who FROM visits WHERE id <= 1500", group_column => 'who', epochs => 2);
	is(weights($new), $by_number, "$spelling makes the same groups");
}
cmp_ok(honesty(train($known, ignore => ['id']), $new), '<', 0.7, 'without the option, those rows mislead');
is_honest(train($known, group_column => 'id', effort => 'thorough', epochs => 6, ensemble => 2), $new, 'groups, thorough');
is(train('SELECT a, y, nullif(id, id) AS who FROM people WHERE id <= 800', group_column => 'who')->{validation}{rows},
	400, 'a row without a group stands alone');
is(train('SELECT a, y, CASE WHEN id <= 3 THEN id ELSE id % 2 END AS who FROM people WHERE id <= 803', group_column => 'who')
		->{validation}{rows}, 801, 'a few unequal groups: the slight ones make no fold');

my $copies = 'SELECT a, b, c, d, y FROM people, generate_series(1, 4) WHERE id <= 1000';

is_honest(train($copies), 'SELECT * FROM people WHERE id > 1000', 'copies');
is_honest(train('SELECT a, b, c, d, y FROM people, generate_series(1, 1 + 5 * (id % 3)) WHERE id <= 1000', epochs => 10),
	'SELECT * FROM people WHERE id > 1000', 'copies in unequal numbers');
for my $times (2, 4, 60)
{
	my $oversampled = "SELECT a, b, c, d, id % 67 = 0 AS y FROM people, generate_series(1, $times) n WHERE id <= 1000 AND (id % 67 = 0 OR n = 1)";

	cmp_ok(train($oversampled, class_weight => 'balanced', epochs => 100, patience => 0, learning_rate => 0.02)->{validation}{roc_auc},
		'<', 0.9, "a rare class that is noise, with $times copies of each row, is not validated as known");
}
is(train('SELECT i % 5 AS a, i % 7 AS b, (i % 5 + i % 7) % 2 = 0 AS y FROM generate_series(1, 3500) i')->{validation}{accuracy},
	1, 'features of few values are split by row');
is(train($copies, encoding => 'standard', validation => 0.00125, ensemble => 1)->{validation}{rows} % 4,
	1, 'and so are copies under another encoding');

my ($past, $future) = map { "SELECT * FROM sales WHERE day $_ date '2020-01-01' + 1600" } qw(<= >);

$summary = train($past, time_column => 'day');
is_honest($summary, $future, 'time');
is_deeply([ $summary->{rows}, stored('features'), $summary->{validation}{rows} ], [ 8000, [qw(day shop x)], 1000 ],
	'the latest eighth is held out, and the time is a feature');
cmp_ok(honesty(train($past), $future), '<', 0.7, 'without the option, those rows mislead');
is_honest(train($past, time_column => 'day', effort => 'thorough', epochs => 6, ensemble => 2), $future, 'time, thorough');
is_honest(train($past, time_column => 'day', group_column => 'shop'), $future, 'time and groups');

# The first training must be the one that has never met the later rows.
my $cut = "date '2020-01-01' + 1400";

for my $options ({}, { search => { learning_rate => [ 0.001, 0.01 ] } }, { ignore => ['day'] })
{
	my $by_time = train("$past ORDER BY x", %$options, epochs => 5, time_column => 'day');
	my $by_query =
		train("$past AND day <= $cut ORDER BY x", %$options, epochs => 5, validation_query => "$past AND day > $cut ORDER BY x");

	cmp_ok(abs($by_time->{validation}{mse} - $by_query->{validation}{mse}),
		'<', 1e-9, 'time_column validates as validation_query would, with ' . literal($options));
}

my $turn = 'SELECT i AS t, i > 1750 AS late, i % 10 AS x, (i % 10 + 50 * (i > 1750)::int)::float8 AS y FROM generate_series(1, 2000) i';

cmp_ok(train($turn, time_column => 't', ignore => ['t'])->{validation}{rmse}, '>', 40, 'a late turn surprises the validation');
cmp_ok(query_json($node, "SELECT bpn_evaluate('m', " . literal("$turn WHERE i > 1750") . ')')->{rmse}, '<', 5,
	'but the stored model has learned it');

# What the earlier rows teach only makes the latest worse.
my $odd_end = 'SELECT id, a, b, a * b * CASE WHEN id > 3500 THEN -1 ELSE 1 END AS y FROM people WHERE id <= 4000';

train($odd_end, time_column => 'id', ignore => ['id'], epochs => 40);
cmp_ok(stored('final_epochs'), '>', 10, 'latest rows with other rules do not cut the second training short');
train($odd_end, time_column => 'id', ignore => ['id'], epochs => 40, ensemble => 1);
is(stored('final_epochs'), 8, '  and a single network gets a fifth of its epochs');

$summary = train('SELECT id, a, (id <= 800)::int AS w, a * 2 AS y FROM people WHERE id <= 1000', time_column => 'id', weight_column => 'w');
is($summary->{validation}{rows}, 100, 'the latest rows are the latest that have a weight');
like(sql_error($node, q{SELECT bpn_train('m', 'SELECT id, id > 950 AS late, a FROM people WHERE id <= 1000',
		options => '{"time_column": "id", "ignore": ["id"]}')}),
	qr/anything to learn from \(among the 875 rows before the latest by option "time_column"\)/, 'an error about the earlier rows says so');
like(sql_error($node, q{SELECT bpn_cross_validate('SELECT a, b FROM people WHERE id <= 2', folds => 2)}),
	qr/\(among the 1 row that one of the folds learns from\)/, '  and so does one about the rows of a fold');

for my $option ({ time_column => 'day' }, { group_column => 'day' })
{
	my ($key) = keys %$option;

	ok(train($past, %$option, preset => 'classic', encoding => 'standard', output_activation => 'linear', learning_rate => 0.01, epochs => 1)
			->{validation}, "$key holds rows out under the classic preset");
	train($past, %$option, epochs => 1);
	cmp_ok(query_json($node, "SELECT bpn_train('m', " . literal($past) . ', options => '
				. literal({ %$option, warm_start => 'm', epochs => 1 }) . ')')->{validation}{rows}, '>=', 1000, "$key goes with warm_start");
}

for my $case (
	[ '42703', 'TABLE sales', { group_column => 'nobody' } ],
	[ '42703', 'TABLE sales', { time_column => 'never' } ],
	[ '42804', 'SELECT point(x, x) AS p, x, y FROM sales', { group_column => 'p' } ],
	[ '42804', 'SELECT day::text, x, y FROM sales', { time_column => 'day' } ],
	[ '22004', 'SELECT nullif(shop, 3) AS t, x, y FROM sales', { time_column => 't' } ],
	[ '22023', 'SELECT 1 AS g, x, y FROM sales', { group_column => 'g' } ],
	[ '22023', 'SELECT y AS g, a, y FROM people', { group_column => 'g' } ],
	[ '22023', 'SELECT 1 AS t, x, y FROM sales', { time_column => 't' } ],
	[ '22023', 'SELECT 1 AS g, * FROM sales', { group_column => 'g', time_column => 'day' } ],
	[ '22023', 'TABLE sales', { group_column => 'shop', categorical => ['shop'] } ],
	[ '22023', 'TABLE sales', { group_column => 'x', warm_start => 'm' } ],
	map {
		([ '22023', 'TABLE sales', { $_ => 'day', validation => 0 } ],
			[ '22023', 'TABLE sales', { $_ => 'day', validation_query => 'TABLE sales' } ],
			[ '22023', 'TABLE sales', { $_ => 'y' } ])
	} qw(group_column time_column))
{
	my ($state, $rows, $options) = @$case;

	like(sql_error($node, "SELECT bpn_train('m', " . literal($rows) . ", 'y', options => " . literal($options) . ')'),
		qr/ERROR:  $state: [^\n]*"(group|time)_column".*HINT/s, "$rows with " . literal($options));
}

$node->append_conf('postgresql.conf', "bpn.memory_limit = 1MB\n");
$node->restart;
for my $key (qw(time_column group_column))
{
	$summary = train('SELECT day, x, array_fill(x, ARRAY[60]) AS wide, y FROM sales',
		$key => 'day', hidden => [8], epochs => 5, device => 'cpu');
	ok(stored('streamed') && $summary->{validation}{rows} == 1250 && $summary->{validation}{r2} > 0.3,
		"$key goes with streaming");
}

done_testing();
