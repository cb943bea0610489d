-- Prints the interface of the installed release, a fact a line, as interface_0.1.0.txt has it.
-- Run it with psql -XAtq, in a new database that has the extension.

SET client_min_messages = warning;

CREATE TABLE examples AS
SELECT sin(i) AS a, 1 AS constant, 1 + i % 2 AS weight, cos(i) AS y, i % 7 * 0.5 AS z, i % 3 = 0 AS yes,
       'class ' || i % 3 AS class
FROM generate_series(1, 80) i;

CREATE TABLE trained AS
SELECT kind, query, bpn_train(kind, query, target, options => '{"epochs": 2, "ensemble": 1}' || options::jsonb) AS result
FROM (VALUES
    ('regression', 'SELECT a, constant, y FROM examples', 'y', '{"hidden": [4], "max_seconds": 1000}'),
    ('several targets', 'SELECT a, y, z FROM examples', 'y, z',
     '{"hidden": [{"units": 4, "activation": "tanh"}, {"window": 2}], "search": {"seed": [1, 2]}}'),
    ('two classes', 'SELECT a, weight, z, yes FROM examples', 'yes',
     '{"hidden": [4], "optimizer": "sgd", "weight_column": "weight", "ignore": ["z"], "positive_class": true}'),
    ('many classes', 'SELECT a, weight, class FROM examples', 'class',
     '{"hidden": [4], "categorical": ["weight"], "class_weight": "balanced", "validation_query": "TABLE examples"}')
) t(kind, query, target, options);

SELECT format('function %s(%s) RETURNS %s %s PARALLEL %s%s', proname, pg_get_function_arguments(oid),
              pg_get_function_result(oid),
              CASE provolatile WHEN 'i' THEN 'IMMUTABLE' WHEN 's' THEN 'STABLE' ELSE 'VOLATILE' END,
              CASE proparallel WHEN 's' THEN 'SAFE' WHEN 'r' THEN 'RESTRICTED' ELSE 'UNSAFE' END,
              CASE WHEN proisstrict THEN ' STRICT' END)
FROM pg_proc WHERE proname LIKE 'bpn\_%' ORDER BY 1;

SELECT format('column %s of %s: %s %s', attnum, attrelid::regclass, attname, format_type(atttypid, atttypmod))
FROM pg_attribute WHERE attrelid IN ('bpn_jobs'::regclass, 'bpn_models'::regclass) AND attnum > 0
ORDER BY attrelid::regclass::text, attnum;

SELECT format('setting %s: %s, unit %s, context %s', name, vartype, coalesce(unit, 'none'), context)
FROM pg_settings WHERE name LIKE 'bpn.%'
UNION ALL
SELECT format('setting %s: takes %s', name, unnest(enumvals)) FROM pg_settings WHERE name LIKE 'bpn.%'
ORDER BY 1;

-- Metrics come from three places. Their keys are listed once, if all three have them, and
-- without a type, as any of them is null where it is undefined.
WITH RECURSIVE metrics(kind, value) AS (
    SELECT kind, unnest(ARRAY[result->'validation', result->'baseline', bpn_evaluate(kind, query)]) FROM trained),
node(owner, path, value) AS (
    SELECT 'bpn_train', '', result FROM trained
    UNION ALL
    SELECT 'bpn_import', '', bpn_import('copy', model) FROM bpn_models WHERE name = 'regression'
    UNION ALL
    SELECT 'summary', '', summary FROM bpn_models
    UNION ALL
    SELECT 'metrics of ' || kind, '', value FROM metrics
    UNION ALL
    SELECT owner, path || step, child.value
    FROM node, LATERAL (
        SELECT '.' || key, e.value FROM jsonb_each(CASE jsonb_typeof(node.value) WHEN 'object' THEN node.value END) e
        UNION ALL
        SELECT '[]', jsonb_array_elements(CASE jsonb_typeof(node.value) WHEN 'array' THEN node.value END)
    ) child(step, value)
    WHERE path NOT IN ('.validation', '.baseline'))
SELECT format('key of %s: %s%s', owner, substr(path, 2), CASE WHEN owner NOT LIKE 'metrics%' THEN ' ' || jsonb_typeof(value) END)
FROM node WHERE path <> ''
GROUP BY 1, owner
HAVING owner NOT LIKE 'metrics%' OR count(*) = 3
ORDER BY 1;
