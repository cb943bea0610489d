/* Gives a scan's rows more cells, from what was set aside, once all the rows have shown which. */
#ifndef BPN_REWRITE_H
#define BPN_REWRITE_H

#include "pg/scan/scan.h"

#include "access/parallel.h"

/* Gives a list of BpnField their places at the end of the row. In earlier rows they are missing. */
void bpn_add_fields(BpnScan *scan, List *fields);

/* Gives the features at paths their cells, from the spooled documents. */
void bpn_add_path_cells(BpnScan *scan);

/*
 * Gives each feature with a bag the cell of its text, and each column whose keeper's numbers are
 * wanted the cell of its number. A row in which that leaves a target missing is skipped.
 */
void bpn_add_kept_cells(BpnScan *scan);

PGDLLEXPORT void bpn_rewrite_in_worker(dsm_segment *segment, shm_toc *toc);

#endif
