/*
 * The fused path's first kernel for large batches of a narrow network of ReLUs.
 *
 * A block keeps all the weights in shared memory, and the whole gradient in its warps' registers.
 * It takes one group of rows after another forward, to the loss and back, and adds their share to
 * that gradient. So no activation leaves the chip, and a block writes one gradient however many
 * rows it has had. fused_narrow_update.cu adds up the blocks' gradients.
 */
#include "fused.cuh"

#include "shared_tile.cuh"

constexpr int GROUP_TILES = 4;
constexpr int GROUP_ROWS = GROUP_TILES * TILE;
/* A warp makes one tile of units for this many tiles of rows, which share its loads of weights. */
constexpr int SHARE_TILES = 2;
constexpr int SHARES = GROUP_TILES / SHARE_TILES;

/* A block's warps, and the tiles of the gradient that each can hold. */
template <int WARP_COUNT, int HELD_TILES, int BLOCKS> struct BlockShape {
    static constexpr int WARPS = WARP_COUNT;
    static constexpr int HELD = HELD_TILES;
    static constexpr int TILES = WARPS * HELD;
    static constexpr int RESIDENT = BLOCKS; /* on a multiprocessor */
};

typedef BlockShape<8, 4, 2> SmallBlock;
typedef BlockShape<16, 11, 1> LargeBlock;

/* With fewer rows, loading the weights and storing the gradient is most of a block's work. */
static const int64_t LEAST_BATCH = 2048;
static const int64_t MAX_ROWS = 65536;

/* What a tile of the gradient is the product of, and where it and its weights belong. */
struct TilePlace {
    int32_t deltas;
    int32_t inputs;
    int32_t parameter;
    int32_t rounded;
};

extern __shared__ SharedTile chip[];
static __shared__ Batch<float> batch;

static __device__ __forceinline__ int lane()
{
    return threadIdx.x % WARP;
}

static __device__ __forceinline__ int warp()
{
    return threadIdx.x / WARP;
}

static __device__ __forceinline__ int warps()
{
    return blockDim.x / WARP;
}

static __device__ __forceinline__ float *floats_at(int tile)
{
    return (float *)(chip + tile);
}

static __device__ __forceinline__ TilePlace *tile_places(const NarrowPass &pass)
{
    return (TilePlace *)(chip + pass.tile_places);
}

static __device__ __forceinline__ float *block_gradient(const NarrowPass &pass,
                                                        const UpdatePass &update)
{
    return pass.gradients +
           (int64_t)(blockIdx.y * gridDim.x + blockIdx.x) * update.parameter_stride;
}

/* Calls visit(number among the biases of all layers, place among the parameters). */
template <typename Visit>
static __device__ __forceinline__ void for_biases(const NarrowPass &pass, const UpdatePass &update,
                                                  Visit visit)
{
    for (int l = 0; l < update.layer_count; l++)
        for (int unit = threadIdx.x; unit < update.layers[l].unit_tiles * TILE; unit += blockDim.x)
            visit(pass.layers[l].biases * TILE + unit, update.layers[l].biases + unit);
}

static __device__ __forceinline__ void place_tiles(const NarrowPass &pass, const UpdatePass &update)
{
    for (int l = 0; l < update.layer_count; l++) {
        const TiledLayer &layer = update.layers[l];
        const ChipLayer &on_chip = pass.layers[l];

        for (int tile = threadIdx.x; tile < layer.unit_tiles * layer.input_tiles;
             tile += blockDim.x)
            tile_places(pass)[on_chip.weights + tile] = {
                on_chip.deltas + tile / layer.input_tiles * GROUP_TILES,
                on_chip.inputs + tile % layer.input_tiles * GROUP_TILES,
                layer.weights + tile * TILE_VALUES, layer.forward + tile};
    }
}

