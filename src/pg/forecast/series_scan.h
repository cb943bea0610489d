/* Runs a forecast's query, and writes its rows for the worker as they come. */
#ifndef BPN_SERIES_SCAN_H
#define BPN_SERIES_SCAN_H

#include "pg/forecast/arguments.h"

#include "utils/jsonb.h"

#include "pg/forecast/calendar.h"
#include "pg/scan/row_file.h"

typedef struct BpnScannedSeries {
    Jsonb *name;
    BpnKey key;
    int32 code;
    BpnRhythm rhythm;
} BpnScannedSeries;

typedef struct BpnSeriesScan {
    BpnRowFile file;
    BpnCalendar calendar;
    BpnScannedSeries *series; /* in the order of their names */
} BpnSeriesScan;

/* Also fills in the rest of the call's request. */
BpnSeriesScan bpn_scan_series(BpnForecastCall *call);

#endif
