/* A prediction's layers over a block of rows, compiled for each vector width. */
#ifndef BPN_LAYERS_H
#define BPN_LAYERS_H

#include "model/network.h"

/* A processor that has one of these has those before it. */
typedef enum BpnSimd {
    BPN_SIMD_PORTABLE,
    BPN_SIMD_AVX2,
    BPN_SIMD_AVX512
} BpnSimd;

static inline BpnSimd bpn_widest_simd(void)
{
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx2"))
        return __builtin_cpu_supports("avx512f") ? BPN_SIMD_AVX512 : BPN_SIMD_AVX2;
#endif
    return BPN_SIMD_PORTABLE;
}

/* The terms (see terms.h) of each row in a block. Those of row r start at r * stride. */
typedef struct BpnTerms {
    int64_t stride;
    int32_t *counts;
    int32_t *table_rows;
    void *values; /* real[] */
} BpnTerms;

/* A layer's values for `count` rows, as real[count][stride]. The stride is whole groups. */
typedef struct BpnLayerValues {
    int32_t count;
    int64_t stride;
    void *values;
} BpnLayerValues;

typedef struct BpnLayerCode {
    /* Lists those of each row's first `inputs` values that are not 0. */
    void (*list_terms)(const BpnLayerValues *x, int32_t inputs, const BpnTerms *terms);
    void (*sum_terms)(const BpnLayer *layer, const void *table, const BpnTerms *terms,
                      const BpnLayerValues *z);
    void (*activate)(const BpnLayer *layer, const BpnLayerValues *z);
} BpnLayerCode;

/* By BpnSimd, up to the widest that this kind of processor can have. */
extern const BpnLayerCode bpn_layer_code_fp32[];
extern const BpnLayerCode bpn_layer_code_fp64[];

#endif
