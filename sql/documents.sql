-- A json or jsonb column is read by its paths.
CREATE SCHEMA documents;
SET search_path = documents, public;
SET bpn.progress_interval = 0;
SET DateStyle = ISO;
\set quick '{"hidden": [16], "epochs": 30, "learning_rate": 0.02, "ensemble": 1}'
\set untrained '{"hidden": [], "epochs": 0, "ensemble": 1, "validation": 0}'

CREATE TABLE flat AS
SELECT i, i % 4 AS before, q.*, i % 5 AS after, coalesce(age, 90) / 10.0 + 3 * (city = 'Oslo')::int + 2 * paid::int + i % 5 * 0.1 AS y
FROM generate_series(1, 600) n(i), LATERAL (
    SELECT nullif(i % 61, 7) AS age, (ARRAY['Oslo', 'Rome', 'Lima'])[1 + i % 3] AS city, i % 7 < 3 AS paid,
           ARRAY[i % 11, i % 13] AS place, date '2024-01-01' + i % 97 AS since, ARRAY['a' || i % 2] AS tags) q;
CREATE TABLE t AS
SELECT i, before, jsonb_strip_nulls(jsonb_build_object(
           'age', age, 'home', jsonb_build_object('city', city, 'is.paid', paid, 'place', place), 'since', since, 'version', 1,
           'tags', tags, 'visits', array_fill(1, ARRAY[1 + i % 2]), 'key ' || i, 1)) AS doc, after, y
FROM flat;

SELECT bpn_train('m', 'SELECT before, doc, after, y FROM t', options => :'quick') IS NOT NULL;
SELECT summary -> 'features' AS features, summary -> 'paths' AS paths, summary -> 'read_as' AS read_as FROM bpn_models \gx
SET client_min_messages = warning;

-- Each path is what a column of its type would be, and every form gives one answer.
SELECT bpn_train('flat', 'SELECT before, age, city, paid, place, since, tags, after, y FROM flat', options => :'quick') IS NOT NULL;
SELECT count(*) FILTER (WHERE bpn_activations('m', 0, t) = bpn_activations('flat', 0, flat)) AS same_inputs,
       count(*) FILTER (WHERE bpn_predict('m', t) = ALL (ARRAY[
           bpn_predict('m', t.before, doc, t.after), bpn_predict('m', t.before, doc::json, t.after), bpn_predict('m', to_jsonb(t)),
           bpn_predict('m', ARRAY[t.before, t.after], doc)])) AS same_answers
FROM t JOIN flat USING (i);
SELECT abs((bpn_evaluate('m', 'SELECT before, doc::json, after, y FROM t') ->> 'mse')::float8 / avg((bpn_predict('m', t) - y) ^ 2) - 1) < 1e-12 AS evaluated_alike,
       avg((bpn_predict('m', t) - y) ^ 2) < 0.05 * var_pop(y) AS learned
FROM t;
SELECT bpn_predict('m', 1, NULL, 1) = ALL (ARRAY[
           bpn_predict('m', 1, '{}', 1), bpn_predict('m', 1, '[1]', 1), bpn_predict('m', 1, '{"age": null, "home": 3, "new": 1}', 1),
           bpn_predict('m', 1, '{"age": "old", "home": {"city": {}, "place": []}}', 1)]) AS absent_is_missing,
       bpn_predict('m', 1, '{"age": 30, "home": {"city": "Oslo"}}', 1) = bpn_predict('m', 1, '{"age": "30", "home": {"city": "OSLO"}}', 1) AS written_otherwise;
SELECT bpn_predict('m', 1, '{"home": {"place": [1, 2, 3]}}', 1);
SELECT bpn_predict('m', 1, 'text'::text, 1);
SELECT bpn_predict('m', '{"before": 1, "after": 1}');

