/* Chooses labels from the scan's dictionaries, by how often each category came. */
#include "pg/train/labels.h"

#include "pg/types/literals.h"

/* Each label is an input, so the features share this many. */
#define LABELS 4096
#define LEAST_LABELS 64
#define MANY_LABELS 256
#define MOST_ROWS 0.8
#define COMMON_ROWS 20
#define LEAST_ROWS_BESIDE_WORDS 3
#define FREQUENT 10 /* rows; a category this common is worth keeping among unique values */

/* A cell is a category's code, or for a counted integer target its value. */
static void set_labels(BpnScanColumn *column, BpnCategory **categories, int count)
{
    bpn_sort_by_value(categories, count - column->field.uncommon_labels);
    column->column.categorical = true;
    column->column.label_count = column->field.label_count = count;
    column->column.labels = palloc(count * sizeof(char *));
    column->field.kind = BPN_FIELD_CATEGORY;
    column->field.keys = palloc(count * sizeof(double));
    for (int c = 0; c < count; c++) {
        column->column.labels[c] = categories[c]->label;
        column->field.keys[c] =
            column->field.cell == BPN_CELL_CODE ? categories[c]->code : categories[c]->order[0];
    }
}

static bool has_unique_values(const BpnScanColumn *column)
{
    return column->dictionary->next_code > 0.9 * (double)column->present &&
           bpn_list_categories(column->dictionary, BPN_BY_FREQUENCY)[0]->count < FREQUENT;
}

/* If it is often NULL, whether it is may still matter. */
bool bpn_differs_in_every_row(const BpnScanColumn *column, const BpnScan *scan)
{
    return has_unique_values(column) && (double)column->present > 0.9 * (double)scan->counted_rows;
}

/* Sets left_out if the column has nothing to learn from. */
static int count_useful_labels(BpnScanColumn *column, const BpnScan *scan, bool listed)
{
    int64 rows = scan->counted_rows;
    int count = bpn_dictionary_size(column->dictionary);

    if (scan->rejects_missing)
        return count;

    BpnCategory **categories = bpn_list_categories(column->dictionary, BPN_BY_FREQUENCY);

    if (count == 0 || categories[0]->count == rows) {
        column->left_out = count == 0 ? "all NULL" : "constant";
        return 0;
    }
    if (!listed && !bpn_holds_words(&column->column) && has_unique_values(column)) {
        if (bpn_differs_in_every_row(column, scan))
            column->left_out = "different in nearly every row";
        return 0;
    }
    /* A label with a row or two could only be learned by heart, unless all are that rare. */
    int64 least = Min(categories[0]->count, bpn_clamp(rows / 500, 1, 5));

    while (categories[count - 1]->count < least)
        count--;
    return count;
}

/*
 * A column with a bag is not left out, and its words serve rare values better than labels could.
 * Text that is not language keeps its labels, since it may yet lose its bag.
 */
static void make_way_for_bag(BpnScanColumn *column)
{
    column->field.only_for_bag = column->left_out || !column->dictionary;
    column->column.optional = column->left_out && !column->column.in_json;
    column->left_out = NULL;
    if (column->dictionary && column->field.bag_reason != BPN_BAG_OF_MANY_VALUES) {
        BpnCategory **categories = bpn_list_categories(column->dictionary, BPN_BY_FREQUENCY);
        int32 *count = &column->column.label_count;

        while (*count > 0 && categories[*count - 1]->count < LEAST_ROWS_BESIDE_WORDS)
            --*count;
    }
}

static void choose_classes(BpnScanColumn *target)
{
    int count = bpn_dictionary_size(target->dictionary);
    BpnCategory **categories = bpn_list_categories(target->dictionary, BPN_BY_VALUE);

    if (target->column.categorical && count < 2)
        BPN_ERROR(ERRCODE_DATA_EXCEPTION, "Select rows of at least two classes.",
                  "target \"%s\" has only one class, \"%s\"", target->name,
                  bpn_from_utf8(categories[0]->label));
    if (target->column.categorical ||
        (count == 2 && categories[0]->order[0] != categories[1]->order[0]))
        set_labels(target, categories, count);
}

