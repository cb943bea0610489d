/* Keeps running sums for each metric. Only ROC AUC and PR AUC need a number for every row. */
#define BPN_DOUBLE /* for loss.h */
#include "model/metrics.h"

#include <float.h>
#include <math.h>

#include "model/loss.h"

typedef struct TargetSums {
    double squared_error;
    double absolute_error;
    double mean; /* of the actual values, with their spread, by Welford's method */
    double spread;
    double deviance;
    double exposed; /* the weight of the rows that have a deviance */
} TargetSums;

typedef struct ClassSums {
    double actual;
    double predicted;
    double right;
} ClassSums;

/* Of rows that count as their weights, which may all be 1. */
typedef struct Sums {
    BpnMetrics metrics;
    double weight;
    double power;
    TargetSums *targets;
    ClassSums *classes;
    double log_loss;
} Sums;

struct BpnTally {
    int32_t classes;
    int32_t labels;
    int32_t positive;
    BpnRanking ranking;
    int count;
    Sums sums[2]; /* plain, and then weighted */
};

static BpnTally *create_tally(BpnArena *arena, int32_t targets, int32_t labels, bool weighted)
{
    BpnTally *tally = BPN_NEW(arena, BpnTally, 1);

    if (!tally)
        return NULL;
    tally->labels = labels;
    tally->count = 1 + weighted;
    for (Sums *sums = tally->sums; sums < tally->sums + tally->count; sums++) {
        sums->metrics.target_count = targets;
        sums->metrics.targets = BPN_NEW(arena, BpnTargetMetrics, targets);
        sums->targets = BPN_NEW(arena, TargetSums, targets);
        sums->classes = BPN_NEW(arena, ClassSums, labels);
        if (!sums->metrics.targets || !sums->targets || !sums->classes)
            return NULL;
    }
    return tally;
}

BpnTally *bpn_tally_regression(BpnArena *arena, int32_t targets, double power, bool weighted)
{
    BpnTally *tally = create_tally(arena, targets, 0, weighted);

    for (int s = 0; tally && s < tally->count; s++)
        tally->sums[s].power = power;
    return tally;
}

BpnTally *bpn_tally_classes(BpnArena *arena, int32_t classes, int32_t labels, int32_t positive,
                            int64_t rows, bool weighted)
{
    BpnTally *tally = create_tally(arena, 0, labels, weighted);

    if (!tally || !bpn_start_ranking(&tally->ranking, positive >= 0 ? rows : 0, weighted, arena))
        return NULL;
    tally->classes = classes;
    tally->positive = positive;
    return tally;
}

double bpn_deviance(double power, double actual, double mean)
{
    double gradient;

    return 2 * bpn_half_deviance(power, log(mean), actual, &gradient);
}

static void add_values(Sums *sums, const double *actual, const double *predicted, double weight)
{
    sums->metrics.rows++;
    sums->weight += weight;
    for (int32_t t = 0; t < sums->metrics.target_count && weight > 0; t++) {
        TargetSums *target = &sums->targets[t];
        double error = predicted[t] - actual[t];
        double from_mean = actual[t] - target->mean;

        target->squared_error += weight * error * error;
        target->absolute_error += weight * fabs(error);
        target->mean += from_mean / (sums->weight / weight);
        target->spread += weight * from_mean * (actual[t] - target->mean);
        /* Only a row without exposure is predicted as 0, and it could have no other outcome. */
        if (sums->power > 0 && predicted[t] > 0) {
            target->deviance += weight * bpn_deviance(sums->power, actual[t], predicted[t]);
            target->exposed += weight;
        }
    }
}

void bpn_count_values(BpnTally *tally, const double *actual, const double *predicted, double weight)
{
    for (int s = 0; s < tally->count; s++)
        add_values(&tally->sums[s], actual, predicted, s ? weight : 1);
}

static void add_class(Sums *sums, int32_t actual, int32_t predicted, double log_loss, double weight)
{
    sums->metrics.rows++;
    sums->weight += weight;
    sums->classes[actual].actual += weight;
    sums->classes[predicted].predicted += weight;
    sums->classes[actual].right += actual == predicted ? weight : 0;
    sums->log_loss += weight * log_loss;
}

