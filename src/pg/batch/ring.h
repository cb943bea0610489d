/*
 * One model's rows on their way through the worker, in a ring of BPN_RING_BLOCKS blocks.
 *
 * The worker is only ever a faster way: the backend keeps the raw rows, and predicts any block that
 * the worker did not.
 */
#ifndef BPN_RING_H
#define BPN_RING_H

#include "pg/store/cache.h"

typedef struct BpnRing BpnRing;

/* For EXPLAIN. */
typedef struct BpnRingUsage {
    BpnDevice device; /* BPN_DEVICE_AUTO until the worker has predicted a block */
    int64 blocks;
    int64 backend_rows;
    BpnError failure; /* the last */
} BpnRingUsage;

/* The most rows that a block should have for this model. */
int bpn_most_block_rows(const BpnLoadedModel *loaded);

/* The ring and its job last until the current memory context is reset. */
BpnRing *bpn_create_ring(BpnLoadedModel *loaded, const char *name, int block_rows,
                         BpnRingUsage *usage);

/* `raw` is NULL for a row that gets no prediction. */
void bpn_put_row(BpnRing *ring, int block, int row, const double *raw);
/* `expected_rows`, this block's included, decides whether the worker is worth calling. */
void bpn_submit_block(BpnRing *ring, int block, int rows, double expected_rows);
/* Blocks are awaited in the order of their submission. Both may leave garbage in the context. */
void bpn_await_block(BpnRing *ring, int block);
/* As bpn_run_model returns them, or NULL. The block has been awaited, and none submitted since. */
const double *bpn_row_outputs(BpnRing *ring, int block, int row);

#endif
