/* Categories get a code when they are first met, so one pass is enough. */
#include "pg/scan/cells.h"

#include "pg/scan/path_census.h"
#include "pg/scan/row_file.h"
#include "pg/types/bag_text.h"

#define ROWS_TO_REPEAT 65536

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

void bpn_refuse_many_classes(const char *column)
{
    BPN_ERROR(ERRCODE_PROGRAM_LIMIT_EXCEEDED, "Group the classes, or use task => 'regression'.",
              "column \"%s\" has more than %d classes", column, BPN_MAX_CLASSES);
}

/* A target that may yet prove to be a number forgets its rarer values from here on. */
static void outgrow_classes(BpnScanColumn *column)
{
    if (!column->census ||
        column->census->rows[BPN_SPELT_WORD] > column->present - BPN_MAX_CLASSES / 2)
        bpn_refuse_many_classes(column->name);
    column->dictionary->budget = column->dictionary->bytes;
}

static BpnCategory *add_category(BpnScanColumn *column, Datum value, BpnScalar *scalar)
{
    double number;

    if (!column->dictionary->budget && bpn_dictionary_size(column->dictionary) == BPN_MAX_CLASSES)
        outgrow_classes(column);

    BpnKey key = bpn_scalar_key(scalar, column->column.type);
    BpnCategory *category =
        bpn_add_category(column->dictionary, key, bpn_spell_label(&column->reader, value, scalar));

    category->order[0] = column->reader.is_enum ? bpn_enum_order(value) : scalar->number[0];
    category->order[1] = scalar->number[1];
    if (column->census)
        category->spelling = bpn_read_spelling(scalar->text, scalar->length, &number);
    return category;
}

/* NULL if the value is new and not to be added. */
static BpnCategory *count_scalar(BpnScanColumn *column, Datum value, BpnScalar *scalar)
{
    BpnCategory *category = bpn_match_category(column->dictionary, scalar, column->column.type);

    column->present++;
    if (!category && column->if_unseen == BPN_UNSEEN_IS_ERROR)
        BPN_ERROR(ERRCODE_DATA_EXCEPTION, "Leave its rows out, or train without \"warm_start\".",
                  "column \"%s\" has the class \"%s\", which the model does not", column->name,
                  bpn_from_utf8(bpn_spell_label(&column->reader, value, scalar)));
    if (!category && column->if_unseen == BPN_UNSEEN_IS_ADDED)
        category = add_category(column, value, scalar);
    if (category)
        category->count++;
    return category;
}

void bpn_count_value(BpnScanColumn *column, Datum value)
{
    BpnScalar scalar = bpn_read_scalar(&column->reader, value);

    count_scalar(column, value, &scalar);
}

static bool is_spooled(const BpnTextCensus *census, BpnSpelling spelling)
{
    return bpn_spelt_as(spelling, BPN_PLAIN_NUMBERS | BPN_ISO_DATES) || census->must_be_number;
}

static void count_spelling(BpnTextCensus *census, BpnSpelling spelling, const BpnScalar *scalar,
                           int64 row)
{
    double number;

    census->rows[spelling]++;
    /* A row that a later target skips leaves an entry, which the next row's must replace. */
    if (!is_spooled(census, spelling))
        return;
    bpn_read_spelling(scalar->text, scalar->length, &number);
    bpn_begin_entry(census->spool, row, 2 * census->id + bpn_spelt_as(spelling, BPN_ISO_DATES));
    bpn_write_spool(census->spool, &number, sizeof number);
}

/* Notes a category whose further rows need only be counted. */
static void note_category(const BpnScanColumn *column, BpnCategory *category, BpnRowCells *row)
{
    if (!row->recalls || (column->census && is_spooled(column->census, category->spelling)) ||
        (column->texts && (column->if_unseen != BPN_UNSEEN_IS_ADDED ||
                           !bpn_knows_text(column->texts, category->code))))
        return;
    *row->recalls[column->attribute] = (BpnRecall){column, category, column->dictionary->next_code};
}

static bool write_recalled(BpnScanColumn *column, BpnRowCells *row)
{
    const BpnRecall *recall = row->recalls ? row->recalls[column->attribute] : NULL;

    if (!recall || recall->column != column || recall->next_code != column->dictionary->next_code)
        return false;
    column->present++;
    recall->category->count++;
    if (column->census)
        column->census->rows[recall->category->spelling]++;
    *(uint32 *)(row->bytes + column->field.offset) = recall->category->code;
    return true;
}

