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
    int64_t total_steps;
    bool has_rivals;   /* a candidate that diverges stops, and the others go on */
    bool searching;    /* so does one that falls behind */
    double rival_loss; /* the best of a search's earlier sessions, or infinity */
    double deadline;
    bool anneals_in_time; /* the schedule is shortened to end at the deadline */
    double later_work;    /* of the job's other sessions, in multiples of this one's */

    BpnMemberState members[BPN_MAX_MEMBERS];
    int64_t steps;
} BpnRun;

/* Afterwards the engine's read_weights gives each member's result. */
bool bpn_run_epochs(BpnRun *run);

BpnTrial bpn_candidate_trial(const BpnRun *run, int candidate);

bool bpn_diverged(BpnJob *job, int32_t epoch);

#endif
