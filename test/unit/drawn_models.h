/* Random predictors and rows. Wild ones have numbers from the edges of floating point. */
#ifndef BPN_DRAWN_MODELS_H
#define BPN_DRAWN_MODELS_H

#include <stdlib.h>

#include "model/predictor.h"
#include "model/random.h"

#define PICK(array) ((array)[below(sizeof(array) / sizeof *(array))])

static uint64_t drawing_key = 1;
static uint64_t drawn;

static int below(int count)
{
    return (int)((bpn_random(drawing_key, drawn++) >> 8) % (uint64_t)count);
}

static double between(double low, double high)
{
    return low + (high - low) * (double)(bpn_random(drawing_key, drawn++) >> 11) * 0x1p-53;
}

static void *allocate(BpnArena *arena, int64_t count, size_t size)
{
    void *memory = bpn_allocate(arena, count, size);

    if (!memory) {
        puts("Bail out! out of memory");
        exit(EXIT_FAILURE);
    }
    return memory;
}

static void draw_slot(BpnSlot *slot, int32_t value, bool plain, BpnArena *arena)
{
    static const BpnTransform transforms[] = {BPN_SCALED,    BPN_SQUASHED,    BPN_CATEGORY,
                                              BPN_SINE_WAVE, BPN_COSINE_WAVE, BPN_CYCLE_PART};

    *slot = (BpnSlot){.value = value, .factor = 1};
    if (plain)
        return;
    slot->transform = PICK(transforms);
    slot->flags_missing = below(2);
    slot->count = 2 + below(below(10) ? 12 : 200);
    if (bpn_slot_is_one_hot(slot))
        return;
    slot->count = below(2) ? slot->count - below(2) : 0;
    slot->knots = allocate(arena, slot->count, sizeof(float));
    for (int k = 0; k < slot->count; k++)
        slot->knots[k] = (float)(k ? slot->knots[k - 1] + between(1, 7) / slot->count : -below(3));
}

static void draw_encoder(BpnEncoder *encoder, BpnArena *arena)
{
    static const int counts[] = {1, 2, 3, 6, 8, 8, 12, 35};
    bool plain = below(5) == 0;
    int count = PICK(counts);

    *encoder = (BpnEncoder){.value_count = count,
                            .slot_count = count,
                            .slots = allocate(arena, count, sizeof(BpnSlot))};
    for (int s = 0; s < count; s++)
        draw_slot(&encoder->slots[s], s, plain, arena);
    if (!bpn_derive_inputs(encoder, arena))
        exit(EXIT_FAILURE);
}

/* Widths fall on both sides of the groups, panels and tiles that the devices cut layers into. */
static void draw_network(BpnNetwork *network, int32_t inputs)
{
    static const int widths[] = {1, 2, 3, 7, 16, 18, 32, 33, 63, 64, 66, 96, 129, 150};
    static const BpnActivation outputs[] = {BPN_LINEAR, BPN_SIGMOID, BPN_TANH, BPN_SOFTMAX};

    network->layer_count = 1 + below(4);
    for (int l = 0; l < network->layer_count; l++) {
        BpnLayer *layer = &network->layers[l];
        int units = inputs < 20 && below(12) == 0 ? 1000 + below(3000) : PICK(widths);
        int window = 1 + below(4);

        units = inputs > 500 ? 1 + units % 20 : units;
        if (l == network->layer_count - 1)
            *layer = (BpnLayer){inputs, below(2) ? 1 + below(3) : units, 0, PICK(outputs)};
        else if (inputs % window == 0 && below(3) == 0)
            *layer = (BpnLayer){inputs, inputs / window, window, below(BPN_SOFTMAX)};
        else
            *layer = (BpnLayer){inputs, units, 0, below(3) ? below(BPN_SOFTMAX) : BPN_RELU};
        inputs = layer->units;
    }
}

/* Scales at which products underflow, are denormal, saturate an activation, or overflow. */
static double draw_scale(bool fp64)
{
    static const double floats[] = {1, 1, 1, 30, 1e-40, 1e-22, 1e18, 1e38};
    static const double doubles[] = {1, 1, 1, 300, 1e-310, 1e-160, 1e150, 1e308};

    return fp64 ? PICK(doubles) : PICK(floats);
}

