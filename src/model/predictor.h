/* The numbers of a model: all that is needed to get from a raw row to an answer. */
#ifndef BPN_PREDICTOR_H
#define BPN_PREDICTOR_H

#include "model/encoder.h"
#include "model/error.h"
#include "model/head.h"
#include "model/reals.h"
#include "model/token_table.h"

/* Of all members together. It keeps a model well below the 1 GB that a bytea can hold. */
#define BPN_MAX_WEIGHT_BYTES (INT64_C(768) << 20)

typedef struct BpnPredictor {
    BpnEncoder encoder;
    BpnNetwork network;
    BpnHead head;
    bool fp64;
    int32_t member_count;
    int32_t token_units; /* see token_table.h; 0 without bags */
    void *parameters;    /* for each member, real[bpn_parameter_count] and then its token table */
} BpnPredictor;

static inline int32_t bpn_output_count(const BpnPredictor *predictor)
{
    return bpn_output_layer(&predictor->network)->units;
}

/* What a prepared row's means are proportional to. It is 1 for a model without exposures. */
static inline double bpn_prepared_exposure(const BpnPredictor *predictor, const void *slots)
{
    const BpnSlot *slot = predictor->encoder.exposure;

    return slot ? bpn_get_real(slots, predictor->fp64, slot - predictor->encoder.slots) : 1;
}

/* The same number, from a raw row. */
static inline double bpn_exposure_of(const BpnPredictor *predictor, const double *raw)
{
    const BpnSlot *slot = predictor->encoder.exposure;

    return !slot ? 1 : predictor->fp64 ? raw[slot->value] : (float)raw[slot->value];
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

static inline int64_t bpn_dense_bytes(const BpnPredictor *predictor)
{
    return bpn_parameter_count(&predictor->network) * (int64_t)bpn_real_size(predictor->fp64);
}

/* A token table's entries start on a cache line, so that a row takes as few as it can. */
#define BPN_TABLE_ALIGNMENT 64

static inline int64_t bpn_align_table(int64_t bytes)
{
    return bpn_divide_up(bytes, BPN_TABLE_ALIGNMENT) * BPN_TABLE_ALIGNMENT;
}

static inline int64_t bpn_bytes_before_entries(const BpnPredictor *predictor)
{
    int64_t tokens = predictor->encoder.bags.token_count;
    int64_t bytes = bpn_dense_bytes(predictor) + tokens * (int64_t)sizeof(float);

    return tokens > 0 ? bpn_align_table(bytes) : bytes;
}

static inline int64_t bpn_member_bytes(const BpnPredictor *predictor)
{
    return bpn_bytes_before_entries(predictor) +
           bpn_align_table((int64_t)predictor->encoder.bags.token_count * predictor->token_units);
}

static inline void *bpn_member_parameters(const BpnPredictor *predictor, int member)
{
    return (char *)predictor->parameters + member * bpn_member_bytes(predictor);
}

/* `parameters` are one member's. */
static inline BpnTokenTable bpn_token_table(const BpnPredictor *predictor, void *parameters)
{
    BpnTokenTable table = {predictor->encoder.bags.token_count, predictor->token_units,
                           (float *)((char *)parameters + bpn_dense_bytes(predictor)),
                           (int8_t *)parameters + bpn_bytes_before_entries(predictor)};

    return table;
}

/* Of `members` members, from these parameters on. */
bool bpn_weights_are_finite(const BpnPredictor *predictor, void *parameters, int members);

/* Reports a prediction that overflowed, and returns false. */
bool bpn_not_finite(BpnError *error);

/* Each of these follows the encoder and the one before. */
void bpn_code_network(BpnCodec *codec, BpnPredictor *predictor);
void bpn_code_tokens(BpnCodec *codec, BpnPredictor *predictor);
void bpn_code_weights(BpnCodec *codec, BpnPredictor *predictor);

void bpn_code_predictor(BpnCodec *codec, BpnPredictor *predictor);

#endif
