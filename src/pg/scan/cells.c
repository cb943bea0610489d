/* A category's cell holds its place in the column's tally, until the draft is completed. */
#include "pg/scan/cells.h"

#include "pg/scan/categories.h"
#include "pg/scan/path_census.h"
#include "pg/types/bag_text.h"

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

BpnField bpn_field_of(const BpnScanColumn *column)
{
    BpnField field = {.kind = column->column.categorical ? BPN_FIELD_CATEGORY
                                                         : field_kind(&column->column),
                      .cell = BPN_CELL_DOUBLE,
                      .length = Max(column->column.length, 0),
                      .label_count = column->column.label_count,
                      .is_exposure = column->column.is_exposure};

    if (column->attribute < 0 || column->column.length < 0 || column->paths)
        field.cell = BPN_CELL_NONE;
    else if (column->column.categorical)
        field.cell = BPN_CELL_CODE;
    else if (bpn_fits_float(&column->reader))
        field.cell = BPN_CELL_FLOAT;
    return field;
}

bool bpn_is_plain(const BpnScanColumn *column)
{
    return (column->field.cell == BPN_CELL_FLOAT || column->field.cell == BPN_CELL_DOUBLE) &&
           !column->column.in_json && !column->column.is_exposure &&
           !bpn_type_is(column->reader.type, BPN_FAMILY_TEXT);
}

static bool write_place(BpnScanColumn *column, uint32 place, char *row)
{
    *bpn_code_cell(&column->field, row) = place;
    bpn_note_order(column->tally, place);
    return place != BPN_NULL_CODE;
}

bool bpn_write_class(BpnScanColumn *target, Datum value, char *row)
{
    uint32 place = bpn_tally_datum(target, value);

    return place != BPN_NULL_CODE && write_place(target, place, row);
}

void bpn_write_missing(BpnScanColumn *column, char *row)
{
    if (column->field.cell == BPN_CELL_CODE)
        write_place(column, BPN_NULL_CODE, row);
    else
        bpn_clear_field(&column->field, row);
}

static bool write_parsed(BpnScanColumn *column, BpnScalar given, char *row)
{
    BpnScalar scalar = bpn_apply_reading(&column->column, given);

    column->unparsed += given.text && scalar.missing;
    bpn_set_real(row + column->field.offset, column->field.cell == BPN_CELL_DOUBLE, 0,
                 scalar.missing ? NAN : scalar.number[0]);
    return !scalar.missing;
}

bool bpn_write_path_cells(BpnScanColumn *column, JsonbValue *root, char *row)
{
    JsonbValue *value = bpn_value_at_path(&column->column, root);
    void *cells = row + column->field.offset;
    BpnText tags;

    column->absent += !value;
    if (column->column.bag == BPN_BAG_OF_TAGS)
        return write_place(column,
                           bpn_path_tags(value, column->name, &tags) ? bpn_tally_tags(column, tags)
                                                                     : BPN_NULL_CODE,
                           row);
    if (column->field.cell == BPN_CELL_CODE)
        return write_place(column, bpn_tally_path_scalar(column, bpn_path_scalar(value)), row);
    if (column->field.kind != BPN_FIELD_ARRAY)
        return write_parsed(column, bpn_path_scalar(value), row);
    bpn_path_array(&column->column, value, cells);
    return bpn_all_finite(cells, column->field.length, sizeof(double));
}

static void set_document_aside(BpnScanColumn *column, Datum value, BpnDraft *draft)
{
    Jsonb *document = bpn_unpack_document(column->reader.base, value);
    BpnEntry entry = {draft->count, column->attribute, (int32)VARSIZE(document)};

    bpn_tally_paths(column->tally, document);
    memcpy(bpn_add_entry(&draft->aside, entry), document, entry.size);
}

bool bpn_write_cells(BpnScanColumn *column, Datum value, bool null, BpnRowCells *row)
{
    const BpnField *field = &column->field;
    bool doubles = field->cell == BPN_CELL_DOUBLE;
    void *cells = row->bytes + field->offset;

    if (null) {
        bpn_write_missing(column, row->bytes);
        return false;
    }
    if (column->paths) {
        set_document_aside(column, value, row->draft);
        return true;
    }
    if (column->column.in_json)
        return bpn_write_path_cells(
            column, bpn_document_root(&row->document, column->reader.base, value), row->bytes);
    if (column->column.bag == BPN_BAG_OF_TAGS)
        return write_place(column, bpn_tally_tags(column, bpn_read_tags(&column->reader, value)),
                           row->bytes);
    if (field->cell == BPN_CELL_CODE)
        return write_place(column, bpn_tally_datum(column, value), row->bytes);
    if (column->column.reading == BPN_READ_PARSED)
        return write_parsed(column, bpn_read_scalar(&column->reader, value), row->bytes);
    if (field->kind == BPN_FIELD_ARRAY)
        return bpn_read_array(&column->reader, value, field->length, doubles, cells);

    double number = bpn_read_number(&column->reader, value);

    bpn_set_real(cells, doubles, 0, number);
    return !isnan(number);
}
