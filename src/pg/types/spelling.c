/* What counts as a plain number or an ISO date is part of the model format, and must not change. */
#include "pg/types/spelling.h"

#include "datatype/timestamp.h"

#include "pg/types/literals.h"

#define LONGEST_SPELLING 1024
#define LONGEST_DATE 40
#define MOST_DAYS 31

static bool is_space(char c)
{
    return c == ' ' || c == '\t' || c == '\r' || c == '\n';
}

static bool is_sign(char c)
{
    return c == '-' || c == '+';
}

/* strtod alone would also take hexadecimal, "nan" and "infinity". */
static BpnSpelling read_plain_number(const char *text, double *number)
{
    const char *digits = text + is_sign(*text);
    char *end;

    if (text[strspn(text, BPN_DIGITS "+-.eE")])
        return BPN_SPELT_WORD;

    double value = strtod(text, &end);

    if (*end || !isfinite(value))
        return BPN_SPELT_WORD;
    *number = value;
    if (digits[strspn(digits, BPN_DIGITS)])
        return BPN_SPELT_DECIMAL;
    return (digits[0] == '0' && digits[1]) || fabs(value) >= BPN_LARGEST_EXACT ? BPN_SPELT_CODE
                                                                               : BPN_SPELT_INTEGER;
}

static BpnSpelling read_iso_date(const char *text, double *number)
{
    const char *clock = strchr(text, ':');

    if (strspn(text, BPN_DIGITS) != 4 || !bpn_parse_time(BPN_TYPE_TIMESTAMPTZ, text, number))
        return BPN_SPELT_WORD;
    return !clock                  ? BPN_SPELT_DATE
           : strpbrk(clock, "Z+-") ? BPN_SPELT_TIMESTAMPTZ
                                   : BPN_SPELT_TIMESTAMP;
}

/* Passes over spaces, signs and units. */
static const char *skip_marks(const char *at)
{
    static const char *const marks[] = {" ", "-", "−", "+", "%", "$", "€", "£", "¥", "₹"};

    for (size_t m = 0; m < lengthof(marks);) {
        bool found = strncmp(at, marks[m], strlen(marks[m])) == 0;

        at += found ? strlen(marks[m]) : 0;
        m = found ? 0 : m + 1;
    }
    return at;
}

static BpnSpelling local_number(const char *text)
{
    const char *at = skip_marks(text);
    size_t whole = strspn(at, BPN_DIGITS);
    char grouping = at[whole];
    int groups = 0;
    char point = '\0';

    if (whole == 0)
        return BPN_SPELT_WORD;
    for (at += whole; whole <= 3 && *at && *at == grouping && strchr(",. '", grouping) &&
                      strspn(at + 1, BPN_DIGITS) == 3;
         at += 4)
        groups++;
    if ((*at == '.' || *at == ',') && (groups == 0 || *at != grouping) &&
        strspn(at + 1, BPN_DIGITS)) {
        point = *at;
        at += 1 + strspn(at + 1, BPN_DIGITS);
    }
    /* "5+" is a range, and not a number. Accounts write "5.00-". */
    if ((is_sign(*at) && !(point && *at == '-')) || *skip_marks(at))
        return BPN_SPELT_WORD;
    return point == ',' || (grouping == '.' && groups > 1) ? BPN_SPELT_LOCAL_COMMA
                                                           : BPN_SPELT_LOCAL_POINT;
}

/* Versions and bank codes look like 02.01.20 too, but seldom start with a day and a month. */
static bool is_short_date(const char *text, const size_t *widths)
{
    long first = strtol(text, NULL, 10);
    long second = strtol(text + widths[0] + 1, NULL, 10);

    return widths[0] == 2 && widths[1] == 2 && Min(first, second) >= 1 &&
           Min(first, second) <= MONTHS_PER_YEAR && Max(first, second) <= MOST_DAYS;
}

static bool is_local_date(const char *text)
{
    const char *at = text;
    char separator = at[strspn(at, BPN_DIGITS)];
    size_t widths[3];

    if (separator != '/' && separator != '.' && separator != '-')
        return false;
    for (int part = 0; part < 3; part++) {
        at += widths[part] = strspn(at, BPN_DIGITS);
        if (widths[part] == 0 || (part < 2 && *at++ != separator))
            return false;
    }
    if (widths[1] > 2 || (*at && *at != ' '))
        return false;
    /* 0000-00-00 is a placeholder among ISO dates. */
    if (widths[0] == 4)
        return widths[2] <= 2 && separator != '-';
    return widths[0] <= 2 && (widths[2] == 4 || (widths[2] == 2 && (separator == '/' ||
                                                                    is_short_date(text, widths))));
}

