/*
 * Finds and describes GPUs, turns CUDA's errors into ours, and moves data to and from a GPU.
 *
 * Data passes through two pinned buffers in turn, so the host works on one while the GPU copies the
 * other.
 */
#include "device.cuh"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static const size_t TRANSFER_BYTES = 2 << 20;
/* Freed memory up to this much stays with the process, so that small jobs open quickly. */
static const uint64_t RETAINED_BYTES = 256 << 20;
static const int64_t SPIN_NANOSECONDS = 200000;
static const int64_t LONGEST_NAP_NANOSECONDS = 250000;

static pthread_mutex_t idle_lock = PTHREAD_MUTEX_INITIALIZER;
static GpuHandles *idle_handles;

static bool out_of_gpu_memory(BpnError *error)
{
    return BPN_FAIL(error, BPN_ERR_MEMORY,
                    "Use a smaller network or batch, lower bpn.gpu_memory_limit so that rows "
                    "stream, or wait for other jobs on the GPU to end.",
                    "out of GPU memory");
}

static bool missing_driver(BpnError *error)
{
    int version = 0;

    if (cudaDriverGetVersion(&version) != cudaSuccess || version == 0)
        return BPN_FAIL(error, BPN_ERR_NO_DEVICE,
                        "Install the NVIDIA driver, or set the device to \"cpu\".",
                        "no NVIDIA driver is installed");
    return BPN_FAIL(error, BPN_ERR_NO_DEVICE,
                    "Upgrade the NVIDIA driver, or build bpn with an older CUDA toolkit.",
                    "the NVIDIA driver supports CUDA %d.%d, but bpn was built with CUDA %d.%d",
                    version / 1000, version % 1000 / 10, CUDART_VERSION / 1000,
                    CUDART_VERSION % 1000 / 10);
}

/*
 * After these, every call in the process fails. They include all of which driver_types.h says that
 * the process must be relaunched. The oldest toolkit has no names for two.
 */
static bool is_sticky(cudaError_t status)
{
    switch ((int)status) {
    case 226: /* cudaErrorContained */
    case 721: /* cudaErrorTensorMemoryLeak */
    case cudaErrorMpsClientTerminated:
    case cudaErrorExternalDevice:
    case cudaErrorIllegalAddress:
    case cudaErrorIllegalInstruction:
    case cudaErrorMisalignedAddress:
    case cudaErrorInvalidAddressSpace:
    case cudaErrorInvalidPc:
    case cudaErrorHardwareStackError:
    case cudaErrorAssert:
    case cudaErrorLaunchFailure:
    case cudaErrorLaunchTimeout:
    case cudaErrorECCUncorrectable:
    case cudaErrorNvlinkUncorrectable:
    case cudaErrorContextIsDestroyed:
    case cudaErrorUnknown:
        return true;
    default:
        return false;
    }
}

bool cuda_ok(cudaError_t status, BpnError *error)
{
    const char *reason = cudaGetErrorString(status);

    if (is_sticky(status))
        return BPN_FAIL(error, BPN_ERR_DEVICE_FAULT,
                        "The worker restarts by itself: run the statement again.",
                        "the GPU failed: %s", reason);
    switch (status) {
    case cudaSuccess:
        return true;
    case cudaErrorMemoryAllocation:
        return out_of_gpu_memory(error);
    case cudaErrorInsufficientDriver:
    case cudaErrorStubLibrary:
        return missing_driver(error);
    case cudaErrorNoDevice:
        return BPN_FAIL(error, BPN_ERR_NO_DEVICE,
                        "Check that nvidia-smi lists a GPU for the server's user, or set the "
                        "device to \"cpu\".",
                        "the NVIDIA driver finds no GPU");
    case cudaErrorNoKernelImageForDevice:
    case cudaErrorUnsupportedPtxVersion:
        return BPN_FAIL(error, BPN_ERR_NO_DEVICE,
                        "Build bpn with this GPU's compute capability in CUDA_ARCHS.",
                        "this build of bpn has no code for the GPU: %s", reason);
    case cudaErrorDevicesUnavailable:
    case cudaErrorInitializationError:
    case cudaErrorSystemDriverMismatch:
    case cudaErrorSystemNotReady:
    case cudaErrorCompatNotSupportedOnDevice:
    case cudaErrorDeviceNotLicensed:
    case cudaErrorMpsConnectionFailed:
    case cudaErrorOperatingSystem:
        return BPN_FAIL(error, BPN_ERR_NO_DEVICE,
                        "Check the GPU with nvidia-smi, or set the device to \"cpu\".",
                        "the GPU is not available: %s", reason);
    default:
        return BPN_FAIL(error, BPN_ERR_SYSTEM, "", "a CUDA call failed: %s", reason);
    }
}

