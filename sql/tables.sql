-- Tables as they are, and what the user is told about them.
CREATE SCHEMA tables;
SET search_path = tables, public;
SET bpn.progress_interval = 0;
\set quick '{"hidden": [16], "epochs": 30, "learning_rate": 0.02, "ensemble": 2}'

CREATE TABLE people (
    id serial, code int PRIMARY KEY, token uuid, name text, country text, nothing int, never real[], same int, price text,
    age int, double_age int GENERATED ALWAYS AS (2 * age) STORED, rating int);
INSERT INTO people (code, token, name, country, same, price, age, rating)
SELECT i, md5(i::text)::uuid, 'person ' || md5(i::text), 'NO', 1, i % 20 || '.5', i % 50, nullif(i % 50 / 10, 4) FROM generate_series(1, 500) i;
SELECT s->'rows' AS rows, s->'skipped_rows' AS skipped FROM bpn_train('people', 'SELECT * FROM people;', options => :'quick') s;
SELECT * FROM jsonb_each_text((SELECT summary->'left_out' FROM bpn_models));
-- What was left out keeps its position, and is optional by name.
SELECT bpn_predict('people', 1, 1, NULL, NULL, NULL, NULL, NULL, NULL, '1.5', 21, 42)
     = bpn_predict('people', '{"id": 1, "code": 1, "price": "1.5", "age": 21, "double_age": 42}') AS same;
SELECT bpn_train('noise', 'SELECT i % 7 AS x, hashint4(i)::float8 AS y FROM generate_series(1, 2000) i', options => :'quick') IS NOT NULL;

-- NULLs and categories that training never met give an ordinary answer.
CREATE TABLE line AS SELECT i / 1000.0 AS x, 'k' || i % 3 AS kind, 3 * i / 1000.0 + 1 AS y FROM generate_series(0, 1000) i;
SELECT bpn_train('line', 'TABLE line') IS NOT NULL;
SELECT abs(bpn_predict('line', NULL, 'k1') - 2.5) < 0.1 AS null_is_typical, abs(bpn_predict('line', 0.2, 'new') - 1.6) < 0.1 AS unseen,
       bpn_predict('line', 0.2, 'new') = bpn_predict('line', 0.2, NULL) AS one_slot;
SELECT x, abs(bpn_predict('line', x, 'k1') - (3 * x + 1)) < 0.12 AS trend_goes_on FROM unnest('{-0.15, 1.15}'::float8[]) x;
SELECT bool_and(bpn_predict('line', l) = (SELECT bpn_predict('line', l.x, l.kind))) AS alone_as_among_others FROM line l WHERE x < 0.05;

-- An array's length may show only after several buffers of rows.
SELECT (bpn_train('late', 'SELECT i % 10 AS x, CASE WHEN i > 60000 THEN ARRAY[i % 2, 1] END AS a, i % 10 + 20.0 * (i > 60000 AND i % 2 = 1)::int AS y
                           FROM generate_series(1, 70000) i', options => :'quick'::jsonb || '{"epochs": 2}')->'validation'->>'r2')::float8 > 0.95 AS learned;

-- Among very many categories the frequent ones are kept, even if they come last.
SELECT bpn_train('many', $$SELECT repeat('x', 200) || i AS c, 0.0 AS y FROM generate_series(1, 100000) i
                           UNION ALL SELECT 'common ' || i % 3, i % 3 + 1 FROM generate_series(1, 6000) i$$,
                 options => :'quick'::jsonb || '{"epochs": 3, "categorical": ["c"]}') IS NOT NULL;
SELECT c, round(bpn_predict('many', c)) + 0 AS y FROM unnest(ARRAY['common 0', 'common 1', 'common 2', 'other']) c;
SELECT summary->'inputs' AS inputs FROM bpn_models WHERE name = 'many';

-- Sorted, lopsided and tiny tables, with no options.
SELECT (bpn_train('sorted', 'SELECT i AS x, i > 500 AS y FROM generate_series(1, 1000) i')->'validation'->>'accuracy')::float8 > 0.97 AS sorted_by_label;
CREATE TABLE rare AS SELECT i % 13 AS noise, CASE WHEN i <= 5 THEN 20 + i ELSE i % 10 END AS x, i <= 5 AS y FROM generate_series(1, 1000) i;
SELECT (bpn_train('rare', 'TABLE rare')->'validation'->>'roc_auc')::float8 > 0.99 AS five_in_1000;
SELECT bpn_evaluate('rare', 'TABLE rare')->'recall' AS recall;
SELECT bpn_train('lonely', $$SELECT i % 2 AS x, 'c' || i % 2 AS y FROM generate_series(1, 99) i UNION ALL SELECT 9, 'alone'$$)->'classes' AS classes;
SELECT bpn_classify('lonely', 0), bpn_classify('lonely', 9);
SELECT bpn_train('twenty', 'SELECT i AS x, 2.0 * i + 5 AS y FROM generate_series(1, 20) i') IS NOT NULL;
SELECT (bpn_evaluate('twenty', 'SELECT i + 0.5 AS x, 2.0 * i + 6 AS y FROM generate_series(1, 19) i')->>'r2')::float8 > 0.98 AS twenty_rows;

-- Any kind of relation.
CREATE SCHEMA "My Schema";
CREATE TABLE "My Schema"."08-x" AS SELECT i % 50 AS "Age", i % 50 > 20 AS "Is Old" FROM generate_series(1, 300) i;
CREATE VIEW a_view AS TABLE "My Schema"."08-x";
CREATE MATERIALIZED VIEW a_materialized_view AS TABLE a_view;
CREATE TEMP TABLE a_temporary_table AS TABLE a_view;
CREATE TABLE a_partitioned_table ("Age" int, "Is Old" boolean) PARTITION BY LIST ("Is Old");
CREATE TABLE young PARTITION OF a_partitioned_table FOR VALUES IN (false);
CREATE TABLE old (dropped text, "Is Old" boolean, "Age" int);
ALTER TABLE old DROP dropped;
ALTER TABLE a_partitioned_table ATTACH PARTITION old FOR VALUES IN (true);
INSERT INTO a_partitioned_table TABLE a_view;
CREATE EXTENSION file_fdw SCHEMA tables;
CREATE SERVER programs FOREIGN DATA WRAPPER file_fdw;
CREATE FOREIGN TABLE a_foreign_table ("Age" int, "Is Old" boolean) SERVER programs
    OPTIONS (program 'seq 300 | awk ''{print $1 % 50 "," ($1 % 50 > 20)}''', format 'csv');
SELECT relation, s->'rows' AS rows, (s->'validation'->>'accuracy')::float8 > 0.9 AS learned
FROM unnest(ARRAY['"My Schema"."08-x"', 'a_view', 'a_materialized_view', 'a_temporary_table', 'a_partitioned_table', 'a_foreign_table']) relation,
     bpn_train('old', 'SELECT * FROM ' || relation, 'Is Old', options => :'quick') s;

-- NEW in a trigger, whose layout differs from one partition to the next.
CREATE FUNCTION check_age() RETURNS trigger AS $$
BEGIN
    RAISE NOTICE '% is old: %', NEW."Age", bpn_classify('old', NEW);
    RETURN NEW;
END $$ LANGUAGE plpgsql;
CREATE TRIGGER check_age BEFORE INSERT ON a_partitioned_table FOR EACH ROW EXECUTE FUNCTION check_age();
INSERT INTO a_partitioned_table VALUES (3, false), (45, true), (5, false);
