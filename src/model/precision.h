/* The precisions that the option of that name can ask for. */
#ifndef BPN_PRECISION_H
#define BPN_PRECISION_H

/* The least that an engine may compute products in. Weights and sums are at least fp32. */
typedef enum BpnPrecision {
    BPN_BF16,
    BPN_TF32,
    BPN_FP32,
    BPN_FP64
} BpnPrecision;

#endif
