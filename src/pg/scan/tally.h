/*
 * The different values of one column in a parcel, in the order in which they first came, and how
 * often each did. A value is converted once a parcel, and its code is looked up once too.
 */
#ifndef BPN_TALLY_H
#define BPN_TALLY_H

#include "pg/types/dictionary.h"

#include "lib/stringinfo.h"

/* It starts a structure of the column's own. The value's bytes, a 0 and any extra bytes follow. */
typedef struct BpnTallied {
    uint32 size; /* of all that */
    uint32 hash;
    int32 start; /* of the value's bytes */
    int32 length;
    uint32 count;
    uint32 code; /* which the session gives it */
} BpnTallied;

/* A value's *place* is its offset in `values`. */
typedef struct BpnTally {
    StringInfoData values;
    int32 count;
    uint32 mask;
    uint32 *buckets;      /* open addressing: a place, or BPN_NULL_CODE */
    StringInfoData order; /* the place of each value as it came, if the column notes that */
    Size *parcel_bytes;   /* which it adds to as it grows */
} BpnTally;

BpnTally *bpn_create_tally(Size *parcel_bytes);
void bpn_empty_tally(BpnTally *tally);

static inline BpnKey bpn_tallied_key(const BpnTallied *value)
{
    return (BpnKey){(const char *)value + value->start, value->length};
}

static inline char *bpn_extra_bytes(BpnTallied *value)
{
    return (char *)value + value->start + value->length + 1;
}

/* The results of these are valid until the next is added. The second zeroes `size` bytes. */
void *bpn_find_tallied(const BpnTally *tally, BpnKey key, uint32 hash);
void *bpn_add_tallied(BpnTally *tally, BpnKey key, uint32 hash, Size size, Size extra_bytes);

/* Returns its place. */
static inline uint32 bpn_count_tallied(const BpnTally *tally, BpnTallied *value)
{
    value->count++;
    return (uint32)((char *)value - tally->values.data);
}

/* Finds or adds a value that is only its bytes, counts it, and returns its place. */
uint32 bpn_tally_key(BpnTally *tally, BpnKey key);

/* BPN_NULL_CODE stands for a missing value. */
static inline void bpn_note_order(BpnTally *tally, uint32 place)
{
    StringInfo order = &tally->order;

    if (unlikely(order->len + (int)sizeof place >= order->maxlen))
        enlargeStringInfo(order, sizeof place);
    *(uint32 *)(order->data + order->len) = place;
    order->len += sizeof place;
    *tally->parcel_bytes += sizeof place;
}

/* A tally as a parcel carries it. Its values follow, and then their order. It has no pointers. */
typedef struct BpnPackedTally {
    int32 count;
    uint32 value_bytes;
    int32 order_length;

    /* The session's answer, beside the values' codes. */
    uint32 early_codes;  /* the session keeps the values of so many, and no row need */
    bool codes_by_row;   /* a value may have had several, so they are in place of the order */
    bool has_had_enough; /* further values need not be told apart */
} pg_attribute_aligned(MAXIMUM_ALIGNOF) BpnPackedTally;

Size bpn_packed_tally_size(const BpnTally *tally);
void bpn_pack_tally(const BpnTally *tally, BpnPackedTally *packed);

static inline void *bpn_tallied_at(BpnPackedTally *tally, uint32 place)
{
    return (char *)(tally + 1) + place;
}

/* The first if `value` is NULL, and NULL after the last. */
static inline void *bpn_next_tallied(BpnPackedTally *tally, void *value)
{
    char *next = value ? (char *)value + ((BpnTallied *)value)->size : bpn_tallied_at(tally, 0);

    return next < (char *)bpn_tallied_at(tally, tally->value_bytes) ? next : NULL;
}

static inline uint32 *bpn_packed_order(BpnPackedTally *tally)
{
    return bpn_tallied_at(tally, tally->value_bytes);
}

static inline BpnPackedTally *bpn_next_tally(BpnPackedTally *tally)
{
    return (BpnPackedTally *)MAXALIGN(bpn_packed_order(tally) + tally->order_length);
}

#endif
