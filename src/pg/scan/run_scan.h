/* Runs a query into a file of rows for the worker. */
#ifndef BPN_RUN_SCAN_H
#define BPN_RUN_SCAN_H

#include "pg/scan/scan.h"

void bpn_run_scan(BpnScan *scan);
/* For two scans of one query, both of which see the same rows. */
void bpn_run_two_scans(BpnScan *first, BpnScan *second);

#endif
