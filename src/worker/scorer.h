/* Predicts blocks of prepared rows on a device, and tallies the answers. */
#ifndef BPN_SCORER_H
#define BPN_SCORER_H

#include "engine/scoring.h"
#include "worker/cursor.h"
#include "worker/devices.h"

typedef struct BpnScorer {
    BpnJob *job;
    const BpnPredictor *predictor;
    const BpnScoring *scoring;
    BpnScoringSession *session;
    BpnScoringPlan plan; /* its row_capacity is the most rows that one call takes */
    BpnBagFiller filler;
    BpnArena arena; /* the filler's */
    void *network_outputs;
    double *outputs;
} BpnScorer;

/* For at most `rows` rows at a time. Whatever the result, bpn_close_scorer must follow. */
bool bpn_open_scorer(BpnJob *job, const BpnChosenDevice *device, const BpnPredictor *predictor,
                     int64_t rows, BpnScorer *scorer);
/* The same for bpn_predict_rows alone, which then gives that layer's values. */
bool bpn_open_layer_scorer(BpnJob *job, const BpnChosenDevice *device,
                           const BpnPredictor *predictor, int32_t layer, int64_t rows,
                           BpnScorer *scorer);
void bpn_close_scorer(BpnScorer *scorer);

/* Takes the weights of a predictor of the same shape. */
bool bpn_switch_predictor(BpnScorer *scorer, const BpnPredictor *predictor);

/* From prepared slots and texts to real[count][bpn_layer_width]. */
bool bpn_predict_rows(BpnScorer *scorer, BpnPreparedRows rows, void *results);

typedef struct BpnScoredRow {
    const double *targets; /* NULL if the rows have none */
    double weight;
    const double *scores; /* values, or those of the classes */
    int32_t predicted;    /* the class */
    double exposure;
} BpnScoredRow;

typedef bool BpnScoreReceiver(void *context, BpnScoredRow row);

bool bpn_score_rows(BpnScorer *scorer, BpnPreparedRows rows, BpnScoreReceiver *receiver,
                    void *context);
/* The same for all that is left of a cursor's walk. */
bool bpn_score_cursor(BpnScorer *scorer, BpnCursor *cursor, BpnScoreReceiver *receiver,
                      void *context);

/* A receiver's context that gathers metrics, and weighted ones too if the rows have weights. */
typedef struct BpnMeter {
    const BpnHead *head;
    BpnTally *tally;
} BpnMeter;

bool bpn_start_meter(const BpnRows *rows, const BpnPredictor *predictor, int32_t positive_class,
                     int64_t count, BpnArena *arena, BpnMeter *meter);
BpnScoreReceiver bpn_measure;

#endif
