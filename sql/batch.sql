-- The batch node: where the planner puts it, and that nothing but speed tells it is there.
CREATE SCHEMA batch;
SET search_path = batch, public;
SET client_min_messages = warning;
SET max_parallel_workers_per_gather = 0;

CREATE TABLE t AS
SELECT i AS id, sin(i)::real AS a, CASE WHEN i % 11 > 0 THEN cos(i * 7) END AS b, 'gone' AS gone,
       'kind ' || i % 3 AS kind, (sin(i) + i % 3)::float8 AS y, sin(i) > 0 AS yes
FROM generate_series(1, 20000) i;
ALTER TABLE t DROP gone, ADD PRIMARY KEY (id);
ANALYZE t;
SELECT bpn_train(name, format('SELECT a, b, kind, %s FROM t WHERE id <= 600', target),
                 options => more || '{"hidden": [8], "epochs": 10, "ensemble": 2}')->>'task' AS task
FROM (VALUES ('value', 'y', '{}'::jsonb), ('class', 'yes', '{"precision": "fp64"}')) v(name, target, more);

CREATE FUNCTION batch_nodes(query text) RETURNS SETOF jsonb LANGUAGE plpgsql AS $$
DECLARE
    plan jsonb;
BEGIN
    EXECUTE 'EXPLAIN (ANALYZE, FORMAT JSON) ' || query INTO plan;
    RETURN QUERY SELECT jsonb_path_query(plan, 'strict $.** ? (@."Custom Plan Provider" == "BpnPredict")');
END $$;

-- A query's rows, as fetched all at once.
CREATE FUNCTION rows_of(query text, batching boolean) RETURNS text[] LANGUAGE plpgsql AS $$
DECLARE
    result text[];
BEGIN
    PERFORM set_config('bpn.enable_batch', batching::text, true);
    EXECUTE 'CREATE TEMP TABLE fetched AS ' || query;
    SELECT array_agg(f::text) INTO result FROM fetched f;
    DROP TABLE fetched;
    RETURN result;
EXCEPTION WHEN OTHERS THEN
    RETURN ARRAY['ERROR: ' || SQLERRM];
END $$;

-- Whether the worker predicted on the session's device, and the rows are those without batching.
CREATE FUNCTION compare(query text, OUT nodes bigint, OUT runs bigint, OUT in_worker boolean,
                        OUT rows int, OUT same boolean) LANGUAGE plpgsql AS $$
DECLARE
    off text[] := rows_of(query, false);
    batched text[] := rows_of(query, true);
BEGIN
    SELECT count(*), sum((n->>'Model Runs per Row')::int),
           bool_and(n->>'Device' = current_setting('bpn.device') OR current_setting('bpn.device') = 'auto')
           AND sum((n->>'Blocks')::int) > 0 AND sum((n->>'Rows in Backend')::int) = 0
    INTO nodes, runs, in_worker FROM batch_nodes(query) n;
    rows := cardinality(batched);
    same := batched = off;
END $$;

EXPLAIN (COSTS OFF) SELECT id, bpn_predict('value', t) FROM t;
EXPLAIN (COSTS OFF, VERBOSE) SELECT kind, avg(bpn_probability('class', 't', t)) FROM t GROUP BY kind;
EXPLAIN (COSTS OFF) SELECT id FROM t ORDER BY bpn_predict('value', a, b, kind) DESC LIMIT 3;
EXPLAIN (COSTS OFF) SELECT id, bpn_predict('value', t) FROM t WHERE bpn_predict('value', t) > 1 AND a > 0;
EXPLAIN (COSTS OFF) SELECT id FROM t WHERE id % 2 = 0 AND bpn_classify('class', t) = 'true' AND bpn_predict('value', t) > 1;

CREATE TABLE parts (id int, a real, b float8, kind text) PARTITION BY RANGE (id);
CREATE TABLE part1 PARTITION OF parts FOR VALUES FROM (1) TO (6001);
CREATE TABLE part2 (kind text, b float8, id int, a real);
ALTER TABLE parts ATTACH PARTITION part2 FOR VALUES FROM (6001) TO (12001);
INSERT INTO parts SELECT id, a, b, kind FROM t WHERE id <= 12000;
ANALYZE parts;
CREATE VIEW shifted AS SELECT id, a + 1 AS a, b, kind FROM parts;

