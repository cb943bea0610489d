# No user can raise, or shake off, the administrator's settings.
use strict;
use warnings;

use BpnJobs;
use BpnTest;
use Test::More;

only_once();

my $node = start_node('settings', conf => 'bpn.memory_limit = 1MB');
my $large = 'SELECT ' . train_sql('m', hidden => [ 300, 300 ]);
my $limited = qr/ERROR:  54000: .*bpn.memory_limit allows 1 MB/;
my $load = 'SELECT count(*) FROM bpn_jobs;';

create_points($node);
query($node, 'CREATE ROLE someone LOGIN; CREATE SCHEMA AUTHORIZATION someone; GRANT SELECT ON points TO someone');
local $ENV{PGUSER} = 'someone';

like(sql_error($node, $large), $limited, 'the limit holds');
for my $name (qw(gpu gpu_memory_limit memory_limit cpu_threads max_jobs idle_timeout))
{
	like(sql_error($node, "$load SET bpn.$name = 100"), qr/ERROR:  55P02/, "bpn.$name cannot be set");
	like(sql_error($node, "ALTER ROLE someone SET bpn.$name = 100"), qr/ERROR:  42501/, '  nor for the role');
}

# Until bpn is loaded, PostgreSQL takes any value for any of its settings.
like(sql_error($node, "$_; $large"), $limited, "before loading: $_")
  for "SET bpn.memory_limit = '1GB'", "BEGIN; SET LOCAL bpn.memory_limit = '1GB'",
  "SET bpn.memory_limit = '1GB'; BEGIN; $load ROLLBACK";

for my $name (qw(gpu gpu_memory_limit MEMORY_LIMIT cpu_threads max_jobs idle_timeout))
{
	local $ENV{PGOPTIONS} = "-c bpn.$name=100";
	my (undef, undef, $errors) = $node->psql('postgres', "$large; $large", on_error_stop => 0);

	is(scalar(() = $errors =~ /ERROR:  parameter "bpn.$name" can be set only in the server's/gi),
		2, "bpn.$name among the connection's options is refused, each time");
}

done_testing();