/* The most labels that any one column may keep. What a column does not need goes to the others. */
static int share_out_labels(const BpnScan *scan)
{
    for (int most = LABELS;; most -= most / 32) {
        int64 total = 0;

        for (const BpnScanColumn *column = scan->columns; column < bpn_scan_targets(scan); column++)
            total += Min(column->column.label_count, most);
        if (total <= LABELS || most <= LEAST_LABELS)
            return most;
    }
}

/*
 * An input lets a label change what other columns mean. But if the inputs miss many of the rows
 * anyway, those of uncommon labels take time and are learned by heart.
 */
static int count_common_labels(BpnCategory **categories, int inputs, int64 rows)
{
    int64 least = Max(COMMON_ROWS, rows / (2 * (int64)LABELS));
    int64 served = 0;
    int common = 0;

    for (int c = 0; c < inputs; c++) {
        served += categories[c]->count;
        common += categories[c]->count >= least;
    }
    return (double)served >= MOST_ROWS * (double)rows ? inputs : common;
}

/* Ids have too many values for an input each, but the worker can give them all statistics. */
static void set_feature_labels(BpnScanColumn *column, const BpnScan *scan, int inputs)
{
    BpnCategory **categories = bpn_list_categories(column->dictionary, BPN_BY_FREQUENCY);
    int values = Min(bpn_dictionary_size(column->dictionary), BPN_MAX_IDS);
    int count = inputs;

    if (scan->reads_freely && values > MANY_LABELS && !column->left_out &&
        column->field.bag_reason != BPN_BAG_OF_LANGUAGE && !has_unique_values(column)) {
        for (int c = inputs; c < values; c++)
            if (categories[c]->key.length <= BPN_LONGEST_ID)
                categories[count++] = categories[c];
        column->field.rare_labels = count - inputs;
        column->field.uncommon_labels =
            count - count_common_labels(categories, inputs, column->present);
    }
    set_labels(column, categories, count);
}

void bpn_drop_unused_labels(BpnModel *model)
{
    BpnEncoder *encoder = &model->predictor.encoder;
    int32 value = 0;

    for (BpnColumn *column = model->features; column < model->features + model->feature_count;
         value += column++->length) {
        if (!column->categorical)
            continue;
        column->label_count = bpn_labels_in_use(encoder, value, column->label_count);
        if (encoder->typical[value] > column->label_count)
            encoder->typical[value] = column->label_count;
    }
}

void bpn_choose_labels(BpnScan *scan, const BpnGivenOptions *options)
{
    bool *listed = bpn_listed_columns(&scan->query, options, BPN_OPT_CATEGORICAL);

    for (BpnScanColumn *column = scan->columns; column < bpn_scan_targets(scan); column++) {
        if (column->dictionary)
            column->column.label_count =
                count_useful_labels(column, scan, listed[column->attribute]);
        if (column->column.bag != BPN_NO_BAG)
            make_way_for_bag(column);
    }

    int most = scan->rejects_missing ? BPN_MAX_LABELS : share_out_labels(scan);

    for (BpnScanColumn *column = scan->columns; column < bpn_scan_targets(scan); column++) {
        if (column->dictionary)
            set_feature_labels(column, scan, Min(column->column.label_count, most));
        if (column->left_out) {
            column->field.cell = BPN_CELL_NONE;
            column->column.optional = false; /* it is anyway, and format 1 cannot say so */
        }
        /* Only where it can change an answer, since format 1 cannot hold it. */
        if (options->candidates->encoding == BPN_ENCODING_AUTO && column->column.label_count > 0 &&
            bpn_type_is(column->column.type, BPN_FAMILY_TEXT) && !bpn_holds_words(&column->column))
            column->column.reading = BPN_READ_LOOSELY;
    }
    if (bpn_scan_targets(scan)->dictionary)
        choose_classes(bpn_scan_targets(scan));
}

static int64 class_rows(const BpnScanColumn *target, int class)
{
    BpnScalar scalar =
        bpn_label_scalar(target->column.type, target->column.labels[class], target->name);
    BpnCategory *category =
        bpn_find_category(target->dictionary, bpn_scalar_key(&scalar, target->column.type));

    return category ? category->count : 0;
}

static void name_option(void *key)
{
    errcontext("option \"%s\"", (const char *)key);
}

