# Integers, text and uuids that are ids: more of them than a sample holds, and pairs of them.
use strict;
use warnings;

use BpnTest;
use Test::More;

my $node = start_node('ids');
my %small = (hidden => [16], ensemble => 2, epochs => 3, batch_size => 256);

# Leaves the summary's metrics and those of other rows.
sub train
{
	my ($query, $others, %options) = @_;

	return @{ query_json($node, sprintf "SELECT bpn_train('m', %s, options => %s) AS summary \\gset
		SELECT jsonb_build_array(:'summary'::jsonb->'validation', bpn_evaluate('m', %s))",
		literal($query), literal({ %small, %options }), literal($others)) };
}

sub stored { return query($node, "SELECT summary -> '$_[0]' FROM bpn_models WHERE active"); }

query($node, q{
	CREATE FUNCTION gauss() RETURNS float8 RETURN sqrt(-2 * ln(1 - random())) * cos(2 * pi() * random());
	CREATE FUNCTION effect(id int8) RETURNS float8 RETURN hashint8(id) / 2.0 ^ 31;
	SELECT setseed(0.5);
	CREATE TABLE visits AS SELECT i, id, effect(id) + 0.3 * gauss() AS y
	FROM (SELECT i, (random() * 30000)::int8 * 1000003 AS id FROM generate_series(1, 160000) i) r;
	CREATE TABLE grants AS
	SELECT i, a, b, random() AS noise, (effect(a) + effect(-b)) / 3 + effect(a * 1000 + b) + 0.2 * gauss() AS y
	FROM (SELECT i, 1 + (random() * 59)::int AS a, 1 + (random() * 69)::int AS b FROM generate_series(1, 30000) i) r});

my ($validation, $new) = train('SELECT id, y FROM visits WHERE i <= 150000', 'SELECT * FROM visits WHERE i > 150000');
cmp_ok($new->{r2}, '>', 0.68, '30,000 ids of five rows each are learned, where 0.79 is the most');
cmp_ok(abs($validation->{mse} / $new->{mse} - 1), '<', 0.15, '  and validation is honest');

query($node, q{
	CREATE TABLE orders AS
	SELECT i, id, (abs(hashint4(id)) + (random() < 0.2)::int) % 20 AS y
	FROM (SELECT i, (random() * 4000)::int AS id FROM generate_series(1, 40000) i) r});
for my $id ('id', "'c' || id AS id")
{
	my @queries = map { "SELECT $id, 'class ' || y AS y FROM orders WHERE i $_ 35000" } '<=', '>';

	($validation, $new) = train(@queries, hidden => [64]);
	cmp_ok($new->{accuracy}, '>', 0.74, "twenty classes are learned from $id, where 0.8 is the most");
	cmp_ok(abs($validation->{log_loss} / $new->{log_loss} - 1), '<', 0.15, '  and validation is honest');
	is(query($node, sprintf "SELECT bool_or(drifted) FROM bpn_drift('m', %s)", literal($queries[1])), 'f', '  and new rows have not drifted');
}

# So many other categories leave each column's dictionary a thirtieth of the memory to begin with.
my $flags = join ', ', map { "'same' AS flag$_" } 1 .. 29;

for my $id ("'Customer-' || md5(id::text)", 'md5(id::text)::uuid')
{
	query($node, "DROP VIEW IF EXISTS named; CREATE VIEW named AS SELECT i, $id AS id, $flags, y FROM visits");
	my @queries = ('SELECT * FROM named WHERE i <= 150000', 'SELECT * FROM named WHERE i > 150000');

	($validation, $new) = train(@queries, ignore => ['i']);
	cmp_ok($new->{r2}, '>', 0.68, "and so are the ids $id");
	cmp_ok(abs($validation->{mse} / $new->{mse} - 1), '<', 0.15, '  and validation is honest');
	cmp_ok(stored('inputs'), '<', 10, '  and they need no input each');
	is(query($node, "SELECT count(*) FROM named n WHERE i > 149000 AND bpn_predict('m', n) <> (SELECT bpn_predict('m', jsonb_build_object('id', upper(id::text))))"),
		0, '  and a batch gives the answers of single rows, whatever their case');
	is(query($node, "SELECT unseen < 0.02 FROM bpn_drift('m', '$queries[1]') WHERE feature = 'id'"), 't', '  and few are unseen');
}
is(query($node, "SELECT bpn_predict('m', '{}') = bpn_predict('m', '{\"id\": null}')"), 't', 'a uuid is optional');
is(query($node, "SELECT bpn_predict('m', '{\"id\": \"none\"}') = bpn_predict('m', jsonb_build_object('id', md5('new')))"), 't', '  and other text is a new value');
(undef, $new) = train('SELECT * FROM named WHERE i <= 150000', 'SELECT * FROM named WHERE i > 150000',
	warm_start => 'm', hidden => undef, ensemble => undef, epochs => 1);
