# The examples in the README and the manual run as they are written, and do what the text says.
use strict;
use warnings;

use BpnTest;
use JSON::PP;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = start_node('manual');

sub blocks
{
	my ($page, $language) = @_;
	return slurp_file($page) =~ /^```$language\n(.*?)^```$/msg;
}

# In order, in one session.
sub run_sql_of
{
	my ($page, $database) = @_;
	my @blocks = blocks($page, 'sql');

	ok(@blocks, "$page has SQL");
	return is(sql_error($node, join('', @blocks), $database), '', "the SQL of $page runs");
}

query($node, "CREATE DATABASE $_") for qw(readme tutorial);
run_sql_of('README.md', 'readme');
cmp_ok(abs(query($node, "SELECT bpn_predict('model', 0.5)", 'readme') - sin 1.5), '<', 0.02, 'and predicts what it says');
run_sql_of($_, 'tutorial') for qw(docs/tutorial.md docs/explaining.md docs/install.md);
run_sql_of('docs/text.md', 'readme');
is(query($node, grep({ /bpn_classify/ } split /^/, slurp_file('docs/text.md')), 'readme'), 'delivery', '  and routes the ticket');

run_sql_of('docs/forecasting.md', 'readme');
is(query($node, 'SELECT count(*), min(day), max(day) FROM plan', 'readme'), '168|2025-01-01|2025-01-28', '  and plans four weeks');

sub tutorial { return query($node, $_[0], 'tutorial'); }

is(tutorial("SELECT string_agg(concat_ws(' ', version, active, summary->>'device'), ', ' ORDER BY version) FROM bpn_models WHERE name = 'churn'"),
	"1 t $device, 2 f $device", 'the better version was kept, and then rolled back from');
is(tutorial("SELECT string_agg(feature, ' ') FROM (SELECT * FROM bpn_importance('churn', 'TABLE to_judge') LIMIT 2) s"),
	'logins tickets', 'the columns that lead');
is(tutorial('SELECT string_agg(round(risk)::text, $$ $$ ORDER BY id) FROM customers WHERE id > 4000'), '1 0', 'new rows are scored');
is(tutorial("SELECT summary -> 'activated' FROM bpn_models WHERE name = 'churn' AND version = 2"), 'true', 'retraining activated it');
like(tutorial(grep { /bpn_drift/ } blocks('docs/tutorial.md', 'sql')), qr/^spend\n?\z/, 'only the column in cents has drifted');
run_sql_of($_, 'tutorial') for qw(docs/judging.md docs/validation.md docs/amounts.md);
is(tutorial("SELECT round(bpn_predict('claims', 25, 1)::numeric, 1)"), 0.4, 'the claims of a year');
is(tutorial("SELECT abs(bpn_quantile('trip', 0.05, 20) - 21) < 1.5, abs(bpn_quantile('trip', 0.95, 20) - 39) < 1.5"), 't|t', 'the range of a trip');

my ($seconds) = slurp_file('docs/onnx.md') =~ /compute the input as `(.*?)`/;
is(query($node, qq{SELECT bpn_train('spans', 'SELECT i * interval ''5 months'' AS i, i AS y FROM generate_series(1, 99) i',
		options => '{"epochs": 1}') \\gset
	SELECT bool_and(bpn_predict('spans', i) = bpn_predict('spans', $seconds))
	FROM unnest('{2 years 3 months 4 days 5 s, -14 months, 11 months, 400 days}'::interval[]) i}),
	't', "an interval's seconds are those of the rule for ONNX");

my $meta = decode_json(slurp_file('META.json'));
my $version = tutorial("SELECT extversion FROM pg_extension WHERE extname = 'bpn'");
is("$meta->{version} $meta->{provides}{bpn}{version}", "$version $version", 'META.json has the version');
ok(-f $meta->{provides}{bpn}{$_}, "and its $_ exists") for qw(file docfile);

SKIP:
{
	skip 'there is no Python with onnxruntime and scikit-learn', 1 unless $ENV{BPN_PYTHON_ONNX};
	my $folder = PostgreSQL::Test::Utils::tempdir;
	my ($export, $import) = blocks('docs/onnx.md', 'sh');
	my ($run, $fit) = blocks('docs/onnx.md', 'python');
	my $output_of = sub {
		my ($stdout, $stderr) = run_command([ 'sh', '-c', 'cd "$0" && exec "$@"', $folder, @_ ]);
		note $stderr;
		return $stdout;
	};

	local @ENV{qw(PGHOST PGPORT PGDATABASE)} = ($node->host, $node->port, 'tutorial');
	$output_of->('sh', '-c', $export);
	my $probabilities = decode_json($output_of->($ENV{BPN_PYTHON_ONNX}, '-c', $run));
	cmp_ok(abs($probabilities->[0][1] - tutorial("SELECT bpn_probability('churn', 'true', 'free', '2024-06-01', NULL, 2, 5)")),
		'<', 1e-5, 'the way out, through ONNX Runtime');

	my $expected = decode_json($output_of->($ENV{BPN_PYTHON_ONNX}, '-c', $fit))->[0];
	cmp_ok(abs($output_of->('sh', '-c', $import) - $expected), '<', 1e-5, 'the way in, from scikit-learn');
}

done_testing();
