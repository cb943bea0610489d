/* Cases are what a forecaster learns from and is judged on: a series, an origin and a step. */
#ifndef BPN_CASES_H
#define BPN_CASES_H

#include "worker/forecast/window.h"

typedef struct BpnCase {
    int32_t series;
    int32_t origin;
    int32_t step;
} BpnCase;

typedef struct BpnCases {
    const BpnPanel *panel;
    int64_t count;
    int64_t origins; /* the different ones among them */
    BpnCase *each;   /* those of one origin are neighbours */
} BpnCases;

/* Of each series' past. Its latest steps are held out from the earlier ones. */
typedef enum BpnPeriod {
    BPN_EARLIER_PAST,
    BPN_LATEST_PAST,
    BPN_WHOLE_PAST,
    BPN_LAST_HORIZONS /* the end of the latest past, where that is a whole long season */
} BpnPeriod;

/* An even sample of at most `most` cases, whose origins and known answers lie in the period. */
bool bpn_sample_cases(const BpnPanel *panel, BpnPeriod period, int64_t most, BpnCases *cases);

/* Of the latest past. If that is long, half are from its end, which is most like what comes next.
 */
bool bpn_sample_latest_cases(const BpnPanel *panel, int64_t most, BpnCases *cases);

/* Moves a window, which may be zeroed, to a case's origin unless it is there. */
static inline void bpn_turn_to_case(const BpnPanel *panel, BpnCase at, BpnWindow *window)
{
    if (window->series != &panel->series[at.series] || window->origin != at.origin)
        bpn_open_window(panel, &panel->series[at.series], at.origin, window);
}

static inline double bpn_case_answer(const BpnPanel *panel, BpnCase at)
{
    return bpn_levelled_value(&panel->series[at.series], at.origin + at.step - 1);
}

typedef void BpnCaseVisitor(void *context, int64_t index, const BpnWindow *window, int32_t step);

/* On the job's threads, in no order. */
bool bpn_visit_cases(const BpnCases *cases, BpnCaseVisitor *visit, void *context);

#endif
