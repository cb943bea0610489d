/*
 * Means lag behind a new level, and slopes take it for growth. It shows as one season of large
 * changes from the season before, between seasons of the usual ones. Whatever else could look like
 * that is left alone: a holiday, the end of an outage, a new trend, or the work of a feature.
 */
#include "worker/forecast/shift.h"

#include "model/ranking.h"

#define MOST_SUMMARIZED 251 /* a prime, so that a sample falls on every part of a season */
#define LEAST_LAG 4
#define SEARCHED_LAGS 8
#define SEARCHED_STEPS 128
#define CALM_LAGS 4
#define CALM_STEPS 28
#define LEAST_CALM 8 /* known changes before a shift */
#define LEAST_SIZE 5 /* in deviations of those */
#define LEAST_AGE 2
#define LASTING_STEPS 6 /* where the season is a year, which is too long to wait */
#define SUDDEN_STEPS 3
#define LARGEST_FACTOR 5   /* beyond which the old values say little of the new */
#define STEADY_SPREAD 0.75 /* a deviation over its mean */

/* A series' targets or one of its features, or their changes over a lag. */
typedef struct Track {
    const double *values;
    int64_t stride;
    int32_t past;
    int32_t lag; /* 0 for the values themselves */
} Track;

typedef struct Summary {
    int32_t count;
    double mean; /* NaN if the count is 0 */
    double deviation;
} Summary;

static Track with_lag(Track track, int32_t lag)
{
    track.lag = lag;
    return track;
}

static double read_track(Track track, int64_t cell)
{
    if (cell < track.lag || cell >= track.past)
        return NAN;
    return track.values[cell * track.stride] -
           (track.lag > 0 ? track.values[(cell - track.lag) * track.stride] : 0);
}

/* The mean of the middle half, or of the lower three quarters, of values that it sorts. */
static double trimmed_mean(double *values, int32_t count, bool keeps_low)
{
    int32_t cut = (count + 1) / 4;
    int32_t first = keeps_low ? 0 : cut;
    double sum = 0;

    bpn_sort_doubles(values, count);
    for (int32_t i = first; i < count - cut; i++)
        sum += values[i];
    return count > 0 ? sum / (count - cut - first) : NAN;
}

/* Of `count` cells from `first` on. Returns how many it stored. */
static int32_t sample_known(Track track, int64_t first, int64_t count, double *known)
{
    int64_t tried = BPN_MIN(count, MOST_SUMMARIZED);
    int32_t stored = 0;

    for (int64_t i = 0; i < tried; i++) {
        known[stored] = read_track(track, first + i * count / tried);
        stored += !isnan(known[stored]);
    }
    return stored;
}

/* Trimming keeps a holiday out of it. */
static Summary summarize(Track track, int64_t first, int64_t count)
{
    double known[MOST_SUMMARIZED];
    Summary summary = {.count = sample_known(track, first, count, known)};

    summary.mean = trimmed_mean(known, summary.count, false);
    for (int32_t i = 0; i < summary.count; i++)
        known[i] = fabs(known[i] - summary.mean);
    summary.deviation = trimmed_mean(known, summary.count, true);
    return summary;
}

static double mean_of(Track track, int64_t first, int64_t count)
{
    double known[MOST_SUMMARIZED];

    return trimmed_mean(known, sample_known(track, first, count, known), false);
}

/* Where the changes of one lag add up to the most, among the latest steps. */
static int32_t likeliest_cell(Track changes, int64_t steps)
{
    int32_t best = 0;
    double best_size = 0;
    double sum = 0;

    for (int32_t cell = changes.past - 1; cell >= BPN_MAX(changes.past - steps, 0); cell--) {
        double entering = read_track(changes, cell);
        double leaving = read_track(changes, (int64_t)cell + changes.lag);

        sum += (isnan(entering) ? 0 : entering) - (isnan(leaving) ? 0 : leaving);

        double size = sum * sum / BPN_MIN(changes.past - cell, changes.lag);

        if (size > best_size) {
            best_size = size;
            best = cell;
        }
    }
    return best;
}

static Summary calm_before(Track changes, int32_t cell)
{
    int64_t count = BPN_MAX((int64_t)CALM_LAGS * changes.lag, CALM_STEPS);

    return summarize(changes, cell - count, count);
}

/* Whether the changes from a cell on are so many deviations from those before. */
static bool stands_out(Track changes, int32_t cell, double deviations)
{
    Summary calm = calm_before(changes, cell);
    double size = mean_of(changes, cell, changes.lag) - calm.mean;
    double rounding = 1e-9 * fabs(mean_of(with_lag(changes, 0), cell, changes.lag));

    /* A short calm may have been luck. */
    return calm.count >= LEAST_CALM &&
           fabs(size) >
               deviations * calm.deviation * (1 + (double)LEAST_CALM / calm.count) + rounding;
}

static bool feature_moved(const BpnPanel *panel, const BpnSeries *series, int32_t cell, int32_t lag)
{
    int32_t count = series->is_index ? 0 : panel->request->feature_count;

    for (int32_t f = 0; f < count; f++)
        if (stands_out((Track){series->features + f, count, series->past, lag}, cell, 1))
            return true;
    return false;
}

