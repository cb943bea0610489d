/* From the batch path to its plan. */
#include "pg/batch/batch.h"

#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/plancat.h"
#include "optimizer/tlist.h"
#include "parser/parsetree.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "pg/predict/predict.h"

/* Whether the plan reads a table's own rows, and so can give any of their columns. */
static bool is_table_scan(const Plan *plan)
{
    ListCell *cell;

    if (!IsA(plan, SeqScan) && !IsA(plan, SampleScan) && !IsA(plan, IndexScan) &&
        !IsA(plan, BitmapHeapScan))
        return false;
    foreach (cell, plan->targetlist) {
        Expr *column = lfirst_node(TargetEntry, cell)->expr;

        if (IsA(column, ConvertRowtypeExpr))
            column = ((ConvertRowtypeExpr *)column)->arg;
        if (!IsA(column, Var))
            return false;
    }
    return true;
}

/*
 * Putting a row together and taking it apart again costs more than the scan. If `row` is the
 * scanned row, or a partition's as its parent's, this returns an expression for each column.
 */
static List *columns_of_row(PlannerInfo *root, Index scanned, Node *row)
{
    Var *var =
        (Var *)(IsA(row, ConvertRowtypeExpr) ? (Node *)((ConvertRowtypeExpr *)row)->arg : row);
    List *columns = NIL;

    if (!IsA(var, Var) || var->varattno != 0 || (Index)var->varno != scanned)
        return NIL;

    TupleDesc description = lookup_rowtype_tupdesc_copy(exprType(row), -1);

    for (int a = 0; a < description->natts; a++) {
        Form_pg_attribute column = TupleDescAttr(description, a);

        if (column->attisdropped) {
            columns = lappend(columns, makeNullConst(INT4OID, -1, InvalidOid));
            continue;
        }
        AttrNumber number =
            get_attnum(planner_rt_fetch(scanned, root)->relid, NameStr(column->attname));

        columns = lappend(columns, makeVar(var->varno, number, column->atttypid, column->atttypmod,
                                           column->attcollation, 0));
    }
    return columns;
}

/* A scan whose columns are just the table's hands on its tuples without copying them. */
static List *columns_to_scan(PlannerInfo *root, Index scanned, List *vars)
{
    List *physical = build_physical_tlist(root, root->simple_rel_array[scanned]);
    ListCell *cell;

    foreach (cell, vars)
        if (lfirst_node(Var, cell)->varattno <= 0)
            physical = NIL;
    return physical ? physical : add_to_flat_tlist(NIL, vars);
}

Plan *bpn_plan_batch(PlannerInfo *root, RelOptInfo *rel, CustomPath *path, List *tlist,
                     List *clauses, List *plans)
{
    CustomScan *batch = makeNode(CustomScan);
    Plan *input = linitial(plans);
    Index scanned = is_table_scan(input) ? ((Scan *)input)->scanrelid : 0;
    List *calls = NIL;
    List *taken_apart = NIL;
    ListCell *cell;

    /* A sort's plan has a column for each key, even one that its path's target lacks. */
    foreach (cell, (List *)linitial(path->custom_private))
        if (!tlist_member(lfirst(cell), input->targetlist))
            calls = lappend(calls, lfirst(cell));
    foreach (cell, calls) {
        FuncExpr *call = lfirst_node(FuncExpr, cell);
        List *arguments = list_copy(call->args);
        BpnAnswer answer;

        bpn_is_prediction(call->funcid, &answer);

        List *columns = scanned && list_length(arguments) == bpn_first_feature(answer) + 1
                            ? columns_of_row(root, scanned, llast(arguments))
                            : NIL;

        if (columns) {
            arguments = list_concat(list_delete_last(arguments), columns);
            taken_apart = lappend_int(taken_apart, foreach_current_index(cell));
        }
        batch->custom_exprs = lappend(batch->custom_exprs, arguments);
    }
    if (scanned)
        input->targetlist = columns_to_scan(
            root, scanned,
            bpn_vars_outside(list_concat_copy(path->path.pathtarget->exprs, batch->custom_exprs),
                             calls));

    /* The scan applies `clauses` itself. */
    batch->scan.plan.targetlist = tlist;
    outerPlan(batch) = input;
    batch->custom_scan_tlist = add_to_flat_tlist(copyObject(input->targetlist), calls);
    batch->custom_private = list_make2(lsecond(path->custom_private), taken_apart);
    batch->methods = &bpn_batch_scan_methods;
    return &batch->scan.plan;
}
