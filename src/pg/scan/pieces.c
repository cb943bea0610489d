/*
 * The plan runs from its top as ever, but each of its sequential scans takes the next free range of
 * blocks whenever it has finished one. No node above holds a row back, so at that moment the
 * pass has had every row of the range. A process leaves a table only when none of it is free,
 * so the ranges are taken in the order of a serial scan, however many processes take them.
 */
#include "pg/scan/pieces.h"

#include "access/heapam.h"
#include "executor/executor.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/cost.h"
#include "optimizer/paths.h"
#include "parser/parsetree.h"
#include "storage/bufmgr.h"
#include "utils/snapmgr.h"

#define ROWS_OF_A_BLOCK 64 /* in a file */

typedef struct Running {
    BpnPieceRun *run;
    ExecProcNodeMtd *own_methods; /* of the scans, by their tables' numbers */
    bool in_piece;
    bool stopped;
} Running;

/* The innermost, since a plan node has no room for a pointer of ours. */
static Running *running;

static bool add_table(BpnPieces *pieces, const PlannedStmt *plan, Index number)
{
    Relation table = table_open(rt_fetch(number, plan->rtable)->relid, AccessShareLock);
    bool shareable =
        table->rd_tableam == GetHeapamTableAmRoutine() && !RelationUsesLocalBuffers(table);

    if (shareable) {
        pieces->tables[number].count = RelationGetNumberOfBlocks(table);
        pieces->blocks += pieces->tables[number].count;
        pieces->workers = Max(pieces->workers, RelationGetParallelWorkers(table, -1));
    }
    table_close(table, NoLock);
    return shareable;
}

static bool add_tables(BpnPieces *pieces, const PlannedStmt *plan, const Plan *node)
{
    ListCell *cell;

    if (!node)
        return false;
    if (IsA(node, SeqScan))
        return add_table(pieces, plan, ((const Scan *)node)->scanrelid);
    if (IsA(node, Result) || IsA(node, ProjectSet))
        return add_tables(pieces, plan, node->lefttree);
    if (IsA(node, SubqueryScan))
        return add_tables(pieces, plan, ((const SubqueryScan *)node)->subplan);
    if (!IsA(node, Append))
        return false;
    foreach (cell, ((const Append *)node)->appendplans)
        if (!add_tables(pieces, plan, lfirst(cell)))
            return false;
    return true;
}

static BpnPieces *create_pieces(int tables, int workers)
{
    Size size = sizeof(BpnPieces) + tables * sizeof(BpnTableBlocks);
    BpnPieces *pieces = palloc0(size);

    *pieces = (BpnPieces){.size = size, .workers = workers};
    SpinLockInit(&pieces->lock);
    return pieces;
}

BpnPieces *bpn_divide_rows(int64 rows, int workers)
{
    BpnPieces *pieces = create_pieces(1, workers);

    pieces->blocks = pieces->tables->count = (BlockNumber)bpn_divide_up(rows, ROWS_OF_A_BLOCK);
    return pieces;
}

BpnPieces *bpn_divide_plan(const PlannedStmt *plan)
{
    BpnPieces *pieces = create_pieces(list_length(plan->rtable) + 1, -1);

    if (plan->subplans || !add_tables(pieces, plan, plan->planTree))
        return NULL;

    RelOptInfo all = {.reloptkind = RELOPT_BASEREL, .rel_parallel_workers = pieces->workers};

    pieces->workers =
        compute_parallel_worker(&all, (double)pieces->blocks, -1, max_parallel_workers_per_gather);
    return pieces;
}

static Index table_of(const PlanState *scan)
{
    return ((const Scan *)scan->plan)->scanrelid;
}

/* Returns its first block. It has none if the table has no more. */
static BlockNumber take_piece(BpnPieceRun *run, Index number)
{
    BpnPieces *pieces = run->pieces;
    BpnTableBlocks *table = &pieces->tables[number];

    SpinLockAcquire(&pieces->lock);
    BlockNumber first = table->next;

    run->blocks = Min(table->count - first, run->wanted_blocks);
    run->number = pieces->taken;
    table->next += run->blocks;
    pieces->taken += run->blocks > 0;
    SpinLockRelease(&pieces->lock);
    return first;
}

static bool scan_next_piece(BpnPieceRun *run, ScanState *scan)
{
    BlockNumber first = take_piece(run, table_of(&scan->ps));

    if (run->blocks == 0)
        return false;
    if (scan->ss_currentScanDesc) {
        /* Or pg_stat_user_tables would count each piece as a scan of the table. */
        scan->ss_currentScanDesc->rs_flags &= ~SO_TYPE_SEQSCAN;
        table_rescan(scan->ss_currentScanDesc, NULL);
    } else {
        /* A synchronized scan would start wherever another session's has got to. */
        scan->ss_currentScanDesc = table_beginscan_strat(
            scan->ss_currentRelation, scan->ps.state->es_snapshot, 0, NULL, true, false);
    }
    heap_setscanlimits(scan->ss_currentScanDesc, first, run->blocks);
    return true;
}

static TupleTableSlot *next_row(PlanState *scan)
{
    BpnPieceRun *run = running->run;

    for (;;) {
        if (running->in_piece) {
            TupleTableSlot *row = running->own_methods[table_of(scan)](scan);

            if (!TupIsNull(row))
                return row;
            running->stopped = run->after_piece && !run->after_piece(run);
        }
        running->in_piece = !running->stopped && scan_next_piece(run, (ScanState *)scan);
        if (!running->in_piece)
            return NULL;
    }
}

static bool divert_scans(PlanState *node, void *own_methods)
{
    if (IsA(node, SeqScanState)) {
        ((ExecProcNodeMtd *)own_methods)[table_of(node)] = node->ExecProcNodeReal;
        ExecSetExecProcNode(node, next_row);
    }
    return planstate_tree_walker(node, divert_scans, own_methods);
}

static void run_plan(BpnPieceRun *run)
{
    QueryDesc *query = CreateQueryDesc(run->plan, run->sql, GetActiveSnapshot(), InvalidSnapshot,
                                       &run->pass->receiver, NULL, NULL, 0);
    Running own = {.run = run,
                   .own_methods =
                       palloc((list_length(run->plan->rtable) + 1) * sizeof(ExecProcNodeMtd))};
    Running *outer = running;

    ExecutorStart(query, 0);
    divert_scans(query->planstate, own.own_methods);
    running = &own;
    PG_TRY();
    {
#if PG_VERSION_NUM >= 180000
        ExecutorRun(query, ForwardScanDirection, 0);
#else
        ExecutorRun(query, ForwardScanDirection, 0, true);
#endif
    }
    PG_FINALLY();
    {
        running = outer;
    }
    PG_END_TRY();
    ExecutorFinish(query);
    ExecutorEnd(query);
    FreeQueryDesc(query);
}

static void read_file(BpnPieceRun *run)
{
    do {
        int64 first = take_piece(run, 0);

        if (run->blocks == 0)
            return;
        run->pass->methods->read_rows(run->pass, first * ROWS_OF_A_BLOCK,
                                      (int64)run->blocks * ROWS_OF_A_BLOCK);
    } while (!run->after_piece || run->after_piece(run));
}

void bpn_run_pieces(BpnPieceRun *run)
{
    if (run->plan)
        run_plan(run);
    else
        read_file(run);
}
