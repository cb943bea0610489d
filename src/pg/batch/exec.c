/* Runs the batch node: fills blocks from its input, and returns their rows once predicted. */
#include "pg/batch/batch.h"

#include "access/sysattr.h"
#include "commands/explain.h"
#if PG_VERSION_NUM >= 180000
#include "commands/explain_format.h"
#include "commands/explain_state.h"
#endif
#include "executor/executor.h"
#include "optimizer/optimizer.h"
#include "utils/datum.h"
#include "utils/memutils.h"

#include "pg/batch/groups.h"
#include "pg/link/client.h"

#define KEPT_BYTES (2 << 20) /* a block is cut short once it keeps this much of its input */

/* The input's columns that are wanted besides the predictions. */
typedef struct Block {
    int rows;
    NullableDatum *kept;
    MemoryContext context; /* for those not passed by value */
} Block;

/* One pass over the input, reading ahead. */
typedef struct Pass {
    List *groups;
    int block_rows; /* 0 before the first row */
    Block blocks[BPN_RING_BLOCKS];
    uint64 filled;
    uint64 returned; /* blocks that are done with */
    int next_row;    /* of the block after those; 0 if it has not been awaited */
    int64 rows;
    bool exhausted;
} Pass;

typedef struct BatchScan {
    CustomScanState node;
    List *groups;
    int kept_count;
    int *kept_columns; /* rising */
    bool reading_ahead;
    Pass pass;
    MemoryContext pass_context;
    int runs_per_row;
    BpnRingUsage usage;
} BatchScan;

static ExecutorRun_hook_type next_hook;

/* The innermost running query, if all of its rows were asked for. It is only ever compared. */
static const EState *running_to_end;

#if PG_VERSION_NUM >= 180000
#define RUN_PARAMETERS QueryDesc *query, ScanDirection direction, uint64 count
#define RUN_ARGUMENTS query, direction, count
#else
#define RUN_PARAMETERS QueryDesc *query, ScanDirection direction, uint64 count, bool once
#define RUN_ARGUMENTS query, direction, count, once
#endif

/* After an error this is left at a query that has ended, which at worst stops a node batching. */
static void note_demand(RUN_PARAMETERS)
{
    const EState *outer = running_to_end;

    running_to_end = count == 0 ? query->estate : NULL;
    (next_hook ? next_hook : standard_ExecutorRun)(RUN_ARGUMENTS);
    running_to_end = outer;
}

static void begin_scan(CustomScanState *node, EState *estate, int flags)
{
    BatchScan *scan = (BatchScan *)node;
    Plan *plan = node->ss.ps.plan;
    int inputs = list_length(outerPlan(plan)->targetlist);
    TupleTableSlot *slot = node->ss.ss_ScanTupleSlot;
    Bitmapset *wanted = NULL;

    outerPlanState(node) = ExecInitNode(outerPlan(plan), estate, flags);
    scan->groups = bpn_group_calls(node);
    scan->runs_per_row = list_length(scan->groups);
    scan->pass_context =
        AllocSetContextCreate(CurrentMemoryContext, "bpn batch", ALLOCSET_DEFAULT_SIZES);
    scan->kept_columns = palloc(inputs * sizeof(int));
    pull_varattnos((Node *)plan->targetlist, INDEX_VAR, &wanted);
    for (int c = 0; c < inputs; c++) {
        slot->tts_isnull[c] = true;
        if (bms_is_member(c + 1 - FirstLowInvalidHeapAttributeNumber, wanted))
            scan->kept_columns[scan->kept_count++] = c;
    }
}

/* Makes the next input row the scan tuple, and switches to the memory for that row. */
static TupleTableSlot *fetch_input(BatchScan *scan)
{
    ExprContext *context = scan->node.ss.ps.ps_ExprContext;
    TupleTableSlot *input = ExecProcNode(outerPlanState(scan));

    if (TupIsNull(input))
        return NULL;
    if (scan->kept_count > 0)
        slot_getsomeattrs(input, scan->kept_columns[scan->kept_count - 1] + 1);
    ResetExprContext(context);
    MemoryContextSwitchTo(context->ecxt_per_tuple_memory);
    context->ecxt_scantuple = input;
    return input;
}

