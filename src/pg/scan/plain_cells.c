/* Columns of the two commonest types are copied in tight loops. */
#include "pg/scan/plain_cells.h"

#include "catalog/pg_type.h"

void bpn_add_plain_column(BpnPlainCells *plain, int attribute, const BpnField *field,
                          const BpnReader *reader)
{
    int place = reader->base == FLOAT4OID   ? plain->float_count++
                : reader->base == FLOAT8OID ? plain->float_count + plain->double_count++
                                            : plain->count;
    BpnPlainColumn *column = &plain->columns[place];

    memmove(column + 1, column, (plain->count++ - place) * sizeof(BpnPlainColumn));
    *column = (BpnPlainColumn){attribute, field->offset, field->length,
                               field->cell == BPN_CELL_DOUBLE, *reader};
}

static bool allows(const BpnPlainCells *plain, double number)
{
    return likely(isfinite(number)) || (isnan(number) && !plain->rejects_missing);
}

static bool write_column(const BpnPlainCells *plain, const BpnPlainColumn *column, Datum value,
                         bool null, char *cells)
{
    if (null) {
        for (int i = 0; i < column->length; i++)
            bpn_set_real(cells, column->doubles, i, NAN);
        return !plain->rejects_missing;
    }
    if (column->reader.type != BPN_TYPE_ARRAY) {
        double number = bpn_number_of(&column->reader, value);

        bpn_set_real(cells, column->doubles, 0, number);
        return allows(plain, number);
    }
    if (bpn_copy_array(&column->reader, value, column->length, column->doubles, cells) !=
        column->length)
        return false;
    if (bpn_all_finite(cells, column->length, bpn_real_size(column->doubles)))
        return true;
    for (int i = 0; i < column->length; i++)
        if (!allows(plain, bpn_get_real(cells, column->doubles, i)))
            return false;
    return true;
}

int bpn_write_plain_cells(const BpnPlainCells *plain, const TupleTableSlot *slot, char *row)
{
    const Datum *values = slot->tts_values;
    const bool *nulls = slot->tts_isnull;
    const BpnPlainColumn *column = plain->columns;

    for (const BpnPlainColumn *end = column + plain->float_count; column < end; column++) {
        float number = nulls[column->attribute] ? NAN : DatumGetFloat4(values[column->attribute]);

        if (unlikely(!isfinite(number)) && !allows(plain, number))
            return column->attribute;
        *(float *)(row + column->offset) = number;
    }
    for (const BpnPlainColumn *end = column + plain->double_count; column < end; column++) {
        double number = nulls[column->attribute] ? NAN : DatumGetFloat8(values[column->attribute]);

        if (!allows(plain, number))
            return column->attribute;
        *(double *)(row + column->offset) = number;
    }
    for (; column < plain->columns + plain->count; column++)
        if (!write_column(plain, column, values[column->attribute], nulls[column->attribute],
                          row + column->offset))
            return column->attribute;
    return -1;
}
