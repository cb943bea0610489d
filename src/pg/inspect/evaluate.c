/* The functions that judge a model on a query's rows: one scan, and then a job for each question.
 */
#include "pg/inspect/evaluate.h"

#include "utils/builtins.h"

#include "pg/inspect/unseen.h"
#include "pg/metrics_json.h"
#include "pg/scan/columns.h"
#include "pg/scan/run_scan.h"
#include "pg/settings.h"
#include "pg/store/catalog.h"
#include "pg/store/stored_summary.h"
#include "pg/types/documents.h"

static char **all_labels(const BpnModel *model, BpnScanColumn *target)
{
    int count = bpn_dictionary_size(target->dictionary);
    BpnCategory **categories = bpn_list_categories(target->dictionary, BPN_BY_CODE);
    char **labels = palloc(target->dictionary->next_code * sizeof(char *));

    memcpy(labels, model->targets->labels, model->targets->label_count * sizeof(char *));
    for (int c = 0; c < count; c++)
        labels[categories[c]->code] = categories[c]->label;
    target->field.label_count = (int32)target->dictionary->next_code;
    return labels;
}

BpnScan *bpn_plan_evaluation(BpnQuery query, const BpnModel *model, const char *weight_column)
{
    BpnScan *scan = bpn_plan_matching_scan(query, model, NULL, BPN_UNSEEN_IS_ADDED);
    int weight = weight_column ? bpn_try_column(&query, weight_column) : -1;

    scan->weights_optional = true;
    if (weight >= 0 &&
        bpn_type_is(bpn_query_column(&query, weight, false).column.type, BPN_FAMILY_NUMBER))
        bpn_add_weight_column(scan, weight_column);
    return scan;
}

BpnEvaluator bpn_evaluator_of(const char *name, const BpnModel *model, BpnScan *scan)
{
    BpnEvaluator evaluator = {
        .name = name, .model = model, .scan = scan, .labels = model->targets->labels};

    if (scan->unusable_weights > 0) {
        ereport(NOTICE,
                errmsg("there are no weighted metrics: column \"%s\" is missing or negative "
                       "in " INT64_FORMAT " of the rows",
                       bpn_scan_targets(scan)[scan->target_count].name, scan->unusable_weights));
        scan->weighted = false;
    }
    for (int t = 0; t < scan->target_count; t++)
        bpn_check_amounts(&bpn_scan_targets(scan)[t], model->predictor.head.power);
    if (bpn_has_classes(&model->predictor.head))
        evaluator.labels = all_labels(model, bpn_scan_targets(scan));
    return evaluator;
}

BpnEvaluator bpn_start_evaluator(const char *name, const BpnModel *model, const char *sql,
                                 bool weighted)
{
    BpnScan *scan = bpn_plan_evaluation(bpn_prepare_query(sql, "the query"), model,
                                        weighted ? bpn_weight_column_of(model) : NULL);
    BpnConnection *connection = bpn_connect(BPN_JOB_EVALUATE, name, bpn_current_settings());

    bpn_run_scan(scan);
    bpn_advise_on_skipped_rows(scan);
    bpn_advise_on_unseen(scan, model);

    BpnEvaluator evaluator = bpn_evaluator_of(name, model, scan);

    evaluator.connection = connection;
    return evaluator;
}

BpnEvaluateResult bpn_ask_evaluator(BpnEvaluator *evaluator, BpnEvaluation wanted)
{
    BpnConnection *connection =
        evaluator->connection
            ? evaluator->connection
            : bpn_connect(BPN_JOB_EVALUATE, evaluator->name, bpn_current_settings());
    BpnEvaluateRequest request = {wanted, bpn_scan_table(evaluator->scan),
                                  evaluator->model->predictor, evaluator->model->positive_class,
                                  wanted == BPN_WANT_DRIFT ? bpn_read_profile(evaluator->model)
                                                           : (BpnProfile){0}};
    BpnEvaluateResult result = {0};
    int files[BPN_MAX_FILES];
    int file_count = bpn_lend_scan(evaluator->scan, files);

    evaluator->connection = NULL;
    bpn_send_request(connection, bpn_code_evaluate_request, &request, files, file_count);
    bpn_await_result(connection, bpn_code_evaluate_result, &result);
    return result;
}

void bpn_end_evaluator(BpnEvaluator *evaluator)
{
    bpn_close_scan(evaluator->scan);
}

BpnEvaluated bpn_evaluate_query(const char *name, const BpnModel *model, const char *sql,
                                BpnEvaluation wanted)
{
    BpnEvaluator evaluator = bpn_start_evaluator(name, model, sql, wanted == BPN_WANT_METRICS);
    BpnEvaluated evaluated = {bpn_ask_evaluator(&evaluator, wanted), evaluator.labels};

    bpn_end_evaluator(&evaluator);
    return evaluated;
}

