/*
 * Splits a plan node in two. For each row, a node evaluates its conditions in order and then its
 * select list: call each of those a step. The batch node takes the steps from one that predicts to
 * the end, and the old node is left to give the columns that those read.
 *
 * The calls of the batch node's first step are served, and any later ones that run alike. A later
 * step with other calls gets a node of its own, since which rows reach it depends on predictions.
 * So the last such step is split off first, and the old node is then split again.
 */
#include "pg/batch/planner.h"

#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "pg/predict/predict.h"

#define CALL_COST 100  /* as the functions are declared */
#define MOST_STACKED 3 /* nodes from one split node, which all hold their blocks at once */

typedef struct Split {
    Plan *plan;
    Oid table;     /* if the plan reads its rows, and so can give any column */
    List *served;  /* BpnFoundCall */
    List *columns; /* what is left of the plan's select list */
    CustomScan *batch;
} Split;

static bool is_join(const Plan *plan)
{
    return IsA(plan, NestLoop) || IsA(plan, HashJoin) || IsA(plan, MergeJoin);
}

static bool is_table_scan(const Plan *plan)
{
    return IsA(plan, SeqScan) || IsA(plan, SampleScan) || IsA(plan, IndexScan) ||
           IsA(plan, BitmapHeapScan) || IsA(plan, TidRangeScan);
}

bool bpn_can_split(const Plan *plan)
{
    switch ((int)nodeTag(plan)) {
    case T_IndexOnlyScan:
    case T_SubqueryScan:
    case T_FunctionScan:
    case T_TableFuncScan:
    case T_ValuesScan:
    case T_CteScan:
    case T_NamedTuplestoreScan:
    case T_ForeignScan:
    case T_Result:
    case T_Gather:
    case T_GatherMerge:
    case T_Group:
    case T_Agg:
        return true;
    case T_WindowAgg:
#if PG_VERSION_NUM >= 150000
        return !((const WindowAgg *)plan)->runCondition; /* which reads the select list */
#else
        return true;
#endif
    default:
        return is_table_scan(plan) || is_join(plan);
    }
}

/* A join that stops at its first match may have been told so by any equality. */
static bool join_needs_conditions(const Join *join)
{
    ListCell *cell;
    bool predicted = false;

    foreach (cell, join->joinqual) {
        const OpExpr *test = lfirst(cell);

        predicted |= bpn_contains_prediction(lfirst(cell));
        if (predicted && join->inner_unique && IsA(test, OpExpr) &&
            get_mergejoin_opfamilies(test->opno))
            return true;
    }
    return join->jointype != JOIN_INNER || join->plan.qual;
}

/* The conditions that do nothing but filter the node's result. */
static List **filter_of(Plan *plan)
{
    return is_join(plan) && !join_needs_conditions((Join *)plan) ? &((Join *)plan)->joinqual
                                                                 : &plan->qual;
}

/* A plan has only the rows that pass, by a wild guess. Its cost has the calls that were counted. */
double bpn_rows_tested(Plan *plan)
{
    double cost = plan->total_cost;

    if (outerPlan(plan))
        cost -= outerPlan(plan)->total_cost;
    if (innerPlan(plan))
        cost -= innerPlan(plan)->total_cost;
    if (IsA(plan, SubqueryScan))
        cost -= ((SubqueryScan *)plan)->subplan->total_cost;
    if (!*filter_of(plan) || cpu_operator_cost <= 0)
        return plan->plan_rows;
    return Max(plan->plan_rows, Min(cost / (CALL_COST * cpu_operator_cost), plan->plan_rows * 1e5));
}

static bool is_sure_to_run(const List *served, const FuncExpr *function)
{
    ListCell *cell;

    foreach (cell, served) {
        const BpnFoundCall *call = lfirst(cell);

        if (!call->guard && bpn_run_alike(call->function, function))
            return true;
    }
    return false;
}

