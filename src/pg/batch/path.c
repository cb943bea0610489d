/*
 * Puts the batch node into the planner's finished paths. It changes no cost, so a query keeps the
 * plan, and the order of rows, that it has without batching.
 *
 * The node reads ahead, which shows if a row that nobody asks for fails or has a side effect. So it
 * goes only where every row will be read, and into no statement that calls a volatile function.
 */
#include "pg/batch/batch.h"

#include "foreign/fdwapi.h"
#include "miscadmin.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "optimizer/planmain.h"
#include "optimizer/planner.h"
#include "optimizer/tlist.h"

#include "pg/settings.h"

#define MANY_ROWS 1000
#define MOST_MERGED 8 /* a Merge Append's inputs all hold their blocks at once */

/* How many of a path's rows are read. */
typedef enum Demand {
    DEMAND_SOME,
    DEMAND_AS_CLIENT, /* all, unless the client fetches a few at a time */
    DEMAND_ALL,
    DEMAND_AS_PARENT
} Demand;

/* A kind of path that the search passes through. */
typedef struct Passage {
    NodeTag tag;
    Demand demand;
    Size size;
    Size child; /* the offset of its subpath, or of its list of them */
} Passage;

#define PASSAGE(type, child, demand)                                                               \
    {                                                                                              \
        T_##type, demand, sizeof(type), offsetof(type, child)                                      \
    }

static const Passage passages[] = {
    PASSAGE(AggPath, subpath, DEMAND_AS_PARENT),
    PASSAGE(AppendPath, subpaths, DEMAND_AS_PARENT),
    PASSAGE(GatherMergePath, subpath, DEMAND_AS_PARENT),
    PASSAGE(GatherPath, subpath, DEMAND_AS_PARENT),
    PASSAGE(GroupPath, subpath, DEMAND_AS_PARENT),
    PASSAGE(GroupingSetsPath, subpath, DEMAND_AS_PARENT),
    PASSAGE(IncrementalSortPath, spath.subpath, DEMAND_AS_PARENT),
    PASSAGE(LimitPath, subpath, DEMAND_SOME),
    PASSAGE(MergeAppendPath, subpaths, DEMAND_AS_PARENT),
    PASSAGE(ModifyTablePath, subpath, DEMAND_AS_PARENT),
    PASSAGE(ProjectSetPath, subpath, DEMAND_AS_PARENT),
    PASSAGE(ProjectionPath, subpath, DEMAND_AS_PARENT),
    PASSAGE(SortPath, subpath, DEMAND_ALL),
    PASSAGE(SubqueryScanPath, subpath, DEMAND_AS_PARENT),
    PASSAGE(UpperUniquePath, subpath, DEMAND_AS_PARENT),
    PASSAGE(WindowAggPath, subpath, DEMAND_SOME),
};

static const CustomPathMethods methods = {.CustomName = BPN_BATCH_NAME,
                                          .PlanCustomPath = bpn_plan_batch};

static create_upper_paths_hook_type next_hook;

static Path *add_batching(Path *path, Demand demand);

/* postgres_fdw's shards are scanned side by side only if nothing comes between them and Append. */
static bool runs_asynchronously(Path *path)
{
    if (IsA(path, SubqueryScanPath))
        return runs_asynchronously(((SubqueryScanPath *)path)->subpath);
    if (IsA(path, ProjectionPath))
        return runs_asynchronously(((ProjectionPath *)path)->subpath);

    FdwRoutine *wrapper = path->parent->fdwroutine;

    return IsA(path, ForeignPath) && wrapper->IsForeignPathAsyncCapable &&
           wrapper->IsForeignPathAsyncCapable((ForeignPath *)path);
}

static bool is_worth_batching(Path *input, Demand demand)
{
    return demand != DEMAND_SOME && input->rows >= MANY_ROWS && !input->param_info;
}

