/* What a call that takes a model and features keeps from row to row. */
#ifndef BPN_CALL_SITE_H
#define BPN_CALL_SITE_H

#include "pg/predict/features.h"
#include "pg/store/catalog.h"

/* The first argument is a model's name or its bytes. Features start at `first_feature`. */
BpnLoadedModel *bpn_call_model(FunctionCallInfo fcinfo, int first_feature);
/* It follows bpn_call_model. */
bool bpn_call_is_by_name(FunctionCallInfo fcinfo);
/* The call's raw row, or NULL for a NULL row. It follows bpn_call_model. */
const double *bpn_call_features(FunctionCallInfo fcinfo);

#endif
