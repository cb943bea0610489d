/*
 * A group is known by the hash that a hash join would give its value, so values that are equal in
 * SQL are one group, whatever their type, and no dictionary grows with the rows.
 */
#include "pg/scan/split_keys.h"

#include "catalog/pg_collation.h"
#include "utils/builtins.h"
#include "utils/typcache.h"

#include "model/random.h"

#define HASH_BITS 48

static const BpnField key_field = {.kind = BPN_FIELD_NUMBER, .cell = BPN_CELL_DOUBLE, .length = 1};

void bpn_add_group_key(BpnSplitKeys *keys, const BpnQuery *query, int attribute)
{
    Form_pg_attribute column = TupleDescAttr(query->columns, attribute);
    TypeCacheEntry *type = lookup_type_cache(column->atttypid, TYPECACHE_HASH_EXTENDED_PROC);

    if (!OidIsValid(type->hash_extended_proc))
        BPN_ERROR(ERRCODE_DATATYPE_MISMATCH, "Cast it to text.",
                  "column \"%s\" of option \"group_column\" is of type %s, which cannot be hashed",
                  bpn_column_name(query, attribute), format_type_be(column->atttypid));
    keys->group = key_field;
    keys->group_attribute = attribute;
    fmgr_info(type->hash_extended_proc, &keys->hash);
    keys->collation =
        OidIsValid(column->attcollation) ? column->attcollation : DEFAULT_COLLATION_OID;
}

void bpn_add_time_key(BpnSplitKeys *keys, const BpnQuery *query, int attribute)
{
    BpnReader reader =
        bpn_model_reader(TupleDescAttr(query->columns, attribute)->atttypid,
                         bpn_column_name(query, attribute), query->extra_money_decimals);

    if (!bpn_type_traits[reader.type].read_as_number)
        BPN_ERROR(ERRCODE_DATATYPE_MISMATCH, "Cast it to a date, a timestamp or a number.",
                  "column \"%s\" of option \"time_column\" is of type %s", reader.column,
                  format_type_be(reader.base));
    keys->time = key_field;
    keys->time_attribute = attribute;
    keys->time_reader = reader;
}

void bpn_place_split_keys(BpnSplitKeys *keys, BpnRowFile *file)
{
    if (keys->group.cell != BPN_CELL_NONE)
        bpn_place_field(file, &keys->group);
    if (keys->time.cell != BPN_CELL_NONE)
        bpn_place_field(file, &keys->time);
}

static double group_by_hash(uint64 hash)
{
    return (double)(bpn_random(hash, 0) >> (64 - HASH_BITS));
}

static double group_of(BpnSplitKeys *keys, const TupleTableSlot *slot)
{
    if (slot->tts_isnull[keys->group_attribute])
        return NAN;
    return group_by_hash(DatumGetUInt64(FunctionCall2Coll(
        &keys->hash, keys->collation, slot->tts_values[keys->group_attribute], UInt64GetDatum(0))));
}

void bpn_group_lone_rows(const BpnSplitKeys *keys, int64 first, BpnDraft *draft, int32 row_bytes)
{
    for (int64 r = 0; keys->group.cell != BPN_CELL_NONE && r < draft->count; r++) {
        double *group = (double *)(draft->rows + r * row_bytes + keys->group.offset);

        if (isnan(*group))
            *group = group_by_hash(bpn_random(0, (uint64)(first + r)));
    }
}

static double time_of(const BpnSplitKeys *keys, const TupleTableSlot *slot)
{
    double time = slot->tts_isnull[keys->time_attribute]
                      ? NAN
                      : bpn_read_number(&keys->time_reader, slot->tts_values[keys->time_attribute]);

    if (isnan(time))
        BPN_ERROR(ERRCODE_NULL_VALUE_NOT_ALLOWED, "Leave those rows out, or give them a time.",
                  "column \"%s\" of option \"time_column\" has a missing value",
                  keys->time_reader.column);
    return time;
}

void bpn_write_split_keys(BpnSplitKeys *keys, const TupleTableSlot *slot, char *row)
{
    if (keys->group.cell != BPN_CELL_NONE)
        *(double *)(row + keys->group.offset) = group_of(keys, slot);
    if (keys->time.cell != BPN_CELL_NONE)
        *(double *)(row + keys->time.offset) = time_of(keys, slot);
}
