/* The values lie end to end in one buffer, so packing them for another process is one copy. */
#include "pg/scan/tally.h"

#define FIRST_BUCKETS 64

static void empty_buckets(BpnTally *tally)
{
    memset(tally->buckets, 0xff, (tally->mask + 1) * sizeof(uint32));
}

BpnTally *bpn_create_tally(Size *parcel_bytes)
{
    BpnTally *tally = palloc(sizeof(BpnTally));

    *tally = (BpnTally){.mask = FIRST_BUCKETS - 1,
                        .buckets = palloc(FIRST_BUCKETS * sizeof(uint32)),
                        .parcel_bytes = parcel_bytes};
    initStringInfo(&tally->values);
    initStringInfo(&tally->order);
    empty_buckets(tally);
    return tally;
}

void bpn_empty_tally(BpnTally *tally)
{
    tally->count = tally->values.len = tally->order.len = 0;
    empty_buckets(tally);
}

static BpnTallied *value_at(const BpnTally *tally, uint32 place)
{
    return (BpnTallied *)(tally->values.data + place);
}

void *bpn_find_tallied(const BpnTally *tally, BpnKey key, uint32 hash)
{
    for (uint32 at = hash, place; (place = tally->buckets[at & tally->mask]) != BPN_NULL_CODE;
         at++) {
        BpnTallied *value = value_at(tally, place);

        if (value->hash == hash && bpn_same_key(bpn_tallied_key(value), key))
            return value;
    }
    return NULL;
}

static void fill_bucket(BpnTally *tally, uint32 place)
{
    uint32 at = value_at(tally, place)->hash;

    while (tally->buckets[at & tally->mask] != BPN_NULL_CODE)
        at++;
    tally->buckets[at & tally->mask] = place;
}

static void add_buckets(BpnTally *tally)
{
    tally->mask = 2 * tally->mask + 1;
    tally->buckets = repalloc(tally->buckets, (tally->mask + 1) * sizeof(uint32));
    empty_buckets(tally);
    for (uint32 place = 0; place < (uint32)tally->values.len; place += value_at(tally, place)->size)
        fill_bucket(tally, place);
}

void *bpn_add_tallied(BpnTally *tally, BpnKey key, uint32 hash, Size size, Size extra_bytes)
{
    Size whole = MAXALIGN(size + key.length + 1 + extra_bytes);
    uint32 place = (uint32)tally->values.len;

    /* Most buckets stay empty, since a search that meets a full one must fetch its value. */
    if ((uint32)++tally->count > tally->mask / 4)
        add_buckets(tally);
    enlargeStringInfo(&tally->values, (int)Min(whole, INT_MAX));
    tally->values.len += (int)whole;
    *tally->parcel_bytes += whole;

    BpnTallied *value = memset(value_at(tally, place), 0, size);

    *value = (BpnTallied){(uint32)whole, hash, (int32)size, key.length, 0, 0};
    memcpy((char *)value + size, key.bytes, key.length);
    bpn_extra_bytes(value)[-1] = '\0';
    fill_bucket(tally, place);
    return value;
}

uint32 bpn_tally_key(BpnTally *tally, BpnKey key)
{
    uint32 hash = bpn_hash_key(key);
    BpnTallied *value = bpn_find_tallied(tally, key, hash);

    return bpn_count_tallied(
        tally, value ? value : bpn_add_tallied(tally, key, hash, sizeof(BpnTallied), 0));
}

Size bpn_packed_tally_size(const BpnTally *tally)
{
    return MAXALIGN(sizeof(BpnPackedTally) + tally->values.len + tally->order.len);
}

void bpn_pack_tally(const BpnTally *tally, BpnPackedTally *packed)
{
    *packed = (BpnPackedTally){.count = tally->count,
                               .value_bytes = (uint32)tally->values.len,
                               .order_length = tally->order.len / (int)sizeof(uint32)};
    memcpy(bpn_tallied_at(packed, 0), tally->values.data, tally->values.len);
    memcpy(bpn_packed_order(packed), tally->order.data, tally->order.len);
}