PG_FUNCTION_INFO_V1(bpn_evaluate);
Datum bpn_evaluate(PG_FUNCTION_ARGS)
{
    char *name = bpn_text_argument(fcinfo, 0, "model");
    const BpnModel *model = &bpn_open_latest_model(name)->model;
    BpnJson json = {0};

    SPI_connect();
    BpnEvaluated evaluated =
        bpn_evaluate_query(name, model, bpn_text_argument(fcinfo, 1, "query"), BPN_WANT_METRICS);

    bpn_add_metrics(&json, NULL, &evaluated.result.metrics, model);

    Datum metrics = SPI_datumTransfer(JsonbPGetDatum(JsonbValueToJsonb(json.result)), false, -1);

    SPI_finish();
    return metrics;
}

PG_FUNCTION_INFO_V1(bpn_confusion);
Datum bpn_confusion(PG_FUNCTION_ARGS)
{
    char *name = bpn_text_argument(fcinfo, 0, "model");
    BpnLoadedModel *loaded = bpn_open_latest_model(name);

    if (!bpn_has_classes(&loaded->model.predictor.head))
        BPN_ERROR(ERRCODE_WRONG_OBJECT_TYPE, "Use bpn_evaluate.",
                  "model \"%s\" is a regression, and has no classes", name);
    bpn_begin_rows(fcinfo);
    SPI_connect();
    BpnEvaluated evaluated = bpn_evaluate_query(
        name, &loaded->model, bpn_text_argument(fcinfo, 1, "query"), BPN_WANT_CONFUSION);

    for (int c = 0; c < evaluated.result.cell_count; c++) {
        BpnConfusionCell cell = evaluated.result.cells[c];
        Datum values[] = {CStringGetTextDatum(bpn_from_utf8(evaluated.labels[cell.actual])),
                          CStringGetTextDatum(bpn_from_utf8(evaluated.labels[cell.predicted])),
                          Int64GetDatum(cell.count)};

        bpn_return_row(fcinfo, values, NULL);
    }
    SPI_finish();
    return 0;
}

/* `all` is the cut that flags every row. */
static void return_cut(FunctionCallInfo fcinfo, BpnCut cut, BpnCut all)
{
    Datum values[] = {Float8GetDatum(cut.threshold),
                      Int64GetDatum((int64)(cut.true_positives + cut.false_positives)),
                      Int64GetDatum((int64)cut.true_positives),
                      Int64GetDatum((int64)cut.false_positives),
                      Float8GetDatum(bpn_cut_precision(cut)),
                      Float8GetDatum(cut.true_positives / all.true_positives),
                      Float8GetDatum(bpn_cut_f1(cut, all.true_positives)),
                      Float8GetDatum(bpn_cut_precision(cut) / bpn_cut_precision(all))};
    bool none = all.true_positives == 0;
    bool nulls[] = {false, false, false, false, false, none, false, none};

    bpn_return_row(fcinfo, values, nulls);
}

PG_FUNCTION_INFO_V1(bpn_thresholds);
Datum bpn_thresholds(PG_FUNCTION_ARGS)
{
    char *name = bpn_text_argument(fcinfo, 0, "model");
    const BpnModel *model = &bpn_open_latest_model(name)->model;

    if (model->positive_class < 0)
        BPN_ERROR(ERRCODE_WRONG_OBJECT_TYPE, "Use bpn_evaluate.",
                  "model \"%s\" is not a classifier of two classes", name);
    if (!bpn_has_probabilities(&model->predictor.head))
        BPN_ERROR(ERRCODE_WRONG_OBJECT_TYPE,
                  "Train with a softmax or sigmoid \"output_activation\".",
                  "the outputs of model \"%s\" are not probabilities", name);
    bpn_begin_rows(fcinfo);
    SPI_connect();
    BpnEvaluateResult result =
        bpn_evaluate_query(name, model, bpn_text_argument(fcinfo, 1, "query"), BPN_WANT_THRESHOLDS)
            .result;

    for (int c = 0; c < result.cut_count; c++)
        return_cut(fcinfo, result.cuts[c], result.cuts[result.cut_count - 1]);
    SPI_finish();
    return 0;
}

PG_FUNCTION_INFO_V1(bpn_importance);
Datum bpn_importance(PG_FUNCTION_ARGS)
{
    char *name = bpn_text_argument(fcinfo, 0, "model");
    BpnLoadedModel *loaded = bpn_open_latest_model(name);

    bpn_begin_rows(fcinfo);
    SPI_connect();
    BpnEvaluateResult result =
        bpn_evaluate_query(name, &loaded->model, bpn_text_argument(fcinfo, 1, "query"),
                           BPN_WANT_IMPORTANCE)
            .result;
    int *order = bpn_rank_downwards(result.importances, result.importance_count);

    for (int f = 0; f < result.importance_count; f++) {
        const BpnColumn *column = &loaded->model.features[order[f]];
        Datum values[] = {CStringGetTextDatum(bpn_feature_title(column)),
                          Float8GetDatum(result.importances[order[f]])};

        if (!bpn_holds_words(column))
            bpn_return_row(fcinfo, values, NULL);
    }
    SPI_finish();
    return 0;
}
