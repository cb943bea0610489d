/* What the leader of a parallel scan shares with its workers. */
#ifndef BPN_PARALLEL_SHARED_H
#define BPN_PARALLEL_SHARED_H

#include "pg/scan/parcel.h"

#include "access/parallel.h"
#include "executor/instrument.h"

typedef enum BpnSharedKey {
    BPN_SHARED_JOB,
    BPN_SHARED_PLAN,
    BPN_SHARED_SQL,
    BPN_SHARED_PIECES,
    BPN_SHARED_PLAIN_CELLS,
    BPN_SHARED_ATTRIBUTES,
    BPN_SHARED_SPANS,
    BPN_SHARED_WORKERS /* a BpnSharedWorker for each, with its queues */
} BpnSharedKey;

#define BPN_PARCEL_QUEUE_BYTES (256 * 1024)

/* A run of the bytes in a row that the leader writes. */
typedef struct BpnSpan {
    int32 offset;
    int32 size;
} BpnSpan;

typedef struct BpnSharedJob {
    char path[MAXPGPATH]; /* of the file; empty if the leader writes the rows */
    int32 row_bytes;
    int32 span_count;
    int32 parcel_rows; /* at most */
    Size worker_bytes;
} BpnSharedJob;

/* Its queue of parcels follows, and then that of replies. */
typedef struct BpnSharedWorker {
    BufferUsage buffers;
    WalUsage wal;
} BpnSharedWorker;

static inline BpnSharedWorker *bpn_shared_worker(shm_toc *toc, int number)
{
    const BpnSharedJob *job = shm_toc_lookup(toc, BPN_SHARED_JOB, false);

    return (BpnSharedWorker *)((char *)shm_toc_lookup(toc, BPN_SHARED_WORKERS, false) +
                               number * job->worker_bytes);
}

static inline shm_mq *bpn_parcel_queue(BpnSharedWorker *worker)
{
    return (shm_mq *)(worker + 1);
}

static inline shm_mq *bpn_reply_queue(BpnSharedWorker *worker)
{
    return (shm_mq *)((char *)(worker + 1) + BPN_PARCEL_QUEUE_BYTES);
}

/* Each row of the parcel has a byte that says whether it is kept, and then its spans. */
typedef struct BpnReply {
    int64 offset; /* in the file, of the first row that is kept */
    char rows[FLEXIBLE_ARRAY_MEMBER];
} BpnReply;

static inline shm_mq_result bpn_send_message(shm_mq_handle *queue, const void *bytes, Size size)
{
#if PG_VERSION_NUM >= 150000
    return shm_mq_send(queue, size, bytes, false, true);
#else
    return shm_mq_send(queue, size, bytes, false);
#endif
}

PGDLLEXPORT void bpn_scan_pieces(dsm_segment *segment, shm_toc *toc);

#endif
