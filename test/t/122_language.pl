# Text that is language: what is learned from it, and that every path reads it alike.
use strict;
use warnings;

use BpnScoring;
use BpnTest;
use Test::More;

my $node = start_node('text');
my $small = '"hidden": [32], "ensemble": 2, "epochs": 12';

sub train
{
	my ($name, $query, $options) = @_;

	return query_json($node, qq{
		SELECT FROM bpn_train('$name', @{[ literal($query) ]}, options => '{@{[ $options // $small ]}}');
		SELECT summary FROM bpn_models WHERE name = '$name' AND active});
}

sub bits
{
	my ($prediction, $from) = @_;

	return "SELECT md5(string_agg(float8send(p), '' ORDER BY id)) FROM (SELECT id, $prediction AS p FROM $from OFFSET 0) s";
}

# A note is filler round one word that gives its topic. The cost also depends on a number.
query($node, q{
	CREATE FUNCTION pick(words text[], seed text) RETURNS text IMMUTABLE
	RETURN words[1 + get_byte(sha256(seed::bytea), 0) % cardinality(words)];
	CREATE FUNCTION filler(seed text) RETURNS text IMMUTABLE
	RETURN (SELECT string_agg(pick('{my,the,is,please,today,again,why,was,very,order,with,help}', seed || w), ' ')
	        FROM generate_series(1, 3) w);
	CREATE TABLE tickets AS
	SELECT id, filler(id || 'a') || ' ' || word || ' ' || filler(id || 'b') AS note, sin(id) AS size,
	       CASE WHEN word ~ 'refund|invoice|café' THEN 'billing' ELSE 'delivery' END AS topic
	FROM generate_series(1, 1500) id, pick('{refund,invoice,café,parcel,courier,shipping}', id::text) word;
	CREATE VIEW costs AS SELECT id, note, size, 10 * (topic = 'billing')::int + 3 * size AS cost FROM tickets;
	ANALYZE tickets});

my $summary = train('topic', 'SELECT note, topic FROM tickets WHERE id <= 1000');

is_deeply($summary->{read_as}, { note => 'words' }, 'language is read as words');
is(query($node, "SELECT bpn_evaluate('topic', 'SELECT * FROM tickets WHERE id > 1000')->'accuracy'"), 1, '  and learned');
is($summary->{device}, $device, '  on the device that was asked for');
is(messages($node, "SELECT FROM bpn_evaluate('topic', 'SELECT * FROM tickets WHERE id > 1000')"),
	'', '  and new texts are no cause for a notice');
is(query($node, "SELECT bpn_classify('topic', 'refunded'), bpn_classify('topic', 'my parcell')"),
	'billing|delivery', 'a word that training never saw is known by its pieces');
is( query($node, q{
		SELECT count(DISTINCT bpn_probability('topic', 'billing', t))
		FROM unnest(ARRAY[U&'the caf\00e9', U&'THE  CAFE\0301 ', U&'\ff54he\00a0ca\00adf\00e9']) t}),
	1, 'case, spacing and normal form do not count');

train('cost', 'SELECT note, size, cost FROM costs WHERE id <= 1000', '"hidden": [32], "ensemble": 2, "epochs": 40, "batch_size": 32');
cmp_ok(query($node, "SELECT bpn_evaluate('cost', 'SELECT * FROM costs WHERE id > 1000')->'r2'"),
	'>', 0.9, 'text and a number add up in a regression');

# A scan cuts texts, and remembers words. Here they come again, and push each other out of its memory.
query($node, q{
	CREATE VIEW spellings AS
	SELECT id, pick(ARRAY[U&'CAFE\0301', U&'\0301café', U&'\ff52efund,\00a0parcel', U&'東京 \fdfa', ' ', repeat('É', 40) || '!invoice'], id::text)
	           || ' ' || (SELECT string_agg('é' || 20 * id + w, ' ') FROM generate_series(1, 20) w) || ' ' || note AS note, size, cost
	FROM costs});
cmp_ok(query($node, q{
		SELECT abs((bpn_evaluate('cost', 'TABLE spellings')->'mae')::float8 / avg(abs(bpn_predict('cost', s) - cost)) - 1)
		FROM spellings s}),
	'<', 1e-9, 'a scan reads other scripts as a prediction does');

# One answer. Some texts outgrow their room in the ring of a batch, and the limit on a value.
query($node, q{
	CREATE TABLE mixed AS
	SELECT id, size, CASE WHEN id % 50 = 0 THEN NULL WHEN id % 70 = 0 THEN ''
	                      WHEN id BETWEEN 2000 AND 2040 THEN repeat(note || ' ', 2000) ELSE note END AS note
	FROM (SELECT id + 1500 * copy AS id, size, note FROM tickets, generate_series(0, 2) copy ORDER BY 1) t;
	ANALYZE mixed});
