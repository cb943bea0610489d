# A program written against an earlier release keeps working: all that test/data/interface_*.txt lists
# is still there. Additions are free.
use strict;
use warnings;

use BpnTest;
use JSON::PP;
use PostgreSQL::Test::Utils;
use Test::More;

only_once();

my $node = start_node('interface');
my %present = map { $_ => 1 } split /\n/, query($node, slurp_file('test/data/interface.sql'));

# The SQLSTATE and message of a small training with these options, or "accepted".
query($node, q{
	CREATE FUNCTION outcome(task text, options jsonb) RETURNS text LANGUAGE plpgsql AS $$
	BEGIN
	    PERFORM bpn_train('m', 'SELECT a, weight, yes FROM examples', task => task, options => options);
	    RETURN 'accepted';
	EXCEPTION WHEN OTHERS THEN
	    RETURN SQLSTATE || ' ' || SQLERRM;
	END $$;
	SELECT outcome(NULL, '{"epochs": 1, "hidden": [4]}')});

sub outcome
{
	my ($task, $options) = @_;

	$options->{epochs} //= 1 unless $options->{search} && $options->{search}{epochs};
	return query($node, "SET client_min_messages = warning; SELECT outcome($task, @{[ literal($options) ]})");
}

# make prints its rules, and runs none because the first goal does not exist.
sub has_target
{
	my ($target) = @_;

	delete local @ENV{qw(MAKEFLAGS BUILD)};
	my ($rules) = run_command([ 'make', '--print-data-base', '--dry-run', 'no-such-goal', $target ]);
	my ($rule) = $rules =~ /(?<!# Not a target:)\n(\Q$target\E:.*?)\n\n/s;

	return $rule && ($rule !~ m{scripts/\$@} || -x "scripts/$target");
}

my @facts = grep { !/^(#|$)/ } map { split /\n/, slurp_file($_) } glob 'test/data/interface_*.txt';

ok(scalar @facts, 'there is a list');
for my $fact (@facts)
{
	if ($fact =~ /^options (.*)/)
	{
		# Without a GPU, "cuda" is a known word that cannot be served.
		my $options = decode_json($1);
		my $expected = ($options->{device} // '') eq 'cuda' ? qr/^(accepted$|55000 )/ : qr/^accepted$/;

		like(outcome('NULL', $options), $expected, $fact);
	}
	elsif ($fact =~ /^task (.*)/)
	{
		is(outcome(literal("$1"), {}), 'accepted', $fact);
	}
	elsif ($fact =~ /^make (.*)/)
	{
		ok(has_target("$1"), $fact);
	}
	else
	{
		ok($present{$fact}, $fact);
	}
}

done_testing();
