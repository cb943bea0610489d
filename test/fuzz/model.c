/* Fuzzes the model decoder, past the digest, and predicts with every model that it accepts. */
#include <string.h>

#include "fuzz.h"
#include "model/format.h"
#include "model/infer.h"
#include "model/random.h"

#define MOST_RESHAPED_INPUTS 256

/* Format 2 may have its sections in any order, and ones that are passed over, so only format 1 has
 * just one spelling. */
static void require_same_bytes(BpnModel *model, const uint8_t *data, size_t size, BpnArena *arena)
{
    uint8_t *written = BPN_NEW(arena, uint8_t, (int64_t)size);
    BpnError error;

    REQUIRE(bpn_write_model(model, BPN_NEWEST_FORMAT, NULL, 0) > 0);
    if (bpn_check_header(data, size, &error) > 1)
        return;
    REQUIRE(bpn_write_model(model, 1, written, size) == size);
    REQUIRE(memcmp(written + BPN_HEADER_SIZE, data + BPN_HEADER_SIZE, size - BPN_HEADER_SIZE) == 0);
}

static void predict(BpnInference *inference, const double *raw, double *outputs)
{
    const BpnPredictor *predictor = inference->predictor;
    int32_t count = bpn_output_count(predictor);

    for (int layer = 0; layer <= predictor->network.layer_count; layer++)
        REQUIRE(bpn_infer_layer(inference, raw, layer));
    REQUIRE(bpn_infer(inference, raw, outputs));
    if (!bpn_has_classes(&predictor->head) || !bpn_all_finite(outputs, count, sizeof(double)))
        return;

    int32_t best = bpn_score_outputs(&predictor->head, outputs);

    REQUIRE(best >= 0 && best < count);
    for (int32_t c = 0; bpn_has_probabilities(&predictor->head) && c < count; c++)
        REQUIRE(outputs[c] >= 0 && outputs[c] <= 1);
}

static void predict_rows(const BpnModel *model, BpnArena *arena)
{
    static const double numbers[] = {NAN, 0, 1.7e9, -1e308};
    const BpnPredictor *predictor = &model->predictor;
    static const char text[] = "red blue\0green\0"
                               "1\0"
                               "2";
    const BpnEncoder *encoder = &predictor->encoder;
    double *raw = bpn_allocate(arena, 1, bpn_raw_bytes(encoder));
    double *outputs = BPN_NEW(arena, double, bpn_output_count(predictor));
    BpnInference inference;

    REQUIRE(bpn_start_inference(&inference, predictor, arena));
    predict(&inference, memcpy(raw, encoder->typical, encoder->value_count * sizeof(double)),
            outputs);
    for (int32_t b = 0; b < encoder->bags.count; b++)
        bpn_raw_texts(encoder, raw)[b] = (BpnText){text, sizeof text};
    for (size_t n = 0; n < sizeof numbers / sizeof *numbers; n++) {
        for (int32_t f = 0; f < model->feature_count; f++) {
            const BpnColumn *column = &model->features[f];

            for (int32_t i = 0; i < column->length; i++)
                raw[column->first_value + i] =
                    column->categorical && n > 1 ? column->label_count : numbers[n];
        }
        predict(&inference, raw, outputs);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    BpnArena arena = {0};
    BpnError error = {0};
    BpnModel model;

    if (bpn_read_model(data, size, &arena, &model, &error)) {
        require_same_bytes(&model, data, size, &arena);
        predict_rows(&model, &arena);
    } else {
        REQUIRE(error.code == BPN_ERR_DAMAGED || error.code == BPN_ERR_NEWER);
    }
    bpn_arena_free(&arena);
    return 0;
}

static int32_t below(uint64_t *key, int32_t count)
{
    *key = bpn_random(*key, 0);
    return (int32_t)(*key % (uint64_t)count);
}

static void reshape(BpnPredictor *predictor, uint64_t key, BpnArena *arena)
{
    BpnNetwork *network = &predictor->network;
    BpnLayer output = *bpn_output_layer(network);
    BpnSlot *slot = &predictor->encoder.slots[below(&key, predictor->encoder.slot_count)];

    slot->flags_missing = below(&key, 2);
    if (slot->transform != BPN_CATEGORY && slot->count > 0)
        slot->count = 1 + below(&key, slot->count);
    output.inputs = (int32_t)bpn_count_inputs(&predictor->encoder);
    network->layer_count = 1 + below(&key, 3);
    for (int l = 0; l < network->layer_count - 1; l++) {
        int32_t window = 1 + below(&key, 8);
        bool dense = output.inputs % window != 0;

        network->layers[l] =
            (BpnLayer){output.inputs, dense ? 1 + below(&key, 70) : output.inputs / window,
                       dense ? 0 : window, below(&key, BPN_SOFTMAX)};
        output.inputs = network->layers[l].units;
    }
    network->layers[network->layer_count - 1] = output;
    predictor->fp64 = below(&key, 2);
    predictor->member_count = 1 + below(&key, 2);
    if (predictor->encoder.bags.count > 0)
        predictor->token_units = 1 + below(&key, network->layers[0].units);
    predictor->parameters =
        bpn_allocate(arena, predictor->member_count, bpn_member_bytes(predictor));
    for (int m = 0; m < predictor->member_count; m++)
        for (int64_t p = 0; p < bpn_parameter_count(network); p++)
            bpn_set_real(bpn_member_parameters(predictor, m), predictor->fp64, p,
                         below(&key, 9) - 4);
}

/* Changing bytes alone would hardly ever reach another shape, since many counts must agree. */
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t most, unsigned int seed)
{
    BpnArena arena = {0};
    BpnError error;
    BpnModel model;
    size_t reshaped = 0;

    if (seed % 16 == 0 && bpn_read_model(data, size, &arena, &model, &error) &&
        model.predictor.encoder.input_count <= MOST_RESHAPED_INPUTS) {
        reshape(&model.predictor, seed, &arena);
        if (bpn_write_model(&model, bpn_oldest_format(&model), NULL, 0) <= most)
            reshaped = bpn_write_model(&model, bpn_oldest_format(&model), data, most);
    }
    bpn_arena_free(&arena);
    return reshaped ? reshaped : mutate(data, size, most, seed);
}
