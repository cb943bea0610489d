/* Reads quantiles off the survey's sorted samples. */
#include "worker/spread.h"

#define SENTINEL_SHARE 0.2
#define SENTINEL_DISTANCE 20 /* in quartile ranges of the other values */
#define SWOLLEN 4

double bpn_quantile(const BpnValueStats *stats, double share)
{
    return stats->sample_count ? stats->sample[lround(share * (stats->sample_count - 1))]
                               : stats->mean;
}

int32_t bpn_run_length(const BpnValueStats *stats, int32_t first)
{
    int32_t end = first + 1;

    while (end < stats->sample_count && stats->sample[end] == stats->sample[first])
        end++;
    return end - first;
}

int32_t bpn_longest_run(const BpnValueStats *stats)
{
    int32_t longest = 0;

    for (int32_t i = 0, length, most = 0; i < stats->sample_count; i += length) {
        length = bpn_run_length(stats, i);
        longest = length > most ? i : longest;
        most = BPN_MAX(most, length);
    }
    return longest;
}

/* The quartiles of the sample without `skipped` values from `first` on. */
static BpnSpread quartiles_without(const BpnValueStats *stats, int32_t first, int32_t skipped)
{
    double quartiles[3];

    for (int q = 0; q < 3; q++) {
        int64_t at = lround((q + 1) / 4.0 * (stats->sample_count - skipped - 1));

        quartiles[q] = stats->sample[at < first ? at : at + skipped];
    }
    return (BpnSpread){quartiles[1], quartiles[2] - quartiles[0]};
}

BpnSpread bpn_quartile_spread(const BpnValueStats *stats)
{
    if (stats->sample_count == 0)
        return (BpnSpread){stats->mean, stats->deviation};

    int32_t first = bpn_longest_run(stats);
    int32_t repeats = bpn_run_length(stats, first);
    int32_t after = first + repeats;
    BpnSpread spread = quartiles_without(stats, 0, 0);

    if (repeats >= SENTINEL_SHARE * stats->sample_count && repeats < stats->sample_count) {
        BpnSpread rest = quartiles_without(stats, first, repeats);

        if (rest.scale > 0 &&
            fabs(stats->sample[first] - rest.center) > SENTINEL_DISTANCE * rest.scale)
            return rest;
    }
    if (spread.scale > 0)
        return spread;
    /* Most rows have one value, so take the typical distance of the others from it. */
    if (after < stats->sample_count)
        spread.scale = stats->sample[(after + stats->sample_count) / 2] - spread.center;
    if (first > 0)
        spread.scale = fmax(spread.scale, spread.center - stats->sample[first / 2]);
    spread.scale = spread.scale > 0 ? spread.scale : stats->max - stats->min;
    return spread;
}

/* The sample's values at about 1% from either end, and never the very last. */
static void find_tails(const BpnValueStats *stats, double *low, double *high)
{
    int32_t tail = 1 + stats->sample_count / 100;

    *low = stats->sample[tail];
    *high = stats->sample[stats->sample_count - 1 - tail];
}

BpnSpread bpn_guarded_spread(const BpnValueStats *stats)
{
    BpnSpread plain = {stats->mean, stats->deviation};
    BpnSpread clipped = {0};
    double low;
    double high;

    if (stats->sample_count < 10)
        return plain;
    find_tails(stats, &low, &high);
    for (int32_t i = 0; i < stats->sample_count; i++)
        clipped.center += (fmin(fmax(stats->sample[i], low), high) - low) / stats->sample_count;
    clipped.center += low;
    for (int32_t i = 0; i < stats->sample_count; i++)
        clipped.scale =
            hypot(clipped.scale, fmin(fmax(stats->sample[i], low), high) - clipped.center);
    clipped.scale /= sqrt(stats->sample_count);
    /* An element that is nearly always the same has nothing but its outliers to go by. */
    return clipped.scale > 0 && plain.scale > SWOLLEN * clipped.scale ? clipped : plain;
}
