/*
 * Values are tallied by their very bytes, and not by their keys. So it makes no difference to a
 * label or a text which of a category's spellings came first in a parcel.
 */
#include "pg/scan/categories.h"

#include "utils/datum.h"

#include "pg/types/bag_text.h"

/* Its text may be kept once for each row, and that must not make the parcel's work unbounded. */
static uint32 count_row(const BpnScanColumn *column, BpnTallied *value)
{
    if (column->keeper)
        *column->tally->parcel_bytes += Min(value->length, BPN_MAX_TEXT_BYTES);
    return bpn_count_tallied(column->tally, value);
}

static int32 append(BpnTalliedValue *value, char **end, BpnKey bytes)
{
    char *start = memcpy(*end, bytes.bytes, bytes.length);

    start[bytes.length] = '\0';
    *end += bytes.length + 1;
    return (int32)(start - (char *)value);
}

static BpnTalliedValue *add_value(BpnTally *tally, BpnKey own, uint32 hash, BpnKey key,
                                  BpnKey label)
{
    bool is_key = bpn_same_key(own, key);
    bool is_label = bpn_same_key(own, label);
    BpnTalliedValue *value =
        bpn_add_tallied(tally, own, hash, sizeof(BpnTalliedValue),
                        (is_key ? 0 : (Size)key.length + 1) + (is_label ? 0 : label.length + 1));
    char *end = bpn_extra_bytes(&value->tallied);

    value->key_hash = is_key ? hash : bpn_hash_key(key);
    value->key_start = is_key ? value->tallied.start : append(value, &end, key);
    value->key_length = key.length;
    value->label_start = is_label ? value->tallied.start : append(value, &end, label);
    value->label_length = label.length;
    value->number = NAN;
    return value;
}

/* `datum` is needed only if the scalar is not text. */
static uint32 tally_new(BpnScanColumn *column, BpnKey own, uint32 hash, Datum datum,
                        BpnScalar given)
{
    BpnScalar scalar = bpn_apply_reading(&column->column, given);

    if (scalar.missing)
        return BPN_NULL_CODE;

    BpnKey key = bpn_scalar_key(&scalar, column->column.type);
    const char *label =
        scalar.text ? scalar.text : bpn_spell_label(&column->reader, datum, &scalar);
    BpnTalliedValue *value =
        add_value(column->tally, own, hash, key,
                  (BpnKey){label, scalar.text ? scalar.length : (int)strlen(label)});

    value->order[0] = column->reader.is_enum ? bpn_enum_order(datum) : scalar.number[0];
    value->order[1] = scalar.number[1];
    value->json_number = scalar.json_number;
    value->json_boolean = scalar.json_boolean;
    if (column->census)
        value->spelling = bpn_read_spelling(scalar.text, scalar.length, &value->number);
    return count_row(column, &value->tallied);
}

static uint32 tally_as_it_is(BpnScanColumn *column, BpnKey own)
{
    uint32 hash = bpn_hash_key(own);
    BpnTalliedValue *value = bpn_find_tallied(column->tally, own, hash);

    return count_row(column,
                     &(value ? value : add_value(column->tally, own, hash, own, own))->tallied);
}

uint32 bpn_tally_tags(BpnScanColumn *column, BpnText tags)
{
    return tally_as_it_is(column, (BpnKey){tags.bytes, tags.length});
}

/* Text can have the same bytes as a number or a boolean, and must be told apart from them. */
uint32 bpn_tally_path_scalar(BpnScanColumn *column, BpnScalar given)
{
    BpnKey own = {given.text, given.length};

    if (given.missing)
        return BPN_NULL_CODE;
    if (given.json_number || given.json_boolean)
        own = (BpnKey){pnstrdup(given.text, given.length), given.length + 1};

    uint32 hash = bpn_hash_key(own);
    BpnTallied *value = bpn_find_tallied(column->tally, own, hash);

    return value ? count_row(column, value) : tally_new(column, own, hash, 0, given);
}