/* Brings in the weights, and clears the deltas of the output's padding. */
template <typename Shape>
static __device__ __forceinline__ void set_up(const NarrowPass &pass, const UpdatePass &update,
                                              Part part)
{
    const Fragment *rounded = update.rounded + blockIdx.y * update.rounded_stride * WARP + lane();
    int last = update.layer_count - 1;
    Fragment weights[Shape::HELD];

#pragma unroll
    for (int held = 0; held < Shape::HELD; held++)
        if (int tile = held * Shape::WARPS + warp(); tile < pass.weight_tiles)
            weights[held] = __ldcg(rounded + tile_places(pass)[tile].rounded * WARP);
    for_biases(pass, update, [&](int number, int at) {
        floats_at(pass.biases)[number] =
            __ldcg(update.weights + blockIdx.y * update.parameter_stride + at);
        floats_at(pass.bias_sums)[number] = part.first ? 0 : block_gradient(pass, update)[at];
    });
#pragma unroll
    for (int held = 0; held < Shape::HELD; held++)
        if (int tile = held * Shape::WARPS + warp(); tile < pass.weight_tiles)
            chip[tile].store(as_right(weights[held]));
    for (int tile = warp(); tile < update.layers[last].unit_tiles * GROUP_TILES; tile += warps())
        chip[pass.layers[last].deltas + tile].store(Fragment());
}

/* The stage may hold anything where a whole tile of rows is absent. */
static __device__ __forceinline__ void load_inputs(const NarrowPass &pass, int input_tiles,
                                                   const bf16 *staged, int first_row)
{
    const Fragment *inputs = (const Fragment *)staged + lane() +
                             (blockIdx.y * pass.max_rows + first_row) / TILE * input_tiles * WARP;

#pragma unroll 2
    for (int i = warp(); i < input_tiles * GROUP_TILES; i += warps()) {
        int r = i % GROUP_TILES;

        chip[pass.layers[0].inputs + i].store(
            first_row + r * TILE < batch.rows
                ? __ldg(inputs + (r * input_tiles + i / GROUP_TILES) * WARP)
                : Fragment());
    }
}

/* `first_row` and `first_unit` are the tile's. */
static __device__ __forceinline__ Fragment activate(float *z, int l, int first_row, int first_unit)
{
#pragma unroll
    for (int i = 0; i < LANE_VALUES; i++)
        z[i] = bpn_activate_unit(BPN_RELU, z[i]);
    if (batch.dropout_threshold > 0)
#pragma unroll
        for (int i = 0; i < LANE_VALUES; i++) {
            /* Spelled so that the compiler sees neighbours share a hash. */
            uint32_t pair = (first_unit + tile_column(lane(), i & ~1)) / 2;

            z[i] *= dropout_factor(batch, l, first_row + tile_row(lane(), i), 2 * pair + i % 2);
        }
    return pack(z);
}

static __device__ __forceinline__ void store_logits(const NarrowPass &pass, const float *z,
                                                    int first_row, int first_unit)
{
#pragma unroll
    for (int i = 0; i < LANE_VALUES; i += 2)
        *(float2 *)(floats_at(pass.logits) + (first_row + tile_row(lane(), i)) * pass.logit_pitch +
                    first_unit + tile_column(lane(), i)) = {z[i], z[i + 1]};
}

