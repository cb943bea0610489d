/* The options that list columns can also list paths of JSON columns, by their titles. */
#ifndef BPN_LISTED_PATHS_H
#define BPN_LISTED_PATHS_H

#include "pg/scan/query.h"
#include "pg/train/options.h"

/* Whether the name is no column's, but starts with that of a JSON column and a dot. */
bool bpn_names_path(const BpnQuery *query, const char *name);

/* The option that lists the path or an object above it, or BPN_OPTIONS. */
BpnOption bpn_list_of_path(const BpnQuery *query, const BpnGivenOptions *options,
                           const char *title);

/* Refuses a listed path that leads to none of these. */
void bpn_require_listed_paths(const BpnQuery *query, const BpnGivenOptions *options, List *titles);

#endif
