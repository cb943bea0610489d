/* What the general path does between its matrix products, from the loss to the update. */
#ifndef BPN_GENERAL_BACKWARD_CUH
#define BPN_GENERAL_BACKWARD_CUH

#include "fragment.cuh"
#include "general_forward.cuh"
#include "moments.cuh"

/*
 * Kernels that sum over rows give a block a strip of columns and a chunk of rows. Their grid is
 * (strips, members, chunks).
 *
 * Their sums repeat because the order is fixed: a thread's rows, then a warp's lanes, a block's
 * warps and a strip's chunks. Timing decides only which block adds up the chunks.
 */
constexpr int CHUNK_ROWS = 512;

template <typename real> struct ColumnSums {
    real *totals;    /* in member 0's gradient */
    real *of_chunks; /* [member][strip][chunk][column of the strip] */
    uint32_t *done;  /* [member][strip]: chunks that have stored theirs; zero between launches */
    int32_t width;
    bool accumulate;
};

/*
 * Whether this block is the last of its strip to get here, and so sees the others' stores. The last
 * block's atomicInc wraps the count to zero, ready for the next launch.
 */
static __device__ bool finishes_strip(uint32_t *done)
{
    __threadfence();
    __syncthreads();
    bool last =
        __syncthreads_or(threadIdx.x == 0 && atomicInc(done, gridDim.z - 1) == gridDim.z - 1);

    __threadfence();
    return last;
}

/* Each thread has COUNT neighbouring columns' sums over some rows. They are added in order. */
template <int STRIP, int COUNT, typename real>
static __device__ void add_up_strip(real *sums, ColumnSums<real> out, int64_t member_stride)
{
    __shared__ real of_warp[THREADS / WARP][STRIP];
    const int ACROSS = STRIP / COUNT;
    int column = blockIdx.x * STRIP + threadIdx.x;
    bool owns_column = threadIdx.x < STRIP && column < out.width;
    int64_t strip = blockIdx.y * gridDim.x + blockIdx.x;
    real *total = out.totals + blockIdx.y * member_stride + column;
    real sum = 0;

#pragma unroll
    for (int i = 0; i < COUNT; i++) {
#pragma unroll
        for (int distance = ACROSS; distance < WARP; distance *= 2)
            sums[i] += __shfl_xor_sync(ALL_LANES, sums[i], distance);
        if (threadIdx.x % WARP < ACROSS)
            of_warp[threadIdx.x / WARP][threadIdx.x % WARP * COUNT + i] = sums[i];
    }
    __syncthreads();
    for (int warp = 0; owns_column && warp < THREADS / WARP; warp++)
        sum += of_warp[warp][threadIdx.x];
    if (gridDim.z > 1) {
        real *of_chunks = out.of_chunks + strip * gridDim.z * STRIP + threadIdx.x;

        if (owns_column)
            of_chunks[blockIdx.z * STRIP] = sum;
        if (!finishes_strip(&out.done[strip]) || !owns_column)
            return;
        sum = 0;
#pragma unroll 8
        for (unsigned chunk = 0; chunk < gridDim.z; chunk++)
            sum += __ldcg(of_chunks + chunk * STRIP);
    }
    if (owns_column)
        *total = out.accumulate ? *total + sum : sum;
}

/* A cache line of a row. */
template <typename Operand> constexpr int DELTA_STRIP = 128 / sizeof(Operand);

/* What a layer's deltas have yet to be multiplied by. */
template <typename Operand> struct Slopes {
    const Operand *values; /* null for the output layer */
    bool signs; /* they are a ReLU's activations, which are 0 where dropped or inactive */

    template <typename real>
    __device__ real apply(real delta, Operand value, Operand dropout_scale) const
    {
        return delta * (signs ? bpn_slope<real>(BPN_RELU, 0, (real)value) * (real)dropout_scale
                              : (real)value);
    }
};

/*
 * The layer that a layer feeds, in bf16 and with no more than TILE units. Its product would take
 * far longer to write the lower layer's deltas than to make them, so finish_deltas makes them.
 */
struct LayerAbove {
    /* A tensor core gives four lanes two columns each, and four products fill their Vectors. */
    static constexpr int PRODUCTS = 4;
    static constexpr int STRIP = 32;

    LayerShape shape;
    const bf16 *parameters;
    const bf16 *deltas;

    /* A lane's share of each product's right operand, for its block's strip. */
    __device__ void load_weights(uint2 *weights) const
    {
        int lane = threadIdx.x % WARP;

#pragma unroll
        for (int p = 0; p < PRODUCTS; p++) {
            int column = blockIdx.x * STRIP + lane / 8 * 8 + 2 * p + lane / 4 % 2;
            bf16 values[4];

#pragma unroll
            for (int i = 0; i < 4; i++) {
                int64_t unit = lane % 4 * 2 + i % 2 + i / 2 * 8;

                values[i] = unit < shape.place.units && column < shape.place.inputs
                                ? parameters[shape.weights() + unit * shape.place.pitch + column]
                                : (bf16)0.0f;
            }
            memcpy(&weights[p], values, sizeof values);
        }
    }

