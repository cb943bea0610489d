/*
 * The leader's side. It answers the workers' parcels in the order of their pieces, so codes are
 * given and rows are numbered as they would be without workers.
 */
#include "pg/scan/parallel.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "pgstat.h"

#include "pg/scan/parallel_shared.h"

#define FIRST_PIECE_BLOCKS 8
#define MOST_PIECE_BLOCKS 256
#define LEAST_PIECES 4 /* for each worker */

typedef struct Worker {
    shm_mq_handle *parcels; /* NULL once it has ended */
    shm_mq_handle *answers;
    dsa_pointer *waiting;
    int64 writing_from; /* the first row of the last parcel that it had answered */
} Worker;

typedef struct Leader {
    BpnPass *pass;
    ParallelContext *context;
    dsa_area *area;
    Worker *workers;
} Leader;

/* Its size comes first. */
static Size *describe_pass(BpnPass *pass)
{
    BpnCodec measure = {0};

    pass->methods->describe(&measure, pass);

    Size *described = palloc(sizeof(Size) + measure.position);

    *described = measure.position;
    pass->methods->describe(&(BpnCodec){.output = (uint8 *)(described + 1), .size = *described},
                            pass);
    return described;
}

static ParallelContext *create_context(const BpnPieceRun *run)
{
    int workers = run->pieces->workers;
    Size *pass = describe_pass(run->pass);
    char *plan = nodeToString(run->plan);
    const struct {
        const void *bytes;
        Size size;
    } parts[] = {[BPN_SHARED_FILES] = {NULL, sizeof(BpnSharedFiles)},
                 [BPN_SHARED_PASS] = {pass, sizeof(Size) + *pass},
                 [BPN_SHARED_PLAN] = {plan, strlen(plan) + 1},
                 [BPN_SHARED_SQL] = {run->sql, strlen(run->sql) + 1},
                 [BPN_SHARED_PIECES] = {run->pieces, run->pieces->size},
                 [BPN_SHARED_WORKERS] = {NULL, workers * sizeof(BpnSharedWorker)},
                 [BPN_SHARED_AREA] = {NULL, dsa_minimum_size()}};
    ParallelContext *context =
        CreateParallelContext(bpn_library_path(), run->pass->methods->worker_function, workers);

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
    pfree(pass);
    return context;
}

static void *shared(const Leader *leader, BpnSharedKey key)
{
    return shm_toc_lookup(leader->context->toc, key, false);
}

static void start_workers(Leader *leader)
{
    BpnPass *pass = leader->pass;
    ParallelContext *context = leader->context;
    BpnSharedFiles *files = shared(leader, BPN_SHARED_FILES);
    BpnSharedWorker *places = shared(leader, BPN_SHARED_WORKERS);

    strlcpy(files->rows, FilePathName(pass->file->file), sizeof files->rows);
    for (int s = 0; s < BPN_PASS_SPOOLS; s++)
        if (pass->spools[s])
            bpn_share_spool(pass->spools[s], &files->spools[s]);
    leader->area = dsa_create_in_place(shared(leader, BPN_SHARED_AREA), dsa_minimum_size(),
                                       LWTRANCHE_PARALLEL_QUERY_DSA, context->seg);
    for (BpnSharedWorker *place = places; place < places + context->nworkers; place++) {
        shm_mq_set_receiver(shm_mq_create(place->parcels, sizeof place->parcels), MyProc);
        shm_mq_set_sender(shm_mq_create(place->answers, sizeof place->answers), MyProc);
    }
    LaunchParallelWorkers(context);
    pass->workers = context->nworkers_launched;
    leader->workers = palloc(pass->workers * sizeof(Worker));
    for (int w = 0; w < pass->workers; w++) {
        BackgroundWorkerHandle *process = context->worker[w].bgwhandle;

        leader->workers[w] = (Worker){
            shm_mq_attach((shm_mq *)places[w].parcels, context->seg, process),
            shm_mq_attach((shm_mq *)places[w].answers, context->seg, process), NULL, PG_INT64_MAX};
    }
}

static void charge_for_spools(BpnPass *pass)
{
    for (int s = 0; s < BPN_PASS_SPOOLS; s++)
        if (pass->spools[s])
            bpn_charge_for_spool(pass->spools[s]);
}

