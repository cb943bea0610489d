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

/*
 * The ring and its job last until the current memory context is reset. A block has at most
 * `most_rows`, and takes no more than `block_bytes` unless one row does.
 */
BpnRing *bpn_create_ring(BpnLoadedModel *loaded, int layer, const char *name, Size block_bytes,
                         int most_rows, BpnRingUsage *usage);
int bpn_ring_block_rows(const BpnRing *ring);

/* Rows are put in order, from 0. `raw` is NULL for one that gets no prediction. */
void bpn_put_row(BpnRing *ring, int block, int row, const double *raw);
/* `expected_blocks` of this size, this one included, decides whether the worker is worth calling.
 */
void bpn_submit_block(BpnRing *ring, int block, double expected_blocks);
/* Blocks are awaited in the order of their submission. Both may leave garbage in the context. */
void bpn_await_block(BpnRing *ring, int block);

/* As bpn_run_to_layer returns them, or NULL if the worker has none. The block has been awaited. */
const void *bpn_ready_outputs(BpnRing *ring, int block, int row);
/* As it was put. */
const double *bpn_raw_row(const BpnRing *ring, int block, int row);

#endif
