/*
 * The state of a CPU session.
 *
 * A batch is taken in parts of at most part_rows rows. Each part has two phases: pieces of its rows
 * go forward and back through all layers, then tiles of each layer's units sum their gradient over
 * the part and are updated. Pieces and tiles depend on the plan's shape alone, and each number has
 * one writer, so the results do not depend on the number of threads. With bags, the batch ends with
 * two more phases, which cpu_bags.real.c describes.
 *
 * Where pieces are few, wide layers are taken in halves. Two threads can then share a piece, and
 * wait for each other after every layer. One thread takes the same halves in turn.
 */
#ifndef BPN_CPU_SESSION_H
#define BPN_CPU_SESSION_H

#include "engine/engine.h"
#include "engine/pool.h"
#include "model/arena.h"

typedef struct CpuTile {
    int32_t layer;
    int32_t first_unit;
    int32_t units;
} CpuTile;

/* One of a token's rows in a batch. */
typedef struct CpuPair {
    uint32_t row; /* from the batch's start */
    float value;
} CpuPair;

/* What a member needs to learn from bags. Arrays without a type are of `real`. */
typedef struct CpuBags {
    void *squares;   /* [token]: see bpn_token_step */
    uint32_t *rows;  /* [batch_size]: the batch's, in the block */
    void *deltas;    /* [batch_size][units] */
    void *gradients; /* [CPU_TOKEN_SLICES][units] */

    int64_t *kept_ends; /* [batch_size] */
    BpnToken *kept;     /* the tokens that dropout left, row after row */
    int32_t touched_count;
    int32_t *touched; /* each of those once */
    int64_t *ends;    /* [token]: of its pairs; 0 between steps */
    int64_t *starts;  /* [touched_count] */
    CpuPair *pairs;
} CpuBags;

/* The tokens that a step has touched are updated in this many items. */
#define CPU_TOKEN_SLICES 8

/* Arrays without a type are of `real`. */
typedef struct CpuMember {
    void *parameters;
    void *gradient;
    void *first_moment;
    void *second_moment;
    void *checkpoints[2];
    void *kept;
    uint32_t *list;

    BpnGate *gates;
    BpnGate *checkpoint_gates[2];
    BpnGate *kept_gates;
    float *input_gates; /* each input's gain times its column's gate */

    void *values[BPN_MAX_LAYERS + 1]; /* [part_rows][width]: the input, then each layer's output */
    void *deltas[BPN_MAX_LAYERS];     /* [part_rows][units]: the gradient at z */
    void *slopes[BPN_MAX_LAYERS];     /* [part_rows][units]; a ReLU needs none */
    double *piece_losses;
    CpuBags bags;
    BpnPool *team; /* NULL unless there are threads for each member to have several */

    BpnLossSums sums;
    BpnLossSums checkpoint_sums[2];
} CpuMember;

/* Inputs of one kind that read one slot, or values that read successive slots. */
typedef struct CpuInputRun {
    BpnInputKind kind;
    int32_t first;
    int32_t count;
    int32_t slot;
} CpuInputRun;

struct BpnSession {
    const BpnPlan *plan;
    BpnError *error;
    BpnArena arena;
    BpnPool *pool;
    size_t real_size;
    int64_t offsets[BPN_MAX_LAYERS + 1]; /* of each layer's parameters; the last is their count */

    int32_t part_rows;
    int32_t piece_rows;
    int32_t halves;                  /* 2 if any layer is halved, and else 1 */
    int32_t middles[BPN_MAX_LAYERS]; /* the units in each layer's first half, or all its units */
    int32_t tile_count;
    CpuTile *tiles;

    int32_t run_count;
    CpuInputRun *runs;
    float *input_starts;
    float *input_slopes;
    float *input_centers;
    int32_t *column_starts; /* each column's first input, and then the number of inputs */

    void *rows;
    BpnToken *tokens;
    int64_t *token_starts; /* of each row in the block, and then the end of the last */
    CpuMember members[BPN_MAX_MEMBERS];
};

typedef enum CpuMode {
    CPU_TRAIN,
    CPU_VALIDATE
} CpuMode;

/* One part of one batch, for some of the members. */
typedef struct CpuPart {
    BpnSession *session;
    CpuMode mode;
    const int *members;
    int member_count;
    const BpnSteps *steps;
    int64_t step;
    int64_t position; /* of the part's first row: in the pass or in the list, by mode */
    int32_t rows;
    int64_t batch_rows;
    int64_t rows_before; /* in this batch */
    int stage;           /* for run_half */
} CpuPart;

/* Of a piece: its inputs, each layer forward, all but the first back, and any bags' deltas. */
static inline int bpn_stage_count(const CpuPart *part)
{
    const BpnPlan *plan = part->session->plan;
    int layers = plan->network.layer_count;

    return part->mode == CPU_TRAIN ? 2 * layers + (plan->bags.tokens > 0) : layers + 1;
}

/* The arithmetic, in each precision. */
typedef struct CpuKernels {
    BpnPoolWork *run_piece; /* the context of each is a CpuPart */
    BpnPoolWork *run_half;  /* one stage of one half of a piece */
    BpnPoolWork *update_tile;
    BpnPoolWork *move_gates;  /* an item is a member */
    BpnPoolWork *sort_tokens; /* likewise */
    BpnPoolWork *update_tokens;
} CpuKernels;

extern const CpuKernels bpn_cpu_kernels_fp32;
extern const CpuKernels bpn_cpu_kernels_fp64;

#endif
