/* Chooses the recipes of an ensemble, by how the mean of their predictions does on held-out rows.
 */
#ifndef BPN_MIX_H
#define BPN_MIX_H

#include "worker/scorer.h"
#include "worker/training.h"

typedef struct BpnMix {
    BpnTraining *training;
    int members; /* the networks that each recipe is tried with, each on its own fold's rows */
    int64_t member_rows;
    BpnPreparedRows samples[BPN_MAX_MEMBERS];
    int32_t width;                  /* of a row's residuals */
    float *residuals;               /* [recipe][member][row][width] */
    int scored[BPN_MAX_CANDIDATES]; /* each recipe's networks so far */
    BpnPredictor network;           /* the one being scored */
    BpnScorer scorer;
} BpnMix;

/* Draws the rows. Whatever the result, bpn_close_mix must follow. */
bool bpn_open_mix(BpnTraining *training, int members, BpnMix *mix);
void bpn_close_mix(BpnMix *mix);

/* Predicts a member's held-out rows with a network that a recipe has trained for it. */
bool bpn_add_to_mix(BpnMix *mix, int recipe, int member, void *parameters);

/*
 * Fills each recipe's own loss, which is infinite unless all its networks were added, and `count`
 * picks. The first pick is the best recipe. Fails only for memory or a cancel.
 */
bool bpn_pick_recipes(BpnMix *mix, double *losses, int count, int *picks);

#endif