cmp_ok($new->{r2}, '>', 0.68, '  and a warm start keeps its values');

my $keyed = 'SELECT md5(i::text)::uuid AS key, id, y FROM visits';

train($keyed, $keyed, epochs => 0);
is(stored('left_out'), '{"key": "different in nearly every row"}', 'a uuid that never repeats is left out');

train('SELECT md5(i::text)::uuid AS key, noise, y FROM grants', 'TABLE grants', epochs => 0);
is(query($node, 'SELECT get_byte(model, 4) FROM bpn_models WHERE active'), 1, '  and needs no newer format');

my $idle = 'SELECT md5(id::text) AS id, i % 7 AS x, i % 7 + effect(i) AS y FROM visits';

train($idle, $idle, epochs => 1);
cmp_ok(query($node, 'SELECT length(model) FROM bpn_models WHERE active'), '<', 50000, 'ids that say nothing are not stored');
is(query($node, "SELECT unseen, drifted FROM bpn_drift('m', '$idle') WHERE feature = 'id'"), '1|f', '  and do not drift');

my $slopes = "SELECT 's' || i % 400 AS shop, noise - 0.5 AS x, effect(i % 400) * (noise - 0.5) AS y FROM grants WHERE i";

(undef, $new) = train("$slopes <= 7200", "$slopes > 25000", hidden => [32], epochs => 40, batch_size => 64);
cmp_ok($new->{r2}, '>', 0.6, 'labels that all fit keep their inputs, and so can each have a slope');

($validation, $new) = train('SELECT a, b, noise, y FROM grants WHERE i <= 25000', 'SELECT * FROM grants WHERE i > 25000');
like(stored('statistics'), qr/\["a", "b"\]|\["b", "a"\]/, 'two ids get statistics as a pair');
cmp_ok($new->{r2}, '>', 0.8, '  which explain what each alone cannot, where 0.17 would be the most');
cmp_ok(abs($validation->{mse} / $new->{mse} - 1), '<', 0.15, '  and validation is honest');
is(query($node, "SELECT string_agg(feature, ' ' ORDER BY feature) FROM bpn_importance('m', 'SELECT * FROM grants WHERE i > 25000') WHERE importance > 0.3"),
	'a b', '  and both count as important');
is(query($node, "SELECT count(*) FROM grants g WHERE bpn_predict('m', g) <> (SELECT bpn_predict('m', a, b, noise))"), 0,
	'  and a batch gives the answers of single rows');

(undef, my $warm) = train('SELECT a, b, noise, y FROM grants WHERE i <= 25000', 'SELECT * FROM grants WHERE i > 25000',
	warm_start => 'm', hidden => undef, ensemble => undef);
cmp_ok($warm->{r2}, '>', 0.8, '  and a warm start keeps them');

train('SELECT a, a * 7 AS same, effect(a) + noise AS y FROM grants', 'SELECT a, a * 7 AS same, y FROM grants');
is(stored('statistics'), '[["a"], ["same"]]', 'ids that imply each other make no pair');

my $labelled = "SELECT 'c' || i % 1500 AS label, noise, (floor(noise * 8)::int % 2)::float8 + 1 AS y FROM grants WHERE i <= 9000";

(undef, $new) = train($labelled, $labelled, hidden => [], epochs => 8, learning_rate => 0.03);
cmp_ok($new->{r2}, '>', 0.7, 'a column of many labels leaves the numbers their bins');

# That leaves room for 65,536 ids. The common ones come early, late, and throughout.
$node->append_conf('postgresql.conf', "bpn.memory_limit = 16MB\n");
$node->restart;
(undef, $new) = train(
	'SELECT id, effect(id) AS y FROM (SELECT CASE WHEN i % 3 = 0 THEN -i WHEN i % 3 = 1 THEN i % 997 ELSE 1000 + i / 300 END AS id FROM generate_series(1, 300000) i) r',
	'SELECT id, effect(id) AS y FROM generate_series(0, 1999) id', epochs => 1);
cmp_ok($new->{r2}, '>', 0.9, 'with more ids than there is room for, the common ones are kept');
cmp_ok(query($node, 'SELECT length(model) FROM bpn_models WHERE active'), '<', 65536 * 24 + 20000, '  and the rest are not stored');

done_testing();