/* Adds the step's calls that a node can serve. Returns whether another node could serve more. */
static bool serve_calls(List **served, Node *step, bool first)
{
    List *calls = bpn_find_calls(step);
    bool more = false;
    ListCell *cell;

    foreach (cell, calls) {
        BpnFoundCall *call = lfirst(cell);

        if (is_sure_to_run(*served, call->function))
            call->guard = NIL;
        else if (!first || !call->guard_known) {
            more |= call->guard_known;
            continue;
        }
        *served = lappend(*served, call);
    }
    return more;
}

/* Returns the first step for the topmost of up to `nodes` batch nodes, or -1. */
static int choose_step(Split *split, List *steps, int nodes)
{
    int first = -1;

    for (int s = 0; s < list_length(steps); s++) {
        if (serve_calls(&split->served, list_nth(steps, s), false) && nodes-- > 0) {
            first = s;
            split->served = NIL;
            serve_calls(&split->served, list_nth(steps, s), true);
        }
    }
    return first;
}

List *bpn_all_columns(const Plan *input)
{
    List *columns = NIL;
    ListCell *cell;

    foreach (cell, input->targetlist) {
        TargetEntry *column = lfirst_node(TargetEntry, cell);

        columns =
            lappend(columns, makeTargetEntry((Expr *)makeVarFromTargetEntry(OUTER_VAR, column),
                                             column->resno, NULL, false));
    }
    return columns;
}

/* Two Vars for one column can differ in what they say of outer joins. */
static bool same_column(const Expr *a, const Expr *b)
{
    if (!IsA(a, Var) || !IsA(b, Var) || ((const Var *)a)->varattno == 0)
        return equal(a, b);
    return ((const Var *)a)->varno == ((const Var *)b)->varno &&
           ((const Var *)a)->varattno == ((const Var *)b)->varattno;
}

Expr *bpn_column_for(List **columns, Expr *expression, int varno)
{
    int c = 0;

    while (c < list_length(*columns) &&
           !same_column(list_nth_node(TargetEntry, *columns, c)->expr, expression))
        c++;
    if (c == list_length(*columns))
        *columns = lappend(*columns, makeTargetEntry(expression, (AttrNumber)(c + 1), NULL, false));
    return (Expr *)makeVar(varno, (AttrNumber)(c + 1), exprType((Node *)expression),
                           exprTypmod((Node *)expression), exprCollation((Node *)expression), 0);
}

/*
 * Putting a row together and taking it apart again costs more than the scan. If `row` is the
 * scanned row, or a partition's as its parent's, this returns an expression for each column.
 */
static List *columns_of_row(const Split *split, Node *row)
{
    Node *whole = row;
    List *columns = NIL;

    while (IsA(whole, ConvertRowtypeExpr))
        whole = (Node *)((ConvertRowtypeExpr *)whole)->arg;
    if (!OidIsValid(split->table) || !IsA(whole, Var) || ((Var *)whole)->varattno != 0 ||
        exprType(row) == RECORDOID)
        return NIL;

    TupleDesc description = lookup_rowtype_tupdesc_copy(exprType(row), -1);

    for (int a = 0; a < description->natts; a++) {
        Form_pg_attribute column = TupleDescAttr(description, a);

        columns = lappend(columns,
                          column->attisdropped
                              ? (Expr *)makeNullConst(INT4OID, -1, InvalidOid)
                              : (Expr *)makeVar(((Var *)whole)->varno,
                                                get_attnum(split->table, NameStr(column->attname)),
                                                column->atttypid, column->atttypmod,
                                                column->attcollation, 0));
    }
    return columns;
}

static Node *move_up(Node *node, void *context);

