/* Which engine serves a job. libbpn_cuda.so is opened only when a job may want a GPU. */
#ifndef BPN_DEVICES_H
#define BPN_DEVICES_H

#include "engine/engine.h"
#include "worker/job.h"

typedef struct BpnChosenDevice {
    BpnDevice device;
    const BpnEngine *engine;
    int64_t memory_limit;
    const char *limit_name; /* the setting behind that limit */
} BpnChosenDevice;

/* The folder of this program, where the library is looked for. */
void bpn_set_library_folder(const char *folder);

/* Starts CUDA ahead of need. A failure shows later, in bpn_choose_device. */
void bpn_warm_up_gpu(const BpnSettings *settings);

/*
 * `step_work` is the multiply-adds that can run side by side, and `total_work` those of the whole
 * job. Only they decide whether "auto" wants the GPU, so that a job's results can be repeated.
 */
bool bpn_choose_device(BpnJob *job, double step_work, double total_work, BpnChosenDevice *chosen);

/* Reports that a plan does not fit, and returns false. */
bool bpn_over_memory_limit(BpnJob *job, const BpnChosenDevice *device, const BpnPlan *plan);

bool bpn_list_devices(BpnJob *job, BpnDeviceList *list);

#endif
