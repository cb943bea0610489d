# The library works under the script of 0.1.0, and ALTER EXTENSION makes such a database like a new one.
use strict;
use warnings;

use BpnScoring;
use BpnServer;
use BpnTest;
use Digest::SHA qw(sha256_hex);
use PostgreSQL::Test::Utils;
use Test::More;

is( sha256_hex(slurp_file('sql/bpn--0.1.0.sql')),
	'2a87684054bbb7513459af0128818a40405f226ca4a14431ed9499f34a1629b1',
	'the script of 0.1.0 is as it was released: changes belong in an update script');

my $node = start_node('update');
my $version = "SELECT extversion FROM pg_extension WHERE extname = 'bpn'";

query($node, 'CREATE ROLE analyst; CREATE DATABASE fresh');
query($node, 'CREATE EXTENSION bpn', 'fresh');
query($node, "DROP EXTENSION bpn; CREATE EXTENSION bpn VERSION '0.1.0'");

# What a user builds on the extension. The update must neither trip over it nor drop it.
for my $database (qw(postgres fresh))
{
	query($node, qq{
		CREATE TABLE t AS @{[ rows_sql(6000) ]};
		ANALYZE t;
		SELECT bpn_train('m', 'SELECT a, b, kind, y FROM t', options => $small_network);
		SELECT bpn_train('c', 'SELECT a, y, kind FROM t', options => $small_network);
		SELECT bpn_import('released', pg_read_binary_file('$ENV{SANDBOX}/test/data/format_1/classifier.bpn'));
		SELECT format('CREATE INDEX by_score ON t (bpn_predict(%L::bytea, a, b, kind))', $twin) \\gexec
		CREATE VIEW scores AS SELECT id, bpn_predict('m', t), bpn_classify('c', t), bpn_probabilities('c', t) FROM t;
		CREATE VIEW losses AS SELECT member, epoch, train_loss FROM bpn_history('m');
		CREATE VIEW jobs AS TABLE bpn_jobs;
		REVOKE EXECUTE ON FUNCTION bpn_train(text, text, text, text, jsonb, boolean) FROM PUBLIC;
		GRANT EXECUTE ON FUNCTION bpn_train(text, text, text, text, jsonb, boolean) TO analyst}, $database);
}

my $rows = q{'TABLE t'};
my $digest = "SELECT md5(string_agg(r::text, '' ORDER BY r::text)) FROM";
my %uses = (
	'predictions alone' => "SET bpn.enable_batch = off; $digest scores r",
	'predictions in batches' => "SET bpn.enable_batch = on; $digest scores r",
	'the other predictions' => "$digest (SELECT bpn_outputs('m', t), bpn_probability('c', 'kind 1', t),
	                                            bpn_activations('m', 1, t) FROM t WHERE id < 9) r",
	'the index on a twin' => "SET enable_seqscan = off;
		SELECT format('SELECT id FROM t ORDER BY bpn_predict(%L::bytea, a, b, kind) LIMIT 3', $twin) \\gexec\n",
	bpn_evaluate => "SELECT bpn_evaluate('m', $rows), bpn_evaluate('c', $rows)",
	bpn_confusion => "$digest bpn_confusion('c', $rows) r",
	bpn_importance => "$digest bpn_importance('m', $rows) r",
	bpn_explain => "$digest bpn_explain('m', 0.5, 0.5, 'kind 1') r",
	bpn_history => "$digest losses r",
	bpn_weights => "$digest (SELECT * FROM bpn_weights('m') UNION ALL SELECT * FROM bpn_weights('released')) r",
	bpn_report => "SELECT bpn_report('c', $rows) LIKE '%kind 1%</html>%' OR NULL",
	bpn_export_onnx => "SELECT md5(bpn_export_onnx('released'))",
	'devices and jobs' => "SELECT device, (SELECT count(*) FROM jobs) FROM bpn_devices() WHERE usable",
	'versions' => "BEGIN; SELECT bpn_train('m', 'SELECT a, y FROM t', options => $small_network)->'validation';
		SELECT bpn_activate('m', 1), bpn_drop('m\@2'); SELECT version FROM bpn_models WHERE name = 'm'; COMMIT");
my %expected = map { $_ => query($node, $uses{$_}, 'fresh') || die "$_ gave nothing" } keys %uses;

sub check_uses
{
	my ($when) = @_;

	is(query($node, $uses{$_}), $expected{$_}, "$when: $_") for sort keys %uses;
	is((batch_nodes($node, 'TABLE scores'))[0]{Device}, $device, "$when: the batches run on $device");
	return;
}

# This kind of dump spells out the extension's members, of whatever type, with their comments and
# privileges. Left out are its object ids, transaction ids and random key, and the bytes of the model
# in the index, which record how long training took.
sub definitions
{
	my ($database) = @_;
	my ($dump, $errors) = run_command([ 'pg_dump', '--schema-only', '--binary-upgrade', $node->connstr($database) ]);

	die $errors if $errors;
	$dump =~ s/'\\x[0-9a-f]+'::bytea/model/g;
	return [ grep { !/binary_upgrade_set_next|relfrozenxid|^WHERE oid = |^\\(un)?restrict/ } split /\n/, $dump ];
}

is(query($node, $version), '0.1.0', 'the database has the old script');
check_uses('before the update');

my $session = hold_sql($node, "PREPARE score AS $digest scores r");
my $before = ask_sql($session, 'EXECUTE score');

query($node, 'ALTER EXTENSION bpn UPDATE');
isnt(query($node, $version), '0.1.0', 'the update runs');
is(query($node, $version), query($node, $version, 'fresh'), '  up to the present release');
is(ask_sql($session, 'EXECUTE score'), $before, '  and an open session goes on');
finish_sql($session);
check_uses('after the update');

my $definitions = definitions('postgres');

is_deeply($definitions, definitions('fresh'), 'the updated database equals a fresh one');
for my $change (
	'ALTER FUNCTION bpn_weights(text) COST 7',
	"COMMENT ON VIEW bpn_jobs IS 'other'",
	'REVOKE SELECT ON bpn_jobs FROM PUBLIC',
	'ALTER EXTENSION bpn DROP FUNCTION bpn_weights(text)')
{
	query($node, $change);
	my $changed = definitions('postgres');

	ok(!eq_array($changed, $definitions), "  and the comparison notices $change");
	$definitions = $changed;
}

done_testing();
