# What the tests of scoring share.
package BpnScoring;

use strict;
use warnings;

use BpnTest;
use Exporter 'import';

our @EXPORT = qw($small_network $twin rows_sql store_constant batch_nodes);

our $small_network = literal({ hidden => [8], epochs => 5, ensemble => 1 });
our $twin = "(SELECT model FROM bpn_models WHERE name = 'm' AND active)";

# Rows of id, a, b, kind and y, the same wherever they are made.
sub rows_sql
{
	my ($count) = @_;

	return qq{SELECT i AS id, sin(i) AS a, cos(i * 7) AS b, 'kind ' || i % 3 AS kind, sin(i) + i % 3 AS y
	          FROM generate_series(1, $count) i};
}

# A statement that stores, as the next version of m, a model of one feature that always says $value.
sub store_constant
{
	my ($value) = @_;
	my $options = literal({
		preset => 'classic',
		hidden => [],
		output_activation => 'linear',
		epochs => 0,
		initial_weights => [ { weights => [ [0] ], bias => [ $value + 0 ] } ]
	});

	return "SELECT FROM bpn_train('m', 'VALUES (1.5, 1.5), (2.5, 2.5)', options => $options)";
}

sub nodes_below
{
	my ($plan) = @_;

	return (($plan->{'Custom Plan Provider'} // '') eq 'BpnPredict' ? $plan : (),
		map { nodes_below($_) } @{ $plan->{Plans} // [] });
}

# The batch nodes of a query, as EXPLAIN ANALYZE describes them in a new session.
sub batch_nodes
{
	my ($node, $sql, $settings) = @_;

	return nodes_below(query_json($node, ($settings // '') . "; EXPLAIN (ANALYZE, FORMAT JSON) $sql")->[0]{Plan});
}

1;
