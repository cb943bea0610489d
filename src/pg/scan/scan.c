/*
 * The executor hands each row to a receiver, which writes its cells straight into the file's
 * buffer. Categories get a code when they are first met, so one pass is enough.
 */
#include "pg/scan/scan.h"

#include "catalog/pg_type.h"
#include "executor/tuptable.h"
#include "utils/memutils.h"

/* A column of the commonest types is copied in a tight loop. */
typedef struct Copy {
    int attribute;
    int offset;
    const BpnScanColumn *column;
} Copy;

typedef struct Receiver {
    DestReceiver base;
    struct Receiver *next; /* another scan of the same rows, or NULL */
    BpnScan *scan;
    MemoryContext row_context;
    int64 values;     /* in a row, as far as its arrays are known */
    List *unmeasured; /* arrays whose length no row has shown yet */
    List *others;     /* the features that are not copied */
    int float_count;
    Copy *floats;
    int double_count;
    Copy *doubles;
} Receiver;

static int column_count(const BpnScan *scan)
{
    return scan->feature_count + scan->target_count + scan->weighted;
}

static BpnFieldKind field_kind(const BpnColumn *column)
{
    switch (bpn_type_traits[column->type].family) {
    case BPN_FAMILY_NUMBER:
        return BPN_FIELD_NUMBER;
    case BPN_FAMILY_INSTANT:
        return BPN_FIELD_INSTANT;
    case BPN_FAMILY_CLOCK:
        return BPN_FIELD_CLOCK;
    case BPN_FAMILY_ARRAY:
        return BPN_FIELD_ARRAY;
    case BPN_FAMILY_TEXT:
    case BPN_FAMILY_UUID:
    case BPN_FAMILY_OTHER:
        break;
    }
    return BPN_FIELD_CATEGORY;
}

static BpnField field_of(const BpnScanColumn *column)
{
    BpnField field = {.kind = column->column.categorical ? BPN_FIELD_CATEGORY
                                                         : field_kind(&column->column),
                      .cell = BPN_CELL_DOUBLE,
                      .length = Max(column->column.length, 0),
                      .label_count = column->column.label_count};

    if (column->attribute < 0 || column->column.length < 0)
        field.cell = BPN_CELL_NONE;
    else if (column->column.categorical)
        field.cell = BPN_CELL_CODE;
    else if (bpn_fits_float(&column->reader))
        field.cell = BPN_CELL_FLOAT;
    return field;
}

