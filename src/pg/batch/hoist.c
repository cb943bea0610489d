/*
 * Aggregates, window functions and set-returning functions evaluate their arguments themselves. To
 * batch the calls there, they are moved down into the select list of the node's input.
 *
 *     Aggregate: avg(bpn_predict('m', t))       Aggregate: avg(p)
 *       Seq Scan on t                     =>      Seq Scan on t: p = bpn_predict('m', t)
 *
 * That is right only if the node evaluates them for every row that it reads. A window function may
 * not, nor may an aggregate that is stopped between groups. There the call stays where it is, as
 * COALESCE(p, call), and p comes from a tentative batch node, which gives NULL in place of an
 * error.
 */
#include "pg/batch/planner.h"

#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/fmgroids.h"

#include "pg/predict/predict.h"

typedef struct Hoist {
    List *columns; /* of the new input, in terms of the old */
    bool tentative;
    List *calls; /* BpnFoundCall, of the argument that is being rewritten tentatively */
    bool changed;
} Hoist;

static Node *rewrite(Node *node, void *context);

static Expr *where(Expr *condition, Expr *value)
{
    CaseExpr *choice = makeNode(CaseExpr);
    CaseWhen *branch = makeNode(CaseWhen);

    if (!condition)
        return value;
    branch->expr = copyObject(condition);
    branch->result = value;
    choice->casetype = exprType((Node *)value);
    choice->casecollid = exprCollation((Node *)value);
    choice->args = list_make1(branch);
    choice->defresult = (Expr *)makeNullConst(choice->casetype, -1, choice->casecollid);
    return &choice->xpr;
}

static Node *prefer_ready_answer(Node *node, void *context)
{
    Hoist *hoist = context;
    ListCell *cell;

    if (!node)
        return NULL;
    foreach (cell, hoist->calls) {
        const BpnFoundCall *call = lfirst(cell);
        FuncExpr *function = call->function;

        /* A class that varies could be refused for a row that has no call. */
        if ((Node *)function != node || !call->guard_known || call->guard ||
            (bpn_prediction_signature(function->funcid)->first_feature > 1 &&
             !IsA(lsecond(function->args), Const) && !IsA(lsecond(function->args), Param)))
            continue;

        CoalesceExpr *either = makeNode(CoalesceExpr);

        either->coalescetype = function->funcresulttype;
        either->coalescecollid = function->funccollid;
        either->args = list_make2(bpn_column_for(&hoist->columns, &function->xpr, OUTER_VAR), node);
        hoist->changed = true;
        return (Node *)either;
    }
    return expression_tree_mutator(node, prefer_ready_answer, hoist);
}

/* The argument is evaluated for the rows that pass `filter`, which may be NULL. */
static Expr *hoist_argument(Hoist *hoist, Expr *argument, Expr *filter)
{
    if (hoist->tentative) {
        hoist->calls = filter ? NIL : bpn_find_calls((Node *)argument);
        return (Expr *)prefer_ready_answer((Node *)argument, hoist);
    }
    /* An INSERT may draw from a sequence beside a set-returning function, for each of its rows. */
    if (!bpn_has_known_call((Node *)argument) || contain_volatile_functions((Node *)argument))
        return (Expr *)rewrite((Node *)argument, hoist);
    hoist->changed = true;
    return bpn_column_for(&hoist->columns, where(filter, argument), OUTER_VAR);
}

static List *hoist_arguments(Hoist *hoist, List *arguments, Expr *filter)
{
    List *hoisted = NIL;
    ListCell *cell;

    foreach (cell, arguments) {
        TargetEntry *entry =
            IsA(lfirst(cell), TargetEntry) ? flatCopyTargetEntry(lfirst(cell)) : NULL;
        Expr *argument = hoist_argument(hoist, entry ? entry->expr : lfirst(cell), filter);

        if (entry)
            entry->expr = argument;
        hoisted = lappend(hoisted, entry ? (Expr *)entry : argument);
    }
    return hoisted;
}

/* These read one row of a frame, so predicting all of them would be a waste. */
static bool reads_one_row(const WindowFunc *function)
{
    return function->winfnoid == F_FIRST_VALUE || function->winfnoid == F_LAST_VALUE ||
           function->winfnoid == F_NTH_VALUE;
}

/* Rewrites an expression of the node for its new input. */
static Node *rewrite(Node *node, void *context)
{
    Hoist *hoist = context;

    if (!node)
        return NULL;
    if (IsA(node, Var))
        return (Node *)bpn_column_for(&hoist->columns, (Expr *)node, OUTER_VAR);
    if (IsA(node, Aggref)) {
        Aggref *aggregate = (Aggref *)copyObject(node);

        aggregate->aggdirectargs = (List *)rewrite((Node *)aggregate->aggdirectargs, hoist);
        aggregate->args = hoist_arguments(hoist, aggregate->args, aggregate->aggfilter);
        aggregate->aggfilter = hoist_argument(hoist, aggregate->aggfilter, NULL);
        return (Node *)aggregate;
    }
    if (IsA(node, WindowFunc) && !reads_one_row((WindowFunc *)node)) {
        WindowFunc *function = (WindowFunc *)copyObject(node);

        function->args = hoist_arguments(hoist, function->args, function->aggfilter);
        function->aggfilter = hoist_argument(hoist, function->aggfilter, NULL);
        return (Node *)function;
    }
    return expression_tree_mutator(node, rewrite, hoist);
}