/* A path like `model` that makes `target` from `input`, or NULL if that predicts nothing. */
static Path *create_batch_path(const Path *model, PathTarget *target, Path *input, Demand demand)
{
    List *calls = bpn_find_calls(target->exprs, input->pathtarget, false);

    /* The node repeats its input's expressions, and EXPLAIN fails on a window function there. */
    if (!calls || contain_window_function((Node *)input->pathtarget->exprs))
        return NULL;

    CustomPath *batch = palloc0(sizeof(CustomPath));

    batch->path = *model;
    batch->path.type = T_CustomPath;
    batch->path.pathtype = T_CustomScan;
    batch->path.pathtarget = target;
    batch->path.parallel_aware = false;
    batch->custom_paths = list_make1(add_batching(input, demand));
    batch->custom_private = list_make2(calls, makeInteger(demand == DEMAND_ALL));
    batch->methods = &methods;
    return &batch->path;
}

/* Not by equal(): since PostgreSQL 18, a Var above grouping sets is marked as nullable by them. */
static bool has_column(List *vars, const Var *column)
{
    ListCell *cell;

    foreach (cell, vars) {
        const Var *var = lfirst_node(Var, cell);

        if (var->varno == column->varno && var->varattno == column->varattno)
            return true;
    }
    return false;
}

/* Since PostgreSQL 16, the input may have been sorted for an aggregate's ORDER BY or DISTINCT. */
static bool are_all_sort_keys(List *calls, const Path *input)
{
    List *keys = NIL;
    ListCell *key;
    ListCell *member;

    foreach (key, input->pathkeys)
        foreach (member, lfirst_node(PathKey, key)->pk_eclass->ec_members)
            keys = lappend(keys, lfirst_node(EquivalenceMember, member)->em_expr);
    return !list_difference(calls, keys);
}

/* A new input for an aggregate, with its calls in place of the columns that only they read. */
static Path *batch_for_aggregate(const Path *aggregate, List *having, Path *input, Demand demand)
{
    const PathTarget *columns = input->pathtarget;

    if (!is_worth_batching(input, demand))
        return NULL;

    List *expressions = list_concat_copy(aggregate->pathtarget->exprs, having);
    /*
     * An equal call outside the aggregates would be pointed at the new column too. There is no row
     * to read it from if the input is empty, and ROLLUP would not set its features to NULL.
     */
    List *calls =
        bpn_ungrouped_calls(bpn_find_calls(expressions, columns, true), expressions, columns);

    if (!calls || are_all_sort_keys(calls, input))
        return NULL;

    List *vars = bpn_vars_outside(expressions, calls);
    PathTarget *target = create_empty_pathtarget();

    for (int c = 0; c < list_length(columns->exprs); c++) {
        Expr *column = list_nth(columns->exprs, c);
        Index group = get_pathtarget_sortgroupref(columns, c);

        if (group || !IsA(column, Var) || has_column(vars, (Var *)column))
            add_column_to_pathtarget(target, column, group);
    }
    add_new_columns_to_pathtarget(target, calls);
    target->width = columns->width;
    return create_batch_path(
        input, target, IsA(input, ProjectionPath) ? ((ProjectionPath *)input)->subpath : input,
        demand);
}

static List *add_batching_to_each(List *paths, Demand demand, bool appended)
{
    List *result = paths;
    ListCell *cell;

    foreach (cell, paths) {
        Path *path = lfirst(cell);

        if (!appended || !runs_asynchronously(path))
            path = add_batching(path, demand);
        if (path != lfirst(cell) && result == paths)
            result = list_copy(paths);
        lfirst(list_nth_cell(result, foreach_current_index(cell))) = path;
    }
    return result;
}

