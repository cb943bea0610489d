/* Writes the features whose cells depend on nothing but their values: numbers, times and arrays. */
#ifndef BPN_PLAIN_CELLS_H
#define BPN_PLAIN_CELLS_H

#include "pg/types/values.h"

typedef struct BpnPlainColumn {
    int attribute;
    int32 offset;
    int32 length;
    bool doubles;
    BpnReader reader;
} BpnPlainColumn;

typedef struct BpnPlainCells {
    bool rejects_missing;
    int float_count;  /* the columns of type real come first, */
    int double_count; /* and then those of double precision */
    int count;
    BpnPlainColumn columns[FLEXIBLE_ARRAY_MEMBER];
} BpnPlainCells;

static inline Size bpn_plain_cells_size(int count)
{
    return sizeof(BpnPlainCells) + count * sizeof(BpnPlainColumn);
}

void bpn_add_plain_column(BpnPlainCells *plain, int attribute, const BpnField *field,
                          const BpnReader *reader);

/* Returns the attribute of a value that must be refused, or -1. */
int bpn_write_plain_cells(const BpnPlainCells *plain, const TupleTableSlot *slot, char *row);

#endif