bool blas_ok(cublasStatus_t status, const GpuHandles *handles, BpnError *error)
{
    if (status == CUBLAS_STATUS_SUCCESS)
        return true;
    if (status == CUBLAS_STATUS_ALLOC_FAILED)
        return out_of_gpu_memory(error);

    /* cuBLAS does not tell a lost context from its own failures. */
    cudaError_t state = cudaStreamQuery(handles->stream);

    if (is_sticky(state))
        return cuda_ok(state, error);
    return BPN_FAIL(error, BPN_ERR_SYSTEM, "", "a cuBLAS call failed: %s",
                    cublasLtGetStatusString(status));
}

int count_devices(BpnError *error)
{
    int count = 0;
    cudaError_t status = cudaGetDeviceCount(&count);

    if (status == cudaSuccess && count == 0)
        status = cudaErrorNoDevice;
    return cuda_ok(status, error) ? count : 0;
}

bool inspect_gpu(int number, Gpu *gpu, BpnError *error)
{
    int count = count_devices(error);
    int major, minor, pools;
    auto read = [&](int *value, cudaDeviceAttr attribute) {
        return cuda_ok(cudaDeviceGetAttribute(value, attribute, number), error);
    };

    if (count == 0)
        return false;
    if (number < 0 || number >= count)
        return BPN_FAIL(error, BPN_ERR_NO_DEVICE, "Set bpn.gpu to a GPU that bpn_devices() lists.",
                        "there is no GPU %d: they are numbered 0 to %d", number, count - 1);
    if (!read(&major, cudaDevAttrComputeCapabilityMajor) ||
        !read(&minor, cudaDevAttrComputeCapabilityMinor) ||
        !read(&pools, cudaDevAttrMemoryPoolsSupported) ||
        !read(&gpu->multiprocessors, cudaDevAttrMultiProcessorCount) ||
        !read(&gpu->shared_bytes, cudaDevAttrMaxSharedMemoryPerBlockOptin))
        return false;
    if (major < 8)
        return BPN_FAIL(
            error, BPN_ERR_NO_DEVICE, "Use an Ampere or later GPU, or set the device to \"cpu\".",
            "GPU %d has compute capability %d.%d, but bpn needs 8.0 or more", number, major, minor);
    if (!pools)
        return BPN_FAIL(error, BPN_ERR_NO_DEVICE,
                        "On a virtual GPU, enable unified memory; or set the device to \"cpu\".",
                        "GPU %d does not support stream-ordered allocation", number);

    /* Code built for older cards runs on newer ones, but without their instructions. */
    static const int built_for[] = {__CUDA_ARCH_LIST__};

    gpu->clusters = false;
    for (int architecture : built_for)
        gpu->clusters |= architecture >= 900 && architecture <= major * 100 + minor * 10;
    return true;
}

void describe_device(int gpu, BpnDeviceInfo *info)
{
    BpnError error = {};
    Gpu limits;
    cudaDeviceProp properties;
    size_t available, total;
    int driver;

    *info = {};
    info->memory_total = info->memory_used = -1;
    if (cuda_ok(cudaGetDeviceProperties(&properties, gpu), &error)) {
        snprintf(info->name, sizeof info->name, "%.127s", properties.name);
        info->memory_total = (int64_t)properties.totalGlobalMem;
        info->usable = inspect_gpu(gpu, &limits, &error) && cuda_ok(cudaSetDevice(gpu), &error) &&
                       cuda_ok(cudaMemGetInfo(&available, &total), &error) &&
                       cuda_ok(cudaDriverGetVersion(&driver), &error);
    }
    if (!info->usable) {
        snprintf(info->detail, sizeof info->detail, "%.255s", error.message);
        return;
    }
    info->memory_used = (int64_t)(total - available);
    snprintf(info->detail, sizeof info->detail,
             "compute capability %d.%d, %d multiprocessors, driver for CUDA %d.%d",
             properties.major, properties.minor, limits.multiprocessors, driver / 1000,
             driver % 1000 / 10);
}

template <typename Visit> static bool for_each_event(GpuHandles *handles, Visit visit)
{
    for (int i = 0; i < 2; i++)
        if (!visit(&handles->transferred[i]) || !visit(&handles->checkpointed[i]) ||
            !visit(&handles->paced[i]))
            return false;
    return visit(&handles->drained);
}

static bool create_handles(GpuHandles *handles, BpnError *error)
{
    cudaMemPool_t pool;
    uint64_t retained = RETAINED_BYTES;
    size_t pinned_bytes =
        2 * TRANSFER_BYTES + BPN_ROW_ROOM_BYTES + 2 * BPN_MAX_MEMBERS * sizeof(BpnLossSums);
    auto create = [&](cudaEvent_t *event) {
        return cuda_ok(cudaEventCreateWithFlags(event, cudaEventDisableTiming), error);
    };

    if (!cuda_ok(cudaDeviceGetDefaultMemPool(&pool, handles->gpu), error) ||
        !cuda_ok(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &retained),
                 error) ||
        !cuda_ok(cudaStreamCreateWithFlags(&handles->stream, cudaStreamNonBlocking), error) ||
        !for_each_event(handles, create) ||
        !cuda_ok(cudaHostAlloc(&handles->pinned, pinned_bytes, cudaHostAllocMapped), error))
        return false;
    handles->room = handles->pinned + 2 * TRANSFER_BYTES;
    handles->sums = (BpnLossSums *)(handles->room + BPN_ROW_ROOM_BYTES);
    return true;
}