-- Batched
SELECT label, c.* FROM (VALUES
    ('select list', $$SELECT id, kind, bpn_predict('value', a, b, kind) FROM t$$),
    ('whole row', $$SELECT ctid AS place, bpn_predict('value', t) FROM t WHERE a > 0$$),
    ('one-time filter', $$SELECT bpn_predict('value', p) FROM part1 p WHERE now() IS NOT NULL$$),
    ('row of a subquery', $$SELECT bpn_predict('value', s) FROM (SELECT * FROM part1 OFFSET 0) s$$),
    ('row kept too', $$SELECT p, bpn_predict('value', p) FROM parts p$$),
    ('expressions', $$SELECT 1 + bpn_predict('value', a * 2, 0.5, upper(kind)) FROM part1$$),
    ('jsonb, or NULL', $$SELECT bpn_predict('value', CASE WHEN id % 7 > 0 THEN to_jsonb(p) END) FROM part1 p$$),
    ('outer join', $$SELECT bpn_predict('value', p) FROM t LEFT JOIN part2 p ON p.id = t.id$$),
    ('twin', $$SELECT bpn_predict((SELECT model FROM bpn_models WHERE name = 'value'), a, b, kind) FROM part1$$),
    ('one model, five calls', $$SELECT bpn_predict('class', p), bpn_classify('class', p),
        bpn_probability('class', 'f', p), bpn_probabilities('class', p), bpn_outputs('class', p) FROM part1 p$$),
    ('one model, twice', $$SELECT bpn_classify('class', p),
        bpn_probability((SELECT model FROM bpn_models WHERE name = 'class'), 't', p) FROM part1 p$$),
    ('two models', $$SELECT bpn_predict('value', p), bpn_classify('class', p) FROM part1 p$$),
    ('nested calls', $$SELECT bpn_probability('class', 't', bpn_predict('value', p), b, kind) FROM part1 p$$),
    ('condition of CASE', $$SELECT CASE WHEN bpn_probability('class', 't', p) > 0.5 THEN id END FROM part1 p$$),
    ('aggregates', $$SELECT avg(bpn_predict('value', t)), max(a), count(*) FILTER (WHERE bpn_classify('class', t) = 'true') FROM t$$),
    ('grouped by it', $$SELECT bpn_classify('class', t), avg(bpn_probability('class', 't', t)) FROM t GROUP BY 1 ORDER BY 1$$),
    ('grouped by a bucket', $$SELECT width_bucket(bpn_predict('value', id % 7, 1, kind), -9, 9, 9), count(*) FROM part1 GROUP BY 1 ORDER BY 1$$),
    ('ROLLUP', $$SELECT kind, avg(bpn_predict('value', p)) FROM part1 p GROUP BY ROLLUP (kind) ORDER BY 1$$),
    ('UNION ALL', $$SELECT id, bpn_predict('value', p) FROM part1 p UNION ALL SELECT 0, bpn_predict('class', p) FROM part2 p$$),
    ('HAVING', $$SELECT kind FROM t GROUP BY kind HAVING avg(bpn_predict('value', t)) > -100 ORDER BY 1$$),
    ('top rows', $$SELECT bpn_predict('value', t) p FROM t ORDER BY p DESC LIMIT 5$$),
    ('sorted by another', $$SELECT id, bpn_predict('value', p) FROM part1 p ORDER BY id DESC$$),
    ('index order', $$SELECT id, bpn_predict('value', t) FROM t WHERE id < 6000 ORDER BY id DESC$$),
    ('partitions', $$SELECT id, bpn_predict('value', p) FROM parts p$$),
    ('over partitions', $$SELECT avg(bpn_predict('value', p)) FROM parts p$$),
    ('view', $$SELECT avg(bpn_predict('value', s)) FROM shifted s$$),
    ('subquery', $$SELECT max(p) FROM (SELECT bpn_predict('value', t) p FROM t OFFSET 0) s$$),
    ('class of a subquery', $$SELECT c, count(*) FROM (SELECT bpn_classify('class', t) c FROM t OFFSET 0) s GROUP BY c ORDER BY c$$),
    ('rescans', $$SELECT (SELECT avg(bpn_predict(name, a + version * n, b, kind)) FROM part1)
        FROM bpn_models, generate_series(1, 2) n$$),
    ('wide rows', $$SELECT length(w), bpn_predict('value', a, b, kind) FROM
        (SELECT *, repeat('w', 2000 + id % 5) w FROM part1 OFFSET 0) s$$)
) v(label, query), compare(query) c;

