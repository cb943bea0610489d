/*
 * The executor hands each row to a receiver, which writes its cells straight into the file's
 * buffer. In a parallel scan the workers write the plain cells, and the receiver only the others.
 */
#include "pg/scan/scan.h"

#include "executor/tuptable.h"
#include "utils/memutils.h"

#include "pg/names.h"
#include "pg/scan/cells.h"

typedef struct Receiver {
    BpnReceiver base;
    struct Receiver *next; /* another scan of the same rows, or NULL */
    BpnScan *scan;
    MemoryContext row_context;
    int64 values;     /* in a row, as far as its arrays are known */
    List *unmeasured; /* arrays whose length no row has shown yet */
    BpnPlainCells *plain;
    List *others; /* the features that are not plain */
} Receiver;

void bpn_check_width(int64 values, const char *column)
{
    if (values > BPN_MAX_WIDTH)
        BPN_ERROR(ERRCODE_PROGRAM_LIMIT_EXCEEDED, "Select fewer columns, or shorter arrays.",
                  "with column \"%s\" a row has more than %d values", column, BPN_MAX_WIDTH);
}

static void place_column(Receiver *receiver, BpnScanColumn *column)
{
    column->field = bpn_field_of(column);
    receiver->values += column->field.length;
    bpn_check_width(receiver->values, column->name);
    bpn_add_field(&receiver->scan->file, &column->field);
    if (column < bpn_scan_targets(receiver->scan) && bpn_is_plain(column)) {
        bpn_add_plain_column(receiver->plain, column->attribute, &column->field, &column->reader);
        receiver->others = list_delete_ptr(receiver->others, column);
    }
}

static void measure_arrays(Receiver *receiver, const TupleTableSlot *slot)
{
    ListCell *cell;

    foreach (cell, receiver->unmeasured) {
        BpnScanColumn *column = lfirst(cell);

        if (slot->tts_isnull[column->attribute])
            continue;
        column->column.length =
            bpn_array_length(&column->reader, slot->tts_values[column->attribute]);
        if (column->column.length == 0 && column >= bpn_scan_targets(receiver->scan))
            BPN_ERROR(ERRCODE_DATA_EXCEPTION, "Select a target that has values.",
                      "target \"%s\" is an empty array", column->name);
        place_column(receiver, column);
        receiver->unmeasured = foreach_delete_current(receiver->unmeasured, cell);
    }
}

static bool write_cells(BpnScanColumn *column, const TupleTableSlot *slot, BpnRowCells *row)
{
    return bpn_write_cells(column, slot->tts_values[column->attribute],
                           slot->tts_isnull[column->attribute], row);
}

static void note_target(BpnScanColumn *target, const TupleTableSlot *slot, const char *row)
{
    if (target->field.cell == BPN_CELL_CODE)
        return;
    for (int i = 0; i < target->field.length; i++) {
        double number =
            bpn_get_real(row + target->field.offset, target->field.cell == BPN_CELL_DOUBLE, i);

        target->min = Min(target->min, number);
        target->max = Max(target->max, number);
    }
    if (target->dictionary && bpn_dictionary_size(target->dictionary) <= BPN_FEW_VALUES)
        bpn_count_value(target, slot->tts_values[target->attribute]);
}

/* Returns whether the row is to be kept. */
static bool write_targets(BpnScan *scan, const TupleTableSlot *slot, BpnRowCells *row)
{
    BpnScanColumn *targets = bpn_scan_targets(scan);

    for (int t = 0; t < scan->target_count; t++)
        if (!write_cells(&targets[t], slot, row)) {
            scan->skipped_rows++;
            return false;
        }
    if (targets->if_unseen == BPN_UNSEEN_SKIPS_ROW &&
        *(uint32 *)(row->bytes + targets->field.offset) == (uint32)targets->field.label_count) {
        scan->unseen_class_rows++;
        return false;
    }
    for (int t = 0; t < scan->target_count; t++)
        note_target(&targets[t], slot, row->bytes);
    return true;
}

void bpn_check_amounts(const BpnScanColumn *target, double power)
{
    if (power > 0 && target->min < 0)
        BPN_ERROR(ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE, "Leave out those rows, or use another loss.",
                  "target \"%s\" has the value %g, but the losses \"poisson\" and \"tweedie\" need "
                  "0 or more",
                  target->name, target->min);
    if (power == 2 && target->min == 0)
        BPN_ERROR(ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE, "Leave out those rows, or lower the power.",
                  "target \"%s\" has the value 0, which a \"tweedie_power\" of 2 does not allow",
                  target->name);
}

