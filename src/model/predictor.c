/* The bytes of a network's shape and weights, in a model or in a message. */
#include "model/predictor.h"

bool bpn_not_finite(BpnError *error)
{
    return BPN_FAIL(error, BPN_ERR_DATA,
                    "A feature is too large for this model. Leave the row out, or train with "
                    "\"encoding\": \"auto\".",
                    "a prediction is not finite");
}

void bpn_code_network(BpnCodec *codec, BpnPredictor *predictor)
{
    BpnNetwork *network = &predictor->network;

    network->loss = bpn_code_int(codec, network->loss, 0, BPN_LOSSES - 1);
    if (bpn_loss_traits[network->loss].has_log_link) {
        bpn_code_require_format(codec, 2);
        network->power = bpn_code_double(codec, network->power);
        bpn_code_require(codec, network->loss == BPN_POISSON
                                    ? network->power == 1
                                    : network->power > 1 && network->power <= 2);
    }
    network->layer_count = bpn_code_int(codec, network->layer_count, 1, BPN_MAX_LAYERS);
    for (int32_t l = 0; l < network->layer_count; l++) {
        BpnLayer *layer = &network->layers[l];
        bool last = l == network->layer_count - 1;

        layer->inputs = bpn_code_int(codec, layer->inputs, 1, BPN_MAX_WIDTH);
        layer->units = bpn_code_int(codec, layer->units, 1, BPN_MAX_WIDTH);
        layer->window = bpn_code_int(codec, layer->window, 0, last ? 0 : BPN_MAX_WIDTH);
        layer->activation = bpn_code_int(codec, layer->activation, 0, BPN_ACTIVATIONS - 1);

        const BpnActivationTraits *traits = &bpn_activation_traits[layer->activation];

        bpn_code_require(codec, last ? traits->suits_output : traits->suits_hidden);
        bpn_code_require(codec, layer->inputs ==
                                    (l == 0 ? predictor->encoder.input_count : layer[-1].units));
        bpn_code_require(codec,
                         !layer->window || (int64_t)layer->window * layer->units == layer->inputs);
    }
}

void bpn_code_tokens(BpnCodec *codec, BpnPredictor *predictor)
{
    BpnBags *bags = &predictor->encoder.bags;

    bpn_code_bags(codec, bags, predictor->encoder.value_count);
    predictor->token_units = bpn_code_int(codec, predictor->token_units, bags->count > 0,
                                          bags->count > 0 ? predictor->network.layers[0].units : 0);
}

bool bpn_weights_are_finite(const BpnPredictor *predictor, void *parameters, int members)
{
    for (int m = 0; m < members; m++) {
        char *member = (char *)parameters + m * bpn_member_bytes(predictor);
        BpnTokenTable table = bpn_token_table(predictor, member);

        if (!bpn_all_finite(member, bpn_parameter_count(&predictor->network),
                            bpn_real_size(predictor->fp64)) ||
            !bpn_all_finite(table.scales, table.tokens, sizeof(float)))
            return false;
    }
    return true;
}

void bpn_code_weights(BpnCodec *codec, BpnPredictor *predictor)
{
    predictor->fp64 = bpn_code_bool(codec, predictor->fp64);
    predictor->member_count = bpn_code_int(codec, predictor->member_count, 1, BPN_MAX_MEMBERS);

    int members = predictor->member_count;

    /* A forged shape must not claim more memory than the bytes behind it, padding aside. */
    if (codec->input &&
        bpn_code_require(codec, bpn_member_bytes(predictor) <=
                                    (int64_t)codec->size / members + 2L * BPN_TABLE_ALIGNMENT))
        predictor->parameters = bpn_code_allocate(codec, members, bpn_member_bytes(predictor));
    for (int m = 0; m < members && !codec->failed; m++) {
        void *parameters = bpn_member_parameters(predictor, m);
        BpnTokenTable table = bpn_token_table(predictor, parameters);

        bpn_code_numbers_at(codec, parameters, bpn_parameter_count(&predictor->network),
                            bpn_real_size(predictor->fp64));
        bpn_code_numbers_at(codec, table.scales, table.tokens, sizeof(float));
        bpn_code_numbers_at(codec, table.entries, (int64_t)table.tokens * table.units, 1);
    }
    if (codec->input && !codec->failed)
        bpn_code_require(codec, bpn_weights_are_finite(predictor, predictor->parameters, members));
}

void bpn_code_predictor(BpnCodec *codec, BpnPredictor *predictor)
{
    bpn_code_encoder(codec, &predictor->encoder);
    bpn_code_network(codec, predictor);
    predictor->network.levels =
        bpn_code_bool(codec, predictor->network.levels > 0) ? BPN_LEVELS : 0;
    bpn_code_tokens(codec, predictor);
    bpn_code_head(codec, &predictor->head, &predictor->network);
    bpn_code_quantiles(codec, &predictor->head);
    if (bpn_code_bool(codec, predictor->head.floors != NULL))
        bpn_code_floors(codec, &predictor->head);
    if (bpn_code_bool(codec, predictor->head.threshold.set))
        bpn_code_threshold(codec, &predictor->head);
    bpn_code_weights(codec, predictor);
}
