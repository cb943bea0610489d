/*
 * Each plain forecast suits one kind of series: a random walk, noise round a level, a trend, a
 * season. One that lacks the past that it needs falls back on a simpler one. Long stretches are
 * sampled, so a window of minutes costs about as much as one of months.
 */
#include "worker/forecast/window.h"

#include "worker/forecast/past.h"

#define MOST_SAMPLES 128
#define LEAST_KNOWN 8
#define LEAST_BLOCK 4
#define LEAST_CHANGES 48
#define FEW_CHANGES 4
#define UNKNOWN_ERROR 0.25 /* of the level, where a series has no changes to go by */
#define WILD_DISTANCE 10   /* from the other values, in units of their range */
#define RECENT_STEPS 24
#define MEDIAN_SEASONS 5
#define LONG_SEASONS 3

/* What a value counts for, beside the one after it. */
#define QUICK_DECAY 0.4
#define STEADY_DECAY 0.85
#define SEASON_DECAY 0.8
#define STEADY_AGE 5 /* about the mean age of the values in a steady level */

#define OLDEST_ERROR_WEIGHT 0.05
#define ERROR_GROWTH 0.6 /* as a power of the level: 0.5 for counts, and 1 for shares of it */
#define NORMAL_ROOT_FACTOR                                                                         \
    1.18 /* the mean of normal errors, over the square of their mean root                          \
          */
#define NEARBY_STEPS 3

typedef struct Mean {
    double sum;
    double weight;
} Mean;

static void add(Mean *mean, double value, double weight)
{
    if (isnan(value))
        return;
    mean->sum += weight * value;
    mean->weight += weight;
}

static double mean_or(Mean mean, double otherwise)
{
    return mean.weight > 0 ? mean.sum / mean.weight : otherwise;
}

static double known_or(double value, double otherwise)
{
    return isnan(value) ? otherwise : value;
}

static double limit_growth(double growth)
{
    return BPN_MIN(BPN_MAX(growth, 0.25), 4);
}

/* It shares no factor with a season, so that the samples fall on all its places. */
static int64_t sampling_stride(int64_t count)
{
    int64_t stride = bpn_divide_up(count, MOST_SAMPLES);

    while (stride > 1 && (stride % 2 == 0 || stride % 3 == 0 || stride % 5 == 0 || stride % 7 == 0))
        stride = stride < 4 ? 1 : stride + 1;
    return BPN_MAX(stride, 1);
}

double bpn_past_mean(const BpnWindow *window, int64_t end, int64_t count)
{
    int64_t stride = sampling_stride(BPN_MIN(count, end));
    Mean mean = {0};

    for (int64_t cell = end - 1; cell >= BPN_MAX(end - count, 0); cell -= stride)
        add(&mean, bpn_past_value(window, cell), 1);
    return mean_or(mean, NAN);
}

static int64_t long_span(const BpnWindow *window)
{
    return BPN_MIN(BPN_MAX(2 * window->panel->season, MOST_SAMPLES), window->origin);
}

/* Rare values need a longer look. */
static Mean changes_over(const BpnWindow *window, int64_t lag)
{
    int64_t span =
        window->zeros > 0.5 ? long_span(window) : BPN_MAX(2 * window->panel->season, LEAST_CHANGES);
    int64_t stride = sampling_stride(BPN_MIN(span, window->origin - lag));
    Mean mean = {0};

    for (int64_t cell = window->origin - 1; cell >= BPN_MAX(window->origin - span, lag);
         cell -= stride)
        add(&mean, fabs(bpn_past_value(window, cell) - bpn_past_value(window, cell - lag)), 1);
    return mean;
}

/*
 * One mistyped value would swamp every mean. The last value may instead be a new level, and among
 * mostly zeros a large one is usual.
 */
