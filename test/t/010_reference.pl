# Training runs whose right answers PyTorch computed in float64, from the definitions in the manual.
use strict;
use warnings;

use BpnTest;
use JSON::PP;
use List::Util qw(max);
use PostgreSQL::Test::Utils;
use Test::More;

# The largest difference between two structures of numbers, or infinity if their shapes differ.
sub distance
{
	my ($got, $expected) = @_;

	return 9**9**9 if !defined $got || ref $got ne ref $expected;
	return abs($got - $expected) unless ref $expected;
	return max(map { distance($got->{$_}, $expected->{$_}) } keys %$expected) if ref $expected eq 'HASH';
	return 9**9**9 if @$got != @$expected;
	return max(map { distance($got->[$_], $expected->[$_]) } 0 .. $#$expected);
}

my $node = start_node('reference');
my $text = slurp_file('test/data/reference_cases.json');
my $cases = decode_json($text);

# PostgreSQL reads the inputs itself, since Perl would print them with 15 digits.
query($node, 'CREATE TABLE cases AS SELECT c FROM jsonb_array_elements(' . literal($text) . ') c');
cmp_ok(scalar @$cases, '>=', 17, 'the cases are there');

for my $case (@$cases)
{
	my $name = $case->{name};
	my $type = $case->{task} eq 'regression' ? 'float8[]' : 'int';
	my $columns = $case->{options}{weight_column} || $case->{options}{exposure_column} ? 'x, y, w' : 'x, y';

	query($node, qq{
		CREATE TABLE $name AS SELECT r.*
		FROM cases, jsonb_to_recordset(c->'rows') r(id int, x float8[], y $type, w float8)
		WHERE c->>'name' = '$name'});
	for my $precision ([ fp64 => 1e-9 ], [ fp32 => 1e-4 ])
	{
		my $got = query_json($node, qq{
			SELECT bpn_train('m', 'SELECT $columns FROM $name ORDER BY id', 'y', c->>'task',
			                 c->'options' || '{"precision": "$precision->[0]"}')->>'device' AS device
			FROM cases WHERE c->>'name' = '$name' \\gset
			SELECT json_build_object(
			    'device', :'device',
			    'layers', (SELECT json_agg(w ORDER BY layer) FROM bpn_weights('m') w),
			    'train_loss', (SELECT json_agg(train_loss ORDER BY epoch) FROM bpn_history('m')),
			    'outputs', (SELECT json_agg(bpn_outputs('m', r) ORDER BY id) FROM $name r))});

		is($got->{device}, $device, "$name ran on $device");
		cmp_ok(distance($got, $case->{expected}), '<=', $precision->[1], "$name in $precision->[0]");
	}
}

done_testing();
