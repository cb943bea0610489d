/* A blend of plain forecasts, and one network for all series that learns what the blend misses. */
#ifndef BPN_FORECASTER_H
#define BPN_FORECASTER_H

#include "worker/forecast/blend.h"
#include "worker/training.h"

/* The order of an outcome's forecasts, once a forecaster has made them. */
enum {
    BPN_BY_LAST_SEASON,
    BPN_BY_PLAIN_BLEND,
    BPN_BY_NETWORK,
    BPN_FORECASTER_ANSWERS
};

typedef struct BpnForecaster {
    BpnBlend plain;
    bool has_enough_cases; /* for a network */
    BpnTraining *training; /* NULL if there is no network */
} BpnForecaster;

/* Settles "auto", which is the same for every forecaster of a job. */
bool bpn_settle_forecast_effort(BpnJob *job, BpnOptions *options);

/* Its memory is the job's. */
bool bpn_fit_forecaster(const BpnPanel *panel, BpnPeriod period, bool wants_network,
                        double deadline, BpnForecaster *forecaster);

/* Fills in all of each case's outcome but its answer. */
bool bpn_ask_forecaster(const BpnForecaster *forecaster, const BpnCases *cases,
                        BpnOutcome *outcomes);

#endif
