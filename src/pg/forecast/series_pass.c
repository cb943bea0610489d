/* Until its draft is completed, a row has places in the tallies where it will have codes. */
#include "pg/forecast/series_pass.h"

#include "executor/tuptable.h"
#include "utils/datum.h"
#include "utils/memutils.h"

#include "pg/scan/parallel.h"

#define LARGEST_VALUE 1e100 /* so that sums of squares stay finite */
#define MOST_WORKER_TIMES 100000

typedef struct Report {
    int64 divisors[BPN_MONTHS + 1];
    bool has_target;
} Report;

/* A key is the length and the bytes of each of its values. */
static BpnKey series_key(BpnSeriesPass *pass, const TupleTableSlot *slot)
{
    StringInfo bytes = &pass->key;
    ListCell *cell;

    resetStringInfo(bytes);
    foreach (cell, pass->call->keys) {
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
    return (BpnKey){bytes->data, bytes->len};
}

/* Only measures them if `bytes` is NULL. */
static Size write_key_values(List *keys, const TupleTableSlot *slot, char *bytes)
{
    Size size = 0;
    ListCell *cell;

    foreach (cell, keys) {
        int attribute = ((const BpnForecastColumn *)lfirst(cell))->attribute;
        Form_pg_attribute column = TupleDescAttr(slot->tts_tupleDescriptor, attribute);
        Datum value = slot->tts_values[attribute];
        bool null = slot->tts_isnull[attribute];

        if (!null && column->attlen == -1)
            value = PointerGetDatum(PG_DETOAST_DATUM_PACKED(value));
        if (bytes)
            datumSerialize(value, null, column->attbyval, column->attlen, &bytes);
        else
            size += datumEstimateSpace(value, null, column->attbyval, column->attlen);
    }
    return size;
}

static uint32 tally_series(BpnSeriesPass *pass, const TupleTableSlot *slot, const BpnRhythm *moment)
{
    BpnTally *tally = linitial(pass->base.tallies);
    BpnKey key = series_key(pass, slot);
    uint32 hash = bpn_hash_key(key);
    BpnTalliedSeries *series = bpn_find_tallied(tally, key, hash);

    if (series) {
        bpn_join_rhythms(&pass->calendar, &series->rhythm, moment);
    } else {
        series = bpn_add_tallied(tally, key, hash, sizeof *series,
                                 write_key_values(pass->call->keys, slot, NULL));
        write_key_values(pass->call->keys, slot, bpn_extra_bytes(&series->tallied));
        series->rhythm = *moment;
    }
    return bpn_count_tallied(tally, &series->tallied);
}

static void tally_time_and_series(BpnSeriesPass *pass, const TupleTableSlot *slot,
                                  BpnSeriesRow *row)
{
    const BpnForecastColumn *column = &pass->call->time;

    if (slot->tts_isnull[column->attribute])
        BPN_ERROR(ERRCODE_NULL_VALUE_NOT_ALLOWED, "Leave such rows out with WHERE.",
                  "time column \"%s\" has a NULL", column->reader.column);

    BpnTally *tally = lsecond(pass->base.tallies);
    int64 value = bpn_time_of(&pass->calendar, slot->tts_values[column->attribute]);
    BpnKey key = {(const char *)&value, sizeof value};
    uint32 hash = bpn_hash_key(key);
    BpnTalliedTime *time = bpn_find_tallied(tally, key, hash);

    if (!time) {
        if (!pass->methods.give_codes && tally->count == 0 &&
            pass->calendar.moment_count > MOST_WORKER_TIMES)
            bpn_forget_times(&pass->calendar);
        time = bpn_add_tallied(tally, key, hash, sizeof *time, 0);
        time->time = value;
        time->own_code = bpn_time_code(&pass->calendar, value);
    }
    row->time = bpn_count_tallied(tally, &time->tallied);
    row->series = tally_series(pass, slot, &pass->calendar.moments[time->own_code]);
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

static double tally_category(const BpnForecastColumn *column, const TupleTableSlot *slot,
                             BpnTally *tally)
{
    if (slot->tts_isnull[column->attribute])
        return NAN;

    BpnScalar scalar = bpn_read_scalar(&column->reader, slot->tts_values[column->attribute]);

    return bpn_tally_key(tally, bpn_scalar_key(&scalar, column->reader.type));
}

static bool receive_row(TupleTableSlot *slot, DestReceiver *self)
{
    BpnSeriesPass *pass = (BpnSeriesPass *)self;
    BpnSeriesRow *row = (BpnSeriesRow *)bpn_next_row(&pass->base);
    MemoryContext before = MemoryContextSwitchTo(pass->base.row_context);
    int tally = 2;
    ListCell *cell;

    slot_getallattrs(slot);
    tally_time_and_series(pass, slot, row);
    row->target = read_number(&pass->call->target, slot);
    pass->has_target |= !isnan(row->target);
    foreach (cell, pass->call->features)
        row->features[foreach_current_index(cell)] =
            bpn_is_category(lfirst(cell))
                ? tally_category(lfirst(cell), slot, list_nth(pass->base.tallies, tally++))
                : read_number(lfirst(cell), slot);
    bpn_keep_row(&pass->base);
    MemoryContextSwitchTo(before);
    MemoryContextReset(pass->base.row_context);
    return true;
}

static uint32 code_at(BpnPackedTally *tally, uint32 place)
{
    return ((const BpnTallied *)bpn_tallied_at(tally, place))->code;
}

static void complete(BpnPass *base, BpnParcel *parcel, BpnDraft *draft)
{
    BpnPackedTally *times = bpn_next_tally(parcel->tallies);
    ListCell *cell;

    for (int64 r = 0; r < draft->count; r++) {
        BpnSeriesRow *row = (BpnSeriesRow *)(draft->rows + r * base->file->row_bytes);
        BpnPackedTally *tally = times;

        row->series = code_at(parcel->tallies, row->series);
        row->time = code_at(times, row->time);
        foreach (cell, ((BpnSeriesPass *)base)->call->features) {
            double *value = &row->features[foreach_current_index(cell)];

            if (!bpn_is_category(lfirst(cell)))
                continue;
            tally = bpn_next_tally(tally);
            *value = isnan(*value) ? *value : code_at(tally, (uint32)*value);
        }
    }
}

static void code_column(BpnCodec *codec, BpnForecastColumn *column)
{
    bpn_code_bytes(codec, column, sizeof *column);
    column->reader.column = bpn_code_string(codec, (char *)column->reader.column);
}

static List *code_columns(BpnCodec *codec, List *columns)
{
    int count = bpn_code_int(codec, list_length(columns), 0, BPN_MAX_COLUMNS);

    for (int c = 0; c < count; c++) {
        if (codec->input)
            columns = lappend(columns, palloc0(sizeof(BpnForecastColumn)));
        code_column(codec, list_nth(columns, c));
    }
    return columns;
}

/* A worker needs only the columns. */
static void code_call(BpnCodec *codec, BpnForecastCall *call)
{
    code_column(codec, &call->time);
    code_column(codec, &call->target);
    call->keys = code_columns(codec, call->keys);
    call->features = code_columns(codec, call->features);
}

static void describe(BpnCodec *codec, void *pass)
{
    code_call(codec, ((BpnSeriesPass *)pass)->call);
}

static void write_report(const BpnPass *base, StringInfo bytes)
{
    const BpnSeriesPass *pass = (const BpnSeriesPass *)base;
    Report report = {.has_target = pass->has_target};

    memcpy(report.divisors, pass->calendar.divisors, sizeof report.divisors);
    appendBinaryStringInfo(bytes, (const char *)&report, sizeof report);
}

static void add_report(BpnPass *base, const char *bytes)
{
    BpnSeriesPass *pass = (BpnSeriesPass *)base;
    const Report *report = (const Report *)bytes;

    pass->has_target |= report->has_target;
    bpn_add_divisors(&pass->calendar, report->divisors);
}

void bpn_start_series_pass(BpnSeriesPass *pass, BpnForecastCall *call, BpnRowFile *file,
                           void (*give_codes)(BpnPass *pass, BpnParcel *parcel))
{
    ListCell *cell;

    pass->methods = (BpnPassMethods){.give_codes = give_codes,
                                     .complete = complete,
                                     .worker_function = "bpn_scan_series_in_worker",
                                     .describe = describe,
                                     .write_report = write_report,
                                     .add_report = add_report};
    file->row_bytes = (int32)bpn_series_row_bytes(list_length(call->features));
    bpn_start_pass(&pass->base, &pass->methods, file);
    pass->base.receiver.receiveSlot = receive_row;
    pass->call = call;
    pass->calendar = bpn_create_calendar(call->time.reader.base, call->time.reader.column);
    initStringInfo(&pass->key);
    bpn_add_tally(&pass->base);
    bpn_add_tally(&pass->base);
    foreach (cell, call->features)
        if (bpn_is_category(lfirst(cell)))
            bpn_add_tally(&pass->base);
}

static BpnPass *restore(BpnCodec *codec)
{
    BpnSeriesPass *pass = palloc0(sizeof(BpnSeriesPass));
    BpnForecastCall *call = palloc0(sizeof(BpnForecastCall));

    code_call(codec, call);
    bpn_start_series_pass(pass, call, palloc0(sizeof(BpnRowFile)), NULL);
    return &pass->base;
}

void bpn_scan_series_in_worker(dsm_segment *segment, shm_toc *toc)
{
    bpn_work_on_pass(segment, toc, restore);
}
