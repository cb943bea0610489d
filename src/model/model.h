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
    int32_t source_count; /* derived: the columns that the features come from */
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
/* The feature that has a position of the raw row. The columns have been placed. */
const BpnColumn *bpn_feature_at(const BpnModel *model, int32_t value);

static inline bool bpn_starts_source(const BpnModel *model, int32_t feature)
{
    return feature == 0 || model->features[feature - 1].source != model->features[feature].source;
}

/* The feature after this one, and after its words if it has any. */
static inline int32_t bpn_next_feature(const BpnModel *model, int32_t feature)
{
    bool has_words =
        feature + 1 < model->feature_count && bpn_holds_words(&model->features[feature + 1]);

    return feature + 1 + has_words;
}

/* Whether any column is read in a way that format 1 does not know. */
bool bpn_has_readings(const BpnModel *model);
void bpn_code_readings(BpnCodec *codec, BpnModel *model);

void bpn_code_history(BpnCodec *codec, BpnHistory *history);

#endif
