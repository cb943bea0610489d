# Stored models of every format predict what they always did, and forged ones do no harm.
use strict;
use warnings;

use BpnTest;
use PostgreSQL::Test::Utils;
use Test::More;

only_once();

my $node = start_node('formats');
my @folders = glob 'test/data/format_*';
my $has_citext = query($node, "SELECT count(*) FROM pg_available_extensions WHERE name = 'citext'");

query($node, ($has_citext ? 'CREATE EXTENSION citext' : 'CREATE DOMAIN citext AS text') . q{;
	CREATE TYPE mood AS ENUM ('low', 'even', 'high');
	CREATE TYPE features AS (
	    whole int, single real, twice float8, "decimal" numeric, flag boolean, price money, span interval,
	    day date, moment timestamp, instant timestamptz, clock time, word text, padded char(4), caseless citext,
	    feeling mood, id uuid, numbers real[], address inet, code int, constant int);

	CREATE FUNCTION signed(model bytea) RETURNS bytea
	RETURN overlay(model PLACING sha256(substr(model, 41)) FROM 9)});

# Release 0.1.0 took tanh, erf and exp from the C library, which does not always round them correctly.
# This model's answers in predictions.json have moved by one place of a float for that reason.
my %moved_by = ('format_1.classifier' => 3e-8);

