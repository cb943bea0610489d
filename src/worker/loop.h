/* The training loop, for every engine: epochs, validation, stopping, and which weights to keep. */
#ifndef BPN_LOOP_H
#define BPN_LOOP_H

#include "worker/feed.h"

typedef struct BpnMemberState {
    bool stopped;
    BpnStopReason stop_reason;
    int32_t epochs;
    int32_t best_epoch;
    double best_loss; /* on the validation rows if there are any, else in training */

    BpnHistory history;
    int32_t history_capacity;
    int32_t history_stride; /* a very long run records only every so many epochs */
} BpnMemberState;

/* One session's training. Its members are `ensemble` networks for each candidate in turn. */
typedef struct BpnRun {
    BpnJob *job;
    BpnFeed *feed;
    const BpnPlan *plan;
    const BpnOptions *options;
    int ensemble;
    bool searching;    /* a candidate that diverges or falls behind stops, and the others go on */
    double rival_loss; /* the best of a search's earlier sessions, or infinity */
    double deadline;

    BpnMemberState members[BPN_MAX_MEMBERS];
    int64_t steps;
} BpnRun;

/* Afterwards the engine's read_weights gives each member's result. */
bool bpn_run_epochs(BpnRun *run);

BpnTrial bpn_candidate_trial(const BpnRun *run, int candidate);

bool bpn_diverged(BpnJob *job, int32_t epoch);

#endif
