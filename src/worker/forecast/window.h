/* What a series looked like from one origin, and the plain forecasts that follow from that. */
#ifndef BPN_WINDOW_H
#define BPN_WINDOW_H

#include "worker/forecast/series.h"

#define BPN_WINDOW_SEASONS 8

typedef enum BpnWindowKind {
    BPN_USUAL_WINDOW,
    BPN_MOSTLY_ZEROS,
    /* Nothing is learned from the rest. */
    BPN_SHORT_WINDOW,
    BPN_EXACT_WINDOW /* its seasons are all the same */
} BpnWindowKind;
#define BPN_LEARNED_KINDS BPN_SHORT_WINDOW

typedef enum BpnPlainForecast {
    BPN_LAST_SEASON,
    BPN_LAST_VALUE,
    BPN_LONG_MEAN,
    BPN_RECENT_MEAN,
    BPN_LOCAL_TREND,
    BPN_MEDIAN_SEASON,
    BPN_GROWN_SEASON,
    BPN_QUICK_SEASONAL,
    BPN_QUICK_TRENDED,
    BPN_STEADY_SEASONAL,
    BPN_STEADY_TRENDED,
    BPN_STEADY_WITH_THE_REST, /* these two grow as all the series together do */
    BPN_SEASONS_WITH_THE_REST,
    BPN_LAST_LONG_SEASON,
    BPN_SHIFTED_LONG_SEASONS,
    BPN_ANCHORED_LONG_SEASONS,
    BPN_PLAIN_FORECASTS
} BpnPlainForecast;

/* A smoothed level at the origin, with the seasons taken out. */
typedef struct BpnLevel {
    double flat;
    double trended; /* if the series follows its slope */
} BpnLevel;

typedef struct BpnWindow {
    const BpnPanel *panel;
    const BpnSeries *series;
    int32_t origin; /* the first cell that it does not see; the one before is known */
    BpnWindowKind kind;
    bool never_negative;
    int32_t wild_cell; /* one that is taken for a mistake, and so as unknown; or -1 */

    double zeros;       /* their share */
    double step_change; /* the mean absolute change over a step */
    double scale;       /* the same over a season */
    double deviation;   /* from the long mean */
    double long_mean;
    double recent_mean;
    double local_level;
    double local_slope;

    int32_t block;       /* the steps in a season, or in a few if those are very short */
    int32_t block_count; /* whole ones, back from the origin */
    double block_means[BPN_WINDOW_SEASONS];
    double slope;
    double common_growth;
    BpnLevel quick;
    BpnLevel steady;
} BpnWindow;

void bpn_open_window(const BpnPanel *panel, const BpnSeries *series, int32_t origin,
                     BpnWindow *window);

/* The only way to a series' values, so that nothing sees past its origin. */
static inline double bpn_past_value(const BpnWindow *window, int64_t cell)
{
    return cell >= 0 && cell < window->origin && cell != window->wild_cell
               ? bpn_levelled_value(window->series, cell)
               : NAN;
}

/* Of the known values among `count` cells before `end`; NaN if there are none. */
double bpn_past_mean(const BpnWindow *window, int64_t end, int64_t count);

/* The latest cell before the origin that is a whole number of periods before `cell`. */
static inline int64_t bpn_same_place(const BpnWindow *window, int64_t cell, int32_t period)
{
    return cell - ((cell - window->origin) / period + 1) * period;
}

/* Steps count from 1. Every forecast is finite. */
void bpn_plain_forecasts(const BpnWindow *window, int32_t step, double *forecasts);

/* The mean error that repeating the last season has lately made, so many steps ahead. */
double bpn_past_error(const BpnWindow *window, int32_t step);

#endif
