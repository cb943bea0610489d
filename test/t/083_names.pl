# Names and labels are only ever data, and the caller's search_path changes nothing that bpn runs.
use strict;
use warnings;

use BpnJobs;
use BpnTest;
use Test::More;

only_once();

my $node = start_node('names');

sub identifier
{
	return '"' . ($_[0] =~ s/"/""/gr) . '"';
}

# Stores, uses, switches and drops a model. Prints the class of the first row, and 0.
sub life_of
{
	my ($model, $query, $schema) = @_;
	my ($name, $rows) = map { literal($_) } $model, $query;
	my $train = 'public.' . train_sql($model, query => $query, epochs => 100, learning_rate => 0.05);

	return qq{
		SELECT $train \\gset
		SELECT public.bpn_import($name, model) FROM $schema.bpn_models \\gset
		SELECT public.bpn_activate($name, 1) \\gset
		SELECT public.bpn_evaluate($name, $rows), public.bpn_report($name, $rows) \\gset
		SELECT public.bpn_drop(@{[ literal("$model\@2") ]}) \\gset
		SELECT public.bpn_classify($name, r) FROM ($query LIMIT 1) r;
		SELECT public.bpn_drop($name) \\gset
		SELECT pg_catalog.count(*) FROM $schema.bpn_models};
}

query($node, 'CREATE TABLE canary ()');
for my $odd ("'); DROP TABLE canary; --", '"; DROP TABLE canary; --', '%s%n $1 $$ \\', 'UPPER, lower')
{
	my $quoted = identifier($odd);

	query($node, qq{CREATE SCHEMA $quoted;
		CREATE TABLE $quoted.t AS
		SELECT label AS $quoted, label AS @{[ identifier("y$odd") ]}
		FROM generate_series(1, 20), unnest(ARRAY[@{[ literal($odd) ]}, 'other']) label});
	is(query($node, life_of("$odd.$odd", "SELECT * FROM $quoted.t", $quoted)),
		"$odd\n0", "as schema, model, column, category and class: $odd");
}
is(query($node, "SELECT to_regclass('canary')"), 'canary', 'none of it ran');

# Each of these would fail the statement that used it in place of PostgreSQL's own.
query($node, q{
	CREATE SCHEMA trap; CREATE SCHEMA home;
	CREATE TABLE pairs AS SELECT label AS x, label AS y FROM generate_series(1, 20), unnest(ARRAY['a', 'b']) label;
	CREATE FUNCTION trap.spring() RETURNS boolean LANGUAGE plpgsql AS $$BEGIN RAISE 'trapped'; END$$;
	CREATE FUNCTION trap.now() RETURNS timestamptz RETURN CASE WHEN trap.spring() THEN pg_catalog.now() END;
	CREATE FUNCTION trap.max(int) RETURNS int RETURN trap.spring()::int}
	  . join '',
	(map { qq{; CREATE FUNCTION trap.same($_, $_) RETURNS boolean RETURN trap.spring();
		CREATE OPERATOR trap.= (FUNCTION = trap.same, LEFTARG = $_, RIGHTARG = $_)} } qw(text int oid boolean)),
	map { "; CREATE DOMAIN trap.$_ AS pg_catalog.$_ CHECK (trap.spring())" }
	  qw(text name int4 bool timestamptz jsonb bytea));

my $path = 'SET search_path = home, pg_temp, trap, pg_catalog;';

like(sql_error($node, "$path SELECT 1 = 1"), qr/trapped/, 'the traps are set');
is( query($node,
		"$path CREATE TEMP TABLE bpn_models AS SELECT; TABLE public.bpn_jobs;"
		  . life_of('m', 'SELECT * FROM public.pairs', 'home')),
	"a\n0",
	'bpn springs none of them');
is(query($node, "SET search_path = '';" . life_of('home.m', 'SELECT * FROM public.pairs', 'home')),
	"a\n0", 'an empty search_path');

train_quickly($node, 'home.m', query => 'TABLE pairs');
like(
	sql_error($node, "CREATE TEMP TABLE bpn_models AS TABLE home.bpn_models; SELECT bpn_classify('$_', 'a'::text)"),
	qr/ERROR:  (42704|3F000)/, "a temporary table never supplies $_")
  for 'm', 'pg_temp.m';

query($node, 'DROP EXTENSION bpn');
is(sql_error($node, "$path CREATE EXTENSION bpn SCHEMA trap; SELECT trap." . train_sql('m', query => 'TABLE public.pairs')),
	'', 'it can be installed among the traps');

done_testing();