    __device__ uint32_t load_pair(int row, int first_unit) const
    {
        return row < shape.rows && first_unit < shape.place.units
                   ? ((const uint32_t *)(deltas + shape.unit_row(row) +
                                         first_unit))[threadIdx.x % 4]
                   : 0;
    }

    /* A whole warp calls this. Each lane gets its Vector of two rows, which four lanes share. */
    __device__ void pass_back(const uint2 *weights, int row, int other_row, uint4 *vectors) const
    {
        Fragment left = {load_pair(row, 0), load_pair(other_row, 0), load_pair(row, 8),
                         load_pair(other_row, 8)};
        float values[2][2 * PRODUCTS];

#pragma unroll
        for (int p = 0; p < PRODUCTS; p++) {
            float sums[4] = {};

            multiply_half(sums, left, weights[p].x, weights[p].y);
#pragma unroll
            for (int i = 0; i < 4; i++)
                values[i / 2][2 * p + i % 2] = sums[i];
        }
        vectors[0] = pack(values[0]);
        vectors[1] = pack(values[1]);
    }
};

/*
 * Multiplies `deltas` by their slopes, and sums them into the biases' gradient. With FROM_ABOVE it
 * first makes them. A thread takes one Vector of units in every DOWN-th row of its block's chunk.
 * The sums repeat as CHUNK_ROWS explains.
 */
template <typename real, typename Operand, bool FROM_ABOVE>
static __global__ void __launch_bounds__(THREADS, 3)
    finish_deltas(LayerShape shape, const Batch<real> *batches, Operand *deltas,
                  Slopes<Operand> slopes, ColumnSums<real> out, LayerAbove above)
{
    typedef Vector<Operand> Values;
    const int STRIP = FROM_ABOVE ? LayerAbove::STRIP : DELTA_STRIP<Operand>;
    const int ACROSS = STRIP / Values::SIZE;
    const int DOWN = THREADS / ACROSS;
    const int IN_FLIGHT = 4;
    int column = blockIdx.x * STRIP + threadIdx.x % ACROSS * Values::SIZE;
    int chunk = gridDim.z - 1 - blockIdx.z; /* the rows written last may still be in L2 */
    int chunk_end = min(shape.rows, (chunk + 1) * CHUNK_ROWS);
    int end = column < shape.place.units ? chunk_end : 0;
    Operand dropout_scale = (Operand)batches[blockIdx.y].dropout_scale;
    real sums[Values::SIZE] = {};
    uint2 weights[LayerAbove::PRODUCTS];

    if (FROM_ABOVE)
        above.load_weights(weights);
    for (int start = chunk * CHUNK_ROWS; start < chunk_end; start += IN_FLIGHT * DOWN) {
        int first = start + threadIdx.x / ACROSS;
        uint4 raw_deltas[IN_FLIGHT] = {}, raw_slopes[IN_FLIGHT] = {};

#pragma unroll
        for (int r = 0; r < IN_FLIGHT; r++) {
            int64_t at = shape.unit_row(first + r * DOWN) + column;

            if (first + r * DOWN < end && !FROM_ABOVE)
                raw_deltas[r] = *(const uint4 *)(deltas + at);
            if (first + r * DOWN < end && slopes.values)
                raw_slopes[r] = *(const uint4 *)(slopes.values + at);
        }
#pragma unroll
        for (int r = 0; FROM_ABOVE && r < IN_FLIGHT; r += 2)
            above.pass_back(weights, first + r * DOWN, first + (r + 1) * DOWN, raw_deltas + r);
#pragma unroll
        for (int r = 0; r < IN_FLIGHT; r++) {
            Values delta, slope;

            memcpy(&delta, &raw_deltas[r], sizeof delta);
            memcpy(&slope, &raw_slopes[r], sizeof slope);
#pragma unroll
            for (int i = 0; i < Values::SIZE; i++) {
                real value = (real)delta.at[i];

                value = slopes.values ? slopes.apply(value, slope.at[i], dropout_scale) : value;
                delta.at[i] = (Operand)value;
                sums[i] += value;
            }
            if (first + r * DOWN < end && slopes.values)
                *(Values *)(deltas + shape.unit_row(first + r * DOWN) + column) = delta;
        }
    }
    add_up_strip<STRIP, Values::SIZE>(sums, out, shape.member_stride);
}

/*
 * Makes a window layer's weight gradient and, if they are wanted, the deltas of its inputs. A lane
 * takes one input, and a block's warps take the rows of its chunk in turn. The sums repeat as
 * CHUNK_ROWS explains.
 */
