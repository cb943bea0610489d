# Jobs take turns, and say how far they are.
use strict;
use warnings;

use BpnJobs;
use BpnServer;
use BpnTest;
use Test::More;

my $node = start_node('queue', conf => "bpn.max_jobs = 2\nbpn.cpu_threads = 1");
my $jobs = "SELECT string_agg(model || ' ' || phase, ', ' ORDER BY started_at) FROM bpn_jobs";
my $weights = "SELECT string_agg(w::text, '') FROM bpn_weights('steady') w";

create_points($node);
train_quickly($node, 'steady', epochs => 1000);
my $undisturbed = query($node, $weights);
my $long = start_endless($node, 'long', validation => 0.2);

is(train_quickly($node), $device, 'a short job passes a long one while a slot is free');

wait_for($node, 'SELECT 1 FROM bpn_jobs WHERE epoch > 1 AND seconds_left IS NOT NULL');
is( query($node, qq{
		SELECT pid, model, phase, device, rows, epochs, train_loss > 0, validation_loss > 0, seconds_left > 0,
		       started_at BETWEEN now() - interval '10 minutes' AND now(), datname, usename = current_user
		FROM bpn_jobs}),
	"$long->{pid}|long|training|$device|200|2000000000|t|t|t|t|postgres|t",
	'bpn_jobs describes it');

my $other = start_endless($node, 'other');
my @queued = map { start_endless($node, $_, phase => 'waiting') } qw(first second third);

is(query($node, $jobs), 'long training, other training, first waiting, second waiting, third waiting',
	'jobs past bpn.max_jobs wait');
like(cancel($node, $queued[0]), qr/ERROR:  57014/, 'one leaves the queue');
cancel($node, $other);
wait_for($node, "SELECT 1 FROM bpn_jobs WHERE model IN ('second', 'third') AND phase = 'training'");
is(query($node, $jobs), 'long training, second training, third waiting', 'the earliest takes the slot that is freed');

my $evaluation = start_sql($node, "SELECT bpn_evaluate('quick', 'TABLE points')->'rows'");

wait_for($node, "SELECT 1 FROM bpn_jobs WHERE model = 'quick' AND phase = 'waiting'");
is(query($node, "SELECT count(bpn_predict('quick', p)) FROM points p"), 200, 'predictions do not wait');
cancel($node, $_) for @queued[ 2, 1 ];
is_deeply([ finish_sql($evaluation) ], [ '', 200 ], 'an evaluation waits its turn, and then runs');

like(
	query($node, 'SELECT ' . train_sql('outer', query => q{
		SELECT a + (SELECT (bpn_evaluate('quick', 'TABLE points')->>'mae')::float8) AS a, y FROM points})),
	qr/"rows": 200/, 'a job holds no slot while its query runs, so that may start another');
cancel($node, $long);

query($node, 'CREATE SEQUENCE divergences');
my $wild = start_sql($node, qq{
	DO \$do\$ BEGIN LOOP
	    BEGIN
	        PERFORM @{[ train_sql('wild', optimizer => 'sgd', learning_rate => 1e29, epochs => 5) ]};
	    EXCEPTION WHEN floating_point_exception THEN PERFORM nextval('divergences');
	    END;
	END LOOP; END \$do\$});

$wild->{pid} = wait_for($node, "SELECT pid FROM pg_stat_activity, divergences WHERE is_called AND query ~ '^DO '");
train_quickly($node, 'steady', epochs => 1000);
is(query($node, $weights), $undisturbed, 'beside jobs that diverge, another gets the weights that it gets alone');
like(cancel($node, $wild), qr/ERROR:  57014/, '  and they went on diverging');

my $number = qr/[\d.e+-]+/;
my $report = qr/NOTICE:  00000: model "told": training on $device, epoch \d+ of 2000000000, /;
my $told = start_sql($node,
	'SELECT pg_backend_pid(); SET bpn.progress_interval = 20; SELECT ' . train_sql('told', %endless, validation => 0.2));

$told->{run}->pump until $told->{err} =~ /validation loss.*left/ && $told->{out} =~ /\n/;
$told->{pid} = $told->{out} + 0;
like(cancel($node, $told), qr/${report}train loss $number, validation loss $number, about \d+ s left/,
	'the notice has the phase, epoch, losses and time left');

done_testing();
