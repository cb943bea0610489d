\echo Use "CREATE EXTENSION bpn" to load this file. \quit

-- Training, and the models in a schema's table bpn_models

CREATE FUNCTION bpn_train(
    model text,
    query text,
    target text DEFAULT NULL,
    task text DEFAULT NULL,
    options jsonb DEFAULT '{}',
    activate boolean DEFAULT true)
RETURNS jsonb
AS 'MODULE_PATHNAME' LANGUAGE C;
COMMENT ON FUNCTION bpn_train(text, text, text, text, jsonb, boolean) IS
    'Trains a model on a query''s rows, stores it as the next version, and returns its summary';

CREATE FUNCTION bpn_import(model text, data bytea, activate boolean DEFAULT true)
RETURNS jsonb
AS 'MODULE_PATHNAME' LANGUAGE C;
COMMENT ON FUNCTION bpn_import(text, bytea, boolean) IS
    'Checks the bytes of a model and stores them as the next version';

CREATE FUNCTION bpn_activate(model text, version int)
RETURNS void
AS 'MODULE_PATHNAME' LANGUAGE C;
COMMENT ON FUNCTION bpn_activate(text, int) IS
    'Makes a version the one that the bare name means';

CREATE FUNCTION bpn_drop(model text, if_exists boolean DEFAULT false)
RETURNS void
AS 'MODULE_PATHNAME' LANGUAGE C;
COMMENT ON FUNCTION bpn_drop(text, boolean) IS
    'Drops every version of a model, or the one named as name@version';

-- Predictions. Each function that takes a model's name has a twin that takes its bytes.

CREATE FUNCTION bpn_prediction_support(internal)
RETURNS internal
AS 'MODULE_PATHNAME' LANGUAGE C STRICT;
COMMENT ON FUNCTION bpn_prediction_support(internal) IS
    'Planner support for the prediction functions';

CREATE FUNCTION bpn_predict(model text, VARIADIC features "any")
RETURNS float8
AS 'MODULE_PATHNAME' LANGUAGE C STABLE PARALLEL SAFE COST 100 SUPPORT bpn_prediction_support;
COMMENT ON FUNCTION bpn_predict(text, "any") IS
    'The regression value, or a numeric or boolean class as a number';

CREATE FUNCTION bpn_predict(model bytea, VARIADIC features "any")
RETURNS float8
AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE PARALLEL SAFE COST 100 SUPPORT bpn_prediction_support;
COMMENT ON FUNCTION bpn_predict(bytea, "any") IS
    'The regression value, or a numeric or boolean class as a number';

CREATE FUNCTION bpn_classify(model text, VARIADIC features "any")
RETURNS text
AS 'MODULE_PATHNAME' LANGUAGE C STABLE PARALLEL SAFE COST 100 SUPPORT bpn_prediction_support;
COMMENT ON FUNCTION bpn_classify(text, "any") IS
    'The likeliest class';

CREATE FUNCTION bpn_classify(model bytea, VARIADIC features "any")
RETURNS text
AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE PARALLEL SAFE COST 100 SUPPORT bpn_prediction_support;
COMMENT ON FUNCTION bpn_classify(bytea, "any") IS
    'The likeliest class';

CREATE FUNCTION bpn_probability(model text, class text, VARIADIC features "any")
RETURNS float8
AS 'MODULE_PATHNAME' LANGUAGE C STABLE PARALLEL SAFE COST 100 SUPPORT bpn_prediction_support;
COMMENT ON FUNCTION bpn_probability(text, text, "any") IS
    'The probability of one class';

CREATE FUNCTION bpn_probability(model bytea, class text, VARIADIC features "any")
RETURNS float8
AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE PARALLEL SAFE COST 100 SUPPORT bpn_prediction_support;
COMMENT ON FUNCTION bpn_probability(bytea, text, "any") IS
    'The probability of one class';

CREATE FUNCTION bpn_probabilities(model text, VARIADIC features "any")
RETURNS jsonb
AS 'MODULE_PATHNAME' LANGUAGE C STABLE PARALLEL SAFE COST 100 SUPPORT bpn_prediction_support;
COMMENT ON FUNCTION bpn_probabilities(text, "any") IS
    'The probability of each class';

CREATE FUNCTION bpn_probabilities(model bytea, VARIADIC features "any")
RETURNS jsonb
AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE PARALLEL SAFE COST 100 SUPPORT bpn_prediction_support;
COMMENT ON FUNCTION bpn_probabilities(bytea, "any") IS
    'The probability of each class';

CREATE FUNCTION bpn_outputs(model text, VARIADIC features "any")
RETURNS float8[]
AS 'MODULE_PATHNAME' LANGUAGE C STABLE PARALLEL SAFE COST 100 SUPPORT bpn_prediction_support;
COMMENT ON FUNCTION bpn_outputs(text, "any") IS
    'Every target in its own units, or every class''s raw output';

CREATE FUNCTION bpn_outputs(model bytea, VARIADIC features "any")
RETURNS float8[]
AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE PARALLEL SAFE COST 100 SUPPORT bpn_prediction_support;
COMMENT ON FUNCTION bpn_outputs(bytea, "any") IS
    'Every target in its own units, or every class''s raw output';

