/* The types' own input functions follow DateStyle, TimeZone and the locale, so few serve here. */
#include "pg/types/literals.h"

#include <ctype.h>
#include <float.h>

#include "catalog/pg_type.h"
#include "utils/builtins.h"
#include "utils/datetime.h"

__attribute__((noreturn)) static void refuse(BpnType type, const char *string, const char *column)
{
    bool time = bpn_type_is(type, BPN_FAMILY_INSTANT) || bpn_type_is(type, BPN_FAMILY_CLOCK);

    BPN_ERROR(time ? ERRCODE_INVALID_DATETIME_FORMAT : ERRCODE_INVALID_TEXT_REPRESENTATION,
              time ? "Use ISO 8601, as in 2026-01-31T18:30:00+01:00."
              : type == BPN_TYPE_MONEY
                  ? "Give a plain number, as in 1234.5, or a value of type money."
                  : "Give a value of the type that the model was trained on.",
              "column \"%s\" cannot read \"%s\" as %s", column, string, bpn_type_traits[type].name);
}

static const char *skip_spaces(const char *at)
{
    return at + strspn(at, " \t\r\n");
}

static bool take(const char **at, char wanted)
{
    if (**at != wanted)
        return false;
    (*at)++;
    return true;
}

static bool take_digits(const char **at, int fewest, int most, int highest, int *value)
{
    int count = 0;

    for (*value = 0; count < most && isdigit((unsigned char)**at); count++)
        *value = *value * 10 + *(*at)++ - '0';
    return count >= fewest && *value <= highest;
}

static bool take_clock(const char **at, int *whole, double *fraction)
{
    int hour;
    int minute;
    int second = 0;

    if (!take_digits(at, 2, 2, 24, &hour) || !take(at, ':') ||
        !take_digits(at, 2, 2, 59, &minute) ||
        (take(at, ':') && !take_digits(at, 2, 2, 60, &second)))
        return false;
    *whole = hour * SECS_PER_HOUR + minute * SECS_PER_MINUTE + second;
    if (**at == '.') {
        size_t length = 1 + strspn(*at + 1, BPN_DIGITS);

        *fraction = rint(strtod(pnstrdup(*at, length), NULL) * USECS_PER_SEC) / USECS_PER_SEC;
        *at += length;
    }
    return *whole <= SECS_PER_DAY;
}

/* Seconds east of UTC, of which there may be none. */
static bool take_offset(const char **at, int *offset)
{
    int sign = **at == '-' ? -1 : 1;
    int part;

    if (take(at, 'Z') || !(take(at, '+') || take(at, '-')))
        return true;
    for (int unit = SECS_PER_HOUR; unit > 0 && isdigit((unsigned char)**at); unit /= 60) {
        if (!take_digits(at, 2, 2, 59, &part))
            return false;
        *offset += sign * part * unit;
        take(at, ':');
    }
    return isdigit((unsigned char)(*at)[-1]);
}

bool bpn_parse_time(BpnType type, const char *at, double *seconds)
{
    int year = 1970;
    int month = 1;
    int day = 1;
    int clock = 0;
    int offset = 0;
    double fraction = 0;

    if (type != BPN_TYPE_TIME &&
        !(take_digits(&at, 4, 7, JULIAN_MAXYEAR - 1, &year) && take(&at, '-') &&
          take_digits(&at, 2, 2, 12, &month) && take(&at, '-') &&
          take_digits(&at, 2, 2, 31, &day) && month > 0 && day > 0))
        return false;
    if (type == BPN_TYPE_TIME || take(&at, 'T') ||
        (at[0] == ' ' && isdigit((unsigned char)at[1]) && take(&at, ' ')))
        if (!take_clock(&at, &clock, &fraction) || !take_offset(&at, &offset))
            return false;
    if (strncmp(at, " BC", 3) == 0) {
        year = 1 - year;
        at += 3;
    }
    if (*skip_spaces(at) || !IS_VALID_JULIAN(year, month, day) ||
        day > day_tab[isleap(year)][month - 1])
        return false;
    *seconds = (double)(date2j(year, month, day) - UNIX_EPOCH_JDATE) * SECS_PER_DAY;
    if (type != BPN_TYPE_DATE)
        *seconds = *seconds + clock - (type == BPN_TYPE_TIME ? 0 : offset) + fraction;
    return true;
}

static bool parse_number(const char *string, double *number)
{
    char *end;

    *number = strtod(string, &end);
    return end > string && !*skip_spaces(end);
}

bool bpn_looks_like_number(const char *string)
{
    double number;

    return parse_number(string, &number) && isfinite(number);
}

/*
 * Takes "$1,234.50" too. Some locales write "$1.234,50" or "$1.234" for over a thousand, so those
 * spellings are refused rather than guessed at.
 */
static bool parse_money(const char *string, double *number)
{
    const char *point = strchr(string, '.');
    const char *comma = strrchr(string, ',');
    char *plain = palloc0(strlen(string) + 1);

    if ((comma && (strspn(comma + 1, BPN_DIGITS) != 3 || (point && point < comma))) ||
        (!comma && point && strchr(string, '$') && strspn(point + 1, BPN_DIGITS) == 3))
        return false;
    for (char *to = plain; *string; string++)
        if (*string != '$' && *string != ',')
            *to++ = *string;
    return parse_number(plain, number);
}

