# pgvector's embeddings as features, and a hidden layer as an embedding.
use strict;
use warnings;

use BpnTest;
use Test::More;

my $node = start_node('pgvector');

plan skip_all => 'pgvector is not installed; make matrix brings it'
  unless query($node, "SELECT count(*) FROM pg_available_extensions WHERE name = 'vector'");

# The elements are multiples of 1/64, which every one of the types holds exactly.
query($node, q{
	CREATE EXTENSION vector;
	SELECT setseed(0.5);
	CREATE TABLE items AS
	SELECT id, list, list::vector(24) AS embedding, list[1] > list[2] AS label
	FROM (SELECT id, ARRAY(SELECT (floor(random() * 128 - 64) / 64)::real FROM generate_series(1, 24) WHERE id > 0) AS list
	      FROM generate_series(1, 600) id) s});

my @forms = ('list', 'embedding');
push @forms, 'embedding::halfvec' if query($node, "SELECT to_regtype('halfvec') IS NOT NULL") eq 't';

my %weights;
for my $form (@forms)
{
	my $summary = query_json($node, qq{
		SELECT bpn_train('m', 'SELECT $form AS embedding, label FROM items ORDER BY id',
		                 options => '{"hidden": [8], "epochs": 30, "ensemble": 1, "learning_rate": 0.02}')});

	is($summary->{device}, $device, "$form trains on $device");
	cmp_ok($summary->{validation}{accuracy}, '>', 0.85, 'and learns');
	$weights{$form} = query($node, "SELECT md5(string_agg(weights::text, '')) FROM bpn_weights('m')");
	is($weights{$form}, $weights{list}, 'the weights that an array gives') if $form ne 'list';
}
for my $form (@forms[ 1 .. $#forms ], 'i', 'to_jsonb(i)')
{
	is(query($node, "SELECT count(*) FROM items i WHERE abs((bpn_outputs('m', $form))[1] - (bpn_outputs('m', list))[1]) < 1e-5"),
		600, "$form predicts as an array does");
}
like(sql_error($node, "SELECT bpn_classify('m', '[1,2,3]'::vector)"), qr/"embedding".* 3 elements, but 24/, 'another length is an error');

query($node, "CREATE TABLE learned AS SELECT id, label, bpn_activations('m', -1, embedding)::vector(8) AS code FROM items");
is(query($node, "SELECT count(*) FROM learned JOIN items USING (id) WHERE code::real[] = bpn_activations('m', -1, list)"),
	600, 'activations cast to a vector');

SKIP:
{
	# conda's build of 0.3.2 dies in <-> with an illegal instruction on some processors.
	skip 'pgvector is older than 0.4', 1
	  if query($node, "SELECT extversion FROM pg_extension WHERE extname = 'vector'") =~ /^0\.[0-3]\./;
	cmp_ok(query($node, q{
		SELECT avg((label = (SELECT label FROM learned n WHERE n.id <> l.id ORDER BY n.code <-> l.code LIMIT 1))::int)
		FROM learned l}), '>', 0.9, 'whose nearest neighbours share their class');
}

done_testing();
