# A role gets from bpn only what it could get from SQL.
use strict;
use warnings;

use BpnJobs;
use BpnServer;
use BpnTest;
use Test::More;

only_once();

my $node = start_node('permissions', conf => 'bpn.cpu_threads = 1');
my $denied = qr/ERROR:  42501: permission denied/;

sub as
{
	my ($role, $sql) = @_;
	return query($node, "SET ROLE $role; $sql");
}

sub error_as
{
	my ($role, $sql) = @_;
	return sql_error($node, "SET ROLE $role; $sql");
}

create_points($node);
query($node, q{
	REVOKE CREATE ON SCHEMA public FROM PUBLIC;
	CREATE ROLE alice; CREATE ROLE bob; CREATE ROLE monitor IN ROLE pg_read_all_stats;
	CREATE SCHEMA AUTHORIZATION alice; CREATE SCHEMA AUTHORIZATION bob;
	GRANT USAGE ON SCHEMA alice TO bob;
	GRANT SELECT ON points TO PUBLIC;
	CREATE TABLE secret AS TABLE points;
	CREATE TABLE guarded AS SELECT *, CASE WHEN a > 0.5 THEN 'alice' ELSE 'bob' END::name AS who FROM points;
	ALTER TABLE guarded ENABLE ROW LEVEL SECURITY;
	CREATE POLICY own ON guarded USING (who = current_user);
	GRANT SELECT ON guarded TO PUBLIC;
	CREATE TABLE written (i int); GRANT ALL ON written TO PUBLIC;
	CREATE FUNCTION write() RETURNS int BEGIN ATOMIC INSERT INTO written VALUES (1) RETURNING i; END});

my $hers = query($node, "SELECT count(*) FROM guarded WHERE who = 'alice'");

is(as('alice', 'SELECT ' . train_sql('m', query => 'SELECT a, b, y FROM guarded') . "->'rows'"),
	$hers, 'training sees only the rows that a policy allows');
is(as('alice', "SELECT bpn_evaluate('m', 'TABLE guarded')->'rows'"), $hers, '  as does evaluating');
like(error_as('alice', "SELECT $_"), qr/$denied for table secret/, 'a query has the caller\'s rights')
  for train_sql('m', query => 'TABLE secret'), train_sql('m', validation_query => 'TABLE secret'),
  "bpn_evaluate('m', 'TABLE secret')", "bpn_report('m', 'TABLE secret')";
like(error_as('alice', 'SELECT ' . train_sql('m', query => $_)), qr/ERROR:  (22023|25006)/, "it only reads: $_")
  for 'INSERT INTO written VALUES (1) RETURNING i, i', 'TABLE points; INSERT INTO written VALUES (1)',
  'WITH w AS (INSERT INTO written VALUES (1)) TABLE points', 'SELECT a, y INTO made FROM points',
  'SELECT a + write(), y FROM points', 'SELECT * FROM (SELECT i AS x, i FROM written FOR UPDATE) w', 'COMMIT', '';
