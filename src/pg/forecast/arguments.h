/* The arguments of bpn_forecast and bpn_backtest: the options, and what each column is for. */
#ifndef BPN_FORECAST_ARGUMENTS_H
#define BPN_FORECAST_ARGUMENTS_H

#include "pg/scan/query.h"

#include "datatype/timestamp.h"

#include "pg/types/values.h"
#include "protocol/forecast.h"

typedef struct BpnForecastColumn {
    int attribute;
    BpnReader reader;
} BpnForecastColumn;

typedef struct BpnForecastCall {
    BpnQuery query;
    BpnForecastColumn time;
    BpnForecastColumn target;
    List *keys;     /* of BpnForecastColumn: those that tell the series apart */
    List *features; /* likewise: all the rest */
    Interval *step; /* or NULL */
    BpnSettings settings;
    BpnForecastRequest request;
} BpnForecastCall;

/* Needs SPI. */
BpnForecastCall bpn_read_forecast_arguments(FunctionCallInfo fcinfo);

#endif
