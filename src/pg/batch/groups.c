/* Groups the calls of a batch node, evaluates their arguments, and hands them their outputs. */
#include "pg/batch/groups.h"

#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "nodes/makefuncs.h"
#include "utils/builtins.h"
#include "utils/typcache.h"

#include "pg/batch/batch.h"
#include "pg/predict/predict.h"

/* A feature's argument: a column of the input, or else an expression. */
typedef struct BpnArgument {
    int column;
    ExprState *expression;
} BpnArgument;

bool bpn_group_is_wanted(const BpnCallGroup *group)
{
    ListCell *cell;

    foreach (cell, group->guards)
        if (ExecQual(lfirst(cell), group->current->context))
            return true;
    return !group->guards;
}

void bpn_open_group(BpnCallGroup *group)
{
    ExprContext *context = group->current->context;
    NullableDatum *arguments = group->fcinfo->args;

    arguments[0].value = ExecEvalExpr(group->model, context, &arguments[0].isnull);
    group->loaded = bpn_call_model(group->fcinfo, group->fcinfo->nargs);
    if (group->layer_argument) {
        arguments[1].value = ExecEvalExpr(group->layer_argument, context, &arguments[1].isnull);
        group->layer = bpn_call_layer(group->fcinfo, group->loaded);
    }
}

static void evaluate_arguments(BpnCallGroup *group)
{
    ExprContext *context = group->current->context;
    TupleTableSlot *input = context->ecxt_scantuple;
    const Datum *columns = input->tts_values;
    const bool *nulls = input->tts_isnull;
    const BpnArgument *argument = group->arguments;
    NullableDatum *end = group->values + group->argument_count;

    slot_getsomeattrs(input, group->last_column);
    for (NullableDatum *value = group->values; value < end; value++, argument++) {
        if (argument->expression) {
            value->value = ExecEvalExpr(argument->expression, context, &value->isnull);
        } else {
            value->value = columns[argument->column];
            value->isnull = nulls[argument->column];
        }
    }
}

const double *bpn_read_group(BpnCallGroup *group)
{
    evaluate_arguments(group);
    return bpn_read_features(group->features, group->loaded, group->values);
}

static bool runs_alike(const BpnCallGroup *a, const BpnCallGroup *b)
{
    return !a->guards && !b->guards && a->loaded == b->loaded && a->row_type == b->row_type &&
           equal(list_copy_tail(a->identity, 1), list_copy_tail(b->identity, 1));
}

void bpn_start_ring(BpnCallGroup *group, List *groups, Size bytes, int most_rows,
                    MemoryContext context)
{
    ListCell *cell;

    bpn_open_group(group);
    foreach (cell, groups) {
        const BpnCallGroup *other = lfirst(cell);

        group->borrows_ring = other->ring && runs_alike(other, group);
        if (group->borrows_ring) {
            group->ring = other->ring;
            return;
        }
    }
    MemoryContext before = MemoryContextSwitchTo(context);
    const char *name =
        bpn_call_is_by_name(group->fcinfo) ? TextDatumGetCString(group->fcinfo->args[0].value) : "";

    group->ring = bpn_create_ring(group->loaded, group->layer, name, bytes, most_rows,
                                  &group->current->usage);
    MemoryContextSwitchTo(before);
}

/* For a row that was not read ahead, this and the next do just what the function would. */
static BpnLoadedModel *model_for_call(BpnBatchedCall *call)
{
    BpnCallGroup *group = (BpnCallGroup *)call;

    if (group->current->block >= 0)
        return group->loaded;
    if (group->tentative)
        return NULL;
    evaluate_arguments(group);
    if (!group->ring)
        bpn_open_group(group);
    return group->loaded;
}

static const void *outputs_for_call(BpnBatchedCall *call)
{
    BpnCallGroup *group = (BpnCallGroup *)call;
    BpnCurrentRow *current = group->current;
    const double *raw;

    if (current->block >= 0) {
        const void *ready = bpn_ready_outputs(group->ring, current->block, current->row);

        if (ready)
            return ready;
        raw = bpn_raw_row(group->ring, current->block, current->row);
    } else {
        raw = bpn_read_features(group->features, group->loaded, group->values);
    }
    if (!raw)
        return NULL;
    current->usage.backend_rows += group->counted != current->serial && !group->borrows_ring;
    group->counted = current->serial;
    return group->tentative ? NULL : bpn_run_to_layer(group->loaded, raw, group->layer);
}

