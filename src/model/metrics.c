/* Keeps running sums for each metric. Only ROC AUC and PR AUC need a number for every row. */
#include "model/metrics.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>

#include "model/network.h"

typedef struct TargetSums {
    double squared_error;
    double absolute_error;
    double mean; /* of the actual values, with their spread, by Welford's method */
    double spread;
} TargetSums;

typedef struct ClassCounts {
    int64_t actual;
    int64_t predicted;
    int64_t right;
} ClassCounts;

struct BpnTally {
    BpnMetrics metrics;
    TargetSums *sums;

    int32_t classes;
    int32_t labels;
    int32_t positive;
    ClassCounts *counts;
    double log_loss;

    /* Positive rows' scores fill this from the front, the others' from the back. */
    double *scores;
    int64_t capacity;
    int64_t positives;
    int64_t negatives;
};

BpnTally *bpn_tally_regression(BpnArena *arena, int32_t targets)
{
    BpnTally *tally = BPN_NEW(arena, BpnTally, 1);

    if (!tally)
        return NULL;
    tally->metrics.target_count = targets;
    tally->metrics.targets = BPN_NEW(arena, BpnTargetMetrics, targets);
    tally->sums = BPN_NEW(arena, TargetSums, targets);
    return tally->metrics.targets && tally->sums ? tally : NULL;
}

BpnTally *bpn_tally_classes(BpnArena *arena, int32_t classes, int32_t labels, int32_t positive,
                            int64_t rows)
{
    BpnTally *tally = BPN_NEW(arena, BpnTally, 1);

    if (!tally)
        return NULL;
    tally->classes = classes;
    tally->labels = labels;
    tally->positive = positive;
    tally->capacity = positive >= 0 ? rows : 0;
    tally->counts = BPN_NEW(arena, ClassCounts, labels);
    tally->scores = BPN_NEW(arena, double, tally->capacity);
    return tally->counts && tally->scores ? tally : NULL;
}

void bpn_count_values(BpnTally *tally, const double *actual, const double *predicted)
{
    tally->metrics.rows++;
    for (int32_t t = 0; t < tally->metrics.target_count; t++) {
        TargetSums *sums = &tally->sums[t];
        double error = predicted[t] - actual[t];
        double from_mean = actual[t] - sums->mean;

        sums->squared_error += error * error;
        sums->absolute_error += fabs(error);
        sums->mean += from_mean / (double)tally->metrics.rows;
        sums->spread += from_mean * (actual[t] - sums->mean);
    }
}

void bpn_count_class(BpnTally *tally, int32_t actual, int32_t predicted,
                     const double *probabilities)
{
    tally->metrics.rows++;
    tally->counts[actual].actual++;
    tally->counts[predicted].predicted++;
    tally->counts[actual].right += actual == predicted;
    if (!probabilities) {
        tally->log_loss = NAN;
        return;
    }
    double probability = actual < tally->classes ? probabilities[actual] : 0;

    tally->log_loss -= log(fmin(fmax(probability, DBL_EPSILON), 1 - DBL_EPSILON));
    if (tally->positives + tally->negatives < tally->capacity) {
        int64_t place =
            actual == tally->positive ? tally->positives++ : tally->capacity - ++tally->negatives;

        tally->scores[place] = probabilities[tally->positive];
    }
}

static double ratio(double part, double whole)
{
    return whole > 0 ? part / whole : NAN;
}

static void finish_regression(BpnTally *tally)
{
    BpnMetrics *metrics = &tally->metrics;
    double rows = (double)metrics->rows;

    metrics->mean = (BpnTargetMetrics){0};
    for (int32_t t = 0; t < metrics->target_count; t++) {
        const TargetSums *sums = &tally->sums[t];
        BpnTargetMetrics *target = &metrics->targets[t];

        target->mse = ratio(sums->squared_error, rows);
        target->rmse = sqrt(target->mse);
        target->mae = ratio(sums->absolute_error, rows);
        target->r2 = 1 - ratio(sums->squared_error, sums->spread);
        metrics->mean.mse += target->mse / metrics->target_count;
        metrics->mean.rmse += target->rmse / metrics->target_count;
        metrics->mean.mae += target->mae / metrics->target_count;
        metrics->mean.r2 += target->r2 / metrics->target_count;
    }
}

