/* An even sample of a model's predictions, from which the profile's sketches of them are drawn. */
#ifndef BPN_PREDICTION_SAMPLE_H
#define BPN_PREDICTION_SAMPLE_H

#include "model/profile.h"
#include "worker/job.h"

#define BPN_SAMPLED_PREDICTIONS 2048

typedef struct BpnPredictionSample {
    const BpnHead *head;
    int64_t rows; /* that will be offered */
    int64_t owed;
    int32_t count;
    double *values; /* [sketch][BPN_SAMPLED_PREDICTIONS] */
} BpnPredictionSample;

bool bpn_start_prediction_sample(BpnJob *job, const BpnHead *head, int64_t rows,
                                 BpnPredictionSample *sample);
void bpn_offer_prediction(BpnPredictionSample *sample, const double *scores, int32_t predicted);
/* Adds bpn_prediction_sketches to the profile, unless the sample is empty. */
bool bpn_sketch_predictions(BpnJob *job, const BpnPredictionSample *sample, BpnProfile *profile);

#endif