-- Batched, though not every row has the call or is asked for. Which rows pass depends on the device.
SELECT label, c.nodes, c.runs, c.rows > 0 AS has_rows, c.same FROM (VALUES
    ('WHERE', $$SELECT count(*) FROM part1 p WHERE bpn_predict('value', p) > 0$$),
    ('WHERE, and shown', $$SELECT bpn_probabilities('class', p) FROM part1 p WHERE bpn_classify('class', p) = 'true'$$),
    ('WHERE, five times', $$SELECT count(*) FROM t WHERE bpn_predict('value', a + 1, b, kind) > -9
        AND bpn_predict('value', a + 2, b, kind) > -9 AND bpn_predict('value', a + 3, b, kind) > -9
        AND bpn_predict('value', a + 4, b, kind) > -9 AND bpn_predict('value', a + 5, b, kind) > 2$$),
    ('WHERE, after another', $$SELECT id FROM t WHERE id <> 5 AND bpn_predict('value', 1 / (id - 5), b, kind) > 0$$),
    ('WHERE, after a join', $$SELECT t.id FROM t JOIN part1 p USING (id) WHERE bpn_predict('value', t.a, p.b, p.kind) > 0$$),
    ('LIMIT', $$SELECT bpn_predict('value', 1 / (id - 7001), b, kind) FROM t LIMIT 7000$$),
    ('WHERE and LIMIT', $$SELECT id FROM t WHERE 1 / (id - 101) < 9 AND bpn_predict('value', t) > -99 LIMIT 100$$),
    ('CASE', $$SELECT CASE WHEN id <> 5 THEN bpn_predict('value', 1 / (id - 5), b, kind) END FROM part1$$),
    ('COALESCE', $$SELECT coalesce(a, bpn_predict('none', a)) FROM part1$$),
    ('OR', $$SELECT id > 0 OR bpn_predict('none', a) > 0 FROM part1$$),
    ('FILTER', $$SELECT sum(bpn_predict('value', 1 / (id - 5), b, kind)) FILTER (WHERE id <> 5) FROM part1$$),
    ('FOR UPDATE', $$SELECT bpn_predict('value', p) FROM part1 p FOR UPDATE$$),
    ('lag', $$SELECT lag(bpn_predict('value', 1 / (id - 6000), b, kind)) OVER (ORDER BY id) FROM part1$$),
    ('set of classes', $$SELECT bpn_probability('class', unnest(ARRAY['t', 'f']), p) FROM part1 p$$),
    ('class by row', $$SELECT bpn_probability('class', yes::text, t) FROM t$$),
    ('set of outputs', $$SELECT id, unnest(bpn_outputs('class', p)) FROM part1 p$$),
    ('layers', $$SELECT bpn_activations('value', -1, p) AS hidden, bpn_activations('class', 0, p) FROM part1 p$$),
    ('also outside, no rows', $$SELECT bpn_classify('class', 1, 1, 'kind 1'),
        max(bpn_classify('class', 1, 1, 'kind 1')) FROM part1 WHERE upper(kind) > 'z'$$),
    ('also outside, ROLLUP', $$SELECT kind, bpn_predict('value', 1, 1, kind),
        avg(bpn_predict('value', 1, 1, kind)) FROM part1 GROUP BY ROLLUP (kind) ORDER BY 1$$),
    ('also outside, by key', $$SELECT bpn_predict('value', a, b, kind), avg(bpn_predict('value', a, b, kind))
        FROM t WHERE id <= 2000 GROUP BY id, ROLLUP (kind) ORDER BY id, kind$$),
    ('DISTINCT', $$SELECT DISTINCT bpn_predict('value', id % 7, 1, kind) FROM t ORDER BY 1$$),
    ('GROUP BY', $$SELECT 100 * bpn_predict('value', id % 7, 1, kind), count(*) FROM t GROUP BY 1 ORDER BY 1$$),
    ('WITH', $$WITH s AS MATERIALIZED (SELECT id % 50 AS g, bpn_predict('value', t) p FROM t)
        SELECT g FROM s JOIN (SELECT g, max(p) p FROM s GROUP BY g) m USING (g, p)$$),
    ('equal to its least', $$SELECT id FROM t WHERE bpn_predict('value', t) = (SELECT min(bpn_predict('value', u)) FROM t u)$$),
    ('UNION', $$SELECT bpn_predict('value', id % 7, 1, kind) FROM t UNION SELECT 0 ORDER BY 1$$),
    ('ranks', $$SELECT dense_rank() OVER (ORDER BY bpn_predict('value', id % 7, 1, kind)) FROM part1$$),
    ('over a window', $$SELECT * FROM (SELECT id, rank() OVER (ORDER BY a) r, bpn_predict('value', p)
        FROM part1 p ORDER BY r DESC, id LIMIT ALL) s ORDER BY id, r$$),
    ('WITH TIES', $$SELECT 1 FROM t ORDER BY bpn_predict('value', id % 7, 1, kind) FETCH FIRST ROW WITH TIES$$)
) v(label, query), compare(query) c;

