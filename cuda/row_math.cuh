/*
 * A row's loss and dropout, for every path. A group of neighbouring lanes shares a row, and their
 * number is a power of two. Every lane of the warp must call the functions that take `lanes`, with
 * the same value.
 */
#ifndef BPN_ROW_MATH_CUH
#define BPN_ROW_MATH_CUH

#include "model/loss.h"
#include "stage.cuh"

/*
 * Gives every lane its group's sum. Lanes 1, 2, 4, ... apart swap what they have and add it, so the
 * order of the additions is fixed.
 */
template <typename real> static __device__ __forceinline__ real group_sum(real value, int lanes)
{
#pragma unroll
    for (int distance = 1; distance < WARP && distance < lanes; distance *= 2)
        value += __shfl_xor_sync(ALL_LANES, value, distance);
    return value;
}

struct OutputLayer {
    BpnRowLayout tail;
    BpnLoss loss;
    BpnActivation activation;
    int32_t units;
    bool has_quantiles;
    double power;
};

static inline OutputLayer describe_output(const BpnPlan *plan)
{
    const BpnLayer *layer = bpn_output_layer(&plan->network);

    return {tail_layout(plan->row), plan->network.loss,       layer->activation,
            layer->units,           plan->network.levels > 0, plan->network.power};
}

/* ln(sum(exp(z))) is max + log_sum. */
template <typename real> struct Normaliser {
    real max;
    real log_sum;
};

template <typename real, typename Logit>
static __device__ __forceinline__ Normaliser<real> softmax_normaliser(int units, int lanes,
                                                                      Logit logit)
{
    int lane = threadIdx.x & (lanes - 1);
    real max = -INFINITY;
    real sum = 0;

#pragma unroll 1
    for (int unit = lane; unit < units; unit += lanes)
        max = fmax(max, logit(unit));
#pragma unroll
    for (int distance = 1; distance < WARP && distance < lanes; distance *= 2)
        max = fmax(max, __shfl_xor_sync(ALL_LANES, max, distance));
#pragma unroll 1
    for (int unit = lane; unit < units; unit += lanes)
        sum += exp(logit(unit) - max);
    return {max, log(group_sum(sum, lanes))};
}

/*
 * Returns this lane's share of a row's weighted loss, and hands store(unit, gradient) the gradient
 * of the batch's mean loss at each z. For a row that is not `present` it reads and stores nothing.
 */
template <typename real, typename Logit, typename Store>
static __device__ __forceinline__ real row_loss(OutputLayer output, int lanes, bool present,
                                                const real *tail, real gradient_scale, Logit logit,
                                                Store store)
{
    int units = present ? output.units : 0;
    bool softmax = output.activation == BPN_SOFTMAX;
    real weight = present ? bpn_row_weight(output.tail, tail) : 0;
    Normaliser<real> normaliser = {};
    real loss = 0;

    if (softmax)
        normaliser = softmax_normaliser<real>(units, lanes, logit);
#pragma unroll 1
    for (int unit = threadIdx.x & (lanes - 1); unit < units; unit += lanes) {
        real z = logit(unit);
        real target = bpn_row_target(output.tail, tail, unit);
        real gradient;

        loss += softmax ? bpn_softmax_loss(z, normaliser.max, normaliser.log_sum, target, &gradient)
                : output.has_quantiles && unit > 0
                    ? bpn_pinball_loss(unit - 1, z, target, &gradient)
                    : bpn_unit_loss(output.loss, (real)output.power, output.activation, z, target,
                                    &gradient);
        store(unit, gradient * weight * gradient_scale);
    }
    return weight * loss;
}

/*
 * Which of a member's `max_rows` accumulators takes a staged row's loss. In validation that follows
 * from the row's entry in the list, so the sums are the same however the entries are divided among
 * calls.
 */
template <typename real>
static __device__ __forceinline__ int accumulator_index(const Batch<real> &batch, int row,
                                                        int max_rows, bool training)
{
    return training ? row : (int)((batch.first_row + row) % (uint32_t)max_rows);
}

/* What dropout multiplies a hidden unit by. */
template <typename real>
static __device__ __forceinline__ real dropout_factor(const Batch<real> &batch, int layer, int row,
                                                      uint32_t unit)
{
    uint32_t key = bpn_dropout_row_key(batch.dropout_key, layer, batch.first_row + row);

    return bpn_dropout_keeps(key, unit, batch.dropout_threshold) ? batch.dropout_scale : 0;
}

#endif
