/* The numbers of a model: all that is needed to get from a raw row to an answer. */
#ifndef BPN_PREDICTOR_H
#define BPN_PREDICTOR_H

#include "model/encoder.h"
#include "model/error.h"
#include "model/head.h"
#include "model/reals.h"

/* Of all members together. It keeps a model well below the 1 GB that a bytea can hold. */
#define BPN_MAX_WEIGHT_BYTES (INT64_C(768) << 20)

typedef struct BpnPredictor {
    BpnEncoder encoder;
    BpnNetwork network;
    BpnHead head;
    bool fp64;
    int32_t member_count;
    void *parameters; /* real[member_count][bpn_parameter_count] */
} BpnPredictor;

static inline int32_t bpn_output_count(const BpnPredictor *predictor)
{
    return bpn_output_layer(&predictor->network)->units;
}

/*
 * Scoring gives either this, the members' mean output, or the first member's values in a layer,
 * where layer 0 is the encoded input.
 */
#define BPN_MEAN_OUTPUT (-1)

static inline int32_t bpn_layer_width(const BpnPredictor *predictor, int32_t layer)
{
    if (layer == BPN_MEAN_OUTPUT)
        return bpn_output_count(predictor);
    return layer == 0 ? predictor->encoder.input_count : predictor->network.layers[layer - 1].units;
}

static inline void *bpn_member_parameters(const BpnPredictor *predictor, int member)
{
    return (char *)predictor->parameters +
           member * bpn_parameter_count(&predictor->network) * bpn_real_size(predictor->fp64);
}

/* Reports a prediction that overflowed, and returns false. */
bool bpn_not_finite(BpnError *error);

/* The network's shape follows the encoder, and its weights follow the shape. */
void bpn_code_network(BpnCodec *codec, BpnPredictor *predictor);
void bpn_code_weights(BpnCodec *codec, BpnPredictor *predictor);

void bpn_code_predictor(BpnCodec *codec, BpnPredictor *predictor);

#endif
