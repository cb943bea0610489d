/* Measures a newly trained model, and the baseline, on rows that it did not learn from. */
#ifndef BPN_ASSESS_H
#define BPN_ASSESS_H

#include "worker/feed.h"

/* Sets result->validation and result->baseline. */
bool bpn_assess(const BpnTrainingRows *rows, const BpnSurvey *survey, const BpnChosenDevice *device,
                int32_t positive_class, BpnTrainResult *result);

#endif
