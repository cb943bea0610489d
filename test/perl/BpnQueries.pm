# Makes random statements that predict, over the tables of test/data/batch_queries.sql.
#
# A shape is a statement with blanks, which are filled at random:
#
#   SOURCE, TARGET    a table or a view to read, or a table to change; either is called s
#   NUMBER            an expression with a prediction, of type float8
#   ANSWER            one of any type
#   TEST, OTHER       a condition with a prediction, and one without
#   FEATURES, COUNT   a call's features, and a number of rows
#
# A statement may have one fault, which makes one row or one call fail if it is reached.
package BpnQueries;

use strict;
use warnings;

use Exporter 'import';

our @EXPORT = qw(shapes make_case stops_early);

my $parallel = 'SET max_parallel_workers_per_gather = 2; SET min_parallel_table_scan_size = 0; '
  . 'SET parallel_setup_cost = 0; SET parallel_tuple_cost = 0';
my $steps = 'FETCH 3 FROM c; FETCH COUNT FROM c; FETCH 40 FROM c';

my %shapes = (
	'select list' => 'SELECT id, ANSWER AS p, ANSWER AS q FROM SOURCE WHERE OTHER',
	'WHERE' => 'SELECT id, kind FROM SOURCE WHERE TEST AND OTHER',
	'WHERE, twice' => 'SELECT id, ANSWER AS p FROM SOURCE WHERE TEST AND OTHER AND TEST',
	'WHERE, under a join' => 'SELECT id, weight FROM SOURCE JOIN groups USING (g) WHERE TEST AND OTHER',
	'WHERE, after a join' => "SELECT id FROM SOURCE JOIN groups USING (g) WHERE NUMBER > weight - 1 AND OTHER",
	'WHERE, after an outer join' =>
	  'SELECT id, weight FROM SOURCE LEFT JOIN groups USING (g) WHERE NUMBER > coalesce(weight, 0) - 1',
	'select list of a join' => 'SELECT weight, ANSWER AS p FROM SOURCE FULL JOIN groups USING (g)',
	'joined subquery' =>
	  'SELECT q.*, u.g FROM (SELECT id, ANSWER AS p FROM SOURCE OFFSET 0) q JOIN t u USING (id)',
	'IN' => 'SELECT id FROM t u WHERE u.id IN (SELECT id + 1 FROM SOURCE WHERE TEST)',
	'EXISTS' => 'SELECT g FROM groups u WHERE g < 2 AND EXISTS (SELECT FROM SOURCE WHERE NUMBER > 99 * u.g OFFSET 0)',
	'rescans' => 'SELECT n, (SELECT max(NUMBER + n) FROM SOURCE WHERE id > n) AS p FROM generate_series(1, 2) n',
	'WITH' => 'WITH q AS MATERIALIZED (SELECT id, g, NUMBER AS p FROM SOURCE) '
	  . 'SELECT id FROM q JOIN (SELECT g, max(p) AS p FROM q GROUP BY g) best USING (g, p)',
	'WITH and LIMIT' => 'WITH q AS MATERIALIZED (SELECT id, ANSWER AS p FROM SOURCE) SELECT * FROM q LIMIT COUNT',
	'aggregates' => 'SELECT sum(NUMBER), max(NUMBER) FILTER (WHERE OTHER), count(*) FILTER (WHERE TEST) FROM SOURCE',
	'aggregates of groups' =>
	  'SELECT kind, g, avg(NUMBER), min(b) FROM SOURCE GROUP BY kind, g HAVING max(NUMBER) > -1',
	'grouping sets' => 'SELECT kind, g, avg(NUMBER), grouping(g) FROM SOURCE GROUP BY CUBE (kind, g)',
	'groups and LIMIT' => 'SELECT id, sum(NUMBER) FROM SOURCE GROUP BY id ORDER BY id LIMIT COUNT',
	'of aggregates' => "SELECT id, bpn_predict('value', max(a), min(b), min(kind)) FROM SOURCE GROUP BY id",
	'GROUP BY' => 'SELECT ANSWER AS p, count(*), sum(NUMBER) FROM SOURCE GROUP BY 1',
	'DISTINCT' => 'SELECT DISTINCT ANSWER AS p FROM SOURCE',
	'count(DISTINCT)' => 'SELECT count(DISTINCT NUMBER), percentile_disc(0.9) WITHIN GROUP (ORDER BY NUMBER) FROM SOURCE',
	'UNION' => 'SELECT NUMBER AS p FROM SOURCE UNION SELECT NUMBER FROM SOURCE WHERE OTHER',
	'UNION ALL' => 'SELECT NUMBER AS p FROM SOURCE UNION ALL SELECT y FROM SOURCE WHERE TEST',
	'ORDER BY' => 'SELECT id FROM SOURCE ORDER BY NUMBER DESC, id LIMIT COUNT',
	'LIMIT' => 'SELECT id, ANSWER AS p FROM SOURCE WHERE OTHER LIMIT COUNT',
	'WHERE and LIMIT' => 'SELECT id FROM SOURCE WHERE OTHER AND TEST LIMIT COUNT',
	'order of a window' => 'SELECT id, rank() OVER (PARTITION BY kind ORDER BY NUMBER) FROM SOURCE',
	'arguments of windows' => 'SELECT id, lag(NUMBER) OVER w, max(NUMBER) OVER (w ROWS 2 PRECEDING EXCLUDE CURRENT ROW) '
	  . 'FROM SOURCE WINDOW w AS (PARTITION BY g ORDER BY id)',
	'beside a window' => 'SELECT row_number() OVER (ORDER BY id), ANSWER AS p FROM SOURCE',
	'set of classes' => "SELECT id, bpn_probability('class', unnest(ARRAY['t', 'f']), FEATURES) FROM SOURCE",
	'set of models' => "SELECT bpn_predict(unnest(ARRAY['value', 'class']), FEATURES), NUMBER AS p FROM SOURCE",
	'set of features' => "SELECT bpn_predict('value', a + generate_series(1, 2), b, kind) FROM SOURCE",
	'set of outputs' => "SELECT id, unnest(bpn_outputs('class', FEATURES)) FROM SOURCE",
	'layers' => "SELECT bpn_activations('value', -1, FEATURES) FROM SOURCE WHERE id <= 3000",
	'FOR UPDATE' => 'SELECT id, ANSWER AS p FROM TARGET WHERE TEST FOR UPDATE',
	'parallel' => {
		setup => $parallel,
		statement => 'SELECT id, ANSWER AS p FROM SOURCE WHERE TEST ORDER BY id'
	},
	'parallel aggregate' => {
		setup => $parallel,
		statement => 'SELECT kind, max(NUMBER) FROM SOURCE JOIN groups USING (g) GROUP BY kind ORDER BY kind'
	},
	'prepared' => {
		setup => 'SET plan_cache_mode = force_generic_plan; PREPARE q(text, text, float8) AS '
		  . 'SELECT id, ANSWER AS p FROM SOURCE WHERE bpn_probability($1, $2, FEATURES) > $3',
		statement => "EXECUTE q('class', 't', 0.1)"
	},
	'INSERT' => {
		statement => 'INSERT INTO scores SELECT id, NUMBER FROM SOURCE WHERE OTHER ON CONFLICT DO NOTHING',
		result => 'SELECT * FROM scores ORDER BY id'
	},
	'UPDATE' => { statement => 'UPDATE TARGET SET y = NUMBER WHERE OTHER', result => 'SELECT * FROM TARGET ORDER BY id' },
	'UPDATE, moving rows' => {
		statement => 'UPDATE TARGET SET y = NUMBER, id = -id WHERE TEST',
		result => 'SELECT * FROM TARGET ORDER BY id'
	},
	'UPDATE FROM' => {
		statement => 'UPDATE TARGET SET y = NUMBER + weight FROM groups u WHERE u.g = s.g',
		result => 'SELECT * FROM TARGET ORDER BY id'
	},
	'DELETE' => { statement => 'DELETE FROM TARGET WHERE TEST AND OTHER', result => 'SELECT * FROM TARGET ORDER BY id' },
	'RETURNING' => 'WITH q AS (DELETE FROM TARGET WHERE TEST RETURNING id, NUMBER AS p) SELECT * FROM q ORDER BY id',
	'cursor' => {
		statement => 'DECLARE c NO SCROLL CURSOR FOR SELECT id, ANSWER AS p FROM SOURCE WHERE OTHER',
		result => $steps
	},
	'cursor, backwards' => {
		statement => 'DECLARE c SCROLL CURSOR FOR SELECT id, ANSWER AS p FROM SOURCE WHERE OTHER AND TEST',
		result => "$steps; FETCH BACKWARD 70 FROM c; FETCH 300 FROM c; FETCH ALL FROM c; FETCH PRIOR FROM c; "
		  . 'FETCH ABSOLUTE COUNT FROM c; FETCH BACKWARD ALL FROM c; FETCH 2 FROM c'
	},
	'CURRENT OF' => {
		statement => 'DECLARE c CURSOR FOR SELECT id, ANSWER AS p FROM TARGET WHERE OTHER',
		result => "$steps; DELETE FROM TARGET WHERE CURRENT OF c RETURNING id"
	});

