/* The series of a forecasting job, each with a cell for every step from its first row on. */
#ifndef BPN_SERIES_H
#define BPN_SERIES_H

#include "protocol/forecast.h"
#include "worker/job.h"

/* A change of level at a cell, and what brings the values before it to the new level. */
typedef struct BpnShift {
    int32_t cell;  /* 0 if there is none */
    double factor; /* NaN if they are best forgotten */
    double offset;
} BpnShift;

typedef struct BpnSeries {
    int64_t start; /* the position of its first cell */
    int32_t length;
    int32_t first_negative; /* the length if there is none */
    double *values;         /* NaN where unknown */
    double *features;       /* [length][feature_count] */
    bool *has_row;
    bool is_index; /* it stands for all the series, in no unit, and has only values */

    /* The cells that may be looked at. The last of them is known. */
    int32_t past;
    BpnShift shift;       /* the latest in that past that has lasted */
    BpnShift young_shift; /* one that may yet pass */
} BpnSeries;

/* Running sums of all series' values, and of the same series' a season before. */
typedef struct BpnTotals {
    double now;
    double before;
} BpnTotals;

typedef struct BpnPanel {
    BpnJob *job;
    const BpnForecastRequest *request;
    BpnSeries *series;
    int64_t latest; /* the last position with a known value */

    int32_t season;      /* in steps: a day, a week or a year; 1 if the step divides none */
    int32_t long_season; /* a week of days, or a year of weeks; 0 if there is none */

    int64_t totals_start; /* a position */
    int64_t total_count;
    BpnTotals *totals; /* of the steps before each, as far as they are in the series' pasts */
    double *index;     /* of the same steps: 1 in the first season, then grown as the totals did */
} BpnPanel;

static inline double bpn_shifted(BpnShift shift, double value)
{
    return value * shift.factor + shift.offset;
}

/* As it would have been at the series' latest level. */
static inline double bpn_levelled_value(const BpnSeries *series, int64_t cell)
{
    return cell < series->shift.cell ? bpn_shifted(series->shift, series->values[cell])
                                     : series->values[cell];
}

static inline int64_t bpn_cell_position(const BpnPanel *panel, const BpnSeries *series,
                                        int64_t cell)
{
    return series->start + cell * panel->request->stride;
}

#endif