static void plan_arguments(BpnCallGroup *group, PlanState *node, List *features)
{
    int count = group->argument_count = list_length(features);

    group->arguments = palloc0(count * sizeof(BpnArgument));
    group->values = palloc0(count * sizeof(NullableDatum));
    for (int a = 0; a < count; a++) {
        Expr *argument = list_nth(features, a);

        if (IsA(argument, Var)) {
            group->arguments[a].column = ((Var *)argument)->varattno - 1;
            group->last_column = Max(group->last_column, ((Var *)argument)->varattno);
        } else {
            group->arguments[a].expression = ExecInitExpr(argument, node);
        }
    }
}

static BpnCallGroup *create_group(PlanState *node, FuncExpr *function, List *inputs, Oid row_type)
{
    BpnCallGroup *group = palloc0(sizeof(BpnCallGroup));
    FmgrInfo *flinfo = palloc(sizeof(FmgrInfo));

    group->call = (BpnBatchedCall){model_for_call, outputs_for_call};
    group->identity = list_copy_tail(inputs, BPN_CALL_MODEL);
    group->row_type = row_type;
    group->model = ExecInitExpr(list_nth(inputs, BPN_CALL_MODEL), node);
    group->layer_argument = ExecInitExpr(list_nth(inputs, BPN_CALL_LAYER), node);
    group->layer = BPN_MEAN_OUTPUT;
    fmgr_info(function->funcid, flinfo);
    fmgr_info_set_expr((Node *)function, flinfo);
    group->fcinfo = palloc0(SizeForFunctionCallInfo(2));
    InitFunctionCallInfoData(*group->fcinfo, flinfo, 2, InvalidOid, NULL, NULL);
    plan_arguments(group, node, list_copy_tail(inputs, BPN_CALL_FEATURES));
    group->features =
        OidIsValid(row_type)
            ? bpn_plan_columns(lookup_rowtype_tupdesc_copy(row_type, -1), CurrentMemoryContext)
            : bpn_plan_features(flinfo, bpn_prediction_signature(function->funcid)->first_feature,
                                group->argument_count, CurrentMemoryContext);
    return group;
}

static BpnCallGroup *find_group(List *groups, List *inputs, Oid row_type)
{
    List *identity = list_copy_tail(inputs, BPN_CALL_MODEL);
    ListCell *cell;

    foreach (cell, groups) {
        BpnCallGroup *group = lfirst(cell);

        if (group->row_type == row_type && equal(group->identity, identity))
            return group;
    }
    return NULL;
}

/* The same function, with the group in place of its model, and no features. */
static FuncExpr *call_with_group(const FuncExpr *function, BpnCallGroup *group)
{
    FuncExpr *call = makeNode(FuncExpr);

    *call = *function;
    call->args = list_truncate(list_copy(function->args),
                               bpn_prediction_signature(function->funcid)->first_feature);
    linitial(call->args) = makeConst(INTERNALOID, -1, InvalidOid, sizeof(Datum),
                                     PointerGetDatum(&group->call), false, true);
    return call;
}

List *bpn_group_calls(CustomScanState *node, BpnCurrentRow *current, List **calls)
{
    CustomScan *plan = (CustomScan *)node->ss.ps.plan;
    int first_call = list_length(outerPlan(plan)->targetlist);
    List *groups = NIL;

    for (int c = 0; c < list_length(plan->custom_exprs); c++) {
        FuncExpr *function = castNode(
            FuncExpr, list_nth_node(TargetEntry, plan->custom_scan_tlist, first_call + c)->expr);
        List *inputs = list_nth(plan->custom_exprs, c);
        List *guard = list_nth(inputs, BPN_CALL_GUARD);
        Oid row_type = list_nth_oid(lsecond(plan->custom_private), c);
        BpnCallGroup *group = find_group(groups, inputs, row_type);
        bool always = !guard || (group && !group->guards);

        if (!group) {
            group = create_group(&node->ss.ps, function, inputs, row_type);
            group->current = current;
            group->tentative = bpn_private(plan, BPN_PRIVATE_TENTATIVE);
            groups = lappend(groups, group);
        }
        group->guards = always ? NIL : lappend(group->guards, ExecInitQual(guard, &node->ss.ps));
        *calls = lappend(*calls, call_with_group(function, group));
    }
    return groups;
}
