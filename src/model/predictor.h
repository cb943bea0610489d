/* The numbers of a model: all that is needed to get from a raw row to an answer. */
#ifndef BPN_PREDICTOR_H
#define BPN_PREDICTOR_H

#include "model/encoder.h"
#include "model/error.h"

/* Of all members together. It keeps a model well below the 1 GB that a bytea can hold. */
#define BPN_MAX_WEIGHT_BYTES (INT64_C(768) << 20)

typedef struct BpnPredictor {
    BpnEncoder encoder;
    BpnNetwork network;
    bool classifies;
    double *target_center; /* regression: target = center + scale * output */
    double *target_scale;
    double *class_weights; /* classification: what training weighted each class by */
    bool fp64;
    int32_t member_count;
    void *parameters; /* real[member_count][bpn_parameter_count] */
} BpnPredictor;

static inline size_t bpn_real_size(bool fp64)
{
    return fp64 ? sizeof(double) : sizeof(float);
}

static inline double bpn_get_real(const void *reals, bool fp64, int64_t i)
{
    return fp64 ? ((const double *)reals)[i] : ((const float *)reals)[i];
}

static inline void bpn_set_real(void *reals, bool fp64, int64_t i, double value)
{
    if (fp64)
        ((double *)reals)[i] = value;
    else
        ((float *)reals)[i] = (float)value;
}

static inline int32_t bpn_output_count(const BpnPredictor *predictor)
{
    return bpn_output_layer(&predictor->network)->units;
}

static inline void *bpn_member_parameters(const BpnPredictor *predictor, int member)
{
    return (char *)predictor->parameters +
           member * bpn_parameter_count(&predictor->network) * bpn_real_size(predictor->fp64);
}

bool bpn_has_probabilities(const BpnPredictor *predictor);

/* From the members' mean output, real[], to targets in their own units or raw class outputs. */
void bpn_finish_outputs(const BpnPredictor *predictor, const void *network_outputs,
                        double *outputs);

/*
 * From a classifier's outputs to its scores, in place: probabilities if it has them. Returns the
 * class with the highest, the first of equals.
 */
int32_t bpn_score_classes(const BpnPredictor *predictor, double *outputs);

/* Reports a prediction that overflowed, and returns false. */
bool bpn_not_finite(BpnError *error);

void bpn_code_network(BpnCodec *codec, BpnNetwork *network);
void bpn_code_predictor(BpnCodec *codec, BpnPredictor *predictor);

#endif
