/* What the batch node needs to know of the prediction functions. */
#ifndef BPN_PREDICT_H
#define BPN_PREDICT_H

#include "pg/bpn.h"

/* The model is the first argument. Any other that precedes the features is a layer or a class. */
typedef struct BpnSignature {
    PGFunction code;
    int first_feature;
    bool has_layer;
} BpnSignature;

/* NULL if the function is not one that predicts. */
const BpnSignature *bpn_prediction_signature(Oid function);

#endif
