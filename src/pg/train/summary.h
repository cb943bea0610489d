/* The record of a training call that its model keeps. */
#ifndef BPN_SUMMARY_H
#define BPN_SUMMARY_H

#include "pg/scan/scan.h"
#include "pg/train/options.h"

typedef struct BpnTrainingRecord {
    const char *query;
    const BpnGivenOptions *options;
    const BpnScan *scan;
    const BpnTrainResult *result;
    double scan_seconds;
    double seconds;
} BpnTrainingRecord;

/* What a model's bytes hold: the summary but for what storing adds, and the profile. UTF-8. */
char *bpn_write_summary(const BpnModel *model, const BpnTrainingRecord *record);

#endif
