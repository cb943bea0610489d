/* Turns Datums into numbers and keys, and spells the labels of categories. */
#include "pg/types/values.h"

#include <float.h>

#include "access/htup_details.h"
#include "catalog/pg_collation.h"
#include "catalog/pg_enum.h"
#include "catalog/pg_type.h"
#include "common/shortest_dec.h"
#include "utils/array.h"
#include "utils/arrayaccess.h"
#include "utils/builtins.h"
#include "utils/cash.h"
#include "utils/date.h"
#include "utils/formatting.h"
#include "utils/guc.h"
#include "utils/json.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"
#include "utils/timestamp.h"

#include "pg/json.h"

#define UNIX_DAYS_TO_2000 (POSTGRES_EPOCH_JDATE - UNIX_EPOCH_JDATE)

/* pgvector's vector and halfvec. */
typedef struct Vector {
    int32 header;
    int16 length;
    int16 unused;
    char elements[FLEXIBLE_ARRAY_MEMBER];
} Vector;

static BpnType builtin_type(Oid type)
{
    switch (type) {
    case INT2OID:
    case INT4OID:
    case INT8OID:
        return BPN_TYPE_INTEGER;
    case FLOAT4OID:
        return BPN_TYPE_REAL;
    case FLOAT8OID:
        return BPN_TYPE_DOUBLE;
    case NUMERICOID:
        return BPN_TYPE_NUMERIC;
    case BOOLOID:
        return BPN_TYPE_BOOLEAN;
    case MONEYOID:
        return BPN_TYPE_MONEY;
    case INTERVALOID:
        return BPN_TYPE_INTERVAL;
    case DATEOID:
        return BPN_TYPE_DATE;
    case TIMESTAMPOID:
        return BPN_TYPE_TIMESTAMP;
    case TIMESTAMPTZOID:
        return BPN_TYPE_TIMESTAMPTZ;
    case TIMEOID:
        return BPN_TYPE_TIME;
    case TEXTOID:
    case VARCHAROID:
    case NAMEOID:
    case CHAROID:
        return BPN_TYPE_TEXT;
    case BPCHAROID:
        return BPN_TYPE_CHAR;
    case UUIDOID:
        return BPN_TYPE_UUID;
    default:
        return BPN_TYPE_OTHER;
    }
}

/* An extension's types have no fixed ids. Only a superuser can make a base type of these names. */
static void recognise_by_name(BpnReader *reader)
{
    HeapTuple tuple = SearchSysCache1(TYPEOID, ObjectIdGetDatum(reader->base));

    if (!HeapTupleIsValid(tuple))
        elog(ERROR, "cache lookup failed for type %u", reader->base);

    Form_pg_type type = (Form_pg_type)GETSTRUCT(tuple);
    const char *name =
        type->typtype == TYPTYPE_BASE && type->typlen == -1 ? NameStr(type->typname) : "";

    reader->is_enum = type->typtype == TYPTYPE_ENUM;
    reader->half = strcmp(name, "halfvec") == 0;
    if (reader->is_enum)
        reader->type = BPN_TYPE_TEXT;
    else if (strcmp(name, "citext") == 0)
        reader->type = BPN_TYPE_CITEXT;
    else if (reader->half || strcmp(name, "vector") == 0)
        reader->type = BPN_TYPE_ARRAY;
    ReleaseSysCache(tuple);
}

BpnReader bpn_reader(Oid type, const char *column)
{
    BpnReader reader = {
        .type = builtin_type(type), .base = type, .money_scale = 100, .column = column};

    if (reader.type != BPN_TYPE_OTHER)
        return reader;
    reader.base = getBaseType(type);
    reader.type = builtin_type(reader.base);

    Oid element = get_element_type(reader.base);

    if (OidIsValid(element) && bpn_type_is(builtin_type(getBaseType(element)), BPN_FAMILY_NUMBER)) {
        reader.type = BPN_TYPE_ARRAY;
        reader.element = getBaseType(element);
    } else if (reader.type == BPN_TYPE_OTHER) {
        recognise_by_name(&reader);
    }
    return reader;
}

