# A batched statement has predicted a row long before it locks it. If another transaction has
# changed the row by then, the prediction and the conditions must be made again from the new values.

setup
{
    SET client_min_messages = warning;
    CREATE TABLE t (id int PRIMARY KEY, x float8, score float8);
    INSERT INTO t SELECT i, i FROM generate_series(1, 12000) i;
    CREATE TABLE bonus AS SELECT id, 0.5::float8 AS extra FROM t;
    ANALYZE t, bonus;
    DO $$ BEGIN
        PERFORM bpn_train('twice', 'SELECT x, x AS y FROM t LIMIT 9', options => jsonb_build_object(
            'preset', 'classic', 'hidden', '[]'::jsonb, 'output_activation', 'linear', 'epochs', 0,
            'initial_weights', ARRAY[jsonb_build_object('weights', ARRAY[[2]], 'bias', ARRAY[0])]));
    END $$;
    -- Runs a statement, and tells whether the worker predicted for it.
    CREATE FUNCTION batched(statement text) RETURNS boolean LANGUAGE plpgsql AS $$
    DECLARE
        plan jsonb;
    BEGIN
        EXECUTE 'EXPLAIN (ANALYZE, FORMAT JSON) ' || statement INTO plan;
        RETURN plan @? '$.** ? (@.Blocks > 0)';
    END $$;
}

teardown
{
    DROP TABLE t, bonus, bpn_models;
    DROP FUNCTION batched;
}

session other
setup { BEGIN; }
# One row stays above the threshold, one falls below it, one goes, and one rises above it.
step change
{
    UPDATE t SET x = 50000 WHERE id = 7000;
    UPDATE t SET x = 1 WHERE id = 7001;
    DELETE FROM t WHERE id = 7002;
    UPDATE t SET x = 60000 WHERE id = 10;
}
step spoil { UPDATE t SET x = 'Infinity' WHERE id = 7000; }
step commit { COMMIT; }
step rollback { ROLLBACK; }

session scorer
step repeatable { BEGIN ISOLATION LEVEL REPEATABLE READ; }
step update { SELECT batched($$UPDATE t SET score = bpn_predict('twice', t)$$); }
step update_where
{
    SELECT batched($$UPDATE t SET score = bpn_predict('twice', x) WHERE bpn_predict('twice', x) > 100$$);
}
step update_join
{
    SELECT batched($$UPDATE t SET score = bpn_predict('twice', x + extra) FROM bonus b WHERE b.id = t.id$$);
}
step delete { SELECT batched($$DELETE FROM t WHERE bpn_predict('twice', t) > 100$$); }
step lock
{
    SELECT batched($$WITH locked AS (SELECT id, bpn_predict('twice', t) AS p FROM t
                                     WHERE bpn_predict('twice', t) > 100 FOR UPDATE)
                     INSERT INTO bonus SELECT -id, p FROM locked$$);
}
step show { SELECT * FROM t WHERE id IN (10, 6999, 7000, 7001, 7002, 7003) ORDER BY id; }
step show_locked { SELECT -id AS id, extra AS p FROM bonus WHERE -id BETWEEN 6999 AND 7003 ORDER BY 1; }
step end { ROLLBACK; }

permutation change update commit show
permutation change update rollback show
permutation change update_where commit show
permutation change update_join commit show
permutation change delete commit show
permutation change lock commit show_locked
permutation spoil update commit show
permutation change repeatable update commit end
