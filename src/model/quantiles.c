/* From a network's outputs for the levels to a quantile that never falls as the level rises. */
#include "model/quantiles.h"

#include "model/elementary.h"

void bpn_settle_quantiles(const double *shifts, double *quantiles)
{
    double spread = bpn_spread_of(quantiles);

    for (int32_t l = 0; l < BPN_LEVELS; l++)
        quantiles[l] += shifts[l] * spread;
    for (int32_t l = BPN_MEDIAN + 1; l < BPN_LEVELS; l++)
        quantiles[l] = quantiles[l] < quantiles[l - 1] ? quantiles[l - 1] : quantiles[l];
    for (int32_t l = BPN_MEDIAN - 1; l >= 0; l--)
        quantiles[l] = quantiles[l] > quantiles[l + 1] ? quantiles[l + 1] : quantiles[l];
}

static double logit(double level)
{
    return bpn_log(level / (1 - level));
}

/* The quantiles of most distributions are nearly a straight line in the level's logit. */
double bpn_quantile_at(const double *quantiles, double level)
{
    int32_t l = 0;

    while (l + 1 < BPN_LEVELS && bpn_level(l + 1) <= level)
        l++;
    if (l + 1 == BPN_LEVELS)
        return quantiles[l];

    double start = logit(bpn_level(l));
    double share = (logit(level) - start) / (logit(bpn_level(l + 1)) - start);

    return fmin(quantiles[l] + share * (quantiles[l + 1] - quantiles[l]), quantiles[l + 1]);
}
