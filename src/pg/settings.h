/* The bpn.* settings, which docs/operations.md describes. */
#ifndef BPN_SETTINGS_H
#define BPN_SETTINGS_H

#include "pg/bpn.h"

extern int bpn_device;
extern int bpn_progress_interval;
extern bool bpn_enable_batch;
extern bool bpn_enable_fused;
extern int bpn_model_cache_size;
extern int bpn_idle_timeout;

BpnSettings bpn_current_settings(void);

void bpn_define_settings(void);

#endif
