# A date beyond the training rows has the trend and the seasons, and not the last month's memory.
use strict;
use warnings;

use BpnTest;
use Test::More;

my $node = start_node('later_dates');
my %small = (hidden => [ 32, 32 ], epochs => 60, batch_size => 64, ensemble => 2);

query($node, <<'SQL');
CREATE TABLE months AS
SELECT 's' || s AS series, d::date AS month, extract(epoch FROM d - '2011-01-01') / 86400 / 365.25 AS years,
       s * 10 * CASE extract(month FROM d) WHEN 12 THEN 1.5 ELSE 1 END * (1 + hashtext(s || d::date::text) % 100 / 5000.0) AS seasonal
FROM generate_series(1, 30) s, generate_series(timestamp '2011-01-01', '2018-12-01', '1 month') d;
SQL

sub train
{
	my ($target, %options) = @_;
	my $rows = "SELECT series, month, $target AS y FROM months WHERE month < '2018-01-01'";

	return query($node, "SELECT bpn_train('m', " . literal($rows) . ', options => ' . literal({ %small, %options }) . ')');
}

# The error of the worst month's total, as a share.
sub worst
{
	my ($target, $months) = @_;
	my $error = query($node, qq{SELECT max(abs(share - 1)) FROM (
		SELECT sum(bpn_predict('m', r)) / sum($target) AS share FROM months r WHERE $months GROUP BY month) totals});

	note "$target: $error";
	return $error;
}

my $next_year = "month >= '2018-01-01'";

for my $case (
	[ 'seasons go on', 'seasonal' ],
	[ 'a trend goes on', 'seasonal + 20 * years' ])
{
	my ($name, $target) = @$case;

	train($target);
	cmp_ok(worst($target, $next_year), '<', 0.1, $name);
	train($target, time_column => 'month');
	cmp_ok(worst($target, $next_year), '<', 0.05, "$name, with time_column");
}

my $rush = "seasonal + 100 * (month = '2017-12-01')::int";

train($rush);
cmp_ok(worst($rush, "$next_year AND month < '2018-12-01'"), '<', 0.12, 'an odd last month does not lift the months after it');

my $strike = "seasonal - 80 * (month = '2015-04-01')::int";

train($strike);
cmp_ok(worst($strike, "month = '2015-04-01'"), '<', 0.15, 'an odd month within the rows is remembered');

for my $case ([ 'i * 0.1::float8 - (i - 3) * 0.1::float8', 1 ], [ 'i::real / 7::real * 7::real / i::real', 1 ],
	[ '1e15 + i % 2', 0 ], [ '1e-30::float8 * (i % 2)', 0 ], [ '1 + 1e-9::float8 * (i % 2)', 0 ])
{
	my ($column, $constant) = @$case;

	is(query($node, qq{
		SELECT bpn_train('m', 'SELECT $column AS c, i % 5 AS x, i AS y FROM generate_series(1, 99) i', options => '{"epochs": 1}') \\gset
		SELECT count(DISTINCT $column) > 1 FROM generate_series(1, 99) i;
		SELECT summary #>> '{left_out,c}' FROM bpn_models WHERE active}) =~ s/\n/ /r =~ s/ $//r,
		$constant ? 't constant' : 't', "$column is " . ($constant ? 'constant' : 'a feature'));
}

done_testing();
