/*
 * How training in bf16 keeps the optimiser's two moments: as two bf16 values in one word. Memory
 * sets the speed of a large update, and this saves over a quarter of its traffic.
 *
 * The first moment is the upper half, so the word read as a float is that moment to within its
 * rounding. SGD's only moment has the whole word.
 */
#ifndef BPN_MOMENTS_CUH
#define BPN_MOMENTS_CUH

#include "stage.cuh"

/*
 * As bpn_update. A step may change a moment by less than its last bit, so rounding to the nearest
 * would stall it. It is rounded up or down by a chance that makes it right on average. The chance
 * comes from the step's key, so the result repeats.
 */
static __device__ __forceinline__ float update_in_bf16(BpnOptimizer optimizer,
                                                       const Batch<float> &batch, bool is_bias,
                                                       float value, float gradient, float *moments)
{
    const unsigned UPPER_HALVES = 0x7632;
    uint32_t word = __float_as_uint(*moments);
    uint32_t dither = batch.dropout_key >> 16;
    float first = __uint_as_float(word & 0xffff0000);
    float second = __uint_as_float(word << 16);

    if (!has_second_moment(optimizer))
        return bpn_update(optimizer, batch.rule, is_bias, value, gradient, moments, &second);
    value = bpn_update(optimizer, batch.rule, is_bias, value, gradient, &first, &second);
    *moments = __uint_as_float(__byte_perm(__float_as_uint(second) + dither,
                                           __float_as_uint(first) + dither, UPPER_HALVES));
    return value;
}

#endif
