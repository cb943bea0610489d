# A hot standby without a GPU predicts and evaluates with the primary's models.
use strict;
use warnings;

use BpnScoring;
use BpnTest;
use PostgreSQL::Test::Cluster;
use Test::More;

my $primary = start_node('primary', allows_streaming => 1);
my $train = "SELECT bpn_train('m', 'SELECT a, b, kind, y FROM t LIMIT 2000', options => $small_network)";

query($primary, 'CREATE TABLE t AS ' . rows_sql(10000) . '; ANALYZE t');
is(query_json($primary, $train)->{device}, $device, "the primary trains on $device");

# The worker is still running, so its socket is in the data directory.
$primary->backup('base');
my $standby = PostgreSQL::Test::Cluster->new('standby');
$standby->init_from_backup($primary, 'base', has_streaming => 1);
$standby->append_conf('postgresql.conf', 'bpn.device = auto');
{
	local $ENV{CUDA_VISIBLE_DEVICES} = '';
	$standby->start;
}
is(query($standby, 'SELECT device FROM bpn_devices() WHERE usable'), 'cpu', 'the standby has no GPU');

my $few = "SELECT bpn_predict('m', t) FROM t ORDER BY id LIMIT 50";
my $mean = "SELECT avg(bpn_predict('m', t) ORDER BY id) FROM t";
my $error = "SELECT bpn_evaluate('m', 'TABLE t')->'rmse'";
my $before = query($primary, $few);

is(query($standby, $few), $before, 'single rows have the same bits');
is((batch_nodes($standby, $mean))[0]{Device}, 'cpu', 'a table is batched in its worker');
is(query($standby, $mean), query($primary, $mean), 'to the same mean');
cmp_ok(abs(query($standby, $error) - query($primary, $error)), '<', 1e-12, 'it evaluates');

like(sql_error($standby, "SELECT bpn_train('m', 'SELECT a, 1 / (id - 1) FROM t')"),
	qr/ERROR:  25006/, 'training is refused before a row is read');

query($primary, "UPDATE t SET y = -y; $train");
$primary->wait_for_catchup($standby);
isnt(query($primary, $few), $before, 'the primary retrains');
is(query($standby, $few), query($primary, $few), 'and the standby follows');

done_testing();