static int32_t find_wild_cell(const BpnWindow *window)
{
    double highest[2] = {-INFINITY, -INFINITY};
    double lowest[2] = {INFINITY, INFINITY};
    int32_t high_cell = -1;
    int32_t low_cell = -1;
    int32_t known = 0;
    int32_t zeros = 0;

    for (int32_t cell = BPN_MAX(window->origin - MOST_SAMPLES, 0); cell < window->origin; cell++) {
        double value = bpn_past_value(window, cell);

        if (isnan(value))
            continue;
        known++;
        zeros += value == 0;
        high_cell = value > highest[0] ? cell : high_cell;
        low_cell = value < lowest[0] ? cell : low_cell;
        highest[1] = BPN_MAX(highest[1], BPN_MIN(highest[0], value));
        highest[0] = BPN_MAX(highest[0], value);
        lowest[1] = BPN_MIN(lowest[1], BPN_MAX(lowest[0], value));
        lowest[0] = BPN_MIN(lowest[0], value);
    }

    double above = highest[0] - highest[1];
    double below = lowest[1] - lowest[0];
    double range = highest[1] - lowest[1];
    int32_t cell = above > below ? high_cell : low_cell;
    bool can_tell =
        known >= 2 * BPN_MIN(BPN_MAX(window->panel->season, LEAST_KNOWN), MOST_SAMPLES / 2) &&
        2 * zeros < known && range > 0 && cell < window->origin - 1;

    return can_tell && fmax(above, below) > WILD_DISTANCE * range ? cell : -1;
}

/* Returns the number of known values that it saw. */
static double measure_spread(BpnWindow *window)
{
    int64_t span = long_span(window);
    int64_t stride = sampling_stride(span);
    Mean deviation = {0};
    double zeros = 0;

    window->long_mean = bpn_past_mean(window, window->origin, span);
    for (int64_t cell = window->origin - 1; cell >= window->origin - span; cell -= stride) {
        add(&deviation, fabs(bpn_past_value(window, cell) - window->long_mean), 1);
        zeros += bpn_past_value(window, cell) == 0;
    }
    window->zeros = zeros / deviation.weight;
    window->deviation = mean_or(deviation, 0);
    window->step_change = mean_or(changes_over(window, 1), window->deviation);

    Mean seasonal = changes_over(window, window->panel->season);

    window->scale = seasonal.weight >= FEW_CHANGES ? mean_or(seasonal, 0) : window->deviation;
    return deviation.weight;
}

static void measure_trends(BpnWindow *window)
{
    int32_t season = window->panel->season;
    int32_t half = BPN_MIN(RECENT_STEPS, window->origin) / 2;
    double later = bpn_past_mean(window, window->origin, BPN_MAX(half, 1));
    int32_t oldest = 0;

    if (half > 0)
        window->local_slope =
            known_or((later - bpn_past_mean(window, window->origin - half, half)) / half, 0);
    window->local_level = later + window->local_slope * (half - 1) / 2;
    window->block = season * (int32_t)bpn_divide_up(LEAST_BLOCK, season);
    window->block_count = BPN_MIN(window->origin / window->block, BPN_WINDOW_SEASONS);
    for (int32_t b = 0; b < window->block_count; b++) {
        window->block_means[b] =
            bpn_past_mean(window, window->origin - b * window->block, window->block);
        oldest = isnan(window->block_means[b]) ? oldest : b;
    }
    if (window->never_negative)
        window->common_growth =
            bpn_common_growth(window->panel, window->series, window->origin, 2L * window->block);
    if (oldest > 0)
        window->slope =
            (window->block_means[0] - window->block_means[oldest]) / (oldest * window->block);
}

/* The mean of a cell's block, tilted by the slope. A future cell goes with the last block. */
static double trend_at(const BpnWindow *window, int32_t block, int64_t cell)
{
    double middle = window->origin - (block + 0.5) * window->block - 0.5;

    return window->block_means[block] + window->slope * ((double)cell - middle);
}

/* How far a place in the season lies from the trend: as it was, and grown with the level. */
typedef struct Swing {
    double fixed;
    double grown;
} Swing;

static Swing swing_at(const BpnWindow *window, int64_t cell)
{
    int32_t season = window->panel->season;
    int32_t per_block = window->block / season;
    int64_t place = cell < window->origin ? cell + (window->origin - 1 - cell) / season * season
                                          : bpn_same_place(window, cell, season);
    double now = trend_at(window, 0, cell);
    double weight = 1;
    Mean fixed = {0};
    Mean grown = {0};

    for (int32_t b = 0; season > 1 && b < window->block_count; b++, weight *= SEASON_DECAY)
        for (int32_t i = 0; i < per_block; i++, place -= season) {
            double then = trend_at(window, b, place);
            double swing = bpn_past_value(window, place) - then;
            double growth = window->never_negative && then > 0 ? now / then : 1;

            add(&fixed, swing, weight);
            add(&grown, swing * limit_growth(growth), weight);
        }
    return (Swing){mean_or(fixed, 0), mean_or(grown, 0)};
}

