/* What happens when a backend loads bpn.so. This is the one file that may include every room. */
#include "pg/batch/batch.h"
#include "pg/link/client.h"
#include "pg/settings.h"
#include "pg/store/catalog.h"

PG_MODULE_MAGIC;

PGDLLEXPORT void _PG_init(void);

void _PG_init(void)
{
    bpn_define_settings();
    bpn_init_catalog();
    bpn_init_client();
    bpn_init_batch_planner();
    bpn_init_batch_scan();
}
