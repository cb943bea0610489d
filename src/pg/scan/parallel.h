/* Runs a pass with PostgreSQL's parallel workers, to the very result that the session alone gets.
 */
#ifndef BPN_PARALLEL_H
#define BPN_PARALLEL_H

#include "pg/scan/pieces.h"

#include "access/parallel.h"

/* With no worker wanted or free, the session reads alone. The last draft is left to end. */
void bpn_run_in_parallel(BpnPieceRun run);

/* For a pass's worker_function. `restore` starts a pass from what its `describe` wrote. */
void bpn_work_on_pass(dsm_segment *segment, shm_toc *toc, BpnPass *(*restore)(BpnCodec *codec));

#endif
