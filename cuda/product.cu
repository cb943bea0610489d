/*
 * Plans and runs matrix products with cuBLASLt.
 *
 * Our matrices are row-major and cuBLAS's are column-major, so it sees each one transposed. It is
 * therefore asked for right * left, which leaves left * right in our order.
 */
#include "product.cuh"

static const uint32_t MATRIX_ALIGNMENT = 16;

static bool ok(BpnSession *session, cublasStatus_t status)
{
    return blas_ok(status, session->handles, session->error);
}

template <typename T>
static bool set(BpnSession *session, cublasLtMatmulDesc_t operation,
                cublasLtMatmulDescAttributes_t attribute, T value)
{
    return ok(session, cublasLtMatmulDescSetAttribute(operation, attribute, &value, sizeof value));
}

template <typename T>
static bool set(BpnSession *session, cublasLtMatrixLayout_t layout,
                cublasLtMatrixLayoutAttribute_t attribute, T value)
{
    return ok(session, cublasLtMatrixLayoutSetAttribute(layout, attribute, &value, sizeof value));
}

template <typename T>
static bool set(BpnSession *session, cublasLtMatmulPreference_t preference,
                cublasLtMatmulPreferenceAttributes_t attribute, T value)
{
    return ok(session,
              cublasLtMatmulPreferenceSetAttribute(preference, attribute, &value, sizeof value));
}

static bool describe(BpnSession *session, cublasLtMatrixLayout_t *layout, Matrix matrix,
                     cudaDataType_t type)
{
    return ok(session, cublasLtMatrixLayoutCreate(layout, type, matrix.columns, matrix.rows,
                                                  matrix.pitch)) &&
           set(session, *layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, session->plan->member_count) &&
           set(session, *layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, matrix.member_stride);
}

static bool ask_for_relu(BpnSession *session, cublasLtMatmulDesc_t operation, const void *biases)
{
    return set(session, operation, CUBLASLT_MATMUL_DESC_BIAS_POINTER, biases) &&
           set(session, operation, CUBLASLT_MATMUL_DESC_BIAS_BATCH_STRIDE,
               session->parameters.size) &&
           set(session, operation, CUBLASLT_MATMUL_DESC_EPILOGUE, CUBLASLT_EPILOGUE_RELU_BIAS);
}

/* Takes cuBLAS's first choice, which depends on the shapes and the card alone. */
static bool choose_algorithm(BpnSession *session, Product *product, bool *found)
{
    cublasLtMatmulPreferenceOpaque_t preference;
    cublasLtMatmulHeuristicResult_t choice = {};
    int choices = 0;

    /* Split sums must be kept in the compute type and added in order afterwards. */
    if (!ok(session, cublasLtMatmulPreferenceInit(&preference)) ||
        !set(session, &preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES,
             product->workspace.bytes) ||
        !set(session, &preference, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
             (uint32_t)CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE) ||
        !set(session, &preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, MATRIX_ALIGNMENT) ||
        !set(session, &preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, MATRIX_ALIGNMENT) ||
        !set(session, &preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, MATRIX_ALIGNMENT) ||
        !set(session, &preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, MATRIX_ALIGNMENT))
        return false;

    cublasStatus_t status = cublasLtMatmulAlgoGetHeuristic(
        session->handles->blas, product->operation, product->right, product->left, product->result,
        product->result, &preference, 1, &choice, &choices);

    product->algorithm = choice.algo;
    *found = status == CUBLAS_STATUS_SUCCESS && choices > 0;
    return status == CUBLAS_STATUS_NOT_SUPPORTED || ok(session, status);
}

bool plan_product(BpnSession *session, Product *product, Matrix left, Matrix right, Matrix result,
                  bool real_result, Workspace workspace, const void *relu_biases)
{
    PrecisionTraits traits = traits_of(session->precision);
    cudaDataType_t real = traits.real_type;
    cudaDataType_t operand = traits.operand_type;
    bool found;

    free_product(product);
    product->workspace = workspace;
    product->applies_relu = relu_biases != NULL;
    if ((!session->handles->blas && !ok(session, cublasLtCreate(&session->handles->blas))) ||
        !ok(session, cublasLtMatmulDescCreate(&product->operation, traits.compute_type, real)) ||
        !set(session, product->operation, CUBLASLT_MATMUL_DESC_TRANSA,
             right.transposed ? CUBLAS_OP_T : CUBLAS_OP_N) ||
        !set(session, product->operation, CUBLASLT_MATMUL_DESC_TRANSB,
             left.transposed ? CUBLAS_OP_T : CUBLAS_OP_N) ||
        !describe(session, &product->left, left, operand) ||
        !describe(session, &product->right, right, operand) ||
        !describe(session, &product->result, result, real_result ? real : operand) ||
        (relu_biases && !ask_for_relu(session, product->operation, relu_biases)) ||
        !choose_algorithm(session, product, &found))
        return false;
    if (found)
        return true;
    if (relu_biases)
        return plan_product(session, product, left, right, result, real_result, workspace);
    return BPN_FAIL(session->error, BPN_ERR_LIMIT, "Use narrower layers, or another precision.",
                    "cuBLAS has no kernel for a product of %lld by %lld", (long long)result.rows,
                    (long long)result.columns);
}

bool run_product(BpnSession *session, const Product *product, const void *left, const void *right,
                 void *result, bool accumulate)
{
    return with_real(session, [&](auto type) {
        decltype(type) one = 1, kept = accumulate;

        return ok(session, cublasLtMatmul(session->handles->blas, product->operation, &one, right,
                                          product->right, left, product->left, &kept, result,
                                          product->result, result, product->result,
                                          &product->algorithm, product->workspace.memory,
                                          product->workspace.bytes, session->handles->stream));
    });
}

void free_product(Product *product)
{
    if (product->operation)
        (void)cublasLtMatmulDescDestroy(product->operation);
    for (cublasLtMatrixLayout_t layout : {product->left, product->right, product->result})
        if (layout)
            (void)cublasLtMatrixLayoutDestroy(layout);
    *product = {};
}
