/* The options that a forecast shares with bpn_train are read by its parser, and the rest here. */
#include "pg/forecast/arguments.h"

#include "utils/builtins.h"
#include "utils/formatting.h"
#include "utils/timestamp.h"
#include "utils/varlena.h"

#include "pg/settings.h"
#include "pg/train/options.h"

#define USUAL_COVERAGE 0.8

static const char *const option_keys[] = {"step",   "absent", "coverage",   "seed",
                                          "effort", "device", "max_seconds"};

__attribute__((noreturn)) static void refuse_value(const char *key, JsonbValue *value,
                                                   const char *hint)
{
    const char *quote = value->type == jbvString ? "\"" : "";

    BPN_ERROR(ERRCODE_INVALID_PARAMETER_VALUE, hint, "option \"%s\" cannot take %s%s%s", key, quote,
              bpn_json_text(value), quote);
}

#define STEP_HINT "Give a positive interval in one unit, such as \"15 minutes\" or \"1 month\"."

static void name_step(void *argument)
{
    errcontext("reading option \"step\"");
    errhint(STEP_HINT);
}

static Interval *parse_step(JsonbValue *value)
{
    ErrorContextCallback context = {error_context_stack, name_step, NULL};

    /* An interval would take a bare number for seconds. */
    if (value->type != jbvString || !isnan(bpn_option_number(value)))
        refuse_value("step", value, STEP_HINT);
    error_context_stack = &context;

    Interval *step =
        DatumGetIntervalP(DirectFunctionCall3(interval_in, CStringGetDatum(bpn_json_text(value)),
                                              ObjectIdGetDatum(InvalidOid), Int32GetDatum(-1)));

    error_context_stack = context.previous;
    if (step->month < 0 || step->day < 0 || step->time < 0 ||
        (step->month > 0) + (step->day > 0) + (step->time > 0) != 1)
        refuse_value("step", value, STEP_HINT);
    return step;
}

/* Returns false for an option that is not a forecast's own. */
static bool take_option(BpnForecastCall *call, const char *key, JsonbValue *value)
{
    if (strcmp(key, "step") == 0) {
        call->step = bpn_is_word(value, "auto") ? NULL : parse_step(value);
    } else if (strcmp(key, "absent") == 0) {
        call->request.absent_is_zero = bpn_is_word(value, "zero");
        if (!call->request.absent_is_zero && !bpn_is_word(value, "unknown"))
            refuse_value(key, value, "Give one of \"unknown\", \"zero\".");
    } else if (strcmp(key, "coverage") == 0) {
        call->request.coverage = bpn_option_number(value);
        if (!(call->request.coverage > 0 && call->request.coverage < 1))
            refuse_value(key, value, "Give a share above 0 and below 1, such as 0.95.");
    } else {
        return false;
    }
    return true;
}

static void check_key(const char *key)
{
    for (size_t k = 0; k < lengthof(option_keys); k++)
        if (strcmp(key, option_keys[k]) == 0)
            return;

    const char *nearest = bpn_nearest(key, option_keys, lengthof(option_keys));

    BPN_ERROR(ERRCODE_INVALID_PARAMETER_VALUE,
              nearest ? psprintf("Did you mean \"%s\"?", nearest)
                      : "Leave it out. A forecast takes step, absent, coverage, seed, effort, "
                        "device and max_seconds.",
              "a forecast has no option \"%s\"", key);
}

static void read_options(BpnForecastCall *call, Jsonb *options)
{
    JsonbValue *object = options ? bpn_fold_options(options) : NULL;
    List *keys = object ? bpn_json_keys(object) : NIL;
    BpnJson shared = {0};
    ListCell *key;

    bpn_json_begin_object(&shared, NULL);
    foreach (key, keys) {
        JsonbValue *value = bpn_json_member(object, lfirst(key));

        check_key(lfirst(key));
        if (value->type != jbvNull && !take_option(call, lfirst(key), value))
            bpn_json_value(&shared, lfirst(key), value);
    }

    BpnGivenOptions given = bpn_parse_options(bpn_json_finish(&shared));

    call->request.options = *given.candidates;
    if (given.json[BPN_OPT_DEVICE])
        call->settings.device = given.candidates->device;
}

/* `roles` has what each column has been taken for, or NULL. */
static BpnForecastColumn *take_column(const BpnQuery *query, const char **roles, int attribute,
                                      const char *role)
{
    BpnForecastColumn *column = palloc(sizeof(BpnForecastColumn));
    const char *name = bpn_column_name(query, attribute);

    if (roles[attribute])
        BPN_ERROR(ERRCODE_INVALID_PARAMETER_VALUE,
                  "Name other columns. Unless it is named, the target is the last one.",
                  "column \"%s\" cannot be both %s and %s", name, roles[attribute], role);
    roles[attribute] = role;
    *column = (BpnForecastColumn){
        attribute, bpn_model_reader(TupleDescAttr(query->columns, attribute)->atttypid, name,
                                    query->extra_money_decimals)};
    return column;
}

