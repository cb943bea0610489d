/*
 * The lanes of a vector are different units, and each unit adds its own terms in order, so the
 * width changes no bit. A panel of the table serves every row of the block while it is in the
 * cache, and meanwhile the next is fetched.
 */
#include "model/layers.h"

#ifdef __x86_64__
#include <immintrin.h>
#endif

#include "model/exact.h"
#include "model/terms.h"

#define TILE_ROWS 4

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

/* `width` is a constant at each call, so the sums stay in registers. */
BPN_SHARED void sum_row(const real *panel, int64_t width, int32_t inputs, const BpnTerms *terms,
                        int64_t r, real *z)
{
    const int32_t *rows = terms->table_rows + r * terms->stride;
    const real *values = (const real *)terms->values + r * terms->stride;
    int32_t count = terms->counts[r];
    real sums[BPN_WIDE];

    for (int u = 0; u < width; u++)
        sums[u] = panel[inputs * width + u];
    for (int32_t t = 0; t < count; t++) {
        const real *row = panel + rows[t] * width;
        real value = values[t];

        BPN_UNROLL
        for (int u = 0; u < width; u++)
            sums[u] += value * row[u];
    }
    for (int u = 0; u < width; u++)
        z[u] = sums[u];
}

/* Rows that skip no input share each load of the table. `width` columns of a wide panel. */
BPN_SHARED void sum_tile(const real *panel, int width, int32_t inputs, const BpnTerms *terms,
                         int64_t first, real *z, int64_t z_stride)
{
    const real *values = (const real *)terms->values + first * terms->stride;
    real sums[TILE_ROWS][BPN_WIDE];

    BPN_UNROLL
    for (int r = 0; r < TILE_ROWS; r++)
        for (int u = 0; u < width; u++)
            sums[r][u] = panel[(int64_t)inputs * BPN_WIDE + u];
    for (int64_t i = 0; i < inputs; i++) {
        BPN_UNROLL
        for (int r = 0; r < TILE_ROWS; r++) {
            real value = values[r * terms->stride + i];

#pragma GCC unroll 1
            for (int u = 0; u < width; u++)
                sums[r][u] += value * panel[i * BPN_WIDE + u];
        }
    }
    BPN_UNROLL
    for (int r = 0; r < TILE_ROWS; r++)
        for (int u = 0; u < width; u++)
            z[r * z_stride + u] = sums[r][u];
}

BPN_SHARED bool starts_tile(const BpnTerms *terms, int64_t first, int32_t count, int32_t inputs)
{
    for (int64_t r = first; r < first + TILE_ROWS; r++)
        if (r == count || terms->counts[r] < inputs)
            return false;
    return true;
}

BPN_SHARED void sum_terms(const BpnLayer *layer, const real *table, const BpnTerms *terms,
                          const BpnLayerValues *z, int tile_width)
{
    int64_t columns = bpn_padded(layer->units, BPN_GROUP);
    int32_t inputs = layer->inputs;
    real *values = z->values;
    int64_t u = 0;

    for (; u + BPN_WIDE <= columns; u += BPN_WIDE) {
        const real *panel = table + u * (inputs + 1);

        for (int64_t r = 0; r < z->count;) {
            if (starts_tile(terms, r, z->count, inputs)) {
                for (int part = 0; part < BPN_WIDE; part += tile_width)
                    sum_tile(panel + part, tile_width, inputs, terms, r,
                             values + r * z->stride + u + part, z->stride);
                r += TILE_ROWS;
            } else {
                sum_row(panel, BPN_WIDE, inputs, terms, r, values + r * z->stride + u);
                r++;
            }
        }
    }
    for (; u < columns; u += BPN_GROUP)
        for (int64_t r = 0; r < z->count; r++)
            sum_row(table + u * (inputs + 1), BPN_GROUP, inputs, terms, r,
                    values + r * z->stride + u);
}

/* `activation` is a constant at each call. The last vector runs into the padding. */
BPN_SHARED void activate_units(BpnActivation activation, int32_t units, const BpnLayerValues *z,
                               int lanes)
{
    for (int64_t r = 0; r < z->count; r++) {
        real *values = (real *)z->values + r * z->stride;

        for (int64_t u = 0; u < bpn_padded(units, lanes); u++)
            values[u] = bpn_exact_activation(activation, values[u]);
    }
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

/* A tile has as many vectors in a row as the registers allow. */
#define COMPILE_FOR(name, attributes, vector_bytes, tile_vectors)                                  \
    attributes static void sum_terms_##name(const BpnLayer *layer, const void *table,              \
                                            const BpnTerms *terms, const BpnLayerValues *z)        \
    {                                                                                              \
        sum_terms(layer, table, terms, z, (tile_vectors) * (vector_bytes) / sizeof(real));         \
    }                                                                                              \
    attributes static void activate_##name(const BpnLayer *layer, const BpnLayerValues *z)         \
    {                                                                                              \
        activate(layer, z, (vector_bytes) / sizeof(real));                                         \
    }

COMPILE_FOR(portable, , 16, 2)

#ifdef __x86_64__
COMPILE_FOR(avx2, __attribute__((target("avx2"))), 32, 2)
COMPILE_FOR(avx512, __attribute__((target("avx512f"))), 64, 4)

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
