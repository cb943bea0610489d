/* bpn_report. A summary may have been imported, so nothing about its contents is assumed. */
#include "pg/store/catalog.h"

#include "utils/builtins.h"

#include "pg/inspect/drift.h"
#include "pg/metrics_json.h"
#include "pg/report/curves.h"
#include "pg/store/stored_summary.h"
#include "pg/types/documents.h"

#define CURVE_POINTS 200
#define MATRIX_CLASSES 30
#define NARROW_MATRIX_CLASSES 4
#define LISTED_ROWS 15

typedef struct Report {
    StringInfoData page;
    BpnLoadedModel *loaded;
    JsonbValue *summary;
} Report;

static JsonbValue *member(const JsonbValue *object, const char *key)
{
    JsonbValue *value = object && bpn_json_is_object(object) ? bpn_json_member(object, key) : NULL;

    return value && value->type != jbvNull ? value : NULL;
}

static char *show_value(JsonbValue *value)
{
    if (!value)
        return bpn_show_number(NAN);
    return value->type == jbvNumeric ? bpn_show_number(bpn_numeric_to_double(value->val.numeric))
                                     : bpn_escape(bpn_json_text(value));
}

static char *show_fact(const Report *report, const char *key)
{
    return show_value(member(report->summary, key));
}

/* An object's members, as "key value, key value". */
static char *show_members(JsonbValue *object, const char *between)
{
    List *keys = object && bpn_json_is_object(object) ? bpn_json_keys(object) : NIL;
    StringInfoData html;
    ListCell *cell;

    initStringInfo(&html);
    foreach (cell, keys)
        appendStringInfo(&html, "%s%s%s%s", html.len ? ", " : "", bpn_escape(lfirst(cell)), between,
                         show_value(member(object, lfirst(cell))));
    return html.data;
}

static char *show_columns(const BpnLoadedColumn *columns, int count)
{
    StringInfoData html;

    initStringInfo(&html);
    for (int c = 0; c < count; c++)
        if (columns[c].column->used && !bpn_holds_words(columns[c].column))
            appendStringInfo(&html, "%s%s", html.len ? ", " : "",
                             bpn_escape(bpn_feature_title(columns[c].column)));
    return html.data;
}

static char *show_label(const char *label)
{
    return bpn_escape(bpn_from_utf8(label));
}

static char *show_network(const BpnPredictor *predictor)
{
    StringInfoData html;

    initStringInfo(&html);
    appendStringInfo(&html, "%d inputs", predictor->encoder.input_count);
    for (int l = 0; l < predictor->network.layer_count; l++) {
        const BpnLayer *layer = &predictor->network.layers[l];

        appendStringInfo(&html, " &rarr; %d %s%s", layer->units,
                         bpn_activation_traits[layer->activation].name,
                         layer->window ? " (window)" : "");
    }
    appendStringInfo(&html, "; %s parameters",
                     bpn_show_number((double)bpn_parameter_count(&predictor->network)));
    if (predictor->member_count > 1)
        appendStringInfo(&html, " in each of %d members", predictor->member_count);
    return html.data;
}

static void add_term(Report *report, const char *term, const char *html, bool code)
{
    if (html[0])
        appendStringInfo(&report->page, "<dt>%s</dt><dd>%s%s%s</dd>\n", term, code ? "<code>" : "",
                         html, code ? "</code>" : "");
}

static void add_training(Report *report, const char *query)
{
    const BpnLoadedModel *loaded = report->loaded;

    bpn_begin_card(&report->page, "What was trained", "", true);
    appendStringInfoString(&report->page, "<dl>");
    add_term(report, "Trained on", show_fact(report, "query"), true);
    add_term(report, "Tested on", query ? bpn_escape(query) : "", true);
    add_term(report, "Target", show_columns(loaded->targets, loaded->model.target_count), false);
    add_term(report, "Features", show_columns(loaded->features, loaded->model.feature_count),
             false);
    add_term(report, "Left out", show_members(member(report->summary, "left_out"), ": "), false);
    add_term(report, "Network", show_network(&loaded->model.predictor), false);
    add_term(report, "Stopped by", show_fact(report, "stop_reason"), false);
    add_term(report, "Options", show_members(member(report->summary, "options"), ":&nbsp;"), false);
    appendStringInfoString(&report->page, "</dl>");
    bpn_end_card(&report->page);
}

