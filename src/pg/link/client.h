/* The backend's end of a job. An error or a cancel closes the connection, which ends the job. */
#ifndef BPN_CLIENT_H
#define BPN_CLIENT_H

#include "pg/bpn.h"

#include "protocol/channel.h"

typedef struct BpnConnection BpnConnection;

void bpn_init_client(void);

/* Starts a job, and the worker if need be. */
BpnConnection *bpn_connect(BpnJobKind kind, const char *model, BpnSettings settings);

void bpn_send_request(BpnConnection *connection, BpnDescribe *describe, void *request,
                      const int *files, int file_count);

/* For a short message that the job can do without. It is dropped if unfit or if it must wait. */
void bpn_offer(BpnConnection *connection, BpnMessageType type, BpnDescribe *describe,
               void *structure, const int *files, int file_count);

/* Waits for the result, with a NOTICE for each report of progress. */
void bpn_receive_result(BpnConnection *connection, BpnDescribe *describe, void *result);
/* The same, and then closes the connection. */
void bpn_await_result(BpnConnection *connection, BpnDescribe *describe, void *result);

/* Returns false if the worker does not answer in time. Without a worker, `list` is left alone. */
bool bpn_ask_for_jobs(BpnJobList *list, BpnSettings settings, int patience_ms);

/*
 * For a job that the backend can do without. These return the worker's failures instead of raising
 * them, and give up with BPN_ERR_SYSTEM after `patience_ms`. Such a connection is the caller's to
 * close, after an error too.
 */
BpnConnection *bpn_try_connect(BpnJobKind kind, const char *model, BpnSettings settings,
                               int patience_ms, BpnError *error);
bool bpn_try_send(BpnConnection *connection, BpnMessageType type, BpnDescribe *describe,
                  void *structure, const int *files, int file_count, int patience_ms,
                  BpnError *error);
bool bpn_try_receive(BpnConnection *connection, BpnMessageType type, BpnDescribe *describe,
                     void *structure, int patience_ms, BpnError *error);
void bpn_disconnect(BpnConnection *connection);

const char *bpn_phase_name(BpnPhase phase);
const char *bpn_device_name(BpnDevice device);

#endif