/* Fetches a value that is compressed or lies elsewhere. */
static BpnKey bytes_of(const BpnScanColumn *column, Datum *value)
{
    if (column->by_value)
        return (BpnKey){(const char *)value, sizeof *value};
    if (column->type_length != -1)
        return (BpnKey){DatumGetPointer(*value),
                        (int)datumGetSize(*value, false, column->type_length)};

    struct varlena *whole = PG_DETOAST_DATUM_PACKED(*value);

    *value = PointerGetDatum(whole);
    return (BpnKey){VARDATA_ANY(whole), (int)VARSIZE_ANY_EXHDR(whole)};
}

uint32 bpn_tally_datum(BpnScanColumn *column, Datum datum)
{
    if (column->has_had_enough)
        return tally_as_it_is(column, (BpnKey){"", 0});

    BpnKey own = bytes_of(column, &datum);
    uint32 hash = bpn_hash_key(own);
    BpnTallied *value = bpn_find_tallied(column->tally, own, hash);

    return value ? count_row(column, value)
                 : tally_new(column, own, hash, datum, bpn_read_scalar(&column->reader, datum));
}

BpnKeptValue bpn_value_to_keep(const BpnScanColumn *column, const BpnTalliedValue *value)
{
    BpnText text = {bpn_label_of(value), value->label_length};

    if (column->column.bag == BPN_BAG_OF_TAGS)
        return (BpnKeptValue){text, BPN_BAG_OF_TAGS, value->number, value->spelling};
    text = bpn_language_text(&(BpnScalar){.text = text.bytes, .length = text.length});
    return (BpnKeptValue){text, BPN_BAG_OF_WORDS, value->number, value->spelling};
}

/* Afterwards the order has the places of just those values that are to be kept. */
static bool write_column(const BpnScanColumn *column, BpnPackedTally *tally, int32 row_bytes,
                         char *rows)
{
    uint32 *order = bpn_packed_order(tally);
    uint32 first_to_keep = column->keeper ? tally->early_codes : BPN_NULL_CODE;
    bool keeps_any = false;

    for (int32 r = 0; r < tally->order_length; r++, rows += row_bytes) {
        uint32 *cell = bpn_code_cell(&column->field, rows);
        uint32 place = *cell;

        if (place == BPN_NULL_CODE)
            continue;
        *cell = tally->codes_by_row ? order[r] : ((BpnTallied *)bpn_tallied_at(tally, place))->code;
        order[r] = *cell >= first_to_keep ? place : BPN_NULL_CODE;
        keeps_any |= *cell >= first_to_keep;
    }
    return keeps_any;
}

static void keep_row(List *columns, List *tallies, int32 row, StringInfo chunk)
{
    ListCell *column;
    ListCell *tally;

    forboth(column, columns, tally, tallies)
    {
        uint32 place = bpn_packed_order(lfirst(tally))[row];

        if (place == BPN_NULL_CODE)
            continue;

        BpnTalliedValue *value = bpn_tallied_at(lfirst(tally), place);

        if (value->kept_entry > 0)
            bpn_repeat_entry(chunk, value->kept_entry, row);
        else
            value->kept_entry = bpn_keep_value(((BpnScanColumn *)lfirst(column))->keeper, chunk,
                                               row, bpn_value_to_keep(lfirst(column), value));
    }
}

void bpn_write_codes(List *columns, BpnParcel *parcel, const BpnRowFile *file, char *rows,
                     BpnSpool *kept, int stream)
{
    BpnPackedTally *tally = parcel->tallies;
    List *keeping = NIL;
    List *tallies = NIL;
    StringInfoData chunk;
    ListCell *cell;

    foreach (cell, columns) {
        BpnScanColumn *column = lfirst(cell);

        column->has_had_enough = tally->has_had_enough;
        if (column->field.cell == BPN_CELL_CODE &&
            write_column(column, tally, file->row_bytes, rows)) {
            keeping = lappend(keeping, column);
            tallies = lappend(tallies, tally);
        }
        tally = bpn_next_tally(tally);
    }
    initStringInfo(&chunk);
    for (int32 r = 0; keeping && r < parcel->rows; r++)
        keep_row(keeping, tallies, r, &chunk);
    if (chunk.len > 0)
        bpn_write_chunk(kept, stream, parcel->first_row, &chunk);
}
