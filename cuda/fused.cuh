/*
 * The fused path takes a step in two launches. In the first, groups of rows go forward and back
 * through every layer. In the second, each warp sums one tile of a gradient and updates it.
 * A large batch of a narrow network has two kernels of its own, which fused_narrow.cu describes.
 *
 * All matrices are in tiles (fragment.cuh), and offsets into them count tiles. Pointers are member
 * 0's; blockIdx.y is the member.
 */
#ifndef BPN_FUSED_CUH
#define BPN_FUSED_CUH

#include "fragment.cuh"
#include "row_math.cuh"

constexpr int MAX_FUSED_LAYERS = 8;
constexpr int ROW_WARPS = 16;
/* For each hidden layer's values and deltas, the logits and the output's deltas. */
constexpr int MAX_MAILBOXES = 2 * MAX_FUSED_LAYERS;
/* The lanes that share a row's loss. */
constexpr int LOSS_LANES = 8;

enum OpKind : uint8_t {
    END_OF_LIST, /* ends a warp's list */
    HIDDEN,      /* from a layer's inputs to its values */
    OUTPUT,      /* from the last layer's inputs to its logits */
    BACKWARD     /* from a layer's deltas to those of the hidden layer below */
};

/*
 * One operation: a warp's work on one tile of units, for all of its block's rows. The host lists
 * every warp's operations, because a lone warp runs index arithmetic no faster than it runs
 * products.
 */
struct alignas(16) TileOp {
    uint32_t weights; /* `depth` tiles of `rounded` */
    uint32_t biases;  /* in a member's parameters, in floats */
    uint32_t saved;   /* where the result goes for the update */
    uint16_t depth;
    OpKind kind;
    uint8_t activation;
    uint16_t from;   /* in shared memory, as are the next two */
    uint16_t to;     /* unless no mailbox is `filled` */
    uint16_t slopes; /* a tile's way forward and its way back fall to the same warp */
    uint16_t first_unit;
    uint16_t units; /* of the whole layer */
    uint8_t layer;
    int8_t awaited; /* the mailbox of the inputs, or -1 */
    int8_t filled;  /* the mailbox of the result, or -1 */
};

/* The row kernel's arguments. */
struct RowPass {
    const TileOp *ops; /* [block of a cluster][warp][ops_per_warp] */
    const float *parameters;
    const Fragment *rounded; /* the weights in bf16 */
    /* Each layer's deltas and hidden values, for the update: [tile of units][tile of rows]. */
    Fragment *saved;
    double *losses;
    uint32_t parameter_stride;
    uint32_t rounded_stride;
    uint32_t saved_stride;
    OutputLayer output;
    int32_t ops_per_warp;
    int32_t cluster_bits; /* log2 of the blocks that share a group of rows */
    int32_t max_rows;     /* staged rows a member */
    int32_t input_tiles;
    int32_t output_tiles;
    int32_t saved_output_deltas;
    int32_t output_layer; /* the logits' mailbox has this number, and the deltas' the next */
    int32_t first_loss_warp;
    /* In shared memory, which starts with the inputs. */
    int32_t output_deltas;
    int32_t logits; /* float[row][logit_pitch] */
    int32_t tails;
    int32_t op_lists;
    int32_t logit_pitch;
    uint16_t senders[MAX_MAILBOXES]; /* the operations or warps that fill each mailbox */
    bool training;
    /* As in Bags. The pitch is 0 without any. */
    int32_t token_pitch;
    int64_t batch_size;
    const float *token_sums;
    float *token_deltas;
};

/* A layer as the update sees it. */
struct TiledLayer {
    int32_t weights; /* in a member's parameters, in floats, as are the biases */
    int32_t biases;
    int32_t forward;      /* in `rounded`: [unit_tiles][input_tiles] */
    int32_t backward;     /* the transpose; -1 for the first layer */
    int32_t saved_inputs; /* -1 for the first layer, whose inputs are staged */
    int32_t saved_deltas;
    int32_t unit_tiles;
    int32_t input_tiles;
    int32_t first_block;
};

/* The update kernel's arguments. */
struct UpdatePass {
    TiledLayer layers[MAX_FUSED_LAYERS];
    int32_t layer_count;
    BpnOptimizer optimizer;
    float *weights;
    float *moments; /* see moments.cuh */
    Fragment *rounded;
    const Fragment *saved;
    uint32_t parameter_stride;
    uint32_t rounded_stride;
    uint32_t saved_stride;
    int32_t row_tiles;  /* of `saved` */
    int32_t patch_size; /* a block takes this many tiles of units, by twice as many of inputs */
    int32_t blocks;     /* for one member */
};

/* Where a layer lies in the narrow kernel's shared memory, in tiles. */
struct ChipLayer {
    int32_t weights; /* [tile of units][tile of inputs]; also the number of its first tile */
    int32_t biases;  /* among the tiles of units of all layers */
    int32_t inputs;  /* [tile of inputs][tile of rows] */
    int32_t deltas;  /* [tile of units][tile of rows] */
};

/* The narrow kernel's arguments: see fused_narrow.cu. */
struct NarrowPass {
    int32_t blocks; /* for one member; 0 if the job does not suit this kernel */
    int32_t max_rows;
    ChipLayer layers[MAX_FUSED_LAYERS];
    int32_t weight_tiles;
    int32_t unit_tiles;
    OutputLayer output;
    /* In shared memory, in tiles. */
    int32_t logits; /* float[row][logit_pitch] */
    int32_t biases;
    int32_t bias_sums;
    int32_t tile_places;
    int32_t logit_pitch;
    int32_t shared_bytes;
    float *gradients; /* [member][block][parameter] */
    double *losses;
};

struct Fused {
    RowPass training;
    RowPass validation;
    UpdatePass update;
    NarrowPass narrow;
    int32_t row_tiles; /* in a group of rows: 1 or 2 */
    int32_t shared_bytes;
};

/* Shapes the row kernel for `cluster_bits` and `row_tiles`. Fills `ops` unless that is null. */
void list_ops(Fused *fused, const BpnPlan *plan, TileOp *ops);

/* Hands out consecutive stretches of an array. */
static inline int take(uint32_t *used, int64_t count)
{
    *used += (uint32_t)count;
    return (int)(*used - count);
}

static inline int take_bytes(uint32_t *tiles_used, int64_t bytes)
{
    return take(tiles_used, ceil_div(bytes, TILE_BYTES));
}

bool prepare_row_kernel(BpnSession *session);
bool launch_row_kernel(BpnSession *session, const RowPass *pass, int batch, int rows,
                       bool overlaps);
bool prepare_update_kernel(BpnSession *session);
bool launch_update_kernel(BpnSession *session, int batch);
bool round_tiles(BpnSession *session, int member);

/* Fills in all of fused->narrow but the pointers, once the update has its shape. */
void shape_narrow_kernel(Fused *fused, const BpnPlan *plan, const Gpu *gpu);
bool prepare_narrow_kernel(BpnSession *session);
bool launch_narrow_kernel(BpnSession *session, int batch, Part part);
bool launch_narrow_update(BpnSession *session, int batch);

/*
 * Where the card allows, a kernel starts while the one before it runs, and does what it can without
 * that one's results. It reads those with __ldcg or a 16-byte copy_async. Both bypass the L1 cache,
 * which could still hold the values of a step ago.
 */
static __device__ __forceinline__ void await_previous_kernel()
{
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

static __device__ __forceinline__ void admit_next_kernel()
{
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.launch_dependents;" ::: "memory");
#endif
}

#endif
