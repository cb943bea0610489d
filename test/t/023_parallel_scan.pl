# Parallel workers read a table to the very result of a serial scan, and fail as any parallel query does.
use strict;
use warnings;

use BpnServer;
use BpnTest;
use List::Util qw(max);
use PostgreSQL::Test::Utils qw(slurp_file);
use Test::More;

my $node = start_node('parallel', conf => "min_parallel_table_scan_size = 0\nmax_worker_processes = 12");

query($node, q{
	CREATE EXTENSION citext;
	CREATE TYPE size AS ENUM ('s', 'm', 'l');
	CREATE TABLE t WITH (parallel_workers = 8) AS
	SELECT i, sin(i)::real AS a, nullif(cos(i), 1) AS b, nullif(i % 7, 0) AS c, (i % 90)::numeric / 8 AS d,
		date '2020-01-01' + i / 9 AS day, (ARRAY['s', 'm', 'l'])[1 + i % 3]::size AS size,
		nullif('k' || i % 5, 'k0') AS kind, CASE WHEN i % 50 = 0 THEN 'NA' ELSE (i % 400)::text END AS typed,
		'w' || i % 11 || ' and w' || i % 301 || ' or x' || i % 1009 AS note, ARRAY['t' || i % 4, 'u' || i % 9] AS tags,
		jsonb_build_object('n', i % 13, 's', 'v' || i % 6) AS doc,
		CASE WHEN i > 700 THEN ARRAY[i % 3, nullif(i % 5, 0)] END AS late, nullif(i % 40, 0) AS shop, 1 + i % 2 AS w,
		CASE WHEN i % 17 > 0 THEN sin(i) + i % 5 > 2 END AS y
	FROM generate_series(1, 6000) i;
	CREATE TABLE parts (LIKE t) PARTITION BY RANGE (i);
	CREATE TABLE early PARTITION OF parts FOR VALUES FROM (0) TO (2000) WITH (parallel_workers = 8);
	CREATE TABLE nothing PARTITION OF parts FOR VALUES FROM (-9) TO (0);
	CREATE TABLE later PARTITION OF parts FOR VALUES FROM (2000) TO (9000);
	INSERT INTO parts TABLE t;
	CREATE VIEW guarded WITH (security_barrier) AS SELECT a, kind, y FROM t WHERE c > 1;
	CREATE FUNCTION pair(x int) RETURNS int[] LANGUAGE plpgsql PARALLEL SAFE
		AS 'DECLARE p int[] := ARRAY[x % 3, 0]; BEGIN p[2] := x % 4; RETURN p; END';
	CREATE FUNCTION many_keys(i int) RETURNS jsonb LANGUAGE sql PARALLEL SAFE
		AS $$SELECT jsonb_object_agg(CASE WHEN k > 1 THEN 'u' || i || '.' || k ELSE 'p' || i % 40 || '.' || (i + 6 * (i % 40)) / 240 END, i % 3)
			FROM generate_series(1, 20) k$$;
	ANALYZE});

sub with_workers
{
	my ($workers, $sql) = @_;
	return "SET max_parallel_workers_per_gather = $workers; $sql";
}