static void add_metrics(Report *report, JsonbValue *on_query)
{
    static const char *const keys[][2] = {
        {"accuracy", "Accuracy"}, {"log_loss", "Log loss"}, {"macro_f1", "Macro F1"},
        {"roc_auc", "ROC AUC"},   {"pr_auc", "PR AUC"},     {"precision", "Precision"},
        {"recall", "Recall"},     {"rmse", "RMSE"},         {"mae", "MAE"},
        {"r2", "R&sup2;"},        {"deviance", "Deviance"}, {"rows", "Rows"}};
    static const char *const titles[] = {"Query", "Validation", "Baseline"};
    JsonbValue *columns[] = {on_query, member(report->summary, "validation"),
                             member(report->summary, "baseline")};
    const BpnModel *model = &report->loaded->model;
    StringInfo page = &report->page;
    const char *note = columns[1] ? psprintf("The baseline guesses the %s on the validation rows.",
                                             bpn_head_traits[model->predictor.head.kind].baseline)
                                  : "No rows were held out for validation.";

    if (model->positive_class >= 0)
        note = psprintf("%s The positive class is %s.", note,
                        show_label(model->targets->labels[model->positive_class]));
    if (model->predictor.head.threshold.set)
        note = psprintf("%s It is predicted from a probability of %s on.", note,
                        bpn_show_number(model->predictor.head.threshold.probability));
    if (!bpn_has_classes(&model->predictor.head) && model->predictor.head.outputs > 1)
        note = psprintf("%s Each figure is the mean over the targets.", note);
    bpn_begin_card(page, "Metrics", note, false);
    appendStringInfoString(page, "<table><thead><tr><th></th>");
    for (size_t c = 0; c < lengthof(columns); c++)
        if (columns[c])
            appendStringInfo(page, "<th>%s</th>", titles[c]);
    appendStringInfoString(page, "</tr></thead>\n");
    for (size_t k = 0; k < lengthof(keys); k++) {
        if (!member(columns[0], keys[k][0]) && !member(columns[1], keys[k][0]))
            continue;
        appendStringInfo(page, "<tr><th>%s</th>", keys[k][1]);
        for (size_t c = 0; c < lengthof(columns); c++)
            if (columns[c])
                appendStringInfo(page, "<td>%s</td>", show_value(member(columns[c], keys[k][0])));
        appendStringInfoString(page, "</tr>\n");
    }
    appendStringInfoString(page, "</table>");
    bpn_end_card(page);
}

static void add_member_curves(BpnChart *chart, const BpnHistory *history, int number)
{
    const BpnEpoch *end = history->epochs + history->count;
    bool first = chart->series == NIL;
    int count = 0;

    for (const BpnEpoch *epoch = history->epochs; epoch < end; epoch++)
        count += epoch->member == number;
    if (count == 0)
        return;

    int stride = (int)bpn_divide_up(count, CURVE_POINTS);
    BpnSeries *training = bpn_add_series(
        chart, (BpnSeries){first ? "training" : NULL, 0, .line = true}, CURVE_POINTS + 1);
    BpnSeries *validation = bpn_add_series(
        chart, (BpnSeries){first ? "validation" : NULL, 1, .line = true}, CURVE_POINTS + 1);
    int seen = 0;

    for (const BpnEpoch *epoch = history->epochs; epoch < end; epoch++) {
        if (epoch->member != number || (seen++ % stride != 0 && seen < count))
            continue;
        bpn_add_point(training, epoch->epoch, epoch->train_loss);
        bpn_add_point(validation, epoch->epoch, epoch->validation_loss);
    }
}

static void add_learning_curves(Report *report)
{
    const BpnModel *model = &report->loaded->model;
    BpnChart chart = {"epoch", "loss", .whole_x = true, .may_be_log_y = true};

    for (int m = 1; m <= model->predictor.member_count; m++)
        add_member_curves(&chart, &model->history, m);
    if (!chart.series)
        return;
    bpn_begin_card(
        &report->page, "Learning curves",
        psprintf("%s%s",
                 model->predictor.member_count > 1 ? "Each member&#39;s loss." : "The loss.",
                 member(report->summary, "validation")
                     ? " The weights of the best epoch on validation are kept."
                     : ""),
        false);
    bpn_draw_chart(&report->page, &chart);
    bpn_end_card(&report->page);
}

