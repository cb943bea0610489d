-- The metrics of fixed models, against what scikit-learn 1.9.1 gives for the same predictions.
CREATE SCHEMA metrics;
SET search_path = metrics, public;
SET client_min_messages = warning;

-- x has nine values, so most scores are tied.
CREATE TABLE t AS
SELECT x, (i * 5 % 7 + i * 7 % 9 > 7)::int AS two, (i * i % 7 + i * 7 % 9 / 3) % 4 AS four,
       2 * x + i % 5 AS a, 100 * x - i % 11 AS b
FROM generate_series(1, 60) i, LATERAL (SELECT (i * 7 % 9 - 4) / 2.0 AS x) s;

CREATE FUNCTION fixed(target text, weights jsonb, bias jsonb, options jsonb = '{}') RETURNS jsonb AS $$
    SELECT bpn_train('m', 'SELECT x, ' || target || ' FROM t', target,
                     CASE WHEN target LIKE '%,%' THEN 'regression' ELSE 'classification' END,
                     options || '{"encoding": "none", "precision": "fp64", "epochs": 0}'
                     || jsonb_build_object('initial_weights', jsonb_build_array(jsonb_build_object('weights', weights, 'bias', bias))));
    SELECT bpn_evaluate('m', 'TABLE t');
$$ LANGUAGE sql;

CREATE FUNCTION compare(got jsonb, expected jsonb, OUT compared bigint, OUT wrong text[]) AS $$
    SELECT count(*), array_agg(key) FILTER (WHERE (abs((got->>key)::float8 / value::float8 - 1) < 1e-12) IS NOT TRUE)
    FROM jsonb_each_text(expected)
$$ LANGUAGE sql;

SELECT * FROM compare(fixed('two', '[[0], [1]]', '[0, -0.25]', '{"positive_class": 0}'),
    '{"rows": 60, "accuracy": 0.8166666666666667, "log_loss": 0.42954770101928536, "macro_f1":
      0.8153846153846154, "roc_auc": 0.899551066217733, "pr_auc": 0.9047441573724981,
      "precision": 0.84375, "recall": 0.8181818181818182}');
SELECT * FROM compare(fixed('two', '[[0], [1]]', '[0, -0.25]'),
    '{"rows": 60, "accuracy": 0.8166666666666667, "log_loss": 0.42954770101928536, "macro_f1":
      0.8153846153846154, "roc_auc": 0.899551066217733, "pr_auc": 0.8612787212561319,
      "precision": 0.7857142857142857, "recall": 0.8148148148148148}');

-- What is undefined is null.
SELECT m->'roc_auc' AS roc_auc, m->'pr_auc' AS pr_auc, m->'precision' AS precision, m->'recall' AS recall, m->'accuracy' AS accuracy
FROM bpn_evaluate('m', 'SELECT -1 AS x, 0 AS two') m;

-- One of the four classes is never predicted.
SELECT * FROM compare(fixed('four', '[[-1], [0], [1], [0]]', '[0, 0.3, 0, -5]'),
    '{"rows": 60, "accuracy": 0.35, "log_loss": 2.4558216074144497, "macro_f1": 0.2648764769065521}');
SELECT fixed('four', '[[-1], [0], [1], [0]]', '[0, 0.3, 0, -5]', '{"output_activation": "linear"}')->'log_loss' AS without_probabilities;

SELECT * FROM compare(fixed('a, b', '[[2], [90]]', '[1, 0]'),
    '{"rows": 60, "mse": 100.33333333333333, "rmse": 7.895724306772152, "mae": 6.666666666666667,
      "r2": 0.7929123410285253}');
SELECT bpn_evaluate('m', 'SELECT 1 AS x, 5 AS a, 86 AS b');
