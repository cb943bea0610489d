/* How a warp of the fused path updates a tile of weights, or a lane a bias. threadIdx.x is the
 * lane. */
#ifndef BPN_TILE_UPDATE_CUH
#define BPN_TILE_UPDATE_CUH

#include "fused.cuh"

/* A lane's share of some parameters and of their moments. */
template <int COUNT> struct State {
    float values[COUNT];
    float first[COUNT];
    float second[COUNT];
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
static __device__ __forceinline__ void apply(const float *rule, bool is_bias, State<COUNT> *state,
                                             const float *gradients)
{
#pragma unroll
    for (int i = 0; i < COUNT; i++)
        state->values[i] = bpn_update(OPTIMIZER, rule, is_bias, state->values[i], gradients[i],
                                      &state->first[i], &state->second[i]);
}

template <BpnOptimizer OPTIMIZER>
static __device__ __forceinline__ State<LANE_VALUES> load_tile(const UpdatePass &pass, uint32_t at)
{
    State<LANE_VALUES> tile = {};

    load_fp32_tile(tile.values, pass.weights + at, threadIdx.x);
    load_fp32_tile(tile.first, pass.first_moments + at, threadIdx.x);
    if (has_second_moment(OPTIMIZER))
        load_fp32_tile(tile.second, pass.second_moments + at, threadIdx.x);
    return tile;
}

template <BpnOptimizer OPTIMIZER>
static __device__ __forceinline__ void store_tile(const UpdatePass &pass, uint32_t at,
                                                  const State<LANE_VALUES> &tile)
{
    store_fp32_tile(pass.weights + at, tile.values, threadIdx.x);
    store_fp32_tile(pass.first_moments + at, tile.first, threadIdx.x);
    if (has_second_moment(OPTIMIZER))
        store_fp32_tile(pass.second_moments + at, tile.second, threadIdx.x);
}

template <BpnOptimizer OPTIMIZER>
static __device__ __forceinline__ State<1> load_bias(const UpdatePass &pass, uint32_t at)
{
    return {{__ldcg(pass.weights + at)},
            {__ldcg(pass.first_moments + at)},
            {has_second_moment(OPTIMIZER) ? __ldcg(pass.second_moments + at) : 0}};
}

template <BpnOptimizer OPTIMIZER>
static __device__ __forceinline__ void update_bias(const UpdatePass &pass, uint32_t at, Part part,
                                                   const float *rule, State<1> bias, float gradient)
{
    if (!part.first)
        gradient += __ldcg(pass.partial + at);
    if (!part.last) {
        pass.partial[at] = gradient;
        return;
    }
    apply<OPTIMIZER>(rule, true, &bias, &gradient);
    pass.weights[at] = bias.values[0];
    pass.first_moments[at] = bias.first[0];
    if (has_second_moment(OPTIMIZER))
        pass.second_moments[at] = bias.second[0];
}

#endif
