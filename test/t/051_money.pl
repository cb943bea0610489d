# A model reads money with the decimals of the currency that it was trained in, whatever the session's.
use strict;
use warnings;

use BpnTest;
use Test::More;

only_once();

my %decimals = (ja_JP => 0, en_US => 2, ar_KW => 3);

$ENV{LOCPATH} = $ENV{BPN_LOCALES};
-f "$ENV{LOCPATH}/$_.UTF-8/LC_MONETARY" or plan skip_all => "there is no locale $_" for keys %decimals;

my $node = start_node('money');
# The default encoding's floor would need format 2, whatever the money.
my $options = q{options => '{"hidden": [4], "ensemble": 1, "epochs": 5, "encoding": "standard"}'};

query($node, 'CREATE TABLE amounts AS SELECT 10000.0 * i AS price, ARRAY[i, 2.0 * i] AS parts, 5000.0 * i AS cost
	FROM generate_series(1, 100) i');
for my $locale (sort keys %decimals)
{
	my $in = "SET lc_monetary = '$locale.UTF-8';";
	my $answer = "SELECT bpn_predict('plain', 500000, ARRAY[50, 100])";

	query($node, qq{$in DROP TABLE IF EXISTS sales;
		CREATE TABLE sales AS SELECT price::money, parts::money[], cost::money FROM amounts;
		SELECT bpn_train('plain', 'TABLE amounts', $options), bpn_train('m', 'TABLE sales', $options),
		       bpn_train('class', 'SELECT price, (price > 500000::money)::int * 7::money FROM sales',
		                 task => 'classification', $options)});
	my $expected = query($node, $answer);
	my $row = 'FROM sales s OFFSET 49 LIMIT 1';

	is(query($node, "$in SELECT bpn_predict('m', s) $row"), $expected, "$locale: money is read as its amount");
	is(query($node, "SELECT bpn_predict('m', s) $row"), $expected, '  in a session of another currency too');
	is(query($node, "$in SELECT bpn_predict($_)"), $expected, "  $_")
	  for "'m', 500000, ARRAY[50, 100]", "'m', ARRAY[500000, 50, 100]::money[]",
	  "'plain', 500000::money, ARRAY[50, 100]::money[]", q{'m', '{"price": "$500,000", "parts": [50, 100]}'};
	is(query($node, "SELECT value FROM sales s, bpn_explain('m', s) WHERE feature = 'price' OFFSET 49 LIMIT 1"),
		500000, '  and is explained so');
	is(query($node, "SELECT summary->'classes' FROM bpn_models WHERE name = 'class' AND active"),
		'["0", "7"]', '  and names classes so');
	is(query($node, "SELECT bpn_evaluate('m', 'TABLE sales')"),
		query($node, "SELECT bpn_evaluate('plain', 'TABLE amounts')"), '  and is evaluated so');
	is(query($node, "SELECT get_byte(model, 4) FROM bpn_models WHERE name = 'm' AND active"),
		$decimals{$locale} == 2 ? 1 : 2, '  in the oldest format that can say it');
	is( query($node, qq{SELECT bpn_train('more', 'TABLE sales', options => '{"warm_start": "m", "epochs": 0}') \\gset
			SELECT bpn_predict('more', s) $row}),
		$expected, '  and a warm start keeps the decimals');
}

like(sql_error($node, "SELECT bpn_predict('m', '$_', ARRAY[1, 2])"), qr/ERROR:  22P02: column "price".*plain number/s,
	"$_ is not guessed at")
  for '$ 1.234,56', '$500.000', '1,5';

done_testing();