static void measure_levels(BpnWindow *window)
{
    Mean recent = {0}, quick = {0}, quick_trended = {0}, steady = {0}, steady_trended = {0};
    double quick_weight = 1;
    double steady_weight = 1;

    for (int32_t age = 0; age < BPN_MIN(RECENT_STEPS, window->origin); age++) {
        double value = bpn_past_value(window, window->origin - 1 - age);
        Swing swing = swing_at(window, window->origin - 1 - age);

        add(&recent, value, steady_weight);
        add(&quick, value - swing.fixed, quick_weight);
        add(&quick_trended, value - swing.fixed + window->slope * age, quick_weight);
        add(&steady, value - swing.grown, steady_weight);
        add(&steady_trended, value - swing.grown + window->slope * age, steady_weight);
        quick_weight *= QUICK_DECAY;
        steady_weight *= STEADY_DECAY;
    }
    window->recent_mean = mean_or(recent, 0);
    window->quick = (BpnLevel){mean_or(quick, 0), mean_or(quick_trended, 0)};
    window->steady = (BpnLevel){mean_or(steady, 0), mean_or(steady_trended, 0)};
}

void bpn_open_window(const BpnPanel *panel, const BpnSeries *series, int32_t origin,
                     BpnWindow *window)
{
    *window =
        (BpnWindow){.panel = panel,
                    .series = series,
                    .origin = origin,
                    .never_negative = series->first_negative >= origin && series->shift.offset >= 0,
                    .wild_cell = -1};
    window->wild_cell = find_wild_cell(window);

    double known = measure_spread(window);

    measure_trends(window);
    measure_levels(window);
    window->kind = known < LEAST_KNOWN                                ? BPN_SHORT_WINDOW
                   : window->scale <= 1e-12 * fabs(window->long_mean) ? BPN_EXACT_WINDOW
                   : window->zeros > 0.5                              ? BPN_MOSTLY_ZEROS
                                                                      : BPN_USUAL_WINDOW;
}

/* Gives the latest known values at a cell's place in the season, and returns their number. */
static int recall_seasons(const BpnWindow *window, int64_t cell, double *values)
{
    int32_t season = window->panel->season;
    int64_t place = bpn_same_place(window, cell, season);
    int count = 0;

    for (int s = 0; s < 2 * BPN_WINDOW_SEASONS && count < MEDIAN_SEASONS; s++, place -= season)
        if (!isnan(bpn_past_value(window, place)))
            values[count++] = bpn_past_value(window, place);
    return count;
}

static double median_of(double *values, int count)
{
    for (int i = 1; i < count; i++)
        for (int j = i; j > 0 && values[j] < values[j - 1]; j--) {
            double larger = values[j - 1];

            values[j - 1] = values[j];
            values[j] = larger;
        }
    return values[(count - 1) / 2] / 2 + values[count / 2] / 2;
}

/* What earlier long seasons had there, moved by how the level before the origin has changed. */
static double shift_long_seasons(const BpnWindow *window, int64_t cell)
{
    int32_t period = window->panel->long_season;
    int64_t span = BPN_MIN(4 * window->panel->season, period);
    int64_t place = bpn_same_place(window, cell, period);
    double now = bpn_past_mean(window, window->origin, span);
    double values[LONG_SEASONS];
    int count = 0;

    for (int s = 0; s < LONG_SEASONS; s++, place -= period) {
        int64_t end = window->origin - (cell - place);
        double value = end < span
                           ? NAN
                           : bpn_past_value(window, place) + now - bpn_past_mean(window, end, span);

        if (!isnan(value))
            values[count++] = value;
    }
    return count > 0 ? median_of(values, count) : NAN;
}

