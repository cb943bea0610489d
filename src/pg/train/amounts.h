/* What a regression can be asked for besides: a loss with a log link, exposures, and quantiles. */
#ifndef BPN_AMOUNTS_H
#define BPN_AMOUNTS_H

#include "pg/scan/scan.h"
#include "pg/train/roles.h"

/* Such a loss makes the task a regression. Any other leaves it as it is. */
BpnTask bpn_task_for_loss(const BpnGivenOptions *options, BpnTask task);

/* Marks the feature that the option "exposure_column" names, if it is given. */
void bpn_mark_exposure(BpnScan *scan, const BpnGivenOptions *options);

/* Refuses the option "quantiles" unless the scan has one target that it suits. */
void bpn_check_quantiles(const BpnScan *scan, const BpnGivenOptions *options);

#endif