static int find_class(const BpnLoadedColumn *classes, const char *spelling, BpnOption option)
{
    ErrorContextCallback context = {error_context_stack, name_option,
                                    (void *)bpn_option_table[option].key};

    error_context_stack = &context;
    int class = bpn_find_class(classes, spelling);

    error_context_stack = context.previous;
    return class;
}

static BpnLoadedColumn classes_of(const BpnScanColumn *target)
{
    return (BpnLoadedColumn){&target->column, (char *)target->name,
                             bpn_dictionary_of(&target->column, target->name)};
}

double *bpn_class_weights(const BpnScanColumn *target, const BpnGivenOptions *options,
                          double *otherwise)
{
    static const char hint[] =
        "Give \"balanced\", or {class: weight} with weights from 1e-12 to 1e12.";
    JsonbValue *given = options->json[BPN_OPT_CLASS_WEIGHT];
    bool balanced = given && bpn_is_word(given, "balanced");
    int count = target->column.label_count;
    double *weights = palloc(count * sizeof(double));
    ListCell *cell;

    for (int c = 0; c < count; c++)
        weights[c] =
            balanced ? (double)target->present / count / (double)Max(class_rows(target, c), 1) : 1;
    if (!given || balanced)
        return given || !otherwise ? weights : otherwise;
    if (!bpn_json_is_object(given))
        bpn_refuse_option(BPN_OPT_CLASS_WEIGHT, psprintf("cannot take %s", bpn_json_text(given)),
                          hint);

    BpnLoadedColumn classes = classes_of(target);
    List *keys = bpn_json_keys(given);

    foreach (cell, keys) {
        JsonbValue *value = bpn_json_member(given, lfirst(cell));
        double weight = bpn_option_number(value);

        if (!(weight >= 1e-12 && weight <= 1e12))
            bpn_refuse_option(
                BPN_OPT_CLASS_WEIGHT,
                psprintf("cannot take %s for \"%s\"", bpn_json_text(value), (char *)lfirst(cell)),
                hint);
        weights[find_class(&classes, lfirst(cell), BPN_OPT_CLASS_WEIGHT)] = weight;
    }
    return weights;
}

int bpn_positive_class(const BpnScanColumn *target, const BpnGivenOptions *options, int otherwise)
{
    char *given = bpn_text_option(options, BPN_OPT_POSITIVE_CLASS);
    int count = target->column.label_count;

    if (given && count != 2)
        bpn_refuse_option(BPN_OPT_POSITIVE_CLASS,
                          psprintf("needs two classes, but \"%s\" has %d", target->name, count),
                          "Leave it out.");
    if (given) {
        BpnLoadedColumn classes = classes_of(target);

        return find_class(&classes, given, BPN_OPT_POSITIVE_CLASS);
    }
    if (count != 2 || otherwise >= 0)
        return otherwise;
    for (int c = 0; c < count; c++) {
        const char *label = target->column.labels[c];

        if (strcmp(label, "true") == 0 ||
            (bpn_looks_like_number(label) && strtod(label, NULL) == 1))
            return c;
    }
    return class_rows(target, 0) < class_rows(target, 1) ? 0 : 1;
}

BpnGoal bpn_threshold_goal(const BpnScanColumn *target, const BpnGivenOptions *options,
                           int positive, const BpnModel *warm_start)
{
    const BpnActivationTraits *output =
        &bpn_activation_traits[options->candidates->output_activation];
    BpnThreshold earlier = warm_start ? warm_start->predictor.head.threshold : (BpnThreshold){0};

    if (!options->json[BPN_OPT_THRESHOLD])
        return earlier.set && earlier.positive == positive
                   ? (BpnGoal){BPN_GOAL_THRESHOLD, earlier.probability}
                   : options->goal;
    if (positive < 0)
        bpn_refuse_option(BPN_OPT_THRESHOLD,
                          psprintf("needs two classes, but \"%s\" has %d", target->name,
                                   target->column.label_count),
                          "Leave it out.");
    if (!output->gives_probabilities)
        bpn_refuse_option(BPN_OPT_THRESHOLD,
                          psprintf("needs probabilities, which %s outputs are not", output->name),
                          "Train with a softmax or sigmoid \"output_activation\".");
    return options->goal;
}
