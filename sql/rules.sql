-- The training rules, each seen at work.
CREATE SCHEMA rules;
SET search_path = rules, public;
SET bpn.progress_interval = 0;
SET client_min_messages = warning;

CREATE FUNCTION weights(model text) RETURNS text AS $$
    SELECT md5(string_agg(w::text, '' ORDER BY member, layer)) FROM bpn_weights(model) w
$$ LANGUAGE sql SET extra_float_digits = 3;

-- XOR, by textbook backpropagation.
CREATE TABLE xor (a int, b int, y int);
INSERT INTO xor VALUES (0, 0, 0), (0, 1, 1), (1, 0, 1), (1, 1, 0);
SELECT s->>'task' AS task, s->>'stop_reason' AS stop_reason, s->'epochs' AS epochs,
       current_setting('bpn.device') IN ('auto', s->>'device') AS on_the_device
FROM bpn_train('xor', 'TABLE xor', options => '{"preset": "classic", "epochs": 50000}') s;
SELECT a, b, round(bpn_predict('xor', a, b)::numeric, 1) AS y FROM xor;
SELECT count(*) FILTER (WHERE train_loss < 0.0001) AS epochs_below_threshold, count(validation_loss) AS validated FROM bpn_history('xor');

-- Changing any option changes the model. `base` is what both runs share.
CREATE TABLE t AS SELECT i, sin(i) AS a, i % 7 AS b, 1 + i % 3 AS w, (sin(i) + i % 7 / 3.0 + sin(i * i) > 1) AS y FROM generate_series(1, 700) i;
CREATE FUNCTION trained(options jsonb) RETURNS text AS $$
BEGIN
    PERFORM bpn_train('m', 'SELECT a, b, w, y FROM t ORDER BY i', options => '{"hidden": [6], "epochs": 4, "ensemble": 1, "validation": 0}' || options);
    RETURN weights('m') || (SELECT (summary->'validation'->'positive_class') IS NOT DISTINCT FROM '"false"' FROM bpn_models WHERE name = 'm' AND active);
END $$ LANGUAGE plpgsql;
SELECT bpn_train('start', 'SELECT a, b, w, y FROM t ORDER BY i', options => '{"hidden": [6], "epochs": 1}') IS NOT NULL;
CREATE TABLE changes (change jsonb, base jsonb);
INSERT INTO changes SELECT change::jsonb, '{}' FROM unnest(ARRAY[
    '{"preset": "classic"}', '{"hidden": [7]}', '{"activation": "gelu"}', '{"output_activation": "sigmoid"}', '{"optimizer": "rmsprop"}',
    '{"learning_rate": 0.1}', '{"beta1": 0.5}', '{"beta2": 0.5}', '{"schedule": "constant"}', '{"l2": 0.1}', '{"weight_decay": 0.7}',
    '{"dropout": 0.5}', '{"batch_size": "all"}', '{"epochs": 5}', '{"target_loss": 100}', '{"max_seconds": 1e-9}', '{"validation": 0.5}',
    '{"shuffle": false}', '{"seed": 1}', '{"ensemble": 2}', '{"encoding": "standard"}', '{"categorical": ["b"]}', '{"ignore": ["b"]}',
    '{"class_weight": {"t": 3}}', '{"precision": "fp64"}']) change;
INSERT INTO changes VALUES
    ('{"loss": "huber"}', '{"output_activation": "sigmoid"}'), ('{"momentum": 0.5}', '{"optimizer": "sgd"}'),
    ('{"momentum": 0.5}', '{"optimizer": "rmsprop"}'), ('{"weight_column": "w"}', '{"ignore": ["w"]}'),
    ('{"validation_query": "SELECT a, b, w, NOT y AS y FROM t"}', '{"learning_rate": 0.05, "epochs": 20}'),
    ('{"patience": 1}', '{"epochs": 60, "learning_rate": 0.3, "schedule": "constant"}'),
    ('{"positive_class": false}', '{"validation": 0.2}'), ('{"search": {"learning_rate": [0.01, 0.05]}}', '{"validation": 0.2}'),
    ('{"warm_start": "start", "hidden": null, "ensemble": null}', '{}'),
    ('{"initial_weights": [{"weights": [[1, 0, 0], [0, 1, 0]], "bias": [0, 0]}]}', '{"hidden": [], "encoding": "none"}');
SELECT count(*) AS changes, array_agg(change) FILTER (WHERE trained(base) = trained(base || change)) AS ignored FROM changes;
SELECT count(DISTINCT key) AS options_but_device FROM changes, jsonb_object_keys(change) key;
SELECT trained('{"device": "cpu"}') IS NOT NULL;
SELECT summary->>'device' AS option_overrides_setting FROM bpn_models WHERE name = 'm' AND active;

-- The options in a summary train the same model again.
SELECT bpn_train('again', summary->>'query', options => summary->'options') IS NOT NULL FROM bpn_models WHERE name = 'start';
SELECT weights('again') = weights('start') AS same;

-- Stopping, and keeping the best epoch.
SELECT trained(o) IS NOT NULL FROM unnest(ARRAY[
    '{"max_seconds": 0.2, "epochs": 1000000000}', '{"validation": 0.3, "patience": 3, "epochs": 5000, "learning_rate": 0.05, "schedule": "constant"}']::jsonb[]) o;
SELECT summary->>'stop_reason' AS stop_reason FROM bpn_models WHERE name = 'm' ORDER BY version DESC LIMIT 2;
SELECT max(epoch) - (array_agg(epoch ORDER BY validation_loss))[1] AS epochs_after_best,
       abs(min(validation_loss) - (SELECT (summary->'validation'->>'log_loss')::float8 FROM bpn_models WHERE name = 'm' AND active)) < 0.002 AS best_is_kept