my $by_row = bits("bpn_predict('cost', m)", 'mixed m');
my $expected = query($node, "SET bpn.enable_batch = off; $by_row");
my ($batch) = batch_nodes($node, $by_row);

is($batch->{Device}, $device, 'the worker makes batches of texts');
is(query($node, $by_row), $expected, '  with the bits of single rows');
is(query($node, bits("bpn_predict('cost', note, size)", 'mixed')), $expected, '  as values in order do');
is(query($node, bits("bpn_predict('cost', to_jsonb(m))", 'mixed m')), $expected, '  and JSON');
query($node, "SET bpn.enable_batch = off; CREATE TABLE own AS SELECT note, size, bpn_predict('cost', m) AS cost FROM mixed m");
is(query($node, "SELECT bpn_evaluate('cost', 'TABLE own')->>'mae'"), 0, '  and an evaluation');
is( query($node, q{
		SELECT bpn_predict('cost', long, 0) = bpn_predict('cost', long || repeat(' refund', 9000), 0)
		FROM concat('parcel', repeat(U&'\00e9', 40000)) long}),
	't', 'text past the limit is not read');
is(query($node, q{SELECT bpn_predict('cost', '{"size": 1}') = bpn_predict('cost', NULL::text, 1)}),
	't', 'text that differs in every row may be left out by name');

query($node, "CREATE DATABASE latin ENCODING LATIN1 TEMPLATE template0; CREATE DATABASE bytes ENCODING SQL_ASCII TEMPLATE template0");
my $model = query($node, "SELECT model FROM bpn_models WHERE name = 'topic'");
my $cafe = "SELECT bpn_probability('$model'::bytea, 'billing', convert_from('\\x434146c389', 'UTF8'))";

query($node, 'CREATE EXTENSION bpn', $_) for qw(latin bytes);
is(query($node, $cafe, $_), query($node, $cafe), "the database $_ has the same answer") for qw(latin bytes);
is(query($node, "SELECT bpn_classify('$model'::bytea, E'refund \\xe9')", 'bytes'), 'billing', '  and reads bytes that are not UTF-8');

# Scripts without spaces.
query($node, q{
	CREATE TABLE unspaced AS
	SELECT id, (SELECT string_agg(chr(19968 + get_byte(sha256((id || '.' || c)::bytea), 0) % 20), '') FROM generate_series(1, 8) c)
	           || CASE WHEN id % 2 = 0 THEN U&'\4e0a\6d77' ELSE U&'\6d77\4e0a' END || chr(19968 + id % 7) AS line, id % 2 = 0 AS city
	FROM generate_series(1, 1200) id});
train('unspaced', 'SELECT line, city FROM unspaced WHERE id <= 1000', "$small, \"batch_size\": 32");
cmp_ok(query($node, "SELECT bpn_evaluate('unspaced', 'SELECT * FROM unspaced WHERE id > 1000')->'accuracy'"),
	'>', 0.97, 'the order of two characters is learned in a script without spaces');

# Which columns are read so.
query($node, q{
	CREATE VIEW kinds AS
	SELECT md5(id::text) AS hash, filler(id || 'x') || ' ' || filler(id || 'y') AS chatter,
	       upper(left(topic, 3)) || '-' || id AS code, pick('{"not at all",somewhat}', id || 'z') AS answer,
	       jsonb_build_object('body', note) AS doc, size, topic
	FROM tickets});
$summary = train('kinds', 'TABLE kinds');
is_deeply($summary->{read_as}, { code => 'words', 'doc.body' => 'words' }, 'codes and JSON strings have words too');
is_deeply([ sort keys %{ $summary->{left_out} } ], [qw(chatter hash)], '  but text that says nothing is left out');
is(query($node, q{SELECT bpn_classify('kinds', '{"doc": {"body": "refund"}, "code": "BIL-0", "answer": "somewhat", "size": 0}')}),
	'billing', '  and need not be passed');
is_deeply(train('asked', 'SELECT hash, answer, topic FROM kinds', qq{$small, "text": ["hash", "answer"]})->{read_as},
	{ hash => 'words', answer => 'words' }, 'the option "text" overrides that');
is_deeply(train('plain', 'SELECT note, size, topic FROM tickets', qq{$small, $_})->{read_as}, {}, "there are no words with $_")
  for '"encoding": "standard"', '"categorical": ["note"]';
