/* The calls that a batch node serves, grouped so that a model runs once on each set of features. */
#ifndef BPN_GROUPS_H
#define BPN_GROUPS_H

#include "pg/batch/ring.h"
#include "pg/predict/call_site.h"

/* The row that a node's expressions are being evaluated for. */
typedef struct BpnCurrentRow {
    ExprContext *context; /* its scan tuple is the row */
    int block;            /* -1 if it was not read ahead */
    int row;
    int64 serial; /* another for each row */
    BpnRingUsage usage;
} BpnCurrentRow;

/* The calls with the same model, layer and features. */
typedef struct BpnCallGroup {
    BpnBatchedCall call; /* what their functions are given in place of those */
    BpnCurrentRow *current;
    bool tentative;

    List *identity; /* the expressions of the model, the layer and the features */
    Oid row_type;   /* if the features are a row's columns */
    List *guards;   /* the model runs if any of them holds, or if there are none */
    ExprState *model;
    ExprState *layer_argument;
    FunctionCallInfo fcinfo; /* has room for the model and a layer */

    BpnFeatures *features;
    int argument_count;
    struct BpnArgument *arguments;
    NullableDatum *values;
    int last_column; /* of the input, that an argument is read straight from */

    BpnLoadedModel *loaded;
    int layer;
    int64 counted; /* the serial of the last row that the backend predicted */

    /* While the node reads ahead. */
    BpnRing *ring;
    bool borrows_ring; /* from a group whose model is written otherwise, but is the same */
    bool wanted;       /* by the row that is being read */
    const double *raw;
} BpnCallGroup;

/* Returns the groups. `calls` gets an expression for each call, to evaluate in its place. */
List *bpn_group_calls(CustomScanState *node, BpnCurrentRow *current, List **calls);

/* The next four work on the scan tuple of the current row's context, which is an input row. */
bool bpn_group_is_wanted(const BpnCallGroup *group);
/* Sets `loaded` and `layer`. */
void bpn_open_group(BpnCallGroup *group);
/* The raw row, or NULL if it has none. It follows bpn_open_group. */
const double *bpn_read_group(BpnCallGroup *group);
/* Opens the group, and gives it a ring in `context` with room for `bytes` in a block. */
void bpn_start_ring(BpnCallGroup *group, List *groups, Size bytes, int most_rows,
                    MemoryContext context);

#endif
