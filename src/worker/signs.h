/* Looks in the training rows for signs of a mistake, which the backend turns into notices. */
#ifndef BPN_SIGNS_H
#define BPN_SIGNS_H

#include "worker/survey.h"

/* Sets result->signs. */
bool bpn_find_signs(const BpnRows *rows, const BpnSurvey *survey, BpnTrainResult *result);

#endif