like(sql_error($node, qq{SELECT bpn_train('x', 'SELECT note, size, topic FROM tickets', options => '{$_->[0]}')}), $_->[1], "$_->[0] is refused")
  for [ '"text": ["size"]', qr/42804: column "size" of option "text" is of type double precision/ ],
  [ '"text": ["topic"]', qr/22023: column "topic" is both in "text" and a target/ ],
  [ '"text": ["note"], "categorical": ["note"]', qr/22023: column "note" is both in "categorical" and in "text"/ ];

# Every way to train.
sub digest
{
	return query($node, bits("bpn_probability('$_[0]', 'billing', t)", 'tickets t'));
}

sub with_setting
{
	my ($name, $value, $code) = @_;

	$node->append_conf('postgresql.conf', "$name = '$value'");
	$node->restart;
	$code->();
	$node->adjust_conf('postgresql.conf', $name, undef);
	$node->restart;
	return;
}

with_setting('bpn.cpu_threads', 3, sub { train('again', 'SELECT note, topic FROM tickets WHERE id <= 1000') });
is(digest('again'), digest('topic'), 'training repeats with other threads');
with_setting(
	$device eq 'cuda' ? ('bpn.gpu_memory_limit', '2MB') : ('bpn.memory_limit', '1MB'),
	sub {
		$summary = train('streamed', 'SELECT note, topic FROM tickets ORDER BY topic',
			qq{$small, "batch_size": 32});
	});
ok($summary->{streamed} && $summary->{validation}{accuracy} == 1, 'texts stream, and are learned');
train('warm', 'SELECT note, topic FROM tickets', '"warm_start": "topic", "epochs": 0');
is(digest('warm'), digest('topic'), 'a warm start begins where its model is');
train('warm', "SELECT note, CASE topic WHEN 'billing' THEN 'delivery' ELSE 'billing' END AS topic FROM tickets",
	'"warm_start": "topic", "epochs": 20, "batch_size": 32');
is(query($node, "SELECT bpn_classify('warm', 'why refund')"), 'delivery', '  and learns on');
is(train('other', 'SELECT note, id, topic FROM tickets WHERE id <= 1000', "$small, $_")->{validation}{accuracy}, 1, "text is learned with $_")
  for '"effort": "thorough"', '"time_column": "id", "ignore": ["id"]', '"precision": "fp64"',
  '"validation_query": "SELECT * FROM tickets WHERE id > 1000"', '"search": {"seed": [1, 2]}';
is(query($node, "SELECT bpn_cross_validate('SELECT note, topic FROM tickets', options => '{$small}', folds => 2)#>'{mean,accuracy}'"),
	1, '  and in a cross-validation');

# Each text comes twice, with a target that only learning it by heart could give.
cmp_ok(
	train('copies', q{SELECT 'see ' || md5(id::text) || ' now' AS note, id % 2 = 0 AS y FROM generate_series(1, 500) id, generate_series(1, 2)},
		qq{$small, "batch_size": 32})->{validation}{accuracy},
	'<', 0.65, 'copies of a text are held out together');

# Looking into a model.
is( query($node, q{
		SELECT split_part(value, ',', 1), contribution > 2 FROM bpn_explain('cost', 'Please help with my REFUND today', 0.0)
		WHERE feature = 'note'}),
	'REFUND|t', 'an explanation shows the word that weighed most');
is( query($node, q{
		SELECT abs(sum(contribution) - (bpn_predict('cost', 'my parcel', 0.9) - bpn_predict('cost', '', min(size)))) < 0.1
		FROM bpn_explain('cost', 'my parcel', 0.9), (SELECT 0.0 AS size) typical}),
	't', '  and counts from a text without words');
is(query($node, "SELECT string_agg(feature, ',') FROM bpn_importance('cost', 'TABLE costs') WHERE importance > 1"),
	'note,size', 'text has an importance');
is( query($node, qq{SELECT round(unseen), drifted FROM bpn_drift('topic', @{[ literal($_->[0]) ]}) WHERE feature = 'note'}),
	$_->[1], $_->[2])
  for [ 'SELECT note FROM tickets WHERE id > 1000', '0|f', 'new texts in known words have not drifted' ],
  [ "SELECT translate(note, 'aeiou', 'xxxxx') AS note FROM tickets", '1|t', '  but those in other words have' ];
like(query($node, "SELECT bpn_report('topic', 'TABLE tickets')"), qr/note.*ROC/s, 'there is a report');
like(sql_error($node, "SELECT bpn_export_onnx('cost')"), qr/0A000: ONNX cannot read column "note", which is read as words/, 'ONNX is refused');

done_testing();
