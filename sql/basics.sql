-- The whole path: train, predict in each form, evaluate and inspect.
CREATE SCHEMA basics;
SET search_path = basics, public;
SET bpn.progress_interval = 0;

CREATE TABLE t AS SELECT x, sin(3 * x) AS y FROM (SELECT i / 500.0::float8 AS x FROM generate_series(-500, 500) i) s;
SELECT bpn_train('model', 'SELECT x, y FROM t') AS summary \gset
SELECT string_agg(key, ', ' ORDER BY key) AS keys FROM jsonb_object_keys(:'summary') key;
SELECT :'summary'::jsonb - '{device, seconds, epochs, stop_reason, validation, baseline}'::text[] AS summary;
SELECT current_setting('bpn.device') IN ('auto', :'summary'::jsonb->>'device') AS on_the_device;
SELECT abs(bpn_predict('model', 0.5) - sin(1.5)) < 0.05 AS learned_sine;
SELECT (m->>'rows')::int AS rows, (m->>'r2')::float8 > 0.998 AS fits,
       abs((m->>'rmse')::float8 - (SELECT sqrt(avg((bpn_predict('model', x) - y) ^ 2)) FROM t)) < 1e-5 AS worker_agrees
FROM bpn_evaluate('model', 'TABLE t') m;
SELECT summary->'features' AS features, summary->'targets' AS targets, summary->>'query' AS query,
       summary->'options'->>'optimizer' AS optimizer, summary->'timings' ?& '{scan, train}' AS timed,
       task, created_by = current_user AS mine
FROM bpn_models;

-- Every way of passing features gives the same answer.
CREATE TABLE shapes AS
SELECT i % 10 AS width, i / 10 % 10 AS height, (ARRAY['red', 'green', 'blue'])[i % 3 + 1] AS colour,
       CASE WHEN i % 10 > i / 10 % 10 + 1 THEN 'wide' WHEN i % 10 + 1 < i / 10 % 10 THEN 'tall' ELSE 'square' END AS shape
FROM generate_series(0, 599) i;
SELECT bpn_train('shape', 'TABLE shapes', options => '{"hidden": [32], "epochs": 60, "learning_rate": 0.02}')->'classes' AS classes;
SELECT model AS bytes FROM bpn_models WHERE name = 'shape' \gset
SELECT count(DISTINCT answer) AS answers, count(answer) AS forms FROM (VALUES
    (bpn_outputs('shape', 8, 2, 'red')),
    (bpn_outputs('shape', 8.0::real, 2::bigint, 'red'::varchar)),
    (bpn_outputs('shape', '8', '2.0', 'red')),
    (bpn_outputs('shape', ARRAY[8, 2], 'red')),
    (bpn_outputs('shape', '{"colour": "red", "height": 2, "width": "8", "other": []}')),
    (bpn_outputs('shape', '{"colour": "red", "height": 2, "width": 8}'::json)),
    (bpn_outputs('shape', jsonb_build_object('colour', 'red', 'height', 2, 'width', 8))),
    ((SELECT bpn_outputs('shape', r) FROM (SELECT 'red' AS colour, 1 AS extra, 2 AS height, 8 AS width) r)),
    (bpn_outputs('basics.shape@1', 8, 2, 'red')),
    (bpn_outputs(:'bytes'::bytea, 8, 2, 'red')),
    (bpn_outputs((SELECT model FROM bpn_models WHERE name = 'shape'), 8, 2, 'red'))) forms(answer);
SELECT bpn_classify('shape', 8, 2, 'red'), bpn_classify(:'bytes'::bytea, 1, 9, 'blue'),
       bpn_probability('shape', 'wide', 8, 2, 'red') > 0.9 AS sure,
       bpn_probability(:'bytes'::bytea, 'wide', 8, 2, 'red') = (bpn_probabilities('shape', 8, 2, 'red')->>'wide')::float8 AS agree;
SELECT bool_and(abs((SELECT sum(value::float8) FROM jsonb_each_text(bpn_probabilities('shape', s))) - 1) < 1e-12) AS add_up FROM shapes s;
SELECT bpn_classify('shape', NULL::shapes) IS NULL AS null_row, bpn_classify('shape', NULL::jsonb) IS NULL AS null_object,
       bpn_classify('shape', NULL, NULL, NULL) IS NOT NULL AS null_values;

-- The worker's confusion matrix is the one that predictions give. An unseen class is wrong.
CREATE VIEW with_circles AS TABLE shapes UNION ALL VALUES (5, 5, 'red', 'circle'), (1, 1, 'red', NULL);
SELECT count(*) AS differences FROM bpn_confusion('shape', 'TABLE with_circles') c
FULL JOIN (SELECT shape AS actual, bpn_classify('shape', s) AS predicted, count(*) FROM with_circles s WHERE shape IS NOT NULL GROUP BY 1, 2) p
USING (actual, predicted, count) WHERE c IS NULL OR p IS NULL;
SELECT m->'rows' AS rows, m->'accuracy' AS accuracy FROM bpn_evaluate('shape', $$SELECT 5 width, 5 height, 'red' colour, 'circle' shape$$) m;

SELECT member, layer, activation, array_dims(weights), array_dims(bias) FROM bpn_weights('shape') WHERE member <= 2;
SELECT member, min(epoch), count(*) = max(epoch) AS every_epoch, bool_and(validation_loss > 0 AND seconds > 0) AS measured
FROM bpn_history('shape') GROUP BY 1 ORDER BY 1;
SELECT layer, cardinality(bpn_activations('shape', layer, 8, 2, 'red')) FROM generate_series(-2, 2) layer;

-- Several targets, and an array of them.
SELECT bpn_train('two', 'SELECT x, 100 * x AS "Big", x > 0 AS positive FROM t', 'Big, POSITIVE',
                 options => '{"hidden": [16], "epochs": 40, "learning_rate": 0.02}')->>'task' AS task;
SELECT abs(o[1] - 50) < 5 AS own_units, abs(o[2] - 1) < 0.2 AS yes FROM bpn_outputs('two', 0.5) o;
SELECT jsonb_object_keys(bpn_evaluate('two', 'SELECT x, 100 * x AS "Big", x > 0 AS positive FROM t')->'per_target');
SELECT jsonb_object_keys(bpn_train('pair', 'SELECT x, ARRAY[x, -x] AS y FROM t', options => '{"hidden": [], "learning_rate": 0.05, "epochs": 20}')
                         ->'validation'->'per_target');

SELECT device, usable OR detail <> '' AS explained FROM bpn_devices() GROUP BY 1, 2 ORDER BY 1;