static void name_column(void *column)
{
    errcontext("column \"%s\"", (const char *)column);
}

static BpnScalar parse_with(PGFunction input, Oid type, const char *string, const char *column)
{
    ErrorContextCallback context = {error_context_stack, name_column, (void *)column};
    BpnReader reader = bpn_reader(type, column);

    error_context_stack = &context;
    Datum value = DirectFunctionCall3(input, CStringGetDatum(string), ObjectIdGetDatum(InvalidOid),
                                      Int32GetDatum(-1));

    error_context_stack = context.previous;
    return bpn_read_scalar(&reader, value);
}

static BpnScalar parse_amount(BpnType type, const char *string, const char *column)
{
    BpnScalar scalar = {0};
    double *number = &scalar.number[0];
    bool truth;
    char *end;

    if (type == BPN_TYPE_INTERVAL)
        return parse_with(interval_in, INTERVALOID, string, column);
    if (type == BPN_TYPE_BOOLEAN && parse_bool(string, &truth))
        return bpn_integer_scalar(truth);

    errno = 0;
    int64 integer = strtoll(string, &end, 10);

    if (errno == 0 && end > string && !*end && type != BPN_TYPE_REAL)
        return bpn_integer_scalar(integer);
    if (!(type == BPN_TYPE_MONEY ? parse_money : parse_number)(string, number))
        refuse(type, string, column);
    if (isinf(*number))
        bpn_refuse_infinity(column);
    if (type == BPN_TYPE_REAL && fabs(*number) <= FLT_MAX)
        *number = (float)*number;
    scalar.missing = isnan(*number);
    return scalar;
}

BpnScalar bpn_parse_scalar(BpnType type, const char *string, const char *column)
{
    BpnScalar scalar = {.length = (int)strlen(string)};

    switch (bpn_type_traits[type].family) {
    case BPN_FAMILY_NUMBER:
        return parse_amount(type, string, column);
    case BPN_FAMILY_UUID:
        return parse_with(uuid_in, UUIDOID, string, column);
    case BPN_FAMILY_INSTANT:
    case BPN_FAMILY_CLOCK:
        if (!bpn_parse_time(type, skip_spaces(string), &scalar.number[0]))
            refuse(type, string, column);
        break;
    case BPN_FAMILY_TEXT:
    case BPN_FAMILY_ARRAY:
    case BPN_FAMILY_OTHER:
        scalar.text = bpn_to_utf8(string, &scalar.length);
        break;
    }
    return scalar;
}

/* As bpn_json_text, but without building a document round a number or a boolean. */
static const char *json_spelling(JsonbValue *value)
{
    if (value->type == jbvNumeric)
        return DatumGetCString(
            DirectFunctionCall1(numeric_out, NumericGetDatum(value->val.numeric)));
    if (value->type == jbvBool)
        return value->val.boolean ? "true" : "false";
    return bpn_json_text(value);
}

BpnScalar bpn_json_scalar(BpnType type, JsonbValue *value, const char *column)
{
    if (value->type == jbvNull)
        return (BpnScalar){.missing = true};
    if (value->type == jbvBool && bpn_type_is(type, BPN_FAMILY_NUMBER))
        return bpn_integer_scalar(value->val.boolean);
    if (value->type == jbvBinary && !bpn_type_traits[type].has_parts)
        refuse(type, bpn_json_text(value), column);

    BpnScalar scalar = bpn_parse_scalar(type, json_spelling(value), column);

    scalar.json_number = value->type == jbvNumeric;
    scalar.json_boolean = value->type == jbvBool;
    return scalar;
}

BpnScalar bpn_label_scalar(BpnType type, const char *label, const char *column)
{
    if (!bpn_type_traits[type].read_as_number)
        return (BpnScalar){.text = label, .length = (int)strlen(label)};
    return bpn_parse_scalar(type, bpn_from_utf8(label), column);
}

/* In an array, a boolean may stand among the numbers. */
static double parse_element(const char *string, const char *column)
{
    if (pg_strcasecmp(string, "null") == 0)
        return NAN;
    bool truth = strchr("tf", pg_ascii_tolower(string[0])) != NULL;

    return bpn_parse_scalar(truth ? BPN_TYPE_BOOLEAN : BPN_TYPE_DOUBLE, string, column).number[0];
}

void bpn_parse_array(const char *string, const char *column, int length, double *numbers)
{
    static const char punctuation[] = "{}[],\" \t\r\n";
    const char *bounds_end = strchr(string, '=');
    const char *at = skip_spaces(bounds_end ? bounds_end + 1 : string);
    int count = 0;

    if (*at != '{' && *at != '[')
        refuse(BPN_TYPE_ARRAY, string, column);
    for (size_t size; *(at += strspn(at, punctuation)); at += size, count++) {
        size = strcspn(at, punctuation);
        if (count < length)
            numbers[count] = parse_element(pnstrdup(at, size), column);
    }
    if (count != length)
        bpn_refuse_length(column, count, length);
}

void bpn_json_array(JsonbValue *value, const char *column, int length, double *numbers)
{
    if (bpn_json_is_object(value))
        refuse(BPN_TYPE_ARRAY, bpn_json_text(value), column);
    bpn_parse_array(bpn_json_text(value), column, length, numbers);
}
