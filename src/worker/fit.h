/* Fits the encoder, and the scale of the targets, to the training rows. */
#ifndef BPN_FIT_H
#define BPN_FIT_H

#include "worker/survey.h"

/* `validation` surveys the rows of validation_query, or is NULL. */
bool bpn_fit_encoder(const BpnRows *rows, const BpnSurvey *survey, const BpnSurvey *validation,
                     BpnEncoding encoding, BpnEncoder *encoder);

/* Also makes the loss Huber's, if it is not set and a wild target would swamp the squared error. */
bool bpn_fit_targets(const BpnRows *rows, const BpnSurvey *survey, BpnEncoding encoding,
                     BpnOptions *options, BpnPredictor *predictor);

#endif
