# Parameters, jsonb rows and cancel through node-postgres.
use strict;
use warnings;

use BpnClient;
use Test::More;

plan skip_all => 'there is no Node.js with node-postgres' if system(q{node -e 'require("pg")' 2>/dev/null}) != 0;
check_client('node_pg', 'node', 'test/clients/with_node_pg.js');
done_testing();
