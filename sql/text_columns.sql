-- Text that holds numbers or dates, and categories that are written in more than one way.
CREATE SCHEMA text_columns;
SET search_path = text_columns, public;
SET bpn.progress_interval = 0;
\set quick '{"hidden": [16], "epochs": 30, "learning_rate": 0.02, "ensemble": 1}'
\set untrained '{"hidden": [], "epochs": 0, "ensemble": 1, "validation": 0}'

CREATE TABLE t AS
SELECT i, day, amount, i % 7 AS small, timestamptz '2024-01-01 00:00+00' + i * interval '7 hours 1.5 seconds' AS seen,
       round(3 * (extract(isodow FROM day) > 5)::int + coalesce(amount, 9000) / 1000 + i % 7 * 0.1, 3) AS y
FROM (SELECT i, date '2023-01-01' + abs(hashint4(i)) % 700 AS day,
             CASE WHEN i % 20 > 0 THEN abs(hashint4(-i)) % 500000 / 100.0 END::numeric(6, 2) AS amount
      FROM generate_series(1, 600) i) q;
SET DateStyle = ISO;
CREATE TABLE written AS SELECT i, day::text, coalesce(amount::text, 'NA') AS amount, small::char(3), seen::varchar, y::text FROM t;

-- It is the model of the typed table, and is read the same in every form.
SELECT bpn_train('typed', 'SELECT day, amount, small, seen, y FROM t', options => :'quick') -> 'task' AS task;
SELECT bpn_train('m', 'SELECT day, amount, small, seen, y FROM written', options => :'quick') -> 'task' AS task;
SELECT summary -> 'features' AS features, summary -> 'left_out' AS left_out, summary -> 'read_as' AS read_as FROM bpn_models WHERE name = 'm' \gx
SELECT count(*) FILTER (WHERE bpn_activations('m', 0, w) = bpn_activations('typed', 0, t)) AS same_inputs,
       count(*) FILTER (WHERE bpn_predict('m', w) = ALL (ARRAY[
           bpn_predict('m', w.day, w.amount, w.small, w.seen), bpn_predict('m', to_jsonb(w)), bpn_predict('m', to_json(w)),
           bpn_predict('m', t), bpn_predict('m', to_jsonb(t)), bpn_predict('m', t.day, t.amount, t.small, t.seen)])) AS same_answers
FROM t JOIN written w USING (i);
SELECT bpn_evaluate('m', 'TABLE written') = bpn_evaluate('m', 'TABLE t') AS same_metrics,
       (bpn_evaluate('m', 'TABLE written') ->> 'r2')::float8 > 0.95 AS learned;

-- Whatever a program could pass to such a column as a category still gives an answer.
SELECT bpn_predict('m', 'soon', '$5', ' 3 ', '') = bpn_predict('m', NULL, NULL, 3, NULL) AS other_text_is_missing;
SELECT bpn_evaluate('m', $$SELECT day, '$' || amount AS amount, small, seen, y FROM written$$) -> 'rows' AS rows;
-- A column that differs in nearly every row, as "seen" does, is optional.
SELECT bpn_predict('m', '{"day": "2023-05-06", "amount": null, "small": "3"}') = ALL (ARRAY[
           bpn_predict('m', '2023-05-06', NULL, '3', NULL), bpn_predict('m', r), bpn_predict('m', '2023-05-06', NULL, '3', 0)]) AS absent_is_missing
FROM (SELECT '2023-05-06' AS day, NULL AS amount, '3' AS small) r;
SELECT bpn_evaluate('m', 'SELECT day, amount, small, y FROM written') -> 'rows' AS rows;
SELECT bpn_predict('m', '{"day": "2023-05-06", "amount": null}');
SELECT bpn_predict('m', '2023-05-06', NULL, current_date, NULL);
SELECT bpn_predict('m', 1, 2);
-- If there is no other feature, a misspelt name would give every row one answer, so there is a notice.
SELECT bpn_train('lone', 'SELECT seen, i * 0.5 AS y FROM written', options => :'untrained') IS NOT NULL;
SELECT count(bpn_predict('lone', r)), count(bpn_predict('lone', to_jsonb(r))), count(bpn_predict('lone', '{}')) FROM (SELECT seen AS sen FROM written) r;
SELECT count(bpn_predict('lone', r)), count(bpn_predict('lone', to_jsonb(r))) FROM (SELECT seen AS "Seen" FROM written) r;