ok(scalar @folders, 'there are fixtures');
for my $folder (@folders)
{
	my ($schema) = $folder =~ /(\w+)$/;

	query($node, qq{CREATE SCHEMA $schema;
		CREATE VIEW $schema.cases AS
		SELECT c, jsonb_populate_record(NULL::features, c->'row') AS typed
		FROM jsonb_array_elements(@{[ literal(slurp_file("$folder/predictions.json")) ]}) c});
	for my $path (glob "$folder/*.bpn")
	{
		my ($name) = $path =~ /(\w+)\.bpn$/;

		query($node, "SELECT bpn_import('$schema.$name', pg_read_binary_file('$ENV{SANDBOX}/$path'))");
		is( query($node, qq{
				SELECT max(abs(got - expected::float8)) <= @{[ $moved_by{"$schema.$name"} // 0 ]}
				FROM $schema.cases, ROWS FROM (
				    unnest(bpn_outputs('$schema.$name', typed)),
				    jsonb_array_elements_text(c->'outputs'->'$name')) o(got, expected)}),
			't', "$schema: the outputs of $name");
	}
	is( query($node, qq{
			SELECT bool_and(abs(bpn_probability('$schema.classifier', key, typed) - value::float8)
			                <= @{[ $moved_by{"$schema.classifier"} // 0 ]}
			                AND bpn_classify('$schema.classifier', typed) = c->>'class')
			FROM $schema.cases, jsonb_each_text(c->'probabilities')}),
		't', "$schema: classes and probabilities");
}
is(query($node, "SELECT DISTINCT bpn_classify('format_2.threshold', typed), bpn_probability('format_2.threshold', 'true', typed) < 0.5 FROM format_2.cases"),
	'true|t', 'format_2: a stored threshold still decides');
is(query($node, "SELECT bpn_quantile('format_2.quantiles', 0.8, 3)"), '9.168930472107428', 'format_2: and a quantile has the same bits');

# People have indexes on predictions, so every bit counts. Release 0.1.0 computed bits.tsv row by row,
# for JSON rows that take each column from another of the cases.
query($node, qq{
	CREATE TABLE recorded (name text, n int, bits text);
	COPY recorded FROM '$ENV{SANDBOX}/test/data/format_1/bits.tsv';
	CREATE VIEW mixed AS
	SELECT n, jsonb_object_agg(key, value) AS row
	FROM generate_series(1, 100) n, (SELECT c, row_number() OVER () - 1 AS k FROM format_1.cases) c,
	     jsonb_each(c->'row')
	WHERE k = get_byte(sha256((n || key)::bytea), 0) % 7
	GROUP BY n});

# How many outputs there are and how many have moved, the longest move in places, and a digest of the moves.
sub moves
{
	my ($name, $place) = @_;

	return query($node, qq{
		SELECT count(*), count(*) FILTER (WHERE move <> 0), max(abs(move)) / $place,
		       left(encode(sha256(string_agg(concat_ws(' ', n, i, move), ',' ORDER BY n, i)
		                          FILTER (WHERE move <> 0)::bytea), 'hex'), 8)
		FROM format_1.bpn_models JOIN recorded USING (name) JOIN mixed USING (n),
		     ROWS FROM (unnest(bpn_outputs(model, row)), unnest(string_to_array(bits, ' ')))
		         WITH ORDINALITY o(got, was, i),
		     LATERAL (SELECT ('x' || encode(float8send(got), 'hex'))::bit(64)::int8
		                     - ('x' || was)::bit(64)::int8) m(move)
		WHERE name = '$name'});
}

is(moves('linear', 1), '100|0|0|', 'format_1: a model that needs no elementary function has every bit of 0.1.0');
is(moves('classic', 1), '200|0|0|', '  and so does the one with sigmoids');
is(moves('regression', 1), '300|1|1|bc1cad1d', '  with GELU and SiLU, 1 of 300 outputs has moved, by one place');
is(moves('classifier', 2**29), '300|43|2|79027623',
	'  with tanh and softmax, 43 of 300 outputs have moved, by at most two places of a float');

# The upgrade notes' queries.
my ($what_models_have, $what_depends) = (slurp_file('docs/install.md') =~ /^```sql\n(.*?);\n```$/msg)[ -2, -1 ];

is( query($node, "SET search_path = format_1, public;
		SELECT name, encoding, (SELECT string_agg(DISTINCT a, ' ') FROM jsonb_array_elements_text(activations) a)
		FROM ($what_models_have) m ORDER BY name"),
	"classic|none|sigmoid\nclassifier|auto|softmax tanh\nlinear|auto|\nregression|standard|gelu silu",
	'the upgrade notes tell which models can move');
query($node, q{
	SELECT model FROM format_1.bpn_models WHERE name = 'linear' \gset
	CREATE FUNCTION inner_score(x float8) RETURNS float8 IMMUTABLE RETURN bpn_predict(:'model'::bytea, x);
	CREATE FUNCTION outer_score(x float8) RETURNS float8 IMMUTABLE LANGUAGE sql AS 'SELECT public.inner_score(x)';
	CREATE TABLE kept (x float8 PRIMARY KEY, score float8 GENERATED ALWAYS AS (inner_score(x)) STORED,
	                   CONSTRAINT low CHECK (outer_score(x) < 1000));
	CREATE INDEX direct ON kept (bpn_predict(:'model'::bytea, x));
	CREATE INDEX wrapped ON kept (x) WHERE outer_score(x) > 0;
	CREATE INDEX unrelated ON kept (abs(x));
	CREATE TABLE split (x float8) PARTITION BY RANGE (outer_score(x))});
is( join(', ', sort map { s/^default value for //r } split /\n/, query($node, $what_depends)),
	'column score of table kept, constraint low on table kept, index direct, index wrapped, table split',
	'  and find what keeps their predictions');

sub import_error
{
	return sql_error($node, "SELECT bpn_import('bad', $_[0]) FROM format_1.bpn_models WHERE name = 'linear'");
}

like(import_error('set_byte(model, 4, 200)'),
	qr/ERROR:  0A000: model was made by a newer bpn.*\nHINT:  Upgrade/, 'a newer format');
like(import_error($_), qr/ERROR:  22P03: model is damaged.*\nHINT/, "damage: $_")
  for "''", 'substr(model, 1, 39)', 'substr(model, 1, 200)', 'set_byte(model, 100, get_byte(model, 100) # 1)',
  'signed(substr(model, 1, 200))', "signed(model || 'x')", 'set_byte(model, 4, 0)';

# The fuzzer covers the decoder. This covers what the backend and the worker do with what it accepts.
query($node, q{
	CREATE VIEW labelled AS
	SELECT (typed).*, c->>'class' AS kind, ARRAY[1, 2] AS pair, 3 AS total, true AS large, 1 AS y FROM format_1.cases;

	CREATE FUNCTION outcome(model bytea) RETURNS text LANGUAGE plpgsql AS $$
	BEGIN
	    PERFORM bpn_outputs(model, typed), bpn_outputs(model, c->'row'), bpn_activations(model, 0, typed)
	    FROM format_1.cases;
	    PERFORM bpn_import('forged', model);
	    PERFORM bpn_weights('forged'), bpn_history('forged'), bpn_evaluate('forged', 'TABLE labelled');
	    PERFORM bpn_explain(model, typed) FROM (TABLE format_1.cases LIMIT 1) first;
	    PERFORM bpn_report('forged'), bpn_export_onnx('forged');
	    RAISE SQLSTATE 'UNDO0';
	EXCEPTION WHEN OTHERS THEN
	    RETURN CASE WHEN SQLSTATE = 'UNDO0' THEN 'accepted' WHEN SQLSTATE ~ '^(22|42|54)' THEN 'refused'
	                ELSE SQLSTATE || ' ' || SQLERRM END;
	END $$});
query($node, "SELECT bpn_import('first', model) FROM format_1.bpn_models LIMIT 1");
is( query($node, q{SET client_min_messages = warning;
		SELECT DISTINCT outcome(signed(set_byte(model, at, (get_byte(model, at) + step) % 256)))
		FROM format_1.bpn_models, generate_series(40, least(length(model) - 1, 1500), 9) at,
		     LATERAL (SELECT (ARRAY[1, 2, 128, 255])[at / 36 % 4 + 1] AS step) s
		ORDER BY 1}),
	"accepted\nrefused",
	'a model with a changed byte and a right digest works, or gets an ordinary error');

done_testing();
