/* Counts the scanned rows whose value the model does not know, and says so if they are many. */
#include "pg/inspect/unseen.h"

#include "model/encoder.h"
#include "model/random.h"
#include "pg/names.h"
#include "pg/store/stored_summary.h"

#define MANY_CLASS_ROWS 0.01
#define MANY_CATEGORY_ROWS 0.05
#define SAMPLED_CODES 2000

static int64 unseen_rows(const BpnScanColumn *column)
{
    BpnCategory **categories = bpn_list_categories(column->dictionary, BPN_BY_CODE);
    int64 unseen = column->present;

    for (int c = 0; c < bpn_dictionary_size(column->dictionary); c++)
        if (categories[c]->code < (uint32)column->column.label_count)
            unseen -= categories[c]->count;
    return unseen;
}

static void advise_on_classes(const BpnScan *scan)
{
    const BpnScanColumn *target = bpn_scan_targets(scan);
    int64 unseen = unseen_rows(target);

    if ((double)unseen < MANY_CLASS_ROWS * (double)scan->file.rows)
        return;

    BpnCategory **commonest = bpn_list_categories(target->dictionary, BPN_BY_FREQUENCY);

    while ((*commonest)->code < (uint32)target->column.label_count)
        commonest++;
    ereport(NOTICE,
            errmsg(INT64_FORMAT " of " INT64_FORMAT
                                " rows have an unknown class in \"%s\", such as \"%s\"",
                   unseen, scan->file.rows, target->name, bpn_from_utf8((*commonest)->label)),
            errhint("They count as wrong answers. Spell the classes as the training rows did, or "
                    "train again."));
}

/* Some columns, such as ids, always have many. The profile knows how many. */
static bool is_unusual(const BpnProfile *profile, const BpnColumn *column, double unseen,
                       double rows)
{
    for (int s = 0; s < profile->feature_count; s++)
        if (profile->sketches[s].position == column->first_value)
            return bpn_too_many_unseen(&profile->sketches[s], unseen, rows);
    return true;
}

/* An integer that the model looks up as a code has no dictionary, so its cells are sampled. */
static int64 new_codes(const BpnScan *scan, const BpnModel *model, int feature, int64 sampled)
{
    const BpnField *field = &scan->columns[feature].field;
    const BpnSlot *codes =
        model->features[feature].type == BPN_TYPE_INTEGER && field->cell != BPN_CELL_NONE
            ? bpn_slot_of_codes(&model->predictor.encoder, model->features[feature].first_value)
            : NULL;
    int64 count = 0;

    for (int64 s = 0; codes && s < sampled; s++) {
        int64 row = bpn_permute(0, (uint32)scan->file.rows, (uint32)s);
        double cell;

        bpn_read_temp_file(scan->file.file, row * scan->file.row_bytes + field->offset, &cell,
                           bpn_cell_bytes(field->cell));
        count += bpn_is_new_code(codes, bpn_get_real(&cell, field->cell == BPN_CELL_DOUBLE, 0));
    }
    return count;
}

static void advise_on_categories(const BpnScan *scan, const BpnModel *model)
{
    BpnProfile profile = {0};
    BpnNames names = {0};

    for (int f = 0; f < scan->feature_count; f++) {
        bool labelled = scan->columns[f].dictionary != NULL;
        double rows = (double)(labelled ? scan->file.rows : Min(scan->file.rows, SAMPLED_CODES));
        double unseen = (double)(labelled ? unseen_rows(&scan->columns[f])
                                          : new_codes(scan, model, f, (int64)rows));

        if (unseen < MANY_CATEGORY_ROWS * rows || model->features[f].bag != BPN_NO_BAG)
            continue;
        if (!profile.sketches)
            profile = bpn_read_profile(model);
        if (is_unusual(&profile, &model->features[f], unseen, rows))
            bpn_add_name(&names, scan->columns[f].name,
                         psprintf("%.0f%% of the rows", 100 * unseen / rows));
    }
    bpn_notify(
        &names, "many rows have categories unseen in training",
        "The model cannot tell them apart. Spell them as the training rows did, or train again.");
}

/* Adds the feature if it was missing from far fewer of the training rows than `rows` of these. */
static void note_if_unusual(const BpnScan *scan, const BpnModel *model, int feature, int64 rows,
                            BpnProfile *profile, BpnNames *names)
{
    double share = (double)rows / (double)scan->file.rows;

    if (share < MANY_CATEGORY_ROWS)
        return;
    if (!profile->sketches)
        *profile = bpn_read_profile(model);
    for (const BpnSketch *sketch = profile->sketches;
         sketch && sketch < profile->sketches + profile->feature_count; sketch++)
        if (sketch->position == model->features[feature].first_value &&
            share >= 2 * sketch->shares[sketch->edge_count + 1] + MANY_CATEGORY_ROWS)
            bpn_add_name(names, scan->columns[feature].name,
                         psprintf("%.0f%% of the rows", 100 * share));
}

/* Text that is no number or date is missing, as is an absent path, and neither is an error. */
static void advise_on_missing(const BpnScan *scan, const BpnModel *model)
{
    BpnProfile profile = {0};
    BpnNames unparsed = {0};
    BpnNames absent = {0};

    for (int f = 0; f < scan->feature_count; f++) {
        note_if_unusual(scan, model, f, scan->columns[f].unparsed, &profile, &unparsed);
        if (!bpn_holds_words(&model->features[f]))
            note_if_unusual(scan, model, f, scan->columns[f].absent, &profile, &absent);
    }
    bpn_notify(&unparsed, "many rows have text that is not the number or date it was in training",
               "It counts as missing. Write numbers plainly and dates in ISO 8601, or cast them.");
    bpn_notify(&absent, "many documents lack paths that the training rows had",
               "They count as missing. Give the documents their earlier keys, or train again.");
}

void bpn_advise_on_unseen(const BpnScan *scan, const BpnModel *model)
{
    advise_on_categories(scan, model);
    advise_on_missing(scan, model);
    if (model->targets->categorical)
        advise_on_classes(scan);
}
