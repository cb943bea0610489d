# The limits in docs/operations.md: each can be reached, and one more is refused.
use strict;
use warnings;

use BpnJobs;
use BpnServer;
use BpnTest;
use Test::More;

only_once();

my $node = start_node('limits');

# A limit that is checked only after the scan would meet this division first.
my %unscanned = (query => 'SELECT a, y / 0 AS y FROM points');

sub refused
{
	my ($error, $name, @options) = @_;
	return like(sql_error($node, 'SELECT ' . train_sql('m', @options)), qr/ERROR:  $error.*\nHINT/, $name);
}

sub reached
{
	my ($name, @options) = @_;
	return is(sql_error($node, 'SELECT ' . train_sql('m', epochs => 1, @options)), '', $name);
}

sub array_of
{
	return (query => "SELECT array_fill(i::real, ARRAY[$_[0]]) AS x, i * 0.5 AS y FROM generate_series(1, 2) i");
}

sub classes
{
	return (query => "SELECT i AS x, 'c' || i AS y FROM generate_series(1, $_[0]) i");
}

sub seeds
{
	return (search => { seed => [ 1 .. $_[0] ] }, validation => 0.2);
}

create_points($node);
train_quickly($node);

refused('22023: option "hidden" cannot take 1048577', 'width', %unscanned, hidden => [1048577]);
refused('22023: option "hidden" has 64 layers', 'layers', %unscanned, hidden => [ (2) x 64 ]);
refused('22023: option "ensemble" cannot take 65', 'members', %unscanned, ensemble => 65);
refused('22023: option "search" has more than 256', 'combinations', %unscanned, seeds(257));
refused('54000: with column "x" a row has more than 1048576 values', 'values', array_of(1048577));
refused('54000: column "y" has more than 65535 classes', 'classes', classes(65536));
refused('54000: the model would have .* parameters, but the model format allows 201326592',
	'parameters', %unscanned, hidden => [ 15000, 15000 ]);
refused('54000: the model would have .* parameters, but the model format allows 100663296',
	'parameters in fp64', hidden => [ 11000, 11000 ], precision => 'fp64');
refused('54000: the network and one batch need \d+ MB, but bpn.memory_limit allows 2048 MB',
	'memory', hidden => [ 10000, 10000 ]);
like(sql_error($node, 'SELECT ' . train_sql('n' x 201, %unscanned)), qr/ERROR:  42622: .* at most 200 bytes/, 'name');

SKIP:
{
	my $peak = status_of(worker_pid($node), 'VmHWM') or skip 'this kernel does not report peak memory', 1;

	cmp_ok($peak, '<', 100_000, 'the worker took no memory for any of them');
}

my $columns = join ', ', map { "a * $_ AS x$_" } 1 .. 1663;

reached('1664 columns', query => "SELECT $columns, y FROM points LIMIT 8");
reached('1048576 values', array_of(1048575), hidden => [], epochs => 0);
reached('1048576 units', query => 'TABLE points LIMIT 2', hidden => [1048576], epochs => 0);
reached('63 hidden layers', hidden => [ (2) x 63 ]);
reached('64 members', ensemble => 64);
reached('256 combinations', seeds(256));
reached('65535 classes', classes(65535), hidden => [2], encoding => 'standard', epochs => 0);
is(query($node, "SELECT cardinality(bpn_outputs('m', 1))"), 65535, '  which predict');
is(train_quickly($node, 'n' x 200), 'cpu', 'a name of 200 bytes');

done_testing();
