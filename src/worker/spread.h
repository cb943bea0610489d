/* Where a value's rows lie and how widely, measured so that a few odd rows cannot decide it. */
#ifndef BPN_SPREAD_H
#define BPN_SPREAD_H

#include "worker/survey.h"

typedef struct BpnSpread {
    double center;
    double scale; /* 0 if it is not known to vary */
} BpnSpread;

double bpn_quantile(const BpnValueStats *stats, double share);
/* How many sampled values from `first` on are equal. */
int32_t bpn_run_length(const BpnValueStats *stats, int32_t first);
/* The position in the sample of the first of its commonest value. */
int32_t bpn_longest_run(const BpnValueStats *stats);

/* The median and the range between the quartiles, without a sentinel such as -9999. */
BpnSpread bpn_quartile_spread(const BpnValueStats *stats);
/* The mean and the deviation, unless outliers have swollen them. */
BpnSpread bpn_guarded_spread(const BpnValueStats *stats);

#endif
