/* From a call's query and options to a request for the worker. */
#include "pg/train/request.h"

#include "utils/builtins.h"

#include "pg/scan/rewrite.h"
#include "pg/scan/run_scan.h"
#include "pg/settings.h"
#include "pg/store/catalog.h"
#include "pg/train/amounts.h"
#include "pg/train/labels.h"
#include "pg/train/language.h"
#include "pg/train/paths.h"
#include "pg/train/typed_text.h"

#define MISPLACED_OPTIONS                                                                          \
    "Options come after the target and the task, so name them: options => '{...}'."

static bool looks_like_options(const char *argument)
{
    return argument && argument[strspn(argument, " \t\r\n")] == '{';
}

BpnTask bpn_parse_task(const char *task)
{
    if (!task)
        return BPN_TASK_DEFAULT;
    if (pg_strcasecmp(task, bpn_head_traits[BPN_HEAD_VALUES].task) == 0)
        return BPN_TASK_REGRESSION;
    if (pg_strcasecmp(task, bpn_head_traits[BPN_HEAD_CLASSES].task) == 0)
        return BPN_TASK_CLASSIFICATION;
    BPN_ERROR(ERRCODE_INVALID_PARAMETER_VALUE,
              looks_like_options(task) ? MISPLACED_OPTIONS
                                       : "Give 'regression' or 'classification'.",
              "unknown task \"%s\"", task);
}

void bpn_plan_scan(BpnTrainCall *training, const char *sql, const char *target, BpnTask task)
{
    BpnGivenOptions *options = &training->options;
    BpnQuery query = bpn_prepare_query(sql, "the query");

    if (looks_like_options(target) && bpn_try_column(&query, target) < 0)
        BPN_ERROR(ERRCODE_UNDEFINED_COLUMN, MISPLACED_OPTIONS,
                  "the query has no column \"%s\" for the target", target);
    if (!options->json[BPN_OPT_WARM_START]) {
        training->scan =
            bpn_plan_training_scan(query, target, bpn_task_for_loss(options, task), options);
        bpn_mark_exposure(training->scan, options);
        return;
    }
    training->warm_start =
        &bpn_open_latest_model(bpn_text_option(options, BPN_OPT_WARM_START))->model;
    bpn_adopt_shape(options, &training->warm_start->predictor);
    training->scan = bpn_plan_matching_scan(query, training->warm_start,
                                            bpn_text_option(options, BPN_OPT_WEIGHT_COLUMN),
                                            BPN_UNSEEN_IS_ERROR);
    bpn_finish_warm_scan(training->scan, target, task, options);
}

static BpnColumn *model_columns(const BpnScanColumn *scanned, int count)
{
    BpnColumn *columns = palloc(count * sizeof(BpnColumn));

    for (int c = 0; c < count; c++) {
        columns[c] = scanned[c].column;
        columns[c].used = scanned[c].field.cell != BPN_CELL_NONE;
    }
    return columns;
}

static void check_numeric_targets(const BpnScan *scan, const BpnOptions *options)
{
    const BpnActivationTraits *output = &bpn_activation_traits[options->output_activation];

    for (const BpnScanColumn *target = bpn_scan_targets(scan);
         target < bpn_scan_targets(scan) + scan->target_count; target++) {
        bpn_check_amounts(target, bpn_loss_power(options));
        if (scan->target_count * target->column.length == 1 &&
            options->output_activation == BPN_SOFTMAX)
            bpn_refuse_option(BPN_OPT_OUTPUT_ACTIVATION,
                              "cannot be \"softmax\" for one output, which would always be 1",
                              "Use \"sigmoid\", or task => 'classification'.");
        if (target->min < output->low || target->max > output->high)
            BPN_ERROR(ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE,
                      "Scale the target, or set \"output_activation\" to \"linear\".",
                      "target \"%s\" ranges from %g to %g, but a %s output from %g to %g",
                      target->name, target->min, target->max, output->name, output->low,
                      output->high);
    }
}

