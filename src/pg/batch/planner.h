/* What the files that put batch nodes into a plan share. */
#ifndef BPN_PLANNER_H
#define BPN_PLANNER_H

#include "pg/batch/batch.h"

/* For fewer rows than this, a node is not worth its start. */
#define BPN_MANY_ROWS 1000

/* What the nodes above do with a node's result. */
typedef struct BpnDemand {
    BpnReach sure;
    BpnReach likely;
    bool limited;    /* a LIMIT is likely to stop after a few rows */
    bool positioned; /* WHERE CURRENT OF may look here for a cursor's row */
    bool marked;     /* a merge join goes back to earlier rows */
    bool crowded;    /* many such nodes would hold their blocks at once */
} BpnDemand;

/* calls.c */

/* A call that could be served ahead of its time. */
typedef struct BpnFoundCall {
    FuncExpr *function;
    List *guard;      /* it is made if all of these conditions hold */
    bool guard_known; /* or else it is made on conditions that cannot be tested ahead */
} BpnFoundCall;

/* In the order of their evaluation, leaving out the arguments of aggregates and windows. */
List *bpn_find_calls(Node *expression);
bool bpn_has_known_call(Node *expression);
bool bpn_contains_prediction(Node *expression);
/* Whether two calls run the same network on the same features. */
bool bpn_run_alike(const FuncExpr *a, const FuncExpr *b);
/* The call's model, layer and features, as `custom_exprs` has them. */
List *bpn_inputs_of_call(const FuncExpr *function);

/* risks.c */

/* Pointers to the places where the node keeps its inputs. */
List *bpn_plan_inputs(Plan *plan);
/* Whether `test` holds for the list of expressions of the node, or of any below it. */
bool bpn_any_expression(Plan *plan, bool (*test)(Node *));
bool bpn_statement_is_volatile(const PlannedStmt *statement);
/* Whether it may raise an error for one row and not for another. */
bool bpn_may_fail(Node *expression);
/* The same for a plan that has given its first row. */
bool bpn_plan_may_fail(const PlannedStmt *statement, Plan *plan);
/* Whether it holds nothing when it fails, so that the error can be caught and dropped. */
bool bpn_is_catchable(Node *expression);

/* split.c */

/* Whether the node's select list can be any expression of what it reads. */
bool bpn_can_split(const Plan *plan);
/* The rows for which the node is expected to evaluate its conditions, if those predict. */
double bpn_rows_tested(Plan *plan);
/* A batch node with the rest of `plan` below it, or NULL, and then `plan` is as it was. */
Plan *bpn_split(const PlannedStmt *statement, Plan *plan, BpnDemand demand, bool tentative);
/* A select list of all the columns of `input`, for a node above it. */
List *bpn_all_columns(const Plan *input);
/* A Var of `varno` for `expression` in the select list, which gains it if need be. */
Expr *bpn_column_for(List **columns, Expr *expression, int varno);

/* hoist.c */

/* `demand` is that on the node's input. Returns a new batch node, if it has made one. */
Plan *bpn_hoist_arguments(const PlannedStmt *statement, Plan *plan, BpnDemand demand);

#endif