static void write_weight(BpnScan *scan, const TupleTableSlot *slot, BpnRowCells *row)
{
    BpnScanColumn *weight = &scan->columns[bpn_scan_column_count(scan) - 1];

    write_cells(weight, slot, row);

    double number =
        bpn_get_real(row->bytes + weight->field.offset, weight->field.cell == BPN_CELL_DOUBLE, 0);

    if (!(number >= 0) && scan->weights_optional)
        scan->unusable_weights++;
    else if (!(number >= 0))
        BPN_ERROR(ERRCODE_DATA_EXCEPTION, "Give every row a weight of 0 or more.",
                  "column \"%s\" has a weight that is missing or negative", weight->name);
    weight->max = Max(weight->max, number);
}

static void refuse_plain_value(BpnScan *scan, const BpnHalfRow *row, BpnRowCells *cells)
{
    BpnScanColumn *column = scan->columns;

    while (column->attribute != row->refused || !bpn_is_plain(column))
        column++;
    write_cells(column, row->slot, cells);
    bpn_refuse_missing(column->name);
}

static void write_features(const Receiver *receiver, const TupleTableSlot *slot, BpnRowCells *row)
{
    ListCell *cell;

    foreach (cell, receiver->others) {
        BpnScanColumn *column = lfirst(cell);

        if (!write_cells(column, slot, row) && receiver->scan->rejects_missing)
            bpn_refuse_missing(column->name);
        if (column->column.is_exposure)
            bpn_check_exposure(column->name,
                               bpn_get_real(row->bytes + column->field.offset,
                                            column->field.cell == BPN_CELL_DOUBLE, 0));
    }
}

/* This ends the row's memory. */
static bool finish_row(BpnReceiver *self, const BpnHalfRow *row, char *bytes)
{
    Receiver *receiver = (Receiver *)self;
    BpnScan *scan = receiver->scan;
    MemoryContext before = MemoryContextSwitchTo(receiver->row_context);
    BpnRowCells cells = {.bytes = bytes, .number = scan->file.rows, .recalls = row->recalls};
    bool kept = write_targets(scan, row->slot, &cells);

    if (kept) {
        if (row->refused >= 0)
            refuse_plain_value(scan, row, &cells);
        write_features(receiver, row->slot, &cells);
        if (scan->weighted)
            write_weight(scan, row->slot, &cells);
        bpn_write_split_keys(&scan->keys, row->slot, cells.number, bytes);
    }
    MemoryContextSwitchTo(before);
    MemoryContextReset(receiver->row_context);
    return kept;
}

static bool receive_row(TupleTableSlot *slot, DestReceiver *self)
{
    Receiver *receiver = (Receiver *)self;
    BpnRowFile *file = &receiver->scan->file;
    MemoryContext before = MemoryContextSwitchTo(receiver->row_context);

    slot_getallattrs(slot);
    measure_arrays(receiver, slot);

    char *bytes = bpn_next_row(file);
    BpnHalfRow row = {slot, bpn_write_plain_cells(receiver->plain, slot, bytes), NULL};

    MemoryContextSwitchTo(before);
    if (finish_row(&receiver->base, &row, bytes))
        bpn_keep_row(file);
    return !receiver->next || receive_row(slot, &receiver->next->base.base);
}

static bool share_rows(BpnReceiver *self, BpnRowShare *share)
{
    const Receiver *receiver = (Receiver *)self;
    BpnScan *scan = receiver->scan;

    if (receiver->unmeasured)
        return false;

    MemoryContext before = MemoryContextSwitchTo(MemoryContextGetParent(receiver->row_context));

    *share = (BpnRowShare){&scan->file, receiver->plain, bpn_split_key_attributes(&scan->keys)};
    for (int c = 0; c < bpn_scan_column_count(scan); c++) {
        const BpnScanColumn *column = &scan->columns[c];

        if (column->attribute >= 0 && (c >= scan->feature_count || !bpn_is_plain(column)))
            share->attributes = list_append_unique_int(share->attributes, column->attribute);
    }
    MemoryContextSwitchTo(before);
    return true;
}

static void check_columns(DestReceiver *self, int operation, TupleDesc columns)
{
    bpn_check_query_columns(&((Receiver *)self)->scan->query, columns);
}

static void do_nothing(DestReceiver *self)
{
}

static void plan_column(Receiver *receiver, BpnScanColumn *column, bool is_feature)
{
    if (is_feature && column->attribute >= 0)
        receiver->others = lappend(receiver->others, column);
    if (column->column.length < 0 && column->attribute >= 0)
        receiver->unmeasured = lappend(receiver->unmeasured, column);
    column->min = INFINITY;
    column->max = -INFINITY;
    place_column(receiver, column);
}

