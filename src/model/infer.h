/*
 * One row through a model, with no allocation and no BLAS.
 *
 * Each unit adds its inputs in index order without fused multiply-adds, whatever the vector
 * width, so every host gets the same bits and an index may be built on a prediction.
 */
#ifndef BPN_INFER_H
#define BPN_INFER_H

#include "model/predictor.h"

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

/* The weights laid out for single rows, and scratch space: one thread at a time. */
typedef struct BpnInference {
    const BpnPredictor *predictor;
    BpnSimd simd; /* starts as the widest */
    void *tables;
    int32_t *encoded_rows; /* the first layer's terms, which all members share */
    void *encoded_values;
    int32_t *term_rows;
    void *term_values;
    void *slots;
    void *layer_values[2];
    void *mean;
} BpnInference;

bool bpn_start_inference_fp32(BpnInference *inference, const BpnPredictor *predictor,
                              BpnArena *arena);
bool bpn_start_inference_fp64(BpnInference *inference, const BpnPredictor *predictor,
                              BpnArena *arena);
bool bpn_allocate_scratch_fp32(BpnInference *inference, BpnArena *arena);
bool bpn_allocate_scratch_fp64(BpnInference *inference, BpnArena *arena);
const void *bpn_infer_fp32(BpnInference *inference, const void *slots);
const void *bpn_infer_fp64(BpnInference *inference, const void *slots);
const void *bpn_infer_layer_fp32(BpnInference *inference, const void *slots, int layer);
const void *bpn_infer_layer_fp64(BpnInference *inference, const void *slots, int layer);

/* Returns false if memory runs out. */
static inline bool bpn_start_inference(BpnInference *inference, const BpnPredictor *predictor,
                                       BpnArena *arena)
{
    return (predictor->fp64 ? bpn_start_inference_fp64
                            : bpn_start_inference_fp32)(inference, predictor, arena);
}

/* For another thread: the same tables, with scratch space of its own. */
static inline bool bpn_share_inference(BpnInference *inference, const BpnInference *original,
                                       BpnArena *arena)
{
    *inference = *original;
    return (original->predictor->fp64 ? bpn_allocate_scratch_fp64
                                      : bpn_allocate_scratch_fp32)(inference, arena);
}

/* Returns the members' mean output for prepared slots, as real[], valid until the next call. */
static inline const void *bpn_infer_slots(BpnInference *inference, const void *slots)
{
    return (inference->predictor->fp64 ? bpn_infer_fp64 : bpn_infer_fp32)(inference, slots);
}

/* Fills `outputs` as bpn_finish_outputs does. */
static inline void bpn_infer(BpnInference *inference, const double *raw, double *outputs)
{
    const BpnPredictor *predictor = inference->predictor;

    bpn_prepare_slots(&predictor->encoder, raw, predictor->fp64, inference->slots);
    bpn_finish_outputs(&predictor->head, bpn_infer_slots(inference, inference->slots),
                       predictor->fp64, outputs);
}

/* Returns the first member's values in a layer, as real[]. Layer 0 is the encoded input. */
static inline const void *bpn_infer_layer(BpnInference *inference, const double *raw, int layer)
{
    const BpnPredictor *predictor = inference->predictor;

    bpn_prepare_slots(&predictor->encoder, raw, predictor->fp64, inference->slots);
    return (predictor->fp64 ? bpn_infer_layer_fp64 : bpn_infer_layer_fp32)(inference,
                                                                           inference->slots, layer);
}

#endif
