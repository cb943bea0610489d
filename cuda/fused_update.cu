/*
 * The fused path's second kernel: a warp sums one tile of a weight gradient over the batch's rows,
 * in order, applies the optimiser to it, and rounds the new weights for the next step.
 */
#include "fused.cuh"

#include "copy.cuh"
#include "tile_update.cuh"

/* The tiles of rows that are in shared memory at once. */
constexpr int SPAN = 16;

/* Starts to copy every STRIDE-th of `count` tiles, from number `first` on. */
template <int STRIDE>
static __device__ __forceinline__ void copy_tiles(Fragment *to, const Fragment *from, int first,
                                                  int count)
{
#pragma unroll
    for (int i = 0; i < SPAN; i += STRIDE)
        if (first + i < count)
            copy_async(to + (first + i) * WARP, from + (first + i) * WARP);
}

/* Adds `count` tiles of rows to a warp's gradients, and to its units' biases' if BIASES. */
template <bool BIASES>
static __device__ __forceinline__ void sum_span(float *gradients, float *bias_sums,
                                                const Fragment *deltas, const Fragment *inputs,
                                                int count)
{
    auto add = [&](int r) {
        Fragment delta = deltas[r * WARP];

        multiply(gradients, delta, inputs[r * WARP]);
        if (BIASES)
            multiply_half(bias_sums, delta, TWO_ONES, TWO_ONES);
    };

    if (count == SPAN) {
#pragma unroll
        for (int r = 0; r < SPAN; r++)
            add(r);
    } else {
#pragma unroll 2
        for (int r = 0; r < count; r++)
            add(r);
    }
}

/*
 * A block takes a patch of UNITS tiles of units by twice as many of inputs, and a warp one tile.
 * The grid is (patches of all layers, members), and a block is (lanes, inputs, units). The warps of
 * the first tile of inputs also update their units' biases.
 *
 * The result repeats because one warp sums a tile over all the rows, in order, and no other warp
 * writes that tile.
 */
template <BpnOptimizer OPTIMIZER, int UNITS>
static __global__ void __launch_bounds__(2 * UNITS * UNITS * WARP, 3)
    update_tiles(const __grid_constant__ UpdatePass pass, Staged<float, bf16> staged)
{
    const int INPUTS = 2 * UNITS;
    extern __shared__ Fragment shared[]; /* [the patch's deltas, then its inputs][SPAN] */
    __shared__ Batch<float> batch;
    int l = 0;

    while (l + 1 < pass.layer_count && (int)blockIdx.x >= pass.layers[l + 1].first_block)
        l++;

    const TiledLayer &layer = pass.layers[l];
    uint32_t patch = blockIdx.x - layer.first_block;
    uint32_t across = (layer.input_tiles + INPUTS - 1) / INPUTS;
    int unit_tile = patch / across * UNITS + threadIdx.z;
    int input_tile = patch % across * INPUTS + threadIdx.y;
    int lane = threadIdx.x;
    bool owns_tile = unit_tile < layer.unit_tiles && input_tile < layer.input_tiles;
    bool sums_biases = owns_tile && input_tile == 0;
    /* Lanes 4 r and 4 r + 1 have the sums of rows r and r + 8. */
    bool owns_bias = sums_biases && lane % 4 < 2;
    uint32_t member = blockIdx.y * pass.parameter_stride;
    uint32_t tile_at =
        member + layer.weights + (unit_tile * layer.input_tiles + input_tile) * TILE_VALUES;
    uint32_t bias_at = member + layer.biases + unit_tile * TILE + tile_row(lane, lane % 2 * 2);
    State<LANE_VALUES> tile = {};
    State<1> bias = {};

    /* The row kernel only reads these, so they can be fetched while it runs. */
    if (threadIdx.y + threadIdx.z == 0 && lane < (int)(sizeof batch / sizeof(uint4)))
        copy_async((uint4 *)&batch + lane, (const uint4 *)&staged.batch[blockIdx.y] + lane);
    if (owns_tile)
        tile = load_tile(pass, tile_at);
    if (owns_bias)
        bias = load_bias(pass, bias_at);

    Fragment *deltas = shared + threadIdx.z * SPAN * WARP + lane;
    Fragment *inputs = shared + (UNITS + threadIdx.y) * SPAN * WARP + lane;
    const Fragment *saved = pass.saved + blockIdx.y * pass.saved_stride * WARP;
    const Fragment *all_deltas = saved + layer.saved_deltas * WARP;
    const Fragment *all_inputs = l > 0 ? saved + layer.saved_inputs * WARP
                                       : (const Fragment *)staged.transposed_inputs +
                                             blockIdx.y * layer.input_tiles * pass.row_tiles * WARP;
    float gradients[LANE_VALUES] = {};
    float bias_sums[4] = {};

    all_deltas += unit_tile * pass.row_tiles * WARP + lane;
    all_inputs += input_tile * pass.row_tiles * WARP + lane;
    await_previous_kernel();
    admit_next_kernel();
#pragma unroll 1
    for (int first = 0;; first += SPAN) {
        /* The batch's size may not have arrived yet, so this copies as if it were full. */
        if (unit_tile < layer.unit_tiles)
            copy_tiles<INPUTS>(deltas, all_deltas + first * WARP, threadIdx.y,
                               pass.row_tiles - first);
        if (input_tile < layer.input_tiles)
            copy_tiles<UNITS>(inputs, all_inputs + first * WARP, threadIdx.z,
                              pass.row_tiles - first);
        await_copies();
        __syncthreads();

        int left = (batch.rows + TILE - 1) / TILE - first;

        if (sums_biases)
            sum_span<true>(gradients, bias_sums, deltas, inputs, min(left, SPAN));
        else if (owns_tile)
            sum_span<false>(gradients, bias_sums, deltas, inputs, min(left, SPAN));
        if (left <= SPAN)
            break;
        __syncthreads();
    }
    if (!owns_tile || batch.rows == 0)
        return;
    apply<OPTIMIZER>(batch, false, &tile, gradients);
    store_rounded(pass.rounded + blockIdx.y * pass.rounded_stride * WARP, layer, unit_tile,
                  input_tile, tile.values);
    store_tile(pass, tile_at, tile);
    if (owns_bias)
        update_bias<OPTIMIZER>(pass, bias_at, batch, bias, lane % 2 ? bias_sums[2] : bias_sums[0]);
}

