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

#define BPN_FLOATS (sizeof(real) == sizeof(float))
#define BPN_GELU_SCALE ((real)0.70710678118654752440)

/* The look-up that an activation needs, if any: see elementary.h. */
BPN_GENERIC BpnStart bpn_activation_start(BpnActivation activation, real z)
{
    BpnStart none = {{0, 0}, {0, 0}};

    switch (activation) {
    case BPN_SIGMOID:
    case BPN_SILU:
        return BPN_FLOATS ? none : bpn_exp_start(-z);
    case BPN_TANH:
        return BPN_FLOATS ? none : bpn_tanh_start(z);
    case BPN_GELU:
        return bpn_erf_start(z * BPN_GELU_SCALE);
    case BPN_LINEAR:
    case BPN_RELU:
    case BPN_SOFTMAX:
        break;
    }
    return none;
}

BPN_GENERIC real bpn_sigmoid_from(real z, BpnStart start)
{
    return 1 / (1 + (real)(BPN_FLOATS ? bpn_expf((float)-z) : bpn_exp_from(-z, start)));
}

BPN_GENERIC real bpn_gelu_from(real z, BpnStart start)
{
    real x = z * BPN_GELU_SCALE;

    return z *
           ((1 + (real)(BPN_FLOATS ? bpn_erff_from((float)x, start) : bpn_erf_from(x, start))) / 2);
}

/* Softmax needs a whole row, so this leaves its z as it is. */
BPN_GENERIC real bpn_activation_from(BpnActivation activation, real z, BpnStart start)
{
    switch (activation) {
    case BPN_RELU:
        return z < 0 ? 0 : z;
    case BPN_SIGMOID:
        return bpn_sigmoid_from(z, start);
    case BPN_TANH:
        return (real)(BPN_FLOATS ? bpn_tanhf((float)z) : bpn_tanh_from(z, start));
    case BPN_GELU:
        return bpn_gelu_from(z, start);
    case BPN_SILU:
        return z * bpn_sigmoid_from(z, start);
    case BPN_LINEAR:
    case BPN_SOFTMAX:
        break;
    }
    return z;
}

BPN_GENERIC real bpn_exact_activation(BpnActivation activation, real z)
{
    return bpn_activation_from(activation, z, bpn_activation_start(activation, z));
}

BPN_GENERIC real bpn_exact_exp(real x)
{
    return (real)(BPN_FLOATS ? bpn_expf((float)x) : bpn_exp(x));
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
        sum += bpn_exact_exp(z[u * stride] - largest);

    real log_sum = (real)(BPN_FLOATS ? bpn_logf(sum) : bpn_log(sum));

    for (int32_t u = 0; u < units; u++)
        z[u * stride] = bpn_exact_exp(z[u * stride] - largest - log_sum);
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
