/* Calls OpenBLAS, on one thread a product. */
#include "engine/blas.h"

#include <cblas.h>
#include <string.h>

bool bpn_start_blas(BpnError *error)
{
    (void)error;
    /* OpenBLAS's results change with its number of threads. */
    if (openblas_get_num_threads() != 1)
        openblas_set_num_threads(1);
    return true;
}

void bpn_gemm_fp32(BpnProduct product, int32_t m, int32_t n, int32_t k, const float *a,
                   int32_t a_stride, const float *b, int32_t b_stride, float *c, int32_t c_stride)
{
    cblas_sgemm(CblasRowMajor, product == BPN_AT_B ? CblasTrans : CblasNoTrans,
                product == BPN_A_BT ? CblasTrans : CblasNoTrans, m, n, k, 1, a, a_stride, b,
                b_stride, 1, c, c_stride);
}

void bpn_gemm_fp64(BpnProduct product, int32_t m, int32_t n, int32_t k, const double *a,
                   int32_t a_stride, const double *b, int32_t b_stride, double *c, int32_t c_stride)
{
    cblas_dgemm(CblasRowMajor, product == BPN_AT_B ? CblasTrans : CblasNoTrans,
                product == BPN_A_BT ? CblasTrans : CblasNoTrans, m, n, k, 1, a, a_stride, b,
                b_stride, 1, c, c_stride);
}

const char *bpn_blas_kernels(void)
{
    return openblas_get_corename();
}

const char *bpn_blas_build(void)
{
    return openblas_get_config();
}

/* Before 0.3.25, OpenBLAS runs its SSE3 kernels on Intel processors that are newer than itself. */
const char *bpn_better_blas_kernels(void)
{
#ifdef __x86_64__
    if (strcmp(openblas_get_corename(), "Prescott") != 0)
        return NULL;
    if (__builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512dq") &&
        __builtin_cpu_supports("avx512bw"))
        return "SkylakeX";
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
        return "Haswell";
#endif
    return NULL;
}
