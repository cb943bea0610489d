/* The activations that act on one unit. Softmax needs a whole row, so its callers reduce it. */
#ifndef BPN_ACTIVATION_H
#define BPN_ACTIVATION_H

#include "model/network.h"

BPN_GENERIC real bpn_sigmoid(real z)
{
    return 1 / (1 + BPN_MATH(exp)(-z));
}

BPN_GENERIC real bpn_normal_cdf(real z)
{
    return (1 + BPN_MATH(erf)(z * (real)0.70710678118654752440)) / 2;
}

BPN_GENERIC real bpn_activate_unit(BpnActivation activation, real z)
{
    switch (activation) {
    case BPN_RELU:
        return z < 0 ? 0 : z; /* keeps NaN, so that divergence reaches the loss */
    case BPN_SIGMOID:
        return bpn_sigmoid(z);
    case BPN_TANH:
        return BPN_MATH(tanh)(z);
    case BPN_GELU:
        return z * bpn_normal_cdf(z);
    case BPN_SILU:
        return z * bpn_sigmoid(z);
    case BPN_LINEAR:
    case BPN_SOFTMAX:
        break;
    }
    return z;
}

/* Whether bpn_slope reads z. The other activations need only their own result. */
BPN_SHARED bool bpn_slope_needs_z(BpnActivation activation)
{
    switch (activation) {
    case BPN_GELU:
    case BPN_SILU:
        return true;
    case BPN_LINEAR:
    case BPN_RELU:
    case BPN_SIGMOID:
    case BPN_TANH:
    case BPN_SOFTMAX:
        break;
    }
    return false;
}

/* f'(z), where a = f(z) before dropout. */
BPN_GENERIC real bpn_slope(BpnActivation activation, real z, real a)
{
    switch (activation) {
    case BPN_RELU:
        return a > 0 ? 1 : 0;
    case BPN_SIGMOID:
        return a * (1 - a);
    case BPN_TANH:
        return 1 - a * a;
    case BPN_GELU:
        return bpn_normal_cdf(z) + z * BPN_MATH(exp)(-z * z / 2) * (real)0.39894228040143267794;
    case BPN_SILU:
        return bpn_sigmoid(z) * (1 + z - a);
    case BPN_LINEAR:
    case BPN_SOFTMAX:
        break;
    }
    return 1;
}

#endif
