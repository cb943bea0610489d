/* The summary of a stored model, as jsonb. */
#ifndef BPN_STORED_SUMMARY_H
#define BPN_STORED_SUMMARY_H

#include "pg/json.h"

/* A model's own summary, as an object. */
JsonbValue *bpn_read_summary(const BpnModel *model);

/* The column that weighted the model's training rows, or NULL. */
char *bpn_weight_column_of(const BpnModel *model);

/* The profile travels in the model's own summary, where a release that has no use for it lets it
 * be. */
void bpn_add_profile(BpnJson *json, BpnProfile profile, const BpnPredictor *predictor);
/* If the model has none, what its encoder shows. */
BpnProfile bpn_read_profile(const BpnModel *model);

/*
 * The summary under a name: in full for bpn_models, or short for a function's result. `more` is an
 * object of further keys, or NULL.
 */
Jsonb *bpn_stored_summary(const BpnModel *model, const char *name, int32 version, Jsonb *more,
                          bool full);

#endif
