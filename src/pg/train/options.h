/* Reads and checks bpn_train's options. */
#ifndef BPN_PG_OPTIONS_H
#define BPN_PG_OPTIONS_H

#include "pg/json.h"

typedef struct BpnGivenOptions {
    JsonbValue *json[BPN_OPTIONS]; /* NULL for what is absent, null or "auto" */
    int candidate_count;           /* more than one for a search */
    BpnOptions *candidates;
    bool searched[BPN_OPTIONS];
    int initial_layer_count;
    BpnInitialLayer *initial_layers;
} BpnGivenOptions;

BpnGivenOptions bpn_parse_options(Jsonb *options);

/* A text option, or NULL. */
char *bpn_text_option(const BpnGivenOptions *given, BpnOption option);

/* Takes what warm_start fixes from its model. */
void bpn_adopt_shape(BpnGivenOptions *given, const BpnPredictor *predictor);
/* Settles the output activation by the task, and the loss unless the data is to choose it. */
void bpn_settle_task(BpnGivenOptions *given, bool classifies);

#endif
