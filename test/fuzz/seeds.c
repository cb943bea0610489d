/* seeds FOLDER MODEL...: writes the fuzzers' first inputs into a folder for each under FOLDER. */
#include <limits.h>
#include <string.h>
#include <sys/socket.h>

#include "fuzz.h"
#include "model/format.h"
#include "protocol/channel.h"
#include "protocol/forecast.h"

static const char *folder;
static BpnArena arena;
static uint8_t bytes[1 << 16];

static void save(const char *target, size_t size)
{
    static int number;
    char path[PATH_MAX];

    snprintf(path, sizeof path, "%s/%s/seed%d", folder, target, number++);
    FILE *file = fopen(path, "wb");

    REQUIRE(file && fwrite(bytes, 1, size, file) == size && fclose(file) == 0);
}

static void save_message(BpnMessageType type, BpnDescribe *describe, void *structure)
{
    static int sockets[2];
    BpnError error;

    REQUIRE(sockets[0] || socketpair(AF_UNIX, SOCK_STREAM, 0, sockets) == 0);
    REQUIRE(bpn_send(&(BpnChannel){.socket = sockets[0]}, type, describe, structure, NULL, 0,
                     &arena, &error));
    save("messages", (size_t)recv(sockets[1], bytes, sizeof bytes, 0));
}

static BpnTable table_of(const BpnModel *model)
{
    BpnTable table = {
        .rows = 3, .feature_count = model->feature_count, .target_count = model->target_count};

    table.fields = BPN_NEW(&arena, BpnField, bpn_field_count(&table));
    for (int32_t f = 0; f < bpn_field_count(&table); f++) {
        const BpnColumn *column = f < model->feature_count
                                      ? &model->features[f]
                                      : &model->targets[f - model->feature_count];

        table.fields[f] =
            (BpnField){.kind = column->categorical ? BPN_FIELD_CATEGORY : BPN_FIELD_ARRAY,
                       .cell = column->categorical ? BPN_CELL_CODE : BPN_CELL_FLOAT,
                       .length = column->length,
                       .offset = table.row_bytes,
                       .label_count = column->label_count};
        table.row_bytes += column->length * bpn_cell_bytes(table.fields[f].cell);
        table.fields[f].bag = column->bag;
        table.fields[f].text_offset = table.row_bytes;
        table.row_bytes += column->bag == BPN_NO_BAG ? 0 : sizeof(BpnTextCell);
    }
    return table;
}

static void save_jobs(BpnModel *model)
{
    BpnTable table = table_of(model);
    BpnPredictor *predictor = &model->predictor;
    BpnOptions options = bpn_preset_options(BPN_PRESET_CLASSIC);
    BpnInitialLayer layer = {1, 1, (double[2]){0}};
    BpnMetrics metrics = {.rows = 3, .target_count = 1, .targets = &metrics.mean};
    BpnProfile profile;

    REQUIRE(bpn_infer_profile(model, &arena, &profile));
    for (BpnEvaluation wanted = BPN_WANT_METRICS; wanted <= BPN_WANT_DRIFT; wanted++)
        if ((bpn_has_classes(&predictor->head) || wanted != BPN_WANT_CONFUSION) &&
            (model->positive_class >= 0 || wanted != BPN_WANT_THRESHOLDS))
            save_message(
                BPN_MSG_REQUEST, bpn_code_evaluate_request,
                &(BpnEvaluateRequest){wanted, table, *predictor, model->positive_class, profile});
    save_message(BPN_MSG_SCANNED, bpn_code_scan_news, &(BpnScanNews){1, &table});
    save_message(BPN_MSG_REQUEST, bpn_code_predict_request,
                 &(BpnPredictRequest){*predictor, 1, 1, BPN_MEAN_OUTPUT});
    save_message(BPN_MSG_REQUEST, bpn_code_train_request,
                 &(BpnTrainRequest){.table = table,
                                    .validation = &table,
                                    .head = predictor->head.kind,
                                    .positive_class = model->positive_class,
                                    .class_weights = predictor->head.class_weights,
                                    .candidate_count = 1,
                                    .candidates = &options,
                                    .initial_layer_count = 1,
                                    .initial_layers = &layer,
                                    .warm_start = predictor});
    save_message(BPN_MSG_RESULT, bpn_code_train_result,
                 &(BpnTrainResult){.predictor = *predictor,
                                   .history = model->history,
                                   .options = options,
                                   .trial_count = 1,
                                   .trials = &(BpnTrial){0},
                                   .validation = &metrics});
}

