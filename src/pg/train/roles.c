/* Gives each column of a training query one role, and refuses those that cannot have it. */
#include "pg/train/roles.h"

#include "utils/builtins.h"
#include "utils/json.h"

#include "pg/settings.h"
#include "pg/train/listed_paths.h"
#include "pg/types/bag_text.h"

/* Shared by the dictionaries of all categorical features. */
#define CATEGORY_BYTES (32 * 1024 * 1024)
#define LEAST_CATEGORY_BYTES (128 * 1024)
#define MOST_ID_BYTES (1024 * 1024 * 1024) /* on top of that; the labels must fit in a model */
#define PATH_BYTES (4 * 1024 * 1024)       /* for the paths of each JSON column */

static bool is_unreadable(const BpnScanColumn *column)
{
    return !column->column.categorical && !bpn_holds_array(&column->column) &&
           !bpn_type_traits[column->column.type].read_as_number;
}

bool *bpn_listed_columns(const BpnQuery *query, const BpnGivenOptions *options, BpnOption option)
{
    const JsonbValue *names = options->json[option];
    bool *listed = palloc0(query->columns->natts * sizeof(bool));
    char *purpose = psprintf("option \"%s\"", bpn_option_table[option].key);

    for (int i = 0; names && i < bpn_json_length(names); i++) {
        const char *name = bpn_json_text(bpn_json_element(names, i));

        if (!bpn_names_path(query, name))
            listed[bpn_require_column(query, name, purpose)] = true;
    }
    return listed;
}

/* One column's name, or else a list of them with commas between. */
static List *target_attributes(const BpnQuery *query, const char *target)
{
    int whole = bpn_try_column(query, target);
    List *attributes = NIL;

    if (whole >= 0)
        return list_make1_int(whole);
    for (const char *at = target;; at++) {
        const char *start = at += strspn(at, " ");

        for (bool quoted = false; *at && (quoted || *at != ','); at++)
            quoted ^= *at == '"';

        int attribute = bpn_require_column(
            query, pnstrdup(start, bpchartruelen((char *)start, (int)(at - start))), "the target");

        if (list_member_int(attributes, attribute))
            BPN_ERROR(ERRCODE_DUPLICATE_COLUMN, "Name each target once.",
                      "target \"%s\" is named twice", bpn_column_name(query, attribute));
        attributes = lappend_int(attributes, attribute);
        if (!*at)
            return attributes;
    }
}

static bool is_free_text(const BpnScanColumn *column)
{
    return bpn_type_is(column->column.type, BPN_FAMILY_TEXT) && !column->reader.is_enum;
}

void bpn_refuse_numeric_target(const char *name, const char *kind)
{
    BPN_ERROR(ERRCODE_DATATYPE_MISMATCH,
              "Cast it to a number, or make it the only target with task => 'classification'.",
              "target \"%s\" (%s) cannot be read as a number", name, kind);
}

static BpnScanColumn target_column(BpnScan *scan, int attribute, int count, BpnTask task,
                                   bool listed, const BpnOptions *options)
{
    BpnScanColumn column = bpn_query_column(&scan->query, attribute, listed);
    BpnType type = column.column.type;
    bool several = count > 1 || (type == BPN_TYPE_ARRAY && !listed);

    if (several && task == BPN_TASK_CLASSIFICATION)
        BPN_ERROR(ERRCODE_INVALID_PARAMETER_VALUE,
                  "For several yes/no labels, use regression with \"loss\": \"cross_entropy\".",
                  "classification takes one target that is not an array, but \"%s\" makes several",
                  column.name);
    if (!several &&
        (task == BPN_TASK_CLASSIFICATION || (task == BPN_TASK_DEFAULT && type == BPN_TYPE_BOOLEAN)))
        column.column.categorical = true;

    bool must_be_number = several || task == BPN_TASK_REGRESSION;

    if (is_free_text(&column) && !listed &&
        (must_be_number || (task == BPN_TASK_DEFAULT && options->encoding == BPN_ENCODING_AUTO))) {
        bpn_start_text_census(scan, &column);
        column.census->must_be_number = must_be_number;
        column.dictionary = bpn_create_dictionary(must_be_number ? LEAST_CATEGORY_BYTES : 0);
        return column;
    }
    if (is_unreadable(&column) || (column.column.categorical && must_be_number))
        bpn_refuse_numeric_target(column.name,
                                  listed ? "categorical" : format_type_be(column.reader.base));
    if (column.column.categorical ||
        (type == BPN_TYPE_INTEGER && !several && task == BPN_TASK_DEFAULT &&
         options->preset != BPN_PRESET_CLASSIC))
        column.dictionary = bpn_create_dictionary(0);
    return column;
}

