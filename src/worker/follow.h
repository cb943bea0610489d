/* Adds up the training rows while the backend is still writing them, so the survey need not. */
#ifndef BPN_FOLLOW_H
#define BPN_FOLLOW_H

#include "worker/totals.h"

/* Starts zeroed. */
typedef struct BpnFollower {
    BpnTable *table; /* NULL until the backend offers its file */
    BpnRows rows;
    int64_t written;
    BpnTotals totals;
    int64_t class_room;
} BpnFollower;

/* Returns when the request begins to arrive. */
bool bpn_follow_scan(BpnJob *job, BpnFollower *follower);

/* Gives the request's rows their early_totals, unless those are of another file by now. */
bool bpn_adopt_totals(BpnFollower *follower, BpnRows *rows);

void bpn_close_follower(BpnFollower *follower);

#endif
