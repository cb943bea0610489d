/* The summary of a stored model, as jsonb. */
#ifndef BPN_STORED_SUMMARY_H
#define BPN_STORED_SUMMARY_H

#include "pg/json.h"

/* A model's own summary, as an object. */
JsonbValue *bpn_read_summary(const BpnModel *model);

/* The summary under a name: in full for bpn_models, or short for a function's result. */
Jsonb *bpn_stored_summary(const BpnModel *model, const char *name, int32 version, bool full);

#endif
