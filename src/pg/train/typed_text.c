/*
 * Such a column was scanned as categories, with its numbers set aside by its keeper. They now get a
 * field of their own. The other values, its *words*, keep their codes and become a second feature,
 * in which a row that has a number is missing.
 */
#include "pg/train/typed_text.h"

#include "utils/builtins.h"

#include "pg/names.h"
#include "pg/scan/cells.h"
#include "pg/scan/codes.h"
#include "pg/scan/columns.h"
#include "pg/train/casts.h"
#include "pg/train/labels.h"
#include "pg/types/literals.h"

#define FEW_WORDS 8
#define STRAY_SHARE 0.05 /* of the values may be anything */
#define CODES_SHARE 0.01 /* of the numbers, if they have leading zeros, make them all codes */
#define ROWS_OF_A_CLASS 10

static List *values_spelt_as(const BpnScanColumn *column, int spellings)
{
    BpnCategory **categories = bpn_list_categories(column->dictionary, BPN_BY_FREQUENCY);
    List *values = NIL;

    for (int c = 0; c < bpn_dictionary_size(column->dictionary); c++)
        if (bpn_spelt_as(categories[c]->spelling, spellings))
            values = lappend(values, categories[c]);
    pfree(categories);
    return values;
}

/* A few placeholders may fill any share of the rows, as NULL may. Other values must be rare. */
static bool is_mostly(const BpnScanColumn *column, int spellings)
{
    double rows = (double)bpn_rows_spelt_as(column->census, spellings);

    if (rows == 0)
        return false;

    List *others = values_spelt_as(column, ~spellings);
    int values = bpn_dictionary_size(column->dictionary) - list_length(others);
    ListCell *cell;

    if (list_length(others) <= Min(FEW_WORDS, values / 2))
        foreach (cell, others)
            rows += (double)((BpnCategory *)lfirst(cell))->count;
    return rows >= (1 - STRAY_SHARE) * (double)column->present;
}

/* Postcodes, say. One 07 among amounts does not make them codes, unless all are that wide. */
static bool holds_codes(const BpnScanColumn *column)
{
    const int64 *rows = column->census->rows;

    if (rows[BPN_SPELT_CODE] == 0 || rows[BPN_SPELT_DECIMAL] > rows[BPN_SPELT_CODE])
        return false;

    List *values = values_spelt_as(column, BPN_PLAIN_NUMBERS);
    bool one_width = true;
    ListCell *cell;

    foreach (cell, values)
        one_width &= ((BpnCategory *)lfirst(cell))->key.length ==
                     ((BpnCategory *)linitial(values))->key.length;
    return one_width ||
           (double)rows[BPN_SPELT_CODE] >= CODES_SHARE * (double)rows[BPN_SPELT_INTEGER];
}

static bool has_more_dates(const BpnTextCensus *census)
{
    return bpn_rows_spelt_as(census, BPN_ISO_DATES | BPN_LOCAL_DATES) >
           bpn_rows_spelt_as(census, BPN_PLAIN_NUMBERS | BPN_LOCAL_NUMBERS);
}

static int plain_spellings(const BpnTextCensus *census)
{
    return has_more_dates(census) ? BPN_ISO_DATES : BPN_PLAIN_NUMBERS;
}

static bool holds_plain_values(const BpnScanColumn *column)
{
    const BpnTextCensus *census = column->census;

    return is_mostly(column, plain_spellings(census)) &&
           (census->must_be_number ||
            (list_length(values_spelt_as(column, plain_spellings(census))) > 1 &&
             (has_more_dates(census) || !holds_codes(column))));
}

bool bpn_will_be_typed(const BpnScanColumn *column)
{
    return column->census && holds_plain_values(column);
}

/* If the column's numbers or dates are written in a local way, the values that are; else NIL. */
static List *local_values(const BpnScanColumn *column)
{
    int local = has_more_dates(column->census) ? BPN_LOCAL_DATES : BPN_LOCAL_NUMBERS;

    if (bpn_rows_spelt_as(column->census, local) == 0 ||
        !is_mostly(column, local | plain_spellings(column->census)))
        return NIL;
    return values_spelt_as(column, local);
}

static const char *kind_of(const BpnTextCensus *census)
{
    return has_more_dates(census) ? "dates" : "numbers";
}

static BpnType type_of(const BpnTextCensus *census)
{
    if (!has_more_dates(census))
        return census->rows[BPN_SPELT_DECIMAL] ? BPN_TYPE_DOUBLE : BPN_TYPE_INTEGER;
    return census->rows[BPN_SPELT_TIMESTAMPTZ] ? BPN_TYPE_TIMESTAMPTZ
           : census->rows[BPN_SPELT_TIMESTAMP] ? BPN_TYPE_TIMESTAMP
                                               : BPN_TYPE_DATE;
}

/* Whether a decimal could be a whole number of thousands and a rest, as 1.400 could. */
static bool may_be_thousands(const char *label)
{
    const char *digits = label + strspn(label, " +-");
    size_t whole = strspn(digits, BPN_DIGITS);

    return *digits != '0' && whole >= 1 && whole <= 3 && digits[whole] == '.' &&
           strspn(digits + whole + 1, BPN_DIGITS) == 3;
}

