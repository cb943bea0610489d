# Random statements give the same rows, or the same error, with batching and without.
#
#   BPN_QUERY_SEED=n      another series of statements
#   BPN_QUERY_ROUNDS=n    this many of each shape
use strict;
use warnings;

use BpnQueries;
use BpnTest;
use PostgreSQL::Test::Utils;
use Test::More;

my $seed = $ENV{BPN_QUERY_SEED} // 1;
my $rounds = $ENV{BPN_QUERY_ROUNDS} // 4;
my $node = start_node('queries', conf => "jit = off\nautovacuum = off\nbpn.max_jobs = 16");

query($node, slurp_file('test/data/batch_queries.sql'));
srand $seed;
note "seed $seed";

my ($errors, $quiet_faults) = (0, 0);

for my $shape (shapes())
{
	# The first of each shape has nothing in it that could keep it from being batched.
	my @cases = map { make_case($shape, $_ > 1) } 1 .. $rounds;

	# These are likely to stop short of their faulty row, but to have read it ahead.
	push @cases, map { make_case($shape, 0, $_) } qw(division infinity function condition) if stops_early($shape);

	my $script = join '', map {
		my $arguments = join ', ', map { literal($_) } @$_{qw(setup statement result)};
		"SELECT compare($arguments, ${\ ($_->{fault} ? 'true' : 'false')});\n"
	} @cases;
	my @verdicts = map { JSON::PP->new->decode($_) } split /\n/, query($node, $script);

	for my $c (0 .. $#cases)
	{
		my ($case, $verdict) = ($cases[$c], $verdicts[$c]);
		my $failed = $verdict->{off} =~ /^ERROR (?!24000)/;    # but for CURRENT OF past the last row

		is($verdict->{on}, $verdict->{off}, "$shape $c: the same")
		  or diag "$case->{setup};\n$case->{statement};\n$case->{result}";
		# A mistake in the generator would fail alike both times.
		fail("$shape $c: $verdict->{off}\n$case->{statement}") if $failed && !$case->{fault};
		$errors += $failed;
		$quiet_faults += $case->{fault} && !$failed;
	}
	cmp_ok($verdicts[0]{blocks}, '>', 0, "$shape: the worker predicted")
	  or diag "$cases[0]{setup};\n$cases[0]{statement}";
}
cmp_ok($errors, '>', 0, "$errors statements met a faulty row");
cmp_ok($quiet_faults, '>', 0, "$quiet_faults were spared theirs");

done_testing();
