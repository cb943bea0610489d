#include "model/predictor.h"

bool bpn_has_probabilities(const BpnPredictor *predictor)
{
    BpnActivation activation = bpn_output_layer(&predictor->network)->activation;

    return predictor->classifies && (activation == BPN_SOFTMAX || activation == BPN_SIGMOID);
}

void bpn_finish_outputs(const BpnPredictor *predictor, const void *network_outputs, double *outputs)
{
    for (int32_t o = 0; o < bpn_output_count(predictor); o++) {
        outputs[o] = bpn_get_real(network_outputs, predictor->fp64, o);
        if (!predictor->classifies)
            outputs[o] = predictor->target_center[o] + predictor->target_scale[o] * outputs[o];
    }
}

int32_t bpn_score_classes(const BpnPredictor *predictor, double *outputs)
{
    int32_t classes = bpn_output_count(predictor);
    int32_t best = 0;

    if (bpn_has_probabilities(predictor)) {
        double sum = 0;

        /* A class weighted w times looked w times as common to the network. */
        for (int32_t c = 0; c < classes; c++) {
            outputs[c] /= predictor->class_weights[c];
            sum += outputs[c];
        }
        for (int32_t c = 0; c < classes; c++)
            outputs[c] = sum > 0 ? outputs[c] / sum : 1.0 / classes;
    }
    for (int32_t c = 1; c < classes; c++)
        if (outputs[c] > outputs[best])
            best = c;
    return best;
}

bool bpn_not_finite(BpnError *error)
{
    return BPN_FAIL(error, BPN_ERR_DATA,
                    "A feature is too large for this model. Leave the row out, or train with "
                    "\"encoding\": \"auto\".",
                    "a prediction is not finite");
}

static bool suits_output(BpnActivation activation)
{
    return activation == BPN_LINEAR || activation == BPN_SIGMOID || activation == BPN_TANH ||
           activation == BPN_SOFTMAX;
}

void bpn_code_network(BpnCodec *codec, BpnNetwork *network)
{
    network->loss = bpn_code_int(codec, network->loss, 0, BPN_LOSSES - 1);
    network->layer_count = bpn_code_int(codec, network->layer_count, 1, BPN_MAX_LAYERS);
    for (int32_t l = 0; l < network->layer_count; l++) {
        BpnLayer *layer = &network->layers[l];
        bool last = l == network->layer_count - 1;

        layer->inputs = bpn_code_int(codec, layer->inputs, 1, BPN_MAX_WIDTH);
        layer->units = bpn_code_int(codec, layer->units, 1, BPN_MAX_WIDTH);
        layer->window = bpn_code_int(codec, layer->window, 0, last ? 0 : BPN_MAX_WIDTH);
        layer->activation =
            bpn_code_int(codec, layer->activation, 0, last ? BPN_SOFTMAX : BPN_SOFTMAX - 1);
        bpn_code_require(codec, !last || suits_output(layer->activation));
        bpn_code_require(codec, l == 0 || layer->inputs == layer[-1].units);
        bpn_code_require(codec,
                         !layer->window || (int64_t)layer->window * layer->units == layer->inputs);
    }
}

void bpn_code_predictor(BpnCodec *codec, BpnPredictor *predictor)
{
    bpn_code_encoder(codec, &predictor->encoder);
    bpn_code_network(codec, &predictor->network);
    bpn_code_require(codec, predictor->network.layers[0].inputs == predictor->encoder.input_count);

    int32_t outputs = bpn_output_count(predictor);

    predictor->classifies = bpn_code_bool(codec, predictor->classifies);
    if (predictor->classifies) {
        bpn_code_require(codec, outputs >= 2 && outputs <= BPN_MAX_CLASSES);
        predictor->class_weights =
            bpn_code_reals(codec, predictor->class_weights, outputs, sizeof(double));
        for (int32_t c = 0; c < outputs && !codec->failed; c++)
            bpn_code_require(codec, predictor->class_weights[c] > 1e-100);
    } else {
        predictor->target_center =
            bpn_code_reals(codec, predictor->target_center, outputs, sizeof(double));
        predictor->target_scale =
            bpn_code_reals(codec, predictor->target_scale, outputs, sizeof(double));
    }
    predictor->fp64 = bpn_code_bool(codec, predictor->fp64);
    predictor->member_count = bpn_code_int(codec, predictor->member_count, 1, BPN_MAX_MEMBERS);
    predictor->parameters =
        bpn_code_reals(codec, predictor->parameters,
                       predictor->member_count * bpn_parameter_count(&predictor->network),
                       bpn_real_size(predictor->fp64));
}
