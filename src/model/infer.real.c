/*
 * A dense layer is a table with a row for each input and one for the bias, and its z is a weighted
 * sum of the rows whose input is not 0. That skips about half of the rows after a ReLU, and makes a
 * one-hot column a single look-up. The first layer stores the running totals of a slot's ramps, so
 * any number of bins is two look-ups.
 */
#include "model/infer.h"

#include <string.h>

#include "model/forward.h"

/*
 * A table's columns are padded to whole groups, and summed in registers a panel at a time: first
 * the wide panels, then panels of one group. Each is stored whole, so that memory is read in order.
 */
#define GROUP (64 / (int)sizeof(real))
#define WIDE (4 * GROUP)

static int64_t padded(int32_t units)
{
    return bpn_divide_up(units, GROUP) * GROUP;
}

static int64_t table_size(const BpnLayer *layer)
{
    return layer->window ? 0 : (layer->inputs + 1) * padded(layer->units);
}

static void fill_table(const BpnLayer *layer, const BpnInput *inputs, const real *parameters,
                       real *table)
{
    for (int64_t u = 0; u < layer->units; u++) {
        int64_t stride = u < padded(layer->units) / WIDE * WIDE ? WIDE : GROUP;
        real *column = table + (u - u % stride) * (layer->inputs + 1) + u % stride;
        double bias = parameters[bpn_weight_count(layer) + u];
        double total = 0;

        for (int64_t i = 0; i < layer->inputs; i++) {
            real weight = parameters[u * layer->inputs + i];
            bool ramp = inputs && inputs[i].kind == BPN_INPUT_RAMP;

            /* A falling ramp is 1 less a rising one. */
            if (ramp && inputs[i].slope < 0) {
                bias += weight;
                weight = -weight;
            }
            total = ramp ? total + weight : 0;
            column[i * stride] = ramp ? (real)total : weight;
        }
        column[layer->inputs * stride] = (real)bias;
    }
}

bool BPN_REAL_NAME(bpn_allocate_scratch)(BpnInference *inference, BpnArena *arena)
{
    const BpnNetwork *network = &inference->predictor->network;
    int64_t widest = padded(inference->predictor->encoder.input_count);

    for (int l = 0; l < network->layer_count; l++)
        widest = BPN_MAX(widest, padded(network->layers[l].units));
    return (inference->encoded_rows = BPN_NEW(arena, int32_t, widest)) &&
           (inference->encoded_values = BPN_NEW(arena, real, widest)) &&
           (inference->term_rows = BPN_NEW(arena, int32_t, widest)) &&
           (inference->term_values = BPN_NEW(arena, real, widest)) &&
           (inference->slots = BPN_NEW(arena, real, widest)) &&
           (inference->layer_values[0] = BPN_NEW(arena, real, widest)) &&
           (inference->layer_values[1] = BPN_NEW(arena, real, widest)) &&
           (inference->mean = BPN_NEW(arena, real, widest));
}

bool BPN_REAL_NAME(bpn_start_inference)(BpnInference *inference, const BpnPredictor *predictor,
                                        BpnArena *arena)
{
    const BpnNetwork *network = &predictor->network;
    int64_t size = 0;

    for (int l = 0; l < network->layer_count; l++)
        size += table_size(&network->layers[l]);

    real *table = BPN_NEW(arena, real, size * predictor->member_count);

    *inference = (BpnInference){.predictor = predictor, .simd = bpn_widest_simd(), .tables = table};
    if (!table || !BPN_REAL_NAME(bpn_allocate_scratch)(inference, arena))
        return false;
    for (int m = 0; m < predictor->member_count; m++)
        for (int l = 0; l < network->layer_count; l++) {
            const real *parameters = bpn_member_parameters(predictor, m);

            if (!network->layers[l].window)
                fill_table(&network->layers[l], l == 0 ? predictor->encoder.inputs : NULL,
                           parameters + bpn_layer_offset(network, l), table);
            table += table_size(&network->layers[l]);
        }
    return true;
}

typedef struct Terms {
    int32_t count;
    int32_t *rows;
    real *values;
} Terms;

/* Without a branch, which would be mispredicted half of the time. */
BPN_SHARED void add_term(Terms *terms, int32_t row, real value)
{
    terms->rows[terms->count] = row;
    terms->values[terms->count] = value;
    terms->count += value != 0;
}

static Terms list_terms(BpnInference *inference, const real *x, int32_t count)
{
    int32_t *rows = inference->term_rows;
    real *values = inference->term_values;
    Terms terms = {0, rows, values};

#pragma GCC unroll 4
    for (int32_t i = 0; i < count; i++)
        add_term(&terms, i, x[i]);
    return (Terms){terms.count, rows, values};
}

/* Interpolates between the totals up to the ramp that holds `value`, and up to the one before. */
static void add_ramp_terms(Terms *terms, const BpnSlot *slot, int32_t first_row, real value)
{
    const float *knots = slot->knots;
    int32_t ramp = 0;

    for (int32_t count = bpn_slot_ramps(slot), half; count > 1; count -= half) {
        half = count / 2;
        ramp += knots[ramp + half] <= value ? half : 0;
    }
    float slope = 1 / (knots[ramp + 1] - knots[ramp]);
    real rise = bpn_ramp_falls(slot, ramp) ? 1 - bpn_ramp(value, knots[ramp + 1], -slope)
                                           : bpn_ramp(value, knots[ramp], slope);

    if (ramp > 0)
        add_term(terms, first_row + ramp - 1, 1 - rise);
    add_term(terms, first_row + ramp, rise);
}

