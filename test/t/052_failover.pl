# The worker's files trouble none of the tools that copy or check a cluster.
use strict;
use warnings;

use BpnJobs;
use BpnServer;
use BpnTest;
use Cwd;
use IO::Socket::UNIX;
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;

only_once();

my $old = start_node('old', allows_streaming => 1, conf => 'wal_keep_size = 256MB',
	extra => [qw(--data-checksums --allow-group-access --no-locale)]);
my $data = $old->data_dir;

# A worker of 0.1.0 listened here.
my $here = getcwd;

chdir $data or die $!;
my $listener = IO::Socket::UNIX->new(Local => 'pgsql_tmp_bpn.sock', Listen => 1) or die $!;

chdir $here or die $!;
append_to_file("$data/pgsql_tmp_bpn.lock", '');
create_points($old);
train_quickly($old, 'before');
is_deeply([ glob "$data/pgsql_tmp*" ], [], 'the first job removes the files of 0.1.0');
$listener->blocking(0);
$listener->accept->read(my $greeting, 4);
is(unpack('V', $greeting), 1, '  and greets its worker, which then leaves');
like((run_command([ "$ENV{BPN_LIBDIR}/bpn_worker" ]))[1], qr/another release of bpn asked.*reconnect/,
	'a worker that 0.1.0 starts says why it exits');
is_deeply([ map { (stat "$data/base/pgsql_tmp_bpn.$_")[2] & 077 } qw(lock sock) ], [ 040, 050 ],
	"the cluster's group may read the worker's files, but not connect");

$old->backup('backup');
my $new = PostgreSQL::Test::Cluster->new('new');

$new->init_from_backup($old, 'backup', has_streaming => 1);
$new->start;
$old->wait_for_catchup($new);
$new->promote;
train_quickly($new, 'after');
train_quickly($old, 'lost');

# Only its supervisor removes the socket, so this leaves it as a power cut would.
my @pids = (supervisor_pid($old), worker_pid($old));

kill 'KILL', $pids[0];
wait_until('the server is down', sub { !-e "$data/postmaster.pid" && !is_running($pids[1]) });
$old->stop('immediate', fail_ok => 1);
ok(-S "$data/base/pgsql_tmp_bpn.sock" && -S $new->data_dir . '/base/pgsql_tmp_bpn.sock', 'both servers have a socket');

query($new, 'CHECKPOINT');
my $conf = slurp_file("$data/postgresql.conf");

command_ok([ 'pg_rewind', '--no-sync', '--write-recovery-conf', "--target-pgdata=$data", '--source-server=' . $new->connstr('postgres') ],
	'pg_rewind turns the old primary into a standby');
unlink "$data/postgresql.conf";
append_to_file("$data/postgresql.conf", $conf);
$old->start;

my $models = q{SELECT name, bpn_evaluate(name, 'TABLE points') FROM bpn_models ORDER BY 1};

wait_for($old, "SELECT 1 FROM bpn_models WHERE name = 'after'");
like(query($old, $models), qr/^after\|.*\nbefore\|.*$/, "  which has the new primary's models");
is(query($old, $models), query($new, $models), '  and evaluates them alike, in a worker of its own');

$old->stop;
command_ok([ 'pg_checksums', '--check', $data ], 'pg_checksums passes');

done_testing();
