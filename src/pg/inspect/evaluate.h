/* Scores a query's rows in the worker. */
#ifndef BPN_EVALUATE_H
#define BPN_EVALUATE_H

#include "pg/link/client.h"
#include "pg/scan/scan.h"
#include "pg/store/cache.h"

/* The rows of one scan, about which the worker may be asked several things. Needs SPI. */
typedef struct BpnEvaluator {
    const char *name;
    const BpnModel *model;
    BpnScan *scan;
    char **labels; /* a classifier's classes, then those that only the rows have; UTF-8 */
    BpnConnection *connection; /* made before the scan, so that CUDA starts meanwhile */
} BpnEvaluator;

/* For a model's features and targets, and for weights if the query has the column, which may be
 * NULL. */
BpnScan *bpn_plan_evaluation(BpnQuery query, const BpnModel *model, const char *weight_column);
/* Of such a scan once it has run. */
BpnEvaluator bpn_evaluator_of(const char *name, const BpnModel *model, BpnScan *scan);

/* Does both, and says what is amiss with the rows. `weighted` takes the model's own weight_column.
 */
BpnEvaluator bpn_start_evaluator(const char *name, const BpnModel *model, const char *sql,
                                 bool weighted);
BpnEvaluateResult bpn_ask_evaluator(BpnEvaluator *evaluator, BpnEvaluation wanted);
void bpn_end_evaluator(BpnEvaluator *evaluator);

typedef struct BpnEvaluated {
    BpnEvaluateResult result;
    char **labels;
} BpnEvaluated;

/* For one question. Needs SPI, whose memory holds the result. */
BpnEvaluated bpn_evaluate_query(const char *name, const BpnModel *model, const char *sql,
                                BpnEvaluation wanted);

#endif
