-- What `make demo` runs.
\echo
\echo '== Devices'
SELECT device, name, usable, detail FROM bpn_devices();

\echo '== 20,000 customers with numbers, text and NULLs. They are made up: this script generates them.'
SELECT setseed(0) \gset
CREATE TABLE customers AS
SELECT id, plan, joined, CASE WHEN random() > 0.1 THEN spend END AS spend, tickets,
       random() < 1 / (1 + exp(3 - 2.5 * (plan = 'free')::int - 0.9 * tickets + spend / 40
                               - 2 * (joined > '2025-06-01')::int)) AS churned
FROM (SELECT id, (ARRAY['free', 'team', 'business'])[1 + floor(3 * random())] AS plan,
             date '2023-01-01' + (1000 * random())::int AS joined,
             round((20 * exp(2 * random()))::numeric, 2) AS spend,
             floor(8 * random() ^ 2)::int AS tickets
      FROM generate_series(1, 20000) id) drawn;
SELECT * FROM customers WHERE id BETWEEN 3 AND 8;

\set ECHO queries
SELECT s->>'device' AS device, s->'rows' AS rows, s->'epochs' AS epochs, s->'seconds' AS seconds
FROM bpn_train('churn', 'SELECT plan, joined, spend, tickets, churned FROM customers WHERE id <= 16000') s;

SELECT key AS metric, round(value::numeric, 3) AS on_new_rows
FROM jsonb_each_text(bpn_evaluate('churn', 'SELECT * FROM customers WHERE id > 16000'))
WHERE key IN ('accuracy', 'roc_auc', 'log_loss');

SELECT c.*, round(bpn_probability('churn', 'true', c)::numeric, 3) AS risk
FROM customers c WHERE id BETWEEN 16001 AND 16006;
\set ECHO none

\echo '== 3,000 support messages, made up likewise.'
CREATE TABLE messages AS
SELECT id, concat_ws(' ', (ARRAY['Hello,', 'Help!', 'Good morning.', NULL])[1 + floor(4 * random())],
                     said[1 + floor(3 * random())], 'My order is', (1e6 * random())::int) AS message, team
FROM generate_series(1, 1000) id,
     (VALUES ('billing', ARRAY['I was charged twice.', 'Please refund my payment.', 'The invoice is wrong.']),
             ('delivery', ARRAY['My parcel has not arrived.', 'The courier lost it.', 'When will you ship it?']),
             ('account', ARRAY['I forgot my password.', 'I cannot log in.', 'Please change my e-mail address.'])) t(team, said);

\set ECHO queries
SELECT s->'rows' AS rows, s->'seconds' AS seconds FROM bpn_train('router', 'SELECT message, team FROM messages') s;

SELECT message, bpn_classify('router', message) AS team, e.value AS weightiest_words
FROM unnest(ARRAY['Two of my parcels never arrived', 'Can I get this refunded?', 'reset pasword']) message,
     bpn_explain('router', message) e;
\set ECHO none

\echo '== Two years of daily sales in 12 shops, made up likewise, and a forecast of the next week.'
CREATE TABLE sales AS
SELECT shop, date '2023-01-01' + d AS day,
       round(shop * (20 + d / 100.0) * (1 + 0.5 * (d % 7 = 6)::int) * (0.85 + 0.3 * random())) AS units
FROM generate_series(1, 12) shop, generate_series(0, 730) d;

\set ECHO queries
SELECT series, to_char(at, 'Dy YYYY-MM-DD') AS day, round(forecast) AS forecast, round(low) AS low, round(high) AS high
FROM bpn_forecast('TABLE sales', 7, series => 'shop') WHERE series = '{"shop": 5}';
\set ECHO none

\echo '== Fashion-MNIST: 60,000 pictures of clothes, each a real[784], in 10 classes.'
SELECT NOT bool_or(usable) AS cpu_only FROM bpn_devices() WHERE device = 'cuda' \gset
\set options '{}'
\if :cpu_only
    \echo 'There is no GPU, so this trains one network for a few epochs instead of the default ensemble.'
    \set options '{"ensemble": 1, "epochs": 12}'
\endif

\set ECHO queries
SELECT s->>'device' AS device, s->'rows' AS rows, s->'epochs' AS epochs, s->'seconds' AS seconds
FROM bpn_train('fashion', 'TABLE fashion_train', task => 'classification', options => :'options') s;

SELECT bpn_evaluate('fashion', 'TABLE fashion_test')->'accuracy' AS test_accuracy;

SELECT label, bpn_classify('fashion', pixels) AS predicted FROM fashion_test LIMIT 5;
\set ECHO none

SELECT bpn_report('churn', 'SELECT * FROM customers WHERE id > 16000') \g (format=unaligned tuples_only) :report
\echo 'A report on the churn model is in' :report
