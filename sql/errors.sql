-- Bad input gets a SQLSTATE, a message that names the cause and a hint, and stores nothing.
CREATE SCHEMA errors;
SET search_path = errors, public;
SET bpn.progress_interval = 0;
\pset format unaligned
\pset tuples_only on

CREATE FUNCTION try(statement text) RETURNS text AS $$
DECLARE
    hint text;
BEGIN
    EXECUTE statement;
    RETURN 'accepted';
EXCEPTION WHEN OTHERS THEN
    GET STACKED DIAGNOSTICS hint = PG_EXCEPTION_HINT;
    RETURN format(E'%s %s\n      %s', SQLSTATE, SQLERRM, hint);
END $$ LANGUAGE plpgsql;

CREATE FUNCTION train(query text, options text = '{}', target text = NULL, task text = NULL) RETURNS text AS $$
    SELECT try(format('SELECT bpn_train(''m'', %L, %L, %L, %L)', query, target, task, options))
$$ LANGUAGE sql;

CREATE TABLE t AS SELECT i::float8 AS x, 'k' || i % 3 AS kind, i / 40.0 AS y FROM generate_series(1, 40) i;

-- Queries
SELECT train('SELECT * FROM t WHERE false');
SELECT train('SELECT x, NULL::int AS y FROM t');
SELECT train('SELECT x, true AS y FROM t');
SELECT train('SELECT y FROM t');
SELECT train('SELECT 1 AS x, y FROM t');
SELECT train('SELECT x, x, y FROM t');
SELECT train(q) FROM unnest(ARRAY['', 'TABLE t; TABLE t', 'DELETE FROM t RETURNING *', 'SELECT * INTO u FROM t',
    'WITH d AS (DELETE FROM t RETURNING *) TABLE d', 'SELECT * FROM t FOR UPDATE', 'EXPLAIN TABLE t']) q;
CREATE FUNCTION writes() RETURNS int AS 'DELETE FROM t; SELECT 1' LANGUAGE sql;
SELECT train('SELECT writes(), y FROM t');
SELECT train(NULL);
SELECT train(q) FROM unnest(ARRAY['t', 'errors."t"', 'SELEC 1']) q;

-- Columns
SELECT train('TABLE t', target => 'kinds');
SELECT train('TABLE t', target => 'y, y');
SELECT train('TABLE t', task => 'clustering');
SELECT train('TABLE t', target => '{"epochs": 1, "seed": 2}');
SELECT train('TABLE t', target => 'y', task => '{"epochs": 1}');
SELECT train('TABLE t', target => 'kind', task => 'regression');
SELECT train('TABLE t', target => 'x, y', task => 'classification');
SELECT train('SELECT point(x, x) AS p, y FROM t');
SELECT train('SELECT array_fill(x, ARRAY[2 + (x > 30)::int]) AS a, y FROM t');
SELECT train('SELECT x * 1e400::numeric::text::numeric AS big, y FROM (SELECT x::numeric, y FROM t) s');
SELECT train($$SELECT x, 'Infinity'::real AS r, y FROM t$$);
SELECT train($$SELECT ARRAY[x, '-Infinity'] AS a, y FROM t$$);
SELECT train($$SELECT x, 'infinity'::date AS d, y FROM t$$);
SELECT train('SELECT nullif(x, 7) AS x, y FROM t', '{"encoding": "none"}');
SELECT train('SELECT x, x - 5 AS w, y FROM t', '{"weight_column": "w"}');
SELECT train('SELECT x, 0 AS w, y FROM t', '{"weight_column": "w"}');
SELECT train('SELECT y, x FROM t', '{"preset": "classic"}');
SELECT train('SELECT x, y FROM t', '{"output_activation": "softmax"}');
SELECT train($$VALUES (NULL::float8[], '{}'::float8[]), ('{1}', '{}')$$);

-- Options
SELECT train('TABLE t', o) FROM unnest(ARRAY[
    '[]', '{"epoch": 3}', '{"max_epochs": 3}', '{"folds": 5}', '{"learningrate": 1}', '{"epochs": -1}', '{"epochs": 1.5}', '{"epochs": "three"}', '{"dropout": 1}',
    '{"learning_rate": 0}', '{"batch_size": 0}', '{"optimizer": "adamw"}', '{"activation": "softmax"}',
    '{"output_activation": "relu"}', '{"shuffle": "yes"}', '{"hidden": 8}', '{"hidden": [0]}',
    '{"hidden": [{"units": 2, "window": 2}]}', '{"hidden": [{"window": 4}]}', '{"ensemble": 65}',
    '{"hidden": [100000, 100000]}', '{"ignore": "x"}', '{"ignore": ["z"]}', '{"weight_column": "kind"}',
    '{"output_activation": "softmax", "loss": "mse"}', '{"output_activation": "linear", "loss": "cross_entropy"}',
    '{"momentum": 0.9}', '{"optimizer": "sgd", "beta2": 0.5}', '{"hidden": [], "dropout": 0.5}',
    '{"hidden": [], "activation": "tanh"}', '{"validation": 0.2, "validation_query": "TABLE t"}',
    '{"validation_query": "SELECT x, y FROM t"}', '{"class_weight": "balanced"}', '{"warm_start": "nothing"}',
    '{"warm_start": "m", "hidden": [3]}', '{"initial_weights": [{"weights": [[1, 2]], "bias": [0]}]}',
    '{"initial_weights": [{"weights": [[1, 2], [3]], "bias": [0, 0]}]}', '{"search": {"loss": ["mse"]}}',
    '{"search": {"dropout": 0.1}}', '{"search": {"dropout": [0, 0.1]}, "validation": 0}']) o;
