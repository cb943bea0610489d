/*
 * A prediction, written down as plainly as can be and apart from the product's code. One form has
 * every rounding that release 0.1.0 made; the other is the textbook's, with the C library.
 */
#ifndef BPN_DEFINED_ROW_H
#define BPN_DEFINED_ROW_H

#include "model/predictor.h"

#define MOST_VALUES 10000

typedef struct Definition {
    const BpnPredictor *predictor;
    bool textbook;
    const void *slots;
    const BpnToken *tokens;
    int32_t token_count;
} Definition;

/* An operation on floats gives what one on doubles does, once that is rounded to a float. */
static double fit(const Definition *d, double x)
{
    return d->textbook || d->predictor->fp64 ? x : (float)x;
}

#define APPLY(d, function, x)                                                                      \
    ((d)->textbook ? function(x) : (d)->predictor->fp64 ? bpn_##function(x) : bpn_##function##f(x))

static double defined_sigmoid(const Definition *d, double z)
{
    return fit(d, 1 / fit(d, 1 + APPLY(d, exp, -z)));
}

static double defined_activation(const Definition *d, BpnActivation activation, double z)
{
    switch (activation) {
    case BPN_RELU:
        return z < 0 ? 0 : z;
    case BPN_SIGMOID:
        return defined_sigmoid(d, z);
    case BPN_TANH:
        return APPLY(d, tanh, z);
    case BPN_GELU:
        return fit(d, z * (fit(d, 1 + APPLY(d, erf, fit(d, z * fit(d, M_SQRT1_2)))) / 2));
    case BPN_SILU:
        return fit(d, z * defined_sigmoid(d, z));
    case BPN_LINEAR:
    case BPN_SOFTMAX:
        break;
    }
    return z;
}

static void defined_softmax(const Definition *d, double *z, int units)
{
    double largest = z[0];
    double sum = 0;

    for (int u = 0; u < units; u++)
        largest = z[u] > largest ? z[u] : largest;
    for (int u = 0; u < units; u++)
        sum += APPLY(d, exp, fit(d, z[u] - largest));
    for (int u = 0; u < units; u++)
        z[u] = APPLY(d, exp, fit(d, fit(d, z[u] - largest) - APPLY(d, log, sum)));
}

static double defined_input(const Definition *d, BpnInput input)
{
    double slot = bpn_get_real(d->slots, d->predictor->fp64, input.slot);
    double value = isnan(slot) ? 0 : slot;
    double rise = fit(d, fit(d, value - input.start) * input.slope);

    switch (input.kind) {
    case BPN_INPUT_MISSING:
        return isnan(slot) != 0;
    case BPN_INPUT_RAMP:
        return rise < 0 ? 0 : rise > 1 ? 1 : rise;
    case BPN_INPUT_EQUALS:
        return value == input.start;
    case BPN_INPUT_VALUE:
        break;
    }
    return value;
}

/* From encoded inputs to what a dense first layer multiplies its running totals by. */
static void weigh_totals(const Definition *d, double *x)
{
    const BpnEncoder *encoder = &d->predictor->encoder;

    for (int s = 0; s < encoder->slot_count; x += bpn_slot_inputs(&encoder->slots[s++])) {
        const BpnSlot *slot = &encoder->slots[s];
        int ramps = bpn_slot_ramps(slot);
        double *ramp_inputs = x + bpn_slot_inputs(slot) - ramps;
        double value = bpn_get_real(d->slots, d->predictor->fp64, s);
        int held = 0;

        value = isnan(value) ? 0 : value;
        /* A number that is not whole, which no row has, counts as the category below it. */
        for (int i = 0; bpn_slot_is_one_hot(slot) && i < bpn_slot_inputs(slot); i++)
            x[i] = floor(value) == i;
        if (ramps == 0)
            continue;
        while (held + 1 < ramps && slot->knots[held + 1] <= value)
            held++;

        double rise =
            bpn_ramp_falls(slot, held) ? fit(d, 1 - ramp_inputs[held]) : ramp_inputs[held];

        for (int i = 0; i < ramps; i++)
            ramp_inputs[i] = i == held ? rise : i == held - 1 ? fit(d, 1 - rise) : 0;
    }
}

static double dense_sum(const Definition *d, const BpnLayer *layer, const BpnInput *inputs,
                        const double *weights, double bias, const double *x)
{
    double total = 0;

    for (int i = 0; inputs && i < layer->inputs; i++)
        if (inputs[i].kind == BPN_INPUT_RAMP && inputs[i].slope < 0)
            bias += weights[i];

    double sum = fit(d, bias);

    for (int i = 0; i < layer->inputs; i++) {
        bool ramp = inputs && inputs[i].kind == BPN_INPUT_RAMP;

        total = !ramp ? 0 : inputs[i].slope < 0 ? total - weights[i] : total + weights[i];
        if (x[i] != 0)
            sum = fit(d, sum + fit(d, x[i] * (ramp ? fit(d, total) : weights[i])));
    }
    return sum;
}

static double window_sum(const Definition *d, int window, const double *weights, double bias,
                         const double *x)
{
    double sum = 0;

    for (int i = 0; i < window; i++)
        sum = fit(d, sum + fit(d, x[i] * weights[i]));
    return fit(d, sum + bias);
}

static double add_tokens(const Definition *d, int member, int unit, double z)
{
    BpnTokenTable table =
        bpn_token_table(d->predictor, bpn_member_parameters(d->predictor, member));

    for (int t = 0; unit < table.units && t < d->token_count; t++) {
        int64_t token = d->tokens[t].number;
        double factor = fit(d, (double)d->tokens[t].value * table.scales[token]);

        z = fit(d, z + fit(d, factor * table.entries[token * table.units + unit]));
    }
    return z;
}

static void defined_layer(const Definition *d, int member, int l, double *x)
{
    static double weights[MOST_VALUES];
    static double z[MOST_VALUES];
    const BpnPredictor *predictor = d->predictor;
    const BpnLayer *layer = &predictor->network.layers[l];
    const void *parameters = bpn_member_parameters(predictor, member);
    int64_t first = bpn_layer_offset(&predictor->network, l);
    int64_t fan_in = bpn_fan_in(layer);
    bool totals = l == 0 && !layer->window && !d->textbook;

    if (totals)
        weigh_totals(d, x);
    for (int u = 0; u < layer->units; u++) {
        double bias =
            bpn_get_real(parameters, predictor->fp64, first + bpn_weight_count(layer) + u);

        for (int i = 0; i < fan_in; i++)
            weights[i] = bpn_get_real(parameters, predictor->fp64, first + u * fan_in + i);
        z[u] = layer->window ? window_sum(d, layer->window, weights, bias, x + u * fan_in)
                             : dense_sum(d, layer, totals ? predictor->encoder.inputs : NULL,
                                         weights, bias, x);
    }
    for (int u = 0; u < layer->units; u++)
        x[u] = defined_activation(d, layer->activation,
                                  l == 0 ? add_tokens(d, member, u, z[u]) : z[u]);
    if (layer->activation == BPN_SOFTMAX)
        defined_softmax(d, x, layer->units);
}

static void defined_member(const Definition *d, int member, int layers, double *x)
{
    for (int i = 0; i < d->predictor->encoder.input_count; i++)
        x[i] = defined_input(d, d->predictor->encoder.inputs[i]);
    for (int l = 0; l < layers; l++)
        defined_layer(d, member, l, x);
}

/* Fills real[bpn_layer_width]. */
static void defined_row(const Definition *d, int layer, void *results)
{
    static double x[MOST_VALUES];
    static double sums[MOST_VALUES];
    const BpnPredictor *predictor = d->predictor;
    int width = bpn_layer_width(predictor, layer);

    if (layer == BPN_MEAN_OUTPUT) {
        memset(sums, 0, width * sizeof *sums);
        for (int m = 0; m < predictor->member_count; m++) {
            defined_member(d, m, predictor->network.layer_count, x);
            for (int o = 0; o < width; o++)
                sums[o] = fit(d, sums[o] + x[o]);
        }
        for (int o = 0; o < width; o++)
            x[o] = sums[o] / predictor->member_count;
    } else {
        defined_member(d, 0, layer, x);
    }
    for (int o = 0; o < width; o++)
        bpn_set_real(results, predictor->fp64, o, isnan(x[o]) ? NAN : x[o]);
}

#endif
