# How a forecast reads its rows: steps and calendars, odd series, and what it refuses.
use strict;
use warnings;

use BpnTest;
use Test::More;

only_once();

my $node = start_node('forecast_rows', conf => "timezone = 'Europe/Berlin'\ndatestyle = iso\nintervalstyle = postgres");

sub call
{
	my ($query, $horizon, $rest) = @_;
	return 'bpn_forecast(' . literal($query) . ", $horizon" . ($rest ? ", $rest)" : ')');
}

sub listed
{
	my ($expression, @call) = @_;
	return query($node, "SET client_min_messages = warning; SELECT string_agg(($expression)::text, ', ') FROM " . call(@call));
}

sub options { return 'options => ' . literal({@_}); }

for (
	[ 'days', "date '2024-02-20' + i", 'date', '2024-02-29, 2024-03-01' ],
	[ 'weeks', "date '2024-01-01' + 7 * i", 'date', '2024-03-04, 2024-03-11' ],
	[ 'month ends', "(date '2023-06-01' + i * interval '1 month')::date - 1", 'date', '2024-02-29, 2024-03-31' ],
	[ 'the 30th', "date '2023-05-30' + i * interval '1 month'", 'date', '2024-02-29, 2024-03-30' ],
	[ 'quarters', "date '1997-10-01' + i * interval '3 months'", 'date', '2000-01-01, 2000-04-01' ],
	[ 'years', "make_date(1900 + i, 2, 28)", 'date', '1909-02-28, 1910-02-28' ],
	[ 'minutes', "timestamp '2024-01-01 23:15' + i * interval '5 min'", 'timestamp', '2024-01-02 00:00:00, 2024-01-02 00:05:00' ],
	[ 'days into summer time', "timestamptz '2024-03-22' + i * interval '1 day'", 'timestamptz', '2024-03-31 00:00:00+01, 2024-04-01 00:00:00+02' ],
	[ 'days past a skipped hour', "(timestamp '2024-03-31 02:30' + i * interval '1 day')::timestamptz", 'timestamptz', '2024-04-09 02:30:00+02, 2024-04-10 02:30:00+02' ],
	[ 'hours through a repeated one', "timestamptz '2024-10-26 17:00' + i * interval '1 hour'", 'timestamptz', '2024-10-27 02:00:00+02, 2024-10-27 02:00:00+01' ],
	[ 'days of UTC', "timestamptz '2024-03-27 00:00+00' + i * interval '24 hours'", 'timestamptz', '2024-04-05 02:00:00+02, 2024-04-06 02:00:00+02' ])
{
	my ($name, $time, $type, $expected) = @$_;

	is(listed("at::$type", "SELECT $time AS t, i FROM generate_series(0, 8) i WHERE i <> 4", 2), $expected, $name);
}

is(listed("concat_ws(' ', series, at::date, step)",
		q{SELECT s AS "Shop", NULL::text AS item, date '2024-01-01' + 7 * i + s AS day, i FROM generate_series(0, 5) i, (VALUES (10), (2)) v(s)},
		1, q{series => '"Shop", ITEM'}),
	'{"Shop": 2, "item": null} 2024-02-14 1, {"Shop": 10, "item": null} 2024-02-22 1', 'series keep their own weekdays, and their values\' types');

my $days = "FROM generate_series(0, 69) i, LATERAL (SELECT date '2024-01-01' + i AS day) d";
my $figures = "concat_ws(' ', round(low::numeric, 6)::float8, round(forecast::numeric, 6)::float8, round(high::numeric, 6)::float8)";

is(listed($figures, "SELECT day, 4.25 $days", 2), '4.25 4.25 4.25, 4.25 4.25 4.25', 'a constant goes on');
is(listed($figures, "SELECT day, nullif(i % 7, i - 63) $days UNION ALL SELECT '2024-03-11', 0", 3), '1 1 1, 2 2 2, 3 3 3', 'a season goes on, over NULLs');
is(listed('round(forecast)', "SELECT day, 1e9 + 10 * i + i % 7 $days", 2), '1000000700, 1000000711', 'a trend goes on, however high its level');
is(listed('round(forecast)', "SELECT day, 70 - i $days", 3), '0, 0, 0', 'what was never negative stops at 0');
is(listed('round(forecast)', "SELECT day, 68 - i $days", 3), '-2, -3, -4', '  and what was goes on');
is(listed('round(forecast)', "SELECT day, CASE WHEN i = $_ THEN 1e12 ELSE 10 + sin(i * i) / 4 END $days", 7),
	join(', ', (10) x 7), "a mistyped value at $_ is passed over") for 40, 67;

is(listed('round(forecast)', "SELECT day, (10 + i % 7) * (1 + (i >= 61)::int) $days", 3), '20, 22, 24', 'a new level is not taken for growth');
is(listed('round(forecast)', "SELECT day, i % 7 - 3 - 10 * (i >= 61)::int $days", 3), '-13, -12, -11', '  below 0 too');
is(listed('round(forecast)', "SELECT day, (100 + sin(i * i)) * (i < 55)::int $days", 2), '0, 0', 'what has stopped stays at 0');

my $mondays = "SELECT day, 5 $days WHERE i % 7 < 2";
is(listed('forecast', $mondays, 6), '5, 5, 5, 5, 5, 5', 'absent steps are unknown');
is(listed('forecast', $mondays, 6, options(absent => 'zero')), '0, 0, 0, 0, 0, 5', '  or zero');
is(listed('at::date', "SELECT day, 5 $days WHERE i % 7 = 0", 1, options(step => '1 day')), '2024-03-05', 'a step that is given');