SELECT train('SELECT x, y FROM t', '{"hidden": [], "encoding": "none", "initial_weights": [{"weights": [[1e300]], "bias": [0]}]}');
SELECT train('TABLE t', o, 'kind') FROM unnest(ARRAY[
    '{"positive_class": "k1"}', '{"class_weight": {"k9": 2}}', '{"class_weight": {"k1": 0}}']) o;

SELECT train('SELECT x, y > 0.5 AS high FROM t', o) FROM unnest(ARRAY[
    '{"threshold": 1.5}', '{"threshold": "best"}', '{"threshold": {"precision": 0}}', '{"threshold": {"precision": 0.5, "recall": 0.5}}',
    '{"threshold": "f1", "validation": 0}', '{"threshold": 0.3, "output_activation": "tanh"}', '{"activate_if_better": "t"}',
    '{"epochs": 1, "Epochs": 2}']) o;
SELECT train('TABLE t', '{"threshold": 0.3}', target) FROM unnest(ARRAY['kind', 'y']) target;
SELECT try($$SELECT bpn_train('m', 'TABLE t', options => '{"activate_if_better": "TABLE t"}', activate => false)$$);

SELECT to_regclass('errors.bpn_models') IS NULL AND (SELECT count(*) FROM t) = 40 AS nothing_changed;

-- Predictions
SET client_min_messages = warning;
SELECT train('TABLE t', '{"hidden": [4], "epochs": 2}');
SELECT bpn_train('kind', 'SELECT x, kind FROM t', options => '{"hidden": [4], "epochs": 2}') IS NOT NULL;
SELECT bpn_train('raw', 'SELECT x, kind FROM t', options => '{"preset": "classic", "epochs": 1, "output_activation": "tanh"}') IS NOT NULL;
SELECT bpn_train('two', 'SELECT kind, x, y FROM t', 'x, y', options => '{"hidden": [4], "epochs": 2}') IS NOT NULL;
SELECT try('SELECT ' || call) FROM unnest(ARRAY[
    $$bpn_predict('nothing', 1)$$, $$bpn_predict('m', 1)$$, $$bpn_predict('m', 'k1'::text, 1)$$, $$bpn_predict('m', 'one', 'k1')$$,
    $$bpn_predict('m', 'Infinity'::float8, 'k1')$$, $$bpn_predict('m', ROW(1, 'k1'))$$,
    $$bpn_predict('m', r) FROM (SELECT x, x, kind FROM t) r$$, $$bpn_predict('m', '{"x": 1}')$$,
    $$bpn_predict('m', '[1]'::jsonb)$$, $$bpn_predict('m', ARRAY[1, 2], 'k1')$$, $$bpn_predict('kind', 1)$$,
    $$bpn_predict('two', 'k1')$$, $$bpn_classify('m', 1, 'k1')$$, $$bpn_probability('kind', 'k7', 1)$$,
    $$bpn_probability('kind', NULL, 1)$$, $$bpn_probabilities('raw', 1)$$, $$bpn_classify('raw', NULL::int)$$,
    $$bpn_activations('m', 3, 1, 'k1')$$, $$bpn_evaluate('m', 'SELECT x, kind FROM t')$$, $$bpn_confusion('m', 'TABLE t')$$,
    $$bpn_thresholds('kind', 'TABLE t')$$]) call;

-- Keys and words may come in any case, and numbers as strings.
SELECT bpn_train('loud', 'SELECT x, kind FROM t', task => 'Classification', options => '{"PRESET": "Classic", "Epochs": "2",
    "hidden": ["3", {"Units": "2", "ACTIVATION": "Tanh"}], "Batch_Size": "ALL", "shuffle": "TRUE", "class_weight": {"k1": "2.5"},
    "validation": "0.25", "Search": {"Learning_Rate": ["1e-1"]}}') ->> 'task';
SELECT key, value FROM bpn_models, jsonb_each(summary -> 'options')
WHERE name = 'loud' AND key IN ('preset', 'epochs', 'hidden', 'batch_size', 'shuffle', 'validation', 'learning_rate');

-- A name in another case, or slightly wrong, is pointed out.
SELECT try('SELECT ' || call) FROM unnest(ARRAY[
    $$bpn_predict('M', 1, 'k1')$$, $$bpn_drop('kinds')$$, $$bpn_activate('m', 7)$$,
    $$bpn_predict('m', r) FROM (SELECT x AS "X", kind FROM t) r$$, $$bpn_predict('m', '{"x": 1, "KIND": "k1"}')$$,
    $$bpn_evaluate('m', 'SELECT x, kind AS "Kind", y FROM t')$$]) call;

-- A run that diverges leaves the active model as it was.
SELECT regexp_replace(train('SELECT x, y FROM t', jsonb_build_object('optimizer', 'sgd', 'learning_rate', 1e6, 'precision', p)::text), 'epoch \d+', 'epoch N')
FROM unnest('{auto, fp64}'::text[]) p;
SELECT version, active FROM bpn_models WHERE name = 'm';
