/* How far `low` and `high` lie from a forecast, in units of its series' own past errors. */
#ifndef BPN_FORECAST_RANGES_H
#define BPN_FORECAST_RANGES_H

#include "worker/forecast/blend.h"

#define BPN_STEP_BANDS 18 /* steps 1, 2, 3 to 4, 5 to 8, and so on */

typedef struct BpnRanges {
    const BpnBlend *blend;
    double widths[BPN_LEARNED_KINDS][BPN_STEP_BANDS];
    double usual_width; /* where there is nothing to calibrate on */
} BpnRanges;

/* For that blend of the outcomes' forecasts, which were made without sight of their answers. */
bool bpn_calibrate_ranges(const BpnCases *cases, const BpnOutcome *outcomes, const BpnBlend *blend,
                          BpnRanges *ranges);

BpnForecast bpn_forecast_in_range(const BpnRanges *ranges, const BpnWindow *window, int32_t step,
                                  const BpnOutcome *outcome);

#endif
