/* The traits of each column type, and the bytes of a column. */
#include "model/column.h"

#include "model/encoder.h"

const BpnTypeTraits bpn_type_traits[] = {
    [BPN_TYPE_INTEGER] = {"integer", BPN_FAMILY_NUMBER, true, false, NULL},
    [BPN_TYPE_REAL] = {"real", BPN_FAMILY_NUMBER, true, false, NULL},
    [BPN_TYPE_DOUBLE] = {"double precision", BPN_FAMILY_NUMBER, true, false, NULL},
    [BPN_TYPE_NUMERIC] = {"numeric", BPN_FAMILY_NUMBER, true, false, NULL},
    [BPN_TYPE_BOOLEAN] = {"boolean", BPN_FAMILY_NUMBER, true, false, NULL},
    [BPN_TYPE_MONEY] = {"money", BPN_FAMILY_NUMBER, true, false, NULL},
    [BPN_TYPE_INTERVAL] = {"interval", BPN_FAMILY_NUMBER, true, false, "seconds"},
    [BPN_TYPE_DATE] = {"date", BPN_FAMILY_INSTANT, true, false, "seconds since 1970 in UTC"},
    [BPN_TYPE_TIMESTAMP] = {"timestamp", BPN_FAMILY_INSTANT, true, false,
                            "seconds since 1970 in UTC"},
    [BPN_TYPE_TIMESTAMPTZ] = {"timestamptz", BPN_FAMILY_INSTANT, true, false,
                              "seconds since 1970 in UTC"},
    [BPN_TYPE_TIME] = {"time", BPN_FAMILY_CLOCK, true, false, "seconds"},
    [BPN_TYPE_TEXT] = {"text", BPN_FAMILY_TEXT, false, false, NULL},
    [BPN_TYPE_CHAR] = {"character", BPN_FAMILY_TEXT, false, false, NULL},
    [BPN_TYPE_CITEXT] = {"citext", BPN_FAMILY_TEXT, false, false, NULL},
    [BPN_TYPE_UUID] = {"uuid", BPN_FAMILY_UUID, false, false, NULL},
    [BPN_TYPE_ARRAY] = {"an array of numbers", BPN_FAMILY_ARRAY, false, true, NULL},
    [BPN_TYPE_OTHER] = {"a category", BPN_FAMILY_OTHER, false, true, NULL},
};
BPN_CHECK_TRAITS(bpn_type_traits, BPN_TYPES);

void bpn_code_column(BpnCodec *codec, void *structure)
{
    BpnColumn *column = structure;

    column->name = bpn_code_string(codec, column->name);
    column->type = bpn_code_int(codec, column->type, 0, BPN_TYPES - 1);
    column->categorical = bpn_code_bool(codec, column->categorical);

    bool array = bpn_holds_array(column);

    column->length = bpn_code_int(codec, column->length, !array, array ? BPN_MAX_WIDTH : 1);
    column->label_count =
        bpn_code_int(codec, column->label_count, 0, column->categorical ? BPN_MAX_IDS : 0);
    column->labels = bpn_code_array(codec, column->labels, column->label_count, sizeof(char *),
                                    bpn_code_string_at);
    bpn_code_require(codec,
                     array || column->categorical || bpn_type_traits[column->type].read_as_number);
}

static bool reading_suits_type(const BpnColumn *column)
{
    switch (column->reading) {
    case BPN_READ_EXACTLY:
        return !column->in_json || column->type == BPN_TYPE_ARRAY;
    case BPN_READ_PARSED:
        return !column->categorical && (bpn_type_is(column->type, BPN_FAMILY_NUMBER) ||
                                        bpn_type_is(column->type, BPN_FAMILY_INSTANT));
    case BPN_READ_LOOSELY:
    case BPN_READ_WORDS:
        break;
    }
    return column->categorical && bpn_type_is(column->type, BPN_FAMILY_TEXT);
}

void bpn_code_reading(BpnCodec *codec, BpnColumn *column)
{
    column->reading = bpn_code_int(codec, column->reading, 0, BPN_READINGS - 1);
    column->optional = bpn_code_bool(codec, column->optional);
    column->in_json = bpn_code_bool(codec, column->in_json);
    column->depth = bpn_code_int(codec, column->depth, 0, column->in_json ? BPN_MAX_DEPTH : 0);
    column->keys =
        bpn_code_array(codec, column->keys, column->depth, sizeof(char *), bpn_code_string_at);
    bpn_code_require(codec, reading_suits_type(column));
}
