# Labels and column names survive any database encoding, and a move between two.
use strict;
use warnings;

use BpnTest;
use Test::More;

my $node = start_node('encodings');

$ENV{PGCLIENTENCODING} = 'UTF8';
for my $encoding ('LATIN1', 'SQL_ASCII')
{
	my $database = lc $encoding;

	query($node, "CREATE DATABASE $database ENCODING '$encoding' TEMPLATE template0");
	is( query($node, q{
			CREATE EXTENSION bpn;
			CREATE TABLE t AS SELECT (ARRAY['Málaga', 'Köln'])[i % 2 + 1] AS "città", (ARRAY['été', 'l''hiver, "froid"'])[i % 2 + 1] AS y
			FROM generate_series(1, 100) i;
			SELECT bpn_train('modèle', 'TABLE t', options => '{"hidden": [8], "epochs": 40, "learning_rate": 0.05}')->'classes';
			SELECT bpn_evaluate('modèle', 'TABLE t')->'accuracy'}, $database),
		qq{["l'hiver, \\"froid\\"", "été"]\n1},
		"trained in $encoding");

	my $bytes = query($node, 'SELECT model FROM bpn_models', $database);
	my $check = q{
		SELECT bpn_classify('modèle', 'Málaga'), bpn_classify('modèle', r), bpn_classify('modèle', '{"città": "Köln"}'),
		       bpn_probability('modèle', 'été', 'Málaga') > 0.9, bpn_probabilities('modèle', r) ? 'été'
		FROM (SELECT 'Málaga' AS "città") r};

	is(query($node, $check, $database), q{été|été|l'hiver, "froid"|t|t}, "labels come back in $encoding");
	query($node, "SELECT bpn_import('modèle', '$bytes')");
	is(query($node, $check), q{été|été|l'hiver, "froid"|t|t}, "and after a move from $encoding to UTF8");
}

done_testing();
