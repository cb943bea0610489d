-- Every type is learned from, and read the same from a row, from JSON and in any session.
CREATE SCHEMA types;
SET search_path = types, public;
SET bpn.progress_interval = 0;
CREATE EXTENSION citext SCHEMA types;
CREATE TYPE size AS ENUM ('small', 'medium', 'large');
CREATE DOMAIN positive AS int CHECK (VALUE >= 0);
CREATE DOMAIN sizes AS size;
CREATE DOMAIN pair AS positive[];

-- Each expression hides i % 3 in another type.
CREATE TABLE cases (name text, expression text, options jsonb DEFAULT '{}');
INSERT INTO cases (name, expression) VALUES
    ('smallint', '(i % 3)::smallint'), ('integer', 'i % 3'), ('real', '(i % 3 / 10.0)::real'), ('float8', '(i % 3 / 7.0)::float8'),
    ('numeric', 'i % 3 / 7.0'), ('money', '(1000.25 * (i % 3))::money'), ('interval', $$i % 3 * interval '1 mon 2 days 3 s'$$),
    ('boolean', 'CASE i % 3 WHEN 0 THEN true WHEN 1 THEN false END'),
    ('last digits of a bigint', '1700000000000 + i % 3'), ('NaN', $$(ARRAY['NaN', 1, 2]::float8[])[i % 3 + 1]$$),
    ('one wild outlier', 'CASE i WHEN 2 THEN 1e30 ELSE i % 3 END::float8'),
    ('text', $$'v' || i % 3$$), ('varchar', $$('v' || i % 3)::varchar(9)$$), ('char', $$('v' || i % 3)::char(9)$$),
    ('citext', $$(CASE WHEN i % 2 = 0 THEN 'V' ELSE 'v' END || i % 3)::citext$$), ('enum', '(enum_range(NULL::size))[i % 3 + 1]'),
    ('text with NULL', $$nullif('v' || i % 3, 'v0')$$),
    ('date', $$date '2020-01-01' + 400 * (i % 3)$$), ('timestamp', $$timestamp '1969-12-31 23:59:59.25' + i % 3 * interval '0.5 s'$$),
    ('timestamptz', $$timestamptz '2020-03-29 00:30+00' + i % 3 * interval '1 h'$$), ('time', $$time '06:00' + i % 3 * interval '5 h'$$),
    ('array', 'ARRAY[i % 3, i % 5]'), ('array of two dimensions', 'ARRAY[[i % 5, 1.5], [2, i % 3]]'),
    ('array with NULLs', 'ARRAY[nullif(i % 3, 0), 1]::real[]'), ('array from 0', $$format('[0:1]={%s,7}', i % 3)::float8[]$$),
    ('array after NULL ones', 'CASE WHEN i % 3 <> 1 THEN ARRAY[i % 3, 1]::float8[] END'),
    ('domain', '(i % 3)::positive'), ('domain of an enum', '(enum_range(NULL::size))[i % 3 + 1]::sizes'), ('domain of an array', 'ARRAY[i % 3, 1]::pair');
INSERT INTO cases SELECT 'categorical ' || name, expression, '{"categorical": ["x"]}' FROM (VALUES
    ('bigint', '9007199254740992000 + i % 3'), ('numeric', 'round(i % 3 + 0.5, 1 + i % 2)'), ('real', '(i % 3 / 10.0)::real'),
    ('date', $$date '2020-01-01' + i % 3$$), ('timestamptz', $$timestamptz '2020-01-01 10:00:00.1+00' + i % 3 * interval '1 h'$$),
    ('interval', $$i % 3 * interval '1 day'$$), ('uuid', 'md5((i % 3)::text)::uuid'), ('inet', $$('192.0.2.' || i % 3)::inet$$)) v(name, expression);

CREATE FUNCTION learn(c cases, OUT accuracy float8, OUT same_from_json boolean, OUT same_elsewhere boolean) AS $$
DECLARE
    here float8[];
BEGIN
    EXECUTE format('CREATE TEMP TABLE rows AS SELECT %s AS x, ''class '' || i %% 3 AS y FROM generate_series(1, 120) i', c.expression);
    PERFORM bpn_train('m', 'TABLE rows', options => c.options || '{"hidden": [16], "epochs": 80, "learning_rate": 0.05, "ensemble": 1, "dropout": 0}');
    accuracy := bpn_evaluate('m', 'TABLE rows')->>'accuracy';
    EXECUTE 'SELECT array_agg(bpn_outputs(''m'', r)) FROM rows r' INTO here;
    SET LOCAL TimeZone = 'Asia/Tokyo';
    SET LOCAL DateStyle = 'German';
    SET LOCAL IntervalStyle = 'iso_8601';
    EXECUTE 'SELECT array_agg(bpn_outputs(''m'', x)) = $1, array_agg(bpn_outputs(''m'', to_jsonb(r))) = $1 FROM rows r'
        INTO same_elsewhere, same_from_json USING here;
    DROP TABLE rows;
END $$ LANGUAGE plpgsql SET TimeZone = 'UTC' SET DateStyle = 'ISO' SET IntervalStyle = 'postgres';
SELECT name, l.* FROM cases c, learn(c) l;

-- Cycles: the weekday, the hour and the season carry over to times that training never saw.
CREATE TABLE hours AS SELECT at, 10 * (extract(isodow FROM at) > 5)::int + 5 * (extract(hour FROM at) = 8)::int
                             + 3 * cos(extract(doy FROM at) * 2 * pi() / 365.25) AS y
