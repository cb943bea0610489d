/* Looks at the scan and the result for signs of a mistake, and names the columns concerned. */
#include "pg/train/advice.h"

#include "access/sysattr.h"
#include "catalog/dependency.h"
#include "catalog/pg_class.h"
#include "catalog/pg_constraint.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "pg/names.h"
#include "pg/scan/categories.h"
#include "pg/types/literals.h"

#define LEAST_NUMBERS_AS_TEXT 10 /* fewer make good categories */

static bool holds_numbers_as_text(const BpnScanColumn *column)
{
    if (!column->dictionary || !bpn_type_is(column->column.type, BPN_FAMILY_TEXT) ||
        column->reader.is_enum)
        return false;

    int count = bpn_dictionary_size(column->dictionary);
    BpnCategory **categories = bpn_list_categories(column->dictionary, BPN_BY_CODE);
    int numbers = 0;

    for (int c = 0; c < count; c++)
        numbers += bpn_looks_like_number(categories[c]->label);
    return numbers >= LEAST_NUMBERS_AS_TEXT && numbers >= 0.9 * count;
}

/* The type that the text seems to have been cast from, or NULL. */
static const char *type_spelt(const char *label)
{
    size_t length = strlen(label);
    int end = 0;

    if (length > 2 && ((*label == '{' && label[length - 1] == '}') ||
                       (*label == '[' && label[length - 1] == ']')))
        return *label == '[' || strstr(label, "\":") ? "jsonb" : "an array";
    (void)sscanf(label, "%*2[0-9]:%*2[0-9]%n%*[0-9:.]%n", &end, &end);
    return end > 0 && !label[end] ? "time or interval" : NULL;
}

/* That of nearly all the column's values, if they are too many to make good categories. */
static const char *better_type(const BpnScanColumn *column)
{
    int count = column->census && column->dictionary ? bpn_dictionary_size(column->dictionary) : 0;

    if (count <= BPN_FEW_VALUES)
        return NULL;

    BpnCategory **categories = bpn_list_categories(column->dictionary, BPN_BY_CODE);
    const char *type = NULL;
    int others = 0;

    for (int c = 0; c < count && others <= count / 10; c++) {
        const char *spelt = type_spelt(categories[c]->label);

        type = type ? type : spelt;
        others += !spelt;
    }
    return others <= count / 10 ? type : NULL;
}

/* One part of a key of several, a store's number say, may well be a feature. */
static bool identifies_rows(Oid table, AttrNumber attribute)
{
    Oid constraint;
    Bitmapset *key = get_primary_key_attnos(table, true, &constraint);
    bool identifies = bms_num_members(key) == 1 &&
                      bms_is_member(attribute - FirstLowInvalidHeapAttributeNumber, key);
    List *sequences = getOwnedSequences(table);
    ListCell *cell;

    foreach (cell, sequences) {
        Oid owner;
        int32 column;

        if (sequenceIsOwned(lfirst_oid(cell), DEPENDENCY_AUTO, &owner, &column) ||
            sequenceIsOwned(lfirst_oid(cell), DEPENDENCY_INTERNAL, &owner, &column))
            identifies |= column == attribute;
    }
    return identifies;
}

static void advise_on_target(const BpnScanColumn *target)
{
    int values = target->dictionary ? bpn_dictionary_size(target->dictionary) : 0;

    if (!target->column.categorical && values > 2 && values <= BPN_FEW_VALUES &&
        target->present >= 2 * (int64)values)
        ereport(NOTICE,
                errmsg("target \"%s\" has only %d values, and was learned as a number",
                       target->name, values),
                errhint("If they are classes, pass task => 'classification'."));
    if (target->column.categorical && values > BPN_FEW_VALUES &&
        2 * (int64)values > target->present)
        ereport(
            NOTICE,
            errmsg("target \"%s\" has %d classes in " INT64_FORMAT
                   " rows, which are too few to learn them",
                   target->name, values, target->present),
            errhint(
                "The target is the last column, unless you name another with target => '...'."));
    if (holds_numbers_as_text(target))
        ereport(NOTICE,
                errmsg("target \"%s\" has numbers stored as text, which were learned as classes",
                       target->name),
                errhint("If their size matters, pass task => 'regression'."));
}

