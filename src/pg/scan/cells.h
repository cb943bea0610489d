/* Writes one column's value into a row of a draft. */
#ifndef BPN_CELLS_H
#define BPN_CELLS_H

#include "pg/scan/scan_column.h"
#include "pg/types/documents.h"

/* The row that is being written, which is the draft's next. */
typedef struct BpnRowCells {
    char *bytes;
    BpnDraft *draft;
    BpnLastDocument document;
} BpnRowCells;

/* Without its offset. */
BpnField bpn_field_of(const BpnScanColumn *column);

/* Whether bpn_write_plain_cells can write the feature. */
bool bpn_is_plain(const BpnScanColumn *column);

/* Each returns whether the value is all there. */
bool bpn_write_cells(BpnScanColumn *column, Datum value, bool null, BpnRowCells *row);
bool bpn_write_path_cells(BpnScanColumn *column, JsonbValue *root, char *row);
/* It leaves no trace of a missing value, since that row is skipped. */
bool bpn_write_class(BpnScanColumn *target, Datum value, char *row);

void bpn_write_missing(BpnScanColumn *column, char *row);

#endif
