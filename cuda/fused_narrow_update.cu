/* The second kernel for a narrow network: adds up its blocks' gradients, and applies the optimiser.
 */
#include "fused.cuh"

#include "tile_update.cuh"

constexpr int WARPS = 16;

/* A lane's values of a tile of weights, and then its bias. */
constexpr int SUMS = LANE_VALUES + 1;

/*
 * A block of (lanes, WARPS) takes one tile of weights, and the grid is (tiles of all layers,
 * members). Those of the first tile of inputs also update their units' biases. The result repeats
 * because each warp adds every 16th gradient in order, and the first adds the warps' sums in order.
 */
template <BpnOptimizer OPTIMIZER>
static __global__ void __launch_bounds__(WARPS *WARP, 2)
    update_from_blocks(const __grid_constant__ NarrowPass pass,
                       const __grid_constant__ UpdatePass update, const Batch<float> *batches)
{
    __shared__ float of_warp[WARPS][SUMS][WARP];
    const Batch<float> &batch = batches[blockIdx.y];
    int lane = threadIdx.x;
    int l = 0;

    while (l + 1 < update.layer_count && (int)blockIdx.x >= pass.layers[l + 1].weights)
        l++;

    const TiledLayer &layer = update.layers[l];
    int tile = blockIdx.x - pass.layers[l].weights;
    int unit_tile = tile / layer.input_tiles;
    int input_tile = tile % layer.input_tiles;
    bool owns_bias = input_tile == 0 && lane < TILE;
    uint32_t tile_at = layer.weights + tile * TILE_VALUES;
    uint32_t bias_at = layer.biases + unit_tile * TILE + lane;
    uint32_t member = blockIdx.y * update.parameter_stride;
    float sums[SUMS] = {};

    await_previous_kernel();
    admit_next_kernel();
    if (batch.rows == 0)
        return;
#pragma unroll 4
    for (int block = threadIdx.y; block < pass.blocks; block += WARPS) {
        const float *gradient =
            pass.gradients + (int64_t)(blockIdx.y * pass.blocks + block) * update.parameter_stride;
        float values[SUMS];

        load_fp32_tile(values, gradient + tile_at, lane);
        values[LANE_VALUES] = owns_bias ? __ldcg(gradient + bias_at) : 0;
#pragma unroll
        for (int i = 0; i < SUMS; i++)
            sums[i] += values[i];
    }
#pragma unroll
    for (int i = 0; i < SUMS; i++)
        of_warp[threadIdx.y][i][lane] = sums[i];

    State<LANE_VALUES> state = {};
    State<1> bias = {};

    /* These arrive while the other warps finish. */
    if (threadIdx.y == 0)
        state = load_tile(update, member + tile_at);
    if (threadIdx.y == 0 && owns_bias)
        bias = load_bias(update, member + bias_at);
    __syncthreads();
    if (threadIdx.y > 0)
        return;
    for (int warp = 1; warp < WARPS; warp++)
#pragma unroll
        for (int i = 0; i < SUMS; i++)
            sums[i] += of_warp[warp][i][lane];
    apply<OPTIMIZER>(batch, false, &state, sums);
    store_rounded(update.rounded + blockIdx.y * update.rounded_stride * WARP, layer, unit_tile,
                  input_tile, state.values);
    store_tile(update, member + tile_at, state);
    if (owns_bias)
        update_bias<OPTIMIZER>(update, member + bias_at, batch, bias, sums[LANE_VALUES]);
}

static auto update_kernel(BpnOptimizer optimizer)
{
    switch (optimizer) {
    case BPN_ADAM:
        return update_from_blocks<BPN_ADAM>;
    case BPN_SGD:
        return update_from_blocks<BPN_SGD>;
    case BPN_RMSPROP:
        return update_from_blocks<BPN_RMSPROP>;
    }
    __builtin_unreachable();
}

bool launch_narrow_update(BpnSession *session, int batch)
{
    const Fused *fused = session->fused;
    Launch shape = {dim3(fused->narrow.weight_tiles, session->plan->member_count),
                    dim3(WARP, WARPS)};

    shape.overlaps = true;
    return launch(session, update_kernel(fused->update.optimizer), shape, fused->narrow,
                  fused->update, staged_batch<float, bf16>(session, batch).batch);
}
