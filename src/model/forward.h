/* Parts of a forward pass over one row for training on the CPU. Predictions use exact.h. */
#ifndef BPN_FORWARD_H
#define BPN_FORWARD_H

#include "model/activation.h"

/* Subtracting the largest z keeps exp from overflowing. Returns ln(sum(exp(z - *row_max))). */
BPN_SHARED real bpn_log_sum_exp(const real *z, int32_t units, real *row_max)
{
    real largest = z[0];
    double sum = 0;

    for (int32_t u = 1; u < units; u++)
        largest = z[u] > largest ? z[u] : largest;
    for (int32_t u = 0; u < units; u++)
        sum += BPN_MATH(exp)(z[u] - largest);
    *row_max = largest;
    return (real)log(sum);
}

/* From a hidden layer's z to a, in place. */
BPN_SHARED void bpn_activate_row(BpnActivation activation, real *values, int32_t units)
{
    if (activation == BPN_RELU) {
        /* A loop of its own, which the compiler vectorises. */
        for (int32_t u = 0; u < units; u++)
            values[u] = bpn_activate_unit(BPN_RELU, values[u]);
    } else {
        for (int32_t u = 0; u < units; u++)
            values[u] = bpn_activate_unit(activation, values[u]);
    }
}

/* W x for a window layer, without the bias. */
BPN_SHARED void bpn_window_row(const BpnLayer *layer, const real *weights, const real *x, real *z)
{
    for (int32_t u = 0; u < layer->units; u++) {
        real sum = 0;

        for (int32_t i = u * layer->window; i < (u + 1) * layer->window; i++)
            sum += weights[i] * x[i];
        z[u] = sum;
    }
}

#endif
