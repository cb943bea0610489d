/*
 * Series, times and categories get their codes as they are met. Afterwards series and categories
 * are ranked by their values, so that the order of the rows has no effect on the forecasts.
 */
#include "pg/forecast/series_scan.h"

#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "utils/datum.h"
#include "utils/fmgroids.h"

#include "pg/forecast/series_pass.h"
#include "pg/json.h"

#define MOST_CATEGORIES 100000

typedef struct Receiver {
    BpnSeriesPass pass;
    BpnSeriesScan scan;
    MemoryContext context;

    BpnDictionary *series_codes;
    int32 series_capacity;
    uint32 last_code;
    BpnDictionary **categories; /* of each feature; NULL for a number */
} Receiver;

/* to_jsonb learns its argument's type from the expression that calls it. */
static JsonbValue *as_json(Oid type, Datum value)
{
    FmgrInfo function;

    fmgr_info(F_TO_JSONB, &function);
    fmgr_info_set_expr((Node *)makeFuncExpr(F_TO_JSONB, JSONBOID,
                                            list_make1(makeNullConst(type, -1, InvalidOid)),
                                            InvalidOid, InvalidOid, COERCE_EXPLICIT_CALL),
                       &function);
    return bpn_json_root(DatumGetJsonbP(FunctionCall1(&function, value)));
}

static Jsonb *name_series(const Receiver *receiver, char *values)
{
    BpnJson json = {0};
    ListCell *cell;

    bpn_json_begin_object(&json, NULL);
    foreach (cell, receiver->pass.call->keys) {
        const BpnForecastColumn *column = lfirst(cell);
        bool null;
        Datum value = datumRestore(&values, &null);

        if (null)
            bpn_json_string(&json, column->reader.column, NULL);
        else
            bpn_json_value(&json, column->reader.column, as_json(column->reader.base, value));
    }

    Jsonb *name = bpn_json_finish(&json);

    return memcpy(MemoryContextAlloc(receiver->context, VARSIZE(name)), name, VARSIZE(name));
}

static uint32 add_series(Receiver *receiver, BpnTalliedSeries *series)
{
    BpnForecastRequest *request = &receiver->pass.call->request;
    int32 code = request->series_count++;

    if (code >= BPN_MOST_FORECASTS / request->horizon)
        BPN_ERROR(ERRCODE_PROGRAM_LIMIT_EXCEEDED,
                  "Forecast fewer series in one call, or ask for a shorter horizon.",
                  "the query has more than %d series, the most for a horizon of %d", code,
                  request->horizon);
    if (code == receiver->series_capacity) {
        receiver->series_capacity *= 2;
        receiver->scan.series = repalloc_huge(receiver->scan.series,
                                              receiver->series_capacity * sizeof(BpnScannedSeries));
    }
    receiver->scan.series[code] = (BpnScannedSeries){
        .name = name_series(receiver, bpn_extra_bytes(&series->tallied)),
        .key = bpn_add_category(receiver->series_codes, bpn_tallied_key(&series->tallied), "")->key,
        .code = code,
        .rhythm = series->rhythm};
    return code;
}

/* Rows mostly come a series or a time at a time, and a look-up among many misses the cache. */
static uint32 find_series(Receiver *receiver, BpnTalliedSeries *series)
{
    BpnKey key = bpn_tallied_key(&series->tallied);
    uint32 end = Min(receiver->last_code + 2, (uint32)receiver->pass.call->request.series_count);

    for (uint32 code = receiver->last_code; code < end; code++)
        if (bpn_same_key(receiver->scan.series[code].key, key))
            return code;

    const BpnCategory *known =
        bpn_find_hashed_category(receiver->series_codes, key, series->tallied.hash);

    return known ? known->code : add_series(receiver, series);
}

static uint32 count_category(const BpnForecastColumn *column, BpnDictionary *categories,
                             const BpnTallied *value)
{
    BpnKey key = bpn_tallied_key(value);
    BpnCategory *category = bpn_find_hashed_category(categories, key, value->hash);

    if (!category && bpn_dictionary_size(categories) == MOST_CATEGORIES)
        BPN_ERROR(ERRCODE_PROGRAM_LIMIT_EXCEEDED,
                  "Leave it out, or name it in series => '...' if it tells the series apart.",
                  "feature \"%s\" has more than %d different values", column->reader.column,
                  MOST_CATEGORIES);
    category = category ? category : bpn_add_category(categories, key, key.bytes);
    category->count += value->count;
    return category->code;
}

