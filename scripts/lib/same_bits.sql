-- The made-up rows and the trainings of scripts/same-bits. It must run on every release from 0.1.0.

CREATE TABLE made_up AS
SELECT i, a, b, c, kind, a * b + sin(3 * c) + i % 5 * 0.2 AS y,
       nullif(i % 17, 0) AS gappy, nullif(kind, 'kind 3') AS gappy_kind, i % 3 = 0 AS flag,
       date '2024-01-01' + i * 3 AS day, timestamptz '2024-01-01 00:00Z' + i * interval '317 minutes' AS moment,
       ARRAY[a, b * c, i % 4]::real[] AS list, 1 + i % 4 * 0.5 AS weight
FROM generate_series(1, 300) i,
     LATERAL (SELECT sin(i) AS a, cos(7 * i) AS b, sin(i * i) AS c, 'kind ' || i % 5 AS kind) r;

CREATE VIEW numbers AS SELECT a, b, c, kind, y FROM made_up;
CREATE VIEW shares AS SELECT a, b, c, a * b AS d, 1 / (1 + exp(-y)) AS y FROM made_up;
CREATE VIEW two_classes AS SELECT a, b, c, kind, y > 1 AS y FROM made_up;
CREATE VIEW many_classes AS SELECT a, b, c, kind, 'class ' || width_bucket(y, -0.5, 1.5, 3) AS y FROM made_up;
CREATE VIEW weighted AS SELECT a, b, weight, y > 1 AS y FROM made_up;
CREATE VIEW two_targets AS SELECT a, b, c, y, 100 * a - b AS z FROM made_up;
CREATE VIEW two_labels AS SELECT a, b, c, y > 1 AS y, a > b AS z FROM made_up;
CREATE VIEW mixed AS SELECT i % 7 AS code, i, gappy, gappy_kind, flag, day, moment, list, 1 AS constant, y FROM made_up;
CREATE VIEW wild AS SELECT a, b, c, CASE i WHEN 100 THEN 1e7 ELSE y END AS y FROM made_up;

-- A row takes 48 bytes on a device.
CREATE TABLE long AS
SELECT a, b, ARRAY[a, b, a, b, a, b, a, b]::real[] AS list, (a > 0)::int + 2 * (a * b > 0)::int || '' AS y
FROM generate_series(1, 60000) i, LATERAL (SELECT sin(i) AS a, cos(7 * i) AS b) r;

CREATE TABLE cases (
    name text PRIMARY KEY,
    source text,
    options jsonb,
    target text,
    fused boolean DEFAULT true,
    streams boolean DEFAULT false);

INSERT INTO cases VALUES
    ('default_regression', 'numbers', '{}'),
    ('default_two_classes', 'two_classes', '{}'),
    ('default_many_classes', 'many_classes', '{}'),
    ('classic', 'many_classes', '{"preset": "classic", "epochs": 10}'),
    ('classic_momentum', 'shares', '{"preset": "classic", "epochs": 10, "momentum": 0.5, "shuffle": true}'),
    ('warm_start', 'many_classes', '{"warm_start": "start", "epochs": 4}'),
    ('initial_weights', 'shares', '{"encoding": "none", "epochs": 4, "initial_weights": [
        {"weights": [[0.1, -0.2, 0.3, 0.4], [0.5, 0.6, -0.7, 0.8]], "bias": [0.1, 0.2]},
        {"weights": [[0.3, -0.4]], "bias": [0.5]}]}'),
    ('search_in_turns', 'two_classes',
     '{"epochs": 4, "ensemble": 2, "search": {"hidden": [[8], [16, 8]], "optimizer": ["adam", "sgd"]}}');

-- The rest change a small network's options.
CREATE FUNCTION small(options jsonb) RETURNS jsonb RETURN '{"hidden": [32, 16], "epochs": 6, "ensemble": 2}' || options;

INSERT INTO cases SELECT name, source, small(options::jsonb) FROM (VALUES
    ('loss_mse', 'many_classes', '{"loss": "mse", "output_activation": "sigmoid"}'),
    ('loss_cross_entropy', 'many_classes', '{"loss": "cross_entropy", "output_activation": "sigmoid"}'),
    ('loss_huber', 'numbers', '{"loss": "huber"}'),
    ('loss_tanh', 'shares', '{"loss": "tanh", "output_activation": "tanh"}'),
    ('activation_sigmoid_tanh', 'numbers', '{"activation": "sigmoid", "hidden": [16, {"units": 8, "activation": "tanh"}]}'),
    ('activation_gelu', 'two_classes', '{"activation": "gelu"}'),
    ('activation_silu_linear', 'numbers', '{"activation": "silu", "hidden": [16, {"units": 8, "activation": "linear"}]}'),
    ('linear_model', 'numbers', '{"hidden": [], "batch_size": "all", "validation": 0}'),
    ('optimizer_adam', 'numbers', '{"beta1": 0.8, "beta2": 0.99, "l2": 0.01, "schedule": "constant", "seed": 7}'),
    ('optimizer_sgd', 'numbers', '{"optimizer": "sgd", "schedule": "cosine", "weight_decay": 0.01}'),
    ('optimizer_rmsprop', 'two_classes', '{"optimizer": "rmsprop", "momentum": 0.5}'),
    ('patience', 'numbers', '{"epochs": 60, "patience": 2, "learning_rate": 0.05, "schedule": "constant"}'),
    ('encoding_standard', 'mixed', '{"encoding": "standard"}'),
    ('encoding_none', 'numbers', '{"encoding": "none"}'),
    ('precision_bf16', 'numbers', '{"precision": "bf16"}'),
    ('precision_tf32', 'numbers', '{"precision": "tf32"}'),
    ('precision_fp32', 'many_classes', '{"precision": "fp32"}'),
    ('precision_fp64', 'many_classes', '{"precision": "fp64"}'),
    ('window_layers', 'shares', '{"encoding": "standard", "hidden": [{"window": 2}, 12, {"window": 3, "activation": "tanh"}]}'),
    ('dropout', 'numbers', '{"dropout": 0.3}'),
    ('row_weights', 'weighted', '{"weight_column": "weight", "class_weight": {"true": 3}, "positive_class": false}'),
    ('class_weights', 'many_classes', '{"class_weight": "balanced"}'),
    ('column_types', 'mixed', '{"categorical": ["code"], "ignore": ["i"]}'),
    ('wild_target', 'wild', '{}'),
    ('search_side_by_side', 'numbers', '{"search": {"learning_rate": [0.001, 0.02], "dropout": [0, 0.2]}}'),
    ('validation_query', 'numbers', '{"validation_query": "SELECT 2 * a AS a, b, c, kind, y FROM made_up WHERE i > 250"}'),
    ('online_one_row', 'numbers', '{"optimizer": "sgd", "batch_size": 1, "hidden": [8], "precision": "fp32"}'),
    ('online_few_rows', 'two_classes', '{"batch_size": 8, "hidden": [8], "precision": "fp32"}')
) c(name, source, options);