/* It waits for a first row, since a model that is missing is no error without one. */
static void start_pass(BatchScan *scan)
{
    Pass *pass = &scan->pass;
    int rows =
        (int)Min(BPN_MAX_BLOCK_ROWS, KEPT_BYTES / sizeof(NullableDatum) / (scan->kept_count + 1));
    ListCell *cell;

    foreach (cell, scan->groups) {
        BpnCallGroup *group = lfirst(cell);

        bpn_open_group(group, scan->node.ss.ps.ps_ExprContext);
        rows = Min(rows, bpn_most_block_rows(group->loaded));
    }
    MemoryContext before = MemoryContextSwitchTo(scan->pass_context);

    pass->groups = bpn_merge_groups(scan->groups);
    scan->runs_per_row = list_length(pass->groups);
    foreach (cell, pass->groups) {
        BpnCallGroup *group = lfirst(cell);

        group->ring = bpn_create_ring(group->loaded, bpn_group_name(group), rows, &scan->usage);
    }
    for (Block *block = pass->blocks; block < pass->blocks + BPN_RING_BLOCKS; block++) {
        block->kept = palloc(sizeof(NullableDatum) * rows * scan->kept_count);
        block->context =
            AllocSetContextCreate(scan->pass_context, "bpn block", ALLOCSET_START_SMALL_SIZES);
    }
    pass->block_rows = rows;
    MemoryContextSwitchTo(before);
}

static void end_pass(BatchScan *scan)
{
    MemoryContextReset(scan->pass_context);
    scan->pass = (Pass){0};
}

/* Returns the bytes that it copied. */
static Size keep_columns(const BatchScan *scan, const TupleTableSlot *input, Block *block)
{
    NullableDatum *kept = block->kept + (Size)block->rows * scan->kept_count;
    Size bytes = 0;

    MemoryContextSwitchTo(block->context);
    for (int k = 0; k < scan->kept_count; k++) {
        int c = scan->kept_columns[k];
        Form_pg_attribute column = TupleDescAttr(input->tts_tupleDescriptor, c);

        kept[k] = (NullableDatum){input->tts_values[c], input->tts_isnull[c]};
        if (!kept[k].isnull && !column->attbyval) {
            kept[k].value = datumCopy(kept[k].value, false, column->attlen);
            bytes += datumGetSize(kept[k].value, false, column->attlen);
        }
    }
    return bytes;
}

static void fill_block(BatchScan *scan)
{
    ExprContext *context = scan->node.ss.ps.ps_ExprContext;
    MemoryContext before = CurrentMemoryContext;
    Pass *pass = &scan->pass;
    int number = (int)(pass->filled % BPN_RING_BLOCKS);
    Block *block = &pass->blocks[number];
    Size bytes = 0;
    ListCell *cell;

    block->rows = 0;
    if (block->context)
        MemoryContextReset(block->context);
    do {
        TupleTableSlot *input = fetch_input(scan);

        pass->exhausted = !input;
        if (!input)
            break;
        if (pass->block_rows == 0)
            start_pass(scan);
        foreach (cell, pass->groups) {
            BpnCallGroup *group = lfirst(cell);

            bpn_put_row(group->ring, number, block->rows, bpn_read_group(group, context));
        }
        bytes += keep_columns(scan, input, block);
        MemoryContextSwitchTo(before);
    } while (++block->rows < pass->block_rows && bytes < KEPT_BYTES);
    if (block->rows == 0)
        return;
    pass->rows += block->rows;
    pass->filled++;

    /* An input that has outrun its estimate is likely to go on for as long again. */
    double left = Max(scan->node.ss.ps.plan->plan_rows - (double)pass->rows, (double)pass->rows);

    MemoryContextSwitchTo(context->ecxt_per_tuple_memory);
    foreach (cell, pass->groups)
        bpn_submit_block(((BpnCallGroup *)lfirst(cell))->ring, number, block->rows,
                         block->rows + (pass->exhausted ? 0 : left));
    MemoryContextSwitchTo(before);
}

/* Fills the scan slot from the oldest block. Returns false when there are no more rows. */
static bool next_batched_row(BatchScan *scan, TupleTableSlot *slot)
{
    ExprContext *context = scan->node.ss.ps.ps_ExprContext;
    Pass *pass = &scan->pass;
    int number = (int)(pass->returned % BPN_RING_BLOCKS);
    const Block *block = &pass->blocks[number];
    int row = pass->next_row;
    ListCell *cell;

    while (row == 0 && !pass->exhausted && pass->filled - pass->returned < BPN_RING_BLOCKS)
        fill_block(scan);
    if (pass->returned == pass->filled) {
        end_pass(scan);
        pass->exhausted = true;
        return false;
    }
    ResetExprContext(context);
    MemoryContextSwitchTo(context->ecxt_per_tuple_memory);
    foreach (cell, pass->groups) {
        BpnCallGroup *group = lfirst(cell);

        if (row == 0)
            bpn_await_block(group->ring, number);
        bpn_answer_group(group, bpn_row_outputs(group->ring, number, row), slot);
    }
    const NullableDatum *kept = block->kept + (Size)row * scan->kept_count;

    for (int k = 0; k < scan->kept_count; k++) {
        slot->tts_values[scan->kept_columns[k]] = kept[k].value;
        slot->tts_isnull[scan->kept_columns[k]] = kept[k].isnull;
    }
    pass->next_row = row + 1 < block->rows ? row + 1 : 0;
    pass->returned += pass->next_row == 0;
    return true;
}

