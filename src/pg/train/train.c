/* bpn_train: scan the rows, hand them to the worker, and store what comes back. */
#include "pg/link/client.h"
#include "pg/store/versions.h"
#include "pg/train/advice.h"
#include "pg/train/contest.h"
#include "pg/train/labels.h"
#include "pg/train/summary.h"

#include "portability/instr_time.h"
#include "utils/builtins.h"

#include "pg/settings.h"

typedef struct Training {
    BpnGivenOptions options;
    const BpnModel *warm_start;
    BpnScan *scan;
    BpnScan *validation;
    BpnModel model;
    BpnTrainRequest request;
    BpnTrainResult result;
} Training;

static double seconds_now(void)
{
    instr_time time;

    INSTR_TIME_SET_CURRENT(time);
    return INSTR_TIME_GET_DOUBLE(time);
}

#define MISPLACED_OPTIONS "Options are the fifth argument, so name them: options => '{...}'."

static bool looks_like_options(const char *argument)
{
    return argument && argument[strspn(argument, " \t\r\n")] == '{';
}

static BpnTask parse_task(const char *task)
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

static void plan_scan(Training *training, const char *sql, const char *target, BpnTask task)
{
    BpnGivenOptions *options = &training->options;
    BpnQuery query = bpn_prepare_query(sql, "the query");

    if (looks_like_options(target) && bpn_try_column(&query, target) < 0)
        BPN_ERROR(ERRCODE_UNDEFINED_COLUMN, MISPLACED_OPTIONS,
                  "the query has no column \"%s\" for the target", target);
    if (!options->json[BPN_OPT_WARM_START]) {
        training->scan = bpn_plan_training_scan(query, target, task, options);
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

/* Fills in all of the model that does not come from the worker. */
static void describe_model(Training *training)
{
    BpnScan *scan = training->scan;
    BpnGivenOptions *options = &training->options;
    BpnScanColumn *target = bpn_scan_targets(scan);

    if (!training->warm_start)
        bpn_choose_labels(scan, options);
    training->model = (BpnModel){.feature_count = scan->feature_count,
                                 .features = model_columns(scan->columns, scan->feature_count),
                                 .target_count = scan->target_count,
                                 .targets = model_columns(target, scan->target_count),
                                 .positive_class = -1,
                                 .extra_money_decimals = scan->query.extra_money_decimals,
                                 .predictor.encoder.rejects_missing = scan->rejects_missing};
    training->request.head = target->column.categorical ? BPN_HEAD_CLASSES : BPN_HEAD_VALUES;
    bpn_settle_output(options, training->request.head);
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

static void scan_validation_rows(Training *training, BpnQuery query)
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

static void run_job(Training *training, BpnConnection *connection)
{
    BpnTrainRequest *request = &training->request;
    int files[BPN_MAX_FILES];
    int file_count = 0;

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

    files[file_count++] = bpn_row_file_descriptor(&training->scan->file);
    if (training->validation)
        files[file_count++] = bpn_row_file_descriptor(&training->validation->file);
    bpn_send_request(connection, bpn_code_train_request, request, files, file_count);
    bpn_await_result(connection, bpn_code_train_result, &training->result);
    FileClose(training->scan->file.file);
    if (training->validation)
        FileClose(training->validation->file.file);

    training->model.predictor = training->result.predictor;
    training->model.history = training->result.history;
    if (!bpn_place_columns(&training->model))
        elog(ERROR, "bpn_worker returned a model that does not fit the query's columns");
}

/* NULL without the option. */
static BpnContest *plan_contest(const BpnGivenOptions *options, const BpnDestination *destination)
{
    char *sql = bpn_text_option(options, BPN_OPT_ACTIVATE_IF_BETTER);

    if (!sql)
        return NULL;
    if (!destination->activate)
        bpn_refuse_option(BPN_OPT_ACTIVATE_IF_BETTER, "cannot go with activate => false",
                          "Leave out one of the two.");

    BpnContest *contest = palloc(sizeof(BpnContest));

    *contest = (BpnContest){bpn_prepare_query(sql, "the query of \"activate_if_better\""),
                            bpn_text_option(options, BPN_OPT_WEIGHT_COLUMN)};
    return contest;
}

static void advise(Training *training, BpnTask task)
{
    if (!training->warm_start)
        bpn_advise_on_columns(training->scan, &training->model, training->result.signs);
    if (!training->warm_start && task == BPN_TASK_DEFAULT)
        bpn_advise_on_task(training->scan, &training->result);
    bpn_advise_on_labels(training->scan);
    bpn_advise_on_result(&training->result);
}

PG_FUNCTION_INFO_V1(bpn_train);
Datum bpn_train(PG_FUNCTION_ARGS)
{
    double started = seconds_now();
    char *sql = bpn_text_argument(fcinfo, 1, "query");
    char *target = PG_ARGISNULL(2) ? NULL : bpn_text_argument(fcinfo, 2, "target");
    BpnTask task = parse_task(PG_ARGISNULL(3) ? NULL : bpn_text_argument(fcinfo, 3, "task"));
    BpnDestination destination =
        bpn_plan_destination("bpn_train()", bpn_text_argument(fcinfo, 0, "model"),
                             DatumGetBool(bpn_argument(fcinfo, 5, "activate")));
    BpnSettings settings = bpn_current_settings();

    SPI_connect();
    Training training = {.options = bpn_parse_options(DatumGetJsonbP(
                             PG_ARGISNULL(4) ? DirectFunctionCall1(jsonb_in, CStringGetDatum("{}"))
                                             : PG_GETARG_DATUM(4)))};
    char *validation_sql = bpn_text_option(&training.options, BPN_OPT_VALIDATION_QUERY);
    BpnQuery validation_query =
        validation_sql ? bpn_prepare_query(validation_sql, "the validation query") : (BpnQuery){0};
    BpnContest *contest = plan_contest(&training.options, &destination);

    bpn_require_held_out_rows(&training.options);
    plan_scan(&training, sql, target, task);
    if (training.options.json[BPN_OPT_DEVICE])
        settings.device = training.options.candidates->device;

    /* Connecting first lets CUDA start during the scan. */
    BpnConnection *connection = bpn_connect(BPN_JOB_TRAIN, destination.name.written, settings);
    BpnTrainingRecord record = {
        sql, &training.options, training.scan, &training.result, -seconds_now(), 0};

    bpn_run_scan(training.scan);
    bpn_advise_on_skipped_rows(training.scan);
    describe_model(&training);
    if (contest)
        bpn_check_contest(contest, &destination, &training.model);
    if (validation_sql)
        scan_validation_rows(&training, validation_query);
    record.scan_seconds += seconds_now();

    run_job(&training, connection);
    advise(&training, task);
    record.seconds = seconds_now() - started;
    training.model.summary = bpn_write_summary(&training.model, &record);

    Jsonb *verdict = contest ? bpn_hold_contest(contest, &destination, &training.model) : NULL;
    Jsonb *summary = bpn_store_model(&destination, &training.model,
                                     PointerGetDatum(bpn_encode_model(&training.model)), verdict);
    Datum result = SPI_datumTransfer(JsonbPGetDatum(summary), false, -1);

    SPI_finish();
    return result;
}
