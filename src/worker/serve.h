/* The jobs that take a request. Each reads it, and sends the result. */
#ifndef BPN_SERVE_H
#define BPN_SERVE_H

#include "worker/job.h"

bool bpn_serve_training(BpnJob *job);
bool bpn_serve_evaluation(BpnJob *job);
bool bpn_serve_prediction(BpnJob *job);
bool bpn_serve_forecast(BpnJob *job);

#endif