static bool is_month(const char *word)
{
    static const char *const months[] = {"january",   "february", "march",    "april",
                                         "may",       "june",     "july",     "august",
                                         "september", "october",  "november", "december"};

    for (size_t m = 0; m < lengthof(months); m++)
        if (strlen(word) >= 3 && pg_strncasecmp(word, months[m], strlen(word)) == 0)
            return true;
    return false;
}

/* PostgreSQL reads these alike under any DateStyle. */
static bool is_wordy_date(const char *text)
{
    size_t length = strlen(text);
    char month[10];
    char year[5];
    int end = 0;
    double number;

    if (length > LONGEST_DATE)
        return false;
    if (length > 4 && strcmp(text + length - 4, " UTC") == 0) {
        char iso[LONGEST_DATE];

        strlcpy(iso, text, length - 3);
        return read_iso_date(iso, &number) == BPN_SPELT_TIMESTAMP;
    }
    if (sscanf(text, "%*2[0-9]%*1[ -]%9[A-Za-z]%*1[ -]%4[0-9]%n", month, year, &end) < 2 &&
        sscanf(text, "%9[A-Za-z]%*1[ ]%*2[0-9]%*2[, ]%4[0-9]%n", month, year, &end) < 2)
        return false;
    return is_month(month) && strlen(year) == 4 &&
           !text[end + strspn(text + end, BPN_DIGITS " :.APM")];
}

/* Spreadsheets put the no-break ones between thousands, and before a unit. */
static void use_plain_spaces(char *text)
{
    static const char *const spaces[] = {"\xc2\xa0", "\xe2\x80\xaf"};

    for (size_t s = 0; s < lengthof(spaces); s++)
        for (char *at = text; (at = strstr(at, spaces[s]));) {
            const char *rest = at + strlen(spaces[s]);

            *at++ = ' ';
            memmove(at, rest, strlen(rest) + 1);
        }
}

/* Accounts put a negative amount in them. */
static char *without_parentheses(char *text)
{
    char *opening = strchr(text, '(');
    char *last = text + strlen(text) - 1;

    if (opening && opening == skip_marks(text) && *last == ')')
        *opening = *last = ' ';
    return text;
}

static bool is_letter(char c)
{
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
}

/* Ids and language are told at a glance: nothing else starts with a letter, but for a month. */
static bool is_plainly_a_word(const char *text, int length)
{
    char start[4] = {0};

    memcpy(start, text, Min(length, 3));
    return is_letter(start[0]) && !(is_letter(start[1]) && is_month(start));
}

BpnSpelling bpn_read_spelling(const char *text, int length, double *number)
{
    char copy[LONGEST_SPELLING + 1];

    *number = NAN;
    while (length > 0 && is_space(text[length - 1]))
        length--;
    for (; length > 0 && is_space(*text); length--)
        text++;
    if (length == 0 || length > LONGEST_SPELLING || is_plainly_a_word(text, length))
        return BPN_SPELT_WORD;
    memcpy(copy, text, length);
    copy[length] = '\0';

    BpnSpelling spelling = read_plain_number(copy, number);

    if (spelling == BPN_SPELT_WORD)
        spelling = read_iso_date(copy, number);
    if (spelling != BPN_SPELT_WORD || !strpbrk(copy, BPN_DIGITS))
        return spelling;
    use_plain_spaces(copy);
    if (is_wordy_date(copy))
        return BPN_SPELT_WORDY_DATE;
    return is_local_date(copy) ? BPN_SPELT_LOCAL_DATE : local_number(without_parentheses(copy));
}

static bool is_text(BpnScalar scalar, const char *word)
{
    return scalar.length == (int)strlen(word) && memcmp(scalar.text, word, scalar.length) == 0;
}

/* NaN if the text is no value of the type. */
static double parse_as(BpnType type, BpnScalar given)
{
    int wanted = bpn_type_is(type, BPN_FAMILY_INSTANT) ? BPN_ISO_DATES : BPN_PLAIN_NUMBERS;
    double number;

    if (type == BPN_TYPE_BOOLEAN && (is_text(given, "true") || is_text(given, "false")))
        return is_text(given, "true");
    return bpn_spelt_as(bpn_read_spelling(given.text, given.length, &number), wanted) ? number
                                                                                      : NAN;
}

BpnScalar bpn_apply_reading(const BpnColumn *column, BpnScalar given)
{
    switch (column->reading) {
    case BPN_READ_EXACTLY:
    case BPN_READ_LOOSELY:
        break;
    case BPN_READ_PARSED:
        if (given.text) {
            double number = parse_as(column->type, given);

            return (BpnScalar){.missing = isnan(number), .number = {number}};
        }
        break;
    case BPN_READ_WORDS:
        given.missing = !given.text || !isnan(parse_as(column->parsed_type, given));
        break;
    }
    return given;
}
