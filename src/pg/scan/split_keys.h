/* The columns of group_column and time_column, which decide what rows are held out. */
#ifndef BPN_SPLIT_KEYS_H
#define BPN_SPLIT_KEYS_H

#include "pg/scan/query.h"
#include "pg/types/values.h"

/* Zeroed, it has neither. */
typedef struct BpnSplitKeys {
    BpnField group;
    int group_attribute;
    FmgrInfo hash;
    Oid collation;

    BpnField time;
    int time_attribute;
    BpnReader time_reader;
} BpnSplitKeys;

void bpn_add_group_key(BpnSplitKeys *keys, const BpnQuery *query, int attribute);
void bpn_add_time_key(BpnSplitKeys *keys, const BpnQuery *query, int attribute);

void bpn_place_split_keys(BpnSplitKeys *keys, BpnRowFile *file);
void bpn_write_split_keys(BpnSplitKeys *keys, const TupleTableSlot *slot, char *row);
/* NULL equals nothing, so once such a row has its number it gets a group of its own. */
void bpn_group_lone_rows(const BpnSplitKeys *keys, int64 first, BpnDraft *draft, int32 row_bytes);

#endif
