/* Tells what could make reading ahead show: side effects, and errors that depend on the row. */
#include "pg/batch/planner.h"

#include "access/transam.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "executor/functions.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/lsyscache.h"

static List *places_of(List *plans)
{
    List *places = NIL;
    ListCell *cell;

    foreach (cell, plans)
        places = lappend(places, &lfirst(cell));
    return places;
}

List *bpn_plan_inputs(Plan *plan)
{
    List *places = NIL;

    if (outerPlan(plan))
        places = lappend(places, &outerPlan(plan));
    if (innerPlan(plan))
        places = lappend(places, &innerPlan(plan));
    switch ((int)nodeTag(plan)) {
    case T_Append:
        return places_of(((Append *)plan)->appendplans);
    case T_MergeAppend:
        return places_of(((MergeAppend *)plan)->mergeplans);
    case T_SubqueryScan:
        return list_make1(&((SubqueryScan *)plan)->subplan);
    case T_CustomScan:
        return list_concat(places, places_of(((CustomScan *)plan)->custom_plans));
    default:
        return places;
    }
}

/* What the node evaluates besides its select list and its filter. */
static void *other_expressions(const Plan *plan)
{
    switch ((int)nodeTag(plan)) {
    case T_NestLoop:
        return ((Join *)plan)->joinqual;
    case T_HashJoin:
        return list_make2(((Join *)plan)->joinqual, ((HashJoin *)plan)->hashclauses);
    case T_MergeJoin:
        return list_make2(((Join *)plan)->joinqual, ((MergeJoin *)plan)->mergeclauses);
    case T_IndexScan:
        return list_make2(((IndexScan *)plan)->indexqual, ((IndexScan *)plan)->indexorderby);
    case T_IndexOnlyScan:
        return list_make2(((IndexOnlyScan *)plan)->indexqual,
                          ((IndexOnlyScan *)plan)->indexorderby);
    case T_BitmapHeapScan:
        return ((BitmapHeapScan *)plan)->bitmapqualorig;
    case T_Result:
        return ((Result *)plan)->resconstantqual;
    case T_Limit:
        return list_make2(((Limit *)plan)->limitOffset, ((Limit *)plan)->limitCount);
    case T_FunctionScan:
        return ((FunctionScan *)plan)->functions;
    case T_ValuesScan:
        return ((ValuesScan *)plan)->values_lists;
    case T_TableFuncScan:
        return ((TableFuncScan *)plan)->tablefunc;
    case T_SampleScan:
        return ((SampleScan *)plan)->tablesample;
    case T_ForeignScan:
        return ((ForeignScan *)plan)->fdw_exprs;
    case T_CustomScan:
        return ((CustomScan *)plan)->custom_exprs;
    case T_ModifyTable: {
        const ModifyTable *modify = (const ModifyTable *)plan;

        return lappend(list_make4(modify->returningLists, modify->withCheckOptionLists,
                                  modify->onConflictSet, modify->onConflictWhere),
#if PG_VERSION_NUM >= 150000
                       modify->mergeActionLists);
#else
                       NULL);
#endif
    }
    default:
        return NULL;
    }
}

static Node *expressions_of(const Plan *plan)
{
    return (Node *)list_make3(plan->targetlist, plan->qual, other_expressions(plan));
}

bool bpn_any_expression(Plan *plan, bool (*test)(Node *))
{
    ListCell *cell;

    check_stack_depth();
    if (!plan)
        return false;

    List *inputs = bpn_plan_inputs(plan);

    foreach (cell, inputs)
        if (bpn_any_expression(*(Plan **)lfirst(cell), test))
            return true;
    return test(expressions_of(plan));
}

/* The values for an INSERT's serial columns are drawn by the top node, for one row at a time. */
static bool is_volatile(Plan *plan)
{
    if (!plan || !IsA(plan, ModifyTable) || ((ModifyTable *)plan)->operation != CMD_INSERT)
        return bpn_any_expression(plan, contain_volatile_functions);

    Plan *source = outerPlan(plan);
    List *values = source->targetlist;

    source->targetlist = NIL;

    bool rest = bpn_any_expression(plan, contain_volatile_functions);

    source->targetlist = values;
    return rest || contain_volatile_functions_not_nextval((Node *)values);
}

/* Citus hands its workers a model through a volatile function, in a subquery that runs once. */
static bool fetches_model(const PlannedStmt *statement, int plan_id)
{
    ListCell *cell;

    foreach (cell, statement->planTree->initPlan) {
        const SubPlan *plan = lfirst_node(SubPlan, cell);

        if (plan->plan_id == plan_id)
            return plan->subLinkType == EXPR_SUBLINK && plan->firstColType == BYTEAOID;
    }
    return false;
}

bool bpn_statement_is_volatile(const PlannedStmt *statement)
{
    ListCell *cell;

    foreach (cell, statement->subplans)
        if (!fetches_model(statement, foreach_current_index(cell) + 1) && is_volatile(lfirst(cell)))
            return true;
    return is_volatile(statement->planTree);
}

static bool is_run_time_parameter(const Node *node)
{
    return IsA(node, Param) && ((const Param *)node)->paramkind != PARAM_EXTERN;
}

