/*
 * Finds the prediction calls in an expression. A call under CASE, AND, OR or COALESCE is made for
 * some rows only, and the others may be just those that it would fail on. It comes with a guard:
 * conditions that hold exactly when it is made.
 */
#include "pg/batch/planner.h"

#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"

#include "pg/predict/predict.h"

/*
 * The planner calls a function's support function. That loads this library, and so sets its hooks,
 * in time for the first query of a session to run.
 */
PG_FUNCTION_INFO_V1(bpn_prediction_support);
Datum bpn_prediction_support(PG_FUNCTION_ARGS)
{
    PG_RETURN_POINTER(NULL);
}

typedef struct Search {
    List **found;
    List *guard;
    bool guard_known;
} Search;

static const BpnSignature *signature_of(const Node *node)
{
    return IsA(node, FuncExpr) ? bpn_prediction_signature(((const FuncExpr *)node)->funcid) : NULL;
}

static bool contains_prediction(Node *node, void *unused)
{
    return node && (signature_of(node) || expression_tree_walker(node, contains_prediction, NULL));
}

bool bpn_contains_prediction(Node *expression)
{
    return contains_prediction(expression, NULL);
}

static bool varies_by_row(Node *node, void *unused)
{
    return node && (IsA(node, Var) || IsA(node, Aggref) || IsA(node, WindowFunc) ||
                    IsA(node, GroupingFunc) || expression_tree_walker(node, varies_by_row, NULL));
}

List *bpn_inputs_of_call(const FuncExpr *function)
{
    const BpnSignature *signature = signature_of((const Node *)function);

    return list_concat(
        list_make2(linitial(function->args), signature->has_layer ? lsecond(function->args) : NULL),
        list_copy_tail(function->args, signature->first_feature));
}

bool bpn_run_alike(const FuncExpr *a, const FuncExpr *b)
{
    return equal(bpn_inputs_of_call(a), bpn_inputs_of_call(b));
}

/*
 * One job serves one model and layer. In a finished plan, a set-returning function's values are
 * columns like any others, and a parameter changes only with a rescan.
 */
static bool can_batch(Node *node)
{
    return signature_of(node) &&
           !varies_by_row((Node *)list_truncate(bpn_inputs_of_call((FuncExpr *)node), 2), NULL) &&
           !contain_volatile_functions(node) && !contain_subplans(node) &&
           !bpn_contains_prediction((Node *)((FuncExpr *)node)->args);
}

static bool find_calls(Node *node, void *context);

/* `condition` is NULL if it is not known. It will be tested a second time, which must not show. */
static void find_guarded_calls(void *node, const Search *outer, void *condition)
{
    Search search = *outer;

    if (!bpn_contains_prediction(node))
        return;
    search.guard_known &= condition && bpn_is_catchable(condition);
    search.guard = search.guard_known ? lappend(list_copy(outer->guard), condition) : NIL;
    find_calls(node, &search);
}

static Expr *test_boolean(Expr *value, BoolTestType type)
{
    BooleanTest *test = makeNode(BooleanTest);

    test->arg = value;
    test->booltesttype = type;
    return &test->xpr;
}

static void find_in_logic(BoolExpr *logic, Search *search)
{
    find_calls(linitial(logic->args), search);
    for (int a = 1; a < list_length(logic->args); a++) {
        Expr *before =
            a == 1 ? linitial(logic->args)
                   : makeBoolExpr(logic->boolop, list_truncate(list_copy(logic->args), a), -1);

        find_guarded_calls(
            list_nth(logic->args, a), search,
            test_boolean(before, logic->boolop == AND_EXPR ? IS_NOT_FALSE : IS_NOT_TRUE));
    }
}

static void find_in_coalesce(CoalesceExpr *coalesce, Search *search)
{
    find_calls(linitial(coalesce->args), search);
    for (int a = 1; a < list_length(coalesce->args); a++) {
        CoalesceExpr *before = makeNode(CoalesceExpr);
        NullTest *test = makeNode(NullTest);

        *before = *coalesce;
        before->args = list_truncate(list_copy(coalesce->args), a);
        test->arg = &before->xpr;
        test->nulltesttype = IS_NULL;
        find_guarded_calls(list_nth(coalesce->args, a), search, test);
    }
}

/* Whether `choice` passes over its first `passed` branches and, with `taken`, takes the next. */
static CaseExpr *case_reaches(const CaseExpr *choice, int passed, bool taken)
{
    CaseExpr *test = makeNode(CaseExpr);

    test->casetype = BOOLOID;
    test->arg = choice->arg;
    test->defresult = (Expr *)makeBoolConst(!taken, false);
    for (int b = 0; b < passed + taken; b++) {
        CaseWhen *branch = makeNode(CaseWhen);

        branch->expr = list_nth_node(CaseWhen, choice->args, b)->expr;
        branch->result = (Expr *)makeBoolConst(b == passed, false);
        test->args = lappend(test->args, branch);
    }
    return test;
}

static void find_in_case(CaseExpr *choice, Search *search)
{
    int count = list_length(choice->args);

    find_calls((Node *)choice->arg, search);
    for (int b = 0; b < count; b++) {
        CaseWhen *branch = list_nth_node(CaseWhen, choice->args, b);

        /* After CASE x, a condition refers to x in a way that means nothing elsewhere. */
        if (choice->arg)
            find_guarded_calls(branch->expr, search, NULL);
        else if (b == 0)
            find_calls((Node *)branch->expr, search);
        else if (bpn_contains_prediction((Node *)branch->expr))
            find_guarded_calls(branch->expr, search, case_reaches(choice, b, false));
        if (bpn_contains_prediction((Node *)branch->result))
            find_guarded_calls(branch->result, search, case_reaches(choice, b, true));
    }
    find_guarded_calls(choice->defresult, search, case_reaches(choice, count, false));
}

static bool find_calls(Node *node, void *context)
{
    Search *search = context;

    if (!node || !bpn_contains_prediction(node))
        return false;
    if (can_batch(node)) {
        BpnFoundCall *call = palloc(sizeof(BpnFoundCall));

        *call = (BpnFoundCall){(FuncExpr *)node, search->guard, search->guard_known};
        *search->found = lappend(*search->found, call);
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
    case T_FieldSelect:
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
    case T_RowCompareExpr:
        return find_calls(linitial(((RowCompareExpr *)node)->largs), search) ||
               find_calls(linitial(((RowCompareExpr *)node)->rargs), search);
    case T_BoolExpr:
        find_in_logic((BoolExpr *)node, search);
        return false;
    case T_CoalesceExpr:
        find_in_coalesce((CoalesceExpr *)node, search);
        return false;
    case T_CaseExpr:
        find_in_case((CaseExpr *)node, search);
        return false;
    default:
        return false;
    }
}

List *bpn_find_calls(Node *expression)
{
    List *found = NIL;

    find_calls(expression, &(Search){.found = &found, .guard_known = true});
    return found;
}

bool bpn_has_known_call(Node *expression)
{
    List *calls = bpn_find_calls(expression);
    ListCell *cell;

    foreach (cell, calls)
        if (((BpnFoundCall *)lfirst(cell))->guard_known)
            return true;
    return false;
}
