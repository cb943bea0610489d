# bpn_cross_validate judges every row once, by a model that has not met it, its group or its future.
use strict;
use warnings;

use BpnTest;
use List::Util qw(sum);
use Test::More;

my $node = start_node('cross_validate');
my %small = (hidden => [ 32, 32 ], epochs => 20, batch_size => 128, dropout => 0, ensemble => 2);

query($node, <<'SQL');
CREATE FUNCTION gauss() RETURNS float8 LANGUAGE sql VOLATILE
	AS 'SELECT sqrt(-2 * ln(1 - random())) * cos(2 * pi() * random())';
SELECT setseed(0.2);
CREATE TABLE people AS SELECT id, gauss() a, gauss() b, gauss() c, gauss() luck FROM generate_series(1, 1200) id;
-- The best error on new people is 1, that of their luck.
CREATE TABLE visits AS SELECT id, a, b, c, a + luck AS y, gauss() AS x FROM people, generate_series(1, 8) WHERE id <= 600;
SQL

sub call
{
	my ($rows, %options) = @_;
	my ($folds, $target) = delete @options{qw(folds target)};

	return sprintf 'SELECT bpn_cross_validate(%s, %s, options => %s, folds => %d)', literal($rows),
		$target ? literal($target) : 'NULL', literal({ %small, %options }), $folds // 5;
}

sub cross { return query_json($node, call(@_)); }
sub of_folds { my ($result, $key) = @_; return map { $_->{$key} } @{ $result->{folds} }; }

my $people = 'SELECT a, b, a + luck AS y FROM people';
my $result = cross("$people LIMIT 1003");
my @errors = of_folds($result, 'rmse');
my $mean = sum(@errors) / 5;

is_deeply([ sort keys %$result ], [qw(baseline deviation folds mean)], 'the keys');
is_deeply([ of_folds($result, 'rows') ], [ 201, 201, 201, 200, 200 ], 'each row is in one fold');
cmp_ok(abs($result->{mean}{rmse} - $mean), '<', 1e-12, 'the mean is that of the folds');
cmp_ok(abs($result->{deviation}{rmse} - sqrt(sum(map { ($_ - $mean)**2 } @errors) / 4)), '<', 1e-12, 'and so is the deviation');
cmp_ok(abs($mean - 1), '<', 0.1, 'the error is that of the noise');
cmp_ok(abs($result->{baseline}{rmse} - sqrt 2), '<', 0.1, 'and the baseline that of the target');
is_deeply(cross("$people LIMIT 1003"), $result, 'it repeats');
isnt(cross("$people LIMIT 1003", seed => 1, epochs => 1)->{baseline}{rmse}, $result->{baseline}{rmse}, 'the seed deals the folds');
is(query($node, "SELECT count(*) FROM pg_class WHERE relname = 'bpn_models'"), 0, 'nothing is stored');
is(query($node, q{
	CREATE TEMP SEQUENCE calls;
	SELECT bpn_cross_validate($$SELECT a, b FROM people WHERE nextval('calls') > 0$$, options => '{"epochs": 1}') IS NULL;
	SELECT currval('calls')}), "f\n1200", 'the query runs once');

$result = cross('SELECT a, 1 + id % 2 AS w, id % 240 = 0 AS y FROM people', weight_column => 'w', threshold => 0, epochs => 1);
is_deeply([ of_folds($result, 'accuracy') ], [ (1 / 240) x 5 ], 'each fold has one of five rare rows, and the threshold applies');
is($result->{mean}{positive_class}, 'true', 'the mean names the positive class');
is($result->{mean}{weighted}{recall}, 1, 'and has the weighted metrics');
is_deeply([ sort keys %{ cross('SELECT a, b, ARRAY[a, c] AS v FROM people', target => 'b, v', epochs => 1)->{deviation}{per_target} } ],
	[ 'b', 'v[1]', 'v[2]' ], 'several targets are named');

for my $case (
	[ 'groups', 'SELECT id, a, b, c, x, y FROM visits', group_column => 'id' ],
	[ 'copies', 'SELECT a, b, c, y FROM visits' ],
	[ 'time', 'SELECT id, a, x, y FROM visits', time_column => 'id' ],
	[ 'groups, thorough', 'SELECT id, a, b, c, x, y FROM visits', group_column => 'id', effort => 'thorough', epochs => 4, folds => 2 ])
{
	my ($name, @call) = @$case;

	cmp_ok(abs(cross(@call)->{mean}{rmse} - 1), '<', 0.15, "$name: the error is within 15% of that on new rows");
}
cmp_ok(cross('SELECT a, b, c, x, y FROM visits', folds => 3)->{mean}{rmse}, '<', 0.7, 'without the option, groups mislead');

# The target is its period's number, so the baseline shows which periods a fold has learned from.
$result = cross('SELECT a, id % 6 AS period, (id % 6)::float8 AS y FROM people', time_column => 'period', epochs => 1);
is_deeply([ of_folds($result, 'rows') ], [ (200) x 5 ], 'six periods make five folds');
cmp_ok(abs($result->{baseline}{mae} - 2), '<', 1e-9, 'each learns from all its past and none of its future');

for my $case (
	[ qr/folds cannot be 1/, $people, folds => 1 ],
	[ qr/folds cannot be 65/, $people, folds => 65 ],
	[ qr/too few different rows for 5 folds/, "$people LIMIT 4" ],
	[ qr/"group_column" has too few groups/, 'SELECT id % 4 AS g, a, b FROM people', group_column => 'g' ],
	[ qr/"time_column" has too few different times/, 'SELECT id % 5 AS t, a, b FROM people', time_column => 't' ],
	map { [ qr/"$_" does not apply/, $people, $_ => 'TABLE people' ] } qw(validation_query activate_if_better))
{
	my ($message, @call) = @$case;

	like(sql_error($node, call(@call)), qr/ERROR:  22023: [^\n]*$message.*HINT/s, "refused: $message");
}
like(sql_error($node, "SELECT bpn_cross_validate('$people', options => '{\"warm_start\": \"m\"}')"),
	qr/22023: option "warm_start" does not apply/, 'a warm start is refused');

done_testing();
