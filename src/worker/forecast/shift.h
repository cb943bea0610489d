/* Finds each series' latest sudden change of level. */
#ifndef BPN_SHIFT_H
#define BPN_SHIFT_H

#include "worker/forecast/series.h"

/* Sets a series' shifts from its past alone. */
void bpn_find_own_shifts(const BpnPanel *panel, BpnSeries *series);

/* Gives it those of all the series together, if it has none and moved with them. */
void bpn_share_shifts(const BpnPanel *panel, const BpnSeries *all, BpnSeries *series);

/* The steps from a shift on that its size is measured by. */
int32_t bpn_shift_steps(const BpnPanel *panel);

#endif