static void give_codes(BpnPass *pass, BpnParcel *parcel)
{
    Receiver *receiver = (Receiver *)pass;
    BpnCalendar *calendar = &receiver->pass.calendar;
    BpnPackedTally *tally = parcel->tallies;
    ListCell *cell;

    for (BpnTalliedSeries *series = NULL; (series = bpn_next_tallied(tally, series));) {
        uint32 code = series->tallied.code = receiver->last_code = find_series(receiver, series);

        bpn_join_rhythms(calendar, &receiver->scan.series[code].rhythm, &series->rhythm);
    }
    tally = bpn_next_tally(tally);
    for (BpnTalliedTime *time = NULL; (time = bpn_next_tallied(tally, time));)
        time->tallied.code = bpn_time_code(calendar, time->time);
    foreach (cell, receiver->pass.call->features) {
        BpnDictionary *categories = receiver->categories[foreach_current_index(cell)];

        if (!categories)
            continue;
        tally = bpn_next_tally(tally);
        for (BpnTallied *value = NULL; (value = bpn_next_tallied(tally, value));)
            value->code = count_category(lfirst(cell), categories, value);
    }
}

static void check_columns(DestReceiver *self, int operation, TupleDesc columns)
{
    bpn_check_query_columns(&((Receiver *)self)->pass.call->query, columns);
}

static int compare_series(const void *a, const void *b)
{
    return compareJsonbContainers(&((const BpnScannedSeries *)a)->name->root,
                                  &((const BpnScannedSeries *)b)->name->root);
}

static void rank_series(BpnScannedSeries *series, BpnForecastRequest *request)
{
    qsort(series, request->series_count, sizeof(BpnScannedSeries), compare_series);
    request->ranks = palloc(request->series_count * sizeof(int32));
    for (int32 rank = 0; rank < request->series_count; rank++)
        request->ranks[series[rank].code] = rank;
}

static int compare_counts(const void *left, const void *right)
{
    const BpnCategory *a = *(BpnCategory *const *)left;
    const BpnCategory *b = *(BpnCategory *const *)right;

    return a->count == b->count ? strcmp(a->label, b->label) : a->count > b->count ? -1 : 1;
}

static BpnKnownFeature label_categories(const BpnDictionary *dictionary)
{
    int count = bpn_dictionary_size(dictionary);
    BpnCategory **categories = bpn_list_categories(dictionary, BPN_BY_CODE);
    BpnKnownFeature feature = {count, palloc(count * sizeof(int32))};

    qsort(categories, count, sizeof(BpnCategory *), compare_counts);
    bpn_sort_by_value(categories, Min(count, BPN_MOST_KNOWN_LABELS));
    for (int c = 0; c < count; c++)
        feature.labels[categories[c]->code] = Min(c, BPN_MOST_KNOWN_LABELS);
    return feature;
}

BpnSeriesScan bpn_scan_series(BpnForecastCall *call)
{
    BpnForecastRequest *request = &call->request;
    int32 features = request->feature_count = list_length(call->features);
    Receiver receiver = {.scan = {.file = {.file = bpn_create_temp_file()},
                                  .series = palloc(sizeof(BpnScannedSeries))},
                         .context = CurrentMemoryContext,
                         .series_codes = bpn_create_dictionary(0),
                         .series_capacity = 1,
                         .categories = palloc0(features * sizeof(BpnDictionary *))};
    ListCell *cell;

    foreach (cell, call->features)
        if (bpn_is_category(lfirst(cell)))
            receiver.categories[foreach_current_index(cell)] = bpn_create_dictionary(0);
    bpn_start_series_pass(&receiver.pass, call, &receiver.scan.file, give_codes);
    receiver.pass.base.receiver.rStartup = check_columns;
    bpn_run_query(&call->query, &receiver.pass.base);
    bpn_end_pass(&receiver.pass.base);
    receiver.scan.calendar = receiver.pass.calendar;
    if (!receiver.pass.has_target)
        BPN_ERROR(ERRCODE_DATA_EXCEPTION, "Select the past rows of the series.",
                  "the query returns no row with a value of target \"%s\"",
                  call->target.reader.column);
    request->rows = receiver.scan.file.rows;
    rank_series(receiver.scan.series, request);
    request->features = palloc0(features * sizeof(BpnKnownFeature));
    for (int f = 0; f < features; f++)
        if (receiver.categories[f])
            request->features[f] = label_categories(receiver.categories[f]);
    bpn_settle_step(&receiver.scan.calendar, call->step, request);
    return receiver.scan;
}
