/* The columns of group_column and time_column, which decide what rows are held out. */
#ifndef BPN_SPLIT_KEYS_H
#define BPN_SPLIT_KEYS_H

#include "pg/scan/query.h"
#include "pg/scan/row_file.h"
#include "pg/types/values.h"

/* Zeroed, it has neither. */
typedef struct BpnSplitKeys {
    BpnField group;
    int group_attribute;
    FmgrInfo *hash;
    Oid collation;

    BpnField time;
    int time_attribute;
    BpnReader time_reader;
} BpnSplitKeys;

void bpn_add_group_key(BpnSplitKeys *keys, const BpnQuery *query, int attribute);
void bpn_add_time_key(BpnSplitKeys *keys, const BpnQuery *query, int attribute);

List *bpn_split_key_attributes(const BpnSplitKeys *keys);
void bpn_place_split_keys(BpnSplitKeys *keys, BpnRowFile *file);
/* `number` is the row's, in the file. */
void bpn_write_split_keys(const BpnSplitKeys *keys, const TupleTableSlot *slot, int64 number,
                          char *row);

#endif
