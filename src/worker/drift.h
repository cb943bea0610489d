/* Sketches a new model's training rows, and measures later rows against the sketches. */
#ifndef BPN_WORKER_DRIFT_H
#define BPN_WORKER_DRIFT_H

#include "worker/prediction_sample.h"
#include "worker/scorer.h"
#include "worker/vocabulary.h"

/* `statistics` is NULL unless the predictor has some that were counted from these rows. */
bool bpn_profile_rows(const BpnRows *rows, const BpnSurvey *survey, const BpnStatistics *statistics,
                      const BpnVocabulary *vocabulary, const BpnChosenDevice *device,
                      const BpnPredictor *predictor, const BpnPredictionSample *held_out,
                      BpnProfile *profile);

/* Sets result->drifts, from all the rows of a cursor that has not moved yet. */
bool bpn_find_drift(BpnScorer *scorer, BpnCursor *cursor, const BpnProfile *profile,
                    BpnEvaluateResult *result);

#endif