INSERT INTO cases VALUES
    ('several_targets', 'two_targets', small('{}'), 'y, z', true, false),
    ('several_labels', 'two_labels', small('{"loss": "cross_entropy"}'), 'y, z', true, false),
    ('fused_on', 'many_classes', small('{}'), NULL, true, false),
    ('fused_off', 'many_classes', small('{}'), NULL, false, false),
    ('streaming', 'long', '{"hidden": [16], "ensemble": 1, "encoding": "standard", "batch_size": 128, "epochs": 2,
                            "validation": 0.1}', NULL, true, true);

-- Trains a case as the model m, and returns its summary.
CREATE FUNCTION train(c cases, device text) RETURNS jsonb LANGUAGE plpgsql AS $$
BEGIN
    PERFORM set_config('bpn.device', device, true), set_config('bpn.enable_fused', c.fused::text, true);
    IF c.options ? 'warm_start' THEN
        PERFORM bpn_train(c.options->>'warm_start', 'TABLE ' || c.source, c.target, options => small('{}'));
    END IF;
    PERFORM bpn_train('m', 'TABLE ' || c.source, c.target, options => c.options);
    RETURN (SELECT summary FROM bpn_models WHERE name = 'm' AND active);
END $$;

-- The memory, in kB, that holds a case's network and a fifth of its rows.
CREATE FUNCTION streaming_limit(name text, device text) RETURNS int
RETURN (SELECT floor(((s->'device_bytes')::bigint - 0.8 * 48 * (s->'rows')::bigint) / 1024)
        FROM cases c, train(c, device) s WHERE c.name = streaming_limit.name);

-- A line for each value in a JSON object, so that a later release may add keys.
CREATE FUNCTION leaves(document jsonb) RETURNS SETOF text LANGUAGE sql AS $$
    WITH RECURSIVE node(path, value) AS (
        SELECT '', document
        UNION ALL
        SELECT path || '.' || e.key, e.value
        FROM node, jsonb_each(CASE jsonb_typeof(value) WHEN 'object' THEN value END) e)
    SELECT path || ' ' || value::text FROM node WHERE jsonb_typeof(value) <> 'object' $$;

-- What is compared. The text of a float8 is exact, so equal digests mean equal bits.
CREATE FUNCTION results(case_name text, device text) RETURNS TABLE (part text, result text)
LANGUAGE plpgsql SET bpn.enable_batch = off SET extra_float_digits = 3 AS $$
DECLARE
    c cases := (SELECT cases FROM cases WHERE name = case_name);
    summary jsonb := train(c, device);
    some_rows text := format('SELECT * FROM %I LIMIT 300', c.source);
BEGIN
    ASSERT summary->>'device' = device, 'it trained on another device';
    ASSERT (summary->'streamed')::boolean = c.streams, 'only the streaming case should stream, and it must';
    RETURN QUERY
        SELECT 'path', summary->>'path'
        UNION ALL
        SELECT 'weights', md5(string_agg((member, layer, activation, weights, bias)::text, '' ORDER BY member, layer))
        FROM bpn_weights('m')
        UNION ALL
        SELECT 'history', md5(string_agg((member, epoch, train_loss, validation_loss)::text, '' ORDER BY member, epoch))
        FROM bpn_history('m')
        UNION ALL
        SELECT key, key || leaves(value) FROM jsonb_each(summary)
        WHERE key IN ('options', 'validation', 'baseline', 'classes', 'left_out', 'epochs', 'steps', 'stop_reason')
        UNION ALL
        SELECT 'trials', n || leaves(trial) FROM jsonb_array_elements(summary->'trials') WITH ORDINALITY t(trial, n)
        UNION ALL
        SELECT 'metrics', leaves(bpn_evaluate('m', some_rows));
    RETURN QUERY EXECUTE format(
        $q$SELECT 'predictions', md5(string_agg(bpn_outputs('m', r)::text, '')) FROM (%s) r$q$, some_rows);
    IF summary->>'task' = 'classification' THEN
        RETURN QUERY EXECUTE format(
            $q$SELECT 'probabilities', md5(string_agg(bpn_classify('m', r) || bpn_probabilities('m', r)::text, ''))
               FROM (%s) r$q$, some_rows);
    END IF;
END $$;