/*
 * Makes the bf16 copies of a layer's new weights. A block is one warp, which rounds one tile and
 * sums nothing. The grid is (input tiles, unit tiles).
 */
static __global__ void round_layer(TiledLayer layer, const float *parameters, Fragment *rounded)
{
    float weights[LANE_VALUES];

    load_fp32_tile(weights,
                   parameters + layer.weights + (blockIdx.y * gridDim.x + blockIdx.x) * TILE_VALUES,
                   threadIdx.x);
    store_rounded(rounded, layer, blockIdx.y, blockIdx.x, weights);
}

bool round_tiles(BpnSession *session, int member)
{
    const UpdatePass *pass = &session->fused->update;

    for (int l = 0; l < pass->layer_count; l++) {
        const TiledLayer *layer = &pass->layers[l];

        if (!launch(session, round_layer, {dim3(layer->input_tiles, layer->unit_tiles), WARP},
                    *layer, pass->weights + member * pass->parameter_stride,
                    pass->rounded + member * pass->rounded_stride * WARP))
            return false;
    }
    return true;
}

template <int UNITS> static auto kernel_for_patch(BpnOptimizer optimizer)
{
    switch (optimizer) {
    case BPN_ADAM:
        return update_tiles<BPN_ADAM, UNITS>;
    case BPN_SGD:
        return update_tiles<BPN_SGD, UNITS>;
    case BPN_RMSPROP:
        return update_tiles<BPN_RMSPROP, UNITS>;
    }
    __builtin_unreachable();
}

static auto update_kernel(const UpdatePass *pass)
{
    return pass->patch_size == 2 ? kernel_for_patch<2>(pass->optimizer)
                                 : kernel_for_patch<1>(pass->optimizer);
}

bool prepare_update_kernel(BpnSession *session)
{
    return allow_all_shared_memory(session, update_kernel(&session->fused->update));
}

bool launch_update_kernel(BpnSession *session, int batch)
{
    const UpdatePass *pass = &session->fused->update;
    Launch shape = {dim3(pass->blocks, session->plan->member_count),
                    dim3(WARP, 2 * pass->patch_size, pass->patch_size),
                    3 * pass->patch_size * SPAN * TILE_BYTES};

    shape.overlaps = true;
    return launch(session, update_kernel(pass), shape, *pass,
                  staged_batch<float, bf16>(session, batch));
}
