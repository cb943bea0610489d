/* A whole model: its columns, its predictor and the record of its training. All of its text is
 * UTF-8. */
#ifndef BPN_MODEL_H
#define BPN_MODEL_H

#include "model/column.h"
#include "model/error.h"
#include "model/predictor.h"

typedef struct BpnEpoch {
    int32_t member; /* both count from 1 */
    int32_t epoch;
    double train_loss;
    double validation_loss; /* NaN without validation */
    double seconds;
} BpnEpoch;

typedef struct BpnHistory {
    int32_t count;
    BpnEpoch *epochs;
} BpnHistory;

typedef struct BpnModel {
    int32_t feature_count;
    BpnColumn *features;
    int32_t target_count;
    BpnColumn *targets;           /* a classifier has one, whose labels are the classes */
    int32_t positive_class;       /* -1 unless there are two */
    int32_t extra_money_decimals; /* beyond the usual two: -2 for yen, and 1 for dinars */
    BpnPredictor predictor;
    BpnHistory history;
    char *summary; /* a JSON object */
} BpnModel;

/* Derives the columns' places. Returns whether the columns and the predictor fit each other. */
bool bpn_place_columns(BpnModel *model);

void bpn_code_history(BpnCodec *codec, BpnHistory *history);

#endif
