/* One output's share of a row's loss, and the gradient at its z. */
#ifndef BPN_LOSS_H
#define BPN_LOSS_H

#include "model/activation.h"
#include "model/quantiles.h"

/* FANN's error function is singular at |e| = 1, and is cut off just short of that. */
#define BPN_TANH_ERROR_BOUND 0.9999999
#define BPN_TANH_ERROR_LIMIT 17

/* For a softmax output, given ln(sum(exp(z))) as its two parts, which fp32 cannot add exactly. */
BPN_GENERIC real bpn_softmax_loss(real z, real row_max, real log_sum, real target, real *gradient)
{
    real log_a = z - row_max - log_sum;

    *gradient = BPN_MATH(exp)(log_a) - target;
    return -target * log_a;
}

/*
 * Half the deviance of the mean e^z, for a power from 1 (Poisson) to 2 (gamma). It is written in
 * the ratio of the target to the mean, so that a power near 2 does not cancel its digits away.
 */
BPN_GENERIC real bpn_half_deviance(real power, real z, real target, real *gradient)
{
    real rest = 2 - power;
    real size = BPN_MATH(exp)(rest * z);

    *gradient = size;
    if (!(target > 0))
        return size / rest;

    real log_ratio = BPN_MATH(log)(target) - z;
    real excess = BPN_MATH(expm1)(log_ratio);

    *gradient = -size * excess;
    if (power == 1)
        return target * log_ratio + *gradient;
    return size / (power - 1) *
           (excess - (rest > 0 ? BPN_MATH(expm1)(rest * log_ratio) / rest : log_ratio));
}

/* For any other output. `power` is the network's. */
BPN_GENERIC real bpn_unit_loss(BpnLoss loss, real power, BpnActivation activation, real z,
                               real target, real *gradient)
{
    real a = bpn_activate_unit(activation, z);
    real slope = bpn_slope(activation, z, a);
    real e = a - target;

    switch (loss) {
    case BPN_CROSS_ENTROPY:
        /* From z, because ln(1 - a) is -infinity once a rounds to 1. */
        *gradient = e;
        return (z < 0 ? 0 : z) - z * target + BPN_MATH(log1p)(BPN_MATH(exp)(-BPN_MATH(fabs)(z)));
    case BPN_HUBER:
        if (!(BPN_MATH(fabs)(e) > 1))
            break;
        *gradient = e > 0 ? slope : -slope;
        return BPN_MATH(fabs)(e) - (real)0.5;
    case BPN_TANH_ERROR: {
        real span = activation == BPN_TANH ? 2 : 1;
        real bound = (real)BPN_TANH_ERROR_BOUND;
        bool beyond = BPN_MATH(fabs)(e / span) > bound;

        e = beyond ? BPN_MATH(copysign)(bound, e) : e / span;
        real up = BPN_MATH(log1p)(e);
        real down = BPN_MATH(log1p)(-e);

        *gradient =
            (beyond ? BPN_MATH(copysign)((real)BPN_TANH_ERROR_LIMIT, e) : up - down) * slope;
        return span * ((1 + e) * up + (1 - e) * down);
    }
    case BPN_POISSON:
    case BPN_TWEEDIE:
        return bpn_half_deviance(power, z, target, gradient);
    case BPN_MSE:
        break;
    }
    *gradient = e * slope;
    return e * e / 2;
}

#endif