FROM bpn_history('m');

-- A warm start goes on from exactly where its model was.
SELECT bpn_train('same', 'SELECT y, w, b, a FROM t', options => '{"warm_start": "start", "epochs": 0}')->'epochs' AS epochs;
SELECT weights('same') = weights('start') AS same;
SELECT bpn_train('better', 'SELECT y, w, b, a FROM t', options => '{"warm_start": "start", "epochs": 20, "learning_rate": 0.02}') IS NOT NULL;
SELECT (bpn_evaluate('better', 'TABLE t')->>'log_loss')::float8 < (bpn_evaluate('start', 'TABLE t')->>'log_loss')::float8 - 0.05 AS improved;

-- A search keeps the best candidate, drops the hopeless, and records them all.
SELECT trained('{"validation": 0.25, "epochs": 40, "optimizer": "sgd", "hidden": null, "activation": "linear",
                 "search": {"learning_rate": [1e-9, 0.05, 1e9], "hidden": [[4], [3, 3]]}}') IS NOT NULL;
SELECT trial->'options' AS options, trial->>'stop_reason' = 'diverged' AS diverged,
       (trial->>'kept')::boolean = coalesce((trial->>'validation_loss')::float8 = min((trial->>'validation_loss')::float8) OVER (), false) AS kept_if_best
FROM bpn_models, jsonb_array_elements(summary->'trials') trial WHERE name = 'm' AND active;
SELECT summary->'options'->'learning_rate' AS learning_rate FROM bpn_models WHERE name = 'm' AND active;
SELECT bpn_train('line', 'SELECT a, 2 * a AS y FROM t', options => '{"hidden": [], "epochs": 40, "patience": 0, "search": {"learning_rate": [1e-9, 0.1]}}') IS NOT NULL;
SELECT trial->'options' AS options, trial->'epochs' AS epochs, trial->>'stop_reason' AS stop_reason
FROM bpn_models, jsonb_array_elements(summary->'trials') trial WHERE name = 'line';

-- Imported weights: a window layer, and a softmax over huge and over negative logits.
SELECT bpn_train('window', 'VALUES (ARRAY[1, 2, 3, 4], 0)', options => '{"preset": "classic", "epochs": 0, "output_activation": "linear",
    "hidden": [{"window": 2, "activation": "relu"}],
    "initial_weights": [{"weights": [[1, 10], [-100, -1000]], "bias": [0.5, 0]}, {"weights": [[2, 1]], "bias": [1]}]}') IS NOT NULL;
SELECT layer, bpn_activations('window', layer, '{1, 2, 3, 4}') FROM generate_series(0, 2) layer;
SELECT bpn_train('logits', 'VALUES (1, 0), (1, 1), (1, 2)', task => 'classification', options => '{"encoding": "none", "epochs": 0,
    "initial_weights": [{"weights": [[10000], [-10000], [9999]], "bias": [0, 0, 0]}]}') IS NOT NULL;
SELECT x, round(bpn_probability('logits', '0', x)::numeric, 6) AS first, bpn_classify('logits', x) FROM (VALUES (1), (-1)) v(x);
SELECT round((bpn_evaluate('logits', 'VALUES (1, 0)')->>'log_loss')::numeric, 6) AS log_loss;
SELECT bpn_train('negative', 'VALUES (1, 0), (1, 1), (1, 2)', task => 'classification', options => '{"encoding": "none", "epochs": 0,
    "output_activation": "linear", "initial_weights": [{"weights": [[-3], [-1], [-2]], "bias": [0, 0, 0]}]}') IS NOT NULL;
SELECT bpn_outputs('negative', 1), bpn_classify('negative', 1), c.* FROM bpn_confusion('negative', 'VALUES (1, 0)') c;
SELECT bpn_train('classes', 'SELECT i % 5 AS x, i AS y FROM generate_series(1, 10000) i', task => 'classification',
                 options => '{"hidden": [4], "epochs": 1, "ensemble": 1}') IS NOT NULL;
SELECT abs(train_loss - ln(10000)) < 0.3 AS loss_of_10000_classes,
       (SELECT abs(sum(o) - 1) < 1e-5 FROM unnest(bpn_outputs('classes', 1)) o) AS outputs_add_up
FROM bpn_history('classes');

-- Several yes/no labels at once.
SELECT bpn_train('labels', 'SELECT a, b, a > 0 AS up, b > 3 AS late FROM t', 'up, late',
                 options => '{"loss": "cross_entropy", "hidden": [8], "epochs": 40, "learning_rate": 0.05}') IS NOT NULL;
SELECT round(o[1]::numeric, 1) AS up, round(o[2]::numeric, 1) AS late FROM bpn_outputs('labels', 0.9, 0) o;

-- Balancing the classes does not inflate a rare one's probability.
CREATE TABLE lopsided AS SELECT (i % 100 = 0)::int + 2 * sin(i * 1.7) AS x, i % 100 = 0 AS y FROM generate_series(1, 20000) i;
SELECT bpn_train('balanced', 'TABLE lopsided', options => '{"class_weight": "balanced", "hidden": [8], "epochs": 6, "learning_rate": 0.01, "encoding": "standard"}') IS NOT NULL;
SELECT avg(bpn_probability('balanced', 'true', x)) BETWEEN 0.008 AND 0.013 AS near_one_percent, avg((bpn_outputs('balanced', x))[2]) > 0.3 AS trained_balanced FROM lopsided;
