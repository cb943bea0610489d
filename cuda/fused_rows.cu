/*
 * The fused path's first kernel takes rows forward through every layer, to the loss and back. It
 * saves the hidden values and deltas for the update.
 *
 * Each warp works through its own list of operations (fused_ops.cu). An operation waits until all
 * its inputs are in shared memory, as [tile of units][tile of rows], makes one tile of the next
 * such matrix, and sends it to every block of the cluster. Weights go from L2 straight to
 * registers. They, and whatever else does not depend on the inputs, are got ready before the wait.
 */
#include "fused.cuh"

#include "copy.cuh"
#include "mailbox.cuh"

/* The tiles of weights that a warp holds at once. */
constexpr int PIECE = 16;
/* A shorter piece is handled in groups of this many. */
constexpr int GROUP = 4;

extern __shared__ Fragment shared[];
static __shared__ Mailbox mailboxes[MAX_MAILBOXES];
static __shared__ Batch<float> batch;

static __device__ __forceinline__ int lane()
{
    return threadIdx.x % WARP;
}

static __device__ __forceinline__ Fragment *shared_tile(int tile)
{
    return shared + tile * WARP + lane();
}

/* The block's number within its cluster. */
static __device__ __forceinline__ int block_rank(const RowPass &pass)
{
    return blockIdx.x & ((1 << pass.cluster_bits) - 1);
}

template <int ROW_TILES> static __device__ __forceinline__ int first_row(const RowPass &pass)
{
    return (blockIdx.x >> pass.cluster_bits) * ROW_TILES * TILE;
}

/* Where the block's first tile of rows goes, among the saved tiles of one tile of units. */
template <int ROW_TILES>
static __device__ __forceinline__ Fragment *saved_tile(const RowPass &pass, uint32_t tile)
{
    tile += blockIdx.y * pass.saved_stride + first_row<ROW_TILES>(pass) / TILE;
    return pass.saved + (tile * WARP + lane());
}

static __device__ __forceinline__ float *logits_of(const RowPass &pass, int row)
{
    return (float *)(shared + pass.logits * WARP) + row * pass.logit_pitch;
}

static __device__ __forceinline__ float *tail_of(const RowPass &pass, int row)
{
    return (float *)(shared + pass.tails * WARP) + row * pass.output.tail.width;
}

/*
 * Calls visit(held, i) for each i below both `count` and PIECE. `held` is tile i's place among the
 * warp's weights. It is a constant once the loops are unrolled, so the weights can stay in
 * registers.
 */
template <typename Visit>
static __device__ __forceinline__ void for_piece(uint32_t count, Visit visit)
{
    if (count >= PIECE) {
#pragma unroll
        for (int i = 0; i < PIECE; i++)
            visit(i, i);
        return;
    }
#pragma unroll
    for (uint32_t first = 0; first < PIECE; first += GROUP) {
        if (first + GROUP > count)
            break;
#pragma unroll
        for (uint32_t i = first; i < first + GROUP; i++)
            visit(i, i);
    }
    /* The odd ones take the last group's registers, which a short piece leaves free. */
#pragma unroll
    for (uint32_t i = 0; i < GROUP - 1; i++)
        if (i < count % GROUP)
            visit(PIECE - GROUP + i, count - count % GROUP + i);
}

static __device__ __forceinline__ void fetch_weights(const RowPass &pass, uint32_t first, int count,
                                                     Fragment *weights)
{
    const Fragment *from =
        pass.rounded + ((blockIdx.y * pass.rounded_stride + first) * WARP + lane());

    for_piece(count, [&](int held, int i) { weights[held] = __ldcg(from + i * WARP); });
}

/* What an operation multiplies by, and the sums that it starts from. */
struct Operands {
    Fragment weights[PIECE];
    float2 biases[2];
};

static __device__ __forceinline__ void fetch(const RowPass &pass, const TileOp *op,
                                             Operands *operands)
{
    const float *biases = pass.parameters + (blockIdx.y * pass.parameter_stride + op->biases +
                                             tile_column(lane(), 0));

    if (op->kind == HIDDEN || op->kind == OUTPUT) {
        operands->biases[0] = __ldcg((const float2 *)biases);
        operands->biases[1] = __ldcg((const float2 *)(biases + TILE / 2));
    }
    fetch_weights(pass, op->weights, op->depth, operands->weights);
}