/* Without its outer spaces, in lower case. */
static char *plain_spelling(const char *label)
{
    static const char spaces[] = " \t\r\n";
    char *plain = bpn_fold_case(label + strspn(label, spaces));

    for (size_t end = strlen(plain); end > 0 && strchr(spaces, plain[end - 1]); end--)
        plain[end - 1] = '\0';
    return plain;
}

static void advise_on_classes(const BpnScanColumn *target)
{
    BpnDictionary *spellings = bpn_create_dictionary(0);
    BpnNames twins = {0};

    for (int c = 0; c < target->column.label_count; c++) {
        char *label = bpn_from_utf8(target->column.labels[c]);
        char *plain = plain_spelling(label);
        BpnKey key = {plain, (int)strlen(plain)};
        BpnCategory *first = bpn_find_category(spellings, key);

        if (first)
            bpn_add_name(&twins, label, psprintf("like \"%s\"", first->label));
        else
            bpn_add_category(spellings, key, label);
    }
    bpn_notify(
        &twins, psprintf("classes of \"%s\" differ only in case or spaces", target->name),
        psprintf("Each is learned as a class of its own. To join them, select lower(trim(%s)).",
                 quote_identifier(target->name)));
    if (bpn_find_category(spellings, (BpnKey){"", 0}))
        ereport(NOTICE, errmsg("the empty string is one of the classes of \"%s\"", target->name),
                errhint("If it means unknown, select nullif(trim(%s), '') to skip its rows.",
                        quote_identifier(target->name)));
}

static int used_features(const BpnModel *model)
{
    int used = 0;

    for (int f = 0; f < model->feature_count; f++)
        used += model->features[f].used && !bpn_holds_words(&model->features[f]);
    return used;
}

void bpn_advise_on_columns(BpnScan *scan, const BpnModel *model, const uint8 *signs)
{
    /* The only feature was surely meant. */
    bool several = used_features(model) > 1;
    BpnNames leaks = {0};
    BpnNames left_out = {0};
    BpnNames keys = {0};
    BpnNames generated = {0};
    BpnNames numbers = {0};
    BpnNames uncast = {0};

    for (int f = 0; f < scan->feature_count; f++) {
        BpnScanColumn *column = &scan->columns[f];

        if (bpn_holds_words(&column->column))
            continue;

        const char *type = better_type(column);

        if (type)
            bpn_add_name(&uncast, column->name, type);
        if (holds_numbers_as_text(column) && model->features[f].bag == BPN_NO_BAG)
            bpn_add_name(&numbers, column->name, NULL);
        if (!model->features[f].used) {
            bool seen = column->column.length > 0 &&
                        !isnan(model->predictor.encoder.typical[model->features[f].first_value]);

            if (column->field.only_for_bag)
                column->left_out =
                    column->dictionary ? "different in nearly every row" : "no tag repeats";
            column->left_out = column->left_out ? column->left_out : seen ? "constant" : "all NULL";
            bpn_add_name(&left_out, column->name, column->left_out);
            continue;
        }
        const TargetEntry *origin = list_nth(scan->query.target_list, column->attribute);
        bool stored =
            OidIsValid(origin->resorigtbl) && origin->resorigcol > 0 && !column->column.in_json;
        bool whole =
            column->column.type == BPN_TYPE_INTEGER || column->column.type == BPN_TYPE_NUMERIC;

        if (stored && identifies_rows(origin->resorigtbl, origin->resorigcol))
            bpn_add_name(&keys, column->name, NULL);
        else if (several && whole && signs[f] & BPN_NUMBERS_ROWS)
            bpn_add_name(&keys, column->name, "it looks like a row number");
        if (several && signs[f] & BPN_GIVES_TARGET_AWAY)
            bpn_add_name(&leaks, column->name, NULL);
        if (stored && get_attgenerated(origin->resorigtbl, origin->resorigcol))
            bpn_add_name(&generated, column->name, NULL);
    }
    bpn_notify(&left_out, "columns left out", NULL);
    bpn_notify(&keys, "a serial or primary key column is used as a feature",
               "It rarely says anything about new rows. List it in the option \"ignore\".");
    bpn_notify(&leaks, "a column alone gives the target away",
               "If it is only known once the target is, list it in the option \"ignore\".");
    bpn_notify(&generated, "a generated column is used as a feature",
               "It is NULL in NEW in a BEFORE trigger, so predict in an AFTER trigger.");
    bpn_notify(&numbers, "numbers stored as text are read as categories",
               "If their size matters, cast them to a numeric type.");
    bpn_notify(&uncast, "values of another type are stored as text, and are read as text",
               "Cast them, so that their parts and sizes are learned from.");
    advise_on_target(bpn_scan_targets(scan));
    if (bpn_type_is(model->targets->type, BPN_FAMILY_TEXT))
        advise_on_classes(bpn_scan_targets(scan));
}

