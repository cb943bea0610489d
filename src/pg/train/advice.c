/* Looks at the scan and the result for signs of a mistake, and names the columns concerned. */
#include "pg/train/advice.h"

#include "access/sysattr.h"
#include "catalog/dependency.h"
#include "catalog/pg_class.h"
#include "catalog/pg_constraint.h"
#include "utils/lsyscache.h"

#include "pg/types/literals.h"

#define MOST_NAMED 8
#define LEAST_NUMBERS_AS_TEXT 10 /* fewer make good categories */

/* The columns that one notice is about. */
typedef struct Names {
    StringInfoData text;
    int count;
} Names;

static void add_name(Names *names, const char *name, const char *remark)
{
    if (names->count++ == 0)
        initStringInfo(&names->text);
    if (names->count > MOST_NAMED)
        return;
    appendStringInfo(&names->text, "%s\"%s\"", names->count > 1 ? ", " : "", name);
    if (remark)
        appendStringInfo(&names->text, " (%s)", remark);
}

static void notify(Names *names, const char *subject, const char *hint)
{
    if (names->count > MOST_NAMED)
        appendStringInfo(&names->text, " and %d more", names->count - MOST_NAMED);
    if (names->count > 0)
        ereport(NOTICE, errmsg("%s: %s", subject, names->text.data),
                hint ? errhint("%s", hint) : 0);
}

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
}

void bpn_advise_on_columns(BpnScan *scan, const BpnModel *model)
{
    Names left_out = {0};
    Names keys = {0};
    Names generated = {0};
    Names numbers = {0};

    for (int f = 0; f < scan->feature_count; f++) {
        BpnScanColumn *column = &scan->columns[f];

        if (holds_numbers_as_text(column))
            add_name(&numbers, column->name, NULL);
        if (!model->features[f].used) {
            bool seen = column->column.length > 0 &&
                        !isnan(model->predictor.encoder.typical[model->features[f].first_value]);

            column->left_out = column->left_out ? column->left_out : seen ? "constant" : "all NULL";
            add_name(&left_out, column->name, column->left_out);
            continue;
        }
        const TargetEntry *origin = list_nth(scan->query.target_list, column->attribute);

        if (!OidIsValid(origin->resorigtbl) || origin->resorigcol <= 0)
            continue;
        if (identifies_rows(origin->resorigtbl, origin->resorigcol))
            add_name(&keys, column->name, NULL);
        if (get_attgenerated(origin->resorigtbl, origin->resorigcol))
            add_name(&generated, column->name, NULL);
    }
    if (holds_numbers_as_text(bpn_scan_targets(scan)))
        add_name(&numbers, bpn_scan_targets(scan)->name, NULL);
    notify(&left_out, "columns left out", NULL);
    notify(&keys, "a serial or primary key column is used as a feature",
           "It rarely says anything about new rows. List it in the option \"ignore\".");
    notify(&generated, "a generated column is used as a feature",
           "It is NULL in NEW in a BEFORE trigger, so predict in an AFTER trigger.");
    notify(&numbers, "numbers stored as text are read as categories",
           "If their size matters, cast them to a numeric type.");
    advise_on_target(bpn_scan_targets(scan));
}

void bpn_advise_on_labels(const BpnScan *scan)
{
    Names lumped = {0};

    for (const BpnScanColumn *column = scan->columns; column < bpn_scan_targets(scan); column++) {
        int64 labelled = 0;

        if (!column->dictionary || column->column.label_count == 0)
            continue;

        BpnCategory **categories = bpn_list_categories(column->dictionary, BPN_BY_FREQUENCY);

        for (int c = 0;
             c < Min(column->column.label_count, bpn_dictionary_size(column->dictionary)); c++)
            labelled += categories[c]->count;
        if ((double)labelled < 0.8 * (double)column->present)
            add_name(&lumped, column->name,
                     psprintf("%.0f%% of its values",
                              100 - 100 * (double)labelled / (double)column->present));
    }
    notify(&lumped, "rare or new categories share one input", NULL);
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
    if (result->validation &&
        bpn_metrics_loss(result->validation) >= 0.99 * bpn_metrics_loss(result->baseline))
        ereport(
            NOTICE,
            errmsg("the model is no better than the baseline, which always guesses the %s",
                   bpn_head_traits[result->predictor.head.kind].baseline),
            errhint("The features may say little about the target, or there may be too few rows."));
}
