/* What a call that takes a model and features keeps from row to row. */
#ifndef BPN_CALL_SITE_H
#define BPN_CALL_SITE_H

#include "pg/predict/features.h"
#include "pg/store/catalog.h"

/*
 * A batch node calls a prediction function with one of these, as a constant of type internal, in
 * place of its model and its features.
 */
typedef struct BpnBatchedCall {
    BpnLoadedModel *(*model)(struct BpnBatchedCall *call); /* NULL if the answer is to be NULL */
    const void *(*outputs)(struct BpnBatchedCall *call);
} BpnBatchedCall;

/* The first argument is a model's name or its bytes. Features start at `first_feature`. */
BpnLoadedModel *bpn_call_model(FunctionCallInfo fcinfo, int first_feature);

/* The rest follow bpn_call_model. */
bool bpn_call_is_by_name(FunctionCallInfo fcinfo);
/* The second argument, as the number of a class or of a layer. */
int bpn_call_class(FunctionCallInfo fcinfo, const BpnLoadedModel *loaded);
int bpn_call_layer(FunctionCallInfo fcinfo, const BpnLoadedModel *loaded);
/* The call's raw row, or NULL for a NULL row. */
const double *bpn_call_features(FunctionCallInfo fcinfo);
/* What bpn_run_to_layer gives for that row, or NULL likewise. */
const void *bpn_call_outputs(FunctionCallInfo fcinfo, int layer);

/* Returns outputs as bpn_run_model does for BPN_MEAN_OUTPUT, and a layer's values as real[]. */
const void *bpn_run_to_layer(BpnLoadedModel *loaded, const double *raw, int layer);

#endif
