/* A sketch of a model's training rows, and how far other rows have drifted from it. */
#ifndef BPN_PROFILE_H
#define BPN_PROFILE_H

#include "model/model.h"

#define BPN_MOST_EDGES 32
#define BPN_MOST_BINS (BPN_MOST_EDGES + 2)

/*
 * How one value was distributed. Each edge has a bin: for a category its label's rows, and for a
 * number those up to it. Then come a bin for all other values, and one for missing ones. Whatever
 * is not known is NaN.
 */
typedef struct BpnSketch {
    int32_t position; /* in the raw row, or among a prediction's scores */
    int32_t labels;   /* of a category, and else -1 */
    int64_t rows;     /* that the bins were counted from; 0 if they are not known */
    double unseen;    /* the share of new rows that is likely to have no label */
    double low;
    double high;
    int32_t edge_count;
    double *edges; /* rising */
    float *shares; /* of each bin */
} BpnSketch;

typedef struct BpnProfile {
    int32_t count;
    int32_t feature_count; /* those of features come first, and those of the prediction follow */
    BpnSketch *sketches;
} BpnProfile;

/* Of an array, or of a prediction of many values, at most this many are sketched. */
#define BPN_MOST_SKETCHED 64

/* A prediction is sketched up to this many times over, from different rows. */
#define BPN_PREDICTION_VIEWS 3

static inline int32_t bpn_sketched_count(int32_t length)
{
    return BPN_MIN(length, BPN_MOST_SKETCHED);
}

static inline int32_t bpn_sketched_element(int32_t length, int32_t number)
{
    return (int32_t)((2 * (int64_t)number + 1) * length /
                     (2 * (int64_t)bpn_sketched_count(length)));
}

/*
 * Sets the bins of a sketch whose `labels` are set, from a sorted sample of the values that are
 * present. Returns false if memory runs out.
 */
bool bpn_draw_sketch(BpnSketch *sketch, const double *sample, int32_t count, double missing,
                     BpnArena *arena);

/* A prediction is sketched by its values, by one of two classes' scores, or as a category. */
int32_t bpn_prediction_sketches(const BpnHead *head);
BpnSketch bpn_blank_prediction_sketch(const BpnHead *head, int32_t number);
double bpn_sketched_score(const BpnSketch *sketch, const double *scores, int32_t predicted);

/* For a model that has no profile, the little that its encoder shows. False if memory runs out. */
bool bpn_infer_profile(const BpnModel *model, BpnArena *arena, BpnProfile *profile);

/* New rows' values, as a sketch sorts them. */
typedef struct BpnBinCounts {
    int64_t bins[BPN_MOST_BINS];
    int64_t unseen;
    int64_t out_of_range;
} BpnBinCounts;

void bpn_count_in_bins(const BpnSketch *sketch, double value, BpnBinCounts *counts);

/* Whatever the sketch cannot tell is NaN. */
typedef struct BpnDrift {
    double psi; /* the population stability index */
    double missing;
    double unseen;
    double out_of_range;
    bool drifted;
} BpnDrift;

BpnDrift bpn_measure_drift(const BpnSketch *sketch, const BpnBinCounts *counts);

static inline bool bpn_drifted_further(BpnDrift a, BpnDrift b)
{
    return a.drifted != b.drifted ? a.drifted : !(a.psi <= b.psi);
}

/* Whether so many of `rows` rows without a label are more than the training rows let one expect. */
bool bpn_too_many_unseen(const BpnSketch *sketch, double unseen, double rows);

/* Checks that the profile is one for the predictor. */
void bpn_code_profile(BpnCodec *codec, BpnProfile *profile, const BpnPredictor *predictor);

#endif