/* `list` is the option that says how to read it, or BPN_OPTIONS. */
static BpnScanColumn feature_column(BpnScan *scan, int attribute, BpnOption list,
                                    BpnEncoding encoding)
{
    bool listed = list != BPN_OPTIONS;
    BpnScanColumn column = bpn_query_column(&scan->query, attribute, list == BPN_OPT_CATEGORICAL);

    if (list == BPN_OPT_TEXT)
        bpn_read_as_language(scan, &column);
    if (list == BPN_OPT_TAGS || (!listed && bpn_is_tags_by_type(&column.reader)))
        bpn_read_as_tags(scan, &column);
    if (is_unreadable(&column) && column.column.type == BPN_TYPE_UUID) {
        column.column.categorical = true;
        /* Release 0.1.0 left it out, so programs may not pass it. */
        column.column.optional = scan->reads_freely;
        if (!scan->reads_freely) {
            column.attribute = -1;
            column.left_out = "a uuid that is not listed in \"categorical\"";
        }
    }
    if (is_unreadable(&column) && bpn_reads_json(&column.reader)) {
        column.column.categorical = true;
        column.paths = bpn_create_dictionary(PATH_BYTES);
    }
    if (is_free_text(&column) && !listed && encoding == BPN_ENCODING_AUTO) {
        bpn_start_text_census(scan, &column);
        bpn_watch_for_language(scan, &column);
    }
    return column;
}

/* The option that leaves out these columns too, as it goes between quotes in SQL. */
static char *ignore_option(const BpnQuery *query, const bool *ignored, const Bitmapset *more)
{
    StringInfoData json;
    int count = 0;

    initStringInfo(&json);
    appendStringInfoString(&json, "{\"ignore\": [");
    for (int a = 0; a < query->columns->natts; a++)
        if (ignored[a] || bms_is_member(a, more)) {
            appendStringInfoString(&json, count++ ? ", " : "");
            escape_json(&json, bpn_column_name(query, a));
        }
    appendStringInfoString(&json, "]}");
    return quote_literal_cstr(json.data);
}

static void refuse_unreadable_features(const BpnScan *scan, const bool *ignored)
{
    Bitmapset *attributes = NULL;
    StringInfoData names;

    initStringInfo(&names);
    for (const BpnScanColumn *column = scan->columns; column < bpn_scan_targets(scan); column++)
        if (is_unreadable(column)) {
            appendStringInfo(&names, "%s\"%s\" is of type %s", attributes ? ", column " : "",
                             column->name, format_type_be(column->reader.base));
            attributes = bms_add_member(attributes, column->attribute);
        }
    if (attributes)
        BPN_ERROR(ERRCODE_DATATYPE_MISMATCH,
                  psprintf("Cast to a number or to text, or leave out with options => %s.",
                           ignore_option(&scan->query, ignored, attributes)),
                  "column %s, which bpn cannot read", names.data);
}

void bpn_create_feature_dictionaries(BpnScan *scan)
{
    int categorical = 0;

    for (int f = 0; f < scan->feature_count; f++)
        categorical += scan->columns[f].column.categorical;

    Size budget = CATEGORY_BYTES / Max(categorical, 1);

    for (BpnScanColumn *column = scan->columns; column < bpn_scan_targets(scan); column++)
        if (column->column.categorical && column->attribute >= 0 && !column->paths &&
            !column->dictionary && column->column.bag != BPN_BAG_OF_TAGS) {
            column->dictionary = bpn_create_dictionary(Max(budget, LEAST_CATEGORY_BYTES));
            column->dictionary->reserve = &scan->id_bytes;
        }
}

static void refuse_two_roles(const BpnQuery *query, int attribute, const char *first,
                             const char *second)
{
    BPN_ERROR(ERRCODE_INVALID_PARAMETER_VALUE, "Give each column one role.",
              "column \"%s\" is both %s and %s", bpn_column_name(query, attribute), first, second);
}

static char *in_option(BpnOption list)
{
    return psprintf("in \"%s\"", bpn_option_table[list].key);
}

