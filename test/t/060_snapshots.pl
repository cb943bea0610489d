# A statement uses the model that its snapshot sees, a row at a time and in batches.
use strict;
use warnings;

use BpnScoring;
use BpnTest;
use Test::More;

my $node = start_node('snapshots');
my %queries = (
	'one row' => "SELECT bpn_predict('m', 1)",
	'batched' => "SELECT avg(bpn_predict('m', x)) FROM t",
	'batched twin' => "SELECT avg(bpn_predict($twin, x)) FROM t");

query($node, 'CREATE TABLE t AS SELECT generate_series(1, 6000) x; ANALYZE t; CREATE ROLE reader; CREATE SCHEMA other');
query($node, store_constant(1) . '; GRANT SELECT ON t TO reader');
query($node, 'SET search_path = other, public; ' . store_constant(50));
is((batch_nodes($node, $queries{$_}))[0]{Device}, $device, "$_ runs on $device") for 'batched', 'batched twin';

for my $form (sort keys %queries)
{
	my $sql = $queries{$form};
	my $session = $node->background_psql('postgres', on_error_stop => 0);
	my $says = sub { $session->query_safe('EXECUTE prepared') . ' ' . $session->query_safe($sql) };

	query($node, store_constant(1) . '; GRANT SELECT ON bpn_models TO reader');
	$session->query_safe("SET plan_cache_mode = force_generic_plan; PREPARE prepared AS $sql");
	is($says->(), '1 1', "$form: the first model");

	query($node, store_constant(2));
	is($says->(), '2 2', "$form: after another session retrains");

	$session->query_safe('BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1');
	query($node, store_constant(3));
	is($says->(), '2 2', "$form: under an older snapshot");

	$session->query_safe("COMMIT; BEGIN; DECLARE early CURSOR FOR $sql");
	query($node, store_constant(4));
	is($says->(), '4 4', "$form: in a later statement of a transaction");
	is($session->query_safe('FETCH early'), 3, "$form: in a cursor that was opened before");

	$session->query_safe(store_constant(5) . '; SAVEPOINT s; ' . store_constant(6));
	is($says->(), '6 6', "$form: its own uncommitted model");
	$session->query_safe('ROLLBACK TO s');
	is($says->(), '5 5', "$form: after ROLLBACK TO");
	$session->query_safe('ROLLBACK');
	is($says->(), '4 4', "$form: after ROLLBACK");

	$session->query_safe('SET search_path = other, public');
	is($says->(), '50 50', "$form: along another search_path");

	$session->query_safe('RESET search_path; SET ROLE reader');
	is($says->(), '4 4', "$form: as a role that may read it");
	query($node, 'REVOKE SELECT ON bpn_models FROM reader');
	$session->query('EXECUTE prepared');
	like($session->{stderr}, qr/permission denied for table bpn_models/, "$form: after REVOKE");
	$session->quit;

	# PL/pgSQL keeps a simple expression's state for the whole transaction.
	my $expression = $form eq 'one row' ? "bpn_predict('m', 1)" : "($sql)";
	my ($seven, $eight) = map { store_constant($_) =~ s/^SELECT/PERFORM/r } 7, 8;

	is( query($node, qq{
			CREATE FUNCTION pg_temp.looped() RETURNS text LANGUAGE plpgsql AS \$\$
			DECLARE
			    said text[];
			BEGIN
			    FOR step IN 1..4 LOOP
			        BEGIN
			            said := said || ${expression}::text;
			        EXCEPTION WHEN undefined_object OR null_value_not_allowed THEN
			            said := said || 'none'::text;
			        END;
			        CASE step WHEN 1 THEN $seven; WHEN 2 THEN PERFORM bpn_drop('m'); ELSE $eight; END CASE;
			    END LOOP;
			    RETURN said;
			END \$\$;
			SELECT pg_temp.looped()}),
		'{4,7,none,8}',
		"$form: in a PL/pgSQL loop that retrains and drops");
}

