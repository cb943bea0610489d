/* Rows of a fixed size in a temporary file. */
#ifndef BPN_ROW_FILE_H
#define BPN_ROW_FILE_H

#include "pg/scan/temp_file.h"

typedef struct BpnRowFile {
    File file;
    int64 rows;
    int32 row_bytes;
    int32 cell_bytes; /* of a row, before padding */
    bool has_doubles; /* then rows are padded to keep them aligned */
} BpnRowFile;

/* Gives a field its place at the end of the row. The file must have no rows yet. */
void bpn_place_field(BpnRowFile *file, BpnField *field);

/* Makes the field missing in a row. */
void bpn_clear_field(const BpnField *field, char *row);

/* Leaves room for more rows, which any process may then write, and returns the first's number. */
int64 bpn_reserve_rows(BpnRowFile *file, int32 count);

static inline uint32 *bpn_code_cell(const BpnField *field, char *row)
{
    return (uint32 *)(row + field->offset);
}

#endif
