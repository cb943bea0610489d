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
    BpnGoal goal; /* of the option threshold */
} BpnGivenOptions;

BpnGivenOptions bpn_parse_options(Jsonb *options);
/* Only checks that they are an object, and puts its keys in lower case. */
JsonbValue *bpn_fold_options(Jsonb *options);

/* Whether the value is this word, in any case. */
bool bpn_is_word(const JsonbValue *value, const char *word);
/* A number, which may come as a string. NaN if it is anything else. */
double bpn_option_number(JsonbValue *value);

/* A text option, or NULL. */
char *bpn_text_option(const BpnGivenOptions *given, BpnOption option);

/* Takes what warm_start fixes from its model. */
void bpn_adopt_shape(BpnGivenOptions *given, const BpnPredictor *predictor);
/* Sets the output activation, against which the targets are checked before the worker has them. */
void bpn_settle_output(BpnGivenOptions *given, BpnHeadKind head);

#endif