/* What is unknown is NaN here, and so counts against nothing. */
static bool is_one_step(Track changes, int32_t cell, int32_t long_season)
{
    Track values = with_lag(changes, 0);
    int32_t lag = changes.lag;
    int32_t seen = BPN_MIN(lag, changes.past - cell);
    double drift = calm_before(changes, cell).mean;
    double size = mean_of(changes, cell, seen) - drift;
    double run_up = mean_of(changes, cell - SUDDEN_STEPS, SUDDEN_STEPS) - drift;
    double sequel = mean_of(changes, (int64_t)cell + lag, lag) - drift;
    double since_earlier = mean_of(with_lag(changes, 2 * lag), cell, seen) - 2 * drift;
    double lost = mean_of(values, cell, seen) - mean_of(values, changes.past - seen, seen);
    double precedent = long_season ? mean_of(changes, cell - long_season, seen) - drift : 0;

    return !(fabs(run_up / size) > 0.25 || fabs(sequel / size) > 0.5 ||
             since_earlier / size < 0.5 || lost / size > 0.5 || precedent / size > 0.25);
}

/* The mean error, in so many cells, of repeating the shifted values from before the shift. */
static double misfit(Track changes, BpnShift shift, int64_t first, int64_t count)
{
    Track values = with_lag(changes, 0);
    double drift = calm_before(changes, shift.cell).mean;
    double sum = 0;
    double known = 0;

    for (int64_t cell = first; cell < first + count; cell++) {
        int64_t place = shift.cell - changes.lag + (cell - shift.cell) % changes.lag;
        double error =
            read_track(values, cell) - bpn_shifted(shift, read_track(values, place) + drift);

        sum += isnan(error) ? 0 : fabs(error);
        known += !isnan(error);
    }
    return known > 0 ? sum / known : NAN;
}

static BpnShift measure_shift(const BpnSeries *series, Track changes, int32_t cell)
{
    int32_t lag = changes.lag;
    double size = mean_of(changes, cell, lag) - calm_before(changes, cell).mean;
    Summary after = summarize(with_lag(changes, 0), cell, lag);
    double before = after.mean - size;
    bool never_negative = series->first_negative >= series->past;

    if (2 * after.count <= BPN_MIN(changes.past - cell, lag))
        return (BpnShift){0};
    if (never_negative && after.mean >= LARGEST_FACTOR * before)
        return after.deviation < STEADY_SPREAD * after.mean ? (BpnShift){cell, NAN, 0}
                                                            : (BpnShift){0};

    BpnShift none = {cell, 1, 0};
    BpnShift moved = {cell, 1, size};
    BpnShift scaled = {cell, after.mean / before, 0};
    /* Most amounts change by a share of their level, so an offset must fit far better. */
    bool scales = never_negative &&
                  (size < 0 || series->is_index ||
                   misfit(changes, scaled, cell, lag) < 2 * misfit(changes, moved, cell, lag));
    BpnShift shift = scales ? scaled : moved;
    int64_t last = changes.past - LEAST_AGE;
    bool is_over = misfit(changes, none, last, LEAST_AGE) < misfit(changes, shift, last, LEAST_AGE);

    return !is_over && misfit(changes, shift, cell, lag) < fabs(size) / 2 ? shift : (BpnShift){0};
}

/* A few odd days are more often a holiday, and a week of zeros an empty shelf. */
static void search(const BpnPanel *panel, BpnSeries *series, int32_t lag, int32_t lasting_age)
{
    int64_t most = BPN_MAX(BPN_MAX(SEARCHED_LAGS * lag, SEARCHED_STEPS), panel->long_season);
    Track changes = {series->values, 1, series->past, lag};

    /* The search widens, so that a larger change of long ago does not hide the latest. */
    for (int64_t steps = lag; steps < 2 * most && series->shift.cell == 0; steps *= 2) {
        int32_t cell = likeliest_cell(changes, steps);
        int32_t age = series->past - cell;

        if (age < LEAST_AGE || !stands_out(changes, cell, LEAST_SIZE) ||
            !is_one_step(changes, cell, panel->long_season) ||
            feature_moved(panel, series, cell, lag))
            continue;

        BpnShift shift = measure_shift(series, changes, cell);

        if (shift.cell > 0 && age >= (shift.factor == 0 ? 2 : 1) * lasting_age)
            series->shift = shift;
        else if (shift.cell > 0)
            series->young_shift = shift;
    }
}

int32_t bpn_shift_steps(const BpnPanel *panel)
{
    return panel->season * (int32_t)bpn_divide_up(LEAST_LAG, panel->season);
}

void bpn_find_own_shifts(const BpnPanel *panel, BpnSeries *series)
{
    int32_t lag = bpn_shift_steps(panel);

    series->shift = series->young_shift = (BpnShift){0};
    search(panel, series, lag, panel->long_season ? lag : BPN_MIN(lag, LASTING_STEPS));
    /* Weekends can hide a shift among the changes from day to day. */
    if (panel->long_season == 7 * panel->season)
        search(panel, series, panel->long_season, 2 * lag);
}

static BpnShift shared_shift(const BpnPanel *panel, const BpnSeries *series, BpnShift shift,
                             int64_t later_start)
{
    int32_t lag = bpn_shift_steps(panel);
    int64_t cell = shift.cell - later_start;
    Track changes = {series->values, 1, series->past, lag};

    if (shift.cell == 0 || cell <= 0 || cell >= series->past ||
        series->first_negative < series->past)
        return (BpnShift){0};
    shift.cell = (int32_t)cell;

    BpnShift none = {shift.cell, 1, 0};
    bool fits = misfit(changes, shift, cell, lag) < misfit(changes, none, cell, lag);

    return fits && !feature_moved(panel, series, shift.cell, lag) ? shift : (BpnShift){0};
}

void bpn_share_shifts(const BpnPanel *panel, const BpnSeries *all, BpnSeries *series)
{
    int64_t later_start = (series->start - all->start) / panel->request->stride;

    if (series->shift.cell == 0)
        series->shift = shared_shift(panel, series, all->shift, later_start);
    if (series->young_shift.cell == 0)
        series->young_shift = shared_shift(panel, series, all->young_shift, later_start);
}
