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
    keys->hash = palloc(sizeof(FmgrInfo));
    fmgr_info(type->hash_extended_proc, keys->hash);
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

List *bpn_split_key_attributes(const BpnSplitKeys *keys)
{
    List *attributes =
        keys->group.cell != BPN_CELL_NONE ? list_make1_int(keys->group_attribute) : NIL;

    return keys->time.cell != BPN_CELL_NONE
               ? list_append_unique_int(attributes, keys->time_attribute)
               : attributes;
}

void bpn_place_split_keys(BpnSplitKeys *keys, BpnRowFile *file)
{
    if (keys->group.cell != BPN_CELL_NONE)
        bpn_add_field(file, &keys->group);
    if (keys->time.cell != BPN_CELL_NONE)
        bpn_add_field(file, &keys->time);
}

/* NULL equals nothing, so such a row is a group of its own. */
static double group_of(const BpnSplitKeys *keys, const TupleTableSlot *slot, int64 number)
{
    uint64 hash = slot->tts_isnull[keys->group_attribute]
                      ? bpn_random(0, (uint64)number)
                      : DatumGetUInt64(FunctionCall2Coll(keys->hash, keys->collation,
                                                         slot->tts_values[keys->group_attribute],
                                                         UInt64GetDatum(0)));

    return (double)(bpn_random(hash, 0) >> (64 - HASH_BITS));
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

void bpn_write_split_keys(const BpnSplitKeys *keys, const TupleTableSlot *slot, int64 number,
                          char *row)
{
    if (keys->group.cell != BPN_CELL_NONE)
        *(double *)(row + keys->group.offset) = group_of(keys, slot, number);
    if (keys->time.cell != BPN_CELL_NONE)
        *(double *)(row + keys->time.offset) = time_of(keys, slot);
}