static void add_matrix(StringInfo page, const BpnEvaluator *evaluator,
                       const BpnEvaluateResult *result, const double *class_rows, int labels)
{
    int classes = evaluator->model->targets->label_count;
    const BpnConfusionCell *cell = result->cells;

    bpn_begin_card(page, "Confusion matrix", "Actual classes down, predicted ones across.",
                   classes > NARROW_MATRIX_CLASSES);
    appendStringInfoString(page, "<table class=\"matrix\"><thead><tr><th></th>");
    for (int c = 0; c < classes; c++)
        appendStringInfo(page, "<th>%s</th>", show_label(evaluator->labels[c]));
    appendStringInfoString(page, "</tr></thead>\n");
    for (int actual = 0; actual < labels; actual++) {
        appendStringInfo(page, "<tr><th>%s</th>", show_label(evaluator->labels[actual]));
        for (int c = 0; c < classes; c++) {
            bool met = cell < result->cells + result->cell_count && cell->actual == actual &&
                       cell->predicted == c;
            double count = met ? (double)cell++->count : 0;

            appendStringInfo(page, "<td style=\"background:rgba(%s,%.2f);height:%dpx\">%s</td>",
                             actual == c ? "11,132,201" : "224,138,0",
                             met ? 0.08 + 0.55 * count / class_rows[actual] : 0,
                             Max(150 / labels, 20), bpn_show_number(count));
        }
        appendStringInfoString(page, "</tr>\n");
    }
    appendStringInfoString(page, "</table>");
    bpn_end_card(page);
}

/* The largest values, each with a bar. `names` are HTML. */
static void add_bars(StringInfo page, const char *title, const char *note, char **names,
                     const double *values, int count)
{
    int *order = bpn_rank_downwards(values, count);

    if (count > LISTED_ROWS)
        note = psprintf("%s The first %d of %d.", note, LISTED_ROWS, count);
    bpn_begin_card(page, title, note, false);
    appendStringInfoString(page, "<table class=\"bars\">");
    for (int i = 0; i < Min(count, LISTED_ROWS); i++) {
        double value = values[order[i]];

        appendStringInfo(page,
                         "<tr><th>%s</th><td><svg height=\"10\" class=\"s0\"><rect height=\"10\" "
                         "width=\"%.1f%%\"/></svg></td><td>%s</td></tr>\n",
                         names[order[i]],
                         value > 0 && isfinite(value) ? 100 * (value / values[order[0]]) : 0,
                         bpn_show_number(value));
    }
    appendStringInfoString(page, "</table>");
    bpn_end_card(page);
}

/* For more classes than a matrix can show. */
static void add_mistakes(StringInfo page, const BpnEvaluator *evaluator,
                         const BpnEvaluateResult *result)
{
    double *counts = palloc(result->cell_count * sizeof(double));
    const BpnConfusionCell **mistakes = palloc(result->cell_count * sizeof(BpnConfusionCell *));
    char **names = palloc0(result->cell_count * sizeof(char *));
    int count = 0;

    for (int c = 0; c < result->cell_count; c++)
        if (result->cells[c].actual != result->cells[c].predicted) {
            mistakes[count] = &result->cells[c];
            counts[count++] = (double)result->cells[c].count;
        }

    int *order = bpn_rank_downwards(counts, count);

    for (int i = 0; i < Min(count, LISTED_ROWS); i++)
        names[order[i]] =
            psprintf("%s &rarr; %s", show_label(evaluator->labels[mistakes[order[i]]->actual]),
                     show_label(evaluator->labels[mistakes[order[i]]->predicted]));
    add_bars(page, "Commonest mistakes", "Rows of one class that were taken for another.", names,
             counts, count);
}

/* Returns the rows of each class. */
static double *add_confusion(StringInfo page, BpnEvaluator *evaluator)
{
    BpnEvaluateResult result = bpn_ask_evaluator(evaluator, BPN_WANT_CONFUSION);
    int labels = bpn_scan_targets(evaluator->scan)->field.label_count;
    double *class_rows = palloc0(labels * sizeof(double));

    for (int c = 0; c < result.cell_count; c++)
        class_rows[result.cells[c].actual] += (double)result.cells[c].count;
    if (labels <= MATRIX_CLASSES)
        add_matrix(page, evaluator, &result, class_rows, labels);
    else
        add_mistakes(page, evaluator, &result);
    return class_rows;
}

static void add_importance(Report *report, BpnEvaluator *evaluator)
{
    BpnEvaluateResult result = bpn_ask_evaluator(evaluator, BPN_WANT_IMPORTANCE);
    char **names = palloc(result.importance_count * sizeof(char *));
    const BpnModel *model = &report->loaded->model;
    int count = 0;

    for (int f = 0; f < result.importance_count; f = bpn_next_feature(model, f)) {
        names[count] = bpn_escape(bpn_feature_title(&model->features[f]));
        result.importances[count++] = result.importances[f];
    }
    add_bars(&report->page, "Importance", "How much the loss rises when a column is shuffled.",
             names, result.importances, count);
}