/* For a client that fetches a few rows at a time, the node does just what the functions would. */
static bool next_single_row(BatchScan *scan, TupleTableSlot *slot)
{
    ExprContext *context = scan->node.ss.ps.ps_ExprContext;
    TupleTableSlot *input = fetch_input(scan);
    ListCell *cell;

    if (!input)
        return false;
    foreach (cell, scan->groups) {
        BpnCallGroup *group = lfirst(cell);

        bpn_open_group(group, context);

        const double *raw = bpn_read_group(group, context);

        scan->usage.backend_rows += raw != NULL;
        bpn_answer_group(group, raw ? bpn_run_model(group->loaded, raw) : NULL, slot);
    }
    for (int k = 0; k < scan->kept_count; k++) {
        slot->tts_values[scan->kept_columns[k]] = input->tts_values[scan->kept_columns[k]];
        slot->tts_isnull[scan->kept_columns[k]] = input->tts_isnull[scan->kept_columns[k]];
    }
    return true;
}

static TupleTableSlot *next_row(CustomScanState *node)
{
    BatchScan *scan = (BatchScan *)node;
    List *private = ((CustomScan *)node->ss.ps.plan)->custom_private;
    TupleTableSlot *slot = ExecClearTuple(node->ss.ss_ScanTupleSlot);
    MemoryContext before = CurrentMemoryContext;

    if (!scan->reading_ahead)
        scan->reading_ahead = intVal(list_nth(private, BPN_PRIVATE_ALWAYS_DRAINED)) ||
                              running_to_end == node->ss.ps.state;

    bool found = scan->reading_ahead ? next_batched_row(scan, slot) : next_single_row(scan, slot);

    MemoryContextSwitchTo(before);
    if (!found)
        return NULL;
    node->ss.ps.ps_ExprContext->ecxt_scantuple = ExecStoreVirtualTuple(slot);
    return node->ss.ps.ps_ProjInfo ? ExecProject(node->ss.ps.ps_ProjInfo) : slot;
}

static void rescan(CustomScanState *node)
{
    BatchScan *scan = (BatchScan *)node;

    end_pass(scan);
    scan->reading_ahead = false;
    if (!outerPlanState(node)->chgParam)
        ExecReScan(outerPlanState(node));
}

static void end_scan(CustomScanState *node)
{
    end_pass((BatchScan *)node);
    ExecEndNode(outerPlanState(node));
}

static void explain_scan(CustomScanState *node, List *ancestors, ExplainState *explain)
{
    const BatchScan *scan = (BatchScan *)node;
    const BpnRingUsage *usage = &scan->usage;

    ExplainPropertyInteger("Model Runs per Row", NULL, scan->runs_per_row, explain);
    if (!explain->analyze)
        return;
    ExplainPropertyText("Device", usage->blocks > 0 ? bpn_device_name(usage->device) : "backend",
                        explain);
    ExplainPropertyInteger("Blocks", NULL, usage->blocks, explain);
    ExplainPropertyInteger("Rows in Backend", NULL, usage->backend_rows, explain);
    if (usage->failure.code != BPN_OK)
        ExplainPropertyText("Fallback", usage->failure.message, explain);
}

static Node *create_scan(CustomScan *plan)
{
    static const CustomExecMethods methods = {.CustomName = BPN_BATCH_NAME,
                                              .BeginCustomScan = begin_scan,
                                              .ExecCustomScan = next_row,
                                              .EndCustomScan = end_scan,
                                              .ReScanCustomScan = rescan,
                                              .ExplainCustomScan = explain_scan};
    BatchScan *scan = palloc0(sizeof(BatchScan));

    NodeSetTag(scan, T_CustomScanState);
    scan->node.methods = &methods;
    return (Node *)scan;
}

const CustomScanMethods bpn_batch_scan_methods = {BPN_BATCH_NAME, create_scan};

void bpn_init_batch_scan(void)
{
    RegisterCustomScanMethods(&bpn_batch_scan_methods);
    next_hook = ExecutorRun_hook;
    ExecutorRun_hook = note_demand;
}
