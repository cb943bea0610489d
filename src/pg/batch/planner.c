/*
 * Puts batch nodes into a statement's finished plan, as it is about to run. PostgreSQL's planner
 * never sees them, so a query keeps the joins, the conditions and the order of rows that it has
 * without batching. (A planner hook would also miss a session's first query, which loads bpn only
 * while it is being planned.) The plan may be a cached one, so a copy is changed.
 *
 * The walk goes down from the top, and tells each node how much of its result is read.
 */
#include "pg/batch/planner.h"

#include "executor/executor.h"
#include "miscadmin.h"
#include "tcop/pquery.h"
#include "utils/memutils.h"

#include "pg/settings.h"

#define MOST_MERGED 8 /* a Merge Append's inputs all hold their blocks at once */

static const BpnDemand all = {.sure = BPN_REACH_ALL, .likely = BPN_REACH_ALL};
static const BpnDemand some = {.sure = BPN_REACH_SOME, .likely = BPN_REACH_SOME};

typedef struct Walk {
    PlannedStmt *statement;
    BpnDemand **subplans; /* the least demand of the scans of each WITH query; NULL if none */
    int last_id;
} Walk;

static ExecutorStart_hook_type next_hook;

static BpnDemand demand_under_limit(const Limit *limit, BpnDemand demand)
{
    if (limit->limitCount) {
        demand.sure = demand.likely = BPN_REACH_SOME;
        demand.limited |= !IsA(limit->limitCount, Const) || limit->plan.plan_rows < BPN_MANY_ROWS;
    }
    return demand;
}

static BpnDemand demand_under_join(const Join *join, bool inner, BpnDemand demand)
{
    bool keeps_outer =
        join->jointype == JOIN_LEFT || join->jointype == JOIN_FULL || join->jointype == JOIN_ANTI;

    if (IsA(join, NestLoop)) {
        if (inner &&
            (join->inner_unique || join->jointype == JOIN_SEMI || join->jointype == JOIN_ANTI))
            demand.sure = demand.likely = BPN_REACH_SOME;
    } else if (inner || !keeps_outer) {
        /* These stop when one input has no more rows, which for a hash join means none at all. */
        demand.sure = BPN_REACH_SOME;
    }
    demand.marked = inner && IsA(join, MergeJoin) && !((const MergeJoin *)join)->skip_mark_restore;
    return demand;
}

static BpnDemand demand_on_input(Plan *plan, bool inner, BpnDemand demand)
{
    BpnDemand passed = demand;

    passed.positioned = passed.marked = false;
    switch ((int)nodeTag(plan)) {
    case T_Sort:
    case T_Hash:
    case T_ModifyTable:
        return all;
    case T_Agg:
        return ((Agg *)plan)->aggstrategy == AGG_PLAIN || ((Agg *)plan)->aggstrategy == AGG_HASHED
                   ? all
                   : passed;
    case T_Limit:
        return demand_under_limit((Limit *)plan, demand);
    case T_NestLoop:
    case T_MergeJoin:
        return demand_under_join((Join *)plan, inner, passed);
    case T_HashJoin:
        return demand_under_join((Join *)plan, false, passed);
    case T_MergeAppend:
        passed.crowded |= list_length(((MergeAppend *)plan)->mergeplans) > MOST_MERGED;
        return passed;
    case T_WindowAgg:
#if PG_VERSION_NUM >= 150000
        if (((WindowAgg *)plan)->runCondition)
            return some;
#endif
        return passed;
    case T_Append:
    case T_Result:
    case T_SubqueryScan:
        return demand;
    case T_Gather:
    case T_GatherMerge:
    case T_Group:
    case T_IncrementalSort:
    case T_LockRows:
    case T_Material:
    case T_ProjectSet:
    case T_Unique:
        return passed;
    default:
        return some;
    }
}

/* Other code runs these nodes' inputs in ways of its own. */
static bool is_closed(const Plan *plan)
{
    return plan->async_capable || IsA(plan, ForeignScan) || IsA(plan, CustomScan) ||
           (IsA(plan, ModifyTable) && ((const ModifyTable *)plan)->fdwDirectModifyPlans);
}

static void note_scan_of_with_query(Walk *walk, const CteScan *scan, BpnDemand demand)
{
    BpnDemand **least = &walk->subplans[scan->ctePlanId - 1];

    if (!*least)
        *(*least = palloc(sizeof(BpnDemand))) = all;
    (*least)->sure = Max((*least)->sure, demand.sure);
    (*least)->likely = Max((*least)->likely, demand.likely);
}

static Plan *add_batching(Walk *walk, Plan *plan, BpnDemand demand);

/* What is below a batch node is read ahead only if it predicts nothing, or is read to its end. */
static Plan *finish_batch(Walk *walk, Plan *batch, BpnDemand demand)
{
    batch->plan_node_id = ++walk->last_id;
    demand.limited = false;
    outerPlan(batch) = add_batching(walk, outerPlan(batch), demand);
    return batch;
}

