/*
 * Each class's scores are sorted apart, so a row needs no label. A sweep then lowers a threshold
 * through both lists. Rows of one score pass it together, as they do in scikit-learn.
 */
#include "model/ranking.h"

#include <math.h>
#include <stdlib.h>

bool bpn_start_ranking(BpnRanking *ranking, int64_t rows, bool weighted, BpnArena *arena)
{
    *ranking = (BpnRanking){.width = 1 + weighted, .capacity = rows};
    ranking->entries = BPN_NEW(arena, double, rows * ranking->width);
    return ranking->entries != NULL;
}

void bpn_rank_row(BpnRanking *ranking, bool positive, double score, double weight)
{
    if (ranking->positives + ranking->negatives == ranking->capacity)
        return;

    int64_t place = positive ? ranking->positives++ : ranking->capacity - ++ranking->negatives;

    ranking->entries[place * ranking->width] = score;
    if (ranking->width > 1)
        ranking->entries[place * ranking->width + 1] = weight;
}

static int compare_doubles(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

void bpn_sort_doubles(double *values, int64_t count)
{
    qsort(values, (size_t)count, sizeof(double), compare_doubles);
}

static double *negative_entries(const BpnRanking *ranking)
{
    return ranking->entries + (ranking->capacity - ranking->negatives) * ranking->width;
}

void bpn_sort_ranking(BpnRanking *ranking)
{
    size_t size = ranking->width * sizeof(double);

    qsort(ranking->entries, (size_t)ranking->positives, size, compare_doubles);
    qsort(negative_entries(ranking), (size_t)ranking->negatives, size, compare_doubles);
}

/* One class's rows that the threshold has not reached. */
typedef struct Remainder {
    const double *entries;
    int64_t count;
} Remainder;

typedef struct Sweep {
    int32_t width;
    bool weighted;
    Remainder positives;
    Remainder negatives;
    BpnCut cut;
} Sweep;

static Sweep start_sweep(const BpnRanking *ranking, bool weighted)
{
    return (Sweep){ranking->width,
                   weighted,
                   {ranking->entries, ranking->positives},
                   {negative_entries(ranking), ranking->negatives},
                   {INFINITY, 0, 0}};
}

static double top_score(const Sweep *sweep, const Remainder *rows)
{
    return rows->count > 0 ? rows->entries[(rows->count - 1) * sweep->width] : -INFINITY;
}

static double next_score(const Sweep *sweep)
{
    return fmax(top_score(sweep, &sweep->positives), top_score(sweep, &sweep->negatives));
}

static double pass_rows(const Sweep *sweep, Remainder *rows)
{
    double sum = 0;

    for (; rows->count > 0 && !(top_score(sweep, rows) < sweep->cut.threshold); rows->count--)
        sum += sweep->weighted ? rows->entries[rows->count * sweep->width - 1] : 1;
    return sum;
}

/* To the next score. Returns false if every row is flagged already. */
static bool lower_threshold(Sweep *sweep)
{
    if (sweep->positives.count + sweep->negatives.count == 0)
        return false;
    sweep->cut.threshold = next_score(sweep);
    sweep->cut.true_positives += pass_rows(sweep, &sweep->positives);
    sweep->cut.false_positives += pass_rows(sweep, &sweep->negatives);
    return true;
}

void bpn_find_areas(const BpnRanking *ranking, bool weighted, double *roc_auc, double *pr_auc)
{
    Sweep sweep = start_sweep(ranking, weighted);
    double pairs_in_order = 0;
    double precision_sum = 0;

    for (BpnCut last = sweep.cut; lower_threshold(&sweep); last = sweep.cut) {
        BpnCut cut = sweep.cut;
        double hits = cut.true_positives - last.true_positives;

        pairs_in_order +=
            (cut.false_positives - last.false_positives) * (last.true_positives + hits / 2);
        if (hits > 0)
            precision_sum += hits * cut.true_positives / (cut.true_positives + cut.false_positives);
    }

    double positives = sweep.cut.true_positives;
    double pairs = positives * sweep.cut.false_positives;

    *roc_auc = pairs > 0 ? pairs_in_order / pairs : NAN;
    *pr_auc = positives > 0 ? precision_sum / positives : NAN;
}

/* Whether the cut is to be preferred to the best of the higher ones, which may have no rows. */
static bool suits_better(BpnGoal goal, BpnCut cut, BpnCut best, double positives)
{
    if (cut.true_positives == best.true_positives)
        return false;
    switch (goal.kind) {
    case BPN_GOAL_F1:
        return bpn_cut_f1(cut, positives) > bpn_cut_f1(best, positives);
    case BPN_GOAL_PRECISION:
        return bpn_cut_precision(cut) >= goal.level;
    case BPN_GOAL_RECALL:
        return best.true_positives / positives < goal.level;
    case BPN_GOAL_NONE:
    case BPN_GOAL_THRESHOLD:
        break;
    }
    return false;
}

/* The sweep as it stood at the best cut, or at its start if none will do. */
static Sweep sweep_to_goal(const BpnRanking *ranking, BpnGoal goal)
{
    Sweep sweep = start_sweep(ranking, false);
    Sweep best = sweep;

    while (lower_threshold(&sweep))
        if (suits_better(goal, sweep.cut, best.cut, (double)ranking->positives))
            best = sweep;
    return best;
}

double bpn_meet_goal(const BpnRanking *ranking, BpnGoal goal)
{
    Sweep best = sweep_to_goal(ranking, goal);
    double below = next_score(&best);
    /* It flags the same rows as the score does, and leaves new rows room on both sides. */
    double halfway = (best.cut.threshold + below) / 2;

    if (best.cut.true_positives == 0)
        return NAN;
    return halfway > below ? halfway : best.cut.threshold;
}

double bpn_best_precision(const BpnRanking *ranking)
{
    double best = 0;

    for (Sweep sweep = start_sweep(ranking, false); lower_threshold(&sweep);)
        best = fmax(best, bpn_cut_precision(sweep.cut));
    return best;
}

static int32_t list_every_cut(const BpnRanking *ranking, BpnCut *cuts)
{
    int32_t count = 0;

    for (Sweep sweep = start_sweep(ranking, false); lower_threshold(&sweep);
         cuts[count++] = sweep.cut)
        if (count == BPN_MOST_CUTS)
            return 0;
    return count;
}

/*
 * Steps are even in the share of rows flagged plus the share of positives found, so that the few
 * rows which hold a rare class get half of them.
 */
int32_t bpn_list_cuts(const BpnRanking *ranking, BpnCut cuts[BPN_MOST_CUTS])
{
    int32_t count = list_every_cut(ranking, cuts);

    if (count > 0)
        return count;

    double positives = (double)ranking->positives;
    double rows = positives + (double)ranking->negatives;
    double best = sweep_to_goal(ranking, (BpnGoal){BPN_GOAL_F1, 0}).cut.threshold;
    double last_step = 0;

    for (Sweep sweep = start_sweep(ranking, false); lower_threshold(&sweep);) {
        BpnCut cut = sweep.cut;
        double flagged = (cut.true_positives + cut.false_positives) / rows;
        double found = positives > 0 ? cut.true_positives / positives : flagged;
        double step = floor((flagged + found) / 2 * (BPN_MOST_CUTS - 1));

        if (step > last_step || cut.threshold == best)
            cuts[count++] = cut;
        last_step = step;
    }
    return count;
}
