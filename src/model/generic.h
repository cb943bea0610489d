/*
 * Lets one definition serve C and CUDA, in fp32 and fp64.
 *
 * A BPN_GENERIC function is written in terms of `real`. CUDA makes it a template. In C, `real` is
 * float, or double in a file compiled with -DBPN_DOUBLE, and BPN_REAL_NAME keeps the two apart.
 */
#ifndef BPN_GENERIC_H
#define BPN_GENERIC_H

#ifdef __CUDACC__

#include <math.h>
#define BPN_SHARED static __host__ __device__ __forceinline__
#define BPN_GENERIC template <typename real> BPN_SHARED
#define BPN_UNROLL
#define BPN_MATH(function) function

#else

#include <math.h>
#define BPN_SHARED static inline __attribute__((always_inline))
#define BPN_GENERIC BPN_SHARED
#define BPN_UNROLL _Pragma("GCC unroll 64")

#ifdef BPN_DOUBLE
typedef double real;
#define BPN_MATH(function) function
#define BPN_REAL_NAME(name) name##_fp64
#else
typedef float real;
#define BPN_MATH(function) function##f
#define BPN_REAL_NAME(name) name##_fp32
#endif

/* Compiles a function for each vector width; the loader picks one. Sanitizers start too late. */
#if defined(__x86_64__) && defined(__GLIBC__) && !defined(BPN_PORTABLE)
#define BPN_SIMD __attribute__((target_clones("default", "avx2", "avx512f")))
#else
#define BPN_SIMD
#endif

#endif
#endif
