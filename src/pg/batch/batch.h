/*
 * The plan node that predicts many rows at a time.
 *
 *     Aggregate: avg(bpn_predict('m', t))      Aggregate: avg(p)
 *       Seq Scan on t                    =>      Custom Scan (BpnPredict): p = bpn_predict('m', t)
 *                                                  Seq Scan on t
 *
 * calls.c finds the calls that are sure to be made, path.c puts the node under them, and plan.c
 * makes its plan. exec.c then reads blocks of rows ahead, which ring.c sends through the worker.
 *
 * Its scan tuple is its outer plan's columns, and then a column for each call that it answers.
 * PostgreSQL itself points every equal expression, in the node's target list and above, at that
 * column. `custom_exprs` has a list of arguments for each call, in terms of the outer columns.
 */
#ifndef BPN_BATCH_H
#define BPN_BATCH_H

#include "pg/bpn.h"

#include "nodes/extensible.h"
#include "nodes/pathnodes.h"

#define BPN_BATCH_NAME "BpnPredict"

/* The items of the plan's `custom_private`. */
enum {
    BPN_PRIVATE_ALWAYS_DRAINED, /* an Integer: whether a node above reads every row in any case */
    BPN_PRIVATE_TAKEN_APART     /* an integer list: the calls whose row comes as its columns */
};

extern const CustomScanMethods bpn_batch_scan_methods;

void bpn_init_batch_paths(void);
void bpn_init_batch_scan(void);

/*
 * The distinct prediction calls that evaluating `expressions` is sure to make for each row of
 * `input`. With `aggregated`, those are the ones in the arguments of aggregates.
 */
List *bpn_find_calls(List *expressions, const PathTarget *input, bool aggregated);
/* Those of `calls` that cannot be made from what an aggregate's `expressions` know of a group. */
List *bpn_ungrouped_calls(List *calls, List *expressions, const PathTarget *input);
/* The Vars that `expressions` read other than through `calls`. */
List *bpn_vars_outside(List *expressions, List *calls);

bool bpn_statement_is_volatile(const PlannerInfo *root);
/*
 * Whether the query may ask if two predictions are equal. Equal features can differ in their last
 * bits when batched, by their place in a block, and would then split a group.
 */
bool bpn_compares_predictions(Query *query);

/* The path's `custom_private` is its calls, and the Integer for BPN_PRIVATE_ALWAYS_DRAINED. */
Plan *bpn_plan_batch(PlannerInfo *root, RelOptInfo *rel, CustomPath *path, List *tlist,
                     List *clauses, List *plans);

#endif
