/*
 * The lanes of a vector are different units, and each unit adds its own terms in order, so the
 * width changes no bit. A panel of the table serves every row of the block while it is in the
 * cache.
 */
#include "model/layers.h"

#ifdef __x86_64__
#include <immintrin.h>
#endif

#include "model/exact.h"
#include "model/terms.h"

#define TILE_ROWS 4
#define RUN_UNITS 64

/* Without a branch, which would be mispredicted half of the time. */
BPN_SHARED int32_t list_row(const real *x, int32_t inputs, int32_t *rows, real *values)
{
    int32_t count = 0;

#pragma GCC unroll 4
    for (int32_t i = 0; i < inputs; i++) {
        real value = x[i];

        rows[count] = i;
        values[count] = value;
        count += value != 0;
    }
    return count;
}

static void list_terms(const BpnLayerValues *x, int32_t inputs, const BpnTerms *terms)
{
    for (int64_t r = 0; r < x->count; r++)
        terms->counts[r] = list_row((const real *)x->values + r * x->stride, inputs,
                                    terms->table_rows + r * terms->stride,
                                    (real *)terms->values + r * terms->stride);
}

BPN_SHARED bool starts_tile(const BpnTerms *terms, int64_t first, int32_t count, int32_t inputs)
{
    for (int64_t r = first; r < first + TILE_ROWS; r++)
        if (r == count || terms->counts[r] < inputs)
            return false;
    return true;
}

/* The look-ups have a loop of their own, so that the other can be vectorised. */
BPN_SHARED void activate_run(BpnActivation activation, real *values, int64_t count)
{
    BpnStart starts[RUN_UNITS];

    for (int64_t u = 0; u < count; u++)
        starts[u] = bpn_activation_start(activation, values[u]);
    for (int64_t u = 0; u < count; u++)
        values[u] = bpn_activation_from(activation, values[u], starts[u]);
}

/* `activation` is a constant at each call. The last vector runs into the padding. */
BPN_SHARED void activate_units(BpnActivation activation, int32_t units, const BpnLayerValues *z,
                               int lanes)
{
    int64_t padded = bpn_padded(units, lanes);

    for (int64_t r = 0; r < z->count; r++)
        for (int64_t u = 0; u < padded; u += RUN_UNITS)
            activate_run(activation, (real *)z->values + r * z->stride + u,
                         BPN_MIN(padded - u, RUN_UNITS));
}

BPN_SHARED void activate(const BpnLayer *layer, const BpnLayerValues *z, int lanes)
{
    switch (layer->activation) {
    case BPN_LINEAR:
        break;
    case BPN_RELU:
        activate_units(BPN_RELU, layer->units, z, lanes);
        break;
    case BPN_SIGMOID:
        activate_units(BPN_SIGMOID, layer->units, z, lanes);
        break;
    case BPN_TANH:
        activate_units(BPN_TANH, layer->units, z, lanes);
        break;
    case BPN_GELU:
        activate_units(BPN_GELU, layer->units, z, lanes);
        break;
    case BPN_SILU:
        activate_units(BPN_SILU, layer->units, z, lanes);
        break;
    case BPN_SOFTMAX:
        for (int64_t r = 0; r < z->count; r++)
            bpn_exact_softmax((real *)z->values + r * z->stride, layer->units, 1);
        break;
    }
}

#define VECTOR_BYTES 16
#define TARGET
#define AT_WIDTH(name) name##_portable
#include "model/layers_at_width.h"

#ifdef __x86_64__
#define VECTOR_BYTES 32
#define TARGET __attribute__((target("avx2")))
#define AT_WIDTH(name) name##_avx2
#include "model/layers_at_width.h"

#define VECTOR_BYTES 64
#define TARGET __attribute__((target("avx512f")))
#define AT_WIDTH(name) name##_avx512
#include "model/layers_at_width.h"

/* Stores the lanes of a group that are wanted and not 0, side by side, and returns which. */
__attribute__((target("avx512f"))) static inline __mmask16
pack_group(const real *x, __mmask16 wanted, real *packed)
{
#ifdef BPN_DOUBLE
    __m512d group = _mm512_loadu_pd(x);
    __mmask8 kept = _mm512_mask_cmpneq_pd_mask((__mmask8)wanted, group, _mm512_setzero_pd());

    _mm512_storeu_pd(packed, _mm512_maskz_compress_pd(kept, group));
#else
    __m512 group = _mm512_loadu_ps(x);
    __mmask16 kept = _mm512_mask_cmpneq_ps_mask(wanted, group, _mm512_setzero_ps());

    _mm512_storeu_ps(packed, _mm512_maskz_compress_ps(kept, group));
#endif
    return kept;
}

__attribute__((target("avx512f"))) static void
list_terms_avx512(const BpnLayerValues *x, int32_t inputs, const BpnTerms *terms)
{
    const __m512i lanes = _mm512_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);

    for (int64_t r = 0; r < x->count; r++) {
        const real *row = (const real *)x->values + r * x->stride;
        int32_t *rows = terms->table_rows + r * terms->stride;
        real *values = (real *)terms->values + r * terms->stride;
        int32_t count = 0;

        for (int32_t i = 0; i < inputs; i += BPN_GROUP) {
            __m512i numbers = _mm512_add_epi32(lanes, _mm512_set1_epi32(i));
            __mmask16 kept =
                pack_group(row + i, _mm512_cmplt_epi32_mask(numbers, _mm512_set1_epi32(inputs)),
                           values + count);

            _mm512_storeu_si512(rows + count, _mm512_maskz_compress_epi32(kept, numbers));
            count += __builtin_popcount(kept);
        }
        terms->counts[r] = count;
    }
}
#endif

const BpnLayerCode BPN_REAL_NAME(bpn_layer_code)[] = {
    {list_terms, sum_terms_portable, activate_portable},
#ifdef __x86_64__
    {list_terms, sum_terms_avx2, activate_avx2},
    {list_terms_avx512, sum_terms_avx512, activate_avx512},
#endif
};
