-- Where models live: schemas, versions, activating, dropping and importing.
CREATE SCHEMA versions;
CREATE SCHEMA "My Models";
SET search_path = versions, "My Models", public;
\set VERBOSITY terse

-- A model whose answer is a known constant.
CREATE FUNCTION constant(name text, answer float8, activate boolean = true) RETURNS text AS $$
    SELECT bpn_train(name, 'VALUES (0, 0)', activate => activate, options => jsonb_build_object(
        'preset', 'classic', 'output_activation', 'linear', 'epochs', 0, 'initial_weights',
        format('[{"weights": [[0]], "bias": [%s]}]', answer)::jsonb))->>'version'
$$ LANGUAGE sql;

SELECT constant('m', 1), constant('m', 2), constant('m', 3, false);
SELECT name, version, active, summary->'version' AS in_summary FROM bpn_models ORDER BY version;
SELECT attname, format_type(atttypid, NULL) FROM pg_attribute WHERE attrelid = 'bpn_models'::regclass AND attnum > 0 ORDER BY attnum;
SELECT bpn_predict('m', 0), bpn_predict('m@1', 0), bpn_predict('versions.m@3', 0);
SELECT bpn_activate('m', 1);
SELECT bpn_predict('m', 0);
SELECT bpn_activate('m', 9);
SELECT bpn_activate('m', 0);
SELECT bpn_activate('m@1', 1);
UPDATE bpn_models SET active = true WHERE version = 2;

SELECT bpn_drop('m@1');
SELECT bpn_drop('m@2');
SELECT bpn_predict('m@2', 0);
SELECT constant('m', 4);

BEGIN;
SELECT constant('m', 5);
SELECT bpn_predict('m', 0);
ROLLBACK;
SELECT bpn_predict('m', 0);

-- The first schema on the path that has the name decides.
SELECT constant('"My Models".m', 10), constant('My Models.other', 11);
SELECT bpn_predict('m', 0), bpn_predict('My Models.m', 0), bpn_predict('other', 0), bpn_predict('VERSIONS.m', 0);
SELECT bpn_drop('m');
SELECT bpn_predict('m', 0);
SELECT bpn_drop('nothing');
SELECT bpn_drop('nothing', true), bpn_drop('nowhere.nothing', true);
SELECT constant('inactive', 1, false);
SELECT bpn_predict('inactive', 0);
SELECT constant('Odd; "name"', 7), bpn_drop('inactive@1');
SELECT name FROM bpn_models;

SELECT constant('', 1);
SELECT constant('m@2', 1);
SELECT constant('nowhere.m', 1);
SELECT constant('pg_temp.m', 1);
SELECT bpn_predict('m@x', 0);
SELECT bpn_predict(NULL::text, 0);

-- Importing keeps the bytes, and refuses damaged ones even while the intact model is cached.
SELECT model AS bytes FROM "My Models".bpn_models WHERE name = 'other' \gset
SELECT bpn_import('copy', :'bytes') - '{seconds, device}'::text[];
SELECT bpn_predict('copy', 0), model = :'bytes' AS same_bytes FROM bpn_models WHERE name = 'copy';
SELECT bpn_import('bad', set_byte(:'bytes', 200, get_byte(:'bytes', 200) # 1));
SELECT bpn_predict(set_byte(:'bytes', 200, get_byte(:'bytes', 200) # 1), 0);
SELECT bpn_import('bad', substr(:'bytes'::bytea, 1, 100));
SELECT bpn_import('bad', 'junk');
SELECT bpn_import('bad', substr(:'bytes'::bytea, 1, 8) || sha256('cut short') || 'cut short');
SELECT bpn_import('bad', set_byte(:'bytes', 4, 3));
SELECT count(*) FROM bpn_models WHERE name = 'bad';

-- Someone else's table of that name is refused before the query runs.
CREATE SCHEMA taken CREATE TABLE bpn_models (name text, price numeric);
SELECT bpn_train('taken.m', 'SELECT i AS x, 1 / (i - 1) AS y FROM generate_series(1, 9) i');
SELECT bpn_predict('taken.m', 0);
SELECT bpn_drop('taken.m');