FROM generate_series(timestamp '2020-01-01', '2023-01-31', '5 hours') at;
SELECT bpn_train('hours', $$SELECT * FROM hours WHERE at < '2023-01-01'$$, options => '{"hidden": [32], "epochs": 15, "learning_rate": 0.01}') IS NOT NULL;
SELECT (bpn_evaluate('hours', $$SELECT * FROM hours WHERE at >= '2023-01-01'$$)->>'r2')::float8 > 0.95 AS cycles_learned;
SELECT count(DISTINCT p) AS answers FROM unnest(ARRAY[
    bpn_predict('hours', timestamp '2022-06-04 00:00'), bpn_predict('hours', date '2022-06-04'), bpn_predict('hours', timestamptz '2022-06-04 02:00+02'),
    bpn_predict('hours', '2022-06-04'), bpn_predict('hours', '2022-06-03T19:00:00-05:00'), bpn_predict('hours', '{"at": "2022-06-04T00:00:00.000Z"}')]) p;
SELECT bpn_predict('hours', '06/04/2022');
SELECT bpn_predict('hours', '2022-02-30');
SELECT bpn_predict('hours', 'now');
SELECT bpn_predict('hours', 20220604);

-- Labels come back as a cast to text spells them, in the order of their type.
CREATE FUNCTION classes(labels text, task text = NULL, OUT classes jsonb, OUT positive text, OUT cast_back boolean) AS $$
BEGIN
    EXECUTE format('CREATE TEMP TABLE rows AS SELECT x, y FROM unnest(%s) WITH ORDINALITY u(y, x), generate_series(1, 30 + x::int)', labels);
    SELECT s->'classes', s->'validation'->>'positive_class' INTO classes, positive
    FROM bpn_train('m', 'TABLE rows', task => task, options => '{"hidden": [16], "epochs": 80, "learning_rate": 0.05, "ensemble": 1}') s;
    EXECUTE 'SELECT bool_and(bpn_classify(''m'', x) = y::text AND bpn_probability(''m'', y::text, x) > 0.5) FROM rows' INTO cast_back;
    DROP TABLE rows;
END $$ LANGUAGE plpgsql;
SELECT c.* FROM (VALUES
    ($$ARRAY['it''s', 'a "b", c', 'Zoë', '猫', '', 'back\slash']$$, NULL), ($$ARRAY['common', 'rare', 'common']$$, NULL),
    ('ARRAY[7, -1]', NULL), ('ARRAY[10, 9, -2]', 'classification'), ('ARRAY[2.50, 1.0]', 'classification'),
    ($$ARRAY['large', 'small', 'medium']::size[]$$, NULL), ($$ARRAY['b', 'a']::char(5)[]$$, NULL), ('ARRAY[true, false]', NULL)
) v(labels, task), classes(labels, task) c;
SELECT bpn_predict('m', 1), bpn_predict('m', 2), bpn_probability('m', 't', 1) = bpn_probability('m', 'true', 1) AS read_as_boolean;
SELECT (classes('ARRAY[7, -1]')).cast_back;
SELECT bpn_predict('m', 1), bpn_predict('m', 2), bpn_probability('m', '7.0', 1) > 0.5 AS read_as_a_number;

-- A category of any other type is known by its text, which must not follow the session.
CREATE TABLE others AS
SELECT tstzrange('2020-01-01 00:00+00', timestamptz '2020-01-02 00:00+00' + i % 2 * interval '1 h') AS span,
       ARRAY[i % 2 * interval '1 day'] AS waits, ARRAY[i % 2 / 7.0::float8] AS shares, int4send(i % 2) AS bytes, i % 2 * 0.5 AS y
FROM generate_series(1, 20) i;
SELECT bpn_train('m', 'TABLE others', options => '{"categorical": ["span", "waits", "shares", "bytes"], "epochs": 0, "validation": 0}') IS NOT NULL;
BEGIN;
SET LOCAL TimeZone = 'Asia/Tokyo';
SET LOCAL DateStyle = 'German';
SET LOCAL IntervalStyle = 'iso_8601';
SET LOCAL extra_float_digits = -3;
SET LOCAL bytea_output = 'escape';
SELECT DISTINCT y, bpn_activations('m', 0, o) FROM others o ORDER BY y;
SHOW TimeZone;
COMMIT;

-- JSON spells arrays otherwise, and they must not pass for unseen categories.
CREATE TABLE lists AS SELECT ARRAY[i % 2, 1] AS numbers, ARRAY['v' || i % 2] AS words, jsonb_build_array(i % 2) AS document, i % 2 * 0.5 AS y
FROM generate_series(1, 20) i;
SELECT bpn_train('m', 'TABLE lists', options => '{"categorical": ["numbers", "words", "document"], "epochs": 0, "validation": 0}') IS NOT NULL;
SELECT bpn_activations('m', 0, '{"numbers": "{0,1}", "words": "{v1}", "document": [0]}');
SELECT bpn_activations('m', 0, '{"numbers": [0, 1], "words": "{v1}", "document": [0]}');
SELECT bpn_activations('m', 0, '{"numbers": "{0,1}", "words": ["v1"], "document": [0]}');

-- Text stands for a uuid however it is spelled.
SELECT bpn_train('m', 'SELECT md5((i % 2)::text)::uuid AS id, i % 2 * 0.5 AS y FROM generate_series(1, 20) i',
                 options => '{"categorical": ["id"], "epochs": 0, "validation": 0}') IS NOT NULL;
SELECT spelling, bpn_activations('m', 0, spelling)
FROM unnest(ARRAY[md5('0')::uuid::text, upper(md5('0')), '{' || md5('1') || '}', 'none']) spelling;
