/* Lays out the cells of a row, and the rows of a file. */
#include "pg/scan/row_file.h"

#include "utils/guc.h"

void bpn_place_field(BpnRowFile *file, BpnField *field)
{
    bool doubles = field->cell == BPN_CELL_DOUBLE;

    file->has_doubles |= doubles;
    field->offset = doubles ? (int32)TYPEALIGN(sizeof(double), file->cell_bytes) : file->cell_bytes;
    file->cell_bytes = field->offset + field->length * bpn_cell_bytes(field->cell);
    file->row_bytes =
        file->has_doubles ? (int32)TYPEALIGN(sizeof(double), file->cell_bytes) : file->cell_bytes;
}

void bpn_clear_field(const BpnField *field, char *row)
{
    if (field->cell == BPN_CELL_CODE)
        *bpn_code_cell(field, row) = BPN_NULL_CODE;
    else if (field->cell != BPN_CELL_NONE)
        for (int i = 0; i < field->length; i++)
            bpn_set_real(row + field->offset, field->cell == BPN_CELL_DOUBLE, i, NAN);
}

int64 bpn_reserve_rows(BpnRowFile *file, int32 count)
{
    file->rows += count;
    if (file->rows > BPN_MAX_ROWS)
        BPN_ERROR(ERRCODE_PROGRAM_LIMIT_EXCEEDED, "Select a sample, with TABLESAMPLE for example.",
                  "the query returns more than " INT64_FORMAT " rows", BPN_MAX_ROWS);
    /* PostgreSQL counts a file against the limit by the last byte that its owner wrote. */
    if (temp_file_limit >= 0 && count > 0 && file->row_bytes > 0)
        bpn_write_temp_file(file->file, file->rows * file->row_bytes - 1, "", 1);
    return file->rows - count;
}