static bool depends_on_row(Node *node, void *unused)
{
    return node &&
           (IsA(node, Var) || IsA(node, CaseTestExpr) || IsA(node, SubPlan) ||
            is_run_time_parameter(node) || expression_tree_walker(node, depends_on_row, NULL));
}

/* The kinds of expression that do nothing but combine their parts, or call a function on them. */
static bool is_plain(const Node *node)
{
    switch ((int)nodeTag(node)) {
    case T_List:
    case T_TargetEntry:
    case T_Var:
    case T_Const:
    case T_Param:
    case T_FuncExpr:
    case T_OpExpr:
    case T_DistinctExpr:
    case T_NullIfExpr:
    case T_ScalarArrayOpExpr:
    case T_RowCompareExpr:
    case T_BoolExpr:
    case T_CaseExpr:
    case T_CaseTestExpr:
    case T_CoalesceExpr:
    case T_NullTest:
    case T_BooleanTest:
    case T_RelabelType:
    case T_RowExpr:
    case T_FieldSelect:
    case T_ConvertRowtypeExpr:
    case T_SQLValueFunction:
        return true;
    default:
        return false;
    }
}

/* A leakproof function promises to raise no error that depends on its arguments. */
static bool function_may_fail(Oid function, void *unused)
{
    return !get_func_leakproof(function);
}

static bool may_fail(Node *node, void *unused)
{
    if (!depends_on_row(node, NULL))
        return false;
    return !is_plain(node) || check_functions_in_node(node, function_may_fail, NULL) ||
           expression_tree_walker(node, may_fail, NULL);
}

bool bpn_may_fail(Node *expression)
{
    return may_fail(expression, NULL);
}

/* With `started`, the node has given a row, and will not be started again. */
static bool plan_may_fail(const PlannedStmt *statement, Plan *plan, bool started)
{
    List *inputs = bpn_plan_inputs(plan);
    ListCell *cell;

    check_stack_depth();
    switch ((int)nodeTag(plan)) {
    case T_Sort:
    case T_Hash:
        return !started; /* These have read all their input. */
    case T_FunctionScan:
        return !started || bpn_may_fail((Node *)list_make2(plan->targetlist, plan->qual));
    case T_BitmapHeapScan:
        return bpn_may_fail(expressions_of(plan));
    case T_CteScan:
        inputs = list_make1(list_nth_cell(statement->subplans, ((CteScan *)plan)->ctePlanId - 1));
        break;
    case T_Append:
        started = false;
        break;
    case T_SeqScan:
    case T_SampleScan:
    case T_IndexScan:
    case T_IndexOnlyScan:
    case T_TidRangeScan:
    case T_ValuesScan:
    case T_SubqueryScan:
    case T_NestLoop:
    case T_HashJoin:
    case T_MergeJoin:
    case T_MergeAppend:
    case T_Material:
    case T_Memoize:
    case T_Result:
    case T_Limit:
    case T_Unique:
    case T_IncrementalSort:
    case T_Gather:
    case T_GatherMerge:
        break;
    default:
        return true;
    }
    foreach (cell, inputs) {
        bool restarts = IsA(plan, NestLoop) && lfirst(cell) == &innerPlan(plan);

        if (plan_may_fail(statement, *(Plan **)lfirst(cell), started && !restarts))
            return true;
    }
    return bpn_may_fail(expressions_of(plan));
}

bool bpn_plan_may_fail(const PlannedStmt *statement, Plan *plan)
{
    return plan_may_fail(statement, plan, true);
}

/* Of PostgreSQL's own functions, those that run a query are not parallel safe. */
static bool function_runs_other_code(Oid function, void *unused)
{
    FmgrInfo info;

    if (function >= FirstGenbkiObjectId || func_parallel(function) != PROPARALLEL_SAFE)
        return true;
    fmgr_info(function, &info);
    return info.fn_addr == fmgr_sql;
}

/* A function such as to_jsonb calls the casts and the constraints of the types that it is given. */
static bool has_other_type(Node *node, void *unused)
{
    if (!node)
        return false;
    if (!IsA(node, List) && (exprType(node) >= FirstGenbkiObjectId || exprType(node) == RECORDOID))
        return true;
    return expression_tree_walker(node, has_other_type, NULL);
}

static bool runs_other_code(Node *node, void *unused)
{
    /* A batch node gets the values of these as columns. */
    if (!node || IsA(node, Aggref) || IsA(node, GroupingFunc) || IsA(node, WindowFunc))
        return false;
    if (is_run_time_parameter(node) ||
        check_functions_in_node(node, function_runs_other_code, NULL))
        return true;
    if (!is_plain(node) && !IsA(node, ArrayExpr) && !IsA(node, ArrayCoerceExpr) &&
        !IsA(node, MinMaxExpr) && !IsA(node, SubscriptingRef) && !IsA(node, CoerceViaIO))
        return true;
    if (IsA(node, FuncExpr) && func_volatile(((FuncExpr *)node)->funcid) != PROVOLATILE_IMMUTABLE &&
        has_other_type(node, NULL))
        return true;
    return expression_tree_walker(node, runs_other_code, NULL);
}

bool bpn_is_catchable(Node *expression)
{
    return !runs_other_code(expression, NULL);
}