-- The few other values are categories, and belong to their column in every report.
CREATE TABLE sizes AS
SELECT i % 3 AS a, size, i / 10 % 2 AS b, CASE size WHEN 'none' THEN -10 WHEN 'Lots' THEN 30 ELSE coalesce(size::float8, 20) END AS y
FROM (SELECT i, CASE i % 10 WHEN 0 THEN 'none' WHEN 1 THEN 'Lots' WHEN 2 THEN NULL ELSE (i % 11)::text END AS size FROM generate_series(1, 600) i) q;
SET client_min_messages = warning;
SELECT bpn_train('sizes', 'TABLE sizes', options => :'quick'::jsonb || '{"epochs": 100}') IS NOT NULL;
SELECT size, round(bpn_predict('sizes', 1, size, 1)) + 0 AS y, bpn_predict('sizes', 1, size, 1) = bpn_predict('sizes', ARRAY[1, 1], size) AS beside_an_array
FROM unnest(ARRAY['none', 'Lots', 'LOTS ', NULL, '4', '4.0', '04', '+4e0']) size;
SELECT feature, value, abs(contribution - (bpn_predict('sizes', 1, 'Lots', 1) - bpn_predict('sizes', 1, '5', 1))) < 0.5 AS against_the_median
FROM bpn_explain('sizes', 1, 'Lots', 1) ORDER BY 1;
SELECT feature, abs(importance / (SELECT 2 * var_pop(y) FROM sizes) - 1) < 0.15 AS is_all_there_is FROM bpn_importance('sizes', 'TABLE sizes') ORDER BY 1;
SELECT feature, round(missing::numeric, 2) AS missing, round(unseen::numeric, 2) AS unseen, drifted
FROM bpn_drift('sizes', $$SELECT a, replace(size, 'none', 'nil') AS size, b FROM sizes$$) WHERE feature IS NOT NULL;
SELECT substring(bpn_report('sizes', 'TABLE sizes') from '<dt>Features</dt><dd>(.*?)</dd>') AS features;
SELECT bpn_train('warm', 'TABLE sizes', options => '{"warm_start": "sizes", "epochs": 0}') IS NOT NULL;
SELECT bool_and(bpn_predict('warm', s) = bpn_predict('sizes', s)) AS same FROM sizes s;
SELECT (bpn_cross_validate('SELECT size, y::text FROM sizes', task => 'regression', options => :'quick', folds => 2) #>> '{mean,r2}')::float8 > 0.95 AS learned;
SELECT bpn_export_onnx('sizes');
SELECT bpn_export_onnx('m');

-- What a column is read as. Without a type, it is categories.
CREATE FUNCTION read_as(expression text, options jsonb = '{}', rows int = 400) RETURNS text AS $$
    SELECT bpn_train('one', format('SELECT i %% 2 AS other, %s AS x, i %% 3 * 0.5 AS y FROM generate_series(1, %s) i', expression, rows),
                     options => '{"hidden": [], "epochs": 0, "ensemble": 1, "validation": 0}' || options);
    SELECT summary #>> '{read_as,x}' FROM bpn_models WHERE name = 'one' AND active;
$$ LANGUAGE sql;
SELECT expression, read_as(expression) FROM unnest(ARRAY[
    $$(i % 2)::text$$, $$'-' || i || '.5e-3'$$, $$CASE WHEN i > 380 THEN i::text ELSE '' END$$, $$CASE WHEN i % 40 = 0 THEN 'typo ' || i ELSE i::text END$$,
    $$CASE WHEN i % 4 = 0 THEN 'word ' || i ELSE i::text END$$, $$(ARRAY['1', '2', 'A', 'B'])[1 + i % 4]$$, $$to_char(i % 50 * 997, 'FM00000')$$,
    $$CASE i WHEN 1 THEN '07' ELSE i::text END$$, $$CASE i WHEN 1 THEN '02134' ELSE (10000 + i)::text END$$, $$to_char(i / 7.0, 'FM000.00')$$,
    $$(9007199254740992 + i % 9)::text$$, $$'0x' || i % 9$$, $$'1.2.' || i % 9$$, $$'2024-02-' || 10 + i % 19 || 'T08:30'$$,
    $$CASE WHEN i % 3 = 0 THEN '0' ELSE (date '2024-01-01' + i)::text END$$]) expression;
SELECT read_as('(i % 9)::text', '{"categorical": ["x"]}') AS listed, read_as('(i % 9)::text', '{"encoding": "standard"}') AS standard;

-- Other spellings get a cast, which gives back the value.
CREATE FUNCTION try_cast(spelling text, value text, OUT message text, OUT right_rows bigint) AS $$
DECLARE
    hint text;
BEGIN
    PERFORM bpn_train('one', format('SELECT small, %s AS "The y" FROM t', spelling), task => 'regression');
EXCEPTION WHEN datatype_mismatch THEN
    GET STACKED DIAGNOSTICS message = MESSAGE_TEXT, hint = PG_EXCEPTION_HINT;
    EXECUTE format('SELECT count(*) FROM (SELECT *, %s AS "The y" FROM t) q WHERE %s IS NOT DISTINCT FROM %s',
                   spelling, (regexp_match(hint, '^Cast it: (.*?)\. If'))[1], value) INTO right_rows;
END $$ LANGUAGE plpgsql;
SELECT c.* FROM (VALUES
    ($$coalesce(to_char(amount - 900, 'FM"$"9,990.00'), 'N.A.')$$, 'amount - 900'), ($$translate(to_char(amount, 'FM9,990.00'), ',.', '.,') || ' €'$$, 'amount'),
    ($$y || '%'$$, 'y'), ($$to_char(i * 2, 'FM9,990')$$, 'i * 2'), ($$to_char(day, 'MM/DD/YYYY')$$, 'day'), ($$to_char(day, 'DD.MM.YYYY')$$, 'day'),
    ($$to_char(day, 'Mon FMDD, YYYY')$$, 'day'), ($$CASE WHEN amount > 0 THEN to_char(day, 'DD-MON-YYYY') ELSE 'NA' END$$, 'CASE WHEN amount > 0 THEN day END'),
    ($$to_char(day + time '15:04', 'FMDD FMMonth YYYY HH12:MI PM')$$, $$day + time '15:04'$$), ($$day || ' 15:04:00 UTC'$$, $$day + time '15:04'$$),
    ($$translate(to_char(amount + 1000, 'FM9,990.00'), ',.', U&'\202F,') || U&'\00A0€'$$, 'amount + 1000'),
    ($$to_char(abs(amount - 900), CASE WHEN amount < 900 THEN 'FM"($"9,990.00")"' ELSE 'FM"$"9,990.00' END)$$, 'amount - 900'),
    ($$to_char(amount - 900, 'FM9,990.00MI')$$, 'amount - 900'), ($$translate(to_char(amount - 900, 'FM9990.00'), '-.', U&'\2212,')$$, 'amount - 900'),
    ($$to_char(day, 'DD.MM.YY')$$, 'day'), ($$to_char(day, 'MM-DD-YY')$$, 'day'),
    ($$to_char(day + time '15:04', 'YYYY/MM/DD HH24:MI')$$, $$day + time '15:04'$$)) v(spelling, value), try_cast(spelling, value) c;
RESET client_min_messages;
SELECT read_as($$'$' || i % 7 || ',234.50'$$), read_as($$i % 7 || ',9'$$), read_as($$'03/0' || 1 + i % 7 || '/2024'$$);
-- A point is a decimal point, with a notice only where it looks like a separator of thousands.
SELECT read_as($$translate(to_char(i * 10, 'FM9,990'), ',', '.')$$) AS thousands;
SELECT substring(replace(x, '.', '') from '-?[0-9]+')::numeric FROM unnest('{950, -1.400, NA}'::text[]) x;
SELECT read_as($$to_char(1 + i / 100.0, 'FM0.000')$$) AS padded, read_as($$trim_scale(1 + i / 8.0)::text$$) AS trimmed;
-- So do other types.
SELECT bpn_train('one', $$SELECT jsonb_build_object('a', i % 30)::text AS doc, ARRAY[i % 30, 1]::text AS list, make_time(8, i % 30, 0)::text AS clock,
                                 '[' || i % 30 || '] says' AS note, y FROM t$$, options => :'untrained') IS NOT NULL;

-- Targets.
SELECT bpn_train('names', $$SELECT i % 2 AS x, 'person ' || i AS name FROM t$$, options => :'untrained') IS NOT NULL;
SELECT s -> 'task' AS task, s -> 'rows' AS rows, s -> 'skipped_rows' AS skipped
FROM bpn_train('a', 'SELECT small, amount FROM written', options => :'untrained'::jsonb || '{"categorical": ["small"]}') s;
SELECT bpn_train('b', $$SELECT small, y || '%' AS rate FROM t$$);
SELECT jsonb_array_length(bpn_train('b', $$SELECT small, i % 99 || '%' AS rate FROM t$$, task => 'classification', options => :'untrained') -> 'classes') AS classes;
SELECT jsonb_array_length(bpn_train('c', 'SELECT small, (i % 30)::text AS grade FROM t', options => :'untrained') -> 'classes') AS classes;
SELECT bpn_train('d', $$SELECT small, to_char(i % 99, 'FM000') AS code FROM t$$, options => :'untrained') -> 'task' AS task;
SET client_min_messages = warning;
SELECT bpn_train('e', 'SELECT i % 2 AS x, i::text AS y FROM generate_series(1, 70000) i', options => :'untrained') -> 'rows' AS more_than_can_be_classes;
SELECT bpn_train('e', $$SELECT i % 2 AS x, 'class ' || i AS y FROM generate_series(1, 70000) i$$);
-- A row that one target skips leaves nothing behind for the next.
SELECT bpn_train('f', $$SELECT i % 2 AS x, CASE WHEN i % 10 = 1 THEN 'NA' ELSE i::text END AS y, CASE WHEN i % 10 > 0 THEN i::text END AS z
                       FROM generate_series(1, 100) i$$, 'y, z', options => :'untrained') -> 'rows' AS rows;

-- A category that has no label takes the only one that is written like it.
CREATE TABLE plans AS SELECT plan, flag, code, 100 * (plan = 'Gold')::int + 10 * (flag = 'True')::int + code::int AS y
FROM (SELECT (ARRAY['Gold', 'Basic', 'Café'])[1 + i % 3] plan, (ARRAY['True', 'False'])[1 + i % 2] flag, (i % 5)::text code FROM generate_series(1, 300) i) q;
SELECT bpn_train('plans', 'TABLE plans', options => :'quick'::jsonb || '{"categorical": ["code"], "epochs": 100}') IS NOT NULL;
SELECT change, round(bpn_predict('plans', '{"plan": "Gold", "flag": "True", "code": "4"}' || change::jsonb)) AS y FROM unnest(ARRAY[
    '{}', '{"plan": "gold"}', '{"plan": "\tGold\u00a0"}', '{"flag": true}', '{"flag": false}', '{"code": 4}', '{"code": 4.0}',
    '{"plan": "Caf\u00e9"}', '{"plan": "CAFE\u0301"}']) change;
SELECT bpn_evaluate('plans', 'SELECT lower(plan) AS plan, flag, code, y FROM plans') = bpn_evaluate('plans', 'TABLE plans') AS same;
SELECT bpn_train('flags', $$SELECT (ARRAY['f', 't'])[1 + i % 2] AS dumped, (ARRAY['No', 'Y', 'Yes'])[1 + i % 3] AS asked, i * 0.5 AS y
                           FROM generate_series(1, 60) i$$, options => :'untrained') IS NOT NULL;
SELECT x, bpn_activations('flags', 0, jsonb_build_object('dumped', x, 'asked', x)) FROM unnest('{false, true}'::boolean[]) x;
CREATE VIEW twins AS SELECT (ARRAY['1.1', 'Gold', 'Straße', 'gold'])[1 + i % 4] AS x, i % 4 * 0.5 AS y FROM generate_series(1, 40) i;
SELECT bpn_train('loose', 'TABLE twins', options => :'untrained') IS NOT NULL,
       bpn_train('exact', 'TABLE twins', options => :'untrained'::jsonb || '{"encoding": "standard"}') IS NOT NULL;
SELECT x, bpn_activations('loose', 0, x) AS loose, bpn_activations('exact', 0, x) AS exact FROM unnest(ARRAY['gold', 'GOLD', 'STRASSE', '1.10', 'Stra sse']) x;
-- Format 1 has no way to say so, and a model that is in it has the answers that it always had.
SELECT name, get_byte(model, 4) AS format FROM bpn_models WHERE name IN ('loose', 'exact') ORDER BY 1;

-- One error names every column that cannot be read.
SELECT bpn_train('g', $$SELECT i, point(i, i) AS "it's", small, inet '10.0.0.1' AS address, y FROM t$$, options => '{"ignore": ["i"]}');
