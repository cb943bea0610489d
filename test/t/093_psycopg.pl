# Parameters, jsonb rows and cancel through psycopg 3.
use strict;
use warnings;

use BpnClient;
use Test::More;

plan skip_all => 'there is no Python with psycopg 3' unless $ENV{BPN_PYTHON_PSYCOPG};
check_client('psycopg', $ENV{BPN_PYTHON_PSYCOPG}, 'test/clients/with_psycopg.py');
done_testing();
