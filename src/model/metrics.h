/* Metrics over a stream of predictions, defined as scikit-learn defines them. */
#ifndef BPN_METRICS_H
#define BPN_METRICS_H

#include "model/codec.h"

typedef struct BpnTargetMetrics {
    double mse;
    double rmse;
    double mae;
    double r2;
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
} BpnMetrics;

typedef struct BpnTally BpnTally;

/* Both return NULL if memory runs out. */
BpnTally *bpn_tally_regression(BpnArena *arena, int32_t targets);
/*
 * `labels` counts the model's classes and those that only the rows have. With a `positive` class
 * (else -1), the score of each of at most `rows` rows is kept for ranking.
 */
BpnTally *bpn_tally_classes(BpnArena *arena, int32_t classes, int32_t labels, int32_t positive,
                            int64_t rows);

void bpn_count_values(BpnTally *tally, const double *actual, const double *predicted);
/* `probabilities` is NULL for a model that has none. */
void bpn_count_class(BpnTally *tally, int32_t actual, int32_t predicted,
                     const double *probabilities);

/* The result points into the tally. */
BpnMetrics bpn_finish_tally(BpnTally *tally);

/* What it would cost to be this wrong: mean squared error, else log loss, else the error rate. */
double bpn_metrics_loss(const BpnMetrics *metrics);

void bpn_code_metrics(BpnCodec *codec, BpnMetrics *metrics);

/* Sorts numbers, none of them NaN, upwards. */
void bpn_sort_doubles(double *values, int64_t count);

#endif