/* Adds a call to the batch node, and returns the column that stands for it. */
static Node *add_call(Split *split, const BpnFoundCall *call)
{
    CustomScan *batch = split->batch;
    FuncExpr *shown = copyObject(call->function);
    List *inputs = lcons(call->guard, bpn_inputs_of_call(shown));
    Node *row = list_length(inputs) == BPN_CALL_FEATURES + 1 ? llast(inputs) : NULL;
    List *columns = row ? columns_of_row(split, row) : NIL;

    if (columns) {
        inputs = list_concat(list_delete_last(inputs), columns);
        shown->args = lappend((List *)move_up((Node *)list_delete_last(shown->args), split), row);
    } else {
        shown->args = (List *)move_up((Node *)shown->args, split);
    }
    batch->custom_exprs = lappend(batch->custom_exprs, move_up((Node *)inputs, split));
    lsecond(batch->custom_private) =
        lappend_oid(lsecond(batch->custom_private), columns ? exprType(row) : InvalidOid);

    TargetEntry *column = makeTargetEntry(
        &shown->xpr, (AttrNumber)(list_length(batch->custom_scan_tlist) + 1), NULL, false);

    batch->custom_scan_tlist = lappend(batch->custom_scan_tlist, column);
    return (Node *)makeVarFromTargetEntry(INDEX_VAR, column);
}

/* Rewrites an expression of the old node for the batch node. */
static Node *move_up(Node *node, void *context)
{
    Split *split = context;
    ListCell *cell;

    if (!node)
        return NULL;
    if (IsA(node, Var) || IsA(node, Aggref) || IsA(node, GroupingFunc) || IsA(node, WindowFunc))
        return (Node *)bpn_column_for(&split->columns, (Expr *)node, INDEX_VAR);
    foreach (cell, split->served)
        if ((Node *)((BpnFoundCall *)lfirst(cell))->function == node)
            return add_call(split, lfirst(cell));
    return expression_tree_mutator(node, move_up, split);
}

/* Fills in the batch node's expressions, and adds the columns that they read. */
static void move_steps(Split *split, List *conditions, List *targets)
{
    CustomScan *batch = split->batch;

    batch->custom_exprs = NIL;
    batch->custom_private = list_make2(NIL, NIL);
    batch->custom_scan_tlist = bpn_all_columns(&(Plan){.targetlist = split->columns});
    batch->scan.plan.qual = (List *)move_up((Node *)conditions, split);
    batch->scan.plan.targetlist = (List *)move_up((Node *)targets, split);
}

/* A scan whose columns are just the table's hands on its tuples without copying them. */
static void prefer_table_columns(Split *split)
{
    Oid type = OidIsValid(split->table) ? get_rel_type_id(split->table) : InvalidOid;
    List *columns = NIL;
    ListCell *cell;

    if (!OidIsValid(type))
        return;
    foreach (cell, split->columns)
        if (castNode(Var, lfirst_node(TargetEntry, cell)->expr)->varattno <= 0)
            return;

    TupleDesc description = lookup_rowtype_tupdesc_copy(type, -1);

    for (int a = 0; a < description->natts; a++) {
        Form_pg_attribute column = TupleDescAttr(description, a);

        if (column->attisdropped || column->atthasmissing || column->attgenerated)
            return;
        bpn_column_for(&columns,
                       (Expr *)makeVar((int)((Scan *)split->plan)->scanrelid, column->attnum,
                                       column->atttypid, column->atttypmod, column->attcollation,
                                       0),
                       INDEX_VAR);
    }
    split->columns = columns;
}

/* Of the conditions before the first call, those that may fail are safer in the batch node. */
static int count_early_conditions(List *conditions, int first)
{
    int count = 0;

    for (int c = first - 1; c >= 0 && bpn_is_catchable(list_nth(conditions, c)); c--)
        if (bpn_may_fail(list_nth(conditions, c)))
            count = first - c;
    return count;
}

static bool are_features_catchable(const CustomScan *batch)
{
    ListCell *cell;

    foreach (cell, batch->custom_exprs)
        if (!bpn_is_catchable((Node *)list_copy_tail(lfirst(cell), BPN_CALL_FEATURES)))
            return false;
    return true;
}