static int compare_doubles(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

void bpn_sort_doubles(double *values, int64_t count)
{
    qsort(values, (size_t)count, sizeof(double), compare_doubles);
}

/* Lowers a threshold through the positives' scores. Rows of one score pass it together. */
static void finish_ranking(BpnTally *tally)
{
    double *positive = tally->scores;
    double *negative = tally->scores + tally->capacity - tally->negatives;
    int64_t positives_below = tally->positives;
    int64_t negatives_below = tally->negatives;
    double pairs_in_order = 0;
    double precision_sum = 0;

    bpn_sort_doubles(positive, tally->positives);
    bpn_sort_doubles(negative, tally->negatives);
    while (positives_below > 0) {
        double score = positive[--positives_below];
        double tied_positives = 1;
        double tied_negatives = 0;

        for (; positives_below > 0 && positive[positives_below - 1] == score; positives_below--)
            tied_positives++;
        for (; negatives_below > 0 && negative[negatives_below - 1] >= score; negatives_below--)
            tied_negatives += negative[negatives_below - 1] == score;

        double hits = (double)(tally->positives - positives_below);
        double false_alarms = (double)(tally->negatives - negatives_below);

        pairs_in_order += tied_positives * ((double)negatives_below + tied_negatives / 2);
        precision_sum += tied_positives * hits / (hits + false_alarms);
    }
    tally->metrics.roc_auc =
        ratio(pairs_in_order, (double)tally->positives * (double)tally->negatives);
    tally->metrics.pr_auc = ratio(precision_sum, (double)tally->positives);
}

static void finish_classes(BpnTally *tally)
{
    BpnMetrics *metrics = &tally->metrics;
    double right = 0;
    double f1_sum = 0;
    double labels_met = 0;

    for (int32_t c = 0; c < tally->labels; c++) {
        const ClassCounts *counts = &tally->counts[c];

        if (counts->actual + counts->predicted == 0)
            continue;
        right += (double)counts->right;
        f1_sum += 2 * (double)counts->right / (double)(counts->actual + counts->predicted);
        labels_met++;
    }
    metrics->accuracy = ratio(right, (double)metrics->rows);
    metrics->log_loss = ratio(tally->log_loss, (double)metrics->rows);
    metrics->macro_f1 = ratio(f1_sum, labels_met);
    metrics->roc_auc = metrics->pr_auc = metrics->precision = metrics->recall = NAN;
    if (tally->positive >= 0) {
        const ClassCounts *counts = &tally->counts[tally->positive];

        metrics->precision = ratio((double)counts->right, (double)counts->predicted);
        metrics->recall = ratio((double)counts->right, (double)counts->actual);
        finish_ranking(tally);
    }
}

BpnMetrics bpn_finish_tally(BpnTally *tally)
{
    if (tally->metrics.target_count > 0)
        finish_regression(tally);
    else
        finish_classes(tally);
    return tally->metrics;
}

double bpn_metrics_loss(const BpnMetrics *metrics)
{
    if (metrics->target_count > 0)
        return metrics->mean.mse;
    return isnan(metrics->log_loss) ? 1 - metrics->accuracy : metrics->log_loss;
}

static void code_target(BpnCodec *codec, void *structure)
{
    BpnTargetMetrics *target = structure;

    target->mse = bpn_code_double(codec, target->mse);
    target->rmse = bpn_code_double(codec, target->rmse);
    target->mae = bpn_code_double(codec, target->mae);
    target->r2 = bpn_code_double(codec, target->r2);
}

void bpn_code_metrics(BpnCodec *codec, BpnMetrics *metrics)
{
    metrics->rows = bpn_code_int64(codec, metrics->rows, 0, INT64_MAX);
    metrics->target_count = bpn_code_int(codec, metrics->target_count, 0, BPN_MAX_WIDTH);
    metrics->targets = bpn_code_array(codec, metrics->targets, metrics->target_count,
                                      sizeof(BpnTargetMetrics), code_target);
    code_target(codec, &metrics->mean);
    metrics->accuracy = bpn_code_double(codec, metrics->accuracy);
    metrics->log_loss = bpn_code_double(codec, metrics->log_loss);
    metrics->macro_f1 = bpn_code_double(codec, metrics->macro_f1);
    metrics->roc_auc = bpn_code_double(codec, metrics->roc_auc);
    metrics->pr_auc = bpn_code_double(codec, metrics->pr_auc);
    metrics->precision = bpn_code_double(codec, metrics->precision);
    metrics->recall = bpn_code_double(codec, metrics->recall);
}
