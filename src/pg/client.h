/* The backend's end of a job. An error or a cancel closes the connection, which ends the job. */
#ifndef BPN_CLIENT_H
#define BPN_CLIENT_H

#include "pg/bpn.h"

#include "protocol/channel.h"

typedef struct BpnConnection BpnConnection;

void bpn_init_client(void);

/*
 * Starts a job, and the worker if need be. Only a list of jobs does without a worker: then the
 * result is NULL.
 */
BpnConnection *bpn_connect(BpnJobKind kind, const char *model, BpnSettings settings);

void bpn_send_request(BpnConnection *connection, BpnDescribe *describe, void *request,
                      const int *files, int file_count);

/* Waits for the result, with a NOTICE for each report of progress, and closes the connection. */
void bpn_await_result(BpnConnection *connection, BpnDescribe *describe, void *result);

const char *bpn_phase_name(BpnPhase phase);
const char *bpn_device_name(BpnDevice device);

#endif
