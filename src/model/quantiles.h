/*
 * A regression's spread. After the mean, its network has an output for each of a few levels, which
 * learns that quantile by the pinball loss. Held-out rows then say how far each must be moved to
 * have its share of targets below it (Romano et al., "Conformalized quantile regression").
 */
#ifndef BPN_QUANTILES_H
#define BPN_QUANTILES_H

#include <stdint.h>

#include "model/generic.h"

/* Stored models depend on these. */
#define BPN_LEVELS 9
#define BPN_MEDIAN 4
#define BPN_LOW_DECILE 2
#define BPN_HIGH_DECILE 6
#define BPN_LEAST_SPREAD 0.001 /* in the units of the outputs */

BPN_SHARED double bpn_level(int32_t number)
{
    int32_t steps = number < BPN_MEDIAN ? BPN_MEDIAN - number : number - BPN_MEDIAN;
    int32_t percent = steps == 0 ? 0 : steps == 1 ? 25 : steps == 2 ? 40 : steps == 3 ? 45 : 49;

    return (number < BPN_MEDIAN ? 50 - percent : 50 + percent) / 100.0;
}

/* Together the levels count about as much as the mean does, so that it stays as good. */
#define BPN_PINBALL_WEIGHT 0.1

BPN_GENERIC real bpn_pinball_loss(int32_t number, real z, real target, real *gradient)
{
    *gradient = (real)BPN_PINBALL_WEIGHT * ((real)(z > target) - (real)bpn_level(number));
    return *gradient * (z - target);
}

/* A row's quantiles are moved in units of this, so that a narrow range stays narrow. */
static inline double bpn_spread_of(const double *quantiles)
{
    return fabs(quantiles[BPN_HIGH_DECILE] - quantiles[BPN_LOW_DECILE]) + BPN_LEAST_SPREAD;
}

/* Moves a row's quantiles by their shifts, and then keeps each from crossing its inner neighbour.
 */
void bpn_settle_quantiles(const double *shifts, double *quantiles);

/* The quantile at any level from the first to the last. */
double bpn_quantile_at(const double *quantiles, double level);

#endif
