/* NOTICEs about what a user would otherwise miss. */
#ifndef BPN_ADVICE_H
#define BPN_ADVICE_H

#include "pg/scan/scan.h"

/* For a new model. Also records in the scan why each column was left out. */
void bpn_advise_on_columns(BpnScan *scan, const BpnModel *model, const uint8 *signs);

/* For a new model whose task was not given. */
void bpn_advise_on_task(const BpnScan *scan, const BpnTrainResult *result);

void bpn_advise_on_labels(const BpnScan *scan, const BpnModel *model);

void bpn_advise_on_result(const BpnTrainResult *result);

#endif