int32 bpn_session_extra_money_decimals(void)
{
    Datum nothing = DirectFunctionCall1(cash_numeric, CashGetDatum(0));

    return DatumGetInt32(DirectFunctionCall1(numeric_scale, nothing)) - 2;
}

BpnReader bpn_model_reader(Oid type, const char *column, int32 extra_money_decimals)
{
    BpnReader reader = bpn_reader(type, column);

    reader.money_scale = 1;
    for (int d = 0; d < 2 + extra_money_decimals; d++)
        reader.money_scale *= 10;
    return reader;
}

bool bpn_reads_json(const BpnReader *reader)
{
    return reader->base == JSONBOID || reader->base == JSONOID;
}

bool bpn_can_be_tags(const BpnReader *reader)
{
    return reader->base == TSVECTOROID || OidIsValid(get_element_type(reader->base));
}

static bool can_stand_for(const BpnReader *reader, const BpnColumn *column)
{
    BpnType trained = bpn_holds_words(column) ? column->parsed_type : column->type;
    bool takes_text = column->reading != BPN_READ_EXACTLY ||
                      (column->categorical && !bpn_type_traits[trained].read_as_number);

    if (column->in_json)
        return bpn_reads_json(reader);
    if (column->bag == BPN_BAG_OF_TAGS)
        return bpn_can_be_tags(reader);
    return bpn_type_is(reader->type, bpn_type_traits[trained].family) ||
           (takes_text && bpn_type_is(reader->type, BPN_FAMILY_TEXT));
}

bool bpn_check_reader(const BpnReader *reader, const BpnColumn *column)
{
    if (can_stand_for(reader, column))
        return true;
    /* The feature before them has had the notice. */
    if (column->optional && bpn_holds_words(column))
        return false;
    ereport(column->optional ? NOTICE : ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
            errmsg("column \"%s\" is of type %s, but the model was trained on %s", reader->column,
                   format_type_be(reader->base),
                   column->in_json                  ? "JSON"
                   : column->bag == BPN_BAG_OF_TAGS ? "tags"
                                                    : bpn_type_traits[column->type].name),
            column->optional ? errdetail("It counts as missing.") : 0,
            errhint("Cast the value, or check the order of the features."));
    return false;
}

void bpn_refuse_infinity(const char *column)
{
    BPN_ERROR(ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE, "Leave such rows out, or make the value NULL.",
              "column \"%s\" has a value that is infinite or beyond double precision", column);
}

void bpn_refuse_length(const char *column, int length, int expected)
{
    BPN_ERROR(ERRCODE_ARRAY_SUBSCRIPT_ERROR,
              "Give every row the same number of elements. If the array is a set, such as of ids, "
              "train with it in the option \"tags\".",
              "column \"%s\" has an array of %d elements, but %d are expected", column, length,
              expected);
}

void bpn_check_exposure(const char *column, double exposure)
{
    if (!(exposure >= 0))
        BPN_ERROR(
            isnan(exposure) ? ERRCODE_NULL_VALUE_NOT_ALLOWED : ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE,
            "Give every row an exposure of 0 or more.", "column \"%s\" has an exposure that is %s",
            column, isnan(exposure) ? "missing" : "negative");
}

void bpn_refuse_missing(const char *column)
{
    BPN_ERROR(ERRCODE_NULL_VALUE_NOT_ALLOWED,
              "Fill it in with coalesce, or train with another \"encoding\".",
              "column \"%s\" has a missing value, which encoding \"none\" does not allow", column);
}

static double interval_seconds(const Interval *interval)
{
#if PG_VERSION_NUM >= 170000
    if (INTERVAL_NOT_FINITE(interval))
        return INFINITY;
#endif
    return (double)interval->time / USECS_PER_SEC +
           ((double)interval->month * DAYS_PER_MONTH + interval->day) * SECS_PER_DAY;
}