static Receiver start_receiver(BpnScan *scan)
{
    Receiver receiver = {
        .base = {{receive_row, check_columns, do_nothing, do_nothing, DestTuplestore},
                 share_rows,
                 finish_row},
        .scan = scan,
        .row_context =
            AllocSetContextCreate(CurrentMemoryContext, "bpn row", ALLOCSET_DEFAULT_SIZES),
        .plain = palloc0(bpn_plain_cells_size(scan->feature_count)),
    };

    receiver.plain->rejects_missing = scan->rejects_missing;
    scan->file = bpn_create_row_file();
    bpn_place_split_keys(&scan->keys, &scan->file);
    for (int c = 0; c < bpn_scan_column_count(scan); c++)
        plan_column(&receiver, &scan->columns[c], c < scan->feature_count);
    return receiver;
}

void bpn_require_rows(const BpnScan *scan)
{
    if (scan->file.rows == 0 && scan->skipped_rows + scan->unseen_class_rows == 0)
        BPN_ERROR(ERRCODE_NO_DATA_FOUND, "Check its WHERE clause, and any row security.",
                  "%s returned no rows", scan->query.role);
    if (scan->file.rows == 0)
        BPN_ERROR(ERRCODE_NO_DATA_FOUND, "Rows without a usable target are skipped.",
                  "%s returned no row with a usable value in \"%s\"", scan->query.role,
                  bpn_scan_targets(scan)->name);
    if (scan->weighted && !scan->weights_optional &&
        scan->columns[bpn_scan_column_count(scan) - 1].max == 0)
        BPN_ERROR(ERRCODE_DATA_EXCEPTION, "Give some rows a weight above 0.",
                  "column \"%s\" is 0 in every row of %s",
                  scan->columns[bpn_scan_column_count(scan) - 1].name, scan->query.role);
}

void bpn_give_text_cells(BpnScan *scan)
{
    for (BpnScanColumn *column = scan->columns; column < bpn_scan_targets(scan); column++)
        if (column->texts && column->column.bag != BPN_NO_BAG) {
            column->field.bag = column->column.bag;
            bpn_want_texts(column->texts, &column->field);
        }
    bpn_add_text_cells(scan->texts, &scan->file);
}

void bpn_finish_rows(BpnScan *scan)
{
    scan->texts_start = bpn_append_texts(scan->texts, &scan->file);
}

static void finish_scan(BpnScan *scan)
{
    bpn_flush_rows(&scan->file);
    scan->counted_rows = scan->file.rows;
    for (int c = 0; c < bpn_scan_column_count(scan); c++)
        scan->columns[c].column.length = scan->columns[c].field.length;
    bpn_require_rows(scan);
    if (scan->knows_bags) {
        bpn_give_text_cells(scan);
        bpn_finish_rows(scan);
    }
}

/* An optional column may be absent, but figures that are measured without it would mislead. */
static bool advise_on_absent_columns(const BpnScan *scan)
{
    BpnNames absent = {0};

    for (const BpnScanColumn *column = scan->columns; column < bpn_scan_targets(scan); column++)
        if (column->column.used && !column->reader.column && !bpn_holds_words(&column->column))
            bpn_add_name(&absent, column->name, NULL);
    bpn_notify(&absent, psprintf("%s lacks columns that the model uses", scan->query.role),
               "They count as missing. Add them to the select list.");
    return absent.count > 0;
}

void bpn_run_scan(BpnScan *scan)
{
    Receiver receiver = start_receiver(scan);

    advise_on_absent_columns(scan);
    bpn_run_query(&scan->query, &receiver.base);
    finish_scan(scan);
}

void bpn_run_two_scans(BpnScan *first, BpnScan *second)
{
    Receiver receivers[] = {start_receiver(first), start_receiver(second)};

    if (!advise_on_absent_columns(first))
        advise_on_absent_columns(second);
    receivers[0].next = &receivers[1];
    receivers[0].base.share = NULL;
    bpn_run_query(&first->query, &receivers[0].base);
    finish_scan(first);
    finish_scan(second);
}

BpnTable bpn_scan_table(const BpnScan *scan)
{
    BpnTable table = {scan->file.rows,     scan->file.row_bytes,
                      scan->feature_count, scan->target_count,
                      scan->weighted,      palloc(bpn_scan_column_count(scan) * sizeof(BpnField)),
                      scan->keys.group,    scan->keys.time,
                      scan->texts_start};

    for (int c = 0; c < bpn_scan_column_count(scan); c++) {
        table.fields[c] = scan->columns[c].field;
        table.fields[c].joins_previous = bpn_holds_words(&scan->columns[c].column);
    }
    return table;
}

void bpn_advise_on_skipped_rows(const BpnScan *scan)
{
    if (scan->skipped_rows > 0)
        ereport(NOTICE, errmsg("skipped " INT64_FORMAT " of %s's rows, whose target is NULL",
                               scan->skipped_rows, scan->query.role));
    if (scan->unseen_class_rows > 0)
        ereport(NOTICE,
                errmsg("skipped " INT64_FORMAT " of %s's rows, whose class no training row has",
                       scan->unseen_class_rows, scan->query.role));
}
