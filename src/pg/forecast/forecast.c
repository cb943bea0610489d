/* bpn_forecast and bpn_backtest: scan the series, have the worker forecast them, and report. */
#include "pg/forecast/series_scan.h"

#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "pg/json.h"
#include "pg/link/client.h"

typedef struct Forecast {
    BpnForecastCall call;
    BpnSeriesScan scan;
    BpnForecastResult result;
} Forecast;

static char *list_features(const BpnForecastCall *call)
{
    StringInfoData names;
    ListCell *cell;

    initStringInfo(&names);
    foreach (cell, call->features)
        appendStringInfo(&names, "%s\"%s\"", names.len ? ", " : "",
                         ((BpnForecastColumn *)lfirst(cell))->reader.column);
    return names.data;
}

static void raise_fault(const Forecast *forecast)
{
    const BpnForecastCall *call = &forecast->call;
    const BpnCalendar *calendar = &forecast->scan.calendar;
    const BpnScannedSeries *series = &forecast->scan.series[forecast->result.faulty_series];
    const char *time = bpn_spell_time(calendar, &series->rhythm, forecast->result.faulty_position);
    const char *name = call->keys
                           ? psprintf("series %s", JsonbToCString(NULL, &series->name->root, -1))
                           : "the series";

    switch (forecast->result.fault) {
    case BPN_SERIES_ARE_SOUND:
        break;
    case BPN_TIME_IS_REPEATED:
        BPN_ERROR(ERRCODE_CARDINALITY_VIOLATION,
                  "Combine them with GROUP BY, or name the columns that tell the series apart "
                  "with series => '...'.",
                  "%s has two rows whose \"%s\" is %s", name, calendar->column, time);
    case BPN_TIMES_ARE_UNEVEN:
        BPN_ERROR(ERRCODE_DATA_EXCEPTION, BPN_TIMES_HINT,
                  "the times in column \"%s\" are not evenly spaced: only a step of %s fits them "
                  "all, and %s has %s",
                  calendar->column, bpn_spell_step(calendar), name, time);
    case BPN_FUTURE_IS_ABSENT:
        BPN_ERROR(ERRCODE_DATA_EXCEPTION,
                  psprintf("Other columns than the time, the target and the series are features "
                           "known in advance. Add a row whose \"%s\" is NULL for each step ahead, "
                           "or leave those columns out.",
                           call->target.reader.column),
                  "the future values of %s are absent: %s has no row for %s", list_features(call),
                  name, time);
    }
}

static Forecast run_forecast(FunctionCallInfo fcinfo, bool backtests)
{
    Forecast forecast = {.call = bpn_read_forecast_arguments(fcinfo)};
    BpnConnection *connection = bpn_connect(BPN_JOB_FORECAST, "", forecast.call.settings);

    forecast.call.request.backtests = backtests;
    forecast.scan = bpn_scan_series(&forecast.call);

    int file = bpn_lend_temp_file(forecast.scan.file.file);

    bpn_send_request(connection, bpn_code_forecast_request, &forecast.call.request, &file, 1);
    bpn_await_result(connection, bpn_code_forecast_result, &forecast.result);
    FileClose(forecast.scan.file.file);
    if (forecast.result.fault != BPN_SERIES_ARE_SOUND)
        raise_fault(&forecast);
    return forecast;
}

static void return_series(FunctionCallInfo fcinfo, const Forecast *forecast, int32 rank)
{
    const BpnScannedSeries *series = &forecast->scan.series[rank];
    const BpnCalendar *calendar = &forecast->scan.calendar;
    const BpnForecastResult *result = &forecast->result;

    for (int32 step = 1; step <= result->horizon; step++) {
        BpnForecast at = result->forecasts[(int64)rank * result->horizon + step - 1];
        int64 position = result->origins[rank] + step * calendar->stride;
        Datum values[] = {JsonbPGetDatum(series->name),
                          TimestampTzGetDatum(bpn_time_at(calendar, &series->rhythm, position)),
                          Int32GetDatum(step),
                          Float8GetDatum(at.value),
                          Float8GetDatum(at.low),
                          Float8GetDatum(at.high)};

        CHECK_FOR_INTERRUPTS();
        bpn_return_row(fcinfo, values, NULL);
    }
}

