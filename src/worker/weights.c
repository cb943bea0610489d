/* Draws, copies or checks starting weights, and extends trends beyond the training rows. */
#include "worker/weights.h"

#include <float.h>

#include "model/random.h"

bool bpn_check_initial_weights(const BpnTrainRequest *request, const BpnPredictor *predictor,
                               BpnError *error)
{
    const BpnNetwork *network = &predictor->network;

    if (request->initial_layer_count == 0)
        return true;
    if (request->initial_layer_count != network->layer_count)
        return BPN_FAIL(error, BPN_ERR_OPTION,
                        "Give one for each hidden layer and one for the output.",
                        "option \"initial_weights\" has %d layers, but the network has %d",
                        request->initial_layer_count, network->layer_count);
    for (int l = 0; l < network->layer_count; l++) {
        const BpnInitialLayer *given = &request->initial_layers[l];
        const BpnLayer *layer = &network->layers[l];

        if (given->units != layer->units || given->fan_in != bpn_fan_in(layer))
            return BPN_FAIL(error, BPN_ERR_OPTION,
                            "Weights are [unit][input]. With \"encoding\": \"none\", each number "
                            "is one input.",
                            "layer %d of option \"initial_weights\" is %d by %d, but the network's "
                            "is %d by %d",
                            l + 1, given->units, given->fan_in, layer->units, bpn_fan_in(layer));
        for (int64_t i = 0; !predictor->fp64 && i < bpn_weight_count(layer) + layer->units; i++)
            if (fabs(given->parameters[i]) > FLT_MAX)
                return BPN_FAIL(error, BPN_ERR_OPTION, "Set \"precision\" to \"fp64\".",
                                "layer %d of option \"initial_weights\" has %g, which is beyond "
                                "single precision",
                                l + 1, given->parameters[i]);
    }
    return true;
}

/* An input that training may never move must not add noise when a new row does. */
static void silence_unseen_inputs(const BpnPredictor *predictor, void *parameters)
{
    const BpnEncoder *encoder = &predictor->encoder;
    const BpnLayer *layer = &predictor->network.layers[0];

    for (int64_t u = 0, end = 0; u < layer->units; u++)
        for (const BpnSlot *slot = encoder->slots; slot < encoder->slots + encoder->slot_count;
             slot++) {
            if (slot->transform == BPN_CATEGORY)
                bpn_set_real(parameters, predictor->fp64, end + slot->count, 0);
            end += bpn_slot_inputs(slot);
            if (bpn_slot_ramps(slot) > 0) {
                bpn_set_real(parameters, predictor->fp64, end - bpn_slot_ramps(slot), 0);
                bpn_set_real(parameters, predictor->fp64, end - 1, 0);
            }
        }
}

static void draw_layer(const BpnPredictor *predictor, int l, BpnPreset preset, uint64_t key,
                       void *parameters)
{
    const BpnLayer *layer = &predictor->network.layers[l];
    int64_t offset = bpn_layer_offset(&predictor->network, l);
    int64_t weights = bpn_weight_count(layer);
    const BpnActivationTraits *traits = &bpn_activation_traits[layer->activation];
    bool classic = preset == BPN_PRESET_CLASSIC;
    /* Glorot's bound, where a saturating activation would let a smaller signal fade. */
    bool glorot = classic || (traits->suits_hidden && isfinite(traits->high));
    double bound =
        glorot ? sqrt(6.0 / (bpn_fan_in(layer) + (layer->window && !classic ? 1 : layer->units)))
               : 1 / sqrt(bpn_fan_in(layer));

    for (int64_t i = 0; i < weights + layer->units; i++)
        bpn_set_real(parameters, predictor->fp64, offset + i,
                     classic && i >= weights ? 0 : bound * (2 * bpn_uniform(key, (uint64_t)i) - 1));
}

/*
 * Answers are corrected for the class weights. So that other weights leave them as they were, the
 * network must find each class likelier by as much as its weight has grown.
 */
