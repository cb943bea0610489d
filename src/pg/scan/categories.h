/* The way of a category from its value, through a parcel's tally, to its code in a cell. */
#ifndef BPN_CATEGORIES_H
#define BPN_CATEGORIES_H

#include "pg/scan/scan_column.h"

/* An integer target with no more values than this may be classes. */
#define BPN_FEW_VALUES 20

/* All that the session needs to give a value its code. Its key and label may be its own bytes. */
typedef struct BpnTalliedValue {
    BpnTallied tallied;
    double order[2];
    double number; /* that it spells, where the column has a census */
    uint32 key_hash;
    int32 key_start;
    int32 key_length;
    int32 label_start;
    int32 label_length;
    int32 kept_entry; /* from bpn_keep_value, so that a parcel cuts each text once */
    uint8 spelling;
    bool json_number;
    bool json_boolean;
} BpnTalliedValue;

static inline BpnKey bpn_key_of(const BpnTalliedValue *value)
{
    return (BpnKey){(const char *)value + value->key_start, value->key_length};
}

static inline const char *bpn_label_of(const BpnTalliedValue *value)
{
    return (const char *)value + value->label_start;
}

/* Each returns the value's place in the column's tally, or BPN_NULL_CODE if it is missing. */
uint32 bpn_tally_datum(BpnScanColumn *column, Datum value);
uint32 bpn_tally_path_scalar(BpnScanColumn *column, BpnScalar given);
uint32 bpn_tally_tags(BpnScanColumn *column, BpnText tags);

BpnKeptValue bpn_value_to_keep(const BpnScanColumn *column, const BpnTalliedValue *value);

/* Turns the places in a draft's cells into codes, and keeps the values that the keepers need. */
void bpn_write_codes(List *columns, BpnParcel *parcel, const BpnRowFile *file, char *rows,
                     BpnSpool *kept, int stream);

#endif
