/* Walks some of a file's rows, preparing them for an engine a few megabytes at a time. */
#ifndef BPN_CURSOR_H
#define BPN_CURSOR_H

#include "worker/statistics.h"
#include "worker/texts.h"

/* How raw rows become prepared rows. */
typedef struct BpnPreparation {
    const BpnPredictor *predictor;
    BpnRowLayout layout;
    double weight_scale;

    /* If set, rows for training get statistics for each fold, and rows to predict their own fold's.
     */
    const BpnStatistics *statistics;

    /* If set, some of these rows are prepared as if their dates lay beyond all the others. */
    const BpnRows *forgetful;
} BpnPreparation;

typedef struct BpnCursor {
    const BpnRows *rows;
    BpnPreparation preparation;
    int64_t chunk_rows; /* read together, and the unit of shuffling */
    int64_t chunk_count;
    int32_t group_size; /* chunks prepared at once */

    BpnSelection selection;
    bool shuffle;
    uint64_t key;
    int64_t next_chunk;

    int64_t *group_chunks;
    int64_t *group_starts; /* of each chunk's rows in the buffers */
    void *prepared;
    void *lent; /* the rows last given, while the next are prepared */
    double *targets;
    double *weights;
    BpnTextPlace *texts;
    int64_t buffered;
    int64_t taken;
} BpnCursor;

typedef struct BpnPreparedRows {
    int64_t count; /* 0 at the end */
    const void *rows;
    const double *targets;     /* [count][target_values], as they are in the table */
    const double *weights;     /* likewise, or 1 */
    const BpnTextPlace *texts; /* [count][bags] */
} BpnPreparedRows;

/* Rows of a predictor that are only to be predicted: their slots alone. */
BpnPreparation bpn_preparation_to_predict(const BpnPredictor *predictor);

bool bpn_open_cursor(const BpnRows *rows, BpnPreparation preparation, int64_t most_chunk_rows,
                     BpnArena *arena, BpnCursor *cursor);
/* Before the first walk: gives it an engine's room_for_rows, to use if its rows fit there. */
void bpn_prepare_rows_in(BpnCursor *cursor, void *room);
/* Starts a walk: in the table's order, or with a key in a random order of chunks. */
void bpn_rewind_cursor(BpnCursor *cursor, BpnSelection selection, const uint64_t *shuffle_key);
/* Gives up to `most` rows, valid until the next call. */
bool bpn_next_rows(BpnCursor *cursor, int64_t most, BpnPreparedRows *next);
/*
 * Lets the job's other threads prepare the next rows between these two calls. Of what was last
 * given, only `rows` stays valid, and the job's pool is not free.
 */
void bpn_start_reading_ahead(BpnCursor *cursor);
bool bpn_finish_reading_ahead(BpnCursor *cursor);

#endif