static void follow_class_weights(const BpnTrainRequest *request, const BpnPredictor *predictor,
                                 void *parameters)
{
    const BpnHead *head = &request->warm_start->head;
    int64_t biases = bpn_parameter_count(&predictor->network) - head->outputs;

    for (int32_t c = 0; c < head->outputs; c++)
        bpn_set_real(parameters, predictor->fp64, biases + c,
                     bpn_get_real(parameters, predictor->fp64, biases + c) +
                         bpn_log(request->class_weights[c] / head->class_weights[c]));
}

void bpn_start_weights(const BpnTrainRequest *request, const BpnPredictor *predictor,
                       BpnPreset preset, int member, uint64_t seed, void *parameters)
{
    const BpnNetwork *network = &predictor->network;
    const BpnPredictor *warm = request->warm_start;

    if (warm) {
        const void *from = bpn_member_parameters(warm, member);

        for (int64_t i = 0, count = bpn_parameter_count(network); i < count; i++)
            bpn_set_real(parameters, predictor->fp64, i, bpn_get_real(from, warm->fp64, i));
        if (bpn_has_classes(&warm->head) && warm->head.link == BPN_SOFTMAX)
            follow_class_weights(request, predictor, parameters);
    } else if (request->initial_layer_count > 0) {
        int64_t at = 0;

        for (int l = 0; l < network->layer_count; l++)
            for (int64_t i = 0;
                 i < bpn_weight_count(&network->layers[l]) + network->layers[l].units; i++)
                bpn_set_real(parameters, predictor->fp64, at++,
                             request->initial_layers[l].parameters[i]);
    } else {
        for (int l = 0; l < network->layer_count; l++)
            draw_layer(predictor, l, preset, bpn_random(seed ^ UINT64_C(0x5eed), (uint64_t)l),
                       parameters);
        if (preset != BPN_PRESET_CLASSIC && !network->layers[0].window)
            silence_unseen_inputs(predictor, parameters);
    }
}

/* How much a unit's z rises between two values of a slot, through its inner ramps. */
static double rise_between(const BpnPredictor *predictor, const void *parameters,
                           int64_t first_weight, const BpnSlot *slot, double from, double to)
{
    double rise = 0;

    for (int32_t r = 1; r < bpn_slot_ramps(slot) - 1; r++) {
        double overlap = fmin(to, slot->knots[r + 1]) - fmax(from, slot->knots[r]);

        if (overlap > 0)
            rise += bpn_get_real(parameters, predictor->fp64, first_weight + r) *
                    (bpn_ramp_falls(slot, r) ? -overlap : overlap) /
                    (slot->knots[r + 1] - slot->knots[r]);
    }
    return rise;
}

static void extend_slot(const BpnPredictor *predictor, void *parameters, const BpnSlot *slot,
                        int64_t first_ramp)
{
    const BpnLayer *layer = &predictor->network.layers[0];
    bool fp64 = predictor->fp64;
    int32_t last = bpn_slot_ramps(slot) - 1;
    double low = slot->knots[1];
    double high = slot->knots[last];
    double third = (high - low) / 3;

    for (int64_t u = 0; u < layer->units; u++) {
        int64_t first = u * layer->inputs + first_ramp;
        double below = rise_between(predictor, parameters, first, slot, low, low + third) *
                       (low - slot->knots[0]) / third;
        double above = rise_between(predictor, parameters, first, slot, high - third, high) *
                       (slot->knots[last + 1] - high) / third;

        bpn_set_real(parameters, fp64, first, -below);
        bpn_set_real(parameters, fp64, first + last, above);
    }
}

void bpn_extend_trends(const BpnPredictor *predictor, void *parameters)
{
    const BpnEncoder *encoder = &predictor->encoder;
    int64_t end = 0;

    for (int32_t s = 0; s < encoder->slot_count && !predictor->network.layers[0].window; s++) {
        const BpnSlot *slot = &encoder->slots[s];

        end += bpn_slot_inputs(slot);
        if (bpn_slot_ramps(slot) > 2)
            extend_slot(predictor, parameters, slot, end - bpn_slot_ramps(slot));
    }
}
