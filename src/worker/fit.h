/* Fits the encoder, and the scale of the targets, to the training rows. */
#ifndef BPN_FIT_H
#define BPN_FIT_H

#include "worker/survey.h"

bool bpn_fit_encoder(const BpnRows *rows, const BpnSurvey *survey, BpnEncoding encoding,
                     BpnEncoder *encoder);

/* Targets are standardised if `scaled`, else left as they are. */
bool bpn_fit_targets(const BpnRows *rows, const BpnSurvey *survey, bool scaled,
                     BpnPredictor *predictor);

#endif