void bpn_describe_model(BpnTrainCall *training)
{
    BpnScan *scan = training->scan;
    BpnGivenOptions *options = &training->options;

    if (!training->warm_start) {
        bpn_expand_documents(scan, options);
        bpn_choose_bags(scan);
        bpn_type_text_columns(scan);
        bpn_add_kept_cells(scan);
        bpn_require_rows(scan);
        bpn_choose_labels(scan, options);
    }

    BpnScanColumn *target = bpn_scan_targets(scan);

    training->model = (BpnModel){.feature_count = scan->feature_count,
                                 .features = model_columns(scan->columns, scan->feature_count),
                                 .target_count = scan->target_count,
                                 .targets = model_columns(target, scan->target_count),
                                 .positive_class = -1,
                                 .extra_money_decimals = scan->query.extra_money_decimals,
                                 .predictor.encoder.rejects_missing = scan->rejects_missing};
    training->request.head = target->column.categorical ? BPN_HEAD_CLASSES
                             : bpn_loss_traits[options->candidates->loss].has_log_link
                                 ? BPN_HEAD_AMOUNTS
                                 : BPN_HEAD_VALUES;
    bpn_settle_output(options, training->request.head);
    bpn_check_quantiles(scan, options);
    if (target->column.categorical) {
        training->request.class_weights = bpn_class_weights(
            target, options,
            training->warm_start ? training->warm_start->predictor.head.class_weights : NULL);
        training->model.positive_class = bpn_positive_class(
            target, options, training->warm_start ? training->warm_start->positive_class : -1);
        training->request.goal = bpn_threshold_goal(target, options, training->model.positive_class,
                                                    training->warm_start);
        return;
    }
    check_numeric_targets(scan, options->candidates);
    for (BpnOption option = BPN_OPT_CLASS_WEIGHT; option <= BPN_OPT_THRESHOLD; option++)
        if (options->json[option])
            bpn_refuse_option(
                option,
                psprintf("needs classes, but \"%s\" is a regression's target", target->name),
                "Leave it out, or pass task => 'classification'.");
}

void bpn_scan_validation_rows(BpnTrainCall *training, BpnQuery query)
{
    training->validation = bpn_plan_matching_scan(
        query, &training->model, bpn_text_option(&training->options, BPN_OPT_WEIGHT_COLUMN),
        BPN_UNSEEN_SKIPS_ROW);
    bpn_run_scan(training->validation);
    bpn_advise_on_skipped_rows(training->validation);
    if (!training->model.targets->categorical)
        check_numeric_targets(training->validation, training->options.candidates);
    training->request.validation = palloc(sizeof(BpnTable));
    *training->request.validation = bpn_scan_table(training->validation);
}

void bpn_send_training(BpnTrainCall *training, BpnConnection *connection)
{
    BpnTrainRequest *request = &training->request;
    int files[BPN_MAX_FILES];

    request->table = bpn_scan_table(training->scan);
    request->positive_class = training->model.positive_class;
    request->candidate_count = training->options.candidate_count;
    request->candidates = training->options.candidates;
    request->initial_layer_count = training->options.initial_layer_count;
    request->initial_layers = training->options.initial_layers;
    request->warm_start =
        training->warm_start ? (BpnPredictor *)&training->warm_start->predictor : NULL;
    if (bpn_field_values(&request->table, 0, request->table.feature_count) == 0)
        BPN_ERROR(ERRCODE_DATA_EXCEPTION, "Select a column whose values vary and repeat.",
                  "every feature is an empty or NULL array");

    int file_count = bpn_lend_scan(training->scan, files);

    if (training->validation)
        file_count += bpn_lend_scan(training->validation, files + file_count);
    bpn_send_request(connection, bpn_code_train_request, request, files, file_count);
}

BpnGivenOptions bpn_options_argument(FunctionCallInfo fcinfo, int argument)
{
    return bpn_parse_options(
        DatumGetJsonbP(PG_ARGISNULL(argument) ? DirectFunctionCall1(jsonb_in, CStringGetDatum("{}"))
                                              : PG_GETARG_DATUM(argument)));
}

BpnConnection *bpn_connect_to_train(const BpnTrainCall *training, const char *model)
{
    BpnSettings settings = bpn_current_settings();

    if (training->options.json[BPN_OPT_DEVICE])
        settings.device = training->options.candidates->device;
    return bpn_connect(BPN_JOB_TRAIN, model, settings);
}