/* The median at a cell of the long seasons, the first of which is `back` steps earlier. */
static double typical_at(const BpnWindow *window, int64_t cell, int64_t back)
{
    double values[LONG_SEASONS];
    int count = 0;

    for (int64_t s = 0; s < LONG_SEASONS; s++) {
        values[count] = bpn_past_value(window, cell - back - s * window->panel->long_season);
        count += !isnan(values[count]);
    }
    return count > 0 ? median_of(values, count) : NAN;
}

/* The same, moved by how that place in the season has lately differed from the long seasons. */
static double anchor_long_seasons(const BpnWindow *window, int64_t cell)
{
    int64_t back = cell - bpn_same_place(window, cell, window->panel->long_season);
    int64_t place = bpn_same_place(window, cell, window->panel->season);
    double gaps[MEDIAN_SEASONS];
    int count = 0;

    for (int s = 0; s < MEDIAN_SEASONS; s++, place -= window->panel->season) {
        gaps[count] = bpn_past_value(window, place) - typical_at(window, place, back);
        count += !isnan(gaps[count]);
    }
    return count > 0 ? typical_at(window, cell, back) + median_of(gaps, count) : NAN;
}

static double grow_with_the_rest(const BpnWindow *window, double value, double steps)
{
    return value * limit_growth(exp(window->common_growth * steps));
}

static double grow_seasons(const BpnWindow *window, int64_t cell)
{
    int64_t place = bpn_same_place(window, cell, window->panel->season);
    double weight = 1;
    Mean mean = {0};

    for (int s = 0; s < MEDIAN_SEASONS; s++, place -= window->panel->season) {
        add(&mean,
            grow_with_the_rest(window, bpn_past_value(window, place), (double)(cell - place)),
            weight);
        weight *= SEASON_DECAY;
    }
    return mean_or(mean, window->recent_mean);
}

void bpn_plain_forecasts(const BpnWindow *window, int32_t step, double *forecasts)
{
    const BpnPanel *panel = window->panel;
    int64_t cell = (int64_t)window->origin + step - 1;
    double seasons[MEDIAN_SEASONS];
    int count = recall_seasons(window, cell, seasons);
    double last = bpn_past_value(window, window->origin - 1);
    double last_season = count > 0 ? seasons[0] : last;
    double growth = window->block_count > 1 ? window->block_means[0] - window->block_means[1] : NAN;
    double lag = (double)(cell - bpn_same_place(window, cell, panel->season));
    Swing swing = swing_at(window, cell);

    forecasts[BPN_LAST_SEASON] = last_season;
    forecasts[BPN_LAST_VALUE] = last;
    forecasts[BPN_LONG_MEAN] = window->long_mean;
    forecasts[BPN_RECENT_MEAN] = window->recent_mean;
    forecasts[BPN_LOCAL_TREND] = window->local_level + window->local_slope * step;
    forecasts[BPN_MEDIAN_SEASON] = count > 0 ? median_of(seasons, count) : window->recent_mean;
    forecasts[BPN_GROWN_SEASON] = last_season + known_or(growth, 0) * lag / window->block;
    forecasts[BPN_QUICK_SEASONAL] = window->quick.flat + swing.fixed;
    forecasts[BPN_QUICK_TRENDED] = window->quick.trended + window->slope * step + swing.fixed;
    forecasts[BPN_STEADY_SEASONAL] = window->steady.flat + swing.grown;
    forecasts[BPN_STEADY_TRENDED] = window->steady.trended + window->slope * step + swing.grown;
    forecasts[BPN_STEADY_WITH_THE_REST] =
        grow_with_the_rest(window, forecasts[BPN_STEADY_SEASONAL], step + STEADY_AGE);
    forecasts[BPN_SEASONS_WITH_THE_REST] = grow_seasons(window, cell);
    forecasts[BPN_LAST_LONG_SEASON] = forecasts[BPN_ANCHORED_LONG_SEASONS] = last_season;
    forecasts[BPN_SHIFTED_LONG_SEASONS] = forecasts[BPN_MEDIAN_SEASON];
    if (panel->long_season > 0) {
        forecasts[BPN_LAST_LONG_SEASON] = known_or(
            bpn_past_value(window, bpn_same_place(window, cell, panel->long_season)), last_season);
        forecasts[BPN_SHIFTED_LONG_SEASONS] =
            known_or(shift_long_seasons(window, cell), forecasts[BPN_MEDIAN_SEASON]);
        forecasts[BPN_ANCHORED_LONG_SEASONS] =
            known_or(anchor_long_seasons(window, cell), last_season);
    }
    /* Medians of mostly zeros are 0, and would pull the mean down. */
    if (window->kind == BPN_MOSTLY_ZEROS)
        forecasts[BPN_MEDIAN_SEASON] = forecasts[BPN_SHIFTED_LONG_SEASONS] =
            forecasts[BPN_ANCHORED_LONG_SEASONS] = window->long_mean;
    for (int p = 0; window->never_negative && p < BPN_PLAIN_FORECASTS; p++)
        forecasts[p] = fmax(forecasts[p], 0);
}

