/* Writes one column's value into a row of the file, and counts it. */
#ifndef BPN_CELLS_H
#define BPN_CELLS_H

#include "pg/scan/receiver.h"
#include "pg/scan/scan_column.h"
#include "pg/types/documents.h"

/* The row that is being written. */
typedef struct BpnRowCells {
    char *bytes;
    int64 number;
    BpnRecall **recalls; /* by attribute, or NULL */
    BpnLastDocument document;
} BpnRowCells;

/* Without its offset. */
BpnField bpn_field_of(const BpnScanColumn *column);

/* Whether bpn_write_plain_cells can write the feature. */
bool bpn_is_plain(const BpnScanColumn *column);

/* Each returns whether the value is all there. `root` is NULL for a NULL document. */
bool bpn_write_cells(BpnScanColumn *column, Datum value, bool null, BpnRowCells *row);
bool bpn_write_path_cells(BpnScanColumn *column, JsonbValue *root, BpnRowCells *row);

/* Counts a value in the dictionary of a column whose cells are numbers. */
void bpn_count_value(BpnScanColumn *column, Datum value);

__attribute__((noreturn)) void bpn_refuse_many_classes(const char *column);

#endif
