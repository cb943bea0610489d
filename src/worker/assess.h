/* Measures a newly trained model, and the baseline, on rows that it did not learn from. */
#ifndef BPN_ASSESS_H
#define BPN_ASSESS_H

#include "worker/feed.h"
#include "worker/prediction_sample.h"

/* Refuses, before training, a threshold or quantiles that there would be no rows to settle on. */
bool bpn_check_held_out(const BpnTrainingRows *rows, const BpnTrainRequest *request);

/* Gives a predictor with quantiles their shifts. */
bool bpn_calibrate(const BpnTrainingRows *rows, const BpnChosenDevice *device,
                   BpnPredictor *predictor);

/* Sets the threshold of result->predictor, by the goal. It comes before bpn_assess. */
bool bpn_choose_threshold(const BpnTrainingRows *rows, const BpnChosenDevice *device,
                          int32_t positive_class, BpnGoal goal, BpnTrainResult *result);

/* Sets result->validation and result->baseline, and fills `sample` unless that is NULL. */
bool bpn_assess(const BpnTrainingRows *rows, const BpnSurvey *survey, const BpnChosenDevice *device,
                int32_t positive_class, BpnPredictionSample *sample, BpnTrainResult *result);

#endif
