/* A matrix product for every member at once, through cuBLASLt, planned once and run many times. */
#ifndef BPN_PRODUCT_CUH
#define BPN_PRODUCT_CUH

#include "session.cuh"

/* Row-major, as it lies in memory. */
struct Matrix {
    int64_t rows;
    int64_t columns;
    int64_t pitch;
    int64_t member_stride;
    bool transposed; /* in the product */
};

struct Workspace {
    void *memory;
    size_t bytes;
};

struct Product {
    cublasLtMatmulDesc_t operation;
    cublasLtMatrixLayout_t left;
    cublasLtMatrixLayout_t right;
    cublasLtMatrixLayout_t result;
    cublasLtMatmulAlgo_t algorithm;
    Workspace workspace;
    bool applies_relu;
};

/*
 * Plans result = left * right, where the result is of reals or else of operands. Given member 0's
 * `relu_biases`, it asks cuBLAS to add those and apply ReLU; applies_relu says whether it can.
 */
bool plan_product(BpnSession *session, Product *product, Matrix left, Matrix right, Matrix result,
                  bool real_result, Workspace workspace, const void *relu_biases = NULL);
bool run_product(BpnSession *session, const Product *product, const void *left, const void *right,
                 void *result, bool accumulate = false);
void free_product(Product *product);

#endif
