/* Finds the prediction calls in an expression that may be answered ahead of it. */
#include "pg/batch/batch.h"

#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"

#include "pg/predict/predict.h"

/*
 * The planner calls a function's support function before it builds any path. That loads this
 * library, and so sets its hooks, in time for the first query of a session.
 */
PG_FUNCTION_INFO_V1(bpn_prediction_support);
Datum bpn_prediction_support(PG_FUNCTION_ARGS)
{
    PG_RETURN_POINTER(NULL);
}

typedef struct Search {
    List *given; /* expressions that need not be looked into */
    List *found;
} Search;

static bool is_prediction(Node *node, BpnAnswer *answer)
{
    return IsA(node, FuncExpr) && bpn_is_prediction(((FuncExpr *)node)->funcid, answer);
}

static bool makes_prediction(Node *node, void *search)
{
    BpnAnswer answer;

    if (!node || IsA(node, Var) || list_member(((Search *)search)->given, node))
        return false;
    return is_prediction(node, &answer) || expression_tree_walker(node, makes_prediction, search);
}

static bool varies_by_row(Node *node, void *unused)
{
    return node && (IsA(node, Var) || IsA(node, PlaceHolderVar) || IsA(node, Aggref) ||
                    IsA(node, WindowFunc) || IsA(node, GroupingFunc) ||
                    expression_tree_walker(node, varies_by_row, NULL));
}

static bool can_batch(Node *node, Search *search)
{
    BpnAnswer answer;

    if (!is_prediction(node, &answer))
        return false;

    List *arguments = ((FuncExpr *)node)->args;

    for (int a = 0; a < bpn_first_feature(answer); a++)
        if (varies_by_row(list_nth(arguments, a), NULL))
            return false;
    return !contain_volatile_functions(node) && !contain_subplans(node) &&
           !makes_prediction((Node *)arguments, search);
}

/* Goes only where evaluation always does: a guarded call may fail on the rows that it is spared. */
static bool find_calls(Node *node, void *context)
{
    Search *search = context;

    if (!node || IsA(node, Var) || list_member(search->given, node))
        return false;
    if (can_batch(node, search)) {
        search->found = list_append_unique(search->found, node);
        return false;
    }
    switch ((int)nodeTag(node)) {
    case T_List:
    case T_TargetEntry:
    case T_FuncExpr:
    case T_OpExpr:
    case T_DistinctExpr:
    case T_NullIfExpr:
    case T_ScalarArrayOpExpr:
    case T_MinMaxExpr:
    case T_ArrayExpr:
    case T_RowExpr:
    case T_NullTest:
    case T_BooleanTest:
    case T_RelabelType:
    case T_CoerceViaIO:
    case T_CoerceToDomain:
        return expression_tree_walker(node, find_calls, search);
    case T_ArrayCoerceExpr:
        return find_calls((Node *)((ArrayCoerceExpr *)node)->arg, search);
    case T_SubscriptingRef:
        return find_calls((Node *)((SubscriptingRef *)node)->refexpr, search);
    case T_BoolExpr:
        return find_calls(linitial(((BoolExpr *)node)->args), search);
    case T_CoalesceExpr:
        return find_calls(linitial(((CoalesceExpr *)node)->args), search);
    case T_CaseExpr:
        find_calls((Node *)((CaseExpr *)node)->arg, search);
        return find_calls((Node *)linitial_node(CaseWhen, ((CaseExpr *)node)->args)->expr, search);
    default:
        return false;
    }
}

/* An aggregate takes in every row, wherever its result is used. Only FILTER guards it. */
static bool find_aggregated_calls(Node *node, void *search)
{
    if (!node || IsA(node, Var) || list_member(((Search *)search)->given, node))
        return false;
    if (!IsA(node, Aggref))
        return expression_tree_walker(node, find_aggregated_calls, search);

    Aggref *aggregate = (Aggref *)node;

    return find_calls(aggregate->aggfilter ? (Node *)aggregate->aggfilter : (Node *)aggregate->args,
                      search);
}

List *bpn_find_calls(List *expressions, const PathTarget *input, bool aggregated)
{
    Search search = {input->exprs, NIL};

    (aggregated ? find_aggregated_calls : find_calls)((Node *)expressions, &search);
    return search.found;
}

static bool find_vars(Node *node, void *context)
{
    Search *search = context;

    if (!node || list_member(search->given, node))
        return false;
    if (IsA(node, Var))
        search->found = lappend(search->found, node);
    return expression_tree_walker(node, find_vars, search);
}

List *bpn_vars_outside(List *expressions, List *calls)
{
    Search search = {calls, NIL};

    find_vars((Node *)expressions, &search);
    return search.found;
}

/* A column that is not grouped by can still be read, if the table's primary key is. */
static bool find_group_vars(Node *node, void *context)
{
    Search *search = context;

    if (!node || list_member(search->given, node))
        return false;
    if (IsA(node, Aggref))
        return find_group_vars((Node *)((Aggref *)node)->aggdirectargs, search);
    if (IsA(node, Var))
        search->found = lappend(search->found, node);
    return expression_tree_walker(node, find_group_vars, search);
}

List *bpn_ungrouped_calls(List *calls, List *expressions, const PathTarget *input)
{
    Search search = {NIL, NIL};
    List *ungrouped = NIL;
    ListCell *cell;

    foreach (cell, input->exprs)
        if (get_pathtarget_sortgroupref(input, foreach_current_index(cell)))
            search.given = lappend(search.given, lfirst(cell));
    find_group_vars((Node *)expressions, &search);

    List *known = list_concat(search.given, search.found);

    foreach (cell, calls)
        if (bpn_vars_outside(list_make1(lfirst(cell)), known))
            ungrouped = lappend(ungrouped, lfirst(cell));
    return ungrouped;
}
