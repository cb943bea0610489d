/* What was known of all the series at some time. */
#ifndef BPN_PAST_H
#define BPN_PAST_H

#include "worker/forecast/series.h"

/* Sets each series' past to what was known at that position. */
void bpn_go_back_to(BpnPanel *panel, int64_t position);

/* The logarithm of how all the series together grew in a step, over so many before an origin. */
double bpn_common_growth(const BpnPanel *panel, const BpnSeries *series, int32_t origin,
                         int64_t steps);

#endif
