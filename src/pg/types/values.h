/* From SQL values to what a model reads. No reader depends on a session's settings. */
#ifndef BPN_VALUES_H
#define BPN_VALUES_H

#include "pg/bpn.h"

#define BPN_LARGEST_EXACT 9007199254740992.0 /* up to here, a double holds every integer */

/* How to read the values of one SQL type. */
typedef struct BpnReader {
    BpnType type;
    Oid base;    /* with domains resolved */
    Oid element; /* of an array, likewise; InvalidOid for a vector */
    bool half;   /* a halfvec */
    bool is_enum;
    double money_scale; /* the stored integer of an amount of 1 */
    const char *column; /* for errors */
} BpnReader;

/* One value. It is a number or UTF-8 text, as its type's traits say. */
typedef struct BpnScalar {
    bool missing;
    bool json_number; /* the text is that of a number in JSON */
    bool json_boolean;
    double number[2]; /* the second is what the first lacks of an integer beyond 2^53 */
    const char *text;
    int length;
} BpnScalar;

/* Two values are one category if their keys are equal. */
typedef struct BpnKey {
    const char *bytes;
    int length;
} BpnKey;

BpnReader bpn_reader(Oid type, const char *column);

/*
 * Only lc_monetary says how many decimals money has. A new model records the session's, and its
 * values must then be read with a reader that knows them.
 */
int32 bpn_session_extra_money_decimals(void);
BpnReader bpn_model_reader(Oid type, const char *column, int32 extra_money_decimals);

bool bpn_reads_json(const BpnReader *reader);
bool bpn_can_be_tags(const BpnReader *reader); /* an array or a tsvector */

/*
 * Refuses a reader whose values cannot stand for those that the column was trained on. For an
 * optional column it returns false instead, and the column is then missing.
 */
bool bpn_check_reader(const BpnReader *reader, const BpnColumn *column);

/* For a type that is read as a number. NaN is missing, and infinity an error. */
double bpn_read_number(const BpnReader *reader, Datum value);
double bpn_number_of(const BpnReader *reader, Datum value); /* the same, but it may be infinite */
BpnScalar bpn_read_scalar(const BpnReader *reader, Datum value);
BpnScalar bpn_integer_scalar(int64 value);

/* The key points into the scalar, which is rounded to the column's type. */
BpnKey bpn_scalar_key(BpnScalar *scalar, BpnType type);
/* The label of a category: as a cast to text spells it, but times in ISO 8601. UTF-8. */
char *bpn_spell_label(const BpnReader *reader, Datum value, const BpnScalar *scalar);
/* The place of an enum's value in its type's order. */
double bpn_enum_order(Datum value);

int bpn_array_length(const BpnReader *reader, Datum value);
/* Fills `length` floats or doubles, and returns whether none is missing. Another length is an
 * error. */
bool bpn_read_array(const BpnReader *reader, Datum value, int length, bool doubles, void *numbers);
/* The same with no checks. Returns the array's length, and fills nothing if that is another. */
int bpn_copy_array(const BpnReader *reader, Datum value, int length, bool doubles, void *numbers);
/* Whether floats hold every value of the type, or of its elements, exactly. */
bool bpn_fits_float(const BpnReader *reader);

__attribute__((noreturn)) void bpn_refuse_infinity(const char *column);
__attribute__((noreturn)) void bpn_refuse_length(const char *column, int length, int expected);
__attribute__((noreturn)) void bpn_refuse_missing(const char *column);
void bpn_check_exposure(const char *column, double exposure);

#endif
