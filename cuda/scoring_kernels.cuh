/*
 * The kernels of model/terms.h and model/exact.h. One thread makes the whole of a unit's sum for a
 * row, in the order of its terms, and the Makefile forbids fused multiply-adds and the flushing of
 * denormals. So the bits are the CPU's. The work that runs side by side is that of different rows,
 * units and members.
 *
 * A layer's values are real[member][unit][row], with the rows padded to a multiple of four.
 */
#ifndef BPN_SCORING_KERNELS_CUH
#define BPN_SCORING_KERNELS_CUH

#include "model/exact.h"
#include "model/terms.h"
#include "token_rows.cuh"

template <typename T> struct alignas(16) Four {
    T at[4];
};

template <typename T> static __device__ __forceinline__ Four<T> &four(T *first)
{
    return *(Four<T> *)first;
}

template <typename T> static __device__ __forceinline__ Four<T> four(const T *first)
{
    return *(const Four<T> *)first;
}

/* The prepared rows of one call. The padding repeats the last of them. */
template <typename real> struct Rows {
    const real *slots;
    int32_t slot_count;
    int32_t count;
    int32_t padded;

    __device__ real slot(int64_t row, int64_t s) const
    {
        return slots[(row < count ? row : count - 1) * slot_count + s];
    }
};

/* The first layer's terms, as [term][row]. Those that are skipped are here too, as 0. */
template <typename real> struct Terms {
    int32_t count;
    int32_t *table_rows;
    real *values;
};

/* One layer of all members. A step is the distance from one member's array to the next's. */
template <typename real> struct LayerPass {
    BpnLayer layer;
    int32_t rows;        /* padded */
    const real *weights; /* a table, or a window layer's parameters */
    int64_t weight_step;
    const real *x;
    int64_t x_step;
    real *a;

    __device__ real *unit_values(int64_t member, int64_t unit) const
    {
        return a + (member * layer.units + unit) * rows;
    }
};

/* For kernels with a thread for each item. The member, if there is one, is blockIdx.y. */
static __device__ __forceinline__ int64_t own_item()
{
    return (int64_t)blockIdx.x * blockDim.x + threadIdx.x;
}

template <typename real>
static __global__ void fill_tables(BpnLayer layer, const BpnInput *__restrict__ inputs,
                                   const real *parameters, int64_t parameter_step, real *tables,
                                   int64_t table_step)
{
    if (own_item() < layer.units)
        bpn_fill_column(&layer, inputs, parameters + blockIdx.y * parameter_step,
                        (int32_t)own_item(), tables + blockIdx.y * table_step);
}

template <typename real>
static __global__ void encode_terms(Rows<real> rows, const BpnTermSlot *slots, const float *knots,
                                    Terms<real> terms)
{
    int64_t row = own_item() % rows.padded;
    int64_t s = own_item() / rows.padded;

    if (s >= rows.slot_count)
        return;

    BpnTermSlot slot = slots[s];
    real value = rows.slot(row, s);
    int64_t own = (int64_t)slot.first_term * rows.padded + row;
    int64_t before = own + rows.padded;
    int64_t last = before + rows.padded;

    terms.values[own] = bpn_own_term(&slot, value, &terms.table_rows[own]);
    if (slot.ramps == 0)
        return;
    terms.values[last] =
        bpn_ramp_terms(&slot, knots, value, &terms.table_rows[last], &terms.values[before]);
    terms.table_rows[before] = terms.table_rows[last] - 1;
}

/* Fills real[input][row]. */
template <typename real>
static __global__ void expand_inputs(Rows<real> rows, const BpnInput *inputs, int32_t input_count,
                                     real *x)
{
    int64_t i = own_item() / rows.padded;

    if (i < input_count)
        x[own_item()] = bpn_expand(inputs[i], rows.slot(own_item() % rows.padded, inputs[i].slot));
}

/* Not inlined, since the elementary functions are long and a thread has many sums. */
template <typename real>
static __device__ __noinline__ Four<real> activate_slowly(BpnActivation activation, Four<real> z)
{
#pragma unroll
    for (real &value : z.at)
        value = bpn_exact_activation(activation, value);
    return z;
}

