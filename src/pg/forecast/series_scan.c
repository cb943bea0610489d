/*
 * Series, times and categories get their codes as they are met. Afterwards series and categories
 * are ranked by their values, so that the order of the rows has no effect on the forecasts.
 */
#include "pg/forecast/series_scan.h"

#include "catalog/pg_type.h"
#include "executor/tuptable.h"
#include "nodes/makefuncs.h"
#include "utils/fmgroids.h"
#include "utils/memutils.h"

#include "pg/json.h"
#include "pg/types/dictionary.h"

#define LARGEST_VALUE 1e100 /* so that sums of squares stay finite */
#define MOST_CATEGORIES 100000

typedef struct Receiver {
    BpnReceiver base;
    BpnForecastCall *call;
    BpnSeriesScan scan;
    MemoryContext context;
    MemoryContext row_context;
    bool has_target;

    BpnDictionary *series_codes;
    int32 series_capacity;
    StringInfoData key;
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

static Jsonb *name_series(const Receiver *receiver, const TupleTableSlot *slot)
{
    BpnJson json = {0};
    ListCell *cell;

    bpn_json_begin_object(&json, NULL);
    foreach (cell, receiver->call->keys) {
        const BpnForecastColumn *column = lfirst(cell);

        if (slot->tts_isnull[column->attribute])
            bpn_json_string(&json, column->reader.column, NULL);
        else
            bpn_json_value(&json, column->reader.column,
                           as_json(column->reader.base, slot->tts_values[column->attribute]));
    }

    Jsonb *name = bpn_json_finish(&json);

    return memcpy(MemoryContextAlloc(receiver->context, VARSIZE(name)), name, VARSIZE(name));
}

static uint32 add_series(Receiver *receiver, const TupleTableSlot *slot, BpnKey key)
{
    BpnForecastRequest *request = &receiver->call->request;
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
    receiver->scan.series[code] =
        (BpnScannedSeries){.name = name_series(receiver, slot),
                           .key = bpn_add_category(receiver->series_codes, key, "")->key,
                           .code = code};
    return code;
}

/* Rows mostly come a series or a time at a time, and a look-up among many series misses the cache.
 */
static uint32 find_series(Receiver *receiver, const TupleTableSlot *slot, BpnKey key)
{
    uint32 end = Min(receiver->last_code + 2, (uint32)receiver->call->request.series_count);

    for (uint32 code = receiver->last_code; code < end; code++) {
        BpnKey guess = receiver->scan.series[code].key;

        if (guess.length == key.length && memcmp(guess.bytes, key.bytes, key.length) == 0)
            return code;
    }

    const BpnCategory *series = bpn_find_category(receiver->series_codes, key);

    return series ? series->code : add_series(receiver, slot, key);
}

/* A key is the length and the bytes of each of its values. */
static uint32 series_of(Receiver *receiver, const TupleTableSlot *slot)
{
    StringInfo bytes = &receiver->key;
    ListCell *cell;

    resetStringInfo(bytes);
    foreach (cell, receiver->call->keys) {
        const BpnForecastColumn *column = lfirst(cell);
        BpnKey part = {NULL, -1};
        BpnScalar scalar;

        if (!slot->tts_isnull[column->attribute]) {
            scalar = bpn_read_scalar(&column->reader, slot->tts_values[column->attribute]);
            part = bpn_scalar_key(&scalar, column->reader.type);
        }
        appendBinaryStringInfo(bytes, (const char *)&part.length, sizeof part.length);
        if (part.length > 0)
            appendBinaryStringInfo(bytes, part.bytes, part.length);
    }
    return receiver->last_code = find_series(receiver, slot, (BpnKey){bytes->data, bytes->len});
}

static double read_number(const BpnForecastColumn *column, const TupleTableSlot *slot)
{
    if (slot->tts_isnull[column->attribute])
        return NAN;

    double number = bpn_read_number(&column->reader, slot->tts_values[column->attribute]);

    if (fabs(number) > LARGEST_VALUE)
        BPN_ERROR(ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE, "Scale the column, or make the value NULL.",
                  "column \"%s\" has the value %g, but a forecast's limit is %g",
                  column->reader.column, number, LARGEST_VALUE);
    return number;
}

static double read_category(const BpnForecastColumn *column, const TupleTableSlot *slot,
                            BpnDictionary *categories)
{
    if (slot->tts_isnull[column->attribute])
        return NAN;

    BpnScalar scalar = bpn_read_scalar(&column->reader, slot->tts_values[column->attribute]);
    BpnKey key = bpn_scalar_key(&scalar, column->reader.type);
    BpnCategory *category = bpn_find_category(categories, key);

    if (!category && bpn_dictionary_size(categories) == MOST_CATEGORIES)
        BPN_ERROR(ERRCODE_PROGRAM_LIMIT_EXCEEDED,
                  "Leave it out, or name it in series => '...' if it tells the series apart.",
                  "feature \"%s\" has more than %d different values", column->reader.column,
                  MOST_CATEGORIES);
    category =
        category ? category : bpn_add_category(categories, key, pnstrdup(key.bytes, key.length));
    category->count++;
    return category->code;
}

static bool receive_row(TupleTableSlot *slot, DestReceiver *self)
{
    Receiver *receiver = (Receiver *)self;
    const BpnForecastCall *call = receiver->call;
    BpnSeriesScan *scan = &receiver->scan;
    MemoryContext before = MemoryContextSwitchTo(receiver->row_context);
    BpnSeriesRow *row = (BpnSeriesRow *)bpn_next_row(&scan->file);
    ListCell *cell;

    slot_getallattrs(slot);
    if (slot->tts_isnull[call->time.attribute])
        BPN_ERROR(ERRCODE_NULL_VALUE_NOT_ALLOWED, "Leave such rows out with WHERE.",
                  "time column \"%s\" has a NULL", call->time.reader.column);
    row->series = series_of(receiver, slot);
    row->time = bpn_note_time(&scan->calendar, &scan->series[row->series].rhythm,
                              slot->tts_values[call->time.attribute]);
    row->target = read_number(&call->target, slot);
    receiver->has_target |= !isnan(row->target);
    foreach (cell, call->features) {
        BpnDictionary *categories = receiver->categories[foreach_current_index(cell)];

        row->features[foreach_current_index(cell)] =
            categories ? read_category(lfirst(cell), slot, categories)
                       : read_number(lfirst(cell), slot);
    }
    bpn_keep_row(&scan->file);
    MemoryContextSwitchTo(before);
    MemoryContextReset(receiver->row_context);
    return true;
}

static void check_columns(DestReceiver *self, int operation, TupleDesc columns)
{
    bpn_check_query_columns(&((Receiver *)self)->call->query, columns);
}

static void do_nothing(DestReceiver *self)
{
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
    bpn_sort_categories(categories, Min(count, BPN_MOST_KNOWN_LABELS), BPN_BY_VALUE);
    for (int c = 0; c < count; c++)
        feature.labels[categories[c]->code] = Min(c, BPN_MOST_KNOWN_LABELS);
    return feature;
}

BpnSeriesScan bpn_scan_series(BpnForecastCall *call)
{
    BpnForecastRequest *request = &call->request;
    int32 features = request->feature_count = list_length(call->features);
    Receiver receiver = {
        .base.base = {receive_row, check_columns, do_nothing, do_nothing, DestTuplestore},
        .call = call,
        .scan = {bpn_create_row_file(),
                 bpn_create_calendar(call->time.reader.base, call->time.reader.column),
                 palloc(sizeof(BpnScannedSeries))},
        .context = CurrentMemoryContext,
        .row_context =
            AllocSetContextCreate(CurrentMemoryContext, "bpn row", ALLOCSET_DEFAULT_SIZES),
        .series_codes = bpn_create_dictionary(0),
        .series_capacity = 1,
        .categories = palloc0(features * sizeof(BpnDictionary *))};
    ListCell *cell;

    initStringInfo(&receiver.key);
    receiver.scan.file.row_bytes = (int32)bpn_series_row_bytes(features);
    foreach (cell, call->features)
        if (!bpn_type_traits[((BpnForecastColumn *)lfirst(cell))->reader.type].read_as_number)
            receiver.categories[foreach_current_index(cell)] = bpn_create_dictionary(0);
    bpn_run_query(&call->query, &receiver.base);
    bpn_flush_rows(&receiver.scan.file);
    if (!receiver.has_target)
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
