/*
 * A session's state, and what the paths that train it have in common.
 *
 * A path is one way to train: general.cu, fused.cu, online.cu or one_row.cu. A member is one
 * network of an ensemble. `real` is the type of weights and sums, and `Operand` the type that
 * products multiply.
 */
#ifndef BPN_SESSION_CUH
#define BPN_SESSION_CUH

#include <cuda_bf16.h>

#include "device.cuh"
#include "token_rows.cuh"
#include "traits.cuh"

typedef __nv_bfloat16 bf16;

constexpr int WARP = 32;
constexpr unsigned ALL_LANES = 0xffffffff;
constexpr int MAX_REPLAYED_STEPS = 64;
constexpr int MAX_BUFFERS = 2 * BPN_MAX_LAYERS + 48;

BPN_SHARED int64_t ceil_div(int64_t value, int64_t divisor)
{
    return (value + divisor - 1) / divisor;
}

BPN_SHARED int64_t round_up(int64_t value, int64_t multiple)
{
    return ceil_div(value, multiple) * multiple;
}

BPN_SHARED int64_t least(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

BPN_SHARED int64_t greatest(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

BPN_SHARED int ceil_log2(int64_t value)
{
    int bits = 0;

    while ((int64_t)1 << bits < value)
        bits++;
    return bits;
}

/* Where a layer lies among a member's parameters. Padding is zero, and training keeps it so. */
struct LayerPlace {
    int64_t weights;
    int64_t biases;
    int32_t inputs; /* padded */
    int32_t units;  /* padded */
    int32_t pitch;  /* from one unit's weights to the next's, unless they are in tiles */
};

enum Arrangement {
    IN_ROWS,        /* weights[unit][pitch] */
    IN_SKEWED_ROWS, /* the same, with a pitch that spreads units over shared memory's banks */
    IN_TILES        /* 16 x 16 tiles in the order of tensor-core registers: see fragment.cuh */
};

struct Parameters {
    Arrangement arrangement;
    LayerPlace layers[BPN_MAX_LAYERS];
    int64_t size; /* of one member, padded */
    /* Each is real[member][size]. */
    void *weights;
    void *first_moments;
    void *second_moments; /* null for SGD, and in bf16: see moments.cuh */
    void *checkpoints[2];
    void *kept;
    void *flat; /* one member in engine.h's order, on its way in or out */
};

/* Of the gates and the token tables. Those in use come first, so that kernels need no offset. */
enum Copy {
    IN_USE,
    FIRST_CHECKPOINT,
    SECOND_CHECKPOINT,
    KEPT,
    COPIES
};

/* Batches that are gathered and expanded, and wait for their steps: see stage.cuh. */
struct Stage {
    int32_t capacity;        /* in batches */
    int32_t training_rows;   /* the most in a batch, or in one part of a large one */
    int32_t evaluation_rows; /* the most that are validated at once */
    bool transposes;         /* for the fused path's update of small batches */
    void *batches;           /* Batch<real>[batch][member] */
    void *inputs;            /* [batch][member][row][padded inputs], bf16 or real */
    void *transposed_inputs; /* null unless it does */
    void *tails;             /* real[batch][member][row][targets and weight] */
    uint32_t *places;        /* [batch][member][row]: each one's number in the block, for bags */
};

/* A row of a matrix, and what to multiply it by. */
struct alignas(8) Addend {
    int32_t row;
    float factor;
};

/* The sparse part of the first layer: see bags.cuh. Arrays without a type are of `real`. */
struct Bags {
    int32_t tokens; /* 0 if there are no bags */
    int32_t units;
    int32_t pitch; /* of the sums and deltas: the units, in whole tiles */
    int64_t batch_size;
    BpnOptimizer optimizer;
    double head_start;

    TokenRows rows; /* of the block */
    bool *droppable;
    void *tables;  /* [copy][member][token][units] */
    void *squares; /* [member][token] */
    void *sums;    /* [member][staged row][pitch], padded with zeros */
    void *deltas;  /* [member][row of the whole batch][pitch] */

    /* A segment is one member's share of a staged batch's (token, row) pairs. */
    struct TokenStep *steps; /* [batch][member], as are the next two */
    int32_t *begins;
    int32_t *ends;
    uint32_t *pair_tokens[2]; /* the sort goes to and fro between two buffers */
    Addend *pairs[2];
    const uint32_t *sorted_tokens;
    const Addend *sorted_pairs;
    void *sort_workspace;
};

/* Which part of a large batch is staged. A batch that fits is both. */
struct Part {
    bool first;
    bool last;
};

constexpr int PART_KINDS = 3; /* of a batch that does not fit */

struct Path {
    const char *name;
    Arrangement arrangement;
    BpnPrecision least_precision;
    bool replayed; /* whether a run of steps takes enough launches to be worth a graph */
    /* Sets the stage's sizes and reserves the path's own memory. Makes no CUDA call. */
    bool (*lay_out)(BpnSession *session);
    bool (*prepare)(BpnSession *session);
    /* Derives the bf16 copies of a member's weights. */
    bool (*round_weights)(BpnSession *session, int member);
    /* Takes a step for each staged batch. */
    bool (*train)(BpnSession *session, int batches, Part part);
    /* Adds the staged rows' losses to validation_losses. */
    bool (*validate)(BpnSession *session, int rows);
};

/* A run of steps, captured as a CUDA graph once it has been used often enough. */
struct Replay {
    cudaGraphExec_t graph;
    int uses;
};

/* Device memory that open will allocate, and the pointer that is to receive it. */
struct Buffer {
    void **address;
    int64_t bytes;
    bool zeroed;
};

struct BpnSession {
    const BpnPlan *plan;
    BpnError *error;
    Gpu gpu;
    GpuHandles *handles;
    const Path *path;
    BpnPrecision precision; /* of products: the plan's, or better */

    void *rows;      /* real[row_capacity][row.width] */
    uint32_t *lists; /* [member][row_capacity] */
    BpnInput *inputs;
    BpnMember *members;
    BpnInputShaping *shaping;
    BpnGate *gates; /* [copy][member][column]: see gates.cuh */
    Parameters parameters;
    Stage stage;
    Bags bags;

    /* Loss accumulators, [member][staged row]. Rows of a batch share none, so need no atomics. */
    double *training_losses;
    double *validation_losses;

    struct General *general;
    struct Fused *fused;
    struct Online *online;
    struct OneRow *one_row;

    Replay replays[PART_KINDS + MAX_REPLAYED_STEPS]; /* see replay_number */
    int64_t paces;
    Buffer buffers[MAX_BUFFERS];
    int buffer_count;
};

extern const Path general_path;
extern const Path fused_path;
extern const Path online_path;
extern const Path one_row_path;

bool fused_suits(const BpnPlan *plan, const Gpu *gpu);
bool online_suits(const BpnPlan *plan, const Gpu *gpu);
bool one_row_suits(const BpnPlan *plan, const Gpu *gpu);

static inline int64_t real_bytes(const BpnSession *session)
{
    return traits_of(session->precision).real_bytes;
}

/* Of an activation, or any other operand of a product. */
static inline int64_t operand_bytes(const BpnSession *session)
{
    return traits_of(session->precision).operand_bytes;
}

/* Calls a generic lambda with a `real` and an operand of the session's, for their types. */
template <typename Call> static bool with_types(const BpnSession *session, Call call)
{
    switch (session->precision) {
    case BPN_BF16:
        return call(float(), bf16());
    case BPN_TF32:
    case BPN_FP32:
        return call(float(), float());
    case BPN_FP64:
        return call(double(), double());
    }
    __builtin_unreachable();
}

/* The same, with the `real` alone. */
template <typename Call> static bool with_real(const BpnSession *session, Call call)
{
    return with_types(session, [&](auto real, auto) { return call(real); });
}

template <typename T>
static void reserve(BpnSession *session, T **address, int64_t bytes, bool zeroed = false)
{
    if (bytes > 0)
        session->buffers[session->buffer_count++] = {(void **)address, bytes, zeroed};
}

struct Launch {
    dim3 grid;
    dim3 block;
    int shared_bytes = 0;
    int cluster = 1;
    bool overlaps = false; /* may start before the kernel ahead ends, and waits for it itself */
};

template <typename... Formal, typename... Actual>
static bool launch(BpnSession *session, void (*kernel)(Formal...), Launch shape,
                   Actual... arguments)
{
    cudaLaunchAttribute attributes[2] = {};
    cudaLaunchConfig_t config = {};

    config.gridDim = shape.grid;
    config.blockDim = shape.block;
    config.dynamicSmemBytes = shape.shared_bytes;
    config.stream = session->handles->stream;
    config.attrs = attributes;
    if (shape.cluster > 1) {
        attributes[config.numAttrs].id = cudaLaunchAttributeClusterDimension;
        attributes[config.numAttrs++].val.clusterDim = {(unsigned)shape.cluster, 1, 1};
    }
    if (shape.overlaps && session->gpu.clusters) {
        attributes[config.numAttrs].id = cudaLaunchAttributeProgrammaticStreamSerialization;
        attributes[config.numAttrs++].val.programmaticStreamSerializationAllowed = 1;
    }
    return cuda_ok(cudaLaunchKernelEx(&config, kernel, (Formal)arguments...), session->error);
}

/* Shared memory that kernels may declare besides their dynamic share. */
constexpr int STATIC_SHARED_BYTES = 2048;

static inline int dynamic_shared_limit(const Gpu *gpu)
{
    return gpu->shared_bytes - STATIC_SHARED_BYTES;
}

/* The limit belongs to the kernel, not the session, so all sessions set the same one. */
template <typename Kernel> static bool allow_all_shared_memory(BpnSession *session, Kernel kernel)
{
    return cuda_ok(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                        dynamic_shared_limit(&session->gpu)),
                   session->error);
}

/* For kernels that stride over `count` items. */
static inline unsigned blocks_for(int64_t count, int threads)
{
    return (unsigned)least(ceil_div(count, threads), 1 << 20);
}

static __device__ __forceinline__ int64_t first_item()
{
    return (int64_t)blockIdx.x * blockDim.x + threadIdx.x;
}

static __device__ __forceinline__ int64_t item_stride()
{
    return (int64_t)gridDim.x * blockDim.x;
}

#endif
