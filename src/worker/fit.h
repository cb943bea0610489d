/* Fits the encoder, and the scale of the targets, to the training rows. */
#ifndef BPN_FIT_H
#define BPN_FIT_H

#include "worker/survey.h"

/* `validation` surveys the rows of validation_query, or is NULL. */
bool bpn_fit_encoder(const BpnRows *rows, const BpnSurvey *survey, const BpnSurvey *validation,
                     BpnEncoding encoding, BpnEncoder *encoder);

bool bpn_has_wild_target(const BpnRows *rows, const BpnSurvey *survey, const BpnOptions *options);

/* The options have been resolved. */
bool bpn_fit_head(const BpnRows *rows, const BpnSurvey *survey, const BpnOptions *options,
                  BpnHead *head);

#endif