/* A worker writes each draft before it sends the next parcel. */
static void tell_listener(const Leader *leader)
{
    BpnPass *pass = leader->pass;
    int64 written = pass->file->rows;

    for (Worker *worker = leader->workers; worker < leader->workers + pass->workers; worker++)
        if (worker->parcels && !worker->waiting)
            written = Min(written, worker->writing_from);
    if (pass->listener)
        pass->listener->hear(pass->listener, written);
}

/* Returns the number of the piece after the last that came. */
static int64 answer_workers(const Leader *leader, int64 due)
{
    BpnPass *pass = leader->pass;

    for (int left = pass->workers; left > 0;) {
        bool idle = true;

        for (Worker *worker = leader->workers; worker < leader->workers + pass->workers; worker++) {
            Size size;

            if (worker->parcels && !worker->waiting &&
                shm_mq_receive(worker->parcels, &size, (void **)&worker->waiting, true) ==
                    SHM_MQ_DETACHED) {
                worker->parcels = NULL;
                left--;
                idle = false;
            }

            BpnParcel *parcel =
                worker->waiting ? dsa_get_address(leader->area, *worker->waiting) : NULL;

            if (!parcel || parcel->piece != due)
                continue;
            due += parcel->ends_piece;
            bpn_answer_parcel(pass, parcel);
            worker->writing_from = parcel->first_row;
            /* If the worker has gone, PostgreSQL reports why. */
            bpn_send_parcel(worker->answers, *worker->waiting);
            charge_for_spools(pass);
            worker->waiting = NULL;
            idle = false;
        }
        if (idle) {
            tell_listener(leader);
            WaitLatch(MyLatch, WL_LATCH_SET | WL_EXIT_ON_PM_DEATH, -1, WAIT_EVENT_EXECUTE_GATHER);
            ResetLatch(MyLatch);
        }
        CHECK_FOR_INTERRUPTS();
    }
    return due;
}

static void finish_workers(const Leader *leader, int64 answered)
{
    BpnPass *pass = leader->pass;
    BpnSharedWorker *places = shared(leader, BPN_SHARED_WORKERS);

    WaitForParallelWorkersToFinish(leader->context);
    if (answered != ((const BpnPieces *)shared(leader, BPN_SHARED_PIECES))->taken)
        elog(ERROR, "a parallel worker left a piece of the table unread");
    for (BpnSharedWorker *place = places; place < places + pass->workers; place++) {
        pass->methods->add_report(pass, dsa_get_address(leader->area, place->report));
        InstrAccumParallelQuery(&place->buffers, &place->wal);
    }
    charge_for_spools(pass);
    for (int s = 0; s < BPN_PASS_SPOOLS; s++)
        if (pass->spools[s])
            pass->spools[s]->shared = NULL;
    dsa_detach(leader->area);
}

static void lead_workers(const BpnPieceRun *run)
{
    EnterParallelMode();

    Leader leader = {run->pass, create_context(run), NULL, NULL};

    /* Without shared memory there can be none. */
    if (leader.context->seg) {
        start_workers(&leader);
        ereport(DEBUG1, errmsg_internal("%s the rows with %d parallel workers",
                                        run->plan ? "reading" : "rewriting", run->pass->workers));
        finish_workers(&leader, answer_workers(&leader, run->pieces->taken));
    }
    DestroyParallelContext(leader.context);
    ExitParallelMode();
}

static bool is_unsettled(BpnPieceRun *run)
{
    return run->pass->methods->is_settled && !run->pass->methods->is_settled(run->pass);
}

void bpn_run_in_parallel(BpnPieceRun run)
{
    BpnPieces *pieces = run.pieces;

    /* One worker would only do the backend's work in its place. */
    if (pieces->workers > 1 && IsUnderPostmaster && !IsInParallelMode()) {
        BpnPieceRun first = run;

        pieces->most_blocks = (BlockNumber)bpn_clamp(
            pieces->blocks / pieces->workers / LEAST_PIECES, 1, MOST_PIECE_BLOCKS);
        first.wanted_blocks = pieces->first_blocks = Min(FIRST_PIECE_BLOCKS, pieces->most_blocks);
        first.after_piece = is_unsettled;
        bpn_run_pieces(&first);
        if (is_unsettled(&first))
            return;
        run.pass->end_draft(run.pass);
        lead_workers(&run);
    }
    run.wanted_blocks = MaxBlockNumber;
    if (run.pass->workers == 0)
        bpn_run_pieces(&run);
}