static void place_column(Receiver *receiver, BpnScanColumn *column)
{
    column->field = field_of(column);
    receiver->values += column->field.length;
    if (receiver->values > BPN_MAX_WIDTH)
        BPN_ERROR(ERRCODE_PROGRAM_LIMIT_EXCEEDED, "Select fewer columns, or shorter arrays.",
                  "with column \"%s\" a row has more than %d values", column->name, BPN_MAX_WIDTH);
    bpn_add_field(&receiver->scan->file, &column->field);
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

/* NULL if the value is missing, or is new and not to be added. */
static BpnCategory *count_value(BpnScanColumn *column, Datum value, bool *missing)
{
    BpnScalar scalar = bpn_read_scalar(&column->reader, value);

    *missing = scalar.missing;
    if (scalar.missing)
        return NULL;

    BpnKey key = bpn_scalar_key(&scalar, column->column.type);
    BpnCategory *category = bpn_find_category(column->dictionary, key);

    column->present++;
    if (!category && column->if_unseen == BPN_UNSEEN_IS_ERROR)
        BPN_ERROR(ERRCODE_DATA_EXCEPTION, "Leave its rows out, or train without \"warm_start\".",
                  "column \"%s\" has the class \"%s\", which the model does not", column->name,
                  bpn_from_utf8(bpn_spell_label(&column->reader, value, &scalar)));
    if (!category && column->if_unseen == BPN_UNSEEN_IS_ADDED) {
        if (!column->dictionary->budget &&
            bpn_dictionary_size(column->dictionary) == BPN_MAX_CLASSES)
            BPN_ERROR(ERRCODE_PROGRAM_LIMIT_EXCEEDED,
                      "Group the classes, or use task => 'regression'.",
                      "column \"%s\" has more than %d classes", column->name, BPN_MAX_CLASSES);
        category = bpn_add_category(column->dictionary, key,
                                    bpn_spell_label(&column->reader, value, &scalar));
        category->order[0] = column->reader.is_enum ? bpn_enum_order(value) : scalar.number[0];
        category->order[1] = scalar.number[1];
    }
    if (category)
        category->count++;
    return category;
}

/* Returns whether the value is all there. */
static bool write_cells(BpnScanColumn *column, const TupleTableSlot *slot, char *row)
{
    const BpnField *field = &column->field;
    Datum value = slot->tts_values[column->attribute];
    bool missing = slot->tts_isnull[column->attribute];
    bool doubles = field->cell == BPN_CELL_DOUBLE;
    void *cells = row + field->offset;

    if (field->cell == BPN_CELL_CODE) {
        BpnCategory *category = missing ? NULL : count_value(column, value, &missing);

        *(uint32 *)cells = missing    ? BPN_NULL_CODE
                           : category ? category->code
                                      : (uint32)field->label_count;
        return !missing;
    }
    if (missing) {
        for (int i = 0; i < field->length; i++)
            bpn_set_real(cells, doubles, i, NAN);
        return false;
    }
    if (field->kind == BPN_FIELD_ARRAY)
        return bpn_read_array(&column->reader, value, field->length, doubles, cells);

    double number = bpn_read_number(&column->reader, value);

    bpn_set_real(cells, doubles, 0, number);
    return !isnan(number);
}

static void note_target(BpnScanColumn *target, const TupleTableSlot *slot, const char *row)
{
    bool missing;

    if (target->field.cell == BPN_CELL_CODE)
        return;
    for (int i = 0; i < target->field.length; i++) {
        double number =
            bpn_get_real(row + target->field.offset, target->field.cell == BPN_CELL_DOUBLE, i);

        target->min = Min(target->min, number);
        target->max = Max(target->max, number);
    }
    if (target->dictionary && bpn_dictionary_size(target->dictionary) <= BPN_FEW_VALUES)
        count_value(target, slot->tts_values[target->attribute], &missing);
}

/* Returns whether the row is to be kept. */
static bool write_targets(BpnScan *scan, const TupleTableSlot *slot, char *row)
{
    BpnScanColumn *targets = bpn_scan_targets(scan);

    for (int t = 0; t < scan->target_count; t++)
        if (!write_cells(&targets[t], slot, row)) {
            scan->skipped_rows++;
            return false;
        }
    if (targets->if_unseen == BPN_UNSEEN_SKIPS_ROW &&
        *(uint32 *)(row + targets->field.offset) == (uint32)targets->field.label_count) {
        scan->unseen_class_rows++;
        return false;
    }
    for (int t = 0; t < scan->target_count; t++)
        note_target(&targets[t], slot, row);
    return true;
}

static void write_weight(BpnScan *scan, const TupleTableSlot *slot, char *row)
{
    BpnScanColumn *weight = &scan->columns[column_count(scan) - 1];

    write_cells(weight, slot, row);

    double number =
        bpn_get_real(row + weight->field.offset, weight->field.cell == BPN_CELL_DOUBLE, 0);

    if (!(number >= 0) && scan->weights_optional)
        scan->unusable_weights++;
    else if (!(number >= 0))
        BPN_ERROR(ERRCODE_DATA_EXCEPTION, "Give every row a weight of 0 or more.",
                  "column \"%s\" has a weight that is missing or negative", weight->name);
    weight->max = Max(weight->max, number);
}

static void check_unusual_number(const BpnScan *scan, const Copy *copy, double number)
{
    if (isinf(number))
        bpn_refuse_infinity(copy->column->name);
    if (scan->rejects_missing)
        bpn_refuse_missing(copy->column->name);
}

static void write_features(const Receiver *receiver, const TupleTableSlot *slot, char *row)
{
    const Datum *values = slot->tts_values;
    const bool *nulls = slot->tts_isnull;
    ListCell *cell;

    for (const Copy *copy = receiver->floats, *end = copy + receiver->float_count; copy < end;
         copy++) {
        float number = nulls[copy->attribute] ? NAN : DatumGetFloat4(values[copy->attribute]);

        if (unlikely(!isfinite(number)))
            check_unusual_number(receiver->scan, copy, number);
        *(float *)(row + copy->offset) = number;
    }
    for (const Copy *copy = receiver->doubles, *end = copy + receiver->double_count; copy < end;
         copy++) {
        double number = nulls[copy->attribute] ? NAN : DatumGetFloat8(values[copy->attribute]);

        if (unlikely(!isfinite(number)))
            check_unusual_number(receiver->scan, copy, number);
        *(double *)(row + copy->offset) = number;
    }
    foreach (cell, receiver->others) {
        BpnScanColumn *column = lfirst(cell);

        if (!write_cells(column, slot, row) && receiver->scan->rejects_missing)
            bpn_refuse_missing(column->name);
    }
}

static bool receive_row(TupleTableSlot *slot, DestReceiver *self)
{
    Receiver *receiver = (Receiver *)self;
    BpnScan *scan = receiver->scan;
    MemoryContext before = MemoryContextSwitchTo(receiver->row_context);

    slot_getallattrs(slot);
    measure_arrays(receiver, slot);

    char *row = bpn_next_row(&scan->file);

    if (write_targets(scan, slot, row)) {
        write_features(receiver, slot, row);
        if (scan->weighted)
            write_weight(scan, slot, row);
        bpn_write_split_keys(&scan->keys, slot, scan->file.rows, row);
        bpn_keep_row(&scan->file);
    }
    MemoryContextSwitchTo(before);
    MemoryContextReset(receiver->row_context);
    return !receiver->next || receive_row(slot, &receiver->next->base);
}

/* The query is planned again if the catalog changes, and its columns could change with it. */
static void check_columns(DestReceiver *self, int operation, TupleDesc columns)
{
    TupleDesc expected = ((Receiver *)self)->scan->query.columns;
    bool same = columns->natts == expected->natts;

    for (int a = 0; same && a < columns->natts; a++)
        same = TupleDescAttr(columns, a)->atttypid == TupleDescAttr(expected, a)->atttypid;
    if (!same)
        BPN_ERROR(ERRCODE_T_R_SERIALIZATION_FAILURE, "Try again.",
                  "the query's columns changed as it was planned");
}

static void do_nothing(DestReceiver *self)
{
}

static void plan_column(Receiver *receiver, BpnScanColumn *column, bool is_feature)
{
    place_column(receiver, column);
    column->min = INFINITY;
    column->max = -INFINITY;
    if (column->attribute < 0)
        return;
    if (column->column.length < 0)
        receiver->unmeasured = lappend(receiver->unmeasured, column);
    if (!is_feature)
        return;

    Copy copy = {column->attribute, column->field.offset, column};
    bool number = column->field.kind == BPN_FIELD_NUMBER;

    if (number && column->reader.base == FLOAT4OID)
        receiver->floats[receiver->float_count++] = copy;
    else if (number && column->reader.base == FLOAT8OID)
        receiver->doubles[receiver->double_count++] = copy;
    else
        receiver->others = lappend(receiver->others, column);
}

static Receiver start_receiver(BpnScan *scan)
{
    Receiver receiver = {
        .base = {receive_row, check_columns, do_nothing, do_nothing, DestTuplestore},
        .scan = scan,
        .row_context =
            AllocSetContextCreate(CurrentMemoryContext, "bpn row", ALLOCSET_DEFAULT_SIZES),
        .floats = palloc(scan->feature_count * sizeof(Copy)),
        .doubles = palloc(scan->feature_count * sizeof(Copy)),
    };

    scan->file = bpn_create_row_file();
    bpn_place_split_keys(&scan->keys, &scan->file);
    for (int c = 0; c < column_count(scan); c++)
        plan_column(&receiver, &scan->columns[c], c < scan->feature_count);
    return receiver;
}

static void finish_scan(BpnScan *scan)
{
    bpn_flush_rows(&scan->file);
    for (int c = 0; c < column_count(scan); c++)
        scan->columns[c].column.length = scan->columns[c].field.length;

    if (scan->file.rows == 0 && scan->skipped_rows + scan->unseen_class_rows == 0)
        BPN_ERROR(ERRCODE_NO_DATA_FOUND, "Check its WHERE clause, and any row security.",
                  "%s returned no rows", scan->query.role);
    if (scan->file.rows == 0)
        BPN_ERROR(ERRCODE_NO_DATA_FOUND, "Rows without a usable target are skipped.",
                  "%s returned no row with a usable value in \"%s\"", scan->query.role,
                  bpn_scan_targets(scan)->name);
    if (scan->weighted && !scan->weights_optional && scan->columns[column_count(scan) - 1].max == 0)
        BPN_ERROR(ERRCODE_DATA_EXCEPTION, "Give some rows a weight above 0.",
                  "column \"%s\" is 0 in every row of %s",
                  scan->columns[column_count(scan) - 1].name, scan->query.role);
}

void bpn_run_scan(BpnScan *scan)
{
    Receiver receiver = start_receiver(scan);

    bpn_run_query(&scan->query, &receiver.base);
    finish_scan(scan);
}

void bpn_run_two_scans(BpnScan *first, BpnScan *second)
{
    Receiver receivers[] = {start_receiver(first), start_receiver(second)};

    receivers[0].next = &receivers[1];
    bpn_run_query(&first->query, &receivers[0].base);
    finish_scan(first);
    finish_scan(second);
}

BpnTable bpn_scan_table(const BpnScan *scan)
{
    BpnTable table = {scan->file.rows,     scan->file.row_bytes,
                      scan->feature_count, scan->target_count,
                      scan->weighted,      palloc(column_count(scan) * sizeof(BpnField)),
                      scan->keys.group,    scan->keys.time};

    for (int c = 0; c < column_count(scan); c++)
        table.fields[c] = scan->columns[c].field;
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