static void *add_batching_below(Path *path, void *child, Demand demand)
{
    Path *batch = NULL;

    if (IsA(path, MergeAppendPath) && list_length(child) > MOST_MERGED)
        demand = DEMAND_SOME;
    if (!child || IsA(child, List))
        return add_batching_to_each(child, demand, IsA(path, AppendPath));
    if (IsA(path, SubqueryScanPath) && bpn_compares_predictions(path->parent->subroot->parse))
        return child;
    if (IsA(path, AggPath)) {
        const AggPath *aggregate = (AggPath *)path;

        demand = aggregate->aggstrategy == AGG_SORTED ? demand : DEMAND_ALL;
        if (!DO_AGGSPLIT_COMBINE(aggregate->aggsplit))
            batch = batch_for_aggregate(path, aggregate->qual, child, demand);
    } else if (IsA(path, GroupingSetsPath)) {
        batch = batch_for_aggregate(path, ((GroupingSetsPath *)path)->qual, child, demand);
    }
    return batch ? batch : add_batching(child, demand);
}

/* What a path computes its select list from, or NULL if that is not known. */
static Path *input_of_projection(Path *path)
{
    if (IsA(path, ProjectionPath))
        return ((ProjectionPath *)path)->subpath;
    /* In a branch of UNION ALL, the scan does the computing. */
    if (path->pathtype != T_SeqScan || path->pathtarget->cost.per_tuple == 0)
        return NULL;

    Path *scan = memcpy(palloc(sizeof(Path)), path, sizeof(Path));

    scan->pathtarget = create_empty_pathtarget();
    add_new_columns_to_pathtarget(scan->pathtarget, pull_var_clause((Node *)path->pathtarget->exprs,
                                                                    PVC_INCLUDE_PLACEHOLDERS));
    return scan;
}

/* Paths are shared among alternatives that may read them differently, so it changes only copies. */
static Path *add_batching(Path *path, Demand demand)
{
    Path *input = input_of_projection(path);

    check_stack_depth();
    if (input && is_worth_batching(input, demand)) {
        Path *batch = create_batch_path(path, path->pathtarget, input, demand);

        if (batch)
            return batch;
    }
    for (const Passage *passage = passages; passage < passages + lengthof(passages); passage++) {
        if (passage->tag != nodeTag(path))
            continue;

        void *child = *(void **)((char *)path + passage->child);
        void *changed = add_batching_below(
            path, child, passage->demand == DEMAND_AS_PARENT ? demand : passage->demand);

        if (changed != child) {
            path = memcpy(palloc(passage->size), path, passage->size);
            *(void **)((char *)path + passage->child) = changed;
        }
        break;
    }
    return path;
}

/* A cursor's plan is told by the share of rows that it expects to give, unless that is set to 1. */
static Demand demand_on_result(const PlannerInfo *root)
{
    return root->parent_root || root->tuple_fraction > 0 || cursor_tuple_fraction >= 1
               ? DEMAND_SOME
               : DEMAND_AS_CLIENT;
}

/* A subquery is planned on its own, and batches its sorts and aggregates for whatever is above. */
static bool is_compared(const PlannerInfo *root)
{
    return root && (bpn_compares_predictions(root->parse) || is_compared(root->parent_root));
}

static void batch_final_paths(PlannerInfo *root, UpperRelationKind stage, RelOptInfo *input,
                              RelOptInfo *output, void *extra)
{
    CmdType command = root->parse->commandType;

    if (next_hook)
        next_hook(root, stage, input, output, extra);
    /* A row that is locked or updated may be fetched again, and must then be predicted again. */
    if (stage != UPPERREL_FINAL || !bpn_enable_batch || root->rowMarks ||
        (command != CMD_SELECT && command != CMD_INSERT))
        return;

    List *paths = add_batching_to_each(output->pathlist, demand_on_result(root), false);

    if (paths != output->pathlist && !bpn_statement_is_volatile(root) && !is_compared(root))
        output->pathlist = paths;
}

void bpn_init_batch_paths(void)
{
    next_hook = create_upper_paths_hook;
    create_upper_paths_hook = batch_final_paths;
}