static __device__ __forceinline__ void go_forward(const NarrowPass &pass, const UpdatePass &update,
                                                  int l, int first_row)
{
    const TiledLayer &layer = update.layers[l];
    const ChipLayer &on_chip = pass.layers[l];

#pragma unroll 1
    for (int item = warp(); item < layer.unit_tiles * SHARES; item += warps()) {
        int tile = item / SHARES;
        int first = item % SHARES * SHARE_TILES;
        const SharedTile *weights = chip + on_chip.weights + tile * layer.input_tiles;
        const float *biases = floats_at(pass.biases) + (on_chip.biases + tile) * TILE;
        float z[SHARE_TILES][LANE_VALUES];

#pragma unroll
        for (int i = 0; i < SHARE_TILES * LANE_VALUES; i++)
            z[i / LANE_VALUES][i % LANE_VALUES] = biases[tile_column(lane(), i % LANE_VALUES)];
#pragma unroll 2
        for (int k = 0; k < layer.input_tiles; k++) {
            Fragment right = weights[k].right();

#pragma unroll
            for (int r = 0; r < SHARE_TILES; r++)
                multiply(z[r], chip[on_chip.inputs + k * GROUP_TILES + first + r].left(), right);
        }
#pragma unroll
        for (int r = 0; r < SHARE_TILES; r++)
            if (l == update.layer_count - 1)
                store_logits(pass, z[r], (first + r) * TILE, tile * TILE);
            else
                chip[pass.layers[l + 1].inputs + tile * GROUP_TILES + first + r].store(
                    activate(z[r], l, first_row + (first + r) * TILE, tile * TILE));
    }
}

/* From the logits to the output's deltas. Returns the loss of the lane's row. */
template <int ROW_LANES>
static __device__ __forceinline__ float measure_loss(const NarrowPass &pass, int output_deltas,
                                                     const float *tails, int first_row)
{
    int row = threadIdx.x / ROW_LANES;
    bool present = first_row + row < batch.rows;
    const float *logits = floats_at(pass.logits) + row * pass.logit_pitch;
    auto store = [&](uint32_t unit, float gradient) {
        chip[output_deltas + unit / TILE * GROUP_TILES + row / TILE].at(row % TILE, unit % TILE) =
            (bf16)gradient;
    };

    for (int unit = threadIdx.x % ROW_LANES; !present && unit < pass.output.units;
         unit += ROW_LANES)
        store(unit, 0);
    tails += (int64_t)(blockIdx.y * pass.max_rows + first_row + row) * pass.output.tail.width;
    return group_sum(row_loss(
                         pass.output, ROW_LANES, present, tails, batch.gradient_scale,
                         [&](int unit) { return logits[unit]; }, store),
                     ROW_LANES);
}

/* From layer l's deltas to those of the layer below. A value that dropout took is 0 as well. */
static __device__ __forceinline__ void go_back(const NarrowPass &pass, const UpdatePass &update,
                                               int l)
{
    const TiledLayer &layer = update.layers[l];
    const ChipLayer &on_chip = pass.layers[l];

#pragma unroll 1
    for (int item = warp(); item < layer.input_tiles * SHARES; item += warps()) {
        int tile = item / SHARES;
        int first = item % SHARES * SHARE_TILES;
        float sums[SHARE_TILES][LANE_VALUES] = {};

#pragma unroll 2
        for (int k = 0; k < layer.unit_tiles; k++) {
            Fragment right =
                chip[on_chip.weights + k * layer.input_tiles + tile].transposed_right();

#pragma unroll
            for (int r = 0; r < SHARE_TILES; r++)
                multiply(sums[r], chip[on_chip.deltas + k * GROUP_TILES + first + r].left(), right);
        }
#pragma unroll
        for (int r = 0; r < SHARE_TILES; r++) {
            int at = tile * GROUP_TILES + first + r;
            float values[LANE_VALUES];

            unpack(values, chip[on_chip.inputs + at].left());
#pragma unroll
            for (int i = 0; i < LANE_VALUES; i++)
                sums[r][i] *= bpn_slope(BPN_RELU, 0.0f, values[i]) * batch.dropout_scale;
            chip[pass.layers[l - 1].deltas + at].store(pack(sums[r]));
        }
    }
}

/* Calls visit(gradient, place) for each of the warp's tiles. */
template <typename Shape, typename Visit>
static __device__ __forceinline__ void for_held(const NarrowPass &pass,
                                                float (*gradients)[LANE_VALUES], Visit visit)
{
#pragma unroll
    for (int held = 0; held < Shape::HELD; held++)
        if (int tile = held * Shape::WARPS + warp(); tile < pass.weight_tiles)
            visit(gradients[held], tile_places(pass)[tile]);
}

