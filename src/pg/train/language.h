/* Decides which of a new model's text columns are read as words. */
#ifndef BPN_LANGUAGE_H
#define BPN_LANGUAGE_H

#include "pg/scan/scan.h"

/* After the scan, but before any row is dropped. */
void bpn_choose_bags(BpnScan *scan);

#endif
