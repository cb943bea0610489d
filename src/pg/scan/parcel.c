/*
 * A row is the refused attribute and then a tag for each value. Both ends keep the parcel's recent
 * values in a table of the same places, and a tag is such a place. A value's bytes follow its tag
 * only when it is new there. So a category is sent, and looked up, about once a parcel.
 */
#include "pg/scan/parcel.h"

#include "access/detoast.h"
#include "common/hashfn.h"
#include "executor/tuptable.h"
#include "utils/datum.h"

#define PLACES 8192
#define NEW_TAG PLACES /* added to the place */
#define NULL_TAG (2 * PLACES)

typedef struct BpnPackedValue {
    int32 attribute;
    int32 size;
    int32 offset; /* in the parcel; 0 for an empty place */
} BpnPackedValue;

typedef struct BpnUnpackedValue {
    Datum value;
    BpnRecall recall;
} BpnUnpackedValue;

static Size size_of(Form_pg_attribute column, Datum value)
{
    return column->attbyval ? sizeof(Datum) : datumGetSize(value, false, column->attlen);
}

BpnPacker bpn_create_packer(List *attributes)
{
    BpnPacker packer = {.attributes = attributes,
                        .packed = palloc(PLACES * sizeof(BpnPackedValue))};

    initStringInfo(&packer.bytes);
    bpn_start_parcel(&packer);
    return packer;
}

void bpn_start_parcel(BpnPacker *packer)
{
    memset(packer->packed, 0, PLACES * sizeof(BpnPackedValue));
    *bpn_packed_parcel(packer) = (BpnParcel){0};
    packer->bytes.len = sizeof(BpnParcel);
}

/* Returns the offset of `size` more bytes. */
static int32 make_room(StringInfo bytes, int alignment, Size size)
{
    int32 offset = (int32)TYPEALIGN(alignment, bytes->len);

    if (offset + size >= (Size)bytes->maxlen)
        enlargeStringInfo(bytes, alignment + (int)size);
    bytes->len = offset + (int)size;
    return offset;
}

static void pack_tag(BpnPacker *packer, int tag)
{
    int32 offset = make_room(&packer->bytes, sizeof(int16), sizeof(int16));

    *(int16 *)(packer->bytes.data + offset) = (int16)tag;
}

static void pack_value(BpnPacker *packer, const TupleTableSlot *slot, int attribute)
{
    Form_pg_attribute column = TupleDescAttr(slot->tts_tupleDescriptor, attribute);
    Datum value = slot->tts_values[attribute];

    if (slot->tts_isnull[attribute]) {
        pack_tag(packer, NULL_TAG);
        return;
    }
    /* The leader can follow a pointer to the disk, but not one into this process's memory. */
    if (column->attlen == -1 && VARATT_IS_EXTERNAL(DatumGetPointer(value)) &&
        !VARATT_IS_EXTERNAL_ONDISK(DatumGetPointer(value)))
        value = PointerGetDatum(detoast_external_attr((struct varlena *)DatumGetPointer(value)));

    const void *bytes = column->attbyval ? (const void *)&value : DatumGetPointer(value);
    int32 size = (int32)size_of(column, value);
    int place = (int)((hash_bytes(bytes, size) + murmurhash32(attribute)) % PLACES);
    BpnPackedValue *packed = &packer->packed[place];
    bool known = packed->offset && packed->attribute == attribute && packed->size == size &&
                 memcmp(packer->bytes.data + packed->offset, bytes, size) == 0;

    pack_tag(packer, known ? place : NEW_TAG + place);
    if (known)
        return;
    *packed = (BpnPackedValue){attribute, size, make_room(&packer->bytes, MAXIMUM_ALIGNOF, size)};
    memcpy(packer->bytes.data + packed->offset, bytes, size);
}

void bpn_pack_row(BpnPacker *packer, const TupleTableSlot *slot, int refused)
{
    ListCell *cell;

    pack_tag(packer, refused);
    if (refused >= 0)
        pack_value(packer, slot, refused);
    foreach (cell, packer->attributes)
        pack_value(packer, slot, lfirst_int(cell));
    bpn_packed_parcel(packer)->rows++;
}

BpnUnpacker bpn_create_unpacker(List *attributes, TupleDesc columns)
{
    return (BpnUnpacker){
        .row = {.slot = ExecStoreAllNullTuple(MakeSingleTupleTableSlot(columns, &TTSOpsVirtual)),
                .recalls = palloc0(columns->natts * sizeof(BpnRecall *))},
        .attributes = attributes,
        .unpacked = palloc0(PLACES * sizeof(BpnUnpackedValue))};
}

void bpn_open_parcel(BpnUnpacker *unpacker, const BpnParcel *parcel)
{
    unpacker->next = (const char *)(parcel + 1);
}

static int unpack_tag(BpnUnpacker *unpacker)
{
    const int16 *tag = (const int16 *)SHORTALIGN(unpacker->next);

    unpacker->next = (const char *)(tag + 1);
    return *tag;
}

static void unpack_value(BpnUnpacker *unpacker, int attribute)
{
    TupleTableSlot *slot = unpacker->row.slot;
    int tag = unpack_tag(unpacker);
    BpnUnpackedValue *unpacked = &unpacker->unpacked[(unsigned)tag % PLACES];

    slot->tts_isnull[attribute] = tag == NULL_TAG;
    if (tag == NULL_TAG)
        return;
    if (tag >= NEW_TAG) {
        Form_pg_attribute column = TupleDescAttr(slot->tts_tupleDescriptor, attribute);
        const char *bytes = (const char *)MAXALIGN(unpacker->next);

        *unpacked = (BpnUnpackedValue){.value = column->attbyval ? *(const Datum *)bytes
                                                                 : PointerGetDatum(bytes)};
        unpacker->next = bytes + size_of(column, unpacked->value);
    }
    slot->tts_values[attribute] = unpacked->value;
    unpacker->row.recalls[attribute] = &unpacked->recall;
}

void bpn_unpack_row(BpnUnpacker *unpacker)
{
    ListCell *cell;

    unpacker->row.refused = unpack_tag(unpacker);
    if (unpacker->row.refused >= 0)
        unpack_value(unpacker, unpacker->row.refused);
    foreach (cell, unpacker->attributes)
        unpack_value(unpacker, lfirst_int(cell));
}
