/* After the scan: each JSON column gives way to a feature for each of its commoner paths. */
#ifndef BPN_PATHS_H
#define BPN_PATHS_H

#include "pg/scan/scan.h"
#include "pg/train/options.h"

/* Text at a path gets a census, as a text column has. */
void bpn_expand_documents(BpnScan *scan, const BpnGivenOptions *options);

#endif
