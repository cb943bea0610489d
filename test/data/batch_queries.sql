-- The tables, models and functions that test/t/065_batch_queries.pl uses.
SET client_min_messages = warning;

CREATE TABLE t AS
SELECT i AS id, i % 40 AS g, sin(i)::real AS a, CASE WHEN i % 11 > 0 THEN cos(i * 7) END AS b,
       'kind ' || i % 3 AS kind, sin(i) + i % 3 AS y
FROM generate_series(1, 6000) i;
ALTER TABLE t ADD PRIMARY KEY (id);

CREATE TABLE groups AS SELECT g, g / 10.0::float8 AS weight FROM generate_series(0, 37) g;
ALTER TABLE groups ADD PRIMARY KEY (g);

CREATE TABLE parts (LIKE t) PARTITION BY RANGE (id);
CREATE TABLE part1 PARTITION OF parts FOR VALUES FROM (MINVALUE) TO (3001);
CREATE TABLE part2 (y float8, gone int, kind text, b float8, a real, g int, id int NOT NULL);
ALTER TABLE part2 DROP gone;
ALTER TABLE parts ATTACH PARTITION part2 FOR VALUES FROM (3001) TO (MAXVALUE);
INSERT INTO parts TABLE t;
CREATE INDEX ON parts (id);

CREATE TABLE parent (LIKE t);
CREATE TABLE child (note text) INHERITS (parent);
INSERT INTO parent SELECT * FROM t WHERE id <= 3000;
INSERT INTO child SELECT *, 'note' FROM t WHERE id > 3000;

CREATE VIEW shifted AS SELECT id, g, a + 1::real AS a, b, kind, y FROM t;
CREATE VIEW barred WITH (security_barrier) AS SELECT * FROM t WHERE g <> 10;

CREATE TABLE secured AS TABLE t;
ALTER TABLE secured ENABLE ROW LEVEL SECURITY;
CREATE POLICY hide ON secured USING (id % 10 <> 0);

-- Its trigger skips some rows and changes others.
CREATE TABLE watched AS TABLE t;
CREATE FUNCTION watch() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF OLD.id % 9 = 0 THEN
        RETURN NULL;
    END IF;
    NEW.g := -OLD.g;
    RETURN CASE TG_OP WHEN 'DELETE' THEN OLD ELSE NEW END;
END $$;
CREATE TRIGGER watch BEFORE UPDATE OR DELETE ON watched FOR EACH ROW EXECUTE FUNCTION watch();

CREATE TABLE scores (id int PRIMARY KEY, score float8);
ANALYZE;

-- Large enough that the worker is worth calling for a thousand rows.
SELECT FROM (VALUES ('value', 'y', '{"hidden": [128, 64], "ensemble": 2}'::jsonb),
                    ('class', 'a > 0 AS yes', '{"hidden": [128, 128], "ensemble": 1, "precision": "fp64"}'))
            v(name, target, options),
     bpn_train(name, format('SELECT a, b, kind, %s FROM t WHERE id <= 600', target),
               options => options || '{"epochs": 3}');

CREATE ROLE scorer;
GRANT ALL ON ALL TABLES IN SCHEMA public TO scorer;

-- A function of the user's, whose errors cannot be put off.
CREATE FUNCTION checked(id int, bad int) RETURNS int STABLE PARALLEL SAFE COST 1 LANGUAGE plpgsql AS $$
BEGIN
    IF id = bad THEN
        RAISE EXCEPTION 'row % is bad', id;
    END IF;
    RETURN 0;
END $$;

-- Runs a statement. `result` is then a query, or a cursor's steps with ";" between them, or empty.
CREATE FUNCTION run(statement text, result text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    steps text[] := string_to_array(result, ';');
    step text;
    fetched record;
    rows text[] := '{}';
BEGIN
    EXECUTE statement;
    FOREACH step IN ARRAY steps LOOP
        FOR fetched IN EXECUTE step LOOP
            rows := rows || fetched::text;
        END LOOP;
    END LOOP;
    RETURN format('%s rows, %s', cardinality(rows), md5(rows::text));
EXCEPTION WHEN OTHERS THEN
    RETURN format('ERROR %s after %s rows: %s', SQLSTATE, cardinality(rows), SQLERRM);
END $$;

-- How many blocks the worker predicts for a statement, or how many jobs a cursor has on its way.
CREATE FUNCTION blocks(statement text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    plan jsonb;
BEGIN
    IF statement LIKE 'DECLARE%' THEN
        EXECUTE statement || '; MOVE 600 IN c';
        RETURN count(*) FROM bpn_jobs WHERE pid = pg_backend_pid() AND phase = 'predicting';
    END IF;
    EXECUTE 'EXPLAIN (ANALYZE, VERBOSE, TIMING OFF, FORMAT JSON) ' || statement INTO plan;
    RETURN coalesce(sum(n::int), 0) FROM jsonb_path_query(plan, 'strict $.** ? (exists(@.Blocks)).Blocks') n;
END $$;

-- Evaluates an expression, and undoes all that it did.
CREATE FUNCTION undone(setup text, expression text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    answer text;
BEGIN
    DEALLOCATE ALL;
    EXECUTE setup;
    EXECUTE 'SELECT ' || expression INTO answer;
    RAISE SQLSTATE 'UNDO0';
EXCEPTION WHEN SQLSTATE 'UNDO0' THEN
    RETURN answer;
END $$;

CREATE FUNCTION compare(setup text, statement text, result text, faulty boolean) RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
    run text := format('run(%L, %L)', statement, result);
    off text := undone(setup || '; SET bpn.enable_batch = off', run);
BEGIN
    RETURN jsonb_build_object(
        'off', off, 'on', undone(setup, run),
        'blocks', CASE WHEN NOT faulty THEN undone(setup, format('blocks(%L)', statement))::int END);
END $$;
