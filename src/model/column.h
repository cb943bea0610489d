/* A model's columns, and the traits of their types. Code asks the traits, not a type's number. */
#ifndef BPN_COLUMN_H
#define BPN_COLUMN_H

#include "model/codec.h"

#define BPN_MAX_COLUMNS 1664 /* PostgreSQL's limit for a select list */

/* A column's type, as far as reading it and spelling its labels goes. Stored: append only. */
typedef enum BpnType {
    BPN_TYPE_INTEGER,
    BPN_TYPE_REAL,
    BPN_TYPE_DOUBLE,
    BPN_TYPE_NUMERIC,
    BPN_TYPE_BOOLEAN,
    BPN_TYPE_MONEY,
    BPN_TYPE_INTERVAL,
    BPN_TYPE_DATE,
    BPN_TYPE_TIMESTAMP,
    BPN_TYPE_TIMESTAMPTZ,
    BPN_TYPE_TIME,
    BPN_TYPE_TEXT,   /* and enums */
    BPN_TYPE_CHAR,   /* trailing spaces do not count */
    BPN_TYPE_CITEXT, /* case does not count */
    BPN_TYPE_UUID,
    BPN_TYPE_ARRAY, /* of numbers, and vectors */
    BPN_TYPE_OTHER  /* known only by its text */
} BpnType;
#define BPN_TYPES (BPN_TYPE_OTHER + 1)

/* When a model predicts, a type may stand in for any other of its family. */
typedef enum BpnTypeFamily {
    BPN_FAMILY_NUMBER,
    BPN_FAMILY_INSTANT,
    BPN_FAMILY_CLOCK,
    BPN_FAMILY_TEXT,
    BPN_FAMILY_UUID,
    BPN_FAMILY_ARRAY,
    BPN_FAMILY_OTHER
} BpnTypeFamily;

typedef struct BpnTypeTraits {
    const char *name; /* as errors have it */
    BpnTypeFamily family;
    bool read_as_number; /* one value is a number; else it is known by its text */
    bool has_parts;      /* one value may be made of others, as an array or a range is */
    const char *unit;    /* of that number, or NULL */
} BpnTypeTraits;

extern const BpnTypeTraits bpn_type_traits[];

static inline bool bpn_type_is(BpnType type, BpnTypeFamily family)
{
    return bpn_type_traits[type].family == family;
}

typedef struct BpnColumn {
    char *name;
    BpnType type;
    int32_t length; /* its values in the raw row */
    bool categorical;
    int32_t label_count;
    char **labels;

    /* Derived by bpn_place_columns. */
    int32_t first_value;
    bool used; /* false if it was left out */
} BpnColumn;

static inline bool bpn_holds_array(const BpnColumn *column)
{
    return column->type == BPN_TYPE_ARRAY && !column->categorical;
}

BpnDescribe bpn_code_column;

#endif
