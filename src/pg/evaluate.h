/* Scores a query's rows in the worker. */
#ifndef BPN_EVALUATE_H
#define BPN_EVALUATE_H

#include "pg/cache.h"

typedef struct BpnEvaluated {
    BpnEvaluateResult result;
    char **labels; /* a classifier's classes, then those that only the rows have; UTF-8 */
} BpnEvaluated;

/* Needs SPI, whose memory holds the result. */
BpnEvaluated bpn_evaluate_query(const char *name, const BpnModel *model, const char *sql,
                                BpnEvaluation wanted);

/* The positions of the values, from the largest to the smallest. */
int *bpn_rank_downwards(const double *values, int count);

#endif