-- Row by row
SELECT label, c.nodes, c.rows, c.same FROM (VALUES
    ('few rows', $$SELECT bpn_predict('value', t) FROM t WHERE id < 10$$),
    ('small LIMIT', $$SELECT bpn_predict('value', 1 / (id - 5), b, kind) FROM t LIMIT 4$$),
    ('volatile', $$SELECT bpn_predict('value', a + 0 * random(), b, kind) FROM part1$$),
    ('volatile subquery', $$SELECT bpn_predict('value', p) FROM part1 p WHERE (SELECT random() < id)$$),
    ('model by row', $$SELECT bpn_predict(CASE WHEN a > 0 THEN 'value' ELSE 'class' END, p) FROM part1 p$$),
    ('set of models', $$SELECT bpn_predict(unnest(ARRAY['value', 'class']), p) FROM part1 p$$),
    ('set of layers', $$SELECT bpn_activations('value', generate_series(0, 1), p) FROM part1 p$$)
) v(label, query), compare(query) c;

-- What is batched here depends on the version of PostgreSQL.
SELECT label, c.rows, c.same FROM (VALUES
    ('sort key alone', $$SELECT count(DISTINCT bpn_classify('class', p)) FROM part1 p$$),
    ('sort key and another', $$SELECT avg(bpn_predict('value', p)), count(DISTINCT bpn_classify('class', p)) FROM part1 p$$),
    ('ordered by a call', $$SELECT kind, sum(bpn_probability('class', 't', p) ORDER BY bpn_predict('value', p))
        FROM part1 p GROUP BY kind ORDER BY kind$$),
    ('ROLLUP, then a window', $$SELECT length(upper(kind)), avg(bpn_predict('value', a, b, kind)),
        rank() OVER (ORDER BY upper(kind)) FROM part1 GROUP BY ROLLUP (upper(kind))$$)
) v(label, query), compare(query) c;

-- Errors, and their absence
SELECT rows_of(query, true) AS batched, rows_of(query, true) IS NOT DISTINCT FROM rows_of(query, false) AS same
FROM (VALUES
    ($$SELECT bpn_predict('none', t) FROM t$$),
    ($$SELECT bpn_predict('none', t) FROM t WHERE id + 0 < 0$$),
    ($$SELECT bpn_predict(NULL::text, t) FROM t$$),
    ($$SELECT bpn_classify('value', t) FROM t$$),
    ($$SELECT bpn_probability('class', NULL, t) FROM t$$),
    ($$SELECT bpn_predict('value', a, b) FROM t$$),
    ($$SELECT bpn_predict('value', s) FROM (SELECT a, b FROM t) s$$),
    ($$SELECT bpn_predict('value', c) FROM pg_attribute c$$),
    ($$SELECT bpn_predict('value', CASE id WHEN 19000 THEN 'Infinity' ELSE a END, b, kind) FROM t$$)
) v(query);
SELECT bpn_train('bare', 'SELECT a, y FROM t WHERE id < 9', options => '{"preset": "classic", "hidden": [],
    "output_activation": "linear", "precision": "fp32", "epochs": 0,
    "initial_weights": [{"weights": [[1e30]], "bias": [0]}]}') IS NOT NULL AS trained;
