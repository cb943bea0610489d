/*
 * Only all the rows show whether a text column holds numbers, language or plain categories. Until
 * then its *keeper* keeps the number that each value spells, and its cut text (model/tokens.h) if
 * it may get a bag.
 */
#ifndef BPN_KEEPER_H
#define BPN_KEEPER_H

#include "pg/scan/row_file.h"
#include "pg/scan/spool.h"
#include "pg/types/spelling.h"

/* A query's columns are kept in one stream of the spool, and the paths of documents in another. */
#define BPN_KEPT_STREAMS 2

typedef struct BpnKeptValue {
    BpnText text;
    BpnBagKind bag; /* that it would get */
    double number;
    BpnSpelling spelling;
} BpnKeptValue;

typedef struct BpnKeeper {
    int32 tag; /* its place among the scan's keepers */
    bool keeps_texts;

    /* The session keeps the values of the first few codes in memory. */
    uint32 early_codes;
    StringInfoData early;
    StringInfoData early_texts;

    /* Once it is settled, the cells that the rows get from it. One that they do not has none. */
    BpnField codes; /* which they have already */
    BpnField text;
    BpnField number;
    int spellings; /* those that count as the number */
    int target;    /* the target that the number is, or -1 */
} BpnKeeper;

BpnKeeper *bpn_create_keeper(int32 tag);
BpnDescribe bpn_code_keeper;

/* Offers it the value of the code after its early ones. */
void bpn_keep_early(BpnKeeper *keeper, BpnKeptValue value);
/*
 * For each row whose code is not early. `row` is counted from the chunk's first. Returns the
 * entry's place for bpn_repeat_entry, or 0 if the value needs none.
 */
int32 bpn_keep_value(const BpnKeeper *keeper, StringInfo chunk, int32 row, BpnKeptValue value);

/* The texts stay in the spool, and each row gets a cell that says where its own lies. */
void bpn_want_texts(BpnKeeper *keeper, const BpnField *codes, BpnSpool *spool);
/* A row that gets a number loses its code. */
void bpn_want_numbers(BpnKeeper *keeper, const BpnField *codes, int spellings, int target);

static inline bool bpn_is_wanted(const BpnKeeper *keeper)
{
    return keeper->codes.cell != BPN_CELL_NONE;
}

/* Fills in the wanted cells of a row. `streams` are readers of the spool. */
void bpn_write_kept_cells(List *keepers, BpnSpoolReader *const *streams, int64 number, char *row);

#endif
