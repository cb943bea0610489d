/*
 * The leader's side. A worker reads a piece and writes its plain cells into a buffer. The values
 * whose cells depend on earlier rows, such as categories, go to the leader in a parcel. The leader
 * takes the parcels in the order of their pieces, so its dictionaries grow as in a serial scan. It
 * replies with those cells and the rows' place in the file, and the worker writes them there.
 */
#include "pg/scan/parallel.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "pgstat.h"

#include "pg/scan/parallel_shared.h"

#define PARCEL_BYTES (1024 * 1024) /* of rows, which stay in a processor's cache */
#define FIRST_PIECE_BLOCKS 8
#define MOST_PIECE_BLOCKS 256
#define LEAST_PIECES 4 /* for each worker */

typedef struct Worker {
    shm_mq_handle *parcels; /* NULL once it has ended */
    shm_mq_handle *replies;
    BpnParcel *waiting;
} Worker;

typedef struct Leader {
    BpnPieceRun run;
    BpnReceiver *receiver;
    BpnRowShare share;
    bool settled;
    BpnSharedJob job;
    BpnSpan *spans;

    BpnUnpacker unpacker;
    char *cells;
    BpnReply *reply;
    Size reply_bytes; /* at most */
} Leader;

static bool is_unsettled(BpnPieceRun *run)
{
    Leader *leader = (Leader *)run;
    BpnReceiver *receiver = leader->receiver;

    leader->settled = !receiver->share || receiver->share(receiver, &leader->share);
    return !leader->settled;
}

/* Finds the bytes of a row that are not plain cells, and returns their number. */
static int32 find_spans(Leader *leader)
{
    const BpnPlainCells *plain = leader->share.plain;
    int32 row_bytes = leader->job.row_bytes;
    bool *is_plain = palloc0(row_bytes);
    int32 bytes = 0;

    for (const BpnPlainColumn *column = plain->columns; column < plain->columns + plain->count;
         column++)
        memset(is_plain + column->offset, true, column->length * bpn_real_size(column->doubles));
    leader->spans = palloc0((plain->count + 1) * sizeof(BpnSpan));
    for (int32 at = 0; at < row_bytes; at++) {
        if (is_plain[at])
            continue;
        if (at == 0 || is_plain[at - 1])
            leader->spans[leader->job.span_count++].offset = at;
        leader->spans[leader->job.span_count - 1].size++;
        bytes++;
    }
    pfree(is_plain);
    return bytes;
}

static void plan_job(Leader *leader, TupleDesc columns)
{
    BpnSharedJob *job = &leader->job;
    BpnRowFile *file = leader->share.file;

    if (file) {
        bpn_flush_rows(file);
        strlcpy(job->path, FilePathName(file->file), sizeof job->path);
        job->row_bytes = file->row_bytes;
    } else {
        leader->share.plain = palloc0(bpn_plain_cells_size(0));
        for (int a = 0; a < columns->natts; a++)
            leader->share.attributes = lappend_int(leader->share.attributes, a);
    }
    job->parcel_rows =
        Max(PARCEL_BYTES / (job->row_bytes + 8 * list_length(leader->share.attributes) + 8), 1);
    leader->reply_bytes = sizeof(BpnReply) + (Size)job->parcel_rows * (1 + find_spans(leader));
    /* With room for two replies, the leader never waits for a worker that is still scanning. */
    job->worker_bytes =
        MAXALIGN(sizeof(BpnSharedWorker) + BPN_PARCEL_QUEUE_BYTES + 2 * leader->reply_bytes + 1024);
    leader->unpacker = bpn_create_unpacker(leader->share.attributes, columns);
    leader->cells = palloc0(job->row_bytes);
    leader->reply = palloc0(leader->reply_bytes);
}

/* A piece should fit one parcel, since its worker must wait for its turn to send a third. */
static void size_pieces(const Leader *leader, BlockNumber most)
{
    BpnPieces *pieces = leader->run.pieces;
    double rows_per_block = leader->run.plan->planTree->plan_rows / (double)pieces->blocks;

    pieces->piece_blocks =
        (BlockNumber)Max(Min(0.75 * leader->job.parcel_rows / rows_per_block, most), 1);
}

static ParallelContext *start_workers(const Leader *leader)
{
    const BpnPieceRun *run = &leader->run;
    char *plan = nodeToString(run->plan);
    char *attributes = nodeToString(leader->share.attributes);
    const struct {
        const void *bytes;
        Size size;
    } parts[] = {[BPN_SHARED_JOB] = {&leader->job, sizeof leader->job},
                 [BPN_SHARED_PLAN] = {plan, strlen(plan) + 1},
                 [BPN_SHARED_SQL] = {run->sql, strlen(run->sql) + 1},
                 [BPN_SHARED_PIECES] = {run->pieces, run->pieces->size},
                 [BPN_SHARED_PLAIN_CELLS] = {leader->share.plain,
                                             bpn_plain_cells_size(leader->share.plain->count)},
                 [BPN_SHARED_ATTRIBUTES] = {attributes, strlen(attributes) + 1},
                 [BPN_SHARED_SPANS] = {leader->spans, leader->job.span_count * sizeof(BpnSpan)},
                 [BPN_SHARED_WORKERS] = {NULL, run->pieces->workers * leader->job.worker_bytes}};
    ParallelContext *context =
        CreateParallelContext(bpn_library_path(), "bpn_scan_pieces", run->pieces->workers);

    for (size_t key = 0; key < lengthof(parts); key++)
        shm_toc_estimate_chunk(&context->estimator, parts[key].size);
    shm_toc_estimate_keys(&context->estimator, lengthof(parts));
    InitializeParallelDSM(context);
    for (size_t key = 0; key < lengthof(parts); key++) {
        void *copy = shm_toc_allocate(context->toc, parts[key].size);

        if (parts[key].bytes)
            memcpy(copy, parts[key].bytes, parts[key].size);
        shm_toc_insert(context->toc, key, copy);
    }
    for (int w = 0; w < context->nworkers; w++) {
        BpnSharedWorker *worker = bpn_shared_worker(context->toc, w);
        Size rest = leader->job.worker_bytes - sizeof(BpnSharedWorker) - BPN_PARCEL_QUEUE_BYTES;

        shm_mq_set_receiver(shm_mq_create(bpn_parcel_queue(worker), BPN_PARCEL_QUEUE_BYTES),
                            MyProc);
        shm_mq_set_sender(shm_mq_create(bpn_reply_queue(worker), rest), MyProc);
    }
    LaunchParallelWorkers(context);
    return context;
}

