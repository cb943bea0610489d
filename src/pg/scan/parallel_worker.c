/*
 * A parallel worker's side of parallel.c. It fills one draft while the leader answers the parcel of
 * the other, so it waits only when it is a whole piece ahead of the slowest worker.
 */
#include "pg/scan/parallel.h"

#include "pgstat.h"
#include "tcop/tcopprot.h"

#include "pg/scan/parallel_shared.h"

#define PIECE_FILL 0.75 /* of a parcel, since a piece's second must wait for the piece's turn */
#define MOST_GROWTH 4

typedef struct Worker {
    BpnPieceRun run;
    dsa_area *area;
    shm_mq_handle *parcels;
    shm_mq_handle *answers;

    dsa_pointer parcel;
    Size parcel_room; /* 0 before the first */
    BpnDraft sent;
    Size piece_bytes;
} Worker;

static Worker worker;

static void check_leader(shm_mq_result result)
{
    if (result != SHM_MQ_SUCCESS)
        ereport(ERROR, errcode(ERRCODE_ADMIN_SHUTDOWN),
                errmsg("the leader of the parallel scan has ended"));
}

static void write_sent_draft(void)
{
    void *answer;
    Size size;

    if (worker.parcel_room == 0)
        return;
    check_leader(shm_mq_receive(worker.answers, &size, &answer, false));
    bpn_write_draft(worker.run.pass, dsa_get_address(worker.area, worker.parcel), &worker.sent);
}

static BpnParcel *make_room(Size size)
{
    if (size > worker.parcel_room) {
        if (worker.parcel_room > 0)
            dsa_free(worker.area, worker.parcel);
        worker.parcel_room = size + size / 4;
        worker.parcel = dsa_allocate_extended(worker.area, worker.parcel_room, DSA_ALLOC_HUGE);
    }
    return dsa_get_address(worker.area, worker.parcel);
}

static void swap_drafts(BpnPass *pass)
{
    BpnDraft other = worker.sent;

    worker.sent = pass->draft;
    pass->draft = other;
}

static void send_parcel(BpnPass *pass, bool ends_piece)
{
    write_sent_draft();

    BpnParcel *parcel = make_room(bpn_parcel_size(pass));

    worker.piece_bytes += bpn_draft_bytes(pass);
    bpn_pack_parcel(pass, parcel);
    parcel->piece = worker.run.number;
    parcel->ends_piece = ends_piece;
    check_leader(bpn_send_parcel(worker.parcels, worker.parcel));
    swap_drafts(pass);
}

static void end_draft(BpnPass *pass)
{
    send_parcel(pass, false);
}

/* The result does not depend on where pieces end, so each is sized by how full the last was. */
static bool end_piece(BpnPieceRun *run)
{
    send_parcel(run->pass, true);

    double fitting = PIECE_FILL * BPN_PARCEL_BYTES * run->blocks / (double)(worker.piece_bytes + 1);

    run->wanted_blocks = (BlockNumber)bpn_clamp(
        (int64)fitting, 1, Min(MOST_GROWTH * run->wanted_blocks, run->pieces->most_blocks));
    worker.piece_bytes = 0;
    return true;
}

static BpnPass *restore_pass(shm_toc *toc, BpnPass *(*restore)(BpnCodec *codec))
{
    BpnSharedFiles *files = shm_toc_lookup(toc, BPN_SHARED_FILES, false);
    const Size *described = shm_toc_lookup(toc, BPN_SHARED_PASS, false);
    BpnArena arena = bpn_context_arena(CurrentMemoryContext);
    BpnCodec codec = {.input = (const uint8 *)(described + 1), .size = *described, .arena = &arena};
    BpnPass *pass = restore(&codec);

    if (codec.failed)
        bpn_raise_out_of_memory();
    pass->file->file = bpn_join_temp_file(files->rows);
    for (int s = 0; s < BPN_PASS_SPOOLS; s++)
        if (pass->spools[s])
            bpn_join_spool(pass->spools[s], &files->spools[s]);
    pass->end_draft = end_draft;
    swap_drafts(pass);
    bpn_start_draft(pass);
    return pass;
}

static dsa_pointer write_report(const BpnPass *pass)
{
    StringInfoData report;

    initStringInfo(&report);
    pass->methods->write_report(pass, &report);

    dsa_pointer copy = dsa_allocate(worker.area, report.len);

    memcpy(dsa_get_address(worker.area, copy), report.data, report.len);
    return copy;
}

void bpn_work_on_pass(dsm_segment *segment, shm_toc *toc, BpnPass *(*restore)(BpnCodec *codec))
{
    BpnSharedWorker *place =
        (BpnSharedWorker *)shm_toc_lookup(toc, BPN_SHARED_WORKERS, false) + ParallelWorkerNumber;
    BpnPieces *pieces = shm_toc_lookup(toc, BPN_SHARED_PIECES, false);

    shm_mq_set_sender((shm_mq *)place->parcels, MyProc);
    shm_mq_set_receiver((shm_mq *)place->answers, MyProc);
    worker.parcels = shm_mq_attach((shm_mq *)place->parcels, segment, NULL);
    worker.answers = shm_mq_attach((shm_mq *)place->answers, segment, NULL);
    worker.area = dsa_attach_in_place(shm_toc_lookup(toc, BPN_SHARED_AREA, false), segment);
    worker.run = (BpnPieceRun){.plan = stringToNode(shm_toc_lookup(toc, BPN_SHARED_PLAN, false)),
                               .sql = pstrdup(shm_toc_lookup(toc, BPN_SHARED_SQL, false)),
                               .pieces = pieces,
                               .pass = restore_pass(toc, restore),
                               .after_piece = end_piece,
                               .wanted_blocks = pieces->first_blocks};

    debug_query_string = worker.run.sql;
    pgstat_report_activity(STATE_RUNNING, debug_query_string);
    InstrStartParallelQuery();
    bpn_run_pieces(&worker.run);
    write_sent_draft();
    place->report = write_report(worker.run.pass);
    InstrEndParallelQuery(&place->buffers, &place->wal);
    dsa_detach(worker.area);
}
