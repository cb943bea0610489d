/* The one door to OpenBLAS. */
#ifndef BPN_BLAS_H
#define BPN_BLAS_H

#include <stdbool.h>
#include <stdint.h>

#include "model/error.h"

typedef enum BpnProduct {
    BPN_A_B,
    BPN_A_BT,
    BPN_AT_B
} BpnProduct; /* T for transposed */

/* Must succeed before the first product. It is cheap to call again. */
bool bpn_start_blas(BpnError *error);

/*
 * Adds a product to c[m][n], summing over k. Matrices are by rows, each `stride` values after the
 * last. Any thread may call these, and the calling thread does all the work.
 */
void bpn_gemm_fp32(BpnProduct product, int32_t m, int32_t n, int32_t k, const float *a,
                   int32_t a_stride, const float *b, int32_t b_stride, float *c, int32_t c_stride);
void bpn_gemm_fp64(BpnProduct product, int32_t m, int32_t n, int32_t k, const double *a,
                   int32_t a_stride, const double *b, int32_t b_stride, double *c,
                   int32_t c_stride);

const char *bpn_blas_kernels(void);
const char *bpn_blas_build(void);

/* A value for OPENBLAS_CORETYPE if OpenBLAS has misjudged this processor, else NULL. */
const char *bpn_better_blas_kernels(void);

#endif
