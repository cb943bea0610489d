/*
 * Activations and window layers as predictions compute them, on the host and on the GPU. Training
 * has its own (activation.h), which may be as fast and as approximate as a device likes.
 *
 * Stored predictions depend on every bit: no operation here may be changed or reordered.
 */
#ifndef BPN_EXACT_H
#define BPN_EXACT_H

#include "model/elementary.h"
#include "model/network.h"

/* One of elementary.h's functions, in the precision of `real`. */
#define BPN_OWN(function, x)                                                                       \
    (sizeof(real) == sizeof(float) ? (real)bpn_##function##f(x) : (real)bpn_##function(x))

BPN_GENERIC real bpn_exact_sigmoid(real z)
{
    return 1 / (1 + BPN_OWN(exp, -z));
}

/* Softmax needs a whole row, so this leaves its z as it is. */
BPN_GENERIC real bpn_exact_activation(BpnActivation activation, real z)
{
    switch (activation) {
    case BPN_RELU:
        return z < 0 ? 0 : z;
    case BPN_SIGMOID:
        return bpn_exact_sigmoid(z);
    case BPN_TANH:
        return BPN_OWN(tanh, z);
    case BPN_GELU:
        return z * ((1 + BPN_OWN(erf, z * (real)0.70710678118654752440)) / 2);
    case BPN_SILU:
        return z * bpn_exact_sigmoid(z);
    case BPN_LINEAR:
    case BPN_SOFTMAX:
        break;
    }
    return z;
}

/* In place, on units that lie `stride` apart. Subtracting the largest keeps exp from overflowing.
 */
BPN_GENERIC void bpn_exact_softmax(real *z, int32_t units, int64_t stride)
{
    real largest = z[0];
    double sum = 0;

    for (int32_t u = 1; u < units; u++)
        largest = z[u * stride] > largest ? z[u * stride] : largest;
    for (int32_t u = 0; u < units; u++)
        sum += BPN_OWN(exp, z[u * stride] - largest);

    real log_sum = BPN_OWN(log, sum);

    for (int32_t u = 0; u < units; u++)
        z[u * stride] = BPN_OWN(exp, z[u * stride] - largest - log_sum);
}

/* The z of a window layer's unit, from inputs that lie `stride` apart. */
BPN_GENERIC real bpn_window_unit(const BpnLayer *layer, const real *parameters, int32_t unit,
                                 const real *x, int64_t stride)
{
    real sum = 0;

    for (int32_t i = unit * layer->window; i < (unit + 1) * layer->window; i++)
        sum += parameters[i] * x[i * stride];
    return sum + parameters[layer->inputs + unit];
}

/* Processors differ in the bits that they give a NaN, so every result has this one. */
BPN_GENERIC real bpn_one_nan(real value)
{
    return isnan(value) ? (real)NAN : value;
}

#endif
