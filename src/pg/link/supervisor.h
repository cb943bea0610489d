/* The background worker, which only runs bpn_worker and passes its messages to the log. */
#ifndef BPN_SUPERVISOR_H
#define BPN_SUPERVISOR_H

#include "pg/bpn.h"

#include "postmaster/bgworker.h"

/* The program is installed beside this library. */
char *bpn_worker_path(void);

/* Returns NULL if no worker slot is free. A missing program is an error. */
BackgroundWorkerHandle *bpn_launch_supervisor(void);

PGDLLEXPORT void bpn_supervise(Datum argument);

#endif
