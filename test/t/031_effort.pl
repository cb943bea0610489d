# The option effort: who gets which, and that a thorough model is an ordinary one.
use strict;
use warnings;

use BpnJobs;
use BpnServer;
use BpnTest;
use List::Util qw(sum);
use Test::More;

my $node = start_node('effort', conf => 'bpn.cpu_threads = 2');
my %small = (effort => 'thorough', hidden => [ 32, 32 ], ensemble => 3, epochs => 6, batch_size => 64);

query($node, q{
	SELECT setseed(0.5);
	CREATE TABLE drawn AS
	SELECT i, a, b, noise, 's' || i % 60 AS shop, sin(4 * a) + a * b + hashint4(i % 60) % 100 / 100.0 + 0.3 * random() AS y
	FROM (SELECT i, random() AS a, random() AS b, random() AS noise FROM generate_series(1, 8000) i) r;
	CREATE VIEW known AS SELECT a, b, noise, shop, y FROM drawn WHERE i <= 3000;
	CREATE VIEW unseen AS SELECT a, b, noise, shop, y FROM drawn WHERE i > 3000});

sub train_statement
{
	my %options = @_;
	my $query = delete $options{query} // 'TABLE known';

	return sprintf "SELECT bpn_train('m', %s, options => %s)", literal($query), literal(\%options);
}

sub train
{
	return query_json($node, train_statement(@_) . qq{ \\gset
		SELECT summary || jsonb_build_object(
		    'unseen', bpn_evaluate('m', 'TABLE unseen'),
		    'weights', (SELECT md5(string_agg(w::text, '')) FROM bpn_weights('m') w))
		FROM bpn_models WHERE active});
}

sub effort_of { return train(query => 'TABLE known LIMIT 12', @_)->{options}{effort} }

is(effort_of(seed => 1, ignore => ['noise']), $device eq 'cuda' ? 'thorough' : 'fast', 'the device decides the effort');
is(effort_of(%$_), 'fast', 'unless there is ' . literal($_)) for { epochs => 2 }, { hidden => [4] }, { device => 'cpu' };
like(sql_error($node, train_statement(effort => 'thorough', %$_)), qr/22023: option "effort".*\nHINT/, 'thorough refuses ' . literal($_))
  for { search => { dropout => [ 0, 0.1 ] } }, { warm_start => 'm' }, { validation => 0 };

my $model = train(%small);
my @recipes = @{ $model->{recipes} };

is($model->{device}, $device, "thorough trains on $device");
cmp_ok(scalar @recipes, '>=', 8, '  with many recipes');
is(scalar(grep { $_->{validation_loss} > 0 } @recipes), scalar @recipes, '  which all were scored');
is(sum(map { $_->{kept} } @recipes), 3, '  and one is kept for each member');
cmp_ok((sort { $a->{validation_loss} <=> $b->{validation_loss} } @recipes)[0]{kept}, '>', 0, '  the best among them');
cmp_ok($model->{unseen}{r2}, '>', 0.95, '  the model learns');
cmp_ok(abs($model->{validation}{rmse} / $model->{unseen}{rmse} - 1), '<', 0.2, '  as well as its summary says');
is(query($node, "SELECT count(DISTINCT member), count(*) FROM bpn_weights('m')"), '3|9', '  it has weights');
is(query($node, "SELECT count(DISTINCT member), max(epoch) FROM bpn_history('m')"), '3|6', '  a history');
is(query($node, "SELECT count(*) FROM (TABLE unseen LIMIT 1) u, bpn_explain('m', u)"), 4, '  explanations');
like(query($node, "SELECT bpn_report('m')"), qr/<svg/, '  and a report');

configure($node, 'bpn.cpu_threads' => 1);
is(train(%small)->{weights}, $model->{weights}, 'it repeats bit for bit, on any number of threads');
configure($node, 'bpn.cpu_threads' => 2);
isnt(train(%small, seed => 1)->{weights}, $model->{weights}, '  but not with another seed');
is_deeply([ grep { $_->{dropout} != 0.25 } @{ train(%small, epochs => 1, dropout => 0.25)->{recipes} } ], [],
	'an option that is given holds for every recipe');

# Whatever training did to the inputs must have gone into the stored weights.
for my $effort (qw(fast thorough))
{
	my $summary = train(%small, effort => $effort, ensemble => 1, validation_query => 'TABLE unseen');
	my $in_training = query($node, "SELECT 2 * min(validation_loss) * (SELECT var_pop(y) FROM known) FROM bpn_history('m')");

	cmp_ok(abs($in_training / $summary->{unseen}{mse} - 1), '<', 0.03, "$effort: the stored network has the loss that it had in training");
	cmp_ok(abs($summary->{validation}{mse} / $summary->{unseen}{mse} - 1), '<', 1e-9, '  and the metrics of the summary');
}

my $limit = $device eq 'cuda' ? 'bpn.gpu_memory_limit' : 'bpn.memory_limit';
my %many = (%small, query => 'SELECT k.* FROM known k, generate_series(1, 12) n', ensemble => 1, epochs => 1, batch_size => 128);
my $kilobytes = int(train(%many, effort => 'fast')->{device_bytes} / 1024) - 300;

configure($node, $limit => "${kilobytes}kB");
$model = train(%many);
ok($model->{streamed}, 'under a memory limit, rows stream');
cmp_ok($model->{device_bytes}, '<=', $kilobytes * 1024, '  the limit is kept');
cmp_ok($model->{unseen}{r2}, '>', 0.9, '  and the model learns');
configure($node, $limit => '1GB');

for my $effort (qw(fast thorough))
{
	$model = train(%small, effort => $effort, epochs => 10_000_000, max_seconds => 3);
	is($model->{stop_reason}, 'max_seconds', "$effort: max_seconds ends endless training");
	cmp_ok($model->{unseen}{r2}, '>', 0.9, '  which is past its warm-up by then');
}

my $session = start_sql($node, train_statement(%small, epochs => 10_000_000, patience => 0));

$session->{pid} = wait_for($node, "SELECT pid FROM bpn_jobs WHERE phase = 'training' AND epoch > 0");
like(cancel($node, $session), qr/ERROR:  57014/, 'thorough shows its progress, and can be cancelled');
wait_for($node, 'SELECT count(*) = 0 FROM bpn_jobs');

done_testing();
