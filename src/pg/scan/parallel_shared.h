/* What the leader of a parallel pass shares with its workers. */
#ifndef BPN_PARALLEL_SHARED_H
#define BPN_PARALLEL_SHARED_H

#include "pg/scan/pass.h"

#include "access/parallel.h"
#include "executor/instrument.h"
#include "utils/dsa.h"

typedef enum BpnSharedKey {
    BPN_SHARED_FILES,
    BPN_SHARED_PASS, /* as it describes itself */
    BPN_SHARED_PLAN,
    BPN_SHARED_SQL,
    BPN_SHARED_PIECES,
    BPN_SHARED_WORKERS, /* a BpnSharedWorker for each */
    BPN_SHARED_AREA     /* in which they allocate their parcels and reports */
} BpnSharedKey;

typedef struct BpnSharedFiles {
    char rows[MAXPGPATH];
    BpnSharedSpool spools[BPN_PASS_SPOOLS];
} BpnSharedFiles;

/* A message is a parcel's dsa_pointer. The leader answers in the parcel, and sends it back. */
typedef struct BpnSharedWorker {
    uint64 parcels[32]; /* room for a shm_mq */
    uint64 answers[32];
    dsa_pointer report;
    BufferUsage buffers;
    WalUsage wal;
} BpnSharedWorker;

static inline shm_mq_result bpn_send_parcel(shm_mq_handle *queue, dsa_pointer parcel)
{
#if PG_VERSION_NUM >= 150000
    return shm_mq_send(queue, sizeof parcel, &parcel, false, true);
#else
    return shm_mq_send(queue, sizeof parcel, &parcel, false);
#endif
}

#endif
