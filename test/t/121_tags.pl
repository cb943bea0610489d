# Arrays and tsvectors as sets of tags.
use strict;
use warnings;

use BpnScoring;
use BpnTest;
use Test::More;

my $node = start_node('tags');
my $small = '"hidden": [32], "ensemble": 2, "epochs": 30, "batch_size": 32';

sub train
{
	my ($name, $columns, $options) = @_;

	query($node, qq{
		SELECT FROM bpn_train('$name', 'SELECT $columns, price FROM items WHERE id <= 1000',
		                      options => '{$small@{[ $options ? ", $options" : '' ]}}')});
	return query($node, qq{
		SELECT summary->'read_as', (bpn_evaluate('$name', 'SELECT * FROM items WHERE id > 1000')->'r2')::float8 > 0.97
		FROM bpn_models WHERE name = '$name' AND active});
}

sub answers
{
	return query($node, 'SELECT count(DISTINCT p), count(p) FROM unnest(ARRAY[' . join(', ', map { "bpn_predict($_)" } @_) . ']) p');
}

# Tag number n adds n to the price.
query($node, q{
	CREATE TYPE colour AS ENUM ('t1', 't2', 't3', 't4', 't5', 't6', 't7', 't8');
	CREATE TABLE items AS
	SELECT id, codes, names, names::colour[] AS colours, array_to_tsvector(names) AS lexemes,
	       ARRAY(SELECT md5(n)::uuid FROM unnest(names) n) AS uuids,
	       jsonb_build_object('labels', names) AS doc, sin(id) AS x, cos(id) AS y, total + sin(id) AS price
	FROM generate_series(1, 4000) id, LATERAL (
	    SELECT coalesce(array_agg(n ORDER BY md5(id || '-' || n)), '{}') AS codes,
	           coalesce(array_agg('t' || n ORDER BY md5(id || '-' || n)), '{}') AS names, coalesce(sum(n), 0) AS total
	    FROM generate_series(1, 8) n WHERE get_byte(sha256((id || '.' || n)::bytea), 0) < 80) drawn;
	ANALYZE items});

is(train($_, $_), qq{{"$_": "tags"}|t}, "$_ are tags, and are learned") for qw(names colours lexemes uuids);
is(train('doc', 'doc'), '{"doc.labels": "tags"}|t', '  as are strings in a JSON array');
is(train('codes', 'codes, x, y', '"tags": ["codes"]'), '{"codes": "tags"}|t', '  and numbers that are listed');
is(train('standard', 'names', '"encoding": "standard"'), '{"names": "tags"}|t', '  under any encoding');

is( answers(
		map { "'names', $_" } "ARRAY['t1', 't5', 't7']", "ARRAY['t7', NULL, 't1', 't5', 't1', 'new']", "'{T5,\" t7\",t1}'",
		"'{{t1,t5},{t7,t7}}'::colour[]", "'t1:4 t5 t7'::tsvector", q{'{"names": ["t5", "t7", "t1"]}'}),
	'1|6', 'order, repeats, case, unknown tags and the form of the value do not count');
is(answers("'names', '{}'", "'names', ARRAY['new']"), '1|2', 'a set may be empty');
is(answers(map { "'lexemes', $_" } "'t1 t2'", "'t1 t2'::tsvector", "jsonb_build_object('lexemes', 't1:3 t2'::tsvector)"),
	'1|3', 'a tsvector is read from a literal and from JSON');
is( answers(
		map { "'codes', $_" } 'ARRAY[2, 4], 1, 0', 'ARRAY[4.0, 2.00], 1, 0', "'{2,4}', 1, 0", 'ARRAY[2, 4], ARRAY[1, 0]',
		q{'{"codes": [4.0, 2], "x": 1, "y": 0}'}),
	'1|5', 'numbers are the same tags in any type, and beside an array of the other numbers');

my $bits = "SELECT md5(string_agg(float8send(p), '')) FROM (SELECT bpn_predict('names', i) AS p FROM items i, generate_series(1, 3) OFFSET 0) s";

is((batch_nodes($node, $bits))[0]{Device}, $device, 'the worker makes batches of tags');
is(query($node, $bits), query($node, "SET bpn.enable_batch = off; $bits"), '  with the bits of single rows');
is(query($node, "SELECT value FROM bpn_explain('names', ARRAY['t3', 'new', 't8'])"), 't8, t3', 'an explanation shows the tags that weighed most');
is(query($node, "SELECT unseen, drifted FROM bpn_drift('names', 'SELECT ARRAY[id::text] AS names FROM items') WHERE feature = 'names'"),
	'1|t', 'new tags are drift');
is( messages($node, qq{SELECT FROM bpn_train('x', 'SELECT ARRAY[id::text] AS own, x, x AS y FROM items', options => '{$small, "epochs": 1}')}) =~ /own/ ? 1 : 0,
	1, 'tags that never repeat are left out, with a notice');

my $many = 'SELECT ' . join(', ', map { "ARRAY['t' || (i + $_) % 3] AS c$_" } 1 .. 800) . ', sin(i) AS y FROM generate_series(1, 30) i';

query($node, "SELECT bpn_train('many', ${\ literal($many)}, options => ${\ literal({ hidden => [4], epochs => 1, ensemble => 1 })})");
like(query($node, "SELECT bpn_report('many', ${\ literal($many)})"), qr/Predicted against actual/, 'hundreds of tag columns get a report');

like(sql_error($node, "SELECT $_->[0]"), $_->[1], $_->[2])
  for [ "bpn_predict('names', ARRAY(SELECT n::text FROM generate_series(1, 8193) n))", qr/54000: column "names" has a value with more than 8192 tags/, 'too many tags are refused' ],
  [ "bpn_predict('names', ARRAY[repeat('x', 65535)])", qr/54000: column "names" has a value/, '  and too many bytes' ],
  [ "bpn_predict('names', 't1'::text)", qr/42804: column "names" is of type text, but the model was trained on tags/, '  and text' ],
  [ q{bpn_predict('names', '{"names": 1}')}, qr/42804: column "names" holds tags, and cannot read the JSON 1/, '  and a JSON number' ],
  [ "bpn_predict('names', 't1')", qr/22P02: malformed array literal.*column "names"/s, '  and a literal that is no array' ],
  [ q{bpn_train('x', 'SELECT x, price FROM items', options => '{"tags": ["x"]}')}, qr/42804: column "x" of option "tags" is of type double precision/, '  and a number as tags' ],
  [ "bpn_export_onnx('names')", qr/0A000: ONNX cannot read column "names", which is read as tags/, '  and ONNX' ];

done_testing();
