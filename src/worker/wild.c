/*
 * A regression is to estimate the mean, and rare large values are part of that. So a value counts
 * as wild only if it has almost no company: it is one of the very few furthest from the median, and
 * many times as far as the next. Training then sees it at that next one's distance.
 */
#include "worker/wild.h"

#include "worker/spread.h"

#define MOST_WILD 3
#define ROWS_PER_WILD 10
#define WILD_GAP 20

typedef struct Extremes {
    double median;
    double distances[MOST_WILD + 1]; /* the largest, falling */
} Extremes;

typedef struct Search {
    const BpnRows *rows;
    Extremes *targets;
} Search;

/* Whether one value is so much of the variance that the rows are worth reading again. */
static bool has_suspect(const BpnValueStats *stats)
{
    double furthest = fmax(stats->max - stats->mean, stats->mean - stats->min);

    return furthest > stats->deviation * sqrt(stats->count / (MOST_WILD + 2)) ||
           isinf(furthest * furthest);
}

static void note_extremes(void *context, int piece, int64_t row, const double *raw)
{
    const Search *search = context;

    (void)piece;
    (void)row;
    for (int32_t t = 0; t < search->rows->target_values; t++) {
        Extremes *extremes = &search->targets[t];
        double distance = fabs(raw[search->rows->feature_values + t] - extremes->median);

        for (int e = 0; e <= MOST_WILD; e++) {
            double nearer = fmin(distance, extremes->distances[e]);

            extremes->distances[e] = fmax(distance, extremes->distances[e]);
            distance = nearer;
        }
    }
}

static int count_wild(const Extremes *extremes, int64_t rows)
{
    int wild = (int)BPN_MIN(MOST_WILD, rows / ROWS_PER_WILD);

    /* Where all the other rows have one value, the few that differ are all there is to learn. */
    while (wild > 0 && !(extremes->distances[wild] > 0 &&
                         extremes->distances[wild - 1] > WILD_GAP * extremes->distances[wild]))
        wild--;
    return wild;
}

bool bpn_limit_wild_targets(BpnRows *rows, const BpnSurvey *survey, int32_t *count)
{
    const BpnValueStats *stats = survey->values + rows->feature_values;
    Search search = {rows, BPN_JOB_NEW(rows->job, Extremes, rows->target_values)};
    BpnRange *limits = BPN_JOB_NEW(rows->job, BpnRange, rows->target_values);
    bool suspect = false;

    *count = 0;
    if (!search.targets || !limits)
        return false;
    for (int32_t t = 0; t < rows->target_values; t++) {
        search.targets[t].median = bpn_quantile(&stats[t], 0.5);
        suspect |= has_suspect(&stats[t]);
    }
    if (!suspect)
        return true;
    if (!bpn_visit_rows(rows, 1, note_extremes, &search))
        return false;
    for (int32_t t = 0; t < rows->target_values; t++) {
        int wild = count_wild(&search.targets[t], rows->table->rows);
        double reach = wild > 0 ? search.targets[t].distances[wild] : INFINITY;

        limits[t] = (BpnRange){search.targets[t].median - reach, search.targets[t].median + reach};
        *count += wild;
    }
    rows->target_limits = *count > 0 ? limits : NULL;
    return true;
}
