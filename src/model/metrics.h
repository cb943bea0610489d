/* Metrics over a stream of predictions, defined as scikit-learn defines them. */
#ifndef BPN_METRICS_H
#define BPN_METRICS_H

#include "model/ranking.h"

typedef struct BpnTargetMetrics {
    double mse;
    double rmse;
    double mae;
    double r2;
    double deviance;
} BpnTargetMetrics;

/* A metric that is undefined is NaN. */
typedef struct BpnMetrics {
    int64_t rows;

    int32_t target_count; /* 0 for a classifier */
    BpnTargetMetrics *targets;
    BpnTargetMetrics mean;

    double accuracy;
    double log_loss;
    double macro_f1;
    double roc_auc;
    double pr_auc;
    double precision;
    double recall;

    struct BpnMetrics *weighted; /* the same with the rows' weights applied, or NULL */
} BpnMetrics;

typedef struct BpnTally BpnTally;

/* Tweedie's, for a power from 1 to 2. The mean is positive. */
double bpn_deviance(double power, double actual, double mean);

/*
 * Both return NULL if memory runs out. The rows' weights are read only if it is `weighted`. With a
 * `power` of 0 there is no deviance.
 */
BpnTally *bpn_tally_regression(BpnArena *arena, int32_t targets, double power, bool weighted);
/*
 * `labels` counts the model's classes and those that only the rows have. With a `positive` class
 * (else -1), the score of each of at most `rows` rows is kept for ranking.
 */
BpnTally *bpn_tally_classes(BpnArena *arena, int32_t classes, int32_t labels, int32_t positive,
                            int64_t rows, bool weighted);

void bpn_count_values(BpnTally *tally, const double *actual, const double *predicted,
                      double weight);
/* `probabilities` is NULL for a model that has none. */
void bpn_count_class(BpnTally *tally, int32_t actual, int32_t predicted,
                     const double *probabilities, double weight);

/* The result points into the tally. */
BpnMetrics bpn_finish_tally(BpnTally *tally);
/* Of a tally that is finished. */
const BpnRanking *bpn_tally_ranking(const BpnTally *tally);

/* What it would cost to be this wrong: deviance, else mean squared error, else log loss, else the
 * error rate. */
double bpn_metrics_loss(const BpnMetrics *metrics);

/* The metrics that a model was trained to do well by. */
static inline const BpnMetrics *bpn_weighted_or_plain(const BpnMetrics *metrics)
{
    return metrics->weighted ? metrics->weighted : metrics;
}

void bpn_code_metrics(BpnCodec *codec, BpnMetrics *metrics);

#endif