/* Two chains of sums keep the tensor core busy: two tiles of rows, or even and odd depths. */
template <int ROW_TILES>
static __device__ __forceinline__ void multiply_tiles(const RowPass &pass, const TileOp &op,
                                                      Fragment *weights, float sums[2][LANE_VALUES])
{
    const Fragment *inputs = shared_tile(op.from);

    if (op.awaited >= 0)
        await_mail(&mailboxes[op.awaited]);
#pragma unroll 1
    for (int left = op.depth;; inputs += PIECE * ROW_TILES * WARP) {
        for_piece(left, [&](int held, int i) {
#pragma unroll
            for (int r = 0; r < ROW_TILES; r++)
                multiply(sums[ROW_TILES == 2 ? r : held % 2], inputs[(i * ROW_TILES + r) * WARP],
                         weights[held]);
        });
        left -= PIECE;
        if (left <= 0)
            break;
        fetch_weights(pass, op.weights + op.depth - left, left, weights);
    }
    if (ROW_TILES == 1)
#pragma unroll
        for (int i = 0; i < LANE_VALUES; i++)
            sums[0][i] += sums[1][i];
}

/* Puts an operation's results in the shared memory of every block of the cluster. */
template <int ROW_TILES>
static __device__ __forceinline__ void publish(const RowPass &pass, const TileOp &op,
                                               const Fragment *results)
{
    Fragment *to = shared_tile(op.to);

#if __CUDA_ARCH__ >= 900
    if (pass.cluster_bits > 0) {
#pragma unroll 1
        for (int pair = 0; pair < 1 << pass.cluster_bits; pair += 2)
#pragma unroll
            for (int i = 0; i < 2 * ROW_TILES; i++)
                send(to + i / 2 * WARP, &mailboxes[op.filled], pair + i % 2, results[i / 2]);
        return;
    }
#endif
#pragma unroll
    for (int r = 0; r < ROW_TILES; r++)
        to[r * WARP] = results[r];
    deliver(&mailboxes[op.filled]);
}

/*
 * Bit r * LANE_VALUES + i says whether to keep the lane's value i in tile of rows r. It is clear if
 * dropout drops the value, or its unit is only padding.
 */
template <int ROW_TILES>
static __device__ __forceinline__ uint32_t kept_values(const RowPass &pass, const TileOp &op)
{
    uint32_t kept = UINT32_MAX;

    if (batch.dropout_threshold > 0)
#pragma unroll
        for (int i = 0; i < ROW_TILES * LANE_VALUES; i++) {
            uint32_t row = batch.first_row + first_row<ROW_TILES>(pass) + i / LANE_VALUES * TILE +
                           tile_row(lane(), i);
            /* Spelled so that the compiler sees neighbours share a hash. */
            uint32_t pair = (op.first_unit + tile_column(lane(), i & ~1)) / 2;

            if (!bpn_dropout_keeps(bpn_dropout_row_key(batch.dropout_key, op.layer, row),
                                   2 * pair + i % 2, batch.dropout_threshold))
                kept &= ~(1U << i);
        }
    /* Value i is the same unit in both tiles of rows, so 0x101 clears bits i and i + 8. */
    if (op.first_unit + TILE > op.units)
#pragma unroll
        for (int i = 0; i < LANE_VALUES; i++)
            if (op.first_unit + tile_column(lane(), i) >= op.units)
                kept &= ~(0x101U << i);
    return kept;
}

/* Slopes are stored without dropout's scale, which bf16 would round. */
template <int ROW_TILES>
static __device__ __forceinline__ void finish_hidden(const RowPass &pass, const TileOp &op,
                                                     BpnActivation activation, uint32_t kept,
                                                     float scale, float z[2][LANE_VALUES])
{
    Fragment results[ROW_TILES];
    float activations[ROW_TILES][LANE_VALUES];

#pragma unroll
    for (int r = 0; r < ROW_TILES; r++) {
        float values[LANE_VALUES];

#pragma unroll
        for (int i = 0; i < LANE_VALUES; i++) {
            activations[r][i] = bpn_activate_unit(activation, z[r][i]);
            values[i] = kept >> (r * LANE_VALUES + i) & 1 ? activations[r][i] * scale : 0;
        }
        results[r] = pack(values);
    }
    publish<ROW_TILES>(pass, op, results);
    if (!pass.training)
        return;
#pragma unroll
    for (int r = 0; r < ROW_TILES; r++) {
        float slopes[LANE_VALUES];

#pragma unroll
        for (int i = 0; i < LANE_VALUES; i++)
            slopes[i] = kept >> (r * LANE_VALUES + i) & 1
                            ? bpn_slope(activation, z[r][i], activations[r][i])
                            : 0;
        *shared_tile(op.slopes + r) = pack(slopes);
        saved_tile<ROW_TILES>(pass, op.saved)[r * WARP] = as_right(transpose(results[r]));
    }
}

