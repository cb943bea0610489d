/* Runs the batch node: filters and projects the rows that its reader gives it, one at a time. */
#include "pg/batch/batch.h"

#include "commands/explain.h"
#if PG_VERSION_NUM >= 180000
#include "commands/explain_format.h"
#include "commands/explain_state.h"
#endif
#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"

#include "pg/batch/reader.h"
#include "pg/link/client.h"

typedef struct BatchScan {
    CustomScanState node;
    List *groups;
    List *calls; /* for the columns that stand for them */
    BpnCurrentRow current;
    BpnReadAhead *reader;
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

static Node *restore_calls(Node *node, void *context)
{
    const BatchScan *scan = context;
    int inputs = list_length(outerPlan(scan->node.ss.ps.plan)->targetlist);

    if (node && IsA(node, Var) && ((Var *)node)->varattno > inputs)
        return list_nth(scan->calls, ((Var *)node)->varattno - inputs - 1);
    return expression_tree_mutator(node, restore_calls, context);
}

/* PostgreSQL has prepared the plan's own expressions. Those that make the calls replace them. */
static void begin_scan(CustomScanState *node, EState *estate, int flags)
{
    BatchScan *scan = (BatchScan *)node;
    PlanState *state = &node->ss.ps;
    Plan *plan = state->plan;
    int early = bpn_private((CustomScan *)plan, BPN_PRIVATE_EARLY_QUALS);

    outerPlanState(node) = ExecInitNode(outerPlan(plan), estate, flags);
    state->subPlan = NIL;
    state->scanopsfixed = false; /* the scan tuple can be in the input's slot */
    scan->current.context = state->ps_ExprContext;
    scan->groups = bpn_group_calls(node, &scan->current, &scan->calls);

    List *conditions = (List *)restore_calls((Node *)list_copy_tail(plan->qual, early), scan);
    List *targets = (List *)restore_calls((Node *)plan->targetlist, scan);

    state->qual = ExecInitQual(conditions, state);
    state->ps_ProjInfo = ExecBuildProjectionInfo(targets, state->ps_ExprContext,
                                                 state->ps_ResultTupleSlot, state, NULL);
    scan->reader = bpn_create_reader(node, &scan->current, scan->groups,
                                     list_truncate(list_copy(plan->qual), early),
                                     (Node *)list_make2(conditions, targets));
}

static TupleTableSlot *next_row(CustomScanState *node)
{
    PlanState *state = &node->ss.ps;

    while (bpn_next_input(((BatchScan *)node)->reader, running_to_end == state->state)) {
        if (ExecQual(state->qual, state->ps_ExprContext))
            return ExecProject(state->ps_ProjInfo);
        InstrCountFiltered1(node, 1);
        CHECK_FOR_INTERRUPTS();
    }
    return NULL;
}

static void rescan(CustomScanState *node)
{
    bpn_reset_reader(((BatchScan *)node)->reader);
    if (!outerPlanState(node)->chgParam)
        ExecReScan(outerPlanState(node));
}

static void end_scan(CustomScanState *node)
{
    bpn_reset_reader(((BatchScan *)node)->reader);
    ExecEndNode(outerPlanState(node));
}

static void explain_scan(CustomScanState *node, List *ancestors, ExplainState *explain)
{
    const BatchScan *scan = (BatchScan *)node;
    const BpnRingUsage *usage = &scan->current.usage;
    int runs = 0;
    ListCell *cell;

    foreach (cell, scan->groups)
        runs += !((BpnCallGroup *)lfirst(cell))->borrows_ring;
    ExplainPropertyInteger("Model Runs per Row", NULL, runs, explain);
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
