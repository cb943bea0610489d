/* Metrics as the JSON that summaries, bpn_evaluate and the report share. */
#ifndef BPN_METRICS_JSON_H
#define BPN_METRICS_JSON_H

#include "pg/json.h"

/* The name of each of a regression's outputs: its column, with a subscript for an array. */
char **bpn_output_names(const BpnModel *model);

/* NULL metrics are null. */
void bpn_add_metrics(BpnJson *json, const char *key, const BpnMetrics *metrics,
                     const BpnModel *model);

#endif
