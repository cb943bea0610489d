# activate_if_better, and what bpn says when a new version or its rows look like a mistake.
use strict;
use warnings;

use BpnServer;
use BpnTest;
use Test::More;

my $node = start_node('retraining');
my %small = (hidden => [8], epochs => 6, ensemble => 2, learning_rate => 0.02);

query($node, q{
	SELECT setseed(0.2);
	CREATE TABLE t AS
	SELECT *, a + random() AS y, a + random() > 1 AS left_us
	FROM (SELECT g, random() AS a, random() AS b, random() AS c FROM generate_series(1, 3000) g) s;
	CREATE FUNCTION announce() RETURNS boolean STABLE LANGUAGE plpgsql AS 'BEGIN RAISE NOTICE $$scanned$$; RETURN true; END'});

sub training
{
	my ($name, $columns, %options) = @_;
	my $query = $columns =~ /^SELECT/ ? $columns : "SELECT $columns FROM t";

	return "SELECT bpn_train('$name', @{[ literal($query) ]}, options => @{[ literal({ %small, %options }) ]})";
}

sub challenge { return query_json($node, training(@_, activate_if_better => 'TABLE t')); }
sub active { return query($node, "SELECT version FROM bpn_models WHERE name = '$_[0]' AND active"); }

my $first = challenge('m', 'b, c, left_us');
ok($first->{activated} && !$first->{comparison}{active} && active('m') == 1, 'the first version has none to beat');
my $better = challenge('m', 'a, b, left_us');
ok($better->{activated} && active('m') == 2, 'a better one is activated, though its features are others');
is_deeply($better->{comparison},
	{ map { $_->[0] => query_json($node, "SELECT bpn_evaluate('m\@$_->[1]', 'TABLE t')") } [ active => 1 ], [ new => 2 ] },
	'the comparison has the metrics of both');
ok(!challenge('m', 'a, b, left_us')->{activated}, 'an equal one is not');
ok(!challenge('m', 'b, c, left_us')->{activated}, 'nor a worse one');
ok(!challenge('m', 'a, b, a > 0.5 AS g')->{activated}, 'nor one of another target');
ok(!challenge('m', 'a, b, left_us::int / 2.0 AS left_us')->{activated}, 'nor one of another task');
is(query($node, "SELECT string_agg(concat(active, summary -> 'activated'), ' ' ORDER BY version) FROM bpn_models"),
	'ftrue ttrue ffalse ffalse ffalse ffalse', 'all are stored, with the verdict');
ok(!exists query_json($node, "SELECT bpn_import('copy', model) FROM bpn_models WHERE version = 4")->{activated}, 'which does not travel with the model');

is(messages($node, training('m', 'a, b, left_us', activate_if_better => 'SELECT * FROM t WHERE (SELECT announce())')),
	'NOTICE:  scanned', 'the query runs once for both');
like(sql_error($node, training('m', 'a, c, left_us', epochs => 2000000000, patience => 0, activate_if_better => 'SELECT a, c, left_us FROM t')),
	qr/42703: the query of "activate_if_better" has no column "b"/, 'a missing column is refused before training');
query($node, training('optional', 'a, (b + g)::text AS written, left_us'));
like(messages($node, training('optional', 'a, left_us', activate_if_better => 'SELECT a, left_us FROM t')),
	qr/\ANOTICE: +the query of "activate_if_better" lacks columns that the model uses: "written"\z/, 'an optional one is named, once');

# The weights favour the rows of one class, and so the model that was trained with them.
my $weighted = 'SELECT a, CASE WHEN left_us THEN 20 ELSE 1 END AS w, left_us FROM t';
query($node, training('weights', $weighted, ignore => ['w']));
my $verdict = query_json($node, training('weights', $weighted, weight_column => 'w', activate_if_better => $weighted));
ok($verdict->{activated} && $verdict->{comparison}{new}{log_loss} > $verdict->{comparison}{active}{log_loss}, 'with weights, the weighted loss decides');

query($node, training('race', 'c, y'));
my $winner = hold_sql($node, 'BEGIN; ' . training('race', 'a, y', activate_if_better => 'TABLE t'));
my $loser = start_sql($node, training('race', 'SELECT a + 1.5 * (b - 0.5) AS a, y FROM t', activate_if_better => 'TABLE t'));
wait_for($node, "SELECT 1 FROM pg_locks WHERE NOT granted");
finish_sql($winner, 'COMMIT');
finish_sql($loser);
is(query($node, "SELECT active, summary #> '{comparison,active}' = bpn_evaluate('race\@2', 'TABLE t') FROM bpn_models WHERE name = 'race' AND version = 3"),
	'f|t', 'a version that another session activates meanwhile is the one to beat');

query($node, training('changes', 'a, b, left_us'));
for my $case (
	[ 'a, b, left_us', '', 'the same columns' ],
	[ 'a, b, c, left_us', '', 'one more feature' ],
	[ 'b, a, c, left_us', 'takes its features in another order', 'another order' ],
	[ 'a, c, g % 7 AS d, left_us', 'takes its features in another order', 'as many features, moved up' ],
	[ 'a, c, y', 'is a regression of "y", but the active one was a classification of "left_us"', 'another target' ],
	[ 'a, c, y > 1 AS y', 'is a classification of "y", but the active one was a regression of "y"', 'another task' ])
{
	is(messages($node, training('changes', $case->[0])), $case->[1] && qq{WARNING:  the new version of model "changes" $case->[1]}, $case->[2]);
}