SELECT feature FROM bpn_importance('m', 'TABLE t') LIMIT 3;
SELECT feature, value FROM t, bpn_explain('m', t) WHERE i = 6 ORDER BY feature COLLATE "C";
SELECT feature, missing FROM bpn_drift('m', $$SELECT before, doc - 'age' AS doc, after FROM t$$) WHERE drifted AND feature IS NOT NULL;
SELECT bpn_report('m', 'TABLE t') LIKE '%<th>doc.home.city</th>%' AS reported;
SELECT bpn_train('warm', 'TABLE t', options => '{"warm_start": "m", "epochs": 0, "validation_query": "TABLE t"}') IS NOT NULL;
SELECT bool_and(bpn_predict('warm', t) = bpn_predict('m', t)) AS same FROM t;
SELECT (bpn_cross_validate('SELECT doc::json, y::text FROM t', options => :'quick', folds => 2) #>> '{mean,r2}')::float8 > 0.9 AS learned;
SELECT bpn_export_onnx('m');

-- The options that list columns take paths too.
SELECT bpn_train('listed', 'SELECT doc, y FROM t', options => :'untrained'::jsonb ||
                 '{"ignore": ["doc.home"], "categorical": ["doc.age"], "tags": ["doc.visits"], "text": ["doc.since"]}') IS NOT NULL;
SELECT summary -> 'read_as' AS read_as, bpn_predict('listed', t) = bpn_predict('listed', doc - 'home') AS ignored FROM bpn_models, t WHERE name = 'listed' AND i = 1;
SELECT bpn_train('listed', 'SELECT doc, y FROM t', options => '{"ignore": ["doc.home.cty"]}');
SELECT bpn_train('listed', 'SELECT doc, y FROM t', options => '{"ignore": ["doc.home"], "text": ["doc.home.city"]}');
SELECT bpn_train('listed', 'SELECT before, y FROM t', options => '{"ignore": ["before.home"]}');
SELECT bpn_train('listed', 'TABLE t', options => '{"warm_start": "m", "ignore": ["doc.age"]}');

-- A tag without brackets is a list of one, and an odd array does not spoil its path.
CREATE VIEW lists AS
SELECT jsonb_build_object('tag', CASE WHEN i = 9 THEN '["t0", 1]' WHEN i % 4 = 0 THEN to_jsonb(ARRAY['t' || i % 3]) ELSE to_jsonb('t' || i % 3) END) AS doc, i % 3 * 0.5 AS y
FROM flat;
SELECT bpn_train('lists', 'TABLE lists', options => :'quick'::jsonb || '{"batch_size": 32}') IS NOT NULL;
SELECT (bpn_evaluate('lists', 'TABLE lists') ->> 'r2')::float8 > 0.99 AS learned, bpn_predict('lists', '{"tag": "t2"}') = bpn_predict('lists', '{"tag": ["t2"]}') AS same;

-- A path that has gone is not passed over in silence.
RESET client_min_messages;
SELECT bpn_evaluate('m', $$SELECT before, doc - 'home' - 'tags' AS doc, after, y FROM t$$) -> 'rows' AS rows;
SET client_min_messages = warning;

-- If it is the only feature, it can be passed as it is, even if it has a key of its own name.
CREATE VIEW nested AS SELECT jsonb_build_object('doc', i % 5, 'age', age) AS doc, 0 AS age, y FROM flat;
SELECT bpn_train('plain', 'SELECT doc, y FROM t', options => :'quick') IS NOT NULL, bpn_train('nested', 'SELECT doc, y FROM nested', options => :'quick') IS NOT NULL;
SELECT bool_and(bpn_predict('plain', t) = ALL (ARRAY[bpn_predict('plain', doc), bpn_predict('plain', to_jsonb(t))])) AS same FROM t;
SELECT bool_and(bpn_predict('nested', n) = ALL (ARRAY[bpn_predict('nested', doc), bpn_predict('nested', to_jsonb(n))])) AS same FROM nested n;
-- With none of the keys, every document would get one answer, so there is a notice.
RESET client_min_messages;
SELECT count(bpn_predict('plain', jsonb_build_object('Age', age))) AS misspelt FROM flat;
SELECT count(bpn_predict('plain', '{}')) AS empty, count(bpn_predict('plain', '{"age": null, "new": 1}')) AS sparse FROM flat;
SET client_min_messages = warning;

-- Odd documents, and the limits.
CREATE FUNCTION paths(expression text, rows int = 40, OUT count int, OUT first text, OUT read_as text, OUT left_out jsonb) AS $$
    SELECT bpn_train('one', format('SELECT i %% 2 AS other, (%s)::jsonb AS d, i %% 3 * 0.5 AS y FROM generate_series(1, %s) i', expression, rows),
                     options => '{"hidden": [], "epochs": 0, "ensemble": 1, "validation": 0}');
    SELECT jsonb_array_length(summary -> 'paths'), summary #>> '{paths,0}', summary -> 'read_as' ->> (summary #>> '{paths,0}'), summary -> 'left_out'
    FROM bpn_models WHERE name = 'one' AND active;
$$ LANGUAGE sql;
SELECT name, p.* FROM (VALUES
    ('no object', 'to_jsonb(i)'), ('NULL', 'NULL'), ('empty', $$'{}'$$), ('unique keys', 'jsonb_build_object(i, 1)'),
    ('an empty key', $$jsonb_build_object('', i)$$), ('a placeholder', $$CASE WHEN i % 4 > 0 THEN jsonb_build_object('a', i) ELSE '{"a": "NA"}' END$$),
    ('a value or an object', $$format(CASE WHEN i % 2 > 0 THEN '{"a": %s}' ELSE '{"a": {"b": %s}}' END, i)$$),
    ('objects in an array', $$format('{"a": [{"b": %s}]}', i)$$),
    ('16 deep', $$repeat('{"a":', 16) || i || repeat('}', 16)$$), ('17 deep', $$repeat('{"a":', 17) || i || repeat('}', 17)$$),
    ('1,200 keys', '(SELECT jsonb_object_agg(k, i) FROM generate_series(1, 1200) k WHERE k > 200 OR i > 5)')) v(name, expression), paths(expression) p;
-- Keys that never repeat do not crowd out one that first comes late.
SELECT * FROM paths($$CASE WHEN i > 19000 THEN jsonb_build_object('late', i) ELSE jsonb_build_object(repeat('k', 200) || i, 1) END$$, 20000);
-- Columns share the room for features.
SELECT bpn_train('three', $$SELECT d AS a, d::json AS b, d AS c, i * 0.5 AS y
                            FROM generate_series(1, 9) i, LATERAL (SELECT jsonb_object_agg(k, i) AS d FROM generate_series(1, 700) k) q$$,
                 options => :'untrained') IS NOT NULL;
SELECT left(path, 1) AS source, count(*) FROM bpn_models, jsonb_array_elements_text(summary -> 'paths') path WHERE name = 'three' GROUP BY 1 ORDER BY 1;
SELECT bpn_predict('three', '{"1": 2}', '{"1": 9}'::json, NULL) = bpn_predict('three', '{"a": {"1": 2}, "b": {"1": 9}, "c": null}') AS same;
SELECT bpn_train('one', 'SELECT doc, y FROM t', options => '{"encoding": "none"}');
