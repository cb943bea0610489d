/* A member's weights before training, and the one adjustment after it. */
#ifndef BPN_WEIGHTS_H
#define BPN_WEIGHTS_H

#include "protocol/messages.h"

/* Checks that the request's initial_weights, if it has any, have the network's shape. */
bool bpn_check_initial_weights(const BpnTrainRequest *request, const BpnPredictor *predictor,
                               BpnError *error);

/*
 * Fills real[bpn_parameter_count] from the request's warm start or initial weights, or at random.
 */
void bpn_start_weights(const BpnTrainRequest *request, const BpnPredictor *predictor,
                       BpnPreset preset, int member, uint64_t seed, void *parameters);

/*
 * Ramps are flat beyond the training rows, so a trend that the network learned through them would
 * stop dead there. Each binned slot therefore has one more ramp on either side, which no training
 * row moves. This gives them the slope of the nearest third of the range, and changes no
 * prediction within it.
 */
void bpn_extend_trends(const BpnPredictor *predictor, void *parameters);

#endif