static void answer_parcel(Leader *leader, Worker *worker)
{
    BpnReceiver *receiver = leader->receiver;
    BpnRowFile *file = leader->share.file;
    char *next = leader->reply->rows;

    bpn_open_parcel(&leader->unpacker, worker->waiting);
    for (int32 r = 0; r < worker->waiting->rows; r++) {
        CHECK_FOR_INTERRUPTS();
        bpn_unpack_row(&leader->unpacker);
        if (!file) {
            receiver->base.receiveSlot(leader->unpacker.row.slot, &receiver->base);
            continue;
        }

        bool kept = receiver->finish_row(receiver, &leader->unpacker.row, leader->cells);

        file->rows += kept;
        *next++ = (char)kept;
        for (const BpnSpan *span = leader->spans; span < leader->spans + leader->job.span_count;
             next += span++->size)
            memcpy(next, leader->cells + span->offset, span->size);
    }
    leader->reply->offset = file ? bpn_reserve_rows(file) : 0;
    /* If the worker has gone, PostgreSQL reports why. */
    bpn_send_message(worker->replies, leader->reply, next - (char *)leader->reply);
}

/* Returns the number of the piece after the last that came. */
static int64 answer_workers(Leader *leader, Worker *workers, int count)
{
    int64 due = leader->run.pieces->taken;

    for (int left = count; left > 0;) {
        bool idle = true;

        for (Worker *worker = workers; worker < workers + count; worker++) {
            Size size;

            if (worker->parcels && !worker->waiting &&
                shm_mq_receive(worker->parcels, &size, (void **)&worker->waiting, true) ==
                    SHM_MQ_DETACHED) {
                worker->parcels = NULL;
                left--;
                idle = false;
            }
            if (!worker->waiting || worker->waiting->piece != due)
                continue;
            answer_parcel(leader, worker);
            due += worker->waiting->ends_piece;
            worker->waiting = NULL;
            idle = false;
        }
        if (idle) {
            WaitLatch(MyLatch, WL_LATCH_SET | WL_EXIT_ON_PM_DEATH, -1, WAIT_EVENT_EXECUTE_GATHER);
            ResetLatch(MyLatch);
        }
        CHECK_FOR_INTERRUPTS();
    }
    return due;
}

/* Returns whether any worker was free. */
static bool lead_workers(Leader *leader)
{
    EnterParallelMode();

    ParallelContext *context = start_workers(leader);
    const BpnPieces *pieces = shm_toc_lookup(context->toc, BPN_SHARED_PIECES, false);
    int count = context->nworkers_launched;
    Worker *workers = palloc(count * sizeof(Worker));

    ereport(DEBUG1, errmsg_internal("reading the rows with %d parallel workers", count));
    for (int w = 0; w < count; w++) {
        BpnSharedWorker *shared = bpn_shared_worker(context->toc, w);
        BackgroundWorkerHandle *process = context->worker[w].bgwhandle;

        workers[w] = (Worker){shm_mq_attach(bpn_parcel_queue(shared), context->seg, process),
                              shm_mq_attach(bpn_reply_queue(shared), context->seg, process), NULL};
    }

    int64 answered = answer_workers(leader, workers, count);

    WaitForParallelWorkersToFinish(context);
    if (answered != pieces->taken)
        elog(ERROR, "a parallel worker left a piece of the table unread");
    for (int w = 0; w < count; w++) {
        BpnSharedWorker *shared = bpn_shared_worker(context->toc, w);

        InstrAccumParallelQuery(&shared->buffers, &shared->wal);
    }
    DestroyParallelContext(context);
    ExitParallelMode();
    return count > 0;
}

void bpn_run_in_parallel(BpnPieceRun run, TupleDesc columns)
{
    BpnPieces *pieces = run.pieces;

    /* One worker would only do the backend's work in its place. */
    if (pieces->workers > 1 && IsUnderPostmaster && !IsInParallelMode()) {
        Leader leader = {.run = run, .receiver = (BpnReceiver *)run.receiver};
        BlockNumber most = (BlockNumber)bpn_clamp(pieces->blocks / pieces->workers / LEAST_PIECES,
                                                  1, MOST_PIECE_BLOCKS);

        /* The first rows show how long the arrays are, so the backend reads those itself. */
        pieces->piece_blocks = Min(FIRST_PIECE_BLOCKS, most);
        leader.run.after_piece = is_unsettled;
        bpn_run_pieces(&leader.run);
        if (!leader.settled)
            return;
        plan_job(&leader, columns);
        size_pieces(&leader, most);
        if (lead_workers(&leader))
            return;
    }
    bpn_run_pieces(&run);
}
