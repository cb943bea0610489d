/* The processors and memory that this process may use. */
#ifndef BPN_HOST_H
#define BPN_HOST_H

#include "engine/engine.h"

int bpn_cpu_count(void);
void bpn_describe_host(BpnDeviceInfo *info);

#endif