static __device__ __forceinline__ void add_gradient(float *gradient, TilePlace place)
{
#pragma unroll
    for (int r = 0; r < GROUP_TILES; r++)
        multiply(gradient, chip[place.deltas + r].transposed_left(),
                 chip[place.inputs + r].transposed_right());
}

/* The deltas of all layers lie end to end. Lanes 4 r and 4 r + 1 take units r and r + 8. */
static __device__ __forceinline__ void add_bias_gradients(const NarrowPass &pass)
{
#pragma unroll 1
    for (int tile = warp(); tile < pass.unit_tiles; tile += warps()) {
        float sums[4] = {};

#pragma unroll
        for (int r = 0; r < GROUP_TILES; r++)
            multiply_half(sums,
                          chip[pass.layers[0].deltas + tile * GROUP_TILES + r].transposed_left(),
                          TWO_ONES, TWO_ONES);
        if (lane() % 4 < 2)
            floats_at(pass.bias_sums)[tile * TILE + tile_row(lane(), lane() % 2 * 2)] +=
                lane() % 2 ? sums[2] : sums[0];
    }
}

/*
 * The grid is (blocks, members), and the blocks take a member's groups of rows in turn. Within a
 * layer the warps divide the tiles of results, and a barrier follows. The warps hold the tiles of
 * the gradient in turn. The parts of a batch add to the same gradients.
 *
 * The result repeats because one warp makes the whole of each sum, over its block's groups in
 * order. Each row of a block has a loss accumulator of its own.
 */
template <typename Shape>
static __global__ void __launch_bounds__(Shape::WARPS *WARP, Shape::RESIDENT)
    sum_on_chip(const __grid_constant__ NarrowPass pass, const __grid_constant__ UpdatePass update,
                Staged<float, bf16> staged, Part part)
{
    const int ROW_LANES = Shape::WARPS * WARP / GROUP_ROWS; /* share a row's loss */
    float gradients[Shape::HELD][LANE_VALUES] = {};
    int last = update.layer_count - 1;
    double loss = 0;

    if (threadIdx.x == 0)
        batch = staged.batch[blockIdx.y];
    place_tiles(pass, update);
    __syncthreads();
    await_previous_kernel();
    admit_next_kernel();
    if (batch.rows == 0)
        return;
    set_up<Shape>(pass, update, part);
    if (!part.first)
        for_held<Shape>(pass, gradients, [&](float *gradient, TilePlace place) {
            load_fp32_tile(gradient, block_gradient(pass, update) + place.parameter, lane());
        });
    for (int first = blockIdx.x * GROUP_ROWS; first < batch.rows; first += gridDim.x * GROUP_ROWS) {
        load_inputs(pass, update.layers[0].input_tiles, staged.inputs, first);
        __syncthreads();
        for (int l = 0; l <= last; l++) {
            go_forward(pass, update, l, first);
            __syncthreads();
        }
        loss += measure_loss<ROW_LANES>(pass, pass.layers[last].deltas, staged.tails, first);
        __syncthreads();
        for (int l = last; l > 0; l--) {
            go_back(pass, update, l);
            __syncthreads();
        }
        for_held<Shape>(pass, gradients, add_gradient);
        add_bias_gradients(pass);
        __syncthreads();
    }
    for_held<Shape>(pass, gradients, [&](float *gradient, TilePlace place) {
        store_fp32_tile(block_gradient(pass, update) + place.parameter, gradient, lane());
    });
    for_biases(pass, update, [&](int number, int at) {
        block_gradient(pass, update)[at] = floats_at(pass.bias_sums)[number];
    });
    /* Atomic only so that nothing waits for the old value: no other thread adds to this one. */
    if (threadIdx.x % ROW_LANES == 0)
        atomicAdd(pass.losses + blockIdx.y * pass.max_rows + blockIdx.x * GROUP_ROWS +
                      threadIdx.x / ROW_LANES,
                  loss);
}