static void check_roles(const BpnQuery *query, int attribute, bool target, bool weight,
                        bool ignored, bool categorical)
{
    /* This refuses two columns of one name. */
    bpn_find_attribute(query->columns, bpn_column_name(query, attribute), query->role);
    if (target && weight)
        refuse_two_roles(query, attribute, "a target", "the \"weight_column\"");
    if (ignored && (target || categorical))
        refuse_two_roles(query, attribute, target ? "a target" : "in \"categorical\"",
                         "in \"ignore\"");
    if (weight && categorical)
        refuse_two_roles(query, attribute, "the \"weight_column\"", "in \"categorical\"");
}

/* For each attribute, the option that says how to read it, or BPN_OPTIONS. */
static BpnOption *find_readings(const BpnQuery *query, const BpnGivenOptions *options)
{
    BpnOption *lists = palloc(query->columns->natts * sizeof(BpnOption));

    for (int a = 0; a < query->columns->natts; a++)
        lists[a] = BPN_OPTIONS;
    for (BpnOption list = BPN_OPT_CATEGORICAL; list <= BPN_OPT_TAGS; list++) {
        bool *listed = bpn_listed_columns(query, options, list);

        for (int a = 0; a < query->columns->natts; a++) {
            if (listed[a] && lists[a] != BPN_OPTIONS)
                refuse_two_roles(query, a, in_option(lists[a]), in_option(list));
            lists[a] = listed[a] ? list : lists[a];
        }
    }
    return lists;
}

/* Given weights and windows are for the inputs as they would be without looking. */
static bool reads_freely(const BpnGivenOptions *given)
{
    for (const BpnOptions *options = given->candidates;
         options < given->candidates + given->candidate_count; options++)
        if (options->encoding != BPN_ENCODING_AUTO || options->preset == BPN_PRESET_CLASSIC ||
            (options->hidden > 0 && options->layers[0].window))
            return false;
    return !given->json[BPN_OPT_INITIAL_WEIGHTS];
}

/* -1 if the option is not given. */
static int named_attribute(const BpnQuery *query, const BpnGivenOptions *options, BpnOption option)
{
    char *name = bpn_text_option(options, option);

    return name ? bpn_require_column(query, name,
                                     psprintf("option \"%s\"", bpn_option_table[option].key))
                : -1;
}

static void plan_split_keys(BpnScan *scan, const BpnGivenOptions *options)
{
    const BpnQuery *query = &scan->query;
    int group = named_attribute(query, options, BPN_OPT_GROUP_COLUMN);
    int time = named_attribute(query, options, BPN_OPT_TIME_COLUMN);

    for (int t = 0; t < scan->target_count; t++) {
        int target = bpn_scan_targets(scan)[t].attribute;

        if (target == group || target == time)
            refuse_two_roles(query, target, "a target",
                             target == group ? "the \"group_column\"" : "the \"time_column\"");
    }
    /* Only a warm start's model can have it as a feature. */
    for (int f = 0; group >= 0 && f < scan->feature_count; f++)
        if (scan->columns[f].attribute == group)
            refuse_two_roles(query, group, "used by the model of \"warm_start\"",
                             "the \"group_column\"");
    if (group >= 0 && bpn_listed_columns(query, options, BPN_OPT_CATEGORICAL)[group])
        refuse_two_roles(query, group, "the \"group_column\"", "in \"categorical\"");
    if (group >= 0)
        bpn_add_group_key(&scan->keys, query, group);
    if (time >= 0)
        bpn_add_time_key(&scan->keys, query, time);
}