template <typename real, typename Operand>
static __global__ void window_backward(LayerShape shape, const real *parameters,
                                       const Operand *inputs, const Operand *deltas,
                                       Operand *input_deltas, ColumnSums<real> out)
{
    int input = blockIdx.x * WARP + threadIdx.x % WARP;
    bool padding = input >= shape.layer.inputs;
    int end = input < shape.place.inputs ? min(shape.rows, (blockIdx.z + 1) * CHUNK_ROWS) : 0;
    int unit = input / shape.layer.window;
    real weight = padding ? 0 : parameters[shape.weights() + input];
    real sum = 0;

    for (int row = blockIdx.z * CHUNK_ROWS + threadIdx.x / WARP; row < end; row += THREADS / WARP) {
        real delta = padding ? 0 : (real)deltas[shape.unit_row(row) + unit];

        sum += delta * (real)inputs[shape.input_row(row) + input];
        if (input_deltas)
            input_deltas[shape.input_row(row) + input] = (Operand)(delta * weight);
    }
    add_up_strip<WARP, 1>(&sum, out, shape.member_stride);
}

template <typename real> struct Update {
    const Batch<real> *batches;
    const real *gradients;
    real *weights;
    real *first_moments;
    real *second_moments; /* null for SGD, and in bf16 */
    bf16 *rounded;        /* null unless products are in bf16 */
    double *losses;
    int64_t size;
    int32_t loss_pitch;
    BpnOptimizer optimizer;
    /* Where a layer's weights start, if their gradient is bf16 in half its room; else -1. */
    int64_t halved[BPN_MAX_LAYERS];
    int64_t biases[BPN_MAX_LAYERS]; /* each layer's biases lie from here */
    int64_t ends[BPN_MAX_LAYERS];   /* to here */
};

template <typename real, typename Operand>
static __device__ Vector<real> load_gradient(const Update<real> &update, int layer, int64_t offset)
{
    const real *gradients = update.gradients + blockIdx.y * update.size;
    int64_t start = update.halved[layer];

    if (sizeof(Operand) != sizeof(bf16) || start < 0 || offset >= update.biases[layer])
        return *(const Vector<real> *)(gradients + offset);

    auto rounded = *(const Vector<bf16, Vector<real>::SIZE> *)((const bf16 *)(gradients + start) +
                                                               (offset - start));
    Vector<real> gradient;

#pragma unroll
    for (int i = 0; i < gradient.SIZE; i++)
        gradient.at[i] = (float)rounded.at[i];
    return gradient;
}

/*
 * Applies the optimiser. A thread takes one Vector of a member's parameters, of any layer. The
 * result repeats because each parameter depends only on its own gradient and moments.
 */
template <typename real, typename Operand>
static __global__ void update_parameters(const __grid_constant__ Update<real> update)
{
    constexpr bool IN_BF16 = sizeof(Operand) == sizeof(bf16);
    typedef Vector<real> Values;
    int64_t offset = first_item() * Values::SIZE;
    int64_t at = blockIdx.y * update.size + offset;

    if (offset >= update.size)
        return;

    int layer = 0;

    while (offset >= update.ends[layer])
        layer++;

    Values gradient = load_gradient<real, Operand>(update, layer, offset);
    Values weight = *(const Values *)(update.weights + at);
    Values first = *(const Values *)(update.first_moments + at);
    Values second =
        update.second_moments ? *(const Values *)(update.second_moments + at) : Values();
    Batch<real> batch = update.batches[blockIdx.y];
    Vector<bf16, Values::SIZE> rounded;
    bool finite = true;

#pragma unroll
    for (int i = 0; i < Values::SIZE; i++) {
        bool is_bias = offset >= update.biases[layer];

        if constexpr (IN_BF16)
            weight.at[i] = update_in_bf16(update.optimizer, batch, is_bias, weight.at[i],
                                          gradient.at[i], &first.at[i]);
        else
            weight.at[i] = bpn_update(update.optimizer, batch.rule, is_bias, weight.at[i],
                                      gradient.at[i], &first.at[i], &second.at[i]);
        rounded.at[i] = (bf16)(float)weight.at[i];
        finite &= isfinite(weight.at[i]);
    }
    *(Values *)(update.weights + at) = weight;
    *(Values *)(update.first_moments + at) = first;
    if (update.second_moments)
        *(Values *)(update.second_moments + at) = second;
    if (IN_BF16)
        *(decltype(rounded) *)(update.rounded + at) = rounded;
    /* cuBLAS's ReLU may turn NaN into 0, and so hide a divergence from the loss. */
    if (!finite)
        update.losses[blockIdx.y * update.loss_pitch] = NAN;
}

/* Makes the bf16 copy of new weights. A thread rounds one value at a time. */
static __global__ void round_to_bf16(const float *values, bf16 *rounded, int64_t count)
{
    for (int64_t i = first_item(); i < count; i += item_stride())
        rounded[i] = (bf16)values[i];
}

#endif
