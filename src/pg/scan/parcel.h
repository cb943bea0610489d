/* The values that a parallel worker sends its leader, for a run of rows from one piece. */
#ifndef BPN_PARCEL_H
#define BPN_PARCEL_H

#include "pg/scan/receiver.h"

typedef struct BpnParcel {
    int64 piece;
    int32 rows;
    bool ends_piece;
} BpnParcel;

typedef struct BpnPacker {
    StringInfoData bytes; /* they start with the BpnParcel */
    List *attributes;
    struct BpnPackedValue *packed;
} BpnPacker;

BpnPacker bpn_create_packer(List *attributes);
void bpn_start_parcel(BpnPacker *packer);
/* `refused` is one more attribute to send, or -1. */
void bpn_pack_row(BpnPacker *packer, const TupleTableSlot *slot, int refused);

static inline BpnParcel *bpn_packed_parcel(const BpnPacker *packer)
{
    return (BpnParcel *)packer->bytes.data;
}

typedef struct BpnUnpacker {
    BpnHalfRow row; /* its values point into the parcel */
    const char *next;
    List *attributes;
    struct BpnUnpackedValue *unpacked;
} BpnUnpacker;

BpnUnpacker bpn_create_unpacker(List *attributes, TupleDesc columns);
void bpn_open_parcel(BpnUnpacker *unpacker, const BpnParcel *parcel);
void bpn_unpack_row(BpnUnpacker *unpacker);

#endif
