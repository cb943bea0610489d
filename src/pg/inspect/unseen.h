/* NOTICEs about categories and classes that a model does not know. */
#ifndef BPN_UNSEEN_H
#define BPN_UNSEEN_H

#include "pg/scan/scan.h"

/* For a scan of the model's columns that has run. */
void bpn_advise_on_unseen(const BpnScan *scan, const BpnModel *model);

#endif