static void save_small_messages(void)
{
    BpnHello hello = {.settings = {.max_jobs = 1, .memory_limit = 1}, .owner.model = "m"};

    save_message(BPN_MSG_BUILD, bpn_code_build, &(BpnBuild){"0.1.0"});
    save_message(BPN_MSG_ERROR, bpn_code_error, &(BpnError){BPN_ERR_DATA, "message", "Hint."});
    save_message(BPN_MSG_HELLO, bpn_code_hello, &hello);
    save_message(BPN_MSG_BLOCK, bpn_code_block, &(BpnBlock){0, 1});
    save_message(BPN_MSG_RESULT, bpn_code_predict_result, &(BpnPredictResult){BPN_DEVICE_CPU});
    save_message(BPN_MSG_PROGRESS, bpn_code_progress, &(BpnProgress){0});
    save_message(BPN_MSG_RESULT, bpn_code_job_list,
                 &(BpnJobList){1, &(BpnJobStatus){.owner = hello.owner}});
    save_message(BPN_MSG_RESULT, bpn_code_device_list,
                 &(BpnDeviceList){1, &(BpnDeviceRow){BPN_DEVICE_CPU, "cpu", "", true, -1, -1}});
    save_message(BPN_MSG_RESULT, bpn_code_evaluate_result,
                 &(BpnEvaluateResult){.device = BPN_DEVICE_CPU,
                                      .cell_count = 1,
                                      .cells = &(BpnConfusionCell){0, 1, 1},
                                      .importance_count = 1,
                                      .importances = &(double){0}});
}

static void save_forecast(void)
{
    save_message(BPN_MSG_REQUEST, bpn_code_forecast_request,
                 &(BpnForecastRequest){.options = bpn_preset_options(BPN_PRESET_DEFAULT),
                                       .horizon = 1,
                                       .coverage = 0.8,
                                       .stride = 1,
                                       .time_count = 1,
                                       .positions = &(int64_t){0},
                                       .rows = 1,
                                       .series_count = 1,
                                       .ranks = &(int32_t){0},
                                       .feature_count = 1,
                                       .features = &(BpnKnownFeature){1, &(int32_t){0}}});
    save_message(BPN_MSG_RESULT, bpn_code_forecast_result,
                 &(BpnForecastResult){.fold_count = 1,
                                      .series_count = 1,
                                      .horizon = 1,
                                      .origins = &(int64_t){0},
                                      .forecasts = &(BpnForecast){0}});
}

static void save_text(void)
{
    static const char text[] =
        "Don\u2019t pay \u00a312!\0 CAFE\u0301 \u6771\u4eac\u00ad\U0001f600\0";

    memcpy(bytes, text, sizeof text);
    save("text", sizeof text);
}

int main(int count, char **arguments)
{
    REQUIRE(count > 2);
    folder = arguments[1];
    for (int a = 2; a < count; a++) {
        FILE *file = fopen(arguments[a], "rb");
        BpnModel model;
        BpnError error;

        REQUIRE(file);
        REQUIRE(bpn_read_model(bytes, fread(bytes, 1, sizeof bytes, file), &arena, &model, &error));
        fclose(file);
        /* The decoder does not look into the summary, so mutations there would be wasted. */
        model.summary = "{}";
        model.history.count = 1;
        for (int32_t format = bpn_oldest_format(&model); format <= BPN_NEWEST_FORMAT; format++)
            save("model", bpn_write_model(&model, format, bytes, sizeof bytes));
        save_jobs(&model);
    }
    save_small_messages();
    save_forecast();
    save_text();
    bpn_arena_free(&arena);
    return EXIT_SUCCESS;
}
