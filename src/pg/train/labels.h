/* After the scan: which categories a model keeps, what its classes are, and how they weigh. */
#ifndef BPN_LABELS_H
#define BPN_LABELS_H

#include "pg/train/roles.h"

/* Settles the labels of a new model's features and target, and with them its task. */
void bpn_choose_labels(BpnScan *scan, const BpnGivenOptions *options);

/* After training: forgets those that got neither an input nor statistics. */
void bpn_drop_unused_labels(BpnModel *model);

/* Whether text is left out, as categories, for having a new value in nearly every row. */
bool bpn_differs_in_every_row(const BpnScanColumn *column, const BpnScan *scan);

/* These need the classes. `otherwise` is a warm start's, which holds unless the option says; else
 * NULL or -1. */
double *bpn_class_weights(const BpnScanColumn *target, const BpnGivenOptions *options,
                          double *otherwise);
int bpn_positive_class(const BpnScanColumn *target, const BpnGivenOptions *options, int otherwise);

/* A warm start's threshold holds unless the option says, or the positive class is now the other. */
BpnGoal bpn_threshold_goal(const BpnScanColumn *target, const BpnGivenOptions *options,
                           int positive, const BpnModel *warm_start);

#endif
