/* Tells the queries whose results batching could change. */
#include "pg/batch/batch.h"

#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"

#include "pg/predict/predict.h"

/* The values for an INSERT's serial columns are drawn above the node, in the usual order. */
static bool is_volatile(const Query *query)
{
    Query rest = *query;

    if (query->commandType == CMD_INSERT) {
        if (contain_volatile_functions_not_nextval((Node *)query->targetList))
            return true;
        rest.targetList = NIL;
    }
    return contain_volatile_functions((Node *)&rest);
}

/* Citus hands its workers a model through a volatile function, in a subquery that runs once. */
static bool fetches_model(const PlannerInfo *root, int plan_id)
{
    ListCell *cell;

    foreach (cell, root->init_plans) {
        const SubPlan *plan = lfirst_node(SubPlan, cell);

        if (plan->plan_id == plan_id)
            return !root->parent_root && plan->subLinkType == EXPR_SUBLINK &&
                   plan->firstColType == BYTEAOID;
    }
    return false;
}

bool bpn_statement_is_volatile(const PlannerInfo *root)
{
    ListCell *cell;

    /* A subquery in an expression leaves its query once it is planned. */
    foreach (cell, root->glob->subroots)
        if (lfirst(cell) && !fetches_model(root, foreach_current_index(cell) + 1) &&
            is_volatile(lfirst_node(PlannerInfo, cell)->parse))
            return true;
    for (; root; root = root->parent_root)
        if (is_volatile(root->parse))
            return true;
    return false;
}

/* As the type of a threshold or of a bucket's number does. */
static bool hides_last_bits(Oid type)
{
    return type == BOOLOID || type == INT4OID || type == INT8OID;
}

/* Whether its last bits may come from a prediction, as those of a subquery's number may. */
static bool may_be_inexact(Node *node, void *query)
{
    BpnAnswer answer;

    if (!node)
        return false;
    if (IsA(node, FuncExpr) && bpn_is_prediction(((FuncExpr *)node)->funcid, &answer))
        return answer != BPN_ANSWER_CLASSIFY;
    if (!IsA(node, Var) || ((Var *)node)->varlevelsup > 0)
        return expression_tree_walker(node, may_be_inexact, query);

    const Var *var = (Var *)node;
    const RangeTblEntry *source = rt_fetch(var->varno, ((Query *)query)->rtable);
    Oid type = var->vartype;

    if (type == FLOAT8OID || type == FLOAT4OID || type == NUMERICOID || type == FLOAT8ARRAYOID ||
        type == JSONBOID || type == RECORDOID)
        return source->rtekind != RTE_RELATION;
    if (source->rtekind != RTE_SUBQUERY || !source->subquery || hides_last_bits(type))
        return false;

    /* Text is usually a class or a plain column, but may be a number written out. */
    TargetEntry *column = get_tle_by_resno(source->subquery->targetList, var->varattno);

    return column && may_be_inexact((Node *)column->expr, source->subquery);
}

static bool has_inexact_key(List *clauses, List *columns, Query *query)
{
    ListCell *cell;

    foreach (cell, clauses) {
        Node *key = get_sortgroupclause_expr(lfirst(cell), columns);

        if (!hides_last_bits(exprType(key)) && may_be_inexact(key, query))
            return true;
    }
    return false;
}

static bool aggregates_inexact_keys(Node *node, void *query)
{
    if (!node)
        return false;
    if (IsA(node, Aggref))
        return has_inexact_key(((Aggref *)node)->aggdistinct, ((Aggref *)node)->args, query);
    return expression_tree_walker(node, aggregates_inexact_keys, query);
}

bool bpn_compares_predictions(Query *query)
{
    List *clauses = list_concat_copy(query->groupClause, query->distinctClause);
    ListCell *cell;

    foreach (cell, query->windowClause) {
        const WindowClause *window = lfirst_node(WindowClause, cell);

        clauses = list_concat(list_concat(clauses, window->partitionClause), window->orderClause);
    }
    if (query->limitOption == LIMIT_OPTION_WITH_TIES)
        clauses = list_concat(clauses, query->sortClause);
    /* A plain UNION ALL has been flattened by now. */
    return query->setOperations || has_inexact_key(clauses, query->targetList, query) ||
           aggregates_inexact_keys((Node *)query->targetList, query) ||
           aggregates_inexact_keys(query->havingQual, query);
}
