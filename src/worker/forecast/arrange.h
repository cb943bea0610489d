/* Arranges a forecasting job's rows as series. */
#ifndef BPN_ARRANGE_H
#define BPN_ARRANGE_H

#include "worker/forecast/series.h"

/* Reads the job's file. A fault of the rows is no failure, and is noted in the result. */
bool bpn_arrange_series(BpnJob *job, const BpnForecastRequest *request, BpnPanel *panel,
                        BpnForecastResult *result);

#endif
