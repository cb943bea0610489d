# Tables that a plain network learns badly, or that tempt a method to flatter itself.
use strict;
use warnings;

use BpnTest;
use Test::More;

my $node = start_node('hard_tables');
my %small = (hidden => [ 32, 32 ], ensemble => 2, epochs => 10, batch_size => 64);

# The metrics of the summary, and those of other rows.
sub train
{
	my ($query, $others, %options) = @_;

	return @{ query_json($node, sprintf "SELECT bpn_train('m', %s, options => %s) AS summary \\gset
		SELECT jsonb_build_array(:'summary'::jsonb->'validation', bpn_evaluate('m', %s))",
		literal($query), literal(\%options), literal($others)) };
}

query($node, q{
	CREATE FUNCTION gauss() RETURNS float8 RETURN sqrt(-2 * ln(1 - random())) * cos(2 * pi() * random());
	SELECT setseed(0.5);
	CREATE TABLE codes AS
	SELECT i, code, hashint4(code) / 2.0 ^ 31 + 0.5 * gauss() AS y
	FROM (SELECT i, (random() * 800)::int AS code FROM generate_series(1, 16000) i) r});

# Each code has about five rows, so a mean that included a row's own target would be far too good.
for my $effort (qw(fast thorough))
{
	my ($validation, $unseen) = train('SELECT code, y FROM codes WHERE i <= 4000', 'SELECT * FROM codes WHERE i > 4000',
		%small, effort => $effort);

	cmp_ok($unseen->{r2}, '>', 0.42, "$effort: a number that is really a code is learned, where 0.57 is the most");
	cmp_ok(abs($validation->{mse} / $unseen->{mse} - 1), '<', 0.15, '  and validation is honest');
}

my (undef, $warm) = train('SELECT code, y FROM codes WHERE i <= 8000', 'SELECT * FROM codes WHERE i > 8000', warm_start => 'm', epochs => 3);
cmp_ok($warm->{r2}, '>', 0.48, 'a warm start counts the codes again, and gains from more rows');

train('SELECT code, y FROM codes WHERE i <= 8000', 'TABLE codes', %small);
(undef, $warm) = train('SELECT code, y FROM codes WHERE i <= 12000 AND code % 2 = 0', 'SELECT * FROM codes WHERE i > 12000 AND code % 2 = 1',
	warm_start => 'm', epochs => 3);
cmp_ok($warm->{r2}, '>', 0.42, '  but does not forget the codes that its rows lack');

for my $weight (0, 1e-12)
{
	my (undef, $known) = train("SELECT code, CASE WHEN i % 5 = 0 THEN $weight ELSE 1 END AS w,
			CASE WHEN i % 5 = 0 THEN -9999 ELSE sin(code / 100.0) END AS y FROM codes WHERE i <= 2000",
		'SELECT code, sin(code / 100.0) AS y FROM codes', %small, weight_column => 'w');

	cmp_ok($known->{r2}, '>', 0.97, "placeholder targets of weight $weight do no harm");
}

my $columns = join ', ', map { "gauss() AS x$_" } 1 .. 100;

query($node, qq{
	SELECT setseed(0.5);
	CREATE TABLE wide AS SELECT *, 2 * x1 + x2 * x2 + 2 * (x3 > 0)::int + 0.5 * gauss() AS y
	FROM (SELECT $columns FROM generate_series(1, 1300) OFFSET 0) r});
my (undef, $wide) = train('TABLE wide LIMIT 300', 'TABLE wide OFFSET 300', ensemble => 1);
cmp_ok($wide->{r2}, '>', 0.7, 'the 3 columns of 100 that matter are found from 300 rows');

query($node, q{
	SELECT setseed(0.5);
	CREATE TABLE claims AS
	SELECT random() AS x, CASE WHEN i % 16 = 0 THEN 'risky' ELSE 'safe' END AS kind,
	       CASE WHEN i % 160 = 0 THEN 20000 ELSE 100 END * (1 + random()) AS y
	FROM generate_series(1, 3200) i});
unlike(messages($node, "SELECT bpn_train('m', 'TABLE claims', options => @{[ literal(\%small) ]})"), qr/far from/,
	'twenty large claims are not taken for mistakes');
cmp_ok(abs(query($node, "SELECT avg(bpn_predict('m', c)) / avg(y) FROM claims c WHERE kind = 'risky'") - 1), '<', 0.35,
	'  and their segment is predicted at its mean');

like(messages($node, "SELECT bpn_train('m', 'SELECT x, CASE WHEN row_number() OVER () < 3 THEN -1e9 ELSE x END AS y FROM claims',
		options => @{[ literal(\%small) ]})"), qr/2 values of the target are far from/, 'two mistyped targets are named');
cmp_ok(query($node, "SELECT bpn_evaluate('m', 'SELECT x, x AS y FROM claims')->'r2'"), '>', 0.95, '  and do no harm');

done_testing();
