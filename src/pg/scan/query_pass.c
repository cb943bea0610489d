/* The executor hands each row to this receiver, which writes its cells straight into the draft. */
#include "pg/scan/query_pass.h"

#include "executor/tuptable.h"
#include "utils/memutils.h"

#include "pg/scan/categories.h"
#include "pg/scan/cells.h"
#include "pg/scan/parallel.h"
#include "pg/scan/plain_cells.h"
#include "pg/scan/rewrite.h"
#include "pg/scan/scan_pass.h"

typedef struct Receiver {
    BpnScanPass pass;
    List *unmeasured; /* arrays whose length no row has shown yet */
    BpnPlainCells *plain;
    List *others; /* the features that are not plain */
} Receiver;

static void sort_features(Receiver *receiver)
{
    BpnScan *scan = receiver->pass.scan;
    MemoryContext before = MemoryContextSwitchTo(receiver->pass.base.context);

    *receiver->plain = (BpnPlainCells){.rejects_missing = scan->rejects_missing};
    receiver->others = NIL;
    for (BpnScanColumn *column = scan->columns; column < bpn_scan_targets(scan); column++)
        if (bpn_is_plain(column))
            bpn_add_plain_column(receiver->plain, column->attribute, &column->field,
                                 &column->reader);
        else if (column->attribute >= 0)
            receiver->others = lappend(receiver->others, column);
    MemoryContextSwitchTo(before);
}

static void measure_arrays(Receiver *receiver, const TupleTableSlot *slot)
{
    BpnPass *pass = &receiver->pass.base;
    BpnScan *scan = receiver->pass.scan;
    List *fields = NIL;
    ListCell *cell;

    foreach (cell, receiver->unmeasured) {
        BpnScanColumn *column = lfirst(cell);

        if (slot->tts_isnull[column->attribute])
            continue;
        column->column.length =
            bpn_array_length(&column->reader, slot->tts_values[column->attribute]);
        if (column->column.length == 0 && column >= bpn_scan_targets(scan))
            BPN_ERROR(ERRCODE_DATA_EXCEPTION, "Select a target that has values.",
                      "target \"%s\" is an empty array", column->name);
        column->field = bpn_field_of(column);
        fields = lappend(fields, &column->field);
        receiver->unmeasured = foreach_delete_current(receiver->unmeasured, cell);
    }
    if (!fields)
        return;
    bpn_check_width(scan, bpn_scan_column_count(scan));
    pass->end_draft(pass);
    bpn_add_fields(scan, fields);
    bpn_start_draft(pass);
    sort_features(receiver);
}

static bool write_cells(BpnScanColumn *column, const TupleTableSlot *slot, BpnRowCells *row)
{
    return bpn_write_cells(column, slot->tts_values[column->attribute],
                           slot->tts_isnull[column->attribute], row);
}

static void note_target(BpnScanColumn *target, const TupleTableSlot *slot, const char *row)
{
    for (int i = 0; i < target->field.length; i++)
        bpn_note_range(target, bpn_get_real(row + target->field.offset,
                                            target->field.cell == BPN_CELL_DOUBLE, i));
    if (target->dictionary && !target->has_had_enough)
        bpn_tally_datum(target, slot->tts_values[target->attribute]);
}

static bool is_unseen_class(const BpnScanColumn *target, Datum value)
{
    BpnScalar scalar = bpn_read_scalar(&target->reader, value);

    return !scalar.missing && !bpn_match_category(target->dictionary, &scalar, target->column.type);
}

/* A class has no other targets, but text has, and must not be tallied if one of them is missing. */
static bool has_targets(BpnScan *scan, const TupleTableSlot *slot, BpnRowCells *row)
{
    BpnScanColumn *targets = bpn_scan_targets(scan);

    for (BpnScanColumn *target = targets; target < targets + scan->target_count; target++)
        if (slot->tts_isnull[target->attribute] ||
            (target->field.cell != BPN_CELL_CODE && !write_cells(target, slot, row)))
            return false;
    return true;
}

