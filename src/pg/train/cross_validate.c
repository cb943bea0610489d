/* bpn_cross_validate: scan the rows, have the worker judge each fold, and sum up. */
#include "pg/metrics_json.h"
#include "pg/scan/run_scan.h"
#include "pg/train/request.h"

typedef enum Figure {
    MEAN,
    DEVIATION
} Figure;

typedef struct FoldValues {
    int count;
    JsonbValue **of_fold;
} FoldValues;

static void refuse_options(const BpnGivenOptions *options)
{
    static const struct {
        BpnOption option;
        const char *hint;
    } refused[] = {
        {BPN_OPT_VALIDATION_QUERY, "The folds are the rows to judge on, so leave it out."},
        {BPN_OPT_WARM_START, "That model may have learned from the folds, so leave it out."},
        {BPN_OPT_ACTIVATE_IF_BETTER, "No model is stored, so leave it out."},
    };

    for (size_t r = 0; r < lengthof(refused); r++)
        if (options->json[refused[r].option])
            bpn_refuse_option(refused[r].option, "does not apply to bpn_cross_validate()",
                              refused[r].hint);
}

/* As avg and stddev would give it, leaving out the folds where it is null. */
static double figure_of(FoldValues values, Figure figure)
{
    double count = 0;
    double mean = 0;
    double squares = 0;

    for (int fold = 0; fold < values.count; fold++) {
        const JsonbValue *value = values.of_fold[fold];

        if (value->type != jbvNumeric)
            continue;

        double gap = bpn_numeric_to_double(value->val.numeric) - mean;

        count++;
        mean += gap / count;
        squares += gap * gap * (count - 1) / count;
    }
    if (figure == MEAN)
        return count > 0 ? mean : NAN;
    return count > 1 ? sqrt(squares / (count - 1)) : NAN;
}

/* The folds' values all have one shape. This adds one more, with each number's figure. */
static void add_figures(BpnJson *json, const char *key, FoldValues values, Figure figure)
{
    JsonbValue *first = values.of_fold[0];
    ListCell *member;

    if (first->type == jbvString) {
        bpn_json_value(json, key, first);
        return;
    }
    if (!bpn_json_is_object(first)) {
        bpn_json_number(json, key, figure_of(values, figure));
        return;
    }

    List *keys = bpn_json_keys(first);

    bpn_json_begin_object(json, key);
    foreach (member, keys) {
        FoldValues members = {values.count, palloc(values.count * sizeof(JsonbValue *))};

        for (int fold = 0; fold < values.count; fold++)
            members.of_fold[fold] = bpn_json_member(values.of_fold[fold], lfirst(member));
        add_figures(json, lfirst(member), members, figure);
    }
    bpn_json_end(json);
}

static FoldValues metrics_objects(const BpnMetrics *metrics, int count, const BpnModel *model)
{
    FoldValues objects = {count, palloc(count * sizeof(JsonbValue *))};

    for (int fold = 0; fold < count; fold++) {
        BpnJson json = {0};

        bpn_json_begin_array(&json, NULL);
        bpn_add_metrics(&json, NULL, &metrics[fold], model);
        objects.of_fold[fold] = bpn_json_element(bpn_json_root(bpn_json_finish(&json)), 0);
    }
    return objects;
}

static Jsonb *write_result(const BpnCrossResult *result, const BpnModel *model)
{
    FoldValues folds = metrics_objects(result->metrics, result->folds, model);
    BpnJson json = {0};

    bpn_json_begin_object(&json, NULL);
    add_figures(&json, "mean", folds, MEAN);
    add_figures(&json, "deviation", folds, DEVIATION);
    add_figures(&json, "baseline", metrics_objects(result->baselines, result->folds, model), MEAN);
    bpn_json_begin_array(&json, "folds");
    for (int fold = 0; fold < result->folds; fold++)
        bpn_add_metrics(&json, NULL, &result->metrics[fold], model);
    bpn_json_end(&json);
    return bpn_json_finish(&json);
}

PG_FUNCTION_INFO_V1(bpn_cross_validate);
Datum bpn_cross_validate(PG_FUNCTION_ARGS)
{
    char *sql = bpn_text_argument(fcinfo, 0, "query");
    char *target = PG_ARGISNULL(1) ? NULL : bpn_text_argument(fcinfo, 1, "target");
    BpnTask task = bpn_parse_task(PG_ARGISNULL(2) ? NULL : bpn_text_argument(fcinfo, 2, "task"));
    int folds = DatumGetInt32(bpn_argument(fcinfo, 4, "folds"));
    BpnCrossResult result = {0};

    if (folds < 2 || folds > BPN_MOST_FOLDS)
        BPN_ERROR(ERRCODE_INVALID_PARAMETER_VALUE,
                  psprintf("Give a number from 2 to %d.", BPN_MOST_FOLDS), "folds cannot be %d",
                  folds);
    SPI_connect();

    BpnTrainCall training = {.options = bpn_options_argument(fcinfo, 3), .request.folds = folds};

    refuse_options(&training.options);
    bpn_plan_scan(&training, sql, target, task);

    BpnConnection *connection = bpn_connect_to_train(&training, "");

    bpn_run_scan(training.scan);
    bpn_advise_on_skipped_rows(training.scan);
    bpn_describe_model(&training);
    bpn_send_training(&training, connection);
    bpn_await_result(connection, bpn_code_cross_result, &result);
    bpn_close_scan(training.scan);
    training.model.predictor.head.kind = training.request.head;

    Datum answer =
        SPI_datumTransfer(JsonbPGetDatum(write_result(&result, &training.model)), false, -1);

    SPI_finish();
    return answer;
}
