/* Checks that a query only reads, runs it, and finds its columns by the names that users write. */
#include "pg/scan/query.h"

#include "access/xact.h"
#include "catalog/pg_proc.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "tcop/tcopprot.h"
#include "utils/guc_tables.h"
#include "utils/plancache.h"
#include "utils/varlena.h"

#include "pg/scan/parallel.h"

static bool locks_rows(Node *node, void *context)
{
    if (node && IsA(node, Query))
        return ((Query *)node)->rowMarks || query_tree_walker((Query *)node, locks_rows, NULL, 0);
    return expression_tree_walker(node, locks_rows, NULL);
}

static void hint_at_table(void *sql)
{
    List *names;

    if (geterrcode() == ERRCODE_SYNTAX_ERROR && SplitIdentifierString(pstrdup(sql), '.', &names))
        errhint("A query is needed, not a name. For all of a table's rows, write 'TABLE %s'.",
                (const char *)sql);
}

static SPIPlanPtr parse_query(const char *sql)
{
    ErrorContextCallback context = {error_context_stack, hint_at_table, (void *)sql};

    error_context_stack = &context;
    SPIPlanPtr plan = SPI_prepare_cursor(sql, 0, NULL, CURSOR_OPT_PARALLEL_OK);

    error_context_stack = context.previous;
    return plan;
}

BpnQuery bpn_prepare_query(const char *sql, const char *role)
{
    BpnQuery query = {role, sql, parse_query(sql), NULL, NIL, bpn_session_extra_money_decimals()};
    List *sources = SPI_plan_get_plan_sources(query.plan);
    CachedPlanSource *source = list_length(sources) == 1 ? linitial(sources) : NULL;
    Query *parsed =
        source && list_length(source->query_list) == 1 ? linitial(source->query_list) : NULL;

    if (!parsed || parsed->commandType != CMD_SELECT || parsed->hasModifyingCTE ||
        locks_rows((Node *)parsed, NULL))
        BPN_ERROR(ERRCODE_INVALID_PARAMETER_VALUE,
                  "Give one SELECT, TABLE, VALUES or WITH that neither changes nor locks rows.",
                  "%s must be one read-only SELECT", role);
    query.columns = CreateTupleDescCopy(source->resultDesc);
    query.target_list = copyObject(parsed->targetList);
    return query;
}

/* Where the value that RESET transaction_read_only gives is kept. 16 forbids that RESET. */
static bool *read_only_default(void)
{
    static bool unused;

#if PG_VERSION_NUM < 160000
    for (int v = 0; v < GetNumConfigOptions(); v++) {
        struct config_bool *setting = (struct config_bool *)get_guc_variables()[v];

        if (setting->gen.vartype == PGC_BOOL && setting->variable == &XactReadOnly)
            return &setting->reset_val;
    }
#endif
    return &unused;
}

static void name_statement(void *sql)
{
    errcontext("SQL statement \"%s\"", (const char *)sql);
}

/* Workers serve one pass at a time, and only a volatile function could give the next other rows. */
static bool can_run_in_pieces(Query *parsed, const BpnPass *pass)
{
    return max_parallel_hazard(parsed) == PROPARALLEL_SAFE &&
           !(pass->next && contain_volatile_functions((Node *)parsed));
}

static void run_passes(BpnPieceRun run)
{
    while (run.pass) {
        BpnPass *later = run.pieces->workers > 1 ? run.pass->next : NULL;
        BpnPieceRun own = run;

        own.pieces = memcpy(palloc(run.pieces->size), run.pieces, run.pieces->size);
        if (later)
            own.pass->next = NULL;
        bpn_run_in_parallel(own);
        run.pass = later;
    }
}

/* A Gather would mix the rows' order, so this divides the serial plan. False if it cannot. */
static bool run_in_pieces(const BpnQuery *query, BpnPass *pass)
{
    CachedPlan *cached = SPI_plan_get_cached_plan(query->plan);
    CachedPlanSource *source = linitial(SPI_plan_get_plan_sources(query->plan));
    Query *parsed = linitial(source->query_list);
    BpnPieceRun run = {
        .plan = linitial(cached->stmt_list), .sql = source->query_string, .pass = pass};
    ErrorContextCallback context = {error_context_stack, name_statement, (void *)run.sql};

    error_context_stack = &context;
    if (can_run_in_pieces(parsed, pass)) {
        if (run.plan->parallelModeNeeded)
            run.plan = pg_plan_query(copyObject(parsed), run.sql, 0, NULL);
        run.pieces = bpn_divide_plan(run.plan);
    }
    if (run.pieces)
        run_passes(run);
    error_context_stack = context.previous;
    ReleaseCachedPlan(cached, NULL);
    return run.pieces != NULL;
}

void bpn_run_query(const BpnQuery *query, BpnPass *pass)
{
    SPIExecuteOptions options = {.read_only = true, .dest = &pass->receiver};
    bool was_read_only = XactReadOnly;
    bool *volatile reset_value = read_only_default();
    bool old_reset_value = *reset_value;

    /* SPI's own flag does not reach the functions that the query calls. */
    XactReadOnly = *reset_value = true;
    PG_TRY();
    {
        if (!run_in_pieces(query, pass))
            SPI_execute_plan_extended(query->plan, &options);
    }
    PG_FINALLY();
    {
        XactReadOnly = was_read_only;
        *reset_value = old_reset_value;
    }
    PG_END_TRY();
}

void bpn_check_query_columns(const BpnQuery *query, TupleDesc columns)
{
    TupleDesc expected = query->columns;
    bool same = columns->natts == expected->natts;

    for (int a = 0; same && a < columns->natts; a++)
        same = TupleDescAttr(columns, a)->atttypid == TupleDescAttr(expected, a)->atttypid;
    if (!same)
        BPN_ERROR(ERRCODE_T_R_SERIALIZATION_FAILURE, "Try again.",
                  "the query's columns changed as it was planned");
}

int bpn_try_column(const BpnQuery *query, const char *written)
{
    int attribute = bpn_find_attribute(query->columns, written, query->role);
    List *identifiers;

    if (attribute < 0 && SplitIdentifierString(pstrdup(written), ',', &identifiers) &&
        list_length(identifiers) == 1)
        attribute = bpn_find_attribute(query->columns, linitial(identifiers), query->role);
    return attribute;
}

int bpn_require_column(const BpnQuery *query, const char *written, const char *purpose)
{
    int attribute = bpn_try_column(query, written);

    if (attribute >= 0)
        return attribute;

    const char **names = palloc(query->columns->natts * sizeof(char *));

    for (int a = 0; a < query->columns->natts; a++)
        names[a] = bpn_column_name(query, a);

    const char *nearest = bpn_nearest(written, names, query->columns->natts);

    BPN_ERROR(
        ERRCODE_UNDEFINED_COLUMN,
        nearest ? psprintf("Add it to the select list. The nearest name there is \"%s\".", nearest)
                : "Add it to the select list.",
        "%s has no column \"%s\" for %s", query->role, written, purpose);
}