/* WHERE CURRENT OF finds a cursor's row in one scan, but not among several behind another node. */
static bool hides_several_scans(Plan *plan)
{
    if (IsA(plan, SubqueryScan))
        return hides_several_scans(((SubqueryScan *)plan)->subplan);
    if ((IsA(plan, Result) || IsA(plan, Limit)) && outerPlan(plan))
        return hides_several_scans(outerPlan(plan));
    return IsA(plan, Append);
}

/* The batch node takes the old one's place, with its estimates and its subqueries. */
static void take_place(Plan *batch, Plan *plan)
{
    batch->startup_cost = plan->startup_cost;
    batch->total_cost = plan->total_cost;
    batch->plan_rows = plan->plan_rows;
    batch->plan_width = plan->plan_width;
    batch->parallel_safe = plan->parallel_safe;
    batch->extParam = plan->extParam;
    batch->allParam = plan->allParam;
    batch->initPlan = plan->initPlan;
    plan->initPlan = NIL;
    plan->extParam = plan->allParam;
}

static Plan *split_node(const PlannedStmt *statement, Plan *plan, BpnDemand demand, bool tentative,
                        int nodes)
{
    List **filter = filter_of(plan);
    List *conditions = *filter;
    List *targets = plan->targetlist;
    Split split = {.plan = plan, .batch = makeNode(CustomScan)};
    int first = choose_step(&split, lappend(list_copy(conditions), targets), nodes);
    bool filters = first < list_length(conditions);
    double rows = filters ? bpn_rows_tested(plan) : demand.limited ? 0 : plan->plan_rows;

    if (first < 0 || rows < BPN_MANY_ROWS)
        return NULL;

    int early = demand.sure == BPN_REACH_ALL ? 0 : count_early_conditions(conditions, first);
    List *moved = list_copy_tail(conditions, first - early);
    /* Such a node has nothing left to do. */
    bool replaced = IsA(plan, Result) && !((Result *)plan)->resconstantqual && outerPlan(plan);
    Plan *input = replaced ? outerPlan(plan) : plan;

    if (is_table_scan(plan))
        split.table = rt_fetch(((Scan *)plan)->scanrelid, statement->rtable)->relid;
    if (replaced)
        split.columns = bpn_all_columns(input);
    /* The first time only finds the columns, which the calls' own come after. */
    move_steps(&split, moved, targets);
    prefer_table_columns(&split);
    move_steps(&split, moved, targets);
    *filter = list_truncate(list_copy(conditions), first - early);
    plan->targetlist = split.columns;

    bool catches = are_features_catchable(split.batch);
    bool input_safe = !bpn_plan_may_fail(statement, input);

    if ((tentative && !catches) || (demand.sure == BPN_REACH_SOME && !(catches && input_safe))) {
        *filter = conditions;
        plan->targetlist = targets;
        return NULL;
    }
    linitial(split.batch->custom_private) =
        list_concat(list_make3_int(demand.sure, demand.likely, early),
                    list_make3_int(catches, input_safe, tentative));
    split.batch->methods = &bpn_batch_scan_methods;
    take_place(&split.batch->scan.plan, plan);
    outerPlan(split.batch) = input;
    plan->plan_rows = rows;
    return &split.batch->scan.plan;
}

Plan *bpn_split(const PlannedStmt *statement, Plan *plan, BpnDemand demand, bool tentative)
{
    if (!bpn_can_split(plan) || demand.marked || demand.crowded ||
        (demand.positioned && hides_several_scans(plan)))
        return NULL;

    Plan *batch = NULL;

    /* A later step may have too few rows, or be unable to read ahead through the earlier calls. */
    for (int nodes = MOST_STACKED; !batch && nodes > 0; nodes--)
        batch = split_node(statement, plan, demand, tentative, nodes);
    return batch;
}