static int compare_drifts(const ListCell *left, const ListCell *right)
{
    const BpnColumnDrift *a = lfirst(left);
    const BpnColumnDrift *b = lfirst(right);

    if (a->drift.drifted != b->drift.drifted)
        return b->drift.drifted - a->drift.drifted;
    return (a->drift.psi < b->drift.psi) - (a->drift.psi > b->drift.psi);
}

static char *show_share(double share)
{
    return isnan(share) ? bpn_show_number(share) : psprintf("%.1f%%", 100 * share);
}

static void add_drift(StringInfo page, BpnEvaluator *evaluator)
{
    List *columns = bpn_ask_for_drift(evaluator);
    const char *note =
        "The query&#39;s rows against the training rows. PSI is 0 if they are alike.";
    ListCell *cell;

    list_sort(columns, compare_drifts);
    if (list_length(columns) > LISTED_ROWS)
        note = psprintf("%s The first %d of %d.", note, LISTED_ROWS, list_length(columns));
    bpn_begin_card(page, "Drift", note, true);
    appendStringInfoString(page, "<table><thead><tr><th></th><th>PSI</th><th>Missing</"
                                 "th><th>Unseen</th><th>Out of range</th><th></th></tr></thead>\n");
    columns = list_truncate(columns, LISTED_ROWS);
    foreach (cell, columns) {
        const BpnColumnDrift *column = lfirst(cell);
        BpnDrift drift = column->drift;

        appendStringInfo(page,
                         "<tr><th>%s</th><td>%s</td><td>%s</td><td>%s</td><td>%s</td><td "
                         "class=\"s4\">%s</td></tr>\n",
                         column->feature ? bpn_escape(column->feature) : "(the prediction)",
                         bpn_show_number(rint(drift.psi * 1e3) / 1e3), show_share(drift.missing),
                         show_share(drift.unseen), show_share(drift.out_of_range),
                         drift.drifted ? "drifted" : "");
    }
    appendStringInfoString(page, "</table>");
    bpn_end_card(page);
}

static void add_evaluation(Report *report, const char *name, const char *query)
{
    const BpnModel *model = &report->loaded->model;
    BpnEvaluator evaluator = bpn_start_evaluator(name, model, query, false);
    BpnMetrics metrics = bpn_ask_evaluator(&evaluator, BPN_WANT_METRICS).metrics;
    BpnJson json = {0};

    bpn_add_metrics(&json, NULL, &metrics, model);
    add_metrics(report, bpn_json_root(JsonbValueToJsonb(json.result)));
    add_learning_curves(report);
    add_importance(report, &evaluator);
    bpn_report_curves(
        &report->page, report->loaded, evaluator.scan,
        bpn_has_classes(&model->predictor.head) ? add_confusion(&report->page, &evaluator) : NULL);
    add_drift(&report->page, &evaluator);
    bpn_end_evaluator(&evaluator);
}

PG_FUNCTION_INFO_V1(bpn_report);
Datum bpn_report(PG_FUNCTION_ARGS)
{
    char *name = bpn_text_argument(fcinfo, 0, "model");
    char *query = PG_ARGISNULL(1) ? NULL : bpn_text_argument(fcinfo, 1, "query");
    Report report = {.loaded = bpn_open_latest_model(name)};
    const BpnModel *model = &report.loaded->model;

    /* Begun before SPI, the page outlives it. */
    initStringInfo(&report.page);
    SPI_connect();
    report.summary = bpn_read_summary(model);
    bpn_begin_page(&report.page, bpn_escape(name));
    appendStringInfo(
        &report.page, "<p>A %s of %s, trained on %s rows for %s epochs in %s s (%s).</p>\n<main>\n",
        bpn_head_traits[model->predictor.head.kind].task,
        show_columns(report.loaded->targets, model->target_count), show_fact(&report, "rows"),
        show_fact(&report, "epochs"), show_fact(&report, "seconds"), show_fact(&report, "device"));
    if (query) {
        add_evaluation(&report, name, query);
    } else {
        add_metrics(&report, NULL);
        add_learning_curves(&report);
    }
    add_training(&report, query);
    appendStringInfoString(&report.page, "</main>");
    bpn_end_page(&report.page);
    SPI_finish();
    PG_RETURN_TEXT_P(cstring_to_text_with_len(report.page.data, report.page.len));
}