static void lay_out_chip(NarrowPass *pass, const UpdatePass *update)
{
    const TiledLayer *layers = update->layers;
    int last = update->layer_count - 1;
    uint32_t used = 0;
    uint32_t units = 0;

    for (int l = 0; l <= last; l++) {
        pass->layers[l].weights = take(&used, layers[l].unit_tiles * layers[l].input_tiles);
        pass->layers[l].biases = take(&units, layers[l].unit_tiles);
    }
    pass->weight_tiles = (int32_t)used;
    pass->unit_tiles = (int32_t)units;
    for (int l = 0; l <= last; l++)
        pass->layers[l].deltas = take(&used, layers[l].unit_tiles * GROUP_TILES);
    for (int l = 0; l <= last; l++)
        pass->layers[l].inputs = take(&used, layers[l].input_tiles * GROUP_TILES);
    pass->logit_pitch = layers[last].unit_tiles * TILE + 8; /* off the banks of the row above */
    pass->logits = take_bytes(&used, GROUP_ROWS * pass->logit_pitch * sizeof(float));
    pass->biases = take_bytes(&used, units * TILE * sizeof(float));
    pass->bias_sums = take_bytes(&used, units * TILE * sizeof(float));
    pass->tile_places = take_bytes(&used, pass->weight_tiles * sizeof(TilePlace));
    pass->shared_bytes = used * TILE_BYTES;
}

static bool is_small(const NarrowPass *pass)
{
    return pass->weight_tiles <= SmallBlock::TILES;
}

void shape_narrow_kernel(Fused *fused, const BpnPlan *plan, const Gpu *gpu)
{
    NarrowPass *pass = &fused->narrow;

    for (int l = 0; l < plan->network.layer_count - 1; l++)
        if (plan->network.layers[l].activation != BPN_RELU)
            return;
    lay_out_chip(pass, &fused->update);
    if (plan->batch_size < LEAST_BATCH || plan->bags.tokens > 0 ||
        pass->weight_tiles > LargeBlock::TILES || pass->shared_bytes > dynamic_shared_limit(gpu))
        return;
    pass->output = describe_output(plan);
    pass->max_rows = (int32_t)round_up(part_rows(plan->batch_size, MAX_ROWS), GROUP_ROWS);

    /* As few blocks as keep the longest one's share, since each adds a gradient to be summed. */
    int64_t groups = pass->max_rows / GROUP_ROWS;
    int64_t resident = is_small(pass) ? SmallBlock::RESIDENT : LargeBlock::RESIDENT;
    int64_t room = gpu->multiprocessors * resident / plan->member_count;

    pass->blocks = (int32_t)ceil_div(groups, ceil_div(groups, greatest(room, 1)));
}

static auto narrow_kernel(const NarrowPass *pass)
{
    return is_small(pass) ? sum_on_chip<SmallBlock> : sum_on_chip<LargeBlock>;
}

bool prepare_narrow_kernel(BpnSession *session)
{
    return allow_all_shared_memory(session, narrow_kernel(&session->fused->narrow));
}

bool launch_narrow_kernel(BpnSession *session, int batch, Part part)
{
    const NarrowPass *pass = &session->fused->narrow;
    Launch shape = {dim3(pass->blocks, session->plan->member_count),
                    (is_small(pass) ? SmallBlock::WARPS : LargeBlock::WARPS) * WARP,
                    pass->shared_bytes};

    /* It reads the stage before it waits, so the first must not overtake the gather. */
    shape.overlaps = batch > 0;
    return launch(session, narrow_kernel(pass), shape, *pass, session->fused->update,
                  staged_batch<float, bf16>(session, batch), part);
}
