/* How a warp of the fused path updates a tile of weights, or a lane a bias. threadIdx.x is the
 * lane. */
#ifndef BPN_TILE_UPDATE_CUH
#define BPN_TILE_UPDATE_CUH

#include "fused.cuh"
#include "moments.cuh"

/* A lane's share of some parameters and of their moments. */
template <int COUNT> struct State {
    float values[COUNT];
    float moments[COUNT];
};

static __device__ __forceinline__ void store_rounded(Fragment *rounded, const TiledLayer &layer,
                                                     int unit_tile, int input_tile,
                                                     const float *weights)
{
    Fragment tile = pack(weights);

    rounded += threadIdx.x % WARP;
    rounded[(layer.forward + unit_tile * layer.input_tiles + input_tile) * WARP] = as_right(tile);
    if (layer.backward >= 0)
        rounded[(layer.backward + input_tile * layer.unit_tiles + unit_tile) * WARP] =
            as_right(transpose(tile));
}

template <BpnOptimizer OPTIMIZER, int COUNT>
static __device__ __forceinline__ void apply(const Batch<float> &batch, bool is_bias,
                                             State<COUNT> *state, const float *gradients)
{
#pragma unroll
    for (int i = 0; i < COUNT; i++)
        state->values[i] = update_in_bf16(OPTIMIZER, batch, is_bias, state->values[i], gradients[i],
                                          &state->moments[i]);
}

static __device__ __forceinline__ State<LANE_VALUES> load_tile(const UpdatePass &pass, uint32_t at)
{
    State<LANE_VALUES> tile = {};

    load_fp32_tile(tile.values, pass.weights + at, threadIdx.x);
    load_fp32_tile(tile.moments, pass.moments + at, threadIdx.x);
    return tile;
}

static __device__ __forceinline__ void store_tile(const UpdatePass &pass, uint32_t at,
                                                  const State<LANE_VALUES> &tile)
{
    store_fp32_tile(pass.weights + at, tile.values, threadIdx.x);
    store_fp32_tile(pass.moments + at, tile.moments, threadIdx.x);
}

static __device__ __forceinline__ State<1> load_bias(const UpdatePass &pass, uint32_t at)
{
    return {{__ldcg(pass.weights + at)}, {__ldcg(pass.moments + at)}};
}

template <BpnOptimizer OPTIMIZER>
static __device__ __forceinline__ void update_bias(const UpdatePass &pass, uint32_t at,
                                                   const Batch<float> &batch, State<1> bias,
                                                   float gradient)
{
    apply<OPTIMIZER>(batch, true, &bias, &gradient);
    pass.weights[at] = bias.values[0];
    pass.moments[at] = bias.moments[0];
}

#endif