static double timestamp_seconds(Timestamp timestamp)
{
    int64 whole = timestamp / USECS_PER_SEC + (int64)UNIX_DAYS_TO_2000 * SECS_PER_DAY;
    int64 microseconds = timestamp % USECS_PER_SEC;

    if (TIMESTAMP_NOT_FINITE(timestamp))
        return INFINITY;
    if (microseconds < 0)
        return (double)(whole - 1) + (double)(microseconds + USECS_PER_SEC) / USECS_PER_SEC;
    return (double)whole + (double)microseconds / USECS_PER_SEC;
}

static double number_of(const BpnReader *reader, Oid type, Datum value)
{
    switch (type) {
    case FLOAT8OID:
        return DatumGetFloat8(value);
    case FLOAT4OID:
        return DatumGetFloat4(value);
    case INT4OID:
        return DatumGetInt32(value);
    case INT8OID:
        return (double)DatumGetInt64(value);
    case INT2OID:
        return DatumGetInt16(value);
    case BOOLOID:
        return DatumGetBool(value);
    case NUMERICOID:
        return bpn_numeric_to_double(DatumGetNumeric(value));
    case MONEYOID:
        return (double)DatumGetCash(value) / reader->money_scale;
    case INTERVALOID:
        return interval_seconds(DatumGetIntervalP(value));
    case DATEOID:
        if (DATE_NOT_FINITE(DatumGetDateADT(value)))
            return INFINITY;
        return ((double)DatumGetDateADT(value) + UNIX_DAYS_TO_2000) * SECS_PER_DAY;
    case TIMEOID:
        return (double)DatumGetTimeADT(value) / USECS_PER_SEC;
    default:
        return timestamp_seconds(DatumGetTimestamp(value));
    }
}

double bpn_number_of(const BpnReader *reader, Datum value)
{
    return number_of(reader, reader->base, value);
}

double bpn_read_number(const BpnReader *reader, Datum value)
{
    double number = bpn_number_of(reader, value);

    if (isinf(number))
        bpn_refuse_infinity(reader->column);
    return number;
}

BpnScalar bpn_integer_scalar(int64 value)
{
    /* The low bits are split off first, since the nearest double may not fit an int64. */
    int64 low = value % 2048;
    double nearest = (double)value;

    return (BpnScalar){.number = {nearest, (double)(value - low) - nearest + (double)low}};
}

static char *output_text(Oid type, Datum value)
{
    Oid function;
    bool varlena;

    getTypeOutputInfo(type, &function, &varlena);
    return OidOutputFunctionCall(function, value);
}

/* A range, an array or a row may hold values whose spelling follows the session's settings. */
static char *portable_text(Oid type, Datum value)
{
    static const char *const settings[][2] = {{"DateStyle", "ISO, MDY"},
                                              {"IntervalStyle", "postgres"},
                                              {"TimeZone", "UTC"},
                                              {"extra_float_digits", "1"},
                                              {"bytea_output", "hex"}};
    int level = NewGUCNestLevel();

    for (size_t s = 0; s < lengthof(settings); s++)
        if (strcmp(GetConfigOption(settings[s][0], false, false), settings[s][1]) != 0)
            set_config_option(settings[s][0], settings[s][1], PGC_USERSET, PGC_S_SESSION,
                              GUC_ACTION_SAVE, true, 0, false);

    char *spelling = output_text(type, value);

    AtEOXact_GUC(true, level);
    return spelling;
}

BpnScalar bpn_read_scalar(const BpnReader *reader, Datum value)
{
    BpnScalar scalar = {0};

    if (reader->base == INT8OID)
        return bpn_integer_scalar(DatumGetInt64(value));
    if (bpn_type_traits[reader->type].read_as_number) {
        scalar.number[0] = bpn_read_number(reader, value);
        scalar.missing = isnan(scalar.number[0]);
        if (reader->base == NUMERICOID && fabs(scalar.number[0]) >= BPN_LARGEST_EXACT &&
            fabs(scalar.number[0]) < 9.2e18)
            return bpn_integer_scalar(DatumGetInt64(DirectFunctionCall1(numeric_int8, value)));
        return scalar;
    }
    if (reader->base == TEXTOID || reader->base == VARCHAROID || reader->type == BPN_TYPE_CHAR ||
        reader->type == BPN_TYPE_CITEXT) {
        text *string = DatumGetTextPP(value);

        scalar.text = VARDATA_ANY(string);
        scalar.length = (int)VARSIZE_ANY_EXHDR(string);
    } else {
        scalar.text = bpn_type_traits[reader->type].has_parts ? portable_text(reader->base, value)
                                                              : output_text(reader->base, value);
        scalar.length = (int)strlen(scalar.text);
    }
    if (reader->type == BPN_TYPE_CHAR)
        scalar.length = bpchartruelen((char *)scalar.text, scalar.length);
    scalar.text = bpn_to_utf8(scalar.text, &scalar.length);
    return scalar;
}