static Terms encode_terms(BpnInference *inference, const real *slots)
{
    const BpnEncoder *encoder = &inference->predictor->encoder;
    Terms terms = {0, inference->encoded_rows, inference->encoded_values};
    int32_t first = 0;

    for (int32_t s = 0; s < encoder->slot_count; s++) {
        const BpnSlot *slot = &encoder->slots[s];
        int32_t inputs = bpn_slot_inputs(slot);
        int32_t ramps = bpn_slot_ramps(slot);
        real value = isnan(slots[s]) ? 0 : slots[s];

        if (bpn_slot_is_one_hot(slot)) {
            if (value >= 0 && value < (real)inputs)
                add_term(&terms, first + (int32_t)value, 1);
        } else if (slot->flags_missing && isnan(slots[s])) {
            add_term(&terms, first + 1, 1);
        } else {
            add_term(&terms, first, value);
        }
        if (ramps > 0)
            add_ramp_terms(&terms, slot, first + inputs - ramps, value);
        first += inputs;
    }
    return terms;
}

/* `width` is a constant at each call, so the sums stay in registers. */
BPN_SHARED void sum_panel(const real *panel, int64_t width, int32_t bias_row, const Terms *terms,
                          real *z)
{
    real sums[WIDE];

    for (int u = 0; u < width; u++)
        sums[u] = panel[bias_row * width + u];
    for (int32_t t = 0; t < terms->count; t++) {
        const real *row = panel + terms->rows[t] * width;
        real value = terms->values[t];

#pragma GCC unroll 64
        for (int u = 0; u < width; u++)
            sums[u] += value * row[u];
    }
    for (int u = 0; u < width; u++)
        z[u] = sums[u];
}

BPN_SHARED void dense_row(const BpnLayer *layer, const real *table, const Terms *terms, real *a)
{
    int64_t columns = padded(layer->units);
    int64_t rows = layer->inputs + 1;
    int64_t u = 0;

    for (; u + WIDE <= columns; u += WIDE)
        sum_panel(table + u * rows, WIDE, layer->inputs, terms, a + u);
    for (; u < columns; u += GROUP)
        sum_panel(table + u * rows, GROUP, layer->inputs, terms, a + u);
    bpn_activate_row(layer->activation, a, layer->units);
}

typedef void DenseRow(const BpnLayer *layer, const real *table, const Terms *terms, real *a);

static void dense_row_portable(const BpnLayer *layer, const real *table, const Terms *terms,
                               real *a)
{
    dense_row(layer, table, terms, a);
}

#ifdef __x86_64__
__attribute__((target("avx2"))) static void dense_row_avx2(const BpnLayer *layer, const real *table,
                                                           const Terms *terms, real *a)
{
    dense_row(layer, table, terms, a);
}

__attribute__((target("avx512f"))) static void
dense_row_avx512(const BpnLayer *layer, const real *table, const Terms *terms, real *a)
{
    dense_row(layer, table, terms, a);
}

static DenseRow *const dense_rows[] = {dense_row_portable, dense_row_avx2, dense_row_avx512};
#else
static DenseRow *const dense_rows[] = {dense_row_portable};
#endif

static void window_row(const BpnLayer *layer, const real *parameters, const real *x, real *a)
{
    bpn_window_row(layer, parameters, x, a);
    for (int32_t u = 0; u < layer->units; u++)
        a[u] += parameters[layer->inputs + u];
    bpn_activate_row(layer->activation, a, layer->units);
}

/* Runs a member's first `layers` layers. `table` moves past theirs. */
static const real *run_layers(BpnInference *inference, int member, const real **table,
                              const real *slots, const Terms *encoded, int layers)
{
    const BpnPredictor *predictor = inference->predictor;
    const BpnNetwork *network = &predictor->network;
    real *x = inference->layer_values[0];

    if (layers == 0 || network->layers[0].window)
        for (int32_t i = 0; i < predictor->encoder.input_count; i++)
            x[i] =
                bpn_expand(predictor->encoder.inputs[i], slots[predictor->encoder.inputs[i].slot]);
    for (int l = 0; l < layers; l++) {
        const BpnLayer *layer = &network->layers[l];
        real *a = inference->layer_values[(l + 1) % 2];

        if (layer->window) {
            const real *parameters = bpn_member_parameters(predictor, member);

            window_row(layer, parameters + bpn_layer_offset(network, l), x, a);
        } else {
            Terms terms = l > 0 ? list_terms(inference, x, layer->inputs) : *encoded;

            dense_rows[inference->simd](layer, *table, &terms, a);
        }
        *table += table_size(layer);
        x = a;
    }
    return x;
}

const void *BPN_REAL_NAME(bpn_infer)(BpnInference *inference, const void *slots)
{
    const BpnPredictor *predictor = inference->predictor;
    const real *table = inference->tables;
    int32_t outputs = bpn_output_count(predictor);
    Terms encoded = encode_terms(inference, slots);
    real *mean = inference->mean;

    memset(mean, 0, outputs * sizeof(real));
    for (int m = 0; m < predictor->member_count; m++) {
        const real *a =
            run_layers(inference, m, &table, slots, &encoded, predictor->network.layer_count);

        for (int32_t o = 0; o < outputs; o++)
            mean[o] += a[o];
    }
    for (int32_t o = 0; o < outputs; o++)
        mean[o] /= (real)predictor->member_count;
    return mean;
}

const void *BPN_REAL_NAME(bpn_infer_layer)(BpnInference *inference, const void *slots, int layer)
{
    const real *table = inference->tables;
    Terms encoded = encode_terms(inference, slots);

    return run_layers(inference, 0, &table, slots, &encoded, layer);
}
