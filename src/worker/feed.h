/*
 * Gets a job's rows into a training session. Rows that fit stay there for all epochs. Others
 * stream through in blocks, each drawn from all over the table, so that a sorted table trains as
 * well as a shuffled one.
 */
#ifndef BPN_FEED_H
#define BPN_FEED_H

#include "worker/cursor.h"
#include "worker/devices.h"

typedef struct BpnTrainingRows {
    BpnRows table;
    BpnRows *validation; /* from validation_query, or NULL */
    BpnHoldout holdout;
    BpnPreparation preparation;
    int64_t train_count; /* for each member */
    int64_t validation_count;
    BpnTokenCensus tokens; /* of the rows of both */
} BpnTrainingRows;

typedef struct BpnFeed {
    const BpnTrainingRows *rows;
    const BpnEngine *engine;
    BpnSession *session;
    bool streams;
    int64_t block_rows;
    BpnCursor table_cursor;
    BpnCursor validation_cursor;
    BpnBagFiller filler;
} BpnFeed;

/* Those of the table, and those of validation_query. */
int64_t bpn_all_rows(const BpnTrainingRows *rows);

/* Sets plan->row_capacity to as much as the device's limit allows. Returns false if not a batch. */
bool bpn_size_block(const BpnTrainingRows *rows, const BpnChosenDevice *device, BpnPlan *plan);

/* `folds` has the one that each member of the session holds out. */
bool bpn_open_feed(const BpnTrainingRows *rows, const BpnEngine *engine, BpnSession *session,
                   const BpnPlan *plan, const int *folds, BpnArena *arena, BpnFeed *feed);

/* Entries of each member's list. */
typedef struct BpnStretch {
    int64_t first;
    int64_t count;
} BpnStretch;

/*
 * Each of these makes the next rows of an epoch ready, given how many are done. With a key, blocks
 * are drawn at random.
 */
bool bpn_feed_training(BpnFeed *feed, int64_t done, const uint64_t *key, BpnStretch *stretch);
bool bpn_feed_validation(BpnFeed *feed, int64_t done, BpnStretch *stretch);

/* For predicting the validation rows, each with the statistics that its fold's networks were given.
 */
bool bpn_open_validation_cursor(const BpnTrainingRows *rows, int64_t most_chunk_rows,
                                BpnArena *arena, BpnCursor *cursor);

#endif
