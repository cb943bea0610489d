/* A call's features as text again. No spelling depends on a session's settings. */
#ifndef BPN_FEATURE_TEXT_H
#define BPN_FEATURE_TEXT_H

#include "pg/store/cache.h"

/* NULL if the value is missing. `raw` was read from the arguments that follow the model. */
char *bpn_feature_text(FunctionCallInfo fcinfo, const BpnLoadedModel *loaded, int feature,
                       const double *raw);

#endif
