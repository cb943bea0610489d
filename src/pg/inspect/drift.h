/* How far a scan's rows have drifted from a model's training rows. */
#ifndef BPN_INSPECT_DRIFT_H
#define BPN_INSPECT_DRIFT_H

#include "pg/inspect/evaluate.h"

typedef struct BpnColumnDrift {
    const char *feature; /* NULL for the prediction */
    BpnDrift drift;
} BpnColumnDrift;

/* A BpnColumnDrift for each feature that the model reads, and then the prediction's. */
List *bpn_ask_for_drift(BpnEvaluator *evaluator);

#endif
