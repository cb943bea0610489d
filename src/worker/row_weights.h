/* Keeps rows that count for little or nothing from shaping a model in other ways than the loss. */
#ifndef BPN_ROW_WEIGHTS_H
#define BPN_ROW_WEIGHTS_H

#include "worker/spread.h"

/* Leaves out the rows of weight 0, unless that is all of them. */
bool bpn_drop_weightless_rows(BpnRows *rows);

/* Fills `spreads` with each target's weighted mean and standard deviation. */
bool bpn_weigh_targets(const BpnRows *rows, const BpnSurvey *survey, BpnSpread *spreads);

#endif
