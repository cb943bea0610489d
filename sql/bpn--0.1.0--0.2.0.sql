\echo Use "ALTER EXTENSION bpn UPDATE TO '0.2.0'" to load this file. \quit

-- What 0.2.0 adds to 0.1.0. CREATE EXTENSION runs bpn--0.1.0.sql and then this file.

ALTER FUNCTION bpn_activations(text, int, "any") SUPPORT bpn_prediction_support;
ALTER FUNCTION bpn_activations(bytea, int, "any") SUPPORT bpn_prediction_support;

CREATE FUNCTION bpn_thresholds(model text, query text)
RETURNS TABLE (threshold float8, flagged bigint, true_positives bigint, false_positives bigint,
               "precision" float8, recall float8, f1 float8, lift float8)
AS 'MODULE_PATHNAME' LANGUAGE C;
COMMENT ON FUNCTION bpn_thresholds(text, text) IS
    'What each threshold on the positive class''s probability would flag, on a query''s rows';

CREATE FUNCTION bpn_drift(model text, query text)
RETURNS TABLE (feature text, psi float8, missing float8, unseen float8, out_of_range float8,
               drifted boolean)
AS 'MODULE_PATHNAME' LANGUAGE C;
COMMENT ON FUNCTION bpn_drift(text, text) IS
    'How far each feature, and the prediction, is from the training rows on a query''s rows';

CREATE FUNCTION bpn_cross_validate(
    query text,
    target text DEFAULT NULL,
    task text DEFAULT NULL,
    options jsonb DEFAULT '{}',
    folds int DEFAULT 5)
RETURNS jsonb
AS 'MODULE_PATHNAME' LANGUAGE C;
COMMENT ON FUNCTION bpn_cross_validate(text, text, text, jsonb, int) IS
    'Judges each fold of a query''s rows by a model of the others, and stores nothing';

CREATE FUNCTION bpn_quantile(model text, level float8, VARIADIC features "any")
RETURNS float8
AS 'MODULE_PATHNAME' LANGUAGE C STABLE PARALLEL SAFE COST 100 SUPPORT bpn_prediction_support;
COMMENT ON FUNCTION bpn_quantile(text, float8, "any") IS
    'The value that the target stays below with the probability level';

CREATE FUNCTION bpn_quantile(model bytea, level float8, VARIADIC features "any")
RETURNS float8
AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE PARALLEL SAFE COST 100 SUPPORT bpn_prediction_support;
COMMENT ON FUNCTION bpn_quantile(bytea, float8, "any") IS
    'The value that the target stays below with the probability level';

CREATE FUNCTION bpn_forecast(
    query text,
    horizon int,
    time_column text DEFAULT NULL,
    target text DEFAULT NULL,
    series text DEFAULT NULL,
    options jsonb DEFAULT '{}')
RETURNS TABLE (series jsonb, at timestamptz, step int, forecast float8, low float8, high float8)
AS 'MODULE_PATHNAME' LANGUAGE C;
COMMENT ON FUNCTION bpn_forecast(text, int, text, text, text, jsonb) IS
    'Forecasts the next steps of each series in a query''s rows, and stores nothing';

CREATE FUNCTION bpn_backtest(
    query text,
    horizon int,
    time_column text DEFAULT NULL,
    target text DEFAULT NULL,
    series text DEFAULT NULL,
    options jsonb DEFAULT '{}')
RETURNS jsonb
AS 'MODULE_PATHNAME' LANGUAGE C;
COMMENT ON FUNCTION bpn_backtest(text, int, text, text, text, jsonb) IS
    'Forecasts the last few horizons, each from its own past, and measures the errors';
