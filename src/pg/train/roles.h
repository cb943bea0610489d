/* Decides, before the scan, which columns are a model's features, targets and weight. */
#ifndef BPN_ROLES_H
#define BPN_ROLES_H

#include "pg/scan/columns.h"
#include "pg/train/options.h"

typedef enum BpnTask {
    BPN_TASK_DEFAULT,
    BPN_TASK_REGRESSION,
    BPN_TASK_CLASSIFICATION
} BpnTask;

/* For a new model. `target` may be NULL. */
BpnScan *bpn_plan_training_scan(BpnQuery query, const char *target, BpnTask task,
                                const BpnGivenOptions *options);

/*
 * Checks that a warm start's target, task and ignored columns agree with its model's scan, and adds
 * the group and the time to that.
 */
void bpn_finish_warm_scan(BpnScan *scan, const char *target, BpnTask task,
                          const BpnGivenOptions *options);

/* For the categorical features that have none yet. */
void bpn_create_feature_dictionaries(BpnScan *scan);

/* `kind` says what the target is instead. */
__attribute__((noreturn)) void bpn_refuse_numeric_target(const char *name, const char *kind);

/* The columns that an option lists, as a flag for each attribute. */
bool *bpn_listed_columns(const BpnQuery *query, const BpnGivenOptions *options, BpnOption option);

/* For bpn_train, where group_column and time_column are there to choose the held-out rows. */
void bpn_require_held_out_rows(BpnGivenOptions *options);

#endif
