/* No cast here depends on a setting. Each makes NULL of a word such as NA. */
#include "pg/train/casts.h"

#include "mb/pg_wchar.h"
#include "utils/builtins.h"

#include "pg/types/literals.h"

#define SHOWN_CHARACTERS 40
#define MONTHS 12

char *bpn_shown_value(List *values)
{
    char *value = bpn_from_utf8(((BpnCategory *)linitial(values))->label);

    return pnstrdup(value, pg_mbcharcliplen(value, (int)strlen(value), SHOWN_CHARACTERS));
}

/* The SQL for the column's text. */
static const char *text_of(const BpnColumn *column)
{
    const char *sql = quote_identifier(bpn_from_utf8(column->name));

    if (column->in_json && column->depth == 0)
        return psprintf("%s #>> '{}'", sql);
    for (int k = 0; k < column->depth; k++)
        sql = psprintf("%s %s %s", sql, k + 1 < column->depth ? "->" : "->>",
                       quote_literal_cstr(bpn_from_utf8(column->keys[k])));
    return sql;
}

/* In parentheses, with a typesetter's minus, or with the minus after a digit. */
static bool is_oddly_negative(const char *label)
{
    return strchr(label, '(') || strstr(label, "−") ||
           strchr(label + strcspn(label, BPN_DIGITS), '-');
}

static char *number_advice(const char *text, List *values)
{
    int commas = 0;
    bool odd_signs = false;
    ListCell *cell;

    foreach (cell, values) {
        commas += ((BpnCategory *)lfirst(cell))->spelling == BPN_SPELT_LOCAL_COMMA;
        odd_signs |= is_oddly_negative(((BpnCategory *)lfirst(cell))->label);
    }

    /* Alone, 1,234 counts as thousands, so even a minority of decimal commas decides. */
    bool has_commas = 10 * commas >= list_length(values);
    const char *digits =
        psprintf("substring(regexp_replace(%s, '[^0-9%s%s]', '', 'g') from '.*[0-9]')", text,
                 has_commas ? "," : ".", odd_signs ? "" : "-");

    return psprintf(
        "Cast it: %s::numeric%s.", has_commas ? psprintf("replace(%s, ',', '.')", digits) : digits,
        odd_signs ? psprintf(" * CASE WHEN %s ~ E'[(\\\\u2212-]' THEN -1 ELSE 1 END", text) : "");
}

char *bpn_thousands_advice(const BpnColumn *column)
{
    return psprintf("If the point separates thousands, cast it: "
                    "substring(replace(%s, '.', '') from '-?[0-9]+')::numeric.",
                    text_of(column));
}

static char *date_advice(const char *text, List *values)
{
    const char *year = "YY";
    bool year_first = false;
    bool day_first = false;
    bool month_first = false;
    bool has_clock = false;
    bool has_noon = false;
    ListCell *cell;

    foreach (cell, values) {
        const char *label = ((BpnCategory *)lfirst(cell))->label;
        char *end;

        if (((BpnCategory *)lfirst(cell))->spelling != BPN_SPELT_LOCAL_DATE)
            continue;

        long first = strtol(label, &end, 10);
        long second = strtol(end + 1, &end, 10);

        year = strspn(end + 1, BPN_DIGITS) == 4 ? "YYYY" : year;
        year_first |= first > 99;
        day_first |= first > MONTHS;
        month_first |= second > MONTHS;
        has_clock |= strchr(label, ':') != NULL;
        has_noon |= strpbrk(label, "Mm") != NULL;
    }

    const char *order = year_first    ? "YYYY/MM/DD"
                        : month_first ? psprintf("MM/DD/%s", year)
                                      : psprintf("DD/MM/%s", year);

    return psprintf("Cast it: %s(substring(%s from '[0-9].*'), '%s%s')%s.%s",
                    has_clock ? "to_timestamp" : "to_date", text, order,
                    !has_clock ? ""
                    : has_noon ? " HH12:MI:SS AM"
                               : " HH24:MI:SS",
                    has_clock ? "::timestamp" : "",
                    day_first || month_first ? "" : " If the month comes first, swap DD and MM.");
}

char *bpn_cast_advice(const BpnColumn *column, List *values)
{
    BpnSpelling spelling = ((BpnCategory *)linitial(values))->spelling;

    if (spelling == BPN_SPELT_WORDY_DATE)
        return psprintf("Cast it: substring(%s from '.*[0-9].*')::timestamp.", text_of(column));
    return (spelling == BPN_SPELT_LOCAL_DATE ? date_advice : number_advice)(text_of(column),
                                                                            values);
}