sub pick
{
	return $_[ rand @_ ];
}

# The statement that is being made. With `wild`, it may have what keeps calls from being batched.
my ($wild, $fault, $bad_row, $target);

sub features
{
	if ($fault =~ /^(division|infinity|function)$/ && rand() < 0.7)
	{
		return "a + 1 / (id - $bad_row), b, kind" if $fault eq 'division';
		return "CASE id WHEN $bad_row THEN 'Infinity' ELSE a END, b, kind" if $fault eq 'infinity';
		return "a + checked(id, $bad_row), b, kind";
	}
	return pick('s', 's', 'a, b, kind', 'a * 2, id % 7, upper(kind)', "jsonb_build_object('a', a, 'b', b, 'kind', kind)",
		$wild ? ('to_jsonb(s)', 'CASE WHEN id % 3 > 0 THEN s END', '(SELECT a), b, kind', "0.5, 1, 'kind 1'") : ());
}

sub model
{
	my ($name) = @_;

	return "'missing'" if $fault eq 'model' && rand() < 0.5;
	return pick(("'$name'") x 3, "(SELECT model FROM bpn_models WHERE name = '$name')",
		$wild ? "CASE WHEN id > 9 THEN '$name' ELSE '$name\@1' END" : ());
}

sub number
{
	my $class = $fault eq 'class' ? "CASE id WHEN $bad_row THEN 'neither' ELSE 't' END"
	  : pick("'t'", "'f'", $wild ? '(id % 2 = 0)::text' : ());
	my $call = pick("bpn_predict(${\ model('value')}, FEATURES)", "bpn_probability(${\ model('class')}, $class, FEATURES)");

	return $call unless $wild;
	return pick(
		($call) x 3,
		"CASE WHEN id <> $bad_row THEN $call END",
		"CASE id % 3 WHEN 0 THEN 1 WHEN 1 THEN $call ELSE -$call END",
		"CASE WHEN id < 0 THEN $call ELSE 0 END",
		"CASE WHEN TEST THEN $call ELSE 0 END",
		"coalesce(b, $call)",
		"bpn_predict('value', $call, b, kind)");
}