# Between two snapshots, one transaction commits a model and another starts a subtransaction.
{
	my ($oldest, $trainer, $keeper, $looper) = map { $node->background_psql('postgres') } 1 .. 4;

	query($node, 'CREATE TABLE notes (n int); ' . store_constant(9));
	$oldest->query_safe('BEGIN; INSERT INTO notes VALUES (1)');
	$trainer->query_safe('BEGIN; ' . store_constant(8));
	$keeper->query_safe('INSERT INTO notes VALUES (2); SELECT pg_advisory_lock(1)');
	$looper->query_until(qr/started/, q{
		\echo started
		DO $$
		DECLARE
		    said float8[];
		BEGIN
		    FOR step IN 1..3 LOOP
		        said := said || bpn_predict('m', 1);
		        IF step = 2 THEN PERFORM pg_advisory_lock(1); END IF;
		    END LOOP;
		    PERFORM set_config('test.said', said::text, false);
		END $$;
	});
	$node->poll_query_until('postgres', "SELECT count(*) = 1 FROM pg_stat_activity WHERE wait_event = 'advisory'")
	  or die 'the loop did not reach the lock';
	$trainer->query_safe('COMMIT');
	$oldest->query_safe('SAVEPOINT s; INSERT INTO notes VALUES (3)');
	$keeper->quit;
	is($looper->query_safe('SHOW test.said'), '{9,9,8}', 'a loop sees a commit among subtransactions');
	$_->quit for $oldest, $trainer, $looper;
}

# The cache may keep nothing, and must still serve a statement that changes models with each row.
is( query($node, q{
		SET bpn.model_cache_size = 0;
		SELECT sum(bpn_predict(CASE WHEN x % 2 = 0 THEN 'm' ELSE 'other.m' END, x)) FROM t WHERE x <= 10;
		SELECT count(*) FROM pg_backend_memory_contexts WHERE name = 'bpn model';
		RESET bpn.model_cache_size;
		SELECT bpn_predict('m', 1) + bpn_predict('other.m', 1);
		SELECT count(*) FROM pg_backend_memory_contexts WHERE name = 'bpn model'}),
	"290\n0\n58\n2",
	'bpn.model_cache_size bounds the models that a session keeps');

# A model for each tenant, each stored out of line, and the first under a second name too.
query($node, q{
	CREATE TABLE tenants AS SELECT i AS id, sin(i) AS x, cos(i) AS y FROM generate_series(1, 240) i;
	SELECT FROM generate_series(0, 11) i, bpn_train('t' || i, 'SELECT x, y FROM tenants',
	    options => jsonb_build_object('epochs', 0, 'seed', i, 'hidden', '[64, 64]'::jsonb, 'ensemble', 1));
	SELECT FROM bpn_models, bpn_import('copy', model) WHERE name = 't0'});
my $by_tenant = query($node, 'SELECT sum(p ORDER BY id) FROM ('
	  . join(' UNION ALL ', map { "SELECT id, bpn_predict('t$_', x) AS p FROM tenants WHERE id % 12 = $_" } 0 .. 11)
	  . ') s');
for my $model ("'t' || id % 12", "(SELECT model FROM bpn_models WHERE name = 't' || id % 12)")
{
	for my $size ('64MB', '256kB')
	{
		$node->psql('postgres',
			"SET bpn.model_cache_size = '$size'; SELECT sum(bpn_predict($model, x) ORDER BY id) FROM tenants",
			stdout => \my $sum, stderr => \my $warnings);
		is($sum, $by_tenant, "each row gets its tenant's model from $model, with a cache of $size");
		is(scalar(() = $warnings =~ /HINT: +Raise bpn.model_cache_size/g), $size eq '64MB' ? 0 : 1,
			'and is told once if that is too small');
	}
}
is( query($node, q{
		BEGIN;
		SELECT count(bpn_predict(CASE id % 2 WHEN 0 THEN 't0' ELSE 'copy' END, x)) FROM tenants;
		SELECT sum(seq_scan + idx_scan) < 20 FROM pg_stat_xact_all_tables
		WHERE relid IN (SELECT unnest(ARRAY[oid, reltoastrelid]) FROM pg_class WHERE oid = 'bpn_models'::regclass);
		SELECT count(*) FROM pg_backend_memory_contexts WHERE name = 'bpn model'}),
	"240\nt\n1",
	'two names for the same bytes are each read once, and share a model');

done_testing();
