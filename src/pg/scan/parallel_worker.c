/*
 * A parallel worker's side of parallel.c. It fills one buffer of rows while the leader answers the
 * parcel of the other, so it waits only when it is a whole piece ahead of the slowest worker.
 */
#include "pg/scan/parallel_shared.h"

#include "executor/tuptable.h"
#include "pgstat.h"
#include "tcop/tcopprot.h"
#include "utils/memutils.h"

#include "pg/scan/pieces.h"

#define MOST_PARCEL_BYTES (4 * 1024 * 1024)

typedef struct Worker {
    DestReceiver base;
    BpnPieceRun run;
    const BpnSharedJob *job;
    const BpnSpan *spans;
    BpnPlainCells *plain;
    shm_mq_handle *parcels;
    shm_mq_handle *replies;
    File file;
    MemoryContext row_context;

    BpnPacker packer;
    char *rows;
    char *sent_rows;
    int32 sent_count; /* -1 before the first parcel */
} Worker;

static void check_leader(shm_mq_result result)
{
    if (result != SHM_MQ_SUCCESS)
        ereport(ERROR, errcode(ERRCODE_ADMIN_SHUTDOWN),
                errmsg("the leader of the parallel scan has ended"));
}

static const BpnReply *await_reply(Worker *worker)
{
    void *reply = NULL;
    Size size;

    if (worker->sent_count >= 0)
        check_leader(shm_mq_receive(worker->replies, &size, &reply, false));
    return reply;
}

static void write_sent_rows(const Worker *worker, const BpnReply *reply)
{
    Size row_bytes = worker->job->row_bytes;
    char *row = worker->sent_rows;

    if (!reply || row_bytes == 0)
        return;

    const char *next = reply->rows;

    for (int32 r = 0; r < worker->sent_count; r++) {
        const char *scanned = worker->sent_rows + r * row_bytes;
        bool kept = *next++;

        if (row != scanned)
            memcpy(row, scanned, row_bytes);
        for (const BpnSpan *span = worker->spans; span < worker->spans + worker->job->span_count;
             next += span++->size)
            memcpy(row + span->offset, next, span->size);
        row += kept ? row_bytes : 0;
    }
    bpn_write_row_file(worker->file, reply->offset, worker->sent_rows, row - worker->sent_rows);
}

static void send_parcel(Worker *worker, bool ends_piece)
{
    BpnParcel *parcel = bpn_packed_parcel(&worker->packer);
    const BpnReply *reply = await_reply(worker);
    char *written = worker->sent_rows;

    parcel->piece = worker->run.number;
    parcel->ends_piece = ends_piece;
    check_leader(bpn_send_message(worker->parcels, parcel, worker->packer.bytes.len));
    write_sent_rows(worker, reply);
    worker->sent_rows = worker->rows;
    worker->sent_count = parcel->rows;
    worker->rows = written;
    bpn_start_parcel(&worker->packer);
}

static bool receive_row(TupleTableSlot *slot, DestReceiver *self)
{
    Worker *worker = (Worker *)self;

    if (bpn_packed_parcel(&worker->packer)->rows == worker->job->parcel_rows ||
        worker->packer.bytes.len > MOST_PARCEL_BYTES)
        send_parcel(worker, false);

    char *row =
        worker->rows + (Size)bpn_packed_parcel(&worker->packer)->rows * worker->job->row_bytes;
    MemoryContext before = MemoryContextSwitchTo(worker->row_context);

    slot_getallattrs(slot);
    bpn_pack_row(&worker->packer, slot, bpn_write_plain_cells(worker->plain, slot, row));
    MemoryContextSwitchTo(before);
    MemoryContextReset(worker->row_context);
    return true;
}

static bool end_piece(BpnPieceRun *run)
{
    send_parcel((Worker *)run->receiver, true);
    return true;
}

static void name_columns(DestReceiver *self, int operation, TupleDesc columns)
{
    BpnPlainCells *plain = ((Worker *)self)->plain;

    for (BpnPlainColumn *column = plain->columns; column < plain->columns + plain->count; column++)
        column->reader.column = NameStr(TupleDescAttr(columns, column->attribute)->attname);
}

static void do_nothing(DestReceiver *self)
{
}

void bpn_scan_pieces(dsm_segment *segment, shm_toc *toc)
{
    BpnSharedWorker *shared = bpn_shared_worker(toc, ParallelWorkerNumber);
    const BpnSharedJob *job = shm_toc_lookup(toc, BPN_SHARED_JOB, false);
    const BpnPlainCells *plain = shm_toc_lookup(toc, BPN_SHARED_PLAIN_CELLS, false);
    Size plain_size = bpn_plain_cells_size(plain->count);

    shm_mq_set_sender(bpn_parcel_queue(shared), MyProc);
    shm_mq_set_receiver(bpn_reply_queue(shared), MyProc);

    Worker worker = {.base = {receive_row, name_columns, do_nothing, do_nothing, DestTuplestore},
                     .run = {.plan = stringToNode(shm_toc_lookup(toc, BPN_SHARED_PLAN, false)),
                             .sql = pstrdup(shm_toc_lookup(toc, BPN_SHARED_SQL, false)),
                             .pieces = shm_toc_lookup(toc, BPN_SHARED_PIECES, false),
                             .receiver = &worker.base,
                             .after_piece = end_piece},
                     .job = job,
                     .spans = shm_toc_lookup(toc, BPN_SHARED_SPANS, false),
                     .plain = memcpy(palloc(plain_size), plain, plain_size),
                     .parcels = shm_mq_attach(bpn_parcel_queue(shared), segment, NULL),
                     .replies = shm_mq_attach(bpn_reply_queue(shared), segment, NULL),
                     .file = *job->path ? bpn_join_row_file(job->path) : -1,
                     .row_context = AllocSetContextCreate(CurrentMemoryContext, "bpn row",
                                                          ALLOCSET_DEFAULT_SIZES),
                     .packer = bpn_create_packer(
                         stringToNode(shm_toc_lookup(toc, BPN_SHARED_ATTRIBUTES, false))),
                     .rows = palloc0((Size)job->parcel_rows * job->row_bytes),
                     .sent_rows = palloc0((Size)job->parcel_rows * job->row_bytes),
                     .sent_count = -1};

    debug_query_string = worker.run.sql;
    pgstat_report_activity(STATE_RUNNING, debug_query_string);
    InstrStartParallelQuery();
    bpn_run_pieces(&worker.run);
    write_sent_rows(&worker, await_reply(&worker));
    InstrEndParallelQuery(&shared->buffers, &shared->wal);
}
