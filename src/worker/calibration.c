/* A level's shift is that quantile of its misses: how far above it the targets were, in spreads. */
#include "worker/calibration.h"

#include <stdlib.h>

#define MOST_ROWS 65536

typedef struct BpnMiss {
    double size;
    double weight;
} BpnMiss;

bool bpn_start_calibration(BpnJob *job, const BpnHead *head, int64_t rows,
                           BpnCalibration *calibration)
{
    *calibration = (BpnCalibration){
        .head = head,
        .stride = bpn_divide_up(rows, MOST_ROWS),
        .misses = BPN_JOB_NEW(job, BpnMiss, BPN_MIN(rows, MOST_ROWS) * BPN_LEVELS)};
    return calibration->misses != NULL;
}

bool bpn_note_misses(void *context, BpnScoredRow row)
{
    BpnCalibration *calibration = context;
    const double *quantiles = row.scores + 1;
    double target = bpn_as_output(calibration->head, row.targets[0]);

    if (calibration->seen++ % calibration->stride != 0)
        return true;
    for (int32_t l = 0; l < BPN_LEVELS; l++)
        calibration->misses[calibration->count * BPN_LEVELS + l] =
            (BpnMiss){(target - quantiles[l]) / bpn_spread_of(quantiles), row.weight};
    calibration->count++;
    return true;
}

static int by_size(const void *a, const void *b)
{
    const BpnMiss *x = a;
    const BpnMiss *y = b;

    return (x->size > y->size) - (x->size < y->size);
}

/* A new row is as likely to fall in any of the gaps between n rows, and there are n + 1. */
static double quantile_of(const BpnMiss *sorted, int64_t count, double level)
{
    double total = 0;
    int64_t at = 0;

    for (int64_t r = 0; r < count; r++)
        total += sorted[r].weight;

    double rest = (level * (double)(count + 1) - 0.5) / (double)count * total;

    while (at + 1 < count && (rest -= sorted[at].weight) > 0)
        at++;
    return total > 0 && isfinite(sorted[at].size) ? sorted[at].size : 0;
}

bool bpn_find_shifts(BpnJob *job, const BpnCalibration *calibration, double *shifts)
{
    BpnMiss *misses = BPN_JOB_NEW(job, BpnMiss, calibration->count);

    for (int32_t l = 0; misses && l < BPN_LEVELS; l++) {
        for (int64_t r = 0; r < calibration->count; r++)
            misses[r] = calibration->misses[r * BPN_LEVELS + l];
        qsort(misses, (size_t)calibration->count, sizeof *misses, by_size);
        shifts[l] = quantile_of(misses, calibration->count, bpn_level(l));
    }
    return misses != NULL;
}