/* A program that writes decimals gives 950 three places too, or leaves the zeros off 1.400. */
static void advise_on_thousands(const BpnScanColumn *column)
{
    const BpnCategory *padded = NULL;
    const BpnCategory *whole = NULL;
    ListCell *cell;

    foreach (cell, values_spelt_as(column, BPN_PLAIN_NUMBERS)) {
        const BpnCategory *value = lfirst(cell);
        double size = fabs(strtod(value->label, NULL));

        if (value->spelling == BPN_SPELT_DECIMAL ? !may_be_thousands(value->label) : size >= 1000)
            return;
        if (value->spelling != BPN_SPELT_DECIMAL)
            whole = whole || size == 0 ? whole : value;
        else if (!padded && strchr(value->label, '.')[3] == '0')
            padded = value;
    }
    if (padded && whole)
        ereport(NOTICE,
                errmsg("in column \"%s\", \"%s\" is read as %g, beside numbers such as \"%s\"",
                       column->name, padded->label, strtod(padded->label, NULL), whole->label),
                errhint("%s", bpn_thousands_advice(&column->column)));
}

/* `target` is the column's number among the targets, or -1. */
static void convert(BpnScanColumn *column, int target)
{
    if (column->census->rows[BPN_SPELT_DECIMAL] > 0)
        advise_on_thousands(column);
    bpn_want_numbers(column->keeper, &column->field, plain_spellings(column->census), target);
    column->column.type = type_of(column->census);
    column->column.categorical = false;
    column->column.reading = BPN_READ_PARSED;
    column->dictionary = NULL;
    column->field = bpn_field_of(column);
}

/* NULL if it has none. */
static BpnScanColumn *words_of(const BpnScanColumn *column, const BpnScan *scan)
{
    BpnScanColumn *words = memcpy(palloc(sizeof *words), column, sizeof *words);
    int plain = plain_spellings(column->census);

    words->present -= bpn_rows_spelt_as(column->census, plain);
    if (words->present == 0)
        return NULL;
    words->census = NULL;
    words->keeper = NULL;
    words->column.reading = BPN_READ_WORDS;
    words->column.parsed_type = type_of(column->census);
    bpn_forget_spellings(words->dictionary, plain);
    if (bpn_dictionary_size(words->dictionary) == 1 && column->present == scan->counted_rows)
        words->left_out = "the number's being missing says as much";
    return words;
}

static void advise_on_spelling(const BpnScanColumn *column)
{
    List *values = local_values(column);

    if (values)
        ereport(NOTICE,
                errmsg("column \"%s\" has %s written as in \"%s\", which are not read as %s",
                       column->name, kind_of(column->census), bpn_shown_value(values),
                       kind_of(column->census)),
                errhint("%s", bpn_cast_advice(&column->column, values)));
}

/* Returns the features as they now are. */
static List *settle_features(BpnScan *scan)
{
    int room = BPN_MAX_COLUMNS - bpn_scan_column_count(scan);
    List *features = NIL;
    BpnNames typed = {0};

    for (BpnScanColumn *column = scan->columns; column < bpn_scan_targets(scan); column++) {
        features = lappend(features, column);
        if (!column->census)
            continue;
        advise_on_spelling(column);
        if (!holds_plain_values(column))
            continue;
        /* Release 0.1.0 left such text out, so programs may not pass it. */
        column->column.optional = !column->column.in_json && bpn_differs_in_every_row(column, scan);

        BpnScanColumn *words = room > 0 ? words_of(column, scan) : NULL;

        convert(column, -1);
        bpn_add_name(&typed, column->name, bpn_type_traits[column->column.type].name);
        if (words) {
            features = lappend(features, words);
            room--;
        }
    }
    bpn_notify(&typed, "numbers and dates stored as text are read as if they were cast", NULL);
    return features;
}

static bool cannot_be_classes(const BpnScanColumn *target)
{
    int count = bpn_dictionary_size(target->dictionary);

    return target->dictionary->budget ||
           (count > BPN_FEW_VALUES &&
            bpn_list_categories(target->dictionary, BPN_BY_FREQUENCY)[count / 2]->count <
                ROWS_OF_A_CLASS);
}

static void settle_target(BpnScanColumn *target, int number)
{
    const BpnTextCensus *census = target->census;

    if (!census->must_be_number && !cannot_be_classes(target))
        return;

    List *local = local_values(target);

    if (local)
        BPN_ERROR(ERRCODE_DATATYPE_MISMATCH,
                  psprintf("%s If they are classes, pass task => 'classification'.",
                           bpn_cast_advice(&target->column, local)),
                  "target \"%s\" has %s written as in \"%s\", which bpn cannot read", target->name,
                  kind_of(census), bpn_shown_value(local));
    if (!holds_plain_values(target)) {
        if (census->must_be_number)
            bpn_refuse_numeric_target(target->name, format_type_be(target->reader.base));
        if (target->dictionary->budget)
            bpn_refuse_many_classes(target->name);
        return;
    }
    if (!census->must_be_number)
        ereport(NOTICE,
                errmsg("target \"%s\" is text that holds many different %s, and is learned as a "
                       "regression",
                       target->name, kind_of(census)),
                errhint("If they are classes, pass task => 'classification'."));

    List *words = values_spelt_as(target, ~plain_spellings(census));

    if (words)
        ereport(NOTICE,
                errmsg("skipped " INT64_FORMAT " rows in which target \"%s\" is not one of its %s, "
                       "such as \"%s\"",
                       target->present - bpn_rows_spelt_as(census, plain_spellings(census)),
                       target->name, kind_of(census), bpn_shown_value(words)));
    convert(target, number);
}

void bpn_type_text_columns(BpnScan *scan)
{
    for (int t = 0; t < scan->target_count; t++)
        if (bpn_scan_targets(scan)[t].census)
            settle_target(&bpn_scan_targets(scan)[t], t);
    bpn_replace_features(scan, settle_features(scan));
}