query($node, training('eager', 'a, b, left_us', threshold => 0.25));
is(messages($node, training('eager', 'a, b, left_us')),
	'WARNING:  the new version of model "eager" has no threshold, but the active one had 0.25', 'a threshold is not lost in silence');

my $mail = q{a, CASE WHEN left_us THEN 'spam' ELSE 'ham' END AS kind};

query($node, training('turned', $mail, threshold => 0.25, positive_class => 'spam'));
is(messages($node, training('turned', $mail, threshold => 0.3, positive_class => 'spam')), '', 'another threshold for the same class is no surprise');
is(messages($node, training('turned', $mail, threshold => 0.3, positive_class => 'ham')),
	q{WARNING:  the threshold of the new version of model "turned" is for class "ham", but the active one's was for "spam"},
	'but one for the other class is');

my $again = 'SELECT bpn_train($$warm$$, $$SELECT a, b, left_us FROM t$$, activate => false, options => %s)';

like(messages($node, sprintf $again, literal({ warm_start => 'eager', epochs => 1 })), qr/^NOTICE:  the validation figures are too good if/,
	'a warm start says that its held-out rows may have been learned');
is(messages($node, sprintf $again, literal({ warm_start => 'eager', epochs => 1, validation_query => 'TABLE t' })), '', '  unless you give others');
query($node, sprintf $again, literal({ warm_start => 'eager', epochs => 0, class_weight => { true => 20 } }));
cmp_ok(query($node, "SELECT max(abs(bpn_probability('warm\@3', 'true', t) - bpn_probability('eager', 'true', t))) FROM t"), '<', 0.02,
	'other class weights leave the probabilities about where a warm start found them');

my $leak = 'NOTICE:  a column alone gives the target away:';
my $number = 'NOTICE:  a serial or primary key column is used as a feature: "g" (it looks like a row number)';
my $count = 0;
for my $case (
	[ 'a, exp(9 * y) AS total, y', qq{$leak "total"}, 'a function of the target' ],
	[ 'a, CASE WHEN left_us THEN b END AS refund, left_us', qq{$leak "refund"}, 'a column that is NULL for one class' ],
	[ "a, left_us::int || '-' || g % 4 AS status, left_us", qq{$leak "status"}, 'a category' ],
	[ 'SELECT a, (g = 7 AND n < 40)::int + abs(hashint4(g * 40 + n)) / 2 ^ 32 AS alarm, g = 7 AND n < 40 AS y FROM t, generate_series(1, 40) n WHERE g <= 500 ORDER BY n', qr/\Q$leak\E.*"alarm"/, 'a rare class' ],
	[ 'SELECT a, g % 3 AS few, left_us FROM t ORDER BY left_us', '', 'not a table that is sorted by its target' ],
	[ 'SELECT a, b, left_us FROM t, generate_series(1, 30) WHERE g <= 60', '', 'nor rows that repeat' ],
	[ 'a, a * 2 AS y', '', 'nor the only feature' ],
	[ 'g, a, y', $number, 'a row number' ],
	[ 'SELECT g, a, y FROM t WHERE b < 0.8', $number, 'one with gaps' ],
	[ '(b * 3000)::int AS g, a, y', '', 'not integers that repeat' ],
	[ 'a, left_us::int::float8 AS y', 'NOTICE:  target "y" is always 0 or 1, and was learned as a number', 'a float that is 0 or 1' ],
	[ "a, CASE WHEN left_us THEN 'yes' WHEN g % 2 = 0 THEN 'no' ELSE 'No ' END AS y",
		'NOTICE:  classes of "y" differ only in case or spaces: "no" (like "No ")', 'classes that are spelled in two ways' ],
	[ "a, CASE WHEN left_us THEN 'yes' ELSE '' END AS y", 'NOTICE:  the empty string is one of the classes of "y"', 'an empty class' ])
{
	my $said = messages($node, training('said' . $count++, $case->[0]));

	ref $case->[1] ? like($said, $case->[1], $case->[2]) : is($said =~ s/\n?NOTICE: +the model is no better.*//r, $case->[1], $case->[2]);
}
is(messages($node, training('meant', 'a, left_us::int::float8 AS y') =~ s/options =>/task => 'Regression', options =>/r), '', 'a task that is given is not questioned');
is(messages($node, training('baseline', $weighted, weight_column => 'w')), '', 'a model that is better by its weighted loss is not called no better');
like(messages($node, training('baseline', $weighted =~ s/SELECT a/SELECT b/r, weight_column => 'w')), qr/no better than the baseline/, 'but one that only learns the weights is');

query($node, training('words', "a, CASE WHEN left_us THEN 'Yes' ELSE 'No' END AS y"));
is(messages($node, q{SELECT bpn_evaluate('words', $$SELECT a, CASE WHEN g % 10 = 0 THEN 'yes' ELSE 'No' END AS y FROM t$$)}),
	'NOTICE:  300 of 3000 rows have an unknown class in "y", such as "yes"', 'evaluation counts unknown classes');

done_testing();
