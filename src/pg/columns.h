/* Decides what each of a query's columns is to a model, before the scan. */
#ifndef BPN_COLUMNS_H
#define BPN_COLUMNS_H

#include "pg/options.h"
#include "pg/scan.h"

typedef enum BpnTask {
    BPN_TASK_DEFAULT,
    BPN_TASK_REGRESSION,
    BPN_TASK_CLASSIFICATION
} BpnTask;

/* For a new model. `target` may be NULL. */
BpnScan *bpn_plan_training_scan(BpnQuery query, const char *target, BpnTask task,
                                const BpnGivenOptions *options);

/*
 * For a model's own columns, matched by name. `weight_column` may be NULL, and `novel_class` says
 * what becomes of a class that the model lacks.
 */
BpnScan *bpn_plan_matching_scan(BpnQuery query, const BpnModel *model, const char *weight_column,
                                BpnNovelty novel_class);

/* Checks that a warm start's target, task and ignored columns agree with its model's scan. */
void bpn_check_warm_columns(const BpnScan *scan, const char *target, BpnTask task,
                            const BpnGivenOptions *options);

/* The columns that an option lists, as a flag for each attribute. */
bool *bpn_listed_columns(const BpnQuery *query, const BpnGivenOptions *options, BpnOption option);

#endif
