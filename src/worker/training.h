/* The state of a training job, as train.c prepares it for search.c or thorough.c. */
#ifndef BPN_TRAINING_H
#define BPN_TRAINING_H

#include "worker/feed.h"
#include "worker/prediction_sample.h"
#include "worker/view.h"
#include "worker/vocabulary.h"

/* One way to train the model's networks. */
typedef struct BpnCandidate {
    BpnOptions options; /* resolved */
    BpnRecipe recipe;
    BpnView view;
    BpnNetwork network; /* as the model would store it */
    int32_t token_units;

    /* Options that were given mean exactly what the manual says, so these are only for "auto". */
    bool anneals_in_time;
    bool dropout_fades;
} BpnCandidate;

typedef struct BpnTraining {
    BpnJob *job;
    BpnTrainRequest request;
    BpnTrainResult result;
    BpnTrainingRows rows;
    BpnRows validation_rows;
    /* With time_column: the training on the earlier rows, whose choices this one repeats. */
    const struct BpnTraining *rehearsal;
    bool finds_own_length; /* by rows held out at random, since the rehearsal could not */
    BpnVocabulary vocabulary;
    bool *droppable_tokens;
    BpnSurvey survey;
    BpnStatistics statistics;
    BpnPredictor base; /* what all candidates share: everything but the network and its weights */

    int candidate_count;
    BpnCandidate *candidates;
    int ensemble; /* the networks in the model */
    BpnChosenDevice device;
    double deadline;
    double best_loss;             /* of a search so far */
    BpnPredictionSample held_out; /* empty unless its rows were drawn from the training rows */
    BpnArena kept;                /* holds the result's weights and history */
    double timed_until;
} BpnTraining;

/* The model that a candidate would make, without its weights. */
static inline BpnPredictor bpn_candidate_predictor(const BpnTraining *training,
                                                   const BpnCandidate *candidate)
{
    BpnPredictor predictor = training->base;

    predictor.network = candidate->network;
    predictor.token_units = candidate->token_units;
    predictor.member_count = training->ensemble;
    return predictor;
}

/* Puts the time since the last call down to one part of the job. */
static inline void bpn_record_timing(BpnTraining *training, BpnTiming timing)
{
    double now = bpn_now();

    training->result.timings[timing] += now - training->timed_until;
    training->timed_until = now;
}

#endif