/* A thread's share of a dense layer: the sums of four units for four rows. */
template <typename real> struct Sums {
    Four<real> units[4];

    __device__ __forceinline__ void start(Four<real> biases)
    {
#pragma unroll
        for (int u = 0; u < 4; u++)
            units[u] = {{biases.at[u], biases.at[u], biases.at[u], biases.at[u]}};
    }

    __device__ __forceinline__ void add(int row, real x, Four<real> weights, bool skip_zero)
    {
#pragma unroll
        for (int u = 0; u < 4; u++) {
            real sum = units[u].at[row] + x * weights.at[u];

            units[u].at[row] = skip_zero && x == 0 ? units[u].at[row] : sum;
        }
    }

    __device__ __forceinline__ void finish(const LayerPass<real> &pass, int member, int unit,
                                           int row)
    {
        BpnActivation activation = pass.layer.activation;

#pragma unroll
        for (int u = 0; u < 4; u++) {
            if (row >= pass.rows || unit + u >= pass.layer.units)
                return;
            if (activation == BPN_RELU) {
#pragma unroll
                for (real &value : units[u].at)
                    value = bpn_exact_activation(BPN_RELU, value);
            } else {
                units[u] = activate_slowly(activation, units[u]);
            }
            four(pass.unit_values(member, unit + u) + row) = units[u];
        }
    }
};

/* Four adjacent columns of a member's table. Beyond the layer's units, they are the first four. */
template <typename real> struct Columns {
    const real *first;
    int32_t stride;

    __device__ Columns(const LayerPass<real> &pass, int member, int unit)
    {
        BpnColumnPlace place =
            bpn_place_column(&pass.layer, unit < pass.layer.units ? unit : 0, BPN_GROUP);

        first = pass.weights + member * pass.weight_step + place.first;
        stride = place.stride;
    }

    __device__ __forceinline__ Four<real> row(int32_t i) const
    {
        return four(first + i * stride);
    }
};

/* Both dense kernels have a block for each tile of rows and units, and member. */
constexpr int TILE_THREADS = 256;
constexpr int TILE_ROWS = 128;
constexpr int LOOKUP_UNITS = 32;
constexpr int PRODUCT_UNITS = 64;
constexpr int PRODUCT_DEPTH = 16;

/*
 * The first layer, in which each row looks up other rows of the table. A block's threads pass
 * through the slots at about the same time, so they find a slot's part of the table in the L1
 * cache.
 */
template <typename real>
static __global__ void __launch_bounds__(TILE_THREADS)
    sum_lookups(LayerPass<real> pass, Terms<real> terms)
{
    int unit = blockIdx.x * LOOKUP_UNITS + threadIdx.x % (LOOKUP_UNITS / 4) * 4;
    int row = blockIdx.y * TILE_ROWS + threadIdx.x / (LOOKUP_UNITS / 4) * 4;

    if (unit >= pass.layer.units || row >= pass.rows)
        return;

    Columns<real> columns(pass, blockIdx.z, unit);
    const int32_t *table_rows = terms.table_rows + row;
    const real *values = terms.values + row;
    Sums<real> sums;

    sums.start(columns.row(pass.layer.inputs));
#pragma unroll 2
    for (int32_t t = 0; t < terms.count; t++, table_rows += pass.rows, values += pass.rows) {
        Four<int32_t> i = four(table_rows);
        Four<real> x = four(values);

#pragma unroll
        for (int r = 0; r < 4; r++)
            sums.add(r, x.at[r], columns.row(i.at[r]), true);
    }
    sums.finish(pass, blockIdx.z, unit, row);
}

/* PRODUCT_DEPTH inputs of a tile. Each half of its rows has its own sums in a thread. */
template <typename real> struct Slice {
    Four<real> x[PRODUCT_DEPTH][2][TILE_ROWS / 8];
    Four<real> weights[PRODUCT_DEPTH][PRODUCT_UNITS / 4];
};

template <typename real>
static __device__ __forceinline__ void add_input(const Slice<real> &slice, int i, int row_place,
                                                 int unit_place, Sums<real> (&sums)[2],
                                                 bool skip_zero)
{
    Four<real> weights = slice.weights[i][unit_place];

#pragma unroll
    for (int half = 0; half < 2; half++) {
        Four<real> x = slice.x[i][half][row_place];

#pragma unroll
        for (int r = 0; r < 4; r++)
            sums[half].add(r, x.at[r], weights, skip_zero);
    }
}

/*
 * A later layer, as a matrix product through shared memory. Its weights are finite, so a term that
 * should be skipped is 0 or -0, and adding it changes no sum but -0. A sum is -0 only if it started
 * as that, so only threads with such a bias take the time to skip.
 */
