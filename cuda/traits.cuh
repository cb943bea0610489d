/*
 * What the CUDA engine needs to know about each precision, optimiser, activation and loss.
 *
 * These switches have no default, so a new value stops the build until it is listed. Only the host
 * compiler checks that, and it skips __device__ functions, kernels and the templates that only they
 * use. So a switch over one of these enums belongs in a function that the host compiles.
 */
#ifndef BPN_TRAITS_CUH
#define BPN_TRAITS_CUH

#include "device.cuh"

struct PrecisionTraits {
    int significant_bits; /* of an operand of a product */
    int operand_bytes;
    int real_bytes;
    cudaDataType_t operand_type;
    cudaDataType_t real_type;
    cublasComputeType_t compute_type;
};

static inline PrecisionTraits traits_of(BpnPrecision precision)
{
    switch (precision) {
    case BPN_BF16:
        return {8, 2, 4, CUDA_R_16BF, CUDA_R_32F, CUBLAS_COMPUTE_32F};
    case BPN_TF32:
        return {11, 4, 4, CUDA_R_32F, CUDA_R_32F, CUBLAS_COMPUTE_32F_FAST_TF32};
    case BPN_FP32:
        return {24, 4, 4, CUDA_R_32F, CUDA_R_32F, CUBLAS_COMPUTE_32F};
    case BPN_FP64:
        return {53, 8, 8, CUDA_R_64F, CUDA_R_64F, CUBLAS_COMPUTE_64F};
    }
    __builtin_unreachable();
}

static inline BpnPrecision more_precise(BpnPrecision a, BpnPrecision b)
{
    return traits_of(a).significant_bits >= traits_of(b).significant_bits ? a : b;
}

BPN_SHARED bool has_second_moment(BpnOptimizer optimizer)
{
    switch (optimizer) {
    case BPN_ADAM:
    case BPN_RMSPROP:
        return true;
    case BPN_SGD:
        break;
    }
    return false;
}

/* How many moments the online kernels keep. With fewer than two they apply SGD's rule. */
static inline int count_moments(const BpnPlan *plan)
{
    switch (plan->optimizer) {
    case BPN_ADAM:
    case BPN_RMSPROP:
        return 2;
    case BPN_SGD:
        for (int m = 0; m < plan->member_count; m++)
            if (plan->members[m].momentum != 0)
                return 1;
        return 0;
    }
    __builtin_unreachable();
}

static inline bool is_textbook_activation(BpnActivation activation)
{
    switch (activation) {
    case BPN_LINEAR:
    case BPN_RELU:
    case BPN_SIGMOID:
    case BPN_TANH:
    case BPN_GELU:
    case BPN_SILU:
    case BPN_SOFTMAX:
        return true;
    }
    return false;
}

static inline bool is_textbook_loss(BpnLoss loss)
{
    switch (loss) {
    case BPN_MSE:
    case BPN_CROSS_ENTROPY:
    case BPN_HUBER:
    case BPN_TANH_ERROR:
        return true;
    case BPN_POISSON:
    case BPN_TWEEDIE:
        break;
    }
    return false;
}

/* The online kernels serve textbook backpropagation, and leave other networks to other paths. */
static inline bool is_textbook_network(const BpnNetwork *network)
{
    for (int l = 0; l < network->layer_count; l++)
        if (!is_textbook_activation(network->layers[l].activation))
            return false;
    return is_textbook_loss(network->loss) && network->levels == 0;
}

#endif
