# Rows beyond the memory limit stream in shuffled blocks, and train as well as rows that fit.
use strict;
use warnings;

use BpnJobs;
use BpnServer;
use BpnTest;
use Test::More;

my $node = start_node('streaming', conf => 'bpn.cpu_threads = 2');
my $setting = $device eq 'cuda' ? 'bpn.gpu_memory_limit' : 'bpn.memory_limit';
my $rows = 60000;

# The table is in the order of its labels, and no line divides them.
query($node, qq{
	SELECT setseed(0.5);
	CREATE TABLE drawn AS
	SELECT i, a, b, ARRAY[a, b, a, b, a, b, a, b]::real[] AS padding, (a > 0)::int + 2 * (a * b > 0)::int || '' AS label
	FROM (SELECT i, random() - 0.5 AS a, random() - 0.5 AS b FROM generate_series(1, $rows + 5000) i) r;
	CREATE TABLE sorted AS SELECT a, b, padding, label FROM drawn WHERE i <= $rows ORDER BY label;
	CREATE VIEW unseen AS SELECT * FROM drawn WHERE i > $rows});

sub train
{
	my $call = train_sql('m', query => 'TABLE sorted', hidden => [16], encoding => 'standard', batch_size => 128,
		learning_rate => 0.02, dropout => 0, epochs => 2, validation => 0.1, patience => 0, @_);

	return query_json($node, qq{
		SELECT $call \\gset
		SELECT summary || jsonb_build_object(
		    'unseen', bpn_evaluate('m', 'TABLE unseen')->'accuracy',
		    'weights', (SELECT md5(string_agg(w::text, '')) FROM bpn_weights('m') w))
		FROM bpn_models WHERE active});
}

my %cases = (
	'held-out rows' => [],
	'an ensemble' => [ ensemble => 3 ],
	'a validation query' => [ validation => 0, validation_query => 'TABLE sorted' ],
	'no validation' => [ validation => 0 ]);

for my $case (sort keys %cases)
{
	configure($node, $setting => '1GB');
	my $resident = train(@{ $cases{$case} });

	# A row takes 48 bytes. This leaves the network its room, and a fifth of the table.
	my $spared = $rows * ($case eq 'a validation query' ? 1.8 : 0.8);
	my $limit = int(($resident->{device_bytes} - $spared * 48) / 1024);

	configure($node, $setting => "${limit}kB");
	my $streamed = train(@{ $cases{$case} });

	note "$case: $resident->{unseen} in $resident->{device_bytes} bytes, $streamed->{unseen} in $streamed->{device_bytes}";
	ok(!$resident->{streamed} && $streamed->{streamed}, "$case: rows stream only beyond the limit");
	is($streamed->{device}, $device, "  on $device");
	cmp_ok($streamed->{device_bytes}, '<=', $limit * 1024, '  which is kept');
	is($streamed->{steps}, $resident->{steps}, '  in as many steps');
	cmp_ok($resident->{unseen}, '>', 0.95, '  the model learns');
	cmp_ok($streamed->{unseen}, '>', $resident->{unseen} - 0.015, '  and as well when rows stream');
	is(train(@{ $cases{$case} })->{weights}, $streamed->{weights}, '  repeatably');
}

cmp_ok(train(validation => 0, shuffle => \0)->{unseen}, '<', 0.9, 'in the table\'s own order it would not');
like(sql_error($node, 'SELECT ' . train_sql('m', query => 'TABLE sorted', hidden => [16], batch_size => 'all')),
	qr/ERROR:  54000: the network and one batch need \d+ MB, but \Q$setting\E allows.*\nHINT/,
	'a batch that does not fit is refused');

done_testing();