PG_FUNCTION_INFO_V1(bpn_forecast);
Datum bpn_forecast(PG_FUNCTION_ARGS)
{
    bpn_begin_rows(fcinfo);
    SPI_connect();

    Forecast forecast = run_forecast(fcinfo, false);
    const BpnForecastResult *result = &forecast.result;
    int32 empty = 0;

    for (int32 rank = 0; rank < result->series_count; rank++)
        if (isnan(result->forecasts[(int64)rank * result->horizon].value))
            empty++;
        else
            return_series(fcinfo, &forecast, rank);
    if (result->short_series > 0)
        ereport(NOTICE,
                errmsg_plural("%d series is too short for the network, and has a plain forecast",
                              "%d series are too short for the network, and have plain forecasts",
                              result->short_series, result->short_series));
    if (empty > 0)
        ereport(NOTICE, errmsg_plural("%d series has no value of \"%s\", and so no forecast",
                                      "%d series have no value of \"%s\", and so no forecast",
                                      empty, empty, forecast.call.target.reader.column));
    SPI_finish();
    return (Datum)0;
}

static void add_errors(BpnJson *json, const BpnForecastErrors *errors)
{
    bpn_json_number(json, "wape", errors->absolute_error / errors->size);
    bpn_json_number(json, "mae", errors->absolute_error / errors->rows);
    bpn_json_number(json, "rmse", sqrt(errors->squared_error / errors->rows));
    bpn_json_number(json, "bias", errors->error / errors->rows);
    bpn_json_number(json, "coverage", errors->covered / errors->rows);
}

static void add_fold(BpnJson *json, const BpnBacktestFold *fold)
{
    bpn_json_number(json, "rows", fold->model.rows);
    add_errors(json, &fold->model);
    bpn_json_begin_object(json, "baseline");
    add_errors(json, &fold->baseline);
    bpn_json_end(json);
}

static void sum_errors(BpnForecastErrors *sum, const BpnForecastErrors *errors)
{
    sum->rows += errors->rows;
    sum->size += errors->size;
    sum->error += errors->error;
    sum->absolute_error += errors->absolute_error;
    sum->squared_error += errors->squared_error;
    sum->covered += errors->covered;
}

static Jsonb *write_backtest(const Forecast *forecast)
{
    const BpnForecastResult *result = &forecast->result;
    BpnBacktestFold all = {0};
    BpnJson json = {0};

    bpn_json_begin_object(&json, NULL);
    bpn_json_begin_array(&json, "folds");
    for (int32 f = result->fold_count - 1; f >= 0; f--) {
        bpn_json_begin_object(&json, NULL);
        add_fold(&json, &result->folds[f]);
        bpn_json_end(&json);
        sum_errors(&all.model, &result->folds[f].model);
        sum_errors(&all.baseline, &result->folds[f].baseline);
    }
    bpn_json_end(&json);
    add_fold(&json, &all);
    bpn_json_string(&json, "step", bpn_spell_step(&forecast->scan.calendar));
    bpn_json_number(&json, "season", result->season);
    return bpn_json_finish(&json);
}

PG_FUNCTION_INFO_V1(bpn_backtest);
Datum bpn_backtest(PG_FUNCTION_ARGS)
{
    SPI_connect();

    Forecast forecast = run_forecast(fcinfo, true);

    if (forecast.result.fold_count == 0)
        BPN_ERROR(ERRCODE_DATA_EXCEPTION, "Select a longer past, or ask for a shorter horizon.",
                  "no series has values of \"%s\" both before and within the last horizon of %d",
                  forecast.call.target.reader.column, forecast.call.request.horizon);

    Datum answer = SPI_datumTransfer(JsonbPGetDatum(write_backtest(&forecast)), false, -1);

    SPI_finish();
    return answer;
}