/* Each column of a ProjectSet is a call of a set-returning function, or has none. */
static List *rewrite_set_columns(Hoist *hoist, List *columns)
{
    ListCell *cell;

    columns = copyObject(columns);
    foreach (cell, columns) {
        TargetEntry *column = lfirst_node(TargetEntry, cell);
        FuncExpr *function = (FuncExpr *)column->expr;

        if (!expression_returns_set((Node *)column->expr))
            column->expr = hoist_argument(hoist, column->expr, NULL);
        else if (IsA(function, FuncExpr))
            function->args = hoist_arguments(hoist, function->args, NULL);
        else
            column->expr = (Expr *)rewrite((Node *)column->expr, hoist);
    }
    return columns;
}

static Node *substitute(Node *node, void *input)
{
    if (node && IsA(node, Var))
        return (Node *)copyObject(
            list_nth_node(TargetEntry, ((Plan *)input)->targetlist, ((Var *)node)->varattno - 1)
                ->expr);
    return expression_tree_mutator(node, substitute, input);
}

static bool gives_plain_columns(const Plan *plan)
{
    ListCell *cell;

    foreach (cell, plan->targetlist) {
        Node *column = (Node *)lfirst_node(TargetEntry, cell)->expr;

        if (!IsA(column, Var) && !IsA(column, ConvertRowtypeExpr) && !bpn_has_known_call(column))
            return false;
    }
    return true;
}

static Plan *project(Plan *input, List *columns, Bitmapset *parameters)
{
    Plan *result = &makeNode(Result)->plan;

    result->startup_cost = input->startup_cost;
    result->total_cost = input->total_cost;
    result->plan_rows = input->plan_rows;
    result->plan_width = input->plan_width;
    result->parallel_safe = input->parallel_safe;
    result->plan_node_id = -1;
    result->extParam = result->allParam = parameters;
    result->targetlist = columns;
    outerPlan(result) = input;
    return result;
}

/* The input computes the columns itself if it can, since a scan need then not put a row together.
 */
static void set_input(Plan *plan, List *columns)
{
    Plan *input = outerPlan(plan);

    if (bpn_can_split(input) && gives_plain_columns(input)) {
        input->targetlist = (List *)substitute((Node *)columns, input);
        input->extParam = bms_union(input->extParam, plan->allParam);
        input->allParam = bms_union(input->allParam, plan->allParam);
    } else {
        outerPlan(plan) = project(input, columns, plan->allParam);
    }
}

Plan *bpn_hoist_arguments(const PlannedStmt *statement, Plan *plan, BpnDemand demand)
{
    Plan *input = outerPlan(plan);
    Agg *aggregate = IsA(plan, Agg) ? (Agg *)plan : NULL;

    if ((!aggregate && !IsA(plan, WindowAgg) && !IsA(plan, ProjectSet)) ||
        input->plan_rows < BPN_MANY_ROWS || demand.limited || demand.crowded)
        return NULL;

    Hoist hoist = {.tentative =
                       IsA(plan, WindowAgg) || (aggregate && demand.sure == BPN_REACH_SOME)};
    List *old_columns = bpn_all_columns(input);
    int keys = aggregate ? aggregate->numCols : 0;
    AttrNumber *key_columns = palloc(keys * sizeof(AttrNumber));

    /* Windows and grouping sets know their columns by number, in many places. */
    if (hoist.tentative || (aggregate && aggregate->groupingSets))
        hoist.columns = list_copy(old_columns);
    for (int k = 0; k < keys; k++) {
        Expr *key = list_nth_node(TargetEntry, old_columns, aggregate->grpColIdx[k] - 1)->expr;

        key_columns[k] = ((Var *)bpn_column_for(&hoist.columns, key, OUTER_VAR))->varattno;
    }
    List *targets = IsA(plan, ProjectSet) ? rewrite_set_columns(&hoist, plan->targetlist)
                                          : (List *)rewrite((Node *)plan->targetlist, &hoist);
    List *conditions = (List *)rewrite((Node *)plan->qual, &hoist);
    Plan *batch = NULL;

    /* An aggregate's input may have all of a table's columns, which a batch node would copy. */
    if (!hoist.changed && (hoist.tentative || !bpn_has_known_call((Node *)input->qual)))
        return NULL;
    if (hoist.tentative) {
        batch = bpn_split(statement, project(input, hoist.columns, plan->allParam), demand, true);
        if (!batch)
            return NULL;
        outerPlan(plan) = batch;
    } else {
        set_input(plan, hoist.columns);
    }
    plan->targetlist = targets;
    plan->qual = conditions;
    if (aggregate)
        aggregate->grpColIdx = key_columns;
    return batch;
}
