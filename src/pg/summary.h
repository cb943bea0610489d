/* Summaries and metrics as JSON. */
#ifndef BPN_SUMMARY_H
#define BPN_SUMMARY_H

#include "pg/options.h"
#include "pg/scan.h"

const char *bpn_task_name(bool classifies);

/* The name of each of a regression's outputs: its column, with a subscript for an array. */
char **bpn_output_names(const BpnModel *model);

/* NULL metrics are null. */
void bpn_add_metrics(BpnJson *json, const char *key, const BpnMetrics *metrics,
                     const BpnModel *model);

typedef struct BpnTrainingRecord {
    const char *query;
    const BpnGivenOptions *options;
    const BpnScan *scan;
    const BpnTrainResult *result;
    double scan_seconds;
    double seconds;
} BpnTrainingRecord;

/* What a model's bytes hold: the full summary but for its name and version, as UTF-8. */
char *bpn_write_summary(const BpnModel *model, const BpnTrainingRecord *record);

/* A model's own summary, as an object. */
JsonbValue *bpn_read_summary(const BpnModel *model);

/* The summary under a name: in full for bpn_models, or short for a function's result. */
Jsonb *bpn_stored_summary(const BpnModel *model, const char *name, int32 version, bool full);

#endif