CREATE FUNCTION bpn_activations(model text, layer int, VARIADIC features "any")
RETURNS real[]
AS 'MODULE_PATHNAME' LANGUAGE C STABLE PARALLEL SAFE COST 1000;
COMMENT ON FUNCTION bpn_activations(text, int, "any") IS
    'A layer''s values: 0 is the encoded input, -1 the last hidden layer';

CREATE FUNCTION bpn_activations(model bytea, layer int, VARIADIC features "any")
RETURNS real[]
AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE PARALLEL SAFE COST 1000;
COMMENT ON FUNCTION bpn_activations(bytea, int, "any") IS
    'A layer''s values: 0 is the encoded input, -1 the last hidden layer';

CREATE FUNCTION bpn_explain(model text, VARIADIC features "any")
RETURNS TABLE (feature text, value text, contribution float8)
AS 'MODULE_PATHNAME' LANGUAGE C STABLE PARALLEL SAFE COST 100000 ROWS 10;
COMMENT ON FUNCTION bpn_explain(text, "any") IS
    'What each feature adds to a prediction, counted from that of a typical row';

CREATE FUNCTION bpn_explain(model bytea, VARIADIC features "any")
RETURNS TABLE (feature text, value text, contribution float8)
AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE PARALLEL SAFE COST 100000 ROWS 10;
COMMENT ON FUNCTION bpn_explain(bytea, "any") IS
    'What each feature adds to a prediction, counted from that of a typical row';

-- Judging and inspecting a model

CREATE FUNCTION bpn_evaluate(model text, query text)
RETURNS jsonb
AS 'MODULE_PATHNAME' LANGUAGE C;
COMMENT ON FUNCTION bpn_evaluate(text, text) IS
    'A model''s metrics on a query''s rows';

CREATE FUNCTION bpn_confusion(model text, query text)
RETURNS TABLE (actual text, predicted text, count bigint)
AS 'MODULE_PATHNAME' LANGUAGE C;
COMMENT ON FUNCTION bpn_confusion(text, text) IS
    'How often each class is predicted as each, on a query''s rows';

CREATE FUNCTION bpn_importance(model text, query text)
RETURNS TABLE (feature text, importance float8)
AS 'MODULE_PATHNAME' LANGUAGE C;
COMMENT ON FUNCTION bpn_importance(text, text) IS
    'How much the loss on a query''s rows rises when each feature is shuffled';

CREATE FUNCTION bpn_history(model text)
RETURNS TABLE (member int, epoch int, train_loss float8, validation_loss float8, seconds float8)
AS 'MODULE_PATHNAME' LANGUAGE C STABLE PARALLEL SAFE;
COMMENT ON FUNCTION bpn_history(text) IS
    'The losses and duration of each epoch of training';

CREATE FUNCTION bpn_weights(model text)
RETURNS TABLE (member int, layer int, activation text, weights float8[], bias float8[])
AS 'MODULE_PATHNAME' LANGUAGE C STABLE PARALLEL SAFE;
COMMENT ON FUNCTION bpn_weights(text) IS
    'The weights, as [unit][input], and biases of each layer';

CREATE FUNCTION bpn_report(model text, query text DEFAULT NULL)
RETURNS text
AS 'MODULE_PATHNAME' LANGUAGE C;
COMMENT ON FUNCTION bpn_report(text, text) IS
    'One HTML page about a model and, with a query, how it does on those rows';

CREATE FUNCTION bpn_export_onnx(model text)
RETURNS bytea
AS 'MODULE_PATHNAME' LANGUAGE C STABLE PARALLEL SAFE;
COMMENT ON FUNCTION bpn_export_onnx(text) IS
    'The whole model as an ONNX file, with an input for each feature';

-- The worker

CREATE FUNCTION bpn_devices()
RETURNS TABLE (device text, name text, usable boolean, memory_total bigint, memory_used bigint,
    detail text)
AS 'MODULE_PATHNAME' LANGUAGE C;
COMMENT ON FUNCTION bpn_devices() IS
    'The CPU and each GPU, or why there is none';

CREATE FUNCTION bpn_job_list()
RETURNS TABLE (pid int, datid oid, usesysid oid, model text, phase text, device text, rows bigint,
    epoch int, epochs int, train_loss float8, validation_loss float8, seconds_left float8,
    started_at timestamptz)
AS 'MODULE_PATHNAME' LANGUAGE C;
COMMENT ON FUNCTION bpn_job_list() IS
    'The rows of the view bpn_jobs';

CREATE VIEW bpn_jobs AS
SELECT j.pid, j.model, j.phase, j.device, j.rows, j.epoch, j.epochs, j.train_loss,
       j.validation_loss, j.started_at, j.seconds_left, d.datname, r.rolname AS usename
FROM bpn_job_list() AS j
LEFT JOIN pg_catalog.pg_database AS d ON d.oid OPERATOR(pg_catalog.=) j.datid
LEFT JOIN pg_catalog.pg_roles AS r ON r.oid OPERATOR(pg_catalog.=) j.usesysid;
COMMENT ON VIEW bpn_jobs IS 'Each running or waiting job in the cluster';
GRANT SELECT ON bpn_jobs TO PUBLIC;