void bpn_advise_on_task(const BpnScan *scan, const BpnTrainResult *result)
{
    if (scan->target_count == 1 && result->signs[scan->feature_count] & BPN_IS_ZERO_OR_ONE &&
        result->predictor.head.link == BPN_LINEAR)
        ereport(NOTICE,
                errmsg("target \"%s\" is always 0 or 1, and was learned as a number",
                       bpn_scan_targets(scan)->name),
                errhint("For classes and their probabilities, pass task => 'classification'."));
}

void bpn_advise_on_labels(const BpnScan *scan, const BpnModel *model)
{
    BpnNames lumped = {0};

    for (const BpnScanColumn *column = scan->columns; column < bpn_scan_targets(scan); column++) {
        const BpnColumn *feature = &model->features[column - scan->columns];
        int64 labelled = 0;

        if (!column->dictionary || column->column.label_count == 0 ||
            bpn_holds_words(&column->column) || feature->bag != BPN_NO_BAG)
            continue;

        BpnCategory **categories = bpn_list_categories(column->dictionary, BPN_BY_FREQUENCY);

        for (int c = 0; c < Min(feature->label_count, bpn_dictionary_size(column->dictionary)); c++)
            labelled += categories[c]->count;
        if ((double)labelled < 0.8 * (double)column->present)
            bpn_add_name(&lumped, column->name,
                         psprintf("%.0f%% of its values",
                                  100 - 100 * (double)labelled / (double)column->present));
    }
    bpn_notify(&lumped, "rare or new categories share one input", NULL);
}

void bpn_advise_on_result(const BpnTrainResult *result)
{
    if (result->wild_targets > 0)
        ereport(NOTICE,
                errmsg_plural("%d value of the target is far from all the others, and was learned "
                              "as the nearest of those",
                              "%d values of the target are far from all the others, and were "
                              "learned as the nearest of those",
                              result->wild_targets, result->wild_targets),
                errhint("A mistake also distorts the metrics, so leave its row out. To learn such "
                        "a value as it is, set \"loss\" to \"mse\"."));

    /*
     * Each member keeps the epoch that did best on these rows, which gains a little by luck alone.
     */
    if (result->validation && bpn_metrics_loss(bpn_weighted_or_plain(result->validation)) >=
                                  0.99 * bpn_metrics_loss(bpn_weighted_or_plain(result->baseline)))
        ereport(
            NOTICE,
            errmsg("the model is no better than the baseline, which always guesses the %s",
                   bpn_head_traits[result->predictor.head.kind].baseline),
            errhint("The features may say little about the target, or there may be too few rows."));
}
