/* The charts of a report that need each row's prediction. */
#ifndef BPN_REPORT_CURVES_H
#define BPN_REPORT_CURVES_H

#include "pg/report/chart.h"
#include "pg/scan/scan.h"
#include "pg/store/cache.h"

/*
 * Adds ROC and calibration, or predicted against actual. The backend predicts a sample of the
 * scan's rows for them, since a chart cannot show more. `class_rows` counts each class's rows.
 */
void bpn_report_curves(StringInfo page, BpnLoadedModel *loaded, const BpnScan *scan,
                       const double *class_rows);

#endif