sub answer
{
	return pick('NUMBER', map { "bpn_$_(${\ model('class')}, FEATURES)" } qw(classify probabilities outputs));
}

sub test
{
	return pick('NUMBER > 0.3', 'NUMBER < 1.5',
		$wild ? ("bpn_classify('class', FEATURES) = 'true'", '(OTHER OR NUMBER > 1)', '(NUMBER, id) > (0.5, 9)') : ());
}

sub other
{
	return "1 / (id - $bad_row) < 9" if $fault eq 'condition';
	return "checked(id, $bad_row) = 0" if $fault eq 'function' && rand() < 0.3;
	return pick('true', 'id > 100', 'id % 17 > 0', "id <> $bad_row",
		$wild ? ("kind LIKE '%1'", 'b > 0', 'id < 0', 'a > (SELECT -0.5)', 'id NOT IN (SELECT g FROM groups)') : ());
}

# A cursor over tables that inherit is not batched, so that WHERE CURRENT OF can find its row.
sub tables
{
	return (qw(t t parts secured watched), $wild ? 'parent' : ());
}

my %blanks = (
	SOURCE => sub { pick(tables(), qw(shifted barred)) . ' s' },
	TARGET => sub { "$target s" },
	NUMBER => \&number,
	ANSWER => \&answer,
	TEST => \&test,
	OTHER => \&other,
	FEATURES => \&features,
	COUNT => sub { $wild ? pick(1, 50, $bad_row - 1, $bad_row - 44, 1 + int rand 5000) : $fault ? int($bad_row * 0.6) : 4000 });

sub fill
{
	my ($text) = @_;
	my $names = join '|', keys %blanks;

	return $text =~ s/\b($names)\b/fill($blanks{$1}->())/ger;
}

sub shapes
{
	my @names = sort keys %shapes;

	return @names;
}

sub stops_early
{
	my $shape = $shapes{ $_[0] };

	return scalar grep { /COUNT/ } ref $shape ? values %$shape : $shape;
}

# Returns the statement, its `setup`, the steps that read its `result`, and whether it has a `fault`.
sub make_case
{
	(my $name, $wild, my $given_fault) = @_;
	my %shape = ref $shapes{$name} ? %{ $shapes{$name} } : (statement => $shapes{$name});
	my @methods = qw(hashjoin mergejoin nestloop hashagg sort seqscan material);
	my @setup = ('SET max_parallel_workers_per_gather = 0', 'SET ROLE scorer');

	$fault = $wild ? pick(('') x 4, qw(division division infinity function condition model class)) : $given_fault // '';
	$bad_row = 50 + int rand 5900;
	$target = pick(tables());
	push @setup, map { "SET enable_$_ = off" } grep { rand() < 0.2 } @methods if $wild;
	push @setup, 'SET enable_partitionwise_aggregate = on' if $wild && rand() < 0.3;
	push @setup, $shape{setup} // ();
	$shape{statement} = "CREATE TEMP TABLE fetched AS $shape{statement}" unless $shape{result};
	return {
		setup => fill(join '; ', @setup),
		statement => fill($shape{statement}),
		result => fill($shape{result} // 'TABLE fetched'),
		fault => $fault ne ''
	};
}

1;
