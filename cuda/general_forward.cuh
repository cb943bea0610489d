/*
 * What the general path does between its matrix products, on the way to the loss.
 *
 * Activations are Operand[member][row][padded width], and blockIdx.y is the member. Padding units
 * are written as zero, so that they add nothing to any product.
 */
#ifndef BPN_GENERAL_FORWARD_CUH
#define BPN_GENERAL_FORWARD_CUH

#include "row_math.cuh"

constexpr int THREADS = 256;

/* Neighbours that move in one access. Widths are padded to a multiple of every COUNT used. */
template <typename T, int COUNT = 16 / sizeof(T)>
struct alignas(sizeof(T) * COUNT < 16 ? sizeof(T) * COUNT : 16) Vector {
    static constexpr int SIZE = COUNT;
    T at[COUNT];
};

/* One layer, for one number of rows. */
struct LayerShape {
    BpnLayer layer;
    LayerPlace place;
    int64_t member_stride; /* of parameters */
    int32_t index;
    int32_t rows;

    __device__ int64_t input_row(int64_t row) const
    {
        return ((int64_t)blockIdx.y * rows + row) * place.inputs;
    }

    __device__ int64_t unit_row(int64_t row) const
    {
        return ((int64_t)blockIdx.y * rows + row) * place.units;
    }

    __device__ int64_t weights() const
    {
        return blockIdx.y * member_stride + place.weights;
    }

    __device__ int64_t biases() const
    {
        return blockIdx.y * member_stride + place.biases;
    }
};

/*
 * Turns W x into activations in place. `slopes`, if wanted, gets their derivatives at z. A thread
 * takes one Vector of a row's units. The result repeats because threads share nothing, and dropout
 * is a hash of the seed, step, layer, row and unit.
 */
template <typename real, typename Operand>
static __global__ void activate(LayerShape shape, const Batch<real> *batches,
                                const real *parameters, Operand *values, Operand *slopes)
{
    typedef Vector<Operand> Values;
    const Batch<real> &batch = batches[blockIdx.y];
    uint32_t vectors = shape.place.units / Values::SIZE;
    uint32_t item = (uint32_t)first_item();
    int row = item / vectors;
    int first = item % vectors * Values::SIZE;

    if (row >= shape.rows)
        return;

    int64_t at = shape.unit_row(row) + first;
    Values value = *(const Values *)(values + at);
    auto bias = *(const Vector<real, Values::SIZE> *)(parameters + shape.biases() + first);
    Values slope;
    auto apply = [&](BpnActivation activation) {
#pragma unroll
        for (int i = 0; i < Values::SIZE; i++) {
            real z = (real)value.at[i] + bias.at[i];
            real a = bpn_activate_unit(activation, z);
            real factor = dropout_factor(batch, shape.index, row, first + i);

            factor = first + i < shape.layer.units ? factor : 0;
            value.at[i] = (Operand)(a * factor);
            slope.at[i] = (Operand)(bpn_slope(activation, z, a) * factor);
        }
    };

    /* With a constant, the compiler drops the switch from the usual case. */
    if (shape.layer.activation == BPN_RELU)
        apply(BPN_RELU);
    else
        apply(shape.layer.activation);
    *(Values *)(values + at) = value;
    if (slopes)
        *(Values *)(slopes + at) = slope;
}

/*
 * Makes each row's loss and output deltas from W x; without `deltas` it validates. A group of
 * `lanes` takes a row. The result repeats because lanes are added in a fixed order, and each row
 * adds to a loss accumulator of its own.
 */
template <typename real, typename Operand>
static __global__ void measure_loss(LayerShape shape, int lanes, OutputLayer output,
                                    Staged<real, Operand> staged, const real *parameters,
                                    const real *logits, Operand *deltas, double *losses)
{
    const Batch<real> &batch = staged.batch[blockIdx.y];
    int row = (int)((uint32_t)first_item() / lanes);
    int lane = threadIdx.x & (lanes - 1);
    bool present = row < batch.rows;
    int64_t at = shape.unit_row(row);
    int64_t member_row = (int64_t)blockIdx.y * shape.rows;
    real loss = row_loss(
        output, lanes, present, staged.tails + (member_row + row) * output.tail.width,
        batch.gradient_scale,
        [&](int unit) { return logits[at + unit] + parameters[shape.biases() + unit]; },
        [&](int unit, real gradient) {
            if (deltas)
                deltas[at + unit] = (Operand)gradient;
        });

    loss = group_sum(loss, lanes);
    if (deltas && row < shape.rows)
        for (int unit = (present ? output.units : 0) + lane; unit < shape.place.units;
             unit += lanes)
            deltas[at + unit] = (Operand)0.0f;
    if (present && lane == 0)
        losses[member_row + accumulator_index(batch, row, shape.rows, deltas != NULL)] += loss;
}

/*
 * Makes W x for a window layer, which has one weight for each input. A group of `lanes` takes one
 * unit of one row. The result repeats because each lane adds its inputs in order, and the lanes are
 * added in a fixed order.
 */
template <typename real, typename Operand>
static __global__ void window_forward(LayerShape shape, int lanes, const real *parameters,
                                      const Operand *inputs, Operand *values)
{
    int64_t item = first_item() / lanes;
    int64_t row = item / shape.place.units;
    int unit = (int)(item % shape.place.units);
    int lane = threadIdx.x % lanes;
    int window = shape.layer.window;
    real sum = 0;

    if (row < shape.rows && unit < shape.layer.units)
        for (int i = unit * window + lane; i < (unit + 1) * window; i += lanes)
            sum += parameters[shape.weights() + i] * (real)inputs[shape.input_row(row) + i];
    sum = group_sum(sum, lanes);
    if (row < shape.rows && lane == 0)
        values[shape.unit_row(row) + unit] = (Operand)sum;
}

#endif