static Plan *add_batching(Walk *walk, Plan *plan, BpnDemand demand)
{
    check_stack_depth();
    if (!plan || plan->async_capable)
        return plan;

    Plan *batch = bpn_split(walk->statement, plan, demand, false);

    if (batch)
        return finish_batch(walk, batch, demand);
    if (plan->plan_node_id < 0)
        plan->plan_node_id = ++walk->last_id;
    if (IsA(plan, CteScan))
        note_scan_of_with_query(walk, (CteScan *)plan, demand);
    if (is_closed(plan))
        return plan;

    BpnDemand on_outer = demand_on_input(plan, false, demand);

    batch = bpn_hoist_arguments(walk->statement, plan, on_outer);
    if (batch) {
        finish_batch(walk, batch, on_outer);
        return plan;
    }
    List *inputs = bpn_plan_inputs(plan);
    ListCell *cell;

    foreach (cell, inputs) {
        Plan **input = lfirst(cell);

        *input =
            add_batching(walk, *input, demand_on_input(plan, input == &innerPlan(plan), demand));
    }
    return plan;
}

/* Parallel plans tell their nodes apart by number, so new nodes need numbers of their own. */
static int last_node_id(Plan *plan)
{
    List *inputs = !plan                  ? NIL
                   : IsA(plan, BitmapAnd) ? ((BitmapAnd *)plan)->bitmapplans
                   : IsA(plan, BitmapOr)  ? ((BitmapOr *)plan)->bitmapplans
                                          : NIL;
    List *places = plan ? bpn_plan_inputs(plan) : NIL;
    int last = plan ? plan->plan_node_id : 0;
    ListCell *cell;

    check_stack_depth();
    foreach (cell, places)
        inputs = lappend(inputs, *(Plan **)lfirst(cell));
    foreach (cell, inputs) {
        int below = last_node_id(lfirst(cell));

        last = Max(last, below);
    }
    return last;
}

/* A cursor's portal has a name, and is the active one while it starts. */
static bool starts_cursor(void)
{
    return ActivePortal && ActivePortal->status == PORTAL_DEFINED && ActivePortal->visible &&
           ActivePortal->name[0];
}

static PlannedStmt *with_batching(const PlannedStmt *original)
{
    PlannedStmt *statement = (PlannedStmt *)copyObjectImpl(original);
    int count = list_length(statement->subplans);
    Walk walk = {statement, palloc0(count * sizeof(BpnDemand *)),
                 last_node_id(statement->planTree)};
    bool cursor = starts_cursor();
    BpnDemand client = {.sure = cursor ? BPN_REACH_SOME : BPN_REACH_AS_CLIENT,
                        .likely = BPN_REACH_AS_CLIENT,
                        .positioned = cursor};

    if (bpn_statement_is_volatile(statement))
        return statement;
    for (int s = 0; s < count; s++) {
        int last = last_node_id(list_nth(statement->subplans, s));

        walk.last_id = Max(walk.last_id, last);
    }
    statement->planTree = add_batching(&walk, statement->planTree, client);
    /* A WITH query is planned before those that scan it. */
    for (int s = count - 1; s >= 0; s--) {
        ListCell *cell = list_nth_cell(statement->subplans, s);

        lfirst(cell) =
            add_batching(&walk, lfirst(cell), walk.subplans[s] ? *walk.subplans[s] : some);
    }
    return statement;
}

static bool has_many_rows(Plan *plan)
{
    List *inputs = plan ? bpn_plan_inputs(plan) : NIL;
    ListCell *cell;

    check_stack_depth();
    foreach (cell, inputs)
        if (has_many_rows(*(Plan **)lfirst(cell)))
            return true;
    return plan && bpn_rows_tested(plan) >= BPN_MANY_ROWS;
}

/* It is asked of every statement that calls any function but PostgreSQL's own, so it is quick. */
static bool may_gain(const PlannedStmt *statement)
{
    List *plans = lappend(list_copy(statement->subplans), statement->planTree);
    ListCell *cell;

    foreach (cell, plans)
        if (has_many_rows(lfirst(cell)) &&
            bpn_any_expression(lfirst(cell), bpn_contains_prediction))
            return true;
    return false;
}

static void start_executor(QueryDesc *query, int flags)
{
    ExecutorStart_hook_type start = next_hook ? next_hook : standard_ExecutorStart;
    PlannedStmt *original = query->plannedstmt;

    /* A parallel worker is given its part of the leader's plan, without these items. */
    if (!bpn_enable_batch || !original->invalItems) {
        start(query, flags);
        return;
    }
    MemoryContext context =
        AllocSetContextCreate(CurrentMemoryContext, "bpn plan", ALLOCSET_START_SMALL_SIZES);
    MemoryContext before = MemoryContextSwitchTo(context);

    if (may_gain(original))
        query->plannedstmt = with_batching(original);
    MemoryContextSwitchTo(before);
    start(query, flags);
    /* The executor's state keeps the copy, and frees it. */
    MemoryContextSetParent(context, query->estate->es_query_cxt);
    query->plannedstmt = original;
}

void bpn_init_batch_planner(void)
{
    next_hook = ExecutorStart_hook;
    ExecutorStart_hook = start_executor;
}