/* For handles that were only partly created. The first failure has been reported. */
static void discard_handles(GpuHandles *handles)
{
    for_each_event(handles, [](cudaEvent_t *event) {
        return *event && cudaEventDestroy(*event) == cudaSuccess;
    });
    if (handles->stream)
        (void)cudaStreamDestroy(handles->stream);
    free(handles);
}

GpuHandles *take_handles(int gpu, BpnError *error)
{
    if (!cuda_ok(cudaSetDevice(gpu), error))
        return NULL;

    pthread_mutex_lock(&idle_lock);
    GpuHandles **link = &idle_handles;

    while (*link && (*link)->gpu != gpu)
        link = &(*link)->next_idle;
    GpuHandles *handles = *link;

    if (handles)
        *link = handles->next_idle;
    pthread_mutex_unlock(&idle_lock);
    if (handles)
        return handles;

    handles = (GpuHandles *)calloc(1, sizeof *handles);
    if (!handles) {
        bpn_out_of_memory(error);
        return NULL;
    }
    handles->gpu = gpu;
    if (create_handles(handles, error))
        return handles;
    discard_handles(handles);
    return NULL;
}

void return_handles(GpuHandles *handles)
{
    pthread_mutex_lock(&idle_lock);
    handles->next_idle = idle_handles;
    idle_handles = handles;
    pthread_mutex_unlock(&idle_lock);
}

static int64_t nanoseconds_now(void)
{
    timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000LL + now.tv_nsec;
}

/* Spins through the short waits of small epochs, and sleeps through long ones. */
bool wait_for(cudaEvent_t event, BpnError *error)
{
    int64_t start = nanoseconds_now();
    cudaError_t status;

    while ((status = cudaEventQuery(event)) == cudaErrorNotReady) {
        int64_t waited = nanoseconds_now() - start;

        if (waited > SPIN_NANOSECONDS) {
            timespec nap = {0,
                            (long)min((long long)waited / 8, (long long)LONGEST_NAP_NANOSECONDS)};

            nanosleep(&nap, NULL);
        }
    }
    return cuda_ok(status, error);
}

bool drain(GpuHandles *handles, BpnError *error)
{
    return cuda_ok(cudaEventRecord(handles->drained, handles->stream), error) &&
           wait_for(handles->drained, error);
}

static size_t piece_bytes(size_t bytes, size_t done)
{
    return bytes - done < TRANSFER_BYTES ? bytes - done : TRANSFER_BYTES;
}

static bool transfer(GpuHandles *handles, int turn, void *to, const void *from, size_t bytes,
                     BpnError *error)
{
    return cuda_ok(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, handles->stream), error) &&
           cuda_ok(cudaEventRecord(handles->transferred[turn], handles->stream), error);
}

bool upload_from(GpuHandles *handles, void *to, ByteSource *source, void *context, size_t bytes,
                 BpnError *error)
{
    for (size_t done = 0; done < bytes; done += TRANSFER_BYTES) {
        int turn = handles->turn ^= 1;
        char *buffer = handles->pinned + turn * TRANSFER_BYTES;

        if (!wait_for(handles->transferred[turn], error))
            return false;
        source(context, buffer, piece_bytes(bytes, done));
        if (!transfer(handles, turn, (char *)to + done, buffer, piece_bytes(bytes, done), error))
            return false;
    }
    return true;
}

static void copy_next(void *context, char *buffer, size_t bytes)
{
    const char **next = (const char **)context;

    memcpy(buffer, *next, bytes);
    *next += bytes;
}

bool upload(GpuHandles *handles, void *to, const void *from, size_t bytes, BpnError *error)
{
    const char *next = (const char *)from;

    /* To copy a few bytes takes less time than to wait for the device to read them. */
    if ((uintptr_t)from - (uintptr_t)handles->room < BPN_ROW_ROOM_BYTES &&
        bytes >= TRANSFER_BYTES / 2)
        return cuda_ok(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, handles->stream),
                       error) &&
               drain(handles, error);
    return upload_from(handles, to, copy_next, &next, bytes, error);
}

bool download(GpuHandles *handles, void *to, const void *from, size_t bytes, BpnError *error)
{
    auto request = [&](size_t done, int turn) {
        return done >= bytes ||
               transfer(handles, turn, handles->pinned + turn * TRANSFER_BYTES,
                        (const char *)from + done, piece_bytes(bytes, done), error);
    };
    int turn = 0;

    if (!request(0, turn))
        return false;
    for (size_t done = 0; done < bytes; done += TRANSFER_BYTES, turn ^= 1) {
        if (!request(done + TRANSFER_BYTES, turn ^ 1) ||
            !wait_for(handles->transferred[turn], error))
            return false;
        memcpy((char *)to + done, handles->pinned + turn * TRANSFER_BYTES,
               piece_bytes(bytes, done));
    }
    return true;
}
