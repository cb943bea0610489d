/* Changes to the tables bpn_models: new versions, activating and dropping. */
#ifndef BPN_VERSIONS_H
#define BPN_VERSIONS_H

#include "pg/json.h"
#include "pg/store/catalog.h"

/* Where a new version will go. */
typedef struct BpnDestination {
    BpnModelName name;
    Oid schema;
    bool activate;
} BpnDestination;

/* Refuses now what storing would refuse after the work is done. */
BpnDestination bpn_plan_destination(const char *function, const char *model, bool activate);

/*
 * The destination's active version, or NULL. With `keep`, no other session can change which that is
 * until the transaction ends.
 */
BpnLoadedModel *bpn_open_active_version(const BpnDestination *destination, bool keep);

/* Stores a model with the summary that it holds, and the keys of `more` if that is not NULL.
 * Returns the short summary. */
Jsonb *bpn_store_model(const BpnDestination *destination, const BpnModel *model, Datum bytes,
                       Jsonb *more);

#endif
