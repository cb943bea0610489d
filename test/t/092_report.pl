# bpn_report: its figures are those of the other functions, and a browser shows names as text.
use strict;
use warnings;

use BpnTest;
use File::Copy;
use JSON::PP;
use List::Util qw(min);
use PostgreSQL::Test::Utils;
use Test::More;

my $node = start_node('report');
my $small = q{options => '{"hidden": [8], "epochs": 6, "ensemble": 2, "learning_rate": 0.02, "validation": 0.2}'};

sub report { return query($node, 'SELECT bpn_report(' . join(', ', map { literal($_) } @_) . ')'); }
sub titles { return join ', ', $_[0] =~ m{<h2>(.*?)</h2>}g; }
sub card { return ($_[0] =~ m{<h2>$_[1]</h2>(.*?)</section>}s)[0]; }

# The points of a chart whose axes go from 0 to 1, as its dashed diagonal does.
sub shares
{
	my ($card) = @_;
	my ($left, $bottom, $right, $top) = $card =~ /class="chance" d="M(\S+) (\S+)L(\S+) (\S+)"/;

	return map { my ($x, $y) = split /,/; [ ($x - $left) / ($right - $left), ($y - $bottom) / ($top - $bottom) ] }
	  split ' ', ($card =~ /<polyline points="(.*?)"/)[0];
}

query($node, q{
	SELECT setseed(0.5);
	CREATE TABLE t AS
	SELECT *, a + (colour = 'red' IS TRUE)::int * 0.3 + random() * 0.8 AS y
	FROM (SELECT random() AS a, random()::real AS noise, CASE WHEN g % 7 > 0 THEN (ARRAY['red', 'blue'])[1 + g % 2] END AS colour
	      FROM generate_series(1, 900) g) s;
	CREATE VIEW two AS SELECT a, noise, colour, y > 1.2 AS high FROM t;
	CREATE FUNCTION announce() RETURNS boolean STABLE LANGUAGE plpgsql AS 'BEGIN RAISE NOTICE $$scanned$$; RETURN true; END'});
is(query($node, "SELECT bpn_train('two', 'TABLE two', $small)->>'device'"), $device, "trained on $device");

my $page = report('two');
is(titles($page), 'Metrics, Learning curves, What was trained', 'the parts without a query');
like(card($page, 'What was trained'), qr{TABLE two.*a, noise, colour.*8 \w+ &rarr; 2 softmax}s, 'what was trained on what');
is(() = $page =~ /<polyline points="(?:\S+ ){6}"/g, 4, 'two curves of six epochs for each member');

$page = report('two', 'TABLE two');
is(titles($page), 'Metrics, Learning curves, Importance, Confusion matrix, ROC, Calibration, Drift, What was trained',
	'the parts with a query');
