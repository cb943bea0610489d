/* Statistics of pairs of ids, such as what one manager's staff are granted of one resource. */
#ifndef BPN_PAIRS_H
#define BPN_PAIRS_H

#include "worker/value_means.h"

/* Adds fitted columns for the pairs among those that it has, with `room` keys between them. */
bool bpn_add_pairs(const BpnSurvey *survey, const BpnHead *head, int32_t room,
                   BpnStatistics *statistics);

#endif