/* Its digits, so that text may spell it in any way that the type reads. */
static BpnKey uuid_key(const BpnScalar *scalar)
{
    char *digits = palloc(scalar->length);
    int count = 0;

    for (int i = 0; i < scalar->length; i++)
        if (!strchr("{-}", scalar->text[i]))
            digits[count++] = (char)pg_ascii_tolower(scalar->text[i]);
    return (BpnKey){digits, count};
}

BpnKey bpn_scalar_key(BpnScalar *scalar, BpnType type)
{
    if (bpn_type_traits[type].read_as_number) {
        if (type == BPN_TYPE_REAL && fabs(scalar->number[0]) <= FLT_MAX)
            scalar->number[0] = (float)scalar->number[0];
        if (type != BPN_TYPE_INTEGER && type != BPN_TYPE_NUMERIC)
            scalar->number[1] = 0;
        /* Adding 0 turns -0 into 0. */
        scalar->number[0] += 0.0;
        scalar->number[1] += 0.0;
        return (BpnKey){(const char *)scalar->number, sizeof scalar->number};
    }
    if (type == BPN_TYPE_CHAR)
        scalar->length = bpchartruelen((char *)scalar->text, scalar->length);
    if (type == BPN_TYPE_UUID)
        return uuid_key(scalar);
    if (type == BPN_TYPE_CITEXT) {
        char *local = bpn_from_utf8(pnstrdup(scalar->text, scalar->length));
        char *lower = bpn_string_to_utf8(str_tolower(local, strlen(local), DEFAULT_COLLATION_OID));

        return (BpnKey){lower, (int)strlen(lower)};
    }
    return (BpnKey){scalar->text, scalar->length};
}

char *bpn_spell_label(const BpnReader *reader, Datum value, const BpnScalar *scalar)
{
    const int utc = 0;

    switch (reader->type) {
    case BPN_TYPE_INTEGER:
    case BPN_TYPE_NUMERIC:
        return output_text(reader->base, value);
    case BPN_TYPE_REAL:
        return float_to_shortest_decimal(DatumGetFloat4(value));
    case BPN_TYPE_DOUBLE:
    case BPN_TYPE_MONEY:
        return double_to_shortest_decimal(scalar->number[0]);
    case BPN_TYPE_BOOLEAN:
        return pstrdup(DatumGetBool(value) ? "true" : "false");
    case BPN_TYPE_INTERVAL:
        return psprintf("%.6f seconds", scalar->number[0]);
    case BPN_TYPE_DATE:
    case BPN_TYPE_TIMESTAMP:
    case BPN_TYPE_TIMESTAMPTZ:
    case BPN_TYPE_TIME:
        return JsonEncodeDateTime(NULL, value, reader->base, &utc);
    case BPN_TYPE_TEXT:
    case BPN_TYPE_CHAR:
    case BPN_TYPE_CITEXT:
    case BPN_TYPE_UUID:
    case BPN_TYPE_ARRAY:
    case BPN_TYPE_OTHER:
        break;
    }
    return pnstrdup(scalar->text, scalar->length);
}

double bpn_enum_order(Datum value)
{
    HeapTuple tuple = SearchSysCache1(ENUMOID, value);

    if (!HeapTupleIsValid(tuple))
        elog(ERROR, "cache lookup failed for enum value %u", DatumGetObjectId(value));

    double order = ((Form_pg_enum)GETSTRUCT(tuple))->enumsortorder;

    ReleaseSysCache(tuple);
    return order;
}

