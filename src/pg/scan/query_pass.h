/* The pass of a scan that takes its query's rows. */
#ifndef BPN_QUERY_PASS_H
#define BPN_QUERY_PASS_H

#include "pg/scan/scan.h"

#include "access/parallel.h"

/* Makes the scan's file, and gives its columns their fields. */
BpnPass *bpn_start_query_pass(BpnScan *scan);

PGDLLEXPORT void bpn_scan_in_worker(dsm_segment *segment, shm_toc *toc);

#endif