void bpn_count_class(BpnTally *tally, int32_t actual, int32_t predicted,
                     const double *probabilities, double weight)
{
    double log_loss = NAN;

    if (probabilities) {
        double probability = actual < tally->classes ? probabilities[actual] : 0;

        log_loss = -log(fmin(fmax(probability, DBL_EPSILON), 1 - DBL_EPSILON));
    }
    if (probabilities && tally->positive >= 0)
        bpn_rank_row(&tally->ranking, actual == tally->positive, probabilities[tally->positive],
                     weight);
    for (int s = 0; s < tally->count; s++)
        add_class(&tally->sums[s], actual, predicted, log_loss, s ? weight : 1);
}

static double ratio(double part, double whole)
{
    return whole > 0 ? part / whole : NAN;
}

static void finish_regression(Sums *sums)
{
    BpnMetrics *metrics = &sums->metrics;

    metrics->mean = (BpnTargetMetrics){0};
    for (int32_t t = 0; t < metrics->target_count; t++) {
        const TargetSums *errors = &sums->targets[t];
        BpnTargetMetrics *target = &metrics->targets[t];

        target->mse = ratio(errors->squared_error, sums->weight);
        target->rmse = sqrt(target->mse);
        target->mae = ratio(errors->absolute_error, sums->weight);
        target->r2 = 1 - ratio(errors->squared_error, errors->spread);
        target->deviance = ratio(errors->deviance, errors->exposed);
        metrics->mean.deviance += target->deviance / metrics->target_count;
        metrics->mean.mse += target->mse / metrics->target_count;
        metrics->mean.rmse += target->rmse / metrics->target_count;
        metrics->mean.mae += target->mae / metrics->target_count;
        metrics->mean.r2 += target->r2 / metrics->target_count;
    }
}

static void finish_classes(const BpnTally *tally, Sums *sums)
{
    BpnMetrics *metrics = &sums->metrics;
    double right = 0;
    double f1_sum = 0;
    double labels_met = 0;

    for (int32_t c = 0; c < tally->labels; c++) {
        const ClassSums *class = &sums->classes[c];

        /* A class whose rows all weigh 0 counts too, with an F1 of 0. */
        labels_met += tally->sums->classes[c].actual + tally->sums->classes[c].predicted > 0;
        right += class->right;
        if (class->right > 0)
            f1_sum += 2 * class->right / (class->actual + class->predicted);
    }
    metrics->accuracy = ratio(right, sums->weight);
    metrics->log_loss = ratio(sums->log_loss, sums->weight);
    metrics->macro_f1 = ratio(f1_sum, labels_met);
    metrics->roc_auc = metrics->pr_auc = metrics->precision = metrics->recall = NAN;
    if (tally->positive >= 0) {
        const ClassSums *class = &sums->classes[tally->positive];

        metrics->precision = ratio(class->right, class->predicted);
        metrics->recall = ratio(class->right, class->actual);
        bpn_find_areas(&tally->ranking, sums != tally->sums, &metrics->roc_auc, &metrics->pr_auc);
    }
}

BpnMetrics bpn_finish_tally(BpnTally *tally)
{
    if (tally->ranking.capacity > 0)
        bpn_sort_ranking(&tally->ranking);
    for (Sums *sums = tally->sums; sums < tally->sums + tally->count; sums++)
        if (sums->metrics.target_count > 0)
            finish_regression(sums);
        else
            finish_classes(tally, sums);
    tally->sums->metrics.weighted = tally->count > 1 ? &tally->sums[1].metrics : NULL;
    return tally->sums->metrics;
}

const BpnRanking *bpn_tally_ranking(const BpnTally *tally)
{
    return &tally->ranking;
}

double bpn_metrics_loss(const BpnMetrics *metrics)
{
    if (metrics->target_count > 0)
        return isnan(metrics->mean.deviance) ? metrics->mean.mse : metrics->mean.deviance;
    return isnan(metrics->log_loss) ? 1 - metrics->accuracy : metrics->log_loss;
}

static void code_target(BpnCodec *codec, void *structure)
{
    BpnTargetMetrics *target = structure;

    target->mse = bpn_code_double(codec, target->mse);
    target->rmse = bpn_code_double(codec, target->rmse);
    target->mae = bpn_code_double(codec, target->mae);
    target->r2 = bpn_code_double(codec, target->r2);
    target->deviance = bpn_code_double(codec, target->deviance);
}

static void code_figures(BpnCodec *codec, void *structure)
{
    BpnMetrics *metrics = structure;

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

void bpn_code_metrics(BpnCodec *codec, BpnMetrics *metrics)
{
    code_figures(codec, metrics);
    if (bpn_code_bool(codec, metrics->weighted != NULL))
        metrics->weighted =
            bpn_code_array(codec, metrics->weighted, 1, sizeof(BpnMetrics), code_figures);
}