bool bpn_fits_float(const BpnReader *reader)
{
    Oid type = reader->type == BPN_TYPE_ARRAY ? reader->element : reader->base;

    return type == FLOAT4OID || type == INT2OID || type == BOOLOID || type == InvalidOid;
}

static const Vector *vector_of(const BpnReader *reader, Datum value)
{
    const Vector *vector = (const Vector *)PG_DETOAST_DATUM(value);
    Size size = VARSIZE(vector);

    if (size < sizeof(Vector) ||
        size != sizeof(Vector) + (Size)vector->length * (reader->half ? 2 : 4))
        BPN_ERROR(ERRCODE_DATATYPE_MISMATCH, "Cast it to real[].",
                  "column \"%s\" is not laid out as pgvector's types are", reader->column);
    return vector;
}

int bpn_array_length(const BpnReader *reader, Datum value)
{
    if (!OidIsValid(reader->element))
        return vector_of(reader, value)->length;

    AnyArrayType *array = DatumGetAnyArrayP(value);

    return ArrayGetNItems(AARR_NDIM(array), AARR_DIMS(array));
}

/* pgvector allows neither NaN nor infinity. */
static double half_to_double(uint16 bits)
{
    int exponent = bits >> 10 & 31;
    double magnitude = ldexp((bits & 1023) + (exponent ? 1024 : 0), Max(exponent, 1) - 25);

    return bits >> 15 ? -magnitude : magnitude;
}

static void copy_reals(const void *from, bool from_doubles, int length, bool doubles, void *numbers)
{
    if (from_doubles == doubles)
        memcpy(numbers, from, length * bpn_real_size(doubles));
    else
        for (int i = 0; i < length; i++)
            bpn_set_real(numbers, doubles, i, bpn_get_real(from, from_doubles, i));
}

static int copy_vector(const BpnReader *reader, Datum value, int length, bool doubles,
                       void *numbers)
{
    const Vector *vector = vector_of(reader, value);

    if (vector->length != length)
        return vector->length;
    if (!reader->half)
        copy_reals(vector->elements, false, length, doubles, numbers);
    for (int i = 0; reader->half && i < length; i++)
        bpn_set_real(numbers, doubles, i, half_to_double(((const uint16 *)vector->elements)[i]));
    return length;
}

static void read_elements(const BpnReader *reader, ArrayType *array, int length, bool doubles,
                          void *numbers)
{
    array_iter iterator;
    int16 size;
    bool by_value;
    char alignment;

    get_typlenbyvalalign(reader->element, &size, &by_value, &alignment);
    array_iter_setup(&iterator, (AnyArrayType *)array);
    for (int i = 0; i < length; i++) {
        bool null;
        Datum element = array_iter_next(&iterator, &null, i, size, by_value, alignment);

        bpn_set_real(numbers, doubles, i, null ? NAN : number_of(reader, reader->element, element));
    }
}

int bpn_copy_array(const BpnReader *reader, Datum value, int length, bool doubles, void *numbers)
{
    if (!OidIsValid(reader->element))
        return copy_vector(reader, value, length, doubles, numbers);

    ArrayType *array = DatumGetArrayTypeP(value);
    int count = ArrayGetNItems(ARR_NDIM(array), ARR_DIMS(array));

    if (count != length)
        return count;
    if (!ARR_HASNULL(array) && (reader->element == FLOAT4OID || reader->element == FLOAT8OID))
        copy_reals(ARR_DATA_PTR(array), reader->element == FLOAT8OID, length, doubles, numbers);
    else
        read_elements(reader, array, length, doubles, numbers);
    return length;
}

bool bpn_read_array(const BpnReader *reader, Datum value, int length, bool doubles, void *numbers)
{
    int count = bpn_copy_array(reader, value, length, doubles, numbers);

    if (count != length)
        bpn_refuse_length(reader->column, count, length);
    if (bpn_all_finite(numbers, length, bpn_real_size(doubles)))
        return true;
    for (int i = 0; i < length; i++)
        if (isinf(bpn_get_real(numbers, doubles, i)))
            bpn_refuse_infinity(reader->column);
    return false;
}
