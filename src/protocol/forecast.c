/* The bytes of a forecast's messages. Reading checks all that will be a size or an index. */
#include "protocol/forecast.h"

#include "protocol/table.h"

static int32_t *code_indexes(BpnCodec *codec, int32_t *indexes, int32_t count, int32_t most)
{
    indexes = bpn_code_numbers(codec, indexes, count, sizeof *indexes);
    for (int32_t i = 0; !codec->failed && i < count; i++)
        bpn_code_require(codec, indexes[i] >= 0 && indexes[i] <= most);
    return indexes;
}

static int64_t *code_positions(BpnCodec *codec, int64_t *positions, int32_t count)
{
    positions = bpn_code_numbers(codec, positions, count, sizeof *positions);
    for (int32_t i = 0; !codec->failed && i < count; i++)
        bpn_code_require(codec, positions[i] >= -BPN_FARTHEST_POSITION &&
                                    positions[i] <= BPN_FARTHEST_POSITION);
    return positions;
}

static void code_feature(BpnCodec *codec, void *structure)
{
    BpnKnownFeature *feature = structure;

    feature->code_count = bpn_code_int(codec, feature->code_count, 0, INT32_MAX);
    feature->labels =
        code_indexes(codec, feature->labels, feature->code_count, BPN_MOST_KNOWN_LABELS);
}

void bpn_code_forecast_request(BpnCodec *codec, void *structure)
{
    BpnForecastRequest *request = structure;

    bpn_code_options(codec, &request->options);
    request->horizon = bpn_code_int(codec, request->horizon, 1, BPN_MOST_HORIZON);
    request->coverage = bpn_code_finite(codec, request->coverage);
    bpn_code_require(codec, request->coverage > 0 && request->coverage < 1);
    request->absent_is_zero = bpn_code_bool(codec, request->absent_is_zero);
    request->backtests = bpn_code_bool(codec, request->backtests);
    request->unit = bpn_code_int(codec, request->unit, 0, BPN_MONTHS);
    request->stride = bpn_code_int64(codec, request->stride, 1,
                                     BPN_FARTHEST_POSITION / BPN_BACKTEST_FOLDS / request->horizon);
    request->step_is_given = bpn_code_bool(codec, request->step_is_given);
    request->time_count = bpn_code_int(codec, request->time_count, 1, INT32_MAX);
    request->positions = code_positions(codec, request->positions, request->time_count);
    request->rows = bpn_code_int64(codec, request->rows, 1, BPN_MAX_ROWS);
    request->series_count =
        bpn_code_int(codec, request->series_count, 1, BPN_MOST_FORECASTS / request->horizon);
    request->ranks =
        code_indexes(codec, request->ranks, request->series_count, request->series_count - 1);
    request->feature_count =
        bpn_code_int(codec, request->feature_count, 0, BPN_MOST_KNOWN_FEATURES);
    request->features = bpn_code_array(codec, request->features, request->feature_count,
                                       sizeof(BpnKnownFeature), code_feature);
}

void bpn_code_forecast_result(BpnCodec *codec, void *structure)
{
    BpnForecastResult *result = structure;

    result->fault = bpn_code_int(codec, result->fault, 0, BPN_FUTURE_IS_ABSENT);
    result->faulty_series = bpn_code_int(codec, result->faulty_series, 0, INT32_MAX);
    result->faulty_position = bpn_code_int64(codec, result->faulty_position, INT64_MIN, INT64_MAX);
    result->season = bpn_code_int(codec, result->season, 0, INT32_MAX);
    result->short_series = bpn_code_int(codec, result->short_series, 0, INT32_MAX);
    result->fold_count = bpn_code_int(codec, result->fold_count, 0, BPN_BACKTEST_FOLDS);
    bpn_code_numbers_at(codec, result->folds,
                        result->fold_count * (int64_t)(sizeof(BpnBacktestFold) / sizeof(double)),
                        sizeof(double));
    result->horizon = bpn_code_int(codec, result->horizon, 1, BPN_MOST_HORIZON);
    result->series_count =
        bpn_code_int(codec, result->series_count, 0, BPN_MOST_FORECASTS / result->horizon);
    result->origins = code_positions(codec, result->origins, result->series_count);
    result->forecasts = bpn_code_numbers(codec, result->forecasts,
                                         (int64_t)result->series_count * result->horizon *
                                             (int64_t)(sizeof(BpnForecast) / sizeof(double)),
                                         sizeof(double));
}
