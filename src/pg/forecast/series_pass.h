/* Converts a forecast's rows, in the session or in a parallel worker. */
#ifndef BPN_SERIES_PASS_H
#define BPN_SERIES_PASS_H

#include "pg/forecast/arguments.h"

#include "access/parallel.h"

#include "pg/forecast/calendar.h"

/* It is tallied by its key. Its extra bytes are its columns' values, from datumSerialize. */
typedef struct BpnTalliedSeries {
    BpnTallied tallied;
    BpnRhythm rhythm; /* of its times in the parcel */
} BpnTalliedSeries;

typedef struct BpnTalliedTime {
    BpnTallied tallied;
    int64 time;
    uint32 own_code; /* in the calendar of the process that tallied it */
} BpnTalliedTime;

/* Its tallies are of the series, of the times, and of each feature that is a category. */
typedef struct BpnSeriesPass {
    BpnPass base;
    BpnPassMethods methods;
    BpnForecastCall *call;
    BpnCalendar calendar;
    bool has_target;
    StringInfoData key;
} BpnSeriesPass;

static inline bool bpn_is_category(const BpnForecastColumn *feature)
{
    return !bpn_type_traits[feature->reader.type].read_as_number;
}

/* `pass` is zeroed. A worker's gives no codes. */
void bpn_start_series_pass(BpnSeriesPass *pass, BpnForecastCall *call, BpnRowFile *file,
                           void (*give_codes)(BpnPass *pass, BpnParcel *parcel));

PGDLLEXPORT void bpn_scan_series_in_worker(dsm_segment *segment, shm_toc *toc);

#endif