/* Roots are averaged, so that one holiday or outlier does not widen a range for weeks. */
static void add_root_error(const BpnWindow *window, int64_t cell, int64_t lag, double weight,
                           Mean *roots)
{
    add(roots, sqrt(fabs(bpn_past_value(window, cell) - bpn_past_value(window, cell - lag))),
        weight);
}

static double error_of_roots(Mean roots)
{
    return NORMAL_ROOT_FACTOR * mean_or(roots, 0) * mean_or(roots, 0);
}

/* The latest errors count most, and they grow with the level that is expected at the cell. */
static Mean recent_errors(const BpnWindow *window, int64_t cell, int64_t lag)
{
    int64_t span = BPN_MAX(4 * window->panel->season, 2 * LEAST_CHANGES);
    int64_t stride = sampling_stride(BPN_MIN(span, window->origin - lag));
    double decay = pow(OLDEST_ERROR_WEIGHT, (double)stride / (double)span);
    double weight = 1;
    double count = 0;
    Mean roots = {0};
    Mean level = {0};

    for (int64_t past = window->origin - 1; past >= BPN_MAX(window->origin - span, lag);
         past -= stride) {
        double middle = (bpn_past_value(window, past) + bpn_past_value(window, past - lag)) / 2;

        add_root_error(window, past, lag, weight, &roots);
        add(&level, middle, weight);
        count += !isnan(middle);
        weight *= decay;
    }

    double growth = window->never_negative && level.sum > 0
                        ? (window->steady.flat + swing_at(window, cell).grown) / mean_or(level, 0)
                        : 1;

    return (Mean){count * error_of_roots(roots) * pow(limit_growth(growth), ERROR_GROWTH), count};
}

/* Some times of the year, or of the week, are always harder to forecast than others. */
static Mean long_season_roots(const BpnWindow *window, int64_t cell, int64_t lag)
{
    int32_t period = window->panel->long_season;
    Mean roots = {0};

    for (int64_t s = 0; period > 0 && s < LONG_SEASONS; s++)
        for (int64_t offset = -NEARBY_STEPS; offset <= NEARBY_STEPS; offset++)
            add_root_error(window, bpn_same_place(window, cell, period) - s * period + offset, lag,
                           1, &roots);
    return roots;
}

/* Further ahead than half of the past, it is taken to grow as a random walk's does. */
double bpn_past_error(const BpnWindow *window, int32_t step)
{
    int32_t season =
        window->origin >= window->panel->season + FEW_CHANGES ? window->panel->season : 1;
    int64_t cell = (int64_t)window->origin + step - 1;
    int64_t wanted = bpn_divide_up(step, season);
    int64_t lag = season * bpn_clamp(window->origin / 2 / season, 1, wanted);
    bool is_usual = window->kind == BPN_USUAL_WINDOW;
    Mean errors = is_usual ? recent_errors(window, cell, lag) : changes_over(window, lag);
    Mean roots = is_usual ? long_season_roots(window, cell, lag) : (Mean){0};

    if (errors.weight < FEW_CHANGES)
        add(&errors, fmax(window->deviation, UNKNOWN_ERROR * fabs(window->long_mean)),
            FEW_CHANGES - errors.weight);

    double error = roots.weight >= FEW_CHANGES ? (mean_or(errors, 0) + error_of_roots(roots)) / 2
                                               : mean_or(errors, 0);

    return fmax(error * sqrt((double)(wanted * season) / (double)lag), window->scale / 8);
}