template <int ROW_TILES>
static __device__ __forceinline__ void finish_output(const RowPass &pass, const TileOp &op,
                                                     float z[2][LANE_VALUES])
{
#pragma unroll
    for (int r = 0; r < ROW_TILES; r++)
#pragma unroll
        for (int i = 0; i < LANE_VALUES; i += 2)
            *(float2 *)(logits_of(pass, r * TILE + tile_row(lane(), i)) + op.first_unit +
                        tile_column(lane(), i)) = {z[r][i], z[r][i + 1]};
    deliver(&mailboxes[op.filled]);
}

static __device__ __forceinline__ bool takes_tokens(const RowPass &pass, const TileOp &op)
{
    return op.layer == 0 && op.first_unit < pass.token_pitch;
}

template <int ROW_TILES>
static __device__ __forceinline__ void add_token_sums(const RowPass &pass, const TileOp &op,
                                                      float sums[2][LANE_VALUES])
{
    int64_t first = blockIdx.y * pass.max_rows + first_row<ROW_TILES>(pass);

#pragma unroll
    for (int r = 0; r < ROW_TILES; r++)
#pragma unroll
        for (int i = 0; i < LANE_VALUES; i++)
            sums[r][i] += __ldcg(pass.token_sums +
                                 (first + r * TILE + tile_row(lane(), i)) * pass.token_pitch +
                                 op.first_unit + tile_column(lane(), i));
}

template <int ROW_TILES>
static __device__ __forceinline__ void keep_token_deltas(const RowPass &pass, const TileOp &op,
                                                         int r, const float *deltas)
{
    int64_t first = blockIdx.y * pass.batch_size + batch.first_row;

#pragma unroll
    for (int i = 0; i < LANE_VALUES; i++) {
        int row = first_row<ROW_TILES>(pass) + r * TILE + tile_row(lane(), i);

        if (row < batch.rows)
            pass.token_deltas[(first + row) * pass.token_pitch + op.first_unit +
                              tile_column(lane(), i)] = deltas[i];
    }
}

template <int ROW_TILES, bool BAGS>
static __device__ __forceinline__ void go_forward(const RowPass &pass, TileOp op,
                                                  Operands *operands)
{
    uint32_t kept = op.kind == HIDDEN ? kept_values<ROW_TILES>(pass, op) : 0;
    float scale = batch.dropout_scale;
    float sums[2][LANE_VALUES];

#pragma unroll
    for (int i = 0; i < LANE_VALUES; i++) {
        sums[0][i] = i % 2 ? operands->biases[i / 4].y : operands->biases[i / 4].x;
        sums[1][i] = ROW_TILES == 2 ? sums[0][i] : 0;
    }
    multiply_tiles<ROW_TILES>(pass, op, operands->weights, sums);
    if (BAGS && takes_tokens(pass, op))
        add_token_sums<ROW_TILES>(pass, op, sums);
    if (op.activation == BPN_RELU)
        finish_hidden<ROW_TILES>(pass, op, BPN_RELU, kept, scale, sums);
    else if (op.kind == OUTPUT)
        finish_output<ROW_TILES>(pass, op, sums);
    else
        finish_hidden<ROW_TILES>(pass, op, (BpnActivation)op.activation, kept, scale, sums);
}

template <int ROW_TILES, bool BAGS>
static __device__ __forceinline__ void go_back(const RowPass &pass, TileOp op, Operands *operands)
{
    float scale = batch.dropout_scale;
    float sums[2][LANE_VALUES] = {};
    Fragment results[ROW_TILES];

    multiply_tiles<ROW_TILES>(pass, op, operands->weights, sums);
#pragma unroll
    for (int r = 0; r < ROW_TILES; r++) {
        float deltas[LANE_VALUES];

        unpack(deltas, *shared_tile(op.slopes + r));
#pragma unroll
        for (int i = 0; i < LANE_VALUES; i++)
            deltas[i] = deltas[i] * scale * sums[r][i];
        results[r] = pack(deltas);
        if (BAGS && takes_tokens(pass, op))
            keep_token_deltas<ROW_TILES>(pass, op, r, deltas);
    }
    if (op.filled >= 0)
        publish<ROW_TILES>(pass, op, results);
#pragma unroll
    for (int r = 0; r < ROW_TILES; r++)
        saved_tile<ROW_TILES>(pass, op.saved)[r * WARP] = transpose(results[r]);
}