template <typename real>
static __global__ void __launch_bounds__(TILE_THREADS) sum_products(LayerPass<real> pass)
{
    __shared__ Slice<real> slice;
    /* These are a thread's rows and units when it sums, and its columns and input when it loads. */
    int across = threadIdx.x % 16;
    int down = threadIdx.x / 16;
    int row = blockIdx.y * TILE_ROWS + across * 4;
    int unit = blockIdx.x * PRODUCT_UNITS + down * 4;
    Columns<real> loaded(pass, blockIdx.z, blockIdx.x * PRODUCT_UNITS + across * 4);
    Four<real> biases = Columns<real>(pass, blockIdx.z, unit).row(pass.layer.inputs);
    const real *x = pass.x + blockIdx.z * pass.x_step + row;
    bool careful = false;
    Sums<real> sums[2];

#pragma unroll
    for (real bias : biases.at)
        careful |= bias == 0 && signbit(bias);
    sums[0].start(biases);
    sums[1].start(biases);

    Four<real> next_x[2];
    Four<real> next_weights;
    auto fetch = [&](int32_t i) {
        bool present = i < pass.layer.inputs;

        next_weights = present ? loaded.row(i) : Four<real>{};
#pragma unroll
        for (int half = 0; half < 2; half++)
            next_x[half] = present && row + half * TILE_ROWS / 2 < pass.rows
                               ? four(x + (int64_t)i * pass.rows + half * TILE_ROWS / 2)
                               : Four<real>{};
    };

    fetch(down);
    for (int32_t first = 0; first < pass.layer.inputs; first += PRODUCT_DEPTH) {
        slice.x[down][0][across] = next_x[0];
        slice.x[down][1][across] = next_x[1];
        slice.weights[down][across] = next_weights;
        __syncthreads();
        fetch(first + PRODUCT_DEPTH + down);
        if (careful) {
#pragma unroll 1
            for (int i = 0; i < PRODUCT_DEPTH; i++)
                add_input(slice, i, across, down, sums, true);
        } else if (unit < pass.layer.units) {
#pragma unroll
            for (int i = 0; i < PRODUCT_DEPTH; i++)
                add_input(slice, i, across, down, sums, false);
        }
        __syncthreads();
    }
    sums[0].finish(pass, blockIdx.z, unit, row);
    sums[1].finish(pass, blockIdx.z, unit, row + TILE_ROWS / 2);
}

template <typename real> static __global__ void sum_windows(LayerPass<real> pass)
{
    int64_t row = own_item() % pass.rows;
    int64_t unit = own_item() / pass.rows;

    if (unit < pass.layer.units)
        pass.unit_values(blockIdx.y, unit)[row] = bpn_exact_activation(
            pass.layer.activation,
            bpn_window_unit(&pass.layer, pass.weights + blockIdx.y * pass.weight_step,
                            (int32_t)unit, pass.x + blockIdx.y * pass.x_step + row, pass.rows));
}

/*
 * Finishes a first layer that has been left as z: a thread adds a row's tokens to one unit, in
 * order, and activates it. `table` is member 0's, and the others' are `table_bytes` apart.
 */
template <typename real>
static __global__ void add_tokens(LayerPass<real> pass, TokenRows bags, int32_t count,
                                  BpnTokenTable table, int64_t table_bytes)
{
    int64_t row = own_item() / pass.layer.units;
    int64_t unit = own_item() % pass.layer.units;

    if (row >= count)
        return;

    const float *scales = table.scales + blockIdx.y * table_bytes / sizeof(float);
    const int8_t *entries = table.entries + blockIdx.y * table_bytes + unit;
    int64_t end = unit < table.units ? bags.starts[row + 1] : 0;
    real *value = pass.unit_values(blockIdx.y, unit) + row;
    real z = *value;

#pragma unroll 8
    for (int64_t t = bags.starts[row]; t < end; t++) {
        BpnToken token = bags.tokens[t];

        z += (real)token.value * scales[token.number] *
             (real)entries[(int64_t)token.number * table.units];
    }
    *value = bpn_exact_activation(pass.layer.activation, z);
}

template <typename real> static __global__ void take_softmax(LayerPass<real> pass)
{
    if (own_item() < pass.rows)
        bpn_exact_softmax(pass.unit_values(blockIdx.y, 0) + own_item(), pass.layer.units,
                          pass.rows);
}

/* Fills real[row][unit] with the mean of `members` members, or the first's own values if that is 0.
 */
template <typename real>
static __global__ void gather_results(Rows<real> rows, const real *a, int32_t units,
                                      int32_t members, real *results)
{
    int64_t row = own_item() / units;
    const real *first = a + own_item() % units * rows.padded + row;
    real sum = 0;

    if (row >= rows.count)
        return;
    for (int64_t m = 0; m < members; m++)
        sum += first[m * units * rows.padded];
    results[own_item()] = bpn_one_nan(members > 0 ? sum / (real)members : *first);
}

#endif
