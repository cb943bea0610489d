/*
 * The calls that a batch node answers, grouped so that a model runs once on each set of features.
 */
#ifndef BPN_BATCH_CALLS_H
#define BPN_BATCH_CALLS_H

#include "pg/batch/ring.h"
#include "pg/predict/features.h"

/* The calls with the same model and features. */
typedef struct BpnCallGroup {
    List *identity; /* the expressions of those two */
    Oid row_type;   /* if the features are a row's columns */
    List *calls;
    ExprState *model;
    FunctionCallInfo fcinfo; /* has room for the model and a class */

    BpnFeatures *features;
    int argument_count;
    struct BpnArgument *arguments;
    NullableDatum *values;
    int last_column; /* of the input, that an argument is read straight from */

    BpnLoadedModel *loaded;
    BpnRing *ring; /* while the node reads ahead */
} BpnCallGroup;

List *bpn_group_calls(CustomScanState *node);

/* Sets `loaded`, and checks each call as its function would. */
void bpn_open_group(BpnCallGroup *group, ExprContext *context);
/* Copies of open groups, with those joined whose models were written differently but are one. */
List *bpn_merge_groups(List *groups);
/* The model's name for bpn_jobs. It follows bpn_open_group. */
char *bpn_group_name(const BpnCallGroup *group);
/* The raw row for the context's scan tuple, which is the input row; NULL if it has none. */
const double *bpn_read_group(BpnCallGroup *group, ExprContext *context);
/* Fills the calls' columns. `outputs` is NULL if the raw row was. */
void bpn_answer_group(const BpnCallGroup *group, const double *outputs, TupleTableSlot *slot);

#endif