/* From the logits to the output's deltas, for the rows of the loss's warp number `warp`. */
template <int ROW_TILES>
static __device__ __forceinline__ void measure_loss(const RowPass &pass, uint32_t warp)
{
    uint32_t row = (warp * WARP + lane()) / LOSS_LANES;
    int staged_row = first_row<ROW_TILES>(pass) + row;
    bool present = staged_row < batch.rows;
    bool reports = present && block_rank(pass) == 0 && lane() % LOSS_LANES == 0;
    double *sum =
        pass.losses + (blockIdx.y * pass.max_rows +
                       accumulator_index(batch, staged_row, pass.max_rows, pass.training));
    double earlier = reports ? __ldcg(sum) : 0;
    const float *logits = logits_of(pass, row);
    Fragment *deltas = shared + (pass.output_deltas + row / TILE) * WARP;

    await_mail(&mailboxes[pass.output_layer]);
    float loss = row_loss(
        pass.output, LOSS_LANES, present, (const float *)tail_of(pass, row), batch.gradient_scale,
        [&](int unit) { return logits[unit]; },
        [&](uint32_t unit, float gradient) {
            Fragment *at =
                deltas + unit / TILE * ROW_TILES * WARP + tile_lane(row % TILE, unit % TILE);

            ((bf16 *)at)[tile_value(row % TILE, unit % TILE)] = (bf16)gradient;
        });

    deliver(&mailboxes[pass.output_layer + 1]);
    loss = group_sum(loss, LOSS_LANES);
    if (reports)
        *sum = earlier + loss;
}

/* Falls to the warps that made the logits, in block 0. */
template <int ROW_TILES>
static __device__ __forceinline__ void save_output_deltas(const RowPass &pass, int warp)
{
    for (int tile = (pass.first_loss_warp - 1 - warp) & (ROW_WARPS - 1); tile < pass.output_tiles;
         tile += ROW_WARPS) {
        await_mail(&mailboxes[pass.output_layer + 1]);
#pragma unroll
        for (int r = 0; r < ROW_TILES; r++)
            saved_tile<ROW_TILES>(pass, pass.saved_output_deltas +
                                            tile * (pass.max_rows / TILE))[r * WARP] =
                transpose(*shared_tile(pass.output_deltas + tile * ROW_TILES + r));
    }
}

static __device__ __forceinline__ void copy_vectors(void *to, const void *from, int bytes)
{
#pragma unroll 1
    for (int i = threadIdx.x; i < bytes / (int)sizeof(uint4); i += ROW_WARPS * WARP)
        copy_async((uint4 *)to + i, (const uint4 *)from + i);
}

template <int ROW_TILES> static __device__ __forceinline__ void open_mailboxes(const RowPass &pass)
{
    static_assert(MAX_MAILBOXES <= ROW_WARPS, "each warp opens one");
    int number = threadIdx.x / WARP;
    bool used = lane() == 0 && number <= 2 * pass.output_layer + 1;

#if __CUDA_ARCH__ >= 900
    if (pass.cluster_bits > 0) {
        if (used && (number == pass.output_layer || number == pass.output_layer + 1))
            open_mailbox(&mailboxes[number], pass.senders[number]);
        else if (used)
            open_cluster_mailbox(&mailboxes[number], pass.senders[number] * ROW_TILES * TILE_BYTES);
        cluster_barrier();
        return;
    }
#endif
    if (used)
        open_mailbox(&mailboxes[number], pass.senders[number]);
}

