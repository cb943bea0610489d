# Models survive whatever tables survive, with the same predictions.
use strict;
use warnings;

use BpnJobs;
use BpnServer;
use BpnTest;
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = start_node('primary', allows_streaming => 1, conf => 'bpn.cpu_threads = 1');
my $folder = PostgreSQL::Test::Utils::tempdir();
my $as_analyst = 'SET ROLE analyst; SET search_path = public, "Odd Schema";';

# The second model is large enough to be stored out of line.
query($node, 'CREATE ROLE analyst; CREATE DATABASE shop OWNER analyst');
query($node, 'CREATE SCHEMA "Odd Schema"; GRANT USAGE ON SCHEMA "Odd Schema" TO PUBLIC;
	CREATE EXTENSION bpn SCHEMA "Odd Schema"', 'shop');
create_points($node, $_) for qw(postgres shop);
query($node, qq{ALTER TABLE points OWNER TO analyst; $as_analyst CREATE SCHEMA other;
	SELECT @{[ train_sql('m') ]}; SELECT @{[ train_sql('m', hidden => [ 64, 64 ]) ]};
	SELECT @{[ train_sql('m', seed => 1) ]}; SELECT bpn_activate('m', 2);
	SELECT @{[ train_sql('other.sign', query => q{SELECT a, b, CASE WHEN y > 0 THEN 'up' ELSE 'down' END FROM points}) ]};
	CREATE MATERIALIZED VIEW scored AS SELECT bpn_predict('public.m', a, b) FROM points}, 'shop');

my $predictions = q{SET search_path = public, "Odd Schema";
	SELECT bpn_predict('m', p), bpn_predict('m@1', p), bpn_probabilities('other.sign', p) FROM points p LIMIT 5;
	SELECT version, active, created_by, created_at, md5(summary::text) FROM bpn_models WHERE name = 'm' ORDER BY 1};
my $expected = query($node, $predictions, 'shop');

like($expected, qr/"down": 0\.\d+.*^2\|t\|analyst/ms, 'the extension works from a schema of its own');

$node->stop('immediate');
$node->start;
is(query($node, $predictions, 'shop'), $expected, 'after a crash');

my $fresh = start_node('fresh');

query($fresh, 'CREATE ROLE owner LOGIN');
for my $format (qw(plain custom))
{
	my $file = "$folder/$format";
	my $target = $fresh->connstr($format) . ' user=owner';

	# Only a superuser can create the extension.
	query($fresh, "CREATE DATABASE $format OWNER owner");
	query($fresh, 'CREATE SCHEMA "Odd Schema"; GRANT USAGE ON SCHEMA "Odd Schema" TO PUBLIC;
		CREATE EXTENSION bpn SCHEMA "Odd Schema"', $format);
	command_ok(
		[
			'pg_dump', "--format=$format", qw(--no-owner --no-acl --no-comments --no-sync),
			'--exclude-schema="Odd Schema"', "--file=$file", $node->connstr('shop') . ' options=--role=analyst'
		],
		"$format dump by the owner");
	command_ok(
		$format eq 'plain'
		? [ qw(psql -Xq -v ON_ERROR_STOP=1 -f), $file, $target ]
		: [ qw(pg_restore --exit-on-error --no-owner -d), $target, $file ],
		'  restored by another, where the first does not exist');
	is(query($fresh, "SET ROLE owner; $predictions", $format), $expected, '  with the same predictions');
	is(query($fresh, 'TABLE scored', $format), query($node, 'TABLE scored', 'shop'), '  and materialized view');
	like(query($fresh, 'SET ROLE owner; SELECT "Odd Schema".' . train_sql('m'), $format),
		qr/"version": 4/, '  and training goes on');
}
$fresh->stop;

my $session = start_endless($node, 'unfinished');

$node->backup('during_training');
cancel($node, $session);
is_deeply([ glob $node->backup_dir . '/during_training/{,base/}pgsql_tmp*' ], [], 'a base backup leaves out the job');

my $standby = PostgreSQL::Test::Cluster->new('standby');

$standby->init_from_backup($node, 'during_training', has_streaming => 1);
$standby->start;
is(query($standby, $predictions, 'shop'), $expected, 'on a standby made from it');
train_quickly($node, 'later');
$node->wait_for_catchup($standby);
my $evaluate = "SELECT bpn_evaluate('later', 'TABLE points')";

is(query($standby, $evaluate), query($node, $evaluate), '  which evaluates a newer model in a worker of its own');
like(sql_error($standby, 'SELECT ' . train_sql('m', %endless)),
	qr/ERROR:  25006: cannot execute bpn_train\(\) during recovery/, '  and refuses at once to train');
$standby->promote;
is(train_quickly($standby), $device, '  until it is promoted');
$standby->stop;

query($node, 'DROP MATERIALIZED VIEW scored; DROP EXTENSION bpn; CREATE EXTENSION bpn', 'shop');
is(query($node, $predictions, 'shop'), $expected, 'after DROP EXTENSION and CREATE EXTENSION');
query($node, 'ALTER EXTENSION bpn SET SCHEMA "Odd Schema"', 'shop');
is(query($node, "$predictions; TABLE bpn_jobs", 'shop'), $expected, 'after it moves to another schema');

is( query($node, qq{$as_analyst BEGIN;
		SELECT @{[ train_sql('m', seed => 2) ]}, bpn_drop('other.sign') \\gset
		SELECT bpn_predict('m', 1, 1) \\gset
		ROLLBACK; $predictions}, 'shop'),
	$expected,
	'ROLLBACK undoes training and dropping, for the session that did them too');
is( query($node, qq{CREATE SCHEMA empty; BEGIN; SELECT @{[ train_sql('empty.m') ]} \\gset
		ROLLBACK; SELECT count(*) FROM pg_class WHERE relnamespace = 'empty'::regnamespace}),
	0,
	'  and leaves no table behind');

done_testing();