unlike($page, qr/<script|\b(?:src|href)=|url\(|\@import|https?:/, 'it needs nothing from elsewhere');

my $metrics = query_json($node, "SELECT bpn_evaluate('two', 'TABLE two')");
my $summary = query_json($node, "SELECT summary FROM bpn_models WHERE name = 'two'");
my $cells = join '', map { sprintf '<td>%.4g</td>', $_->{log_loss} } $metrics, @$summary{qw(validation baseline)};
like($page, qr/Log loss<\/th>\Q$cells/, 'metrics stand beside the baseline');
is(join(' ', card($page, 'Confusion matrix') =~ m{>(\d+)</td>}g),
	query($node, "SELECT string_agg(count::text, ' ') FROM bpn_confusion('two', 'TABLE two')"), 'the confusion matrix');
is(join(' ', card($page, 'Importance') =~ m{<th>(\w+)</th>}g), 'a colour noise', 'importance');

my @roc = shares(card($page, 'ROC'));
my $area = 0;
$area += ($roc[$_][0] - $roc[ $_ - 1 ][0]) * ($roc[$_][1] + $roc[ $_ - 1 ][1]) / 2 for 1 .. $#roc;
cmp_ok(abs($area - $metrics->{roc_auc}), '<', 0.002, 'the area under the drawn curve is roc_auc');

my @drawn = shares(card($page, 'Calibration'));
my $tenths = query_json($node, q{
	SELECT json_agg(point ORDER BY tenth) FROM (
	    SELECT tenth, ARRAY[avg(p), avg(high::int)] AS point
	    FROM (SELECT *, ntile(10) OVER (ORDER BY p DESC) AS tenth FROM two r, bpn_probability('two', 'true', r) p) s
	    GROUP BY tenth) s});
is(scalar(grep { abs($drawn[$_][0] - $tenths->[$_][0]) + abs($drawn[$_][1] - $tenths->[$_][1]) < 0.002 } 0 .. 9),
	10, 'calibration is that of each tenth of the rows');

query($node, "SELECT bpn_train('eager', 'TABLE two', $small\::jsonb || '{\"threshold\": 0.25}')");
my $eager = report('eager', 'SELECT a, noise * 100 AS noise, colour, high FROM two');
my $recall = query($node, "SELECT bpn_evaluate('eager', 'SELECT a, noise * 100 AS noise, colour, high FROM two') -> 'recall'");
my ($bottom, $top, $mark) = card($eager, 'ROC') =~ /class="chance" d="M\S+ (\S+)L\S+ (\S+)".*cy="(\S+)" r="5"/s;
cmp_ok(abs(($mark - $bottom) / ($top - $bottom) - $recall), '<', 0.002, 'the threshold is marked at its recall');
like(card($eager, $_), qr/threshold 0\.25/, "and named under $_") for qw(ROC Calibration);
like(card($eager, 'Drift'), qr{</thead>\n<tr><th>noise</th>.*>drifted<}, 'the column that has drifted comes first');
unlike(card($page, 'Drift'), qr/drifted/, 'and none has on the training rows');

my (undef, undef, $notices) = $node->psql('postgres', "SELECT bpn_report('two', 'SELECT * FROM two WHERE (SELECT announce())')");
is(() = $notices =~ /scanned/g, 1, 'the query runs once');
like(card(report('two', 'SELECT two.* FROM two, generate_series(1, 12)'), 'ROC'), qr/sample of 10,000 rows/, 'a sample is called one');

query($node, qq{
	SELECT bpn_train('values', 'TABLE t', 'a, y', $small);
	SELECT bpn_train('many', 'SELECT a, round(y * 40)::text AS y FROM t', $small);
	SELECT bpn_train('flat', 'SELECT a, 1 AS y FROM t', options => '{"preset": "classic", "epochs": 1}')});
$page = report('values', 'TABLE t');
is(() = $page =~ /Predicted against actual/g, 2, 'a chart for each target');
is(() = card($page, 'Predicted against actual') =~ /<circle/g, 900, 'a dot for each row');
like(titles(report('many', 'SELECT a, round(y * 40)::text AS y FROM t')), qr/Commonest mistakes, ROC/, 'many classes get a list');
unlike(report(@$_), qr/\b(?:nan|inf|infinity)\b/i, "no undefined number for @$_")
  for [ 'two', 'TABLE two LIMIT 1' ], [ 'values', 'TABLE t LIMIT 1' ], [ 'flat', 'SELECT 1 AS a, 1 AS y' ], ['flat'],
  [ 'values', 'SELECT noise, colour, 1e308 AS a, (noise - 0.5) * 1e308 AS y FROM t' ];
like(sql_error($node, "SELECT bpn_report('two', 'TABLE t')"), qr/42703.*"high"/, 'a missing column is named');

my @names = ('<img src=x> & "größe"', '</td><script>1</script>', '<b>' . 'long' x 30, '<u>unseen', '<em>model');
my $marked = qq{SELECT a AS "<img src=x> & ""größe""", 1 AS "<s>", CASE WHEN y > 1 THEN '$names[1]' ELSE '$names[2]' END AS "<q>" FROM t};
query($node, "SELECT bpn_train('$names[4]', " . literal($marked) . ", $small)");
$page = report($names[4], "$marked UNION ALL SELECT 0, 1, '$names[3]'");
unlike($page, qr/<(?:img|script|b|u|em|s|q)\b/, 'names and labels are escaped');
unlike($page, qr/[^\n -~]/, 'the page is ASCII');

SKIP:
{
	my ($browser) = grep { -x } map { "$_/chromium" } split /:/, $ENV{PATH};

	skip 'Chromium is not installed', 1 unless $browser;
	my $folder = PostgreSQL::Test::Utils::tempdir;

	append_to_file("$folder/report.html", $page);
	copy('test/clients/report_frames.html', $folder) or die $!;
	my ($dom, $log) = run_command([ $browser, qw(--headless --no-sandbox --disable-gpu --disable-background-networking),
		'--host-resolver-rules=MAP * ~NOTFOUND', '--allow-file-access-from-files', "--user-data-dir=$folder/profile",
		'--dump-dom', "file://$folder/report_frames.html" ]);
	my ($seen) = $dom =~ /<pre id="seen">([^<]+)/ or die $log;
	my ($phone, $desktop) = @{ decode_json($seen =~ s/%(..)/chr hex $1/ger) };

	utf8::decode($_) for @names;
	ok(index($phone->{text}, $names[$_]) >= 0, "name $_ is text in the browser") for 0 .. $#names;
	is("@{ $phone->{elements} }",
		'circle code dd dl dt g h1 h2 i main p path polyline rect section span svg table tbody td text th thead tr',
		'and makes no element');
	is("$phone->{overflow} $desktop->{overflow}", '0 0', 'the page fits a phone and a desktop');
	is("@{ $phone->{matrix_overflow} } @{ $desktop->{matrix_overflow} }", '0 0', 'a long label leaves the matrix in view');
	is("$phone->{columns} $desktop->{columns}", '1 3', 'in one column, and in three');
	cmp_ok(min(@{ $phone->{chart_widths} }), '>', 250, 'charts stay readable');
}

done_testing();
