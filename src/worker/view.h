/*
 * What one recipe's networks see of the model's inputs: perhaps fewer bins and no statistics, each
 * input centred and gated. Their weights are then restated for the model's own inputs, so networks
 * of any recipes make one ordinary ensemble.
 */
#ifndef BPN_VIEW_H
#define BPN_VIEW_H

#include "model/shaping.h"
#include "worker/statistics.h"

typedef struct BpnView {
    BpnEncoder encoder;       /* some of the model's slots, with some of their knots */
    int32_t *sources;         /* the position of each in the model's encoder */
    BpnInput *inputs;         /* the encoder's, but naming the slots of a row for training */
    BpnInputShaping *shaping; /* NULL if it is just the model's inputs */
} BpnView;

/* Without a recipe, the view is just the model's inputs. */
bool bpn_make_view(BpnJob *job, const BpnEncoder *encoder, const BpnSurvey *survey,
                   const BpnStatistics *statistics, const BpnRecipe *recipe, BpnView *view);

/* Fills one member's `parameters` from those that a network of the view has learned, and its gates.
 */
void bpn_restate_weights(const BpnView *view, const BpnPredictor *model, const void *learned,
                         const BpnGate *gates, void *parameters);

#endif
