/*
 * A dense layer as predictions compute it, on the host and on the GPU.
 *
 * The layer is a table with a row for each input and one for the bias. A unit's z starts as its
 * bias, and then takes its terms in the order of their rows: each is an input that is not 0, times
 * the table's entry, rounded and then added. That skips about half of the rows after a ReLU, and
 * makes a one-hot column a single look-up. The first layer stores the running totals of a slot's
 * ramps, so any number of bins is two look-ups.
 *
 * Stored predictions depend on every bit: no operation here may be changed or reordered.
 */
#ifndef BPN_TERMS_H
#define BPN_TERMS_H

#include "model/encoder.h"

/*
 * A table's columns are padded to whole groups, and cut into panels: first wide ones, then panels
 * of one group. Each is stored whole, so that memory is read in order.
 */
#define BPN_GROUP_BYTES 64
#define BPN_GROUP (BPN_GROUP_BYTES / (int)sizeof(real))
#define BPN_WIDE (4 * BPN_GROUP)

BPN_SHARED int64_t bpn_padded(int64_t units, int64_t group)
{
    return (units + group - 1) / group * group;
}

BPN_SHARED int64_t bpn_table_size(const BpnLayer *layer, int group)
{
    return layer->window ? 0 : (layer->inputs + 1) * bpn_padded(layer->units, group);
}

/* Where a layer's table starts among those of its member. */
BPN_SHARED int64_t bpn_table_offset(const BpnNetwork *network, int layer, int group)
{
    int64_t offset = 0;

    for (int l = 0; l < layer; l++)
        offset += bpn_table_size(&network->layers[l], group);
    return offset;
}

/* The most values that a row has at once. Only a window layer needs the encoded input in full. */
static inline int32_t bpn_widest_layer(const BpnNetwork *network)
{
    int32_t widest = network->layers[0].window ? network->layers[0].inputs : 0;

    for (int l = 0; l < network->layer_count; l++)
        widest = BPN_MAX(widest, network->layers[l].units);
    return widest;
}

/* A unit's entry for input i is table[first + i * stride], and its bias follows the last. */
typedef struct BpnColumnPlace {
    int64_t first;
    int32_t stride;
} BpnColumnPlace;

BPN_SHARED BpnColumnPlace bpn_place_column(const BpnLayer *layer, int32_t unit, int group)
{
    int32_t wide = 4 * group;
    int32_t stride = unit < bpn_padded(layer->units, group) / wide * wide ? wide : group;
    BpnColumnPlace place = {(int64_t)(unit - unit % stride) * (layer->inputs + 1) + unit % stride,
                            stride};

    return place;
}

/* `inputs` is NULL after the first layer. */
BPN_GENERIC void bpn_fill_column(const BpnLayer *layer, const BpnInput *inputs,
                                 const real *__restrict__ parameters, int32_t unit,
                                 real *__restrict__ table)
{
    BpnColumnPlace place = bpn_place_column(layer, unit, BPN_GROUP);
    real *column = table + place.first;
    double bias = parameters[bpn_weight_count(layer) + unit];
    double total = 0;

    for (int64_t i = 0; i < layer->inputs; i++) {
        real weight = parameters[(int64_t)unit * layer->inputs + i];
        bool ramp = inputs && inputs[i].kind == BPN_INPUT_RAMP;

        /* A falling ramp is 1 less a rising one. */
        if (ramp && inputs[i].slope < 0) {
            bias += weight;
            weight = -weight;
        }
        total = ramp ? total + weight : 0;
        column[i * place.stride] = ramp ? (real)total : weight;
    }
    column[(int64_t)layer->inputs * place.stride] = (real)bias;
}

/* What the first layer needs to know of a slot. It has no pointers, so that a GPU can have it. */
typedef struct BpnTermSlot {
    int32_t first_input; /* also where its knots are, in an array with a place for each input */
    int32_t inputs;
    int32_t ramps;
    int32_t first_term; /* if no term were skipped */
    bool one_hot;
    bool flags_missing;
} BpnTermSlot;

#define BPN_MOST_SLOT_TERMS 3

BPN_SHARED int32_t bpn_slot_term_count(int32_t ramps)
{
    return ramps > 0 ? BPN_MOST_SLOT_TERMS : 1;
}

/* The most terms that a row's first layer can have. */
static inline int32_t bpn_count_terms(const BpnEncoder *encoder)
{
    const BpnInput *inputs = encoder->inputs;
    int32_t terms = encoder->slot_count;

    for (int32_t i = 1; i < encoder->input_count; i++)
        if (inputs[i].kind == BPN_INPUT_RAMP && inputs[i - 1].kind != BPN_INPUT_RAMP)
            terms += BPN_MOST_SLOT_TERMS - 1;
    return terms;
}

/* Fills slots[slot_count] and knots[input_count], which start as zeros. */
static inline void bpn_describe_terms(const BpnEncoder *encoder, BpnTermSlot *slots, float *knots)
{
    for (int32_t i = 0; i < encoder->input_count; i++) {
        BpnInput input = encoder->inputs[i];
        BpnTermSlot *slot = &slots[input.slot];

        slot->first_input = i - slot->inputs++;
        slot->ramps += input.kind == BPN_INPUT_RAMP;
        slot->one_hot |= input.kind == BPN_INPUT_EQUALS;
        slot->flags_missing |= input.kind == BPN_INPUT_MISSING;
    }
    for (int32_t s = 0, term = 0; s < encoder->slot_count; s++) {
        slots[s].one_hot |= slots[s].inputs == 0; /* so that its term is always 0 */
        slots[s].first_term = term;
        term += bpn_slot_term_count(slots[s].ramps);
        if (slots[s].ramps > 0)
            memcpy(knots + slots[s].first_input, encoder->slots[s].knots,
                   (slots[s].ramps + 1) * sizeof(float));
    }
}

/* A slot's first term: returns its input, and sets its row of the table. */
BPN_GENERIC real bpn_own_term(const BpnTermSlot *slot, real value, int32_t *row)
{
    bool missing = isnan(value);
    bool flagged = missing && slot->flags_missing;

    value = missing ? 0 : value;
    if (slot->one_hot) {
        bool known = value >= 0 && value < (real)slot->inputs;

        *row = slot->first_input + (known ? (int32_t)value : 0);
        return known ? 1 : 0;
    }
    *row = slot->first_input + flagged;
    return flagged ? 1 : value;
}

/*
 * The other two terms of a slot with ramps interpolate between two totals. This returns the input
 * of the last, whose row it sets: the total up to the ramp that holds the value. `before` is the
 * input of the row before that.
 */
BPN_GENERIC real bpn_ramp_terms(const BpnTermSlot *slot, const float *all_knots, real value,
                                int32_t *row, real *before)
{
    const float *knots = all_knots + slot->first_input;
    int32_t ramp = 0;

    value = isnan(value) ? 0 : value;
    for (int32_t count = slot->ramps, half; count > 1; count -= half) {
        half = count / 2;
        ramp += knots[ramp + half] <= value ? half : 0;
    }
    float slope = 1 / (knots[ramp + 1] - knots[ramp]);
    real fall = bpn_ramp(value, (real)knots[ramp + 1], (real)-slope);
    real rise = bpn_ramp(value, (real)knots[ramp], (real)slope);

    rise = knots[ramp + 1] <= 0 ? 1 - fall : rise;
    *row = slot->first_input + slot->inputs - slot->ramps + ramp;
    *before = ramp > 0 ? 1 - rise : 0;
    return rise;
}

#endif
