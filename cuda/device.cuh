/* GPUs, their errors, and the handles through which a session uses one. */
#ifndef BPN_DEVICE_CUH
#define BPN_DEVICE_CUH

#include <cublasLt.h>
#include <cuda_runtime.h>

#include "engine/engine.h"

/* What kernels are shaped by. None of it changes with the load, so results repeat. */
struct Gpu {
    int multiprocessors;
    int shared_bytes; /* the most that a block may have */
    bool clusters;    /* compute capability 9.0: block clusters and overlapping launches */
};

/*
 * A session's stream, cuBLAS handle, events and pinned memory. They are slow to create, and freeing
 * pinned memory waits for the whole device, so the next session reuses them.
 */
struct GpuHandles {
    GpuHandles *next_idle;
    int gpu;
    cudaStream_t stream;
    cublasLtHandle_t blas; /* made by the first session that needs it */
    char *pinned;          /* two buffers for transfers, used in turn */
    int turn;
    char *room;        /* BPN_ROW_ROOM_BYTES, also pinned */
    BpnLossSums *sums; /* [checkpoint][BPN_MAX_MEMBERS], in pinned memory that kernels write */
    cudaEvent_t transferred[2];
    cudaEvent_t checkpointed[2];
    cudaEvent_t paced[2];
    cudaEvent_t drained;
};

/* Each returns whether the status is success, and otherwise fills `error`. */
bool cuda_ok(cudaError_t status, BpnError *error);
bool blas_ok(cublasStatus_t status, const GpuHandles *handles, BpnError *error);

int count_devices(BpnError *error);
void describe_device(int gpu, BpnDeviceInfo *info);
/* Fails if that GPU is absent or too old. Needs no context. */
bool inspect_gpu(int number, Gpu *gpu, BpnError *error);

/* Also makes the GPU current in the calling thread. */
GpuHandles *take_handles(int gpu, BpnError *error);
void return_handles(GpuHandles *handles);

bool wait_for(cudaEvent_t event, BpnError *error);
/* Waits for all that is queued in the stream. */
bool drain(GpuHandles *handles, BpnError *error);
/* Returns once `from` has been read, which may be before the device has it. */
bool upload(GpuHandles *handles, void *to, const void *from, size_t bytes, BpnError *error);
/* The same for bytes that lie apart. `source` puts the next of them in a buffer. */
typedef void ByteSource(void *context, char *buffer, size_t bytes);
bool upload_from(GpuHandles *handles, void *to, ByteSource *source, void *context, size_t bytes,
                 BpnError *error);
/* Returns once `to` is filled. */
bool download(GpuHandles *handles, void *to, const void *from, size_t bytes, BpnError *error);

#endif
