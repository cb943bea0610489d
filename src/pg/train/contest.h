/* The option activate_if_better: a new version against the active one, on a query's rows. Needs
 * SPI. */
#ifndef BPN_CONTEST_H
#define BPN_CONTEST_H

#include "pg/scan/query.h"
#include "pg/store/versions.h"

typedef struct BpnContest {
    BpnQuery query;
    const char *weight_column; /* or NULL */
} BpnContest;

/* Refuses, before the model is trained, a query that lacks a column of either version. */
void bpn_check_contest(const BpnContest *contest, const BpnDestination *destination,
                       const BpnModel *model);

/* Sets destination->activate. Returns the keys that the summary gains. */
Jsonb *bpn_hold_contest(const BpnContest *contest, BpnDestination *destination,
                        const BpnModel *model);

#endif
