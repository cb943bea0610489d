/*
 * One-row inference on random models: the same bits at each vector width, and the engine's values.
 */
#include <stdlib.h>
#include <string.h>

#include "engine/cpu_engine.h"
#include "model/infer.h"

#define MODELS 150
#define ROWS 24
#define SLOTS 8
#define MOST_OUTPUTS 20

static uint64_t drawn;
static int tests;
static int failures;

static int below(int count)
{
    return (int)((bpn_random(1, drawn++) >> 8) % (uint64_t)count);
}

static double between(double low, double high)
{
    return low + (high - low) * below(1 << 20) / (1 << 20);
}

static void require(bool condition)
{
    if (!condition) {
        puts("Bail out! a model could not be set up");
        exit(EXIT_FAILURE);
    }
}

static void draw_encoder(BpnEncoder *encoder, BpnArena *arena)
{
    *encoder = (BpnEncoder){
        .value_count = SLOTS, .slot_count = SLOTS, .slots = BPN_NEW(arena, BpnSlot, SLOTS)};
    require(encoder->slots);
    for (int s = 0; s < SLOTS; s++) {
        BpnSlot *slot = &encoder->slots[s];

        *slot = (BpnSlot){.value = s,
                          .transform = below(BPN_TRANSFORMS),
                          .flags_missing = below(2),
                          .count = 2 + below(12),
                          .factor = 1};
        if (bpn_slot_is_one_hot(slot))
            continue;
        slot->count *= below(2);
        slot->knots = BPN_NEW(arena, float, slot->count + 1);
        require(slot->knots);
        for (int k = 0; k < slot->count; k++)
            slot->knots[k] = (float)(k ? slot->knots[k - 1] + between(0.1, 0.6) : between(-2, 0));
    }
    require(bpn_derive_inputs(encoder, arena));
}

/* Widths fall on both sides of the groups and panels that the tables are cut into. */
static void draw_network(BpnNetwork *network, int32_t inputs)
{
    static const int widths[] = {1, 7, 16, 18, 32, 63, 64, 66, 96, 150};
    static const BpnActivation outputs[] = {BPN_LINEAR, BPN_SIGMOID, BPN_TANH, BPN_SOFTMAX};

    network->layer_count = 1 + below(4);
    for (int l = 0; l < network->layer_count; l++) {
        BpnLayer *layer = &network->layers[l];

        if (l == network->layer_count - 1)
            *layer = (BpnLayer){inputs, 1 + below(MOST_OUTPUTS), 0, outputs[below(4)]};
        else if (inputs % 2 == 0 && below(4) == 0)
            *layer = (BpnLayer){inputs, inputs / 2, 2, below(BPN_SOFTMAX)};
        else
            *layer = (BpnLayer){inputs, widths[below(10)], 0, below(BPN_SOFTMAX)};
        inputs = layer->units;
    }
}

static void draw_predictor(BpnPredictor *predictor, BpnArena *arena)
{
    const BpnNetwork *network = &predictor->network;

    draw_encoder(&predictor->encoder, arena);
    draw_network(&predictor->network, predictor->encoder.input_count);
    predictor->member_count = 1 + below(3);
    predictor->parameters =
        bpn_allocate(arena, predictor->member_count * bpn_parameter_count(network),
                     bpn_real_size(predictor->fp64));
    require(predictor->parameters);
    for (int m = 0; m < predictor->member_count; m++)
        for (int l = 0; l < network->layer_count; l++)
            for (int64_t p = bpn_layer_offset(network, l); p < bpn_layer_offset(network, l + 1);
                 p++)
                bpn_set_real(bpn_member_parameters(predictor, m), predictor->fp64, p,
                             between(-1.5, 1.5) / sqrt(bpn_fan_in(&network->layers[l])));
}

