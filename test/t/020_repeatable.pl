# The same rows and options give the same weights, bit for bit, whatever else runs.
use strict;
use warnings;

use BpnTest;
use IPC::Run;
use Test::More;

my $node = start_node('repeatable', conf => 'bpn.cpu_threads = 1');

query($node, q{
	CREATE TABLE t AS
	SELECT sin(i) AS a, nullif(i % 7, 0) AS b, 'k' || i % 5 AS kind, sin(i) + cos(i * i) > 0 AS y
	FROM generate_series(1, 3000) i});

my %runs = (
	'an ensemble' => { hidden => [ 70, 33 ], epochs => 3, dropout => 0.2 },
	'one member' => { hidden => [ 200, 130 ], epochs => 3, dropout => 0.2, ensemble => 1, batch_size => 300 },
	'fp32' => { hidden => [40], activation => 'gelu', epochs => 3, dropout => 0.2, precision => 'fp32' },
	'online' => {
		preset => 'classic', encoding => 'standard', epochs => 2, dropout => 0.2, shuffle => JSON::PP::true });

# Returns the digest of the weights.
sub train
{
	my ($options) = @_;
	my ($used, $digest) = split /\n/, query($node, qq{
		SET extra_float_digits = 3;
		SELECT bpn_train('m', 'TABLE t', options => ${\ literal($options)})->>'device';
		SELECT md5(string_agg(w::text, '' ORDER BY member, layer)) FROM bpn_weights('m') w});

	die "trained on $used" if $used ne $device;
	return $digest;
}

my %first = map { $_ => train($runs{$_}) } keys %runs;

isnt(train({ %{ $runs{$_} }, seed => 1 }), $first{$_}, "$_: another seed gives other weights") for sort keys %runs;

query($node, "LOAD 'bpn'; ALTER SYSTEM SET bpn.cpu_threads = 3");
$node->restart;
my $other = IPC::Run::start(
	[   'psql', '-XAt', '-d', $node->connstr('postgres'), '-c',
		q{SELECT bpn_train('other', 'TABLE t', options => '{"hidden": [64], "epochs": 100000000, "patience": 0, "ensemble": 1}')} ],
	'>', \my $ignored, '2>', \my $errors);

ok($node->poll_query_until('postgres', "SELECT count(*) = 1 FROM bpn_jobs WHERE phase = 'training'"), 'another job runs');
is(train($runs{$_}), $first{$_}, "$_: the same with more threads, beside that job") for sort keys %runs;
is(query($node, 'SELECT pg_cancel_backend(pid) FROM bpn_jobs'), 't', 'which ran throughout');
$other->finish;

done_testing();