/* Returns whether the row is to be kept. */
static bool write_targets(BpnScan *scan, const TupleTableSlot *slot, BpnRowCells *row)
{
    BpnScanColumn *targets = bpn_scan_targets(scan);
    bool present = has_targets(scan, slot, row);

    if (present && scan->target_count > 0 && targets->if_unseen == BPN_UNSEEN_SKIPS_ROW &&
        is_unseen_class(targets, slot->tts_values[targets->attribute])) {
        scan->unseen_class_rows++;
        return false;
    }
    for (BpnScanColumn *target = targets; present && target < targets + scan->target_count;
         target++)
        if (target->field.cell == BPN_CELL_CODE)
            present = bpn_write_class(target, slot->tts_values[target->attribute], row->bytes);
        else
            note_target(target, slot, row->bytes);
    scan->skipped_rows += !present;
    return present;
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

static void refuse_plain_value(BpnScan *scan, int attribute, const TupleTableSlot *slot,
                               BpnRowCells *row)
{
    BpnScanColumn *column = scan->columns;

    while (column->attribute != attribute || !bpn_is_plain(column))
        column++;
    write_cells(column, slot, row);
    bpn_refuse_missing(column->name);
}

static void write_features(const Receiver *receiver, const TupleTableSlot *slot, BpnRowCells *row)
{
    int refused = bpn_write_plain_cells(receiver->plain, slot, row->bytes);
    ListCell *cell;

    if (refused >= 0)
        refuse_plain_value(receiver->pass.scan, refused, slot, row);
    foreach (cell, receiver->others) {
        BpnScanColumn *column = lfirst(cell);

        if (!write_cells(column, slot, row) && receiver->pass.scan->rejects_missing)
            bpn_refuse_missing(column->name);
        if (column->column.is_exposure)
            bpn_check_exposure(column->name,
                               bpn_get_real(row->bytes + column->field.offset,
                                            column->field.cell == BPN_CELL_DOUBLE, 0));
    }
}

static bool receive_row(TupleTableSlot *slot, DestReceiver *self)
{
    Receiver *receiver = (Receiver *)self;
    BpnPass *pass = &receiver->pass.base;
    BpnScan *scan = receiver->pass.scan;

    slot_getallattrs(slot);
    if (receiver->unmeasured)
        measure_arrays(receiver, slot);

    BpnRowCells row = {.bytes = bpn_next_row(pass), .draft = &pass->draft};
    MemoryContext before = MemoryContextSwitchTo(pass->row_context);

    if (write_targets(scan, slot, &row)) {
        write_features(receiver, slot, &row);
        if (scan->weighted)
            write_weight(scan, slot, &row);
        bpn_write_split_keys(&scan->keys, slot, row.bytes);
        bpn_keep_row(pass);
    }
    MemoryContextSwitchTo(before);
    MemoryContextReset(pass->row_context);
    return !pass->next || receive_row(slot, &pass->next->receiver);
}

static void check_columns(DestReceiver *self, int operation, TupleDesc columns)
{
    bpn_check_query_columns(&((Receiver *)self)->pass.scan->query, columns);
}

static bool is_settled(const BpnPass *pass)
{
    return !((const Receiver *)pass)->unmeasured;
}

static void describe(BpnCodec *codec, void *pass)
{
    bpn_write_scan(codec, ((BpnScanPass *)pass)->scan);
}

static const BpnPassMethods methods = {.give_codes = bpn_give_scan_codes,
                                       .complete = bpn_complete_scan_draft,
                                       .is_settled = is_settled,
                                       .worker_function = "bpn_scan_in_worker",
                                       .describe = describe,
                                       .write_report = bpn_write_scan_report,
                                       .add_report = bpn_add_scan_report};

static BpnPass *start_receiver(BpnScan *scan)
{
    Receiver *receiver = palloc0(sizeof(Receiver));

    bpn_start_scan_pass(&receiver->pass, &methods, scan);
    receiver->pass.base.receiver.receiveSlot = receive_row;
    receiver->plain = palloc(bpn_plain_cells_size(scan->feature_count));
    sort_features(receiver);
    for (int c = 0; c < bpn_scan_column_count(scan); c++) {
        BpnScanColumn *column = &scan->columns[c];

        bpn_tally_if_needed(&receiver->pass, column);
        if (column->column.length < 0 && column->attribute >= 0)
            receiver->unmeasured = lappend(receiver->unmeasured, column);
    }
    return &receiver->pass.base;
}

static BpnPass *restore(BpnCodec *codec)
{
    return start_receiver(bpn_read_scan(codec));
}

void bpn_scan_in_worker(dsm_segment *segment, shm_toc *toc)
{
    bpn_work_on_pass(segment, toc, restore);
}

static void plan_column(BpnScan *scan, BpnScanColumn *column)
{
    if (column->attribute >= 0) {
        column->type_length = TupleDescAttr(scan->query.columns, column->attribute)->attlen;
        column->by_value = TupleDescAttr(scan->query.columns, column->attribute)->attbyval;
    }
    column->min = INFINITY;
    column->max = -INFINITY;
    column->field = bpn_field_of(column);
    bpn_place_field(&scan->file, &column->field);
}

BpnPass *bpn_start_query_pass(BpnScan *scan)
{
    scan->file = (BpnRowFile){.file = bpn_create_temp_file()};
    bpn_place_split_keys(&scan->keys, &scan->file);
    for (int c = 0; c < bpn_scan_column_count(scan); c++)
        plan_column(scan, &scan->columns[c]);
    bpn_check_width(scan, bpn_scan_column_count(scan));

    BpnPass *pass = start_receiver(scan);

    pass->receiver.rStartup = check_columns;
    pass->listener = scan->listener;
    return pass;
}