/* Brings in the staged rows and the operations, and clears the deltas of absent rows and units. */
template <int ROW_TILES>
static __device__ __forceinline__ void set_up(const RowPass &pass, Staged<float, bf16> staged,
                                              int warp)
{
    int64_t row = blockIdx.y * pass.max_rows + first_row<ROW_TILES>(pass);
    const Fragment *inputs = (const Fragment *)staged.inputs + row / TILE * pass.input_tiles * WARP;
    int ops = ROW_WARPS * pass.ops_per_warp;

#pragma unroll 1
    for (int tile = warp; tile < pass.input_tiles; tile += ROW_WARPS)
#pragma unroll
        for (int r = 0; r < ROW_TILES; r++)
            copy_async(shared_tile(tile * ROW_TILES + r),
                       inputs + (r * pass.input_tiles + tile) * WARP + lane());
    copy_vectors(tail_of(pass, 0), staged.tails + row * pass.output.tail.width,
                 ROW_TILES * TILE * pass.output.tail.width * sizeof(float));
    copy_vectors(&batch, &staged.batch[blockIdx.y], sizeof batch);
    copy_vectors(shared + pass.op_lists * WARP, pass.ops + block_rank(pass) * ops,
                 ops * sizeof(TileOp));
#pragma unroll 1
    for (int tile = warp; tile < pass.output_tiles * ROW_TILES; tile += ROW_WARPS)
        *shared_tile(pass.output_deltas + tile) = Fragment();
    open_mailboxes<ROW_TILES>(pass);
    await_copies();
    __syncthreads();
}

/*
 * A cluster of blocks takes ROW_TILES tiles of one member's rows, and the grid is (groups of rows *
 * cluster size, members). A warp makes one tile of units at a time, and LOSS_LANES lanes share each
 * row's loss. BAGS is a template's parameter so that a dense network pays nothing for them.
 *
 * The result repeats because one warp makes the whole of a tile's sum, in a fixed order, after all
 * its inputs have arrived. Each row has a loss accumulator of its own, which only block 0 of the
 * cluster writes.
 */
template <int ROW_TILES, bool BAGS>
static __global__ void __launch_bounds__(ROW_WARPS *WARP, 1)
    pass_rows(const __grid_constant__ RowPass pass, Staged<float, bf16> staged)
{
    int warp = threadIdx.x / WARP;
    const TileOp *op = (const TileOp *)(shared + pass.op_lists * WARP) + warp * pass.ops_per_warp;
    /* The mask wraps round, so the loss starts at the warp after the last one given a tile. */
    int loss_warp = (warp - pass.first_loss_warp) & (ROW_WARPS - 1);
    Operands operands;

    set_up<ROW_TILES>(pass, staged, warp);
    bool idle = first_row<ROW_TILES>(pass) >= batch.rows;

    /* In this order, so that the update never starts before the one a step earlier has ended. */
    await_previous_kernel();
    admit_next_kernel();
    if (idle)
        return;
#pragma unroll 1
    for (;; op++) {
        fetch(pass, op, &operands);
        if (op->kind != HIDDEN && op->kind != OUTPUT)
            break;
        go_forward<ROW_TILES, BAGS>(pass, *op, &operands);
    }
    if (loss_warp < ROW_TILES * TILE * LOSS_LANES / WARP)
        measure_loss<ROW_TILES>(pass, loss_warp);
    if (!pass.training)
        return;
#pragma unroll 1
    while (op->kind == BACKWARD) {
        go_back<ROW_TILES, BAGS>(pass, *op, &operands);
        op++;
        fetch_weights(pass, op->weights, op->depth, operands.weights);
    }
    if (block_rank(pass) == 0)
        save_output_deltas<ROW_TILES>(pass, warp);
}

static auto row_kernel(const Fused *fused)
{
    if (fused->training.token_pitch > 0)
        return fused->row_tiles == 2 ? pass_rows<2, true> : pass_rows<1, true>;
    return fused->row_tiles == 2 ? pass_rows<2, false> : pass_rows<1, false>;
}

bool prepare_row_kernel(BpnSession *session)
{
    return allow_all_shared_memory(session, row_kernel(session->fused));
}

bool launch_row_kernel(BpnSession *session, const RowPass *pass, int batch, int rows, bool overlaps)
{
    const Fused *fused = session->fused;
    int cluster = 1 << pass->cluster_bits;
    dim3 grid(ceil_div(rows, fused->row_tiles * TILE) * cluster, session->plan->member_count);

    return launch(session, row_kernel(fused),
                  {grid, ROW_WARPS * WARP, fused->shared_bytes, cluster, overlaps}, *pass,
                  staged_batch<float, bf16>(session, batch));
}