/* A sum stays -0 only while all that it takes is -0, so some layers are nearly all zeros. */
static void draw_layer(const BpnLayer *layer, bool fp64, bool wild, void *parameters, int64_t first)
{
    double scale = (wild ? draw_scale(fp64) : 1) * 1.5 / sqrt(bpn_fan_in(layer));
    int zero_percent = wild ? below(3) * 48 : 0;

    for (int64_t p = 0; p < bpn_weight_count(layer) + layer->units; p++)
        bpn_set_real(parameters, fp64, first + p,
                     below(100) < zero_percent ? (below(8) ? -0.0 : 0.0) : between(-1, 1) * scale);
}

/* The keys are of no real token, so only drawn rows have any. */
static void draw_bag(BpnPredictor *predictor, BpnArena *arena)
{
    BpnBag *bag = allocate(arena, 1, sizeof *bag);
    int32_t units = predictor->network.layers[0].units;

    *bag = (BpnBag){.kind = BPN_BAG_OF_TAGS, .token_count = 1 + below(90)};
    bag->keys = allocate(arena, bag->token_count, sizeof *bag->keys);
    predictor->encoder.bags = (BpnBags){.count = 1, .each = bag};
    predictor->token_units = below(2) ? units : 1 + below(units);
    if (!bpn_index_bags(&predictor->encoder.bags, arena))
        exit(EXIT_FAILURE);
}

static void draw_table(BpnTokenTable table, bool wild)
{
    for (int t = 0; t < table.tokens; t++)
        table.scales[t] = ldexpf(1, wild && below(20) == 0 ? below(228) - 100 : -10 - below(4));
    for (int64_t e = 0; e < (int64_t)table.tokens * table.units; e++)
        table.entries[e] = (int8_t)(below(255) - 127);
}

static void draw_tokens(BpnTokenRows rows, int64_t row)
{
    uint64_t order = bpn_random(drawing_key, drawn++);

    rows.counts[row] = below((int)rows.stride + 1);
    for (int t = 0; t < rows.counts[row]; t++)
        rows.tokens[row * rows.stride + t] =
            (BpnToken){(int32_t)bpn_permute(order, (uint32_t)rows.stride, t), (float)between(0, 1)};
}

static void draw_predictor(BpnPredictor *predictor, bool fp64, bool wild, BpnArena *arena)
{
    const BpnNetwork *network = &predictor->network;

    *predictor = (BpnPredictor){.fp64 = fp64};
    draw_encoder(&predictor->encoder, arena);
    draw_network(&predictor->network, predictor->encoder.input_count);
    predictor->member_count = 1 + below(bpn_parameter_count(network) < 500 ? BPN_MAX_MEMBERS : 3);
    if (below(4) == 0)
        draw_bag(predictor, arena);
    predictor->parameters = allocate(arena, predictor->member_count, bpn_member_bytes(predictor));
    for (int m = 0; m < predictor->member_count; m++) {
        void *parameters = bpn_member_parameters(predictor, m);

        for (int l = 0; l < network->layer_count; l++)
            draw_layer(&network->layers[l], fp64, wild, parameters, bpn_layer_offset(network, l));
        draw_table(bpn_token_table(predictor, parameters), wild);
    }
}

static void draw_row(const BpnEncoder *encoder, bool wild, double *raw)
{
    static const double oddities[] = {0,      0,     -0.0,    INFINITY, -INFINITY, 1e30,
                                      -1e300, 1e-42, -1e-320, -1,       65536};
    int odd_percent = wild ? below(3) * 40 : 0;
    bool complete = below(4);

    for (int s = 0; s < encoder->slot_count; s++) {
        const BpnSlot *slot = &encoder->slots[s];

        raw[s] = slot->transform == BPN_CATEGORY ? below(slot->count + 1) : between(-4, 4);
        if (bpn_slot_ramps(slot) > 0 && below(8) == 0)
            raw[s] = slot->knots[below(slot->count)];
        if (below(100) < odd_percent)
            raw[s] = PICK(oddities);
        if (!complete && below(2))
            raw[s] = NAN;
    }
}

#endif
