/* The request and the result of a forecasting job. */
#ifndef BPN_FORECAST_MESSAGES_H
#define BPN_FORECAST_MESSAGES_H

#include "protocol/options.h"

#define BPN_MOST_HORIZON 100000
#define BPN_MOST_FORECASTS 20000000 /* which one message can hold */
#define BPN_MOST_KNOWN_FEATURES 200
#define BPN_MOST_KNOWN_LABELS 100
#define BPN_BACKTEST_FOLDS 3
#define BPN_DAY_MICROSECONDS INT64_C(86400000000)
#define BPN_FARTHEST_POSITION (INT64_MAX / 4) /* so that sums of a few cannot overflow */

/* A time's position counts one of these from the start of 2000. */
typedef enum BpnTimeUnit {
    BPN_MICROSECONDS,
    BPN_DAYS,
    BPN_MONTHS
} BpnTimeUnit;

/* A row of the file. Series, times and categories have the codes that the scan gave them. */
typedef struct BpnSeriesRow {
    uint32_t series;
    uint32_t time;
    double target; /* NaN is NULL, here and below */
    double features[];
} BpnSeriesRow;

typedef struct BpnKnownFeature {
    int32_t code_count; /* 0 for a number */
    int32_t *labels;    /* of each code; the rare ones have BPN_MOST_KNOWN_LABELS */
} BpnKnownFeature;

/* Comes with the file of rows. */
typedef struct BpnForecastRequest {
    BpnOptions options;
    int32_t horizon;
    double coverage;
    bool absent_is_zero;
    bool backtests;

    BpnTimeUnit unit;
    int64_t stride; /* the units in a step */
    bool step_is_given;
    int32_t time_count;
    int64_t *positions; /* of each time */

    int64_t rows;
    int32_t series_count;
    int32_t *ranks; /* of each series, in an order that does not depend on that of the rows */
    int32_t feature_count;
    BpnKnownFeature *features;
} BpnForecastRequest;

/* What is wrong with the rows. Only the backend can put a series and a time into words. */
typedef enum BpnSeriesFault {
    BPN_SERIES_ARE_SOUND,
    BPN_TIME_IS_REPEATED,
    BPN_TIMES_ARE_UNEVEN,
    BPN_FUTURE_IS_ABSENT
} BpnSeriesFault;

typedef struct BpnForecast {
    double value;
    double low;
    double high;
} BpnForecast;

/* Sums over the rows that a backtest judged. */
typedef struct BpnForecastErrors {
    double rows;
    double size; /* of the true values */
    double error;
    double absolute_error;
    double squared_error;
    double covered;
} BpnForecastErrors;

typedef struct BpnBacktestFold {
    BpnForecastErrors model;
    BpnForecastErrors baseline;
} BpnBacktestFold;

/* Series are in the order of their ranks. */
typedef struct BpnForecastResult {
    BpnSeriesFault fault;
    int32_t faulty_series;
    int64_t faulty_position;

    int32_t season;
    int32_t short_series;

    int32_t fold_count;
    BpnBacktestFold folds[BPN_BACKTEST_FOLDS]; /* the latest first */

    int32_t series_count; /* 0 in a backtest */
    int32_t horizon;
    int64_t *origins;       /* the position of each series' last known value */
    BpnForecast *forecasts; /* [series][horizon]; NaN for a series with no known value */
} BpnForecastResult;

static inline size_t bpn_series_row_bytes(int32_t feature_count)
{
    return sizeof(BpnSeriesRow) + feature_count * sizeof(double);
}

BpnDescribe bpn_code_forecast_request;
BpnDescribe bpn_code_forecast_result;

#endif