static void draw_row(const BpnPredictor *predictor, void *slots)
{
    double raw[SLOTS];

    for (int s = 0; s < SLOTS; s++) {
        const BpnSlot *slot = &predictor->encoder.slots[s];

        raw[s] = slot->transform == BPN_CATEGORY ? below(slot->count + 1) : between(-4, 4);
        if (below(6) == 0)
            raw[s] = NAN;
    }
    bpn_prepare_slots(&predictor->encoder, raw, predictor->fp64, slots);
}

static void predict_on_engine(const BpnPredictor *predictor, const void *rows, void *outputs)
{
    const BpnEngine *engine = &bpn_cpu_engine;
    BpnPlan plan = {.network = predictor->network,
                    .inputs = predictor->encoder.inputs,
                    .row = {.width = SLOTS, .slots = SLOTS},
                    .row_capacity = ROWS,
                    .precision = predictor->fp64 ? BPN_FP64 : BPN_FP32,
                    .member_count = predictor->member_count,
                    .threads = 1};
    BpnError error;
    BpnSession *session = engine->open(&plan, &error);

    require(session);
    for (int m = 0; m < predictor->member_count; m++)
        require(engine->write_weights(session, m, bpn_member_parameters(predictor, m)));
    require(engine->write_rows(session, 0, ROWS, rows) &&
            engine->predict(session, 0, ROWS, outputs));
    engine->close(session);
}

typedef struct Findings {
    int far_values;
    int other_bits[BPN_SIMD_AVX512 + 1];
} Findings;

static void try_model(bool fp64, Findings *findings)
{
    BpnArena arena = {0};
    BpnPredictor predictor = {.fp64 = fp64};
    size_t size = bpn_real_size(fp64);
    char *rows = bpn_allocate(&arena, (int64_t)ROWS * SLOTS, size);
    void *expected = bpn_allocate(&arena, (int64_t)ROWS * MOST_OUTPUTS, size);
    void *portable = bpn_allocate(&arena, MOST_OUTPUTS, size);
    BpnInference inference;

    draw_predictor(&predictor, &arena);
    require(rows && expected && portable && bpn_start_inference(&inference, &predictor, &arena));
    for (size_t r = 0; r < ROWS; r++)
        draw_row(&predictor, rows + r * SLOTS * size);
    predict_on_engine(&predictor, rows, expected);

    int outputs = bpn_output_count(&predictor);

    for (int64_t r = 0; r < ROWS; r++) {
        const void *slots = rows + r * SLOTS * size;

        inference.simd = BPN_SIMD_PORTABLE;
        memcpy(portable, bpn_infer_slots(&inference, slots), outputs * size);
        for (int o = 0; o < outputs; o++) {
            double error =
                bpn_get_real(portable, fp64, o) - bpn_get_real(expected, fp64, r * outputs + o);

            findings->far_values += !(fabs(error) <= (fp64 ? 1e-12 : 1e-5));
        }
        while (inference.simd < bpn_widest_simd()) {
            inference.simd++;
            findings->other_bits[inference.simd] +=
                memcmp(portable, bpn_infer_slots(&inference, slots), outputs * size) != 0;
        }
    }
    bpn_arena_free(&arena);
}

static void report(int faults, bool fp64, const char *claim, bool skipped)
{
    failures += faults > 0;
    printf("%sok %d - %s: %s%s\n", faults > 0 ? "not " : "", ++tests, fp64 ? "fp64" : "fp32", claim,
           skipped ? " # SKIP this processor lacks it" : "");
}

int main(void)
{
    for (int fp64 = 0; fp64 <= 1; fp64++) {
        Findings findings = {0};

        for (int m = 0; m < MODELS; m++)
            try_model(fp64, &findings);
        report(findings.far_values, fp64, "the portable code agrees with the CPU engine", false);
        report(findings.other_bits[BPN_SIMD_AVX2], fp64, "AVX2 gives the same bits",
               bpn_widest_simd() < BPN_SIMD_AVX2);
        report(findings.other_bits[BPN_SIMD_AVX512], fp64, "AVX-512 gives the same bits",
               bpn_widest_simd() < BPN_SIMD_AVX512);
    }
    printf("1..%d\n", tests);
    return failures > 0;
}