# Returns how many workers read the rows, and what the statement printed.
sub run
{
	my ($workers, $sql) = @_;
	my ($status, $out, $err) = $node->psql('postgres', with_workers($workers, "SET client_min_messages = debug1; $sql"));
	my ($used) = $err =~ /reading the rows with (\d+) parallel/;

	die $err if $status;
	return ($used // 0, $out . join "\n", $err =~ /(NOTICE: .*)/g);
}

sub same_with_workers
{
	my ($name, $sql, $serial_sql) = @_;
	my (undef, $serial) = run(0, $serial_sql // $sql);

	is_deeply([ run($_, $sql) ], [ $_, $serial ], "$name: $_ workers change nothing") for 2, 5;
	return;
}

sub train
{
	my ($query, %options) = @_;
	my $options = literal({ hidden => [8], epochs => 1, ensemble => 1, %options });

	return qq{SET extra_float_digits = 3;
		SELECT bpn_train('m', ${\ literal($query)}, options => $options) -> 'validation';
		SELECT md5(string_agg(w::text, '' ORDER BY member, layer)) FROM bpn_weights('m') w};
}

# LIMIT makes a plan that is not divided, so this is checked against PostgreSQL's own scan.
same_with_workers('every kind of column', train('TABLE t'), train('TABLE t LIMIT 99999'));
same_with_workers($_, "SELECT $_") for
  "bpn_evaluate('m', 'TABLE t')",
  "bpn_evaluate('m', 'SELECT * FROM parts WHERE c < 4')",
  "bpn_drift('m', 'TABLE t')",
  q{bpn_forecast('SELECT i % 9 AS s, day, a FROM t', 2, series => 's', options => '{"effort": "fast"}')};
same_with_workers('partitions', train('TABLE parts'), train('TABLE t'));
same_with_workers($_, train($_), train("$_ LIMIT 99999")) for
  'SELECT a + b AS sum, upper(kind), d FROM parts WHERE i % 3 > 0 AND i > (now() IS NULL)::int + 2500',
  'SELECT a, b FROM t WHERE i > 5990',
  'SELECT a, y FROM later UNION ALL SELECT -a, y FROM early',
  'SELECT a * a AS square, kind, y FROM guarded',
  'SELECT pair(i) AS p, pair(i + 1) AS target FROM t',
  # These pieces take several parcels, by their rows and by their bytes.
  'SELECT array_fill(a, ARRAY[2000]) AS wide, generate_series(1, 3) AS copy, y FROM t WHERE i % 1000 < 300',
  'SELECT a, repeat(kind, 20000) || i % 500 AS long, b FROM t WHERE i BETWEEN 1000 AND 1300';
same_with_workers("options $_->[0]", train('SELECT a, c, kind, day, shop, w, d FROM t', @$_)) for
  [ weight_column => 'w', group_column => 'shop' ], [ time_column => 'day' ], [ categorical => [ 'c', 'day' ] ],
  [ loss => 'poisson', exposure_column => 'w' ];
same_with_workers('a contest', train('SELECT a, y FROM t LIMIT 500') . ';'
	  . train('SELECT a, y FROM t LIMIT 900', activate_if_better => 'SELECT a, y FROM t') =~ s/'validation'/'comparison'/r);

# With many columns, a dictionary has little room. Values that are too long for ids are then
# forgotten several times, and which of them stay depends on their counts at those very rows.
my $many = join ', ', map { "kind AS k$_" } 1 .. 250;
my $drawn = "lpad((abs(hashint4(i)) % (1 + abs(hashint4(-i)) % 900))::text, 200, CASE WHEN i % 3 = 0 THEN 'x' ELSE 'X' END)";

same_with_workers("forgotten categories of $_",
	train("SELECT $many, ${drawn}::$_ AS id, y FROM t", categorical => ['id'])
	  . "; SELECT md5(bpn_evaluate('m', \$\$SELECT $many, ${drawn}::$_ AS id, y FROM t\$\$)::text)") for qw(text citext);
same_with_workers('forgotten paths', train('SELECT many_keys(i) AS doc, y FROM t'));

query($node, q{CREATE TABLE keyed WITH (parallel_workers = 8) AS
	SELECT md5(i::text)::uuid AS id, i, i % 7 AS x, (i * 0.37)::text AS price, i % 5 AS y FROM generate_series(1, 70000) i});

my $uuids = join ', ', map { "md5((CASE WHEN i > 65536 THEN 65536 - 90 * $_ ELSE i END)::text)::uuid AS u$_" } 1 .. 8;

same_with_workers('uuids that repeat only after they count as keys', train("SELECT id, $uuids, x, y FROM keyed"));
same_with_workers('a target that outgrows the classes', train('SELECT x, price FROM keyed'));
like(sql_error($node, with_workers(3, train("SELECT x, 'c' || id AS class FROM keyed"))), qr/54000: column "class" has more than/,
	'which words may not');

my $typed = train('SELECT doc, note, typed AS target FROM t');

same_with_workers('rows that the target skips after the scan', $typed);
is(scalar(() = ($node->psql('postgres', with_workers(3, "SET client_min_messages = debug1; $typed")))[2] =~ /rewriting the rows with 3/g),
	2, 'workers fill in the paths, and then the numbers and texts');
same_with_workers('classes that validation skips',
	train("SELECT a, note, kind FROM t WHERE kind <> 'k1'", validation_query => 'SELECT a, note, kind FROM t'));

# In each series one 02:30 is skipped, and reads as 03:30. It is the first, the last or neither.
query($node, q{SET TimeZone = 'America/New_York';
	CREATE TABLE nights WITH (parallel_workers = 8) AS SELECT s, (timestamp '2024-03-10 02:30' + make_interval(days => d - 20 * s))::timestamptz AS at,
		repeat('.', 1500) AS padding, d % 7 AS y FROM generate_series(0, 40) d, generate_series(0, 2) s});

my $nightly = q{SET TimeZone = 'America/New_York'; SELECT DISTINCT f.at::time FROM bpn_forecast('SELECT s, at, y FROM nights', 2,
	series => 's', options => '{"effort": "fast"}') f};

like(join(' ', run($_, $nightly)), qr/^$_ 02:30:00NOTICE/, "series keep their time of day with $_ workers") for 0, 5;

my $simple = train('SELECT a, kind, y FROM t');
my (undef, $expected) = run(0, $simple);

is_deeply([ run(4, "SET max_parallel_workers = $_; $simple") ], [ $_, $expected ], "$_ free workers are enough") for 0, 1;
is((run(4, "SET min_parallel_table_scan_size = '8MB';" . train('SELECT a, y FROM later')))[0], 0, 'a small table gets none');
is((run(4, train($_)))[0], 0, "nor does $_") for
  'SELECT a, random(), y FROM t', 'SELECT a, y FROM t ORDER BY b', 'SELECT a, y FROM t WHERE b > (SELECT avg(b) FROM t)';
is((run(4, train('SELECT a, y FROM t LIMIT 900', activate_if_better => 'SELECT a, y FROM t WHERE clock_timestamp() > now()')))[0], 0,
	'nor a contest whose query might give two models different rows');
is((run(4, 'CREATE TEMP TABLE own WITH (parallel_workers = 4) AS TABLE t;' . train('TABLE own')))[0], 0, 'nor a temporary table');

sub rows_read
{
	my ($before, $query) = @_;
	return join ' ', run(3, qq{$before; SELECT bpn_evaluate('rows', ${\ literal($query)})->'rows'});
}

query($node, q{
	SELECT bpn_train('rows', 'SELECT a, d FROM t', options => '{"epochs": 1, "hidden": []}');
	CREATE ROLE clerk;
	GRANT SELECT ON bpn_models, t TO clerk;
	ALTER TABLE t ENABLE ROW LEVEL SECURITY;
	CREATE POLICY own ON t USING (w = current_setting('my.w')::int)});
is(rows_read('BEGIN; DELETE FROM t WHERE i > 5000; INSERT INTO t (a, d) VALUES (1, 1)', 'TABLE t'), '3 5001',
	"workers see the transaction's own changes");
is(rows_read('SET ROLE clerk; SET my.w = 1', 'TABLE t'), '3 3000', 'and obey row security');
like(sql_error($node, with_workers(3, "SET ROLE clerk; SELECT bpn_evaluate('rows', 'TABLE parts')")), qr/42501/, 'and rights');

# Each of these is wrong in row 5000 alone, and that row is skipped if its target is NULL.
for (
	[ "CASE i WHEN 5000 THEN 'infinity' ELSE a END", qr/22003: column "x" has a value that is infinite/ ],
	[ "CASE i WHEN 5000 THEN 'infinity' ELSE day END", qr/22003: column "x" has a value that is infinite/ ],
	[ "ARRAY[CASE i WHEN 5000 THEN 'infinity' ELSE b END]", qr/22003: column "x" has a value that is infinite/ ],
	[ "CASE i WHEN 5000 THEN ARRAY[1, 2] ELSE ARRAY[i] END", qr/2202E: column "x" has an array of 2 elements/ ],
	[ "nullif(i, 5000)", qr/22004: column "x" has a missing value/, encoding => 'none', learning_rate => 1e-9 ])
{
	my ($value, $error, %options) = @$_;

	like(sql_error($node, with_workers(3, train("SELECT $value AS x, a FROM t", %options))), $error, "$value is refused");
	same_with_workers('  unless its row is skipped',
		train("SELECT $value AS x, CASE WHEN i <> 5000 THEN a END AS y FROM t", %options));
}

like(sql_error($node, with_workers(3, train('SELECT 1 / (i - 5000) AS x, a FROM t'))),
	qr/22012: division by zero.*parallel worker/s, "a worker's error is the statement's");
is((run(3, qq{DO \$do\$ BEGIN PERFORM bpn_train('m', 'SELECT 1 / (i - 5000) AS x, a FROM t');
	EXCEPTION WHEN division_by_zero THEN END \$do\$; $simple}))[1], $expected, 'and can be caught');

my $wide = train('SELECT array_fill(a, ARRAY[100]) AS x, b FROM t');

like(sql_error($node, with_workers(3, "SET temp_file_limit = '2MB'; $wide")), qr/53400/, 'temp_file_limit counts all the rows');
is((run(3, "SET temp_file_limit = '3MB'; $wide"))[0], 3, 'and no more');

is((run(3, "SET temp_file_limit = '900kB';" . train("SELECT repeat('/', 55) || i % 3000 AS x, b FROM t")))[0], 3,
	'codes that are mostly signs take no more than their length');

my $long = train("SELECT repeat(note, 25) || i AS x, b FROM t");

like(sql_error($node, with_workers(3, "SET temp_file_limit = '1MB';" . train("SELECT repeat(note, 250) || i AS x, 1 / (i - 6000) FROM t"))),
	qr/53400/, 'and all the texts, while they are written');
is((run(3, "SET temp_file_limit = '4MB'; $long"))[0], 3, 'each once');

# A model's scan keeps a text for each row, even if it is the same text. These would take 200 MB.
my $log_start = -s $node->logfile;

like(sql_error($node, with_workers(3, q{SET temp_file_limit = '2MB'; SET log_temp_files = 0;
	SELECT bpn_evaluate('m', 'SELECT CASE WHEN i > 2000 THEN repeat(''word '', 10000) END AS x, b FROM t')})), qr/53400/,
	'texts that repeat count too');
cmp_ok(max(substr(slurp_file($node->logfile), $log_start) =~ /temporary file: .* size (\d+)/g), '<', 10e6,
	'  and workers go no more than a few parcels beyond the limit');

my $stuck = with_workers(3, train('SELECT a, b FROM t WHERE i <> 5000 OR pg_sleep(600) IS NULL'));
my $sleeper = "FROM pg_stat_activity WHERE backend_type = 'parallel worker' AND wait_event = 'PgSleep'";

for ([ 'pg_cancel_backend(leader_pid)', qr/57014/ ], [ 'pg_terminate_backend(pid)', qr/57P01/ ],
	[ 'pg_terminate_backend(leader_pid)', qr/57P01/ ])
{
	my ($call, $error) = @$_;
	my $session = start_sql($node, $stuck);

	wait_for($node, "SELECT $call $sleeper");
	like(scalar finish_sql($session), $error, "$call ends the scan");
	wait_for($node, "SELECT 1 FROM pg_stat_activity HAVING count(*) FILTER (WHERE backend_type = 'parallel worker') = 0");
	wait_until('its file is gone', sub { !temporary_files($node) });
}

done_testing();
