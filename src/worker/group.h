/* Trains a list of networks, side by side in one session wherever their shapes and memory allow. */
#ifndef BPN_GROUP_H
#define BPN_GROUP_H

#include "worker/loop.h"
#include "worker/training.h"

/* A network to train. Its place in the model gives its seed, and the fold that it holds out. */
typedef struct BpnEntrant {
    const BpnCandidate *candidate;
    int member;
} BpnEntrant;

/* The networks of one session. */
typedef struct BpnGroup {
    BpnTraining *training;
    BpnEntrant entrants[BPN_MAX_MEMBERS];
    BpnMember members[BPN_MAX_MEMBERS];
    BpnPlan plan;
    BpnRun run;
    BpnFeed feed;
    BpnSession *session; /* NULL if there are no steps to take */
    BpnArena arena;
} BpnGroup;

typedef struct BpnContest {
    const BpnEntrant *entrants;
    int count;
    int together; /* so many at a time share a session, and stop together if one diverges */
    double deadline;
    double later_work; /* of the job, in multiples of this contest's */
    bool may_skip;     /* past the deadline, groups after the first are left untrained */

    /* Gets each group when it has trained. */
    bool (*receive)(void *context, BpnGroup *group);
    void *context;
} BpnContest;

bool bpn_run_contest(BpnTraining *training, const BpnContest *contest);

/* Whether the rows fit on the device beside a whole model's networks of this candidate. */
bool bpn_rows_fit(BpnTraining *training, const BpnCandidate *candidate);

/* The multiply-adds that one network takes to learn from one row. */
double bpn_row_work(const BpnCandidate *candidate);

/* Fills parameters[m], unless it is NULL, with member m's weights as the model would store them. */
bool bpn_read_members(BpnGroup *group, void *const *parameters);

/* Appends a member's epochs to a history that has room for them. */
void bpn_add_history(BpnHistory *history, const BpnHistory *epochs, int member);

/* Records in the job's result how a group that gave the model a network ran. */
void bpn_describe_run(const BpnGroup *group);

#endif
