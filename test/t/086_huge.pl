# More than 2^31 values, in more than 8 GB. One class comes only after the 2^31st value.
use strict;
use warnings;

use BpnJobs;
use BpnServer;
use BpnTest;
use Test::More;

only_on_request('huge', 'it takes 9 GB of disk');

my $node = start_node('huge', conf => "shared_buffers = 128MB\nbpn.gpu_memory_limit = 12GB");

query($node, q{
	SELECT setseed(0.5);
	CREATE TABLE samples (x real[], label text);
	ALTER TABLE samples ALTER x SET STORAGE PLAIN;
	INSERT INTO samples
	SELECT ARRAY(SELECT random() + (e % 3 = i % 3)::int FROM generate_series(1, 1000) e),
	       (ARRAY['first', 'middle', 'last'])[i % 3 + 1]
	FROM generate_series(1, 600) i;
	CREATE VIEW huge AS
	SELECT s.* FROM generate_series(1, 11000) part, LATERAL (
	    SELECT * FROM samples
	    WHERE label = CASE WHEN part <= 5400 THEN 'first' WHEN part <= 10800 THEN 'middle' ELSE 'last' END
	    OFFSET 0) s});

sub trains
{
	my ($streamed) = @_;
	my $call = train_sql('m', query => 'TABLE huge', hidden => [16], epochs => 1, batch_size => 1024,
		validation => 0.01);
	my $summary = query_json($node, "SELECT $call \\gset\nSELECT summary FROM bpn_models WHERE active");

	diag "$summary->{seconds} s with $summary->{device_bytes} bytes on $summary->{device}";
	is_deeply([ @$summary{qw(device rows inputs)} ], [ $device, 2_200_000, 1000 ], '2.2 billion values train');
	is(!!$summary->{streamed}, !!$streamed, $streamed ? '  in blocks' : '  all on the GPU');
	is(query($node, 'SELECT count(*) FROM samples WHERE bpn_classify(\'m\', x) = label'), 600,
		'  and every class is learned');
	return;
}

if ($device eq 'cuda')
{
	trains(0);
	configure($node, 'bpn.gpu_memory_limit' => '1GB');
}
trains(1);
is( query($node, "SELECT * FROM bpn_confusion('m', 'TABLE huge') ORDER BY 1"),
	"first|first|1080000\nlast|last|40000\nmiddle|middle|1080000",
	'they are all evaluated');

done_testing();
