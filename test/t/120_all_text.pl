# A public table that was loaded with every column as text is encoded as the typed table is.
use strict;
use warnings;

use BpnTest;
use PostgreSQL::Test::Utils;
use Test::More;

only_once();

my $data = $ENV{BPN_DATA} // '';

plan skip_all => 'the public data sets are absent' unless -f "$data/sets.tsv";

my $node = start_node('all_text');
my $untrained = literal({ hidden => [], epochs => 0, ensemble => 1, ignore => [qw(place is_test)] });

for my $line (grep { /\tplain$/ } split /\n/, slurp_file("$data/sets.tsv"))
{
	my ($name, $task, $targets) = split /\t/, $line;
	my $copy = "FROM PROGRAM 'gzip -dc $data/$name.csv.gz | head -n 8000 | nl -s,' CSV HEADER\n";
	# Text that holds t and f is two categories, so the typed table has its booleans as text too.
	my $typed = slurp_file("$data/$name.sql") =~ s/ boolean\b/ text/gr;
	my $written = $typed =~ s/TABLE $name/TABLE written/r =~ s/^(\s+\w+) [^,\n]+/$1 text/gmr;

	s/\(/(place int,/ for $typed, $written;
	query($node, "$typed $written \\copy $name $copy \\copy written $copy");
	query($node, "SELECT bpn_train('${name}_$_', 'TABLE $_ ORDER BY place', '$targets', '$task', $untrained)") for $name, 'written';
	is(query($node, qq{SELECT count(DISTINCT summary->'inputs') FROM bpn_models WHERE name LIKE '${name}_%'}), 1, "$name: as many inputs");
	# Means are summed in pieces whose size follows the width of a row, so they may round differently.
	cmp_ok(query($node, qq{
			SELECT max(abs(a - b) / (1 + abs(a)))
			FROM $name t JOIN written w USING (place),
			unnest(bpn_activations('${name}_$name', 0, t)::float8[] || bpn_outputs('${name}_$name', t),
			       bpn_activations('${name}_written', 0, w)::float8[] || bpn_outputs('${name}_written', w)) v(a, b)
			WHERE place <= 300}),
		'<', 1e-5, "$name: the same inputs and outputs");
	query($node, "DROP TABLE $name, written");
}

done_testing();