SELECT count(bpn_predict('bare', CASE id WHEN 19000 THEN 1e30 ELSE a END)) FROM t;

-- Writes
CREATE TABLE scores (n serial, id int, score float8);
EXPLAIN (COSTS OFF) INSERT INTO scores (id, score) SELECT id, bpn_predict('value', t) FROM t;
INSERT INTO scores (id, score) SELECT id, bpn_predict('value', t) FROM t;
SELECT count(*) FROM scores JOIN t USING (id) WHERE n = id AND score = bpn_predict('value', t);
TRUNCATE scores;
INSERT INTO scores SELECT nextval('scores_n_seq') + 0 * bpn_predict('value', t), generate_series(1, 2) FROM t;
SELECT count(DISTINCT n) FROM scores;
EXPLAIN (COSTS OFF) UPDATE t SET y = bpn_predict('value', t);
EXPLAIN (COSTS OFF) DELETE FROM t WHERE bpn_predict('value', t) > 1;

-- Whoever fetches a few rows never meets the error in a later one.
BEGIN;
DECLARE c CURSOR FOR SELECT id, bpn_predict('value', 1 / (id - 5001), b, kind) IS NULL FROM t;
MOVE 4998 IN c;
FETCH 1 FROM c;
UPDATE t SET y = 0 WHERE CURRENT OF c RETURNING id;
FETCH BACKWARD 2 FROM c;
FETCH 3 FROM c;
FETCH 1 FROM c;
ROLLBACK;
-- What was read ahead outlasts a savepoint, and then the transaction.
BEGIN;
DECLARE c CURSOR WITH HOLD FOR SELECT id, bpn_predict('value', t) = score AS same
FROM (SELECT *, bpn_predict('value', t) AS score FROM t ORDER BY -id) t;
SAVEPOINT s;
MOVE 6000 IN c;
ROLLBACK TO s;
MOVE 9000 IN c;
FETCH 1 FROM c;
COMMIT;
FETCH 1 FROM c;
CLOSE c;
CREATE FUNCTION first_of(query text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    first record;
BEGIN
    FOR first IN EXECUTE query LOOP
        RETURN first;
    END LOOP;
END $$;
SELECT first_of($$SELECT kind, bpn_predict('value', 1 / (id - 500), b, kind) FROM t$$) =
       (SELECT (kind, bpn_predict('value', 0, b, kind))::text FROM t WHERE id = 1) AS first_row;

-- Parameters of a generic plan
SET plan_cache_mode = force_generic_plan;
PREPARE mean(text, text) AS SELECT avg(bpn_probability($1, $2, t)) AS p FROM t;
EXPLAIN (COSTS OFF) EXECUTE mean('class', 't');
EXECUTE mean('class', 't') \gset yes_
EXECUTE mean('class', 'f') \gset no_
SELECT abs(:yes_p + :no_p - 1) < 1e-9 AS complementary, :yes_p <> :no_p AS distinct;
RESET plan_cache_mode;

-- Rights. The rows that a policy hides are never read.
BEGIN;
CREATE ROLE regress_bpn_batch;
GRANT USAGE ON SCHEMA batch TO regress_bpn_batch;
GRANT SELECT ON t, bpn_models TO regress_bpn_batch;
ALTER TABLE t ENABLE ROW LEVEL SECURITY;
CREATE POLICY hide ON t USING (id <> 5);
REVOKE EXECUTE ON FUNCTION bpn_classify(text, "any") FROM PUBLIC;
SET ROLE regress_bpn_batch;
SELECT * FROM compare($$SELECT count(bpn_predict('value', 1 / (id - 5), b, kind)) FROM t$$);
SELECT count(bpn_classify('class', t)) FROM t;
ROLLBACK;

-- A parallel plan stays one.
SET max_parallel_workers_per_gather = 2;
SET min_parallel_table_scan_size = 0;
EXPLAIN (COSTS OFF) SELECT avg(bpn_predict('value', t)) FROM t;
SELECT nodes, same FROM compare($$SELECT count(*), avg(bpn_predict('value', t)),
    avg(bpn_predict((SELECT model FROM bpn_models WHERE name = 'class'), t)) FROM t$$);

DROP SCHEMA batch CASCADE;
