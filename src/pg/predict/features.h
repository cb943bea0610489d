/* Reads a call's `features`, in any of their forms, into a raw row. */
#ifndef BPN_FEATURES_H
#define BPN_FEATURES_H

#include "pg/store/cache.h"

typedef struct BpnFeatures BpnFeatures;

/* For the arguments from `first` on, of the call that `flinfo` describes. */
BpnFeatures *bpn_plan_features(FmgrInfo *flinfo, int first, int count, MemoryContext context);
/* For a row that is never put together: each of its columns comes as an argument. */
BpnFeatures *bpn_plan_columns(TupleDesc columns, MemoryContext context);

/*
 * Returns the raw row, valid until the next call, or NULL for a NULL row or object. Its texts last
 * only as long as the arguments and the current memory context.
 */
const double *bpn_read_features(BpnFeatures *features, const BpnLoadedModel *loaded,
                                const NullableDatum *arguments);

#endif
