/* Reads the pieces of a plan with PostgreSQL's parallel workers, to the result of a serial scan. */
#ifndef BPN_PARALLEL_H
#define BPN_PARALLEL_H

#include "pg/scan/pieces.h"
#include "pg/scan/receiver.h"

/* The run's receiver is a BpnReceiver. With no worker wanted or free, the backend reads alone. */
void bpn_run_in_parallel(BpnPieceRun run, TupleDesc columns);

#endif
