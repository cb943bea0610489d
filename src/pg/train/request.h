/* The steps that bpn_train and bpn_cross_validate share, in the order in which they are taken. */
#ifndef BPN_REQUEST_H
#define BPN_REQUEST_H

#include "pg/link/client.h"
#include "pg/train/roles.h"

typedef struct BpnTrainCall {
    BpnGivenOptions options;
    const BpnModel *warm_start;
    BpnScan *scan;
    BpnScan *validation;
    BpnModel model;
    BpnTrainRequest request;
    BpnTrainResult result;
} BpnTrainCall;

/* `task` may be NULL, and so may the options and `target`. */
BpnTask bpn_parse_task(const char *task);
BpnGivenOptions bpn_options_argument(FunctionCallInfo fcinfo, int argument);
void bpn_plan_scan(BpnTrainCall *training, const char *sql, const char *target, BpnTask task);

/* Connecting before the scan lets CUDA start during it. `model` is what bpn_jobs shows. */
BpnConnection *bpn_connect_to_train(const BpnTrainCall *training, const char *model);

/* After the scan, fills in all of the model that does not come from the worker. */
void bpn_describe_model(BpnTrainCall *training);
void bpn_scan_validation_rows(BpnTrainCall *training, BpnQuery query);
void bpn_send_training(BpnTrainCall *training, BpnConnection *connection);

#endif
