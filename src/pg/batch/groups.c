/* Groups the calls of a batch node, evaluates their arguments, and fills in their answers. */
#include "pg/batch/groups.h"

#include "executor/executor.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/builtins.h"
#include "utils/typcache.h"

#include "pg/batch/batch.h"
#include "pg/predict/call_site.h"
#include "pg/predict/predict.h"

typedef struct Call {
    BpnAnswer answer;
    int column; /* of the scan tuple */
    ExprState *class_argument;
    int class;
} Call;

/* A feature's argument: a column of the input, or else an expression. */
typedef struct BpnArgument {
    int column;
    ExprState *expression;
} BpnArgument;

static BpnCallGroup *create_group(PlanState *node, FuncExpr *function, int first_feature,
                                  List *identity, Oid row_type)
{
    BpnCallGroup *group = palloc0(sizeof(BpnCallGroup));
    FmgrInfo *flinfo = palloc(sizeof(FmgrInfo));
    int count = list_length(identity) - 1;

    group->identity = identity;
    group->row_type = row_type;
    group->model = ExecInitExpr(linitial(identity), node);
    fmgr_info(function->funcid, flinfo);
    fmgr_info_set_expr((Node *)function, flinfo);
    group->fcinfo = palloc0(SizeForFunctionCallInfo(2));
    InitFunctionCallInfoData(*group->fcinfo, flinfo, 2, InvalidOid, NULL, NULL);

    group->features =
        OidIsValid(row_type)
            ? bpn_plan_columns(lookup_rowtype_tupdesc_copy(row_type, -1), CurrentMemoryContext)
            : bpn_plan_features(flinfo, first_feature, count, CurrentMemoryContext);
    group->argument_count = count;
    group->arguments = palloc0(count * sizeof(BpnArgument));
    group->values = palloc0(count * sizeof(NullableDatum));
    for (int a = 0; a < count; a++) {
        Expr *argument = list_nth(identity, a + 1);

        if (IsA(argument, Var)) {
            group->arguments[a].column = ((Var *)argument)->varattno - 1;
            group->last_column = Max(group->last_column, ((Var *)argument)->varattno);
        } else {
            group->arguments[a].expression = ExecInitExpr(argument, node);
        }
    }
    return group;
}

static BpnCallGroup *find_group(List *groups, List *identity, Oid row_type)
{
    ListCell *cell;

    foreach (cell, groups) {
        BpnCallGroup *group = lfirst(cell);

        if (group->row_type == row_type && equal(group->identity, identity))
            return group;
    }
    return NULL;
}

/* The function is never called, but preparing a call is how the executor checks for EXECUTE. */
static void check_privilege(const FuncExpr *function)
{
    ExecInitExpr((Expr *)makeFuncExpr(function->funcid, function->funcresulttype, NIL, InvalidOid,
                                      InvalidOid, COERCE_EXPLICIT_CALL),
                 NULL);
}

List *bpn_group_calls(CustomScanState *node)
{
    CustomScan *plan = (CustomScan *)node->ss.ps.plan;
    List *taken_apart = list_nth(plan->custom_private, BPN_PRIVATE_TAKEN_APART);
    int count = list_length(plan->custom_exprs);
    List *groups = NIL;

    /* The arguments are evaluated on the input's slots, which are not of the node's own kind. */
    node->ss.ps.scanopsfixed = false;
    for (int c = 0; c < count; c++) {
        Call *call = palloc0(sizeof(Call));

        call->column = list_length(plan->custom_scan_tlist) - count + c;

        FuncExpr *function = castNode(
            FuncExpr, list_nth_node(TargetEntry, plan->custom_scan_tlist, call->column)->expr);
        List *arguments = list_nth(plan->custom_exprs, c);

        check_privilege(function);
        if (!bpn_is_prediction(function->funcid, &call->answer))
            elog(ERROR, "function %u does not predict", function->funcid);

        int first_feature = bpn_first_feature(call->answer);
        List *identity = lcons(linitial(arguments), list_copy_tail(arguments, first_feature));
        Oid row_type =
            list_member_int(taken_apart, c) ? exprType(llast(function->args)) : InvalidOid;
        BpnCallGroup *group = find_group(groups, identity, row_type);

        if (!group) {
            group = create_group(&node->ss.ps, function, first_feature, identity, row_type);
            groups = lappend(groups, group);
        }
        if (call->answer == BPN_ANSWER_PROBABILITY)
            call->class_argument = ExecInitExpr(lsecond(arguments), &node->ss.ps);
        group->calls = lappend(group->calls, call);
    }
    return groups;
}

void bpn_open_group(BpnCallGroup *group, ExprContext *context)
{
    NullableDatum *arguments = group->fcinfo->args;
    ListCell *cell;

    arguments[0].value = ExecEvalExpr(group->model, context, &arguments[0].isnull);
    group->loaded = bpn_call_model(group->fcinfo, group->fcinfo->nargs);
    foreach (cell, group->calls) {
        Call *call = lfirst(cell);

        if (call->class_argument)
            arguments[1].value = ExecEvalExpr(call->class_argument, context, &arguments[1].isnull);
        call->class = bpn_check_call(group->fcinfo, call->answer, group->loaded);
    }
}

static bool runs_alike(const BpnCallGroup *a, const BpnCallGroup *b)
{
    return a->loaded == b->loaded && a->row_type == b->row_type &&
           equal(list_copy_tail(a->identity, 1), list_copy_tail(b->identity, 1));
}

List *bpn_merge_groups(List *groups)
{
    List *merged = NIL;
    ListCell *cell;

    foreach (cell, groups) {
        const BpnCallGroup *group = lfirst(cell);
        int m = 0;

        while (m < list_length(merged) && !runs_alike(list_nth(merged, m), group))
            m++;
        if (m == list_length(merged)) {
            merged = lappend(merged, memcpy(palloc(sizeof *group), group, sizeof *group));
        } else {
            BpnCallGroup *first = list_nth(merged, m);

            first->calls = list_concat_copy(first->calls, group->calls);
        }
    }
    return merged;
}

char *bpn_group_name(const BpnCallGroup *group)
{
    return bpn_call_is_by_name(group->fcinfo) ? TextDatumGetCString(group->fcinfo->args[0].value)
                                              : "";
}

const double *bpn_read_group(BpnCallGroup *group, ExprContext *context)
{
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
    return bpn_read_features(group->features, group->loaded, group->values);
}

void bpn_answer_group(const BpnCallGroup *group, const double *outputs, TupleTableSlot *slot)
{
    ListCell *cell;

    foreach (cell, group->calls) {
        const Call *call = lfirst(cell);

        slot->tts_isnull[call->column] = !outputs;
        slot->tts_values[call->column] =
            outputs ? bpn_answer(call->answer, group->loaded, outputs, call->class) : 0;
    }
}
