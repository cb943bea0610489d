/* What takes a query's rows, and the part of its work that it can leave to parallel workers. */
#ifndef BPN_RECEIVER_H
#define BPN_RECEIVER_H

#include "pg/scan/plain_cells.h"
#include "pg/scan/row_file.h"
#include "pg/types/dictionary.h"

#include "tcop/dest.h"

/* What the receiver made of a value when it last came. Zeroed, it is of no column. */
typedef struct BpnRecall {
    const void *column;
    BpnCategory *category;
    uint32 next_code; /* the dictionary's, since the category moves when another is added */
} BpnRecall;

/* A row whose plain cells are written. The slot may hold only the attributes asked for. */
typedef struct BpnHalfRow {
    TupleTableSlot *slot;
    int refused;         /* what bpn_write_plain_cells returned; the slot has that value too */
    BpnRecall **recalls; /* by attribute; NULL for a row that no parallel worker sent */
} BpnHalfRow;

/* Workers write the plain cells, and the rows into the file. */
typedef struct BpnRowShare {
    BpnRowFile *file;
    const BpnPlainCells *plain;
    List *attributes; /* that the other cells come from */
} BpnRowShare;

/* Without `share`, a receiver gets whole rows from the workers, in order. */
typedef struct BpnReceiver {
    DestReceiver base;
    /* Returns false while the places of the cells are not settled. */
    bool (*share)(struct BpnReceiver *self, BpnRowShare *share);
    /* Writes the other cells, and returns whether the row is kept. */
    bool (*finish_row)(struct BpnReceiver *self, const BpnHalfRow *row, char *cells);
} BpnReceiver;

#endif
