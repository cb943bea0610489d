/* bpn_train: scan the rows, hand them to the worker, and store what comes back. */
#include "pg/scan/run_scan.h"
#include "pg/store/versions.h"
#include "pg/train/advice.h"
#include "pg/train/contest.h"
#include "pg/train/labels.h"
#include "pg/train/request.h"
#include "pg/train/scan_news.h"
#include "pg/train/summary.h"

#include "portability/instr_time.h"
#include "utils/builtins.h"

static double seconds_now(void)
{
    instr_time time;

    INSTR_TIME_SET_CURRENT(time);
    return INSTR_TIME_GET_DOUBLE(time);
}

static void run_job(BpnTrainCall *training, BpnConnection *connection)
{
    bpn_send_training(training, connection);
    bpn_receive_result(connection, bpn_code_train_result, &training->result);
    bpn_close_scan(training->scan);
    if (training->validation)
        bpn_close_scan(training->validation);
    /* Only now, so that the worker closes the files last, and spends the time to free them. */
    bpn_disconnect(connection);

    training->model.predictor = training->result.predictor;
    training->model.history = training->result.history;
    bpn_drop_unused_labels(&training->model);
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

static void advise(BpnTrainCall *training, BpnTask task)
{
    if (!training->warm_start)
        bpn_advise_on_columns(training->scan, &training->model, training->result.signs);
    if (!training->warm_start && task == BPN_TASK_DEFAULT)
        bpn_advise_on_task(training->scan, &training->result);
    if (training->warm_start && training->result.validation && !training->validation)
        ereport(NOTICE,
                errmsg("the validation figures are too good if the model of \"warm_start\" has "
                       "already learned from these rows"),
                errhint("Give rows that it has never seen in the option \"validation_query\"."));
    bpn_advise_on_labels(training->scan, &training->model);
    bpn_advise_on_result(&training->result);
}

PG_FUNCTION_INFO_V1(bpn_train);
Datum bpn_train(PG_FUNCTION_ARGS)
{
    double started = seconds_now();
    char *sql = bpn_text_argument(fcinfo, 1, "query");
    char *target = PG_ARGISNULL(2) ? NULL : bpn_text_argument(fcinfo, 2, "target");
    BpnTask task = bpn_parse_task(PG_ARGISNULL(3) ? NULL : bpn_text_argument(fcinfo, 3, "task"));
    BpnDestination destination =
        bpn_plan_destination("bpn_train()", bpn_text_argument(fcinfo, 0, "model"),
                             DatumGetBool(bpn_argument(fcinfo, 5, "activate")));

    SPI_connect();
    BpnTrainCall training = {.options = bpn_options_argument(fcinfo, 4)};
    char *validation_sql = bpn_text_option(&training.options, BPN_OPT_VALIDATION_QUERY);
    BpnQuery validation_query =
        validation_sql ? bpn_prepare_query(validation_sql, "the validation query") : (BpnQuery){0};
    BpnContest *contest = plan_contest(&training.options, &destination);

    bpn_require_held_out_rows(&training.options);
    bpn_plan_scan(&training, sql, target, task);

    BpnConnection *connection = bpn_connect_to_train(&training, destination.name.written);
    BpnTrainingRecord record = {
        sql, &training.options, training.scan, &training.result, -seconds_now(), 0};

    bpn_send_scan_news(training.scan, connection);
    bpn_run_scan(training.scan);
    bpn_advise_on_skipped_rows(training.scan);
    bpn_describe_model(&training);
    if (contest)
        bpn_check_contest(contest, &destination, &training.model);
    if (validation_sql)
        bpn_scan_validation_rows(&training, validation_query);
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