for my $undo ('RESET transaction_read_only', 'SET LOCAL transaction_read_only TO DEFAULT',
	"PERFORM set_config('transaction_read_only', NULL, true)", 'SET transaction_read_only = off')
{
	query($node, "CREATE OR REPLACE FUNCTION undo() RETURNS int LANGUAGE plpgsql AS
		\$\$BEGIN $undo; RETURN write(); END\$\$");
	like(error_as('alice', 'SELECT ' . train_sql('m', query => 'SELECT a + undo(), y FROM points')),
		qr/ERROR:  (25006|25001|0A000)/, "  even after $undo");
}
is( as('alice', 'BEGIN; SAVEPOINT s; DO $$BEGIN PERFORM '
		  . train_sql('m', query => 'SELECT a + write(), y FROM points')
		  . q{; EXCEPTION WHEN read_only_sql_transaction THEN END$$;
		SELECT setting, reset_val FROM pg_settings WHERE name = 'transaction_read_only'}),
	'off|off', '  which leaves the session as it was');
is(query($node, 'SELECT count(*) FROM written'), 0, '  and nothing was written');

as('bob', 'SELECT ' . train_sql('own'));
my @reads = (
	"bpn_predict('alice.m', 1, 1)", "bpn_weights('alice.m')", "bpn_history('alice.m')",
	"bpn_evaluate('alice.m', 'TABLE points')", "bpn_importance('alice.m', 'TABLE points')",
	"bpn_explain('alice.m', 1, 1)", "bpn_report('alice.m')", "bpn_export_onnx('alice.m')",
	q{bpn_train('copy', 'TABLE points', options => '{"warm_start": "alice.m", "epochs": 1}')});
my @changes = (
	train_sql('alice.m', %endless), "bpn_import('alice.m', (SELECT model FROM bob.bpn_models LIMIT 1))",
	"bpn_activate('alice.m', 1)", "bpn_drop('alice.m')", "bpn_drop('alice.m\@1')");

like(error_as('bob', "SELECT $_"), $denied, 'without rights: ' . s/\(.*//r) for @reads, @changes;
like(error_as('bob', "SET search_path = alice, bob, public; SELECT bpn_predict('own', 1, 1)"),
	$denied, 'a table on the path that may not be read is not passed over');
like(error_as('bob', 'SELECT ' . train_sql('public.m', %endless)),
	qr/$denied for schema public/, 'a first model takes CREATE, which is checked before training');
like(error_as('alice', "SELECT bpn_predict('bob.own', 1, 1)"), qr/$denied for schema bob/, 'a model takes USAGE');

as('alice', 'GRANT SELECT ON bpn_models TO bob');
is(error_as('bob', "SELECT $_"), '', 'with SELECT: ' . s/\(.*//r) for @reads;
like(error_as('bob', "SELECT $_"), $denied, '  but not ' . s/\(.*//r) for @changes;

# PL/pgSQL keeps a call site, and so its model, for the whole transaction.
query($node, q{CREATE FUNCTION guess() RETURNS float8 LANGUAGE plpgsql AS
	$$BEGIN RETURN bpn_predict('alice.m', 1, 1); END$$});
my $session = hold_sql($node, 'SET ROLE bob; BEGIN; SELECT guess()');

as('alice', 'REVOKE SELECT ON bpn_models FROM bob');
like(finish_sql($session, 'COMMIT; SELECT guess()'), $denied, 'a cached model is out of reach after REVOKE');
like(error_as('alice', 'BEGIN; SELECT guess(); SET ROLE bob; SELECT guess()'), $denied, '  after SET ROLE');
like(
	error_as('alice', q{SELECT bpn_predict('alice.m', 1, length(set_config('role', who, true)))
		FROM unnest(ARRAY['alice', 'bob']) who}),
	$denied, '  after the role changes within a statement');

my $batched = q{PREPARE batched AS SELECT sum(bpn_predict('alice.m', a, b)) FROM many};

query($node, 'CREATE TABLE many AS SELECT p.* FROM points p, generate_series(1, 100); ANALYZE many;
	GRANT SELECT ON many TO PUBLIC');
like(as('alice', "$batched; EXPLAIN EXECUTE batched"), qr/Custom Scan/, 'a plan that predicts in batches');
like(error_as('alice', "$batched; EXECUTE batched; SET ROLE bob; EXECUTE batched"), $denied, '  keeps no model either');
like(
	sql_error($node, "BEGIN; REVOKE EXECUTE ON FUNCTION bpn_predict(text, \"any\") FROM PUBLIC;
		SET ROLE alice; $batched; EXECUTE batched"),
	qr/$denied for function bpn_predict/, '  and takes EXECUTE on the function');

query($node, q{CREATE FUNCTION lend() RETURNS float8 SECURITY DEFINER RETURN guess();
	ALTER FUNCTION lend OWNER TO alice});
like(as('bob', 'SELECT lend()'), qr/^-?\d/, 'a SECURITY DEFINER function lends a model');
like(error_as('bob', 'SELECT lend(), guess()'), $denied, '  only for its own call');

as('alice', q{GRANT ALL ON bpn_models TO bob;
	ALTER TABLE bpn_models ENABLE ROW LEVEL SECURITY;
	CREATE POLICY own ON bpn_models USING (created_by = current_user)});
like(error_as('alice', 'BEGIN; SELECT guess(); SET ROLE bob; SELECT guess()'),
	qr/ERROR:  42704: model "alice.m" does not exist/, 'a policy hides a model');
like(error_as('bob', 'SELECT ' . train_sql('alice.m')), qr/ERROR:  42710/, '  which cannot be replaced');
like(error_as('bob', "SELECT bpn_drop('alice.m')"), qr/ERROR:  42704/, '  nor dropped');
as('alice', 'CREATE POLICY look ON bpn_models FOR SELECT USING (true)');
like(error_as('bob', "SELECT $_"), qr/ERROR:  (42501|42710)/, 'a policy that only shows it: ' . s/\(.*//r)
  for train_sql('alice.m'), @changes[ 1 .. 4 ];
is(as('alice', 'SELECT name, version, active FROM bpn_models'), 'm|1|t', 'the model is as it was');

$session = start_sql($node, 'SET ROLE alice; SELECT ' . train_sql('private', %endless));
$session->{pid} = wait_for($node, 'SELECT pid FROM bpn_jobs WHERE epoch > 0');
is( as('bob', 'SELECT pid, usename, model, num_nonnulls(phase, device, rows, epoch, epochs, train_loss, '
		  . 'validation_loss, started_at, seconds_left) FROM bpn_jobs'),
	"$session->{pid}|alice|<insufficient privilege>|0",
	'another role\'s job shows no details');
is(as($_, 'SELECT model, phase FROM bpn_jobs'), 'private|training', "  but does to $_") for qw(alice monitor);
cancel($node, $session);

# As docs/operations.md shows it.
query($node, q{
	REVOKE EXECUTE ON FUNCTION bpn_train, bpn_import, bpn_devices FROM PUBLIC;
	CREATE ROLE trainers;
	GRANT EXECUTE ON FUNCTION bpn_train, bpn_import, bpn_devices TO trainers;
	GRANT trainers TO alice});
like(error_as('bob', 'SELECT ' . train_sql('own')), qr/$denied for function bpn_train/, 'training can be restricted');
like(as('bob', "SELECT bpn_predict('own', 1, 1)"), qr/^-?\d/, '  without predicting');
is(error_as('alice', 'SELECT ' . train_sql('m')), '', '  to some roles');

done_testing();