BpnScan *bpn_plan_training_scan(BpnQuery query, const char *target, BpnTask task,
                                const BpnGivenOptions *options)
{
    int count = query.columns->natts;
    BpnScan *scan = bpn_create_scan(query, count);
    bool *ignored = bpn_listed_columns(&query, options, BPN_OPT_IGNORE);
    BpnOption *lists = find_readings(&query, options);
    char *weight_name = bpn_text_option(options, BPN_OPT_WEIGHT_COLUMN);
    int weight = named_attribute(&query, options, BPN_OPT_WEIGHT_COLUMN);
    int group = named_attribute(&query, options, BPN_OPT_GROUP_COLUMN);
    int time = named_attribute(&query, options, BPN_OPT_TIME_COLUMN);
    int exposure = named_attribute(&query, options, BPN_OPT_EXPOSURE_COLUMN);
    List *targets = target ? target_attributes(&query, target) : NIL;
    ListCell *cell;

    scan->reads_freely = reads_freely(options);
    if (scan->reads_freely)
        scan->id_bytes = Min(bpn_current_settings().memory_limit / 4, MOST_ID_BYTES);
    for (int a = count - 1; a >= 0 && !targets; a--)
        if (!ignored[a] && a != weight && a != group && a != time && a != exposure)
            targets = list_make1_int(a);
    for (int a = 0; a < count; a++) {
        check_roles(&query, a, list_member_int(targets, a), a == weight, ignored[a],
                    lists[a] == BPN_OPT_CATEGORICAL);
        if (!ignored[a] && a != weight && a != group && !list_member_int(targets, a))
            scan->columns[scan->feature_count++] =
                feature_column(scan, a, lists[a], options->candidates->encoding);
        else if (lists[a] == BPN_OPT_TEXT || lists[a] == BPN_OPT_TAGS)
            refuse_two_roles(&query, a, in_option(lists[a]),
                             ignored[a]    ? in_option(BPN_OPT_IGNORE)
                             : a == weight ? "the \"weight_column\""
                             : a == group  ? "the \"group_column\""
                                           : "a target");
    }
    refuse_unreadable_features(scan, ignored);
    if (scan->feature_count == 0 || !targets)
        BPN_ERROR(ERRCODE_INVALID_PARAMETER_VALUE, "Select at least one column besides the target.",
                  "%s has no feature column", query.role);
    bpn_create_feature_dictionaries(scan);
    foreach (cell, targets)
        bpn_scan_targets(scan)[scan->target_count++] =
            target_column(scan, lfirst_int(cell), list_length(targets), task,
                          lists[lfirst_int(cell)] == BPN_OPT_CATEGORICAL, options->candidates);
    if (weight_name)
        bpn_add_weight_column(scan, weight_name);
    plan_split_keys(scan, options);
    scan->rejects_missing = options->candidates->encoding == BPN_ENCODING_NONE;
    return scan;
}

void bpn_finish_warm_scan(BpnScan *scan, const char *target, BpnTask task,
                          const BpnGivenOptions *options)
{
    const BpnScanColumn *targets = bpn_scan_targets(scan);
    bool *ignored = bpn_listed_columns(&scan->query, options, BPN_OPT_IGNORE);
    List *attributes = NIL;

    for (int t = 0; t < scan->target_count; t++)
        attributes = lappend_int(attributes, targets[t].attribute);
    if ((target && !equal(attributes, target_attributes(&scan->query, target))) ||
        task == (targets->column.categorical ? BPN_TASK_REGRESSION : BPN_TASK_CLASSIFICATION))
        bpn_refuse_option(BPN_OPT_WARM_START, "names a model with another target or task",
                          "Leave out target and task: the model decides them.");
    for (int c = 0; c < scan->feature_count + scan->target_count; c++)
        if (scan->columns[c].attribute >= 0 &&
            (ignored[scan->columns[c].attribute] ||
             bpn_list_of_path(&scan->query, options, scan->columns[c].name) == BPN_OPT_IGNORE))
            refuse_two_roles(&scan->query, scan->columns[c].attribute,
                             "used by the model of \"warm_start\"", "in \"ignore\"");
    plan_split_keys(scan, options);
}

void bpn_require_held_out_rows(BpnGivenOptions *options)
{
    BpnOption option =
        options->json[BPN_OPT_TIME_COLUMN] ? BPN_OPT_TIME_COLUMN : BPN_OPT_GROUP_COLUMN;

    if (!options->json[option])
        return;
    if (options->json[BPN_OPT_VALIDATION_QUERY])
        bpn_refuse_option(option, "cannot go with \"validation_query\"",
                          "Both choose the validation rows, so leave out one of the two.");
    if (options->json[BPN_OPT_VALIDATION] && options->candidates->validation == 0)
        bpn_refuse_option(option, "would have no effect: \"validation\" is 0",
                          "Leave out one of the two.");
    /* The classic preset would hold out none. */
    for (int c = 0; !options->json[BPN_OPT_VALIDATION] && c < options->candidate_count; c++)
        bpn_set_option(&options->candidates[c], BPN_OPT_VALIDATION, NAN);
}
