/* Loads the CUDA library once, and chooses between it and the CPU engine. */
#include "worker/devices.h"

#include <dlfcn.h>
#include <limits.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <unistd.h>

#include "engine/cpu_engine.h"

/* Below either, a CPU core is done before the GPU's fixed costs are paid. */
#define SMALL_STEP_WORK 2e4
#define SMALL_JOB_WORK 1e9

static char library_path[PATH_MAX];
static pthread_once_t library_opened = PTHREAD_ONCE_INIT;
static const BpnEngine *cuda_engine;
static BpnError why_no_library;
static atomic_bool gpu_has_worked;

void bpn_set_library_folder(const char *folder)
{
    snprintf(library_path, sizeof library_path, "%s/libbpn_cuda.so", folder);
}

static void open_library(void)
{
    if (access(library_path, F_OK) != 0) {
        bpn_set_error(&why_no_library, BPN_ERR_NO_DEVICE,
                      "Build and install bpn where nvcc is on the PATH, or use the device \"cpu\".",
                      "this installation of bpn was built without CUDA");
        return;
    }
    void *library = dlopen(library_path, RTLD_NOW | RTLD_LOCAL);

    if (!library) {
        bpn_set_error(&why_no_library, BPN_ERR_NO_DEVICE,
                      "Install the CUDA libraries, or use the device \"cpu\".",
                      "could not load the CUDA engine: %s", dlerror());
        return;
    }

    BpnEngineOfBuild *engine_of_build = (BpnEngineOfBuild *)dlsym(library, BPN_ENGINE_SYMBOL);

    cuda_engine = engine_of_build ? engine_of_build(bpn_build_id) : NULL;
    if (!cuda_engine)
        bpn_set_error(&why_no_library, BPN_ERR_NO_DEVICE, "Install bpn again.",
                      "libbpn_cuda.so belongs to another build of bpn");
}

static int count_gpus(BpnError *error)
{
    pthread_once(&library_opened, open_library);
    if (cuda_engine)
        return cuda_engine->count_devices(error);
    *error = why_no_library;
    return 0;
}

static bool start_gpu(int gpu, BpnError *error)
{
    int count = count_gpus(error);

    if (count > 0 && gpu >= count)
        return BPN_FAIL(error, BPN_ERR_NO_DEVICE, "See bpn_devices(). GPUs count from 0.",
                        "bpn.gpu is %d, but the number of GPUs is %d", gpu, count);
    if (count == 0 || !cuda_engine->warm_up(gpu, error))
        return false;
    atomic_store(&gpu_has_worked, true);
    return true;
}

/*
 * Whether "auto" takes the CPU after start_gpu has failed. A driver that does not start gives all
 * kinds of errors, some of which would later mean a fault. A full GPU may have room next time, and
 * the device must not depend on that.
 */
static bool is_without_gpu(const BpnError *error)
{
    static atomic_bool logged;

    if (error->code == BPN_ERR_NO_DEVICE)
        return true;
    if (error->code == BPN_ERR_MEMORY || atomic_load(&gpu_has_worked))
        return false;
    if (!atomic_exchange(&logged, true))
        fprintf(stderr, "using the CPU, since the GPU did not start: %s\n", error->message);
    return true;
}

void bpn_warm_up_gpu(const BpnSettings *settings)
{
    BpnError ignored;

    if (settings->device != BPN_DEVICE_CPU)
        start_gpu(settings->gpu, &ignored);
}

/* By default, as much as leaves room for every job that may run beside it. */
static int64_t gpu_memory_limit(const BpnSettings *settings)
{
    BpnDeviceInfo info;

    if (settings->gpu_memory_limit > 0)
        return settings->gpu_memory_limit;
    cuda_engine->describe_device(settings->gpu, &info);
    return info.memory_total / 8 * 7 / settings->max_jobs;
}

bool bpn_choose_device(BpnJob *job, double step_work, double total_work, BpnChosenDevice *chosen)
{
    const BpnSettings *settings = &job->hello.settings;
    BpnDevice wanted = settings->device;
    bool small = step_work < SMALL_STEP_WORK || total_work < SMALL_JOB_WORK;

    *chosen = (BpnChosenDevice){BPN_DEVICE_CPU, &bpn_cpu_engine, settings->memory_limit,
                                job->memory_limit_name};
    if (wanted == BPN_DEVICE_CUDA || (wanted == BPN_DEVICE_AUTO && !small)) {
        if (start_gpu(settings->gpu, &job->error))
            *chosen = (BpnChosenDevice){BPN_DEVICE_CUDA, cuda_engine, gpu_memory_limit(settings),
                                        "bpn.gpu_memory_limit"};
        else if (wanted == BPN_DEVICE_CUDA || !is_without_gpu(&job->error))
            return false;
    }
    job->error.code = BPN_OK;
    job->progress.device = chosen->device;
    return true;
}

bool bpn_over_memory_limit(BpnJob *job, const BpnChosenDevice *device, const BpnPlan *plan)
{
    return BPN_FAIL(&job->error, BPN_ERR_LIMIT,
                    "Lower \"hidden\", \"ensemble\" or \"batch_size\", or raise the limit.",
                    "the network and one batch need %lld MB, but %s allows %lld MB",
                    (long long)bpn_divide_up(device->engine->memory_needed(plan), 1 << 20),
                    device->limit_name, (long long)(device->memory_limit >> 20));
}

bool bpn_list_devices(BpnJob *job, BpnDeviceList *list)
{
    BpnError why_none = {0};
    int gpus = count_gpus(&why_none);

    list->count = 1 + BPN_MAX(gpus, 1);
    list->rows = BPN_JOB_NEW(job, BpnDeviceRow, list->count);
    BpnDeviceInfo *info = BPN_JOB_NEW(job, BpnDeviceInfo, list->count);

    if (!list->rows || !info)
        return false;
    bpn_cpu_engine.describe_device(0, &info[0]);
    for (int gpu = 0; gpu < gpus; gpu++)
        cuda_engine->describe_device(gpu, &info[1 + gpu]);
    if (gpus == 0) {
        info[1].memory_total = info[1].memory_used = -1;
        memcpy(info[1].detail, why_none.message, sizeof info[1].detail - 1);
    }
    for (int d = 0; d < list->count; d++)
        list->rows[d] = (BpnDeviceRow){d == 0 ? BPN_DEVICE_CPU : BPN_DEVICE_CUDA,
                                       info[d].name,
                                       info[d].detail,
                                       info[d].usable,
                                       info[d].memory_total,
                                       info[d].memory_used};
    return true;
}