/* `value` is needed only if the scalar is not text. */
static bool write_scalar(BpnScanColumn *column, Datum value, BpnScalar given, BpnRowCells *row)
{
    const BpnField *field = &column->field;
    void *cell = row->bytes + field->offset;
    BpnScalar scalar = bpn_apply_reading(&column->column, given);

    if (field->cell != BPN_CELL_CODE) {
        column->unparsed += given.text && scalar.missing;
        bpn_set_real(cell, field->cell == BPN_CELL_DOUBLE, 0,
                     scalar.missing ? NAN : scalar.number[0]);
        return !scalar.missing;
    }

    BpnCategory *category = scalar.missing ? NULL : count_scalar(column, value, &scalar);

    if (category && column->census)
        count_spelling(column->census, category->spelling, &scalar, row->number);
    /* A model's label may stand for other spellings too, whose words are not quite the same. */
    if (column->texts && !scalar.missing)
        bpn_note_text(column->texts, bpn_language_text(&scalar),
                      column->if_unseen == BPN_UNSEEN_IS_ADDED ? category->code : BPN_NULL_CODE,
                      row->number);
    if (category)
        note_category(column, category, row);
    *(uint32 *)cell = scalar.missing ? BPN_NULL_CODE
                      : category     ? category->code
                                     : (uint32)field->label_count;
    return !scalar.missing;
}

/* As a category, a set of tags has no labels. */
static bool write_tags(BpnScanColumn *column, BpnText tags, BpnRowCells *row)
{
    *(uint32 *)(row->bytes + column->field.offset) = 0;
    bpn_note_text(column->texts, tags, BPN_NULL_CODE, row->number);
    return true;
}

bool bpn_write_path_cells(BpnScanColumn *column, JsonbValue *root, BpnRowCells *row)
{
    JsonbValue *value = bpn_value_at_path(&column->column, root);
    void *cells = row->bytes + column->field.offset;

    column->absent += !value;
    if (column->column.bag == BPN_BAG_OF_TAGS) {
        BpnText tags;

        bpn_clear_field(&column->field, row->bytes);
        return bpn_path_tags(value, column->name, &tags) && write_tags(column, tags, row);
    }
    if (column->field.kind != BPN_FIELD_ARRAY)
        return write_scalar(column, 0, bpn_path_scalar(value), row);
    bpn_path_array(&column->column, value, cells);
    return bpn_all_finite(cells, column->field.length, sizeof(double));
}

/* A uuid that nobody listed is most often a primary key, and is then not worth looking up. */
static bool write_unique_uuid(BpnScanColumn *column, BpnRowCells *row)
{
    if (column->present < ROWS_TO_REPEAT || column->column.type != BPN_TYPE_UUID ||
        !column->column.optional || column->if_unseen != BPN_UNSEEN_IS_ADDED ||
        column->dictionary->next_code != column->present)
        return false;
    column->present++;
    *(uint32 *)(row->bytes + column->field.offset) = column->dictionary->next_code++;
    return true;
}

bool bpn_write_cells(BpnScanColumn *column, Datum value, bool null, BpnRowCells *row)
{
    const BpnField *field = &column->field;
    bool doubles = field->cell == BPN_CELL_DOUBLE;
    void *cells = row->bytes + field->offset;

    if (null) {
        bpn_clear_field(field, row->bytes);
        return false;
    }
    if (write_recalled(column, row) || write_unique_uuid(column, row))
        return true;
    if (column->paths) {
        bpn_count_paths(column->paths, bpn_unpack_document(column->reader.base, value),
                        row->number);
        return true;
    }
    if (column->column.in_json)
        return bpn_write_path_cells(
            column, bpn_document_root(&row->document, column->reader.base, value), row);
    if (column->column.bag == BPN_BAG_OF_TAGS)
        return write_tags(column, bpn_read_tags(&column->reader, value), row);
    if (field->cell == BPN_CELL_CODE || column->column.reading == BPN_READ_PARSED)
        return write_scalar(column, value, bpn_read_scalar(&column->reader, value), row);
    if (field->kind == BPN_FIELD_ARRAY)
        return bpn_read_array(&column->reader, value, field->length, doubles, cells);

    double number = bpn_read_number(&column->reader, value);

    bpn_set_real(cells, doubles, 0, number);
    return !isnan(number);
}