/* One name as it is, or a list of them as SQL would read it. */
static List *series_attributes(const BpnQuery *query, const char *written)
{
    List *attributes = NIL;
    List *names;
    ListCell *name;

    if (bpn_try_column(query, written) >= 0 ||
        !SplitIdentifierString(pstrdup(written), ',', &names))
        names = list_make1(pstrdup(written));
    foreach (name, names)
        attributes = list_append_unique_int(
            attributes, bpn_require_column(query, lfirst(name), "argument \"series\""));
    return attributes;
}

static int only_time_column(const BpnQuery *query, const char **roles)
{
    int found = -1;

    for (int a = 0; a < query->columns->natts; a++) {
        BpnReader reader = bpn_reader(TupleDescAttr(query->columns, a)->atttypid, "");

        if (roles[a] || !bpn_type_is(reader.type, BPN_FAMILY_INSTANT))
            continue;
        if (found >= 0)
            BPN_ERROR(ERRCODE_AMBIGUOUS_COLUMN, "Name one with time_column => '...'.",
                      "columns \"%s\" and \"%s\" could both be the time",
                      bpn_column_name(query, found), bpn_column_name(query, a));
        found = a;
    }
    if (found < 0)
        BPN_ERROR(ERRCODE_UNDEFINED_COLUMN,
                  "Add one to the select list, with a cast or make_date() if need be.",
                  "the query has no date or timestamp column for the time");
    return found;
}

static void check_types(const BpnForecastCall *call)
{
    ListCell *cell;

    if (!bpn_type_is(call->time.reader.type, BPN_FAMILY_INSTANT))
        BPN_ERROR(ERRCODE_DATATYPE_MISMATCH,
                  "Make it a date or a timestamp, with a cast or make_date().",
                  "time column \"%s\" is of type %s", call->time.reader.column,
                  format_type_be(call->time.reader.base));
    if (!bpn_type_is(call->target.reader.type, BPN_FAMILY_NUMBER))
        BPN_ERROR(ERRCODE_DATATYPE_MISMATCH,
                  "Cast it to a number, or name another column with target => '...'.",
                  "target \"%s\" is of type %s", call->target.reader.column,
                  format_type_be(call->target.reader.base));
    foreach (cell, call->features) {
        const BpnReader *reader = &((BpnForecastColumn *)lfirst(cell))->reader;

        if (bpn_type_traits[reader->type].has_parts)
            BPN_ERROR(ERRCODE_DATATYPE_MISMATCH,
                      "Select its parts as columns, cast it to text, or leave it out.",
                      "column \"%s\" is of type %s, which a forecast cannot use as a feature",
                      reader->column, format_type_be(reader->base));
    }
    if (list_length(call->features) > BPN_MOST_KNOWN_FEATURES)
        BPN_ERROR(ERRCODE_TOO_MANY_COLUMNS, "Select fewer columns.",
                  "the query has %d features, and a forecast's limit is %d",
                  list_length(call->features), BPN_MOST_KNOWN_FEATURES);
}

static void read_columns(BpnForecastCall *call, const char *time, const char *target,
                         const char *series)
{
    const BpnQuery *query = &call->query;
    int count = query->columns->natts;
    const char **roles = palloc0(count * sizeof(char *));
    List *keys = series ? series_attributes(query, series) : NIL;
    ListCell *key;

    foreach (key, keys)
        call->keys =
            lappend(call->keys, take_column(query, roles, lfirst_int(key), "in the series"));
    call->time = *take_column(query, roles,
                              time ? bpn_require_column(query, time, "argument \"time_column\"")
                                   : only_time_column(query, roles),
                              "the time");
    call->target = *take_column(
        query, roles, target ? bpn_require_column(query, target, "the target") : count - 1,
        "the target");
    for (int a = 0; a < count; a++)
        if (!roles[a])
            call->features = lappend(call->features, take_column(query, roles, a, "a feature"));
    check_types(call);
}

static char *optional_text(FunctionCallInfo fcinfo, int argument)
{
    return PG_ARGISNULL(argument) ? NULL : TextDatumGetCString(PG_GETARG_DATUM(argument));
}

BpnForecastCall bpn_read_forecast_arguments(FunctionCallInfo fcinfo)
{
    char *sql = bpn_text_argument(fcinfo, 0, "query");
    int32 horizon = DatumGetInt32(bpn_argument(fcinfo, 1, "horizon"));
    BpnForecastCall call = {.settings = bpn_current_settings(),
                            .request = {.horizon = horizon, .coverage = USUAL_COVERAGE}};

    if (horizon < 1 || horizon > BPN_MOST_HORIZON)
        BPN_ERROR(ERRCODE_INVALID_PARAMETER_VALUE,
                  psprintf("Give a number of steps from 1 to %d.", BPN_MOST_HORIZON),
                  "horizon cannot be %d", horizon);
    read_options(&call, PG_ARGISNULL(5) ? NULL : PG_GETARG_JSONB_P(5));
    call.query = bpn_prepare_query(sql, "the query");
    read_columns(&call, optional_text(fcinfo, 2), optional_text(fcinfo, 3),
                 optional_text(fcinfo, 4));
    return call;
}