my $ragged = "SELECT s, day, CASE WHEN s <> 'empty' THEN 3 END $days, (VALUES ('ended', 0, 20), ('long', 0, 69), ('new', 69, 69), ('empty', 0, 9)) v(s, a, b) WHERE i BETWEEN a AND b";
is(listed("concat_ws(' ', series->>'s', at::date, forecast, low < high)", $ragged, 1, "series => 's'"),
	'ended 2024-01-22 3 f, long 2024-03-11 3 f, new 2024-03-11 3 t', 'each series goes on from its own end');
is(listed('at::date', $ragged, 1, "series => 's', " . options(absent => 'zero')), join(', ', ('2024-03-11') x 4), '  but zeros go on to the latest');
like(messages($node, 'SELECT * FROM ' . call("SELECT s, day, CASE WHEN s > 1 THEN 3 END $days, generate_series(1, 9) s WHERE s > 3 OR i < 3", 1, "series => 's'")),
	qr/^NOTICE:  2 series are too short for the network.*\nNOTICE:  1 series has no value/, 'short and empty series are counted');

my $plain = "SELECT day, i AS y $days";
for (
	[ '22023', 'horizon cannot be 0', $plain, 0 ],
	[ '22004', 'argument "horizon"', $plain, 'NULL' ],
	[ '22023', 'no option "epochs"', $plain, 1, options(epochs => 1) ],
	[ '22023', 'Did you mean "coverage"', $plain, 1, options(coverge => 1) ],
	[ '22023', 'option "coverage" cannot take 80', $plain, 1, options(coverage => 80) ],
	[ '22023', 'option "absent" cannot take', $plain, 1, options(absent => 'none') ],
	[ '22023', 'option "effort" cannot take', $plain, 1, options(effort => 'slow') ],
	[ '22023', 'option "step" cannot take', $plain, 1, options(step => '1 month 1 day') ],
	[ '22023', 'option "step" cannot take', $plain, 1, options(step => '7') ],
	[ '22007', 'option "step"', $plain, 1, options(step => 'daily') ],
	[ '22023', 'column "day" is a date', $plain, 1, options(step => '1 hour') ],
	[ '22000', 'not a whole number of option "step" apart', $plain, 1, options(step => '1 week') ],
	[ '42703', 'no date or timestamp column', "SELECT i, i AS y $days", 1 ],
	[ '42702', '"day" and "other" could both be the time', "SELECT day, day AS other, i $days", 1 ],
	[ '42703', 'no column "shop"', $plain, 1, "series => 'shop'" ],
	[ '42804', 'time column "i" is of type integer', "SELECT i, i AS y $days", 1, "'i'" ],
	[ '42804', 'target "y" is of type text', "SELECT day, 'a' AS y $days", 1 ],
	[ '42804', 'column "a" is of type integer\[\]', "SELECT day, ARRAY[i] AS a, i $days", 1 ],
	[ '22023', 'both the time and the target', "SELECT i, day $days", 1 ],
	[ '22023', 'read-only SELECT', 'CREATE TABLE t ()', 1 ],
	[ '22004', 'time column "day" has a NULL', "$plain UNION ALL SELECT NULL, 1", 1 ],
	[ '22008', 'column "day" .* out of range', "$plain UNION ALL SELECT 'infinity', 1", 1 ],
	[ '22008', 'column "day" .* out of range', "SELECT make_date(1 + 100 * i, 1, 1) AS day, 1 FROM generate_series(0, 3) i", 9999 ],
	[ '22003', 'column "y"', "$plain UNION ALL SELECT '2020-01-01', 1e200", 1 ],
	[ '22000', 'no row with a value of target "y"', "$plain WHERE false", 1 ],
	[ '22000', 'two different times in column "day"', "$plain WHERE i = 1", 1 ],
	[ '21000', 'two rows whose "day" is 2024-01-05.*GROUP BY', "$plain UNION ALL SELECT '2024-01-05', 1", 1 ],
	[ '22000', 'not evenly spaced.* 2024-01-05 12:00', "$plain UNION ALL SELECT timestamp '2024-01-05 12:00', 1", 1 ],
	[ '22000', 'not evenly spaced.*date_trunc', "SELECT date '2020-01-01' + 30 * i + i % 3, 1 $days", 1 ],
	[ '54000', 'bpn.memory_limit.*date_trunc', "SELECT day + i * i * interval '1 us', 1 $days", 1 ],
	[ '22000', 'future values of "price" are absent: .* 2024-03-11', "SELECT day, i AS price, nullif(i, 69) AS y $days", 2 ])
{
	my ($sqlstate, $words, @call) = @$_;

	like(sql_error($node, 'SELECT * FROM ' . call(@call)), qr/ERROR:  $sqlstate: (?=.*HINT).*$words/s, $words);
}
like(sql_error($node, "SELECT bpn_backtest(@{[ literal($plain) ]}, 70)"), qr/22000: .*horizon of 70/, 'a backtest needs a past');

query($node, "CREATE TABLE hidden AS $plain; CREATE TABLE shown AS $plain; CREATE ROLE analyst; GRANT SELECT ON shown TO analyst");
is(query($node, 'SET ROLE analyst; BEGIN READ ONLY; SELECT count(*) FROM ' . call('TABLE shown', 3)), 3, 'it needs no right but to read');
like(sql_error($node, 'SET ROLE analyst; SELECT * FROM ' . call('TABLE hidden', 3)), qr/42501/, '  and reads as its caller');

done_testing();
