/* A model's columns, and the traits of their types. Code asks the traits, not a type's number. */
#ifndef BPN_COLUMN_H
#define BPN_COLUMN_H

#include "model/codec.h"
#include "model/tokens.h"

#define BPN_MAX_COLUMNS 1664 /* PostgreSQL's limit for a select list */
#define BPN_MAX_DEPTH 16     /* of a path in a JSON document */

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

/* How a value as it is given becomes the column's. Stored: append only. */
typedef enum BpnReading {
    BPN_READ_EXACTLY,
    BPN_READ_LOOSELY, /* text with no label takes the one that differs only in how it is written */
    BPN_READ_PARSED,  /* text is read as the column's type, and is missing if it is none */
    BPN_READ_WORDS    /* loosely, the text that the parsed feature before this one cannot read */
} BpnReading;
#define BPN_READINGS (BPN_READ_WORDS + 1)

/*
 * A feature or a target. One column of a query, its *source*, can give several features, which are
 * adjacent and all have its name: a number and the words among it, or the paths of a document.
 */
typedef struct BpnColumn {
    char *name;
    BpnType type;
    int32_t length; /* its values in the raw row */
    bool categorical;
    int32_t label_count;
    char **labels;

    BpnReading reading;
    bool optional; /* a row or an object may lack it, and then it is missing */
    bool in_json;  /* its source is a document, in which it lies at `depth` keys */
    int32_t depth;
    char **keys;

    /* Derived by bpn_place_columns. */
    int32_t first_value;
    bool used; /* false if it was left out */
    bool is_exposure;
    int32_t source;      /* its place among features that are passed in order */
    BpnType parsed_type; /* for words, that of the feature before */
    BpnBagKind bag;      /* which a category can have besides */
    int32_t bag_number;
} BpnColumn;

static inline bool bpn_holds_array(const BpnColumn *column)
{
    return column->type == BPN_TYPE_ARRAY && !column->categorical;
}

/* Words are shown, shuffled and explained as one with the feature before them. */
static inline bool bpn_holds_words(const BpnColumn *column)
{
    return column->reading == BPN_READ_WORDS;
}

/* Whether one array may stand for it and all its like, when features are passed in order. */
static inline bool bpn_is_given_as_numbers(const BpnColumn *column)
{
    return (bpn_type_is(column->type, BPN_FAMILY_NUMBER) || bpn_holds_array(column)) &&
           column->reading == BPN_READ_EXACTLY && !column->in_json;
}

BpnDescribe bpn_code_column;
/* What format 1 lacks of a column. */
void bpn_code_reading(BpnCodec *codec, BpnColumn *column);

#endif
