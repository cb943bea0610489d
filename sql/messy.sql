-- Odd values that real tables have must not hide the signal in the others.
CREATE SCHEMA messy;
SET search_path = messy, public;
SET bpn.progress_interval = 0;

CREATE TABLE t AS SELECT i, (hashint4(i) & 65535) / 65536.0::float8 AS a, (hashint4(-i) & 65535) / 65536.0::float8 AS b FROM generate_series(1, 3000) i;

CREATE FUNCTION r2(query text, test text = NULL, options jsonb = '{}') RETURNS float8 AS $$
    SELECT bpn_train('m', query, options => '{"hidden": [32, 32], "ensemble": 2, "epochs": 20}' || options);
    SELECT (bpn_evaluate('m', coalesce(test, query))->>'r2')::float8;
$$ LANGUAGE sql;

SELECT sentinel, share, r2(format('SELECT CASE WHEN b < %2$s THEN %1$s ELSE a END AS x, CASE WHEN b < %2$s THEN 0 ELSE sin(6 * a) END AS y FROM t', sentinel, share)) > 0.995 AS learned
FROM (VALUES (-9999, 0.3), (99999999, 0.3), (99999999, 0.7)) v(sentinel, share);
SELECT r2('SELECT 10 ^ (12 * a) AS x, sin(12 * a) AS y FROM t') > 0.95 AS many_decades;
SELECT r2('SELECT a, b, CASE i WHEN 7 THEN 999999 ELSE 10 * a + 5 * b END AS y FROM t', 'SELECT a, b, 10 * a + 5 * b AS y FROM t') > 0.98 AS wild_target;

CREATE TABLE embeddings AS SELECT i, v, v[1] + v[2] AS y
FROM t, LATERAL (SELECT array_agg((hashint4(i * 64 + k) & 255) / 256.0 ORDER BY k)::float8[] AS v FROM generate_series(1, 64) k) e;
SELECT r2('SELECT CASE i WHEN 7 THEN array_fill(999999::float8, ARRAY[64]) ELSE v END AS v, y FROM embeddings', 'TABLE embeddings') > 0.95 AS wild_embedding;

SELECT r2($$SELECT 's' || i % 3000 AS store, 'r' || i % 97 AS region, (hashint4(i % 3000) % 100)::float8 AS y FROM generate_series(1, 24000) i$$,
          options => '{"hidden": [8], "ensemble": 1, "epochs": 4}') > 0.9 AS labels_are_shared_by_need;
SELECT r2('SELECT CASE WHEN b < 0.3 THEN md5(i::text) END AS coupon, (b < 0.3)::int::float8 AS y FROM t') > 0.98 AS unique_or_null;

-- However the shares round, a rare class is among the validation rows.
SET client_min_messages = warning;
SELECT n, bpn_train('rare', 'SELECT a, i <= 5 AS y FROM t WHERE i <= ' || n, options => jsonb_build_object('hidden', '[]'::jsonb, 'epochs', 1, 'ensemble', members))
          ->'validation'->>'roc_auc' IS NOT NULL AS held_out
FROM (VALUES (1000, 4), (1001, 4), (1002, 4), (1003, 4), (1004, 8)) v(n, members);

-- In a split by time, the epoch is chosen by the loss of the network that is stored.
SELECT r2('SELECT i, b, i / 1000.0 + b AS y FROM t WHERE i <= 2400', 'SELECT i, b, i / 1000.0 + b AS y FROM t WHERE i > 2400',
          '{"ensemble": 1, "validation_query": "SELECT i, b, i / 1000.0 + b AS y FROM t WHERE i > 2400"}') > 0.9 AS trend;
SELECT abs(2 * min(validation_loss) * (SELECT var_pop(i / 1000.0 + b) FROM t WHERE i <= 2400)
           - (SELECT (summary->'validation'->>'mse')::float8 FROM bpn_models WHERE name = 'm' AND active)) < 0.001 AS history_agrees
FROM bpn_history('m');

-- A warm start keeps the correction for class weights.
SELECT bpn_train('weighted', 'SELECT a, b < 0.05 AS y FROM t', options => '{"hidden": [], "epochs": 5, "class_weight": "balanced"}') IS NOT NULL;
SELECT bpn_train('warm', 'SELECT a, b < 0.05 AS y FROM t', options => '{"warm_start": "weighted", "epochs": 0}') IS NOT NULL;
SELECT bpn_probabilities('warm', 0.5) = bpn_probabilities('weighted', 0.5) AS same;

-- bpn_evaluate sees the version that its own statement has just trained.
WITH trained AS MATERIALIZED (SELECT bpn_train('m', 'SELECT a, -a AS y FROM t', activate => false, options => '{"hidden": [8], "epochs": 20}') AS s)
SELECT (bpn_evaluate('m@' || (s->>'version'), 'SELECT a, -a AS y FROM t')->>'r2')::float8 > 0.9 AS sees_it FROM trained;
