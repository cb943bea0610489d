/*
 * The online path for batches of a few rows. One block takes a member through thousands of steps in
 * one launch, in fp32 or fp64. The parameters stay in shared memory, and the next batch is copied
 * in during the step on this one.
 */
#include <stdlib.h>

#include "copy.cuh"
#include "general.cuh"
#include "parameters.cuh"
#include "row_math.cuh"

constexpr int THREADS = 512;
constexpr int MAX_ONLINE_LAYERS = 16;
static const int64_t MAX_BATCH = 16;
static const int STEPS_PER_LAUNCH = 4096;
/* Parameters times rows, beyond which a step is faster on the general path. */
static const int64_t MAX_WORK = 1 << 16;

/* Offsets count reals. A group of 2^bits lanes shares each sum. */
struct alignas(16) OnlineLayer {
    int32_t inputs;
    int32_t units;
    int32_t window;
    int32_t fan_in;
    int32_t weights; /* in a member's parameters, as are the biases */
    int32_t biases;
    int32_t pitch;
    int32_t values; /* in shared memory: [row][unit] */
    int32_t deltas; /* the same; the slopes until the backward pass comes */
    BpnActivation activation;
    uint8_t forward_bits;
    uint8_t backward_bits;
    uint8_t update_bits; /* threads across a unit's weights */
};

struct Online {
    OnlineLayer layers[MAX_ONLINE_LAYERS];
    int32_t layer_count;
    OutputLayer output;
    BpnOptimizer optimizer;
    int32_t moments;  /* how many of the two are kept */
    int32_t max_rows; /* rows of a full batch */
    int32_t input_pitch;
    int32_t loss_bits;
    int32_t size;        /* of a member's parameters */
    int32_t staged;      /* in shared memory: two batches of inputs and tails */
    int32_t batch_reals; /* of one of them, in reals */
    int32_t state;       /* in shared memory: the parameters and moments */
    int32_t shared_bytes;
};

/* One member's parameters and moments. */
template <typename real> struct State {
    real *values;
    real *first;
    real *second;
};

template <typename real> struct Step {
    const Batch<real> &batch;
    real *shared;
    State<real> state;
    int rows;
};

/* A layer's inputs for the batch. */
template <typename real> struct Inputs {
    const real *values;
    int pitch;
};

/* Sums a[i * a_stride] * b[i] over this lane's share of `count`, and then over its group. */
template <typename real>
static __device__ __forceinline__ real dot(const real *a, int a_stride, const real *b, int count,
                                           int bits)
{
    int lanes = 1 << bits;
    int i = threadIdx.x & (lanes - 1);
    real sums[4] = {};

#pragma unroll 1
    for (; i + 3 * lanes < count; i += 4 * lanes)
#pragma unroll
        for (int j = 0; j < 4; j++)
            sums[j] += a[(i + j * lanes) * a_stride] * b[i + j * lanes];
#pragma unroll 1
    for (; i < count; i += lanes)
        sums[0] += a[i * a_stride] * b[i];
    return group_sum((sums[0] + sums[1]) + (sums[2] + sums[3]), lanes);
}

/* Calls work(row, column, present) with whole warps, a group of lanes for each item. */
template <typename Work>
static __device__ __forceinline__ void for_each_item(int rows, int columns, int bits, Work work)
{
    int count = rows * columns;

#pragma unroll 1
    for (int first = (threadIdx.x / WARP * WARP) >> bits; first < count; first += THREADS >> bits) {
        int item = first + (threadIdx.x % WARP >> bits);
        int row = rows > 1 ? (uint32_t)item / (uint32_t)columns : 0;

        work(row, item - row * columns, item < count);
    }
}

static __device__ __forceinline__ bool leads_group(int bits)
{
    return (threadIdx.x & ((1 << bits) - 1)) == 0;
}

/* The output layer's values stay z, for the loss. */
template <typename real>
static __device__ __forceinline__ void forward(const Step<real> &step, OnlineLayer layer, int l,
                                               bool hidden, Inputs<real> inputs)
{
    for_each_item(step.rows, layer.units, layer.forward_bits, [&](int row, int unit, bool present) {
        real bias = present ? step.state.values[layer.biases + unit] : 0;
        real z = bias + dot(step.state.values + layer.weights + unit * layer.pitch, 1,
                            inputs.values + row * inputs.pitch + unit * layer.window,
                            present ? layer.fan_in : 0, layer.forward_bits);
        int at = row * layer.units + unit;

        if (!present || !leads_group(layer.forward_bits))
            return;
        if (!hidden) {
            step.shared[layer.values + at] = z;
            return;
        }
        real a = bpn_activate_unit(layer.activation, z);
        real slope = bpn_slope(layer.activation, z, a);

        if (step.batch.dropout_scale != 1) {
            real factor = dropout_factor(step.batch, l, row, unit);

            a *= factor;
            slope *= factor;
        }
        step.shared[layer.values + at] = a;
        step.shared[layer.deltas + at] = slope;
    });
}

/* Turns the slopes of a layer's inputs, at `input_deltas`, into their deltas. */
template <typename real>
static __device__ __forceinline__ void backward(const Step<real> &step, OnlineLayer layer,
                                                int input_deltas)
{
    int bits = layer.backward_bits;

    for_each_item(step.rows, layer.inputs, bits, [&](int row, int input, bool present) {
        int first_unit = layer.window ? input / layer.window : 0;
        int units = layer.window ? 1 : layer.units;
        real sum = dot(step.state.values + layer.weights + input, layer.pitch,
                       step.shared + layer.deltas + row * layer.units + first_unit,
                       present ? units : 0, bits);

        if (present && leads_group(bits))
            step.shared[input_deltas + row * layer.inputs + input] *= sum;
    });
}

/*
 * Updates the parameters at(0) .. at(count - 1), count up to COUNT. They are all loaded before any
 * is stored, so that their chains of arithmetic overlap.
 */
template <int COUNT, int MOMENTS, typename real, typename At>
static __device__ __forceinline__ void update_some(State<real> state, BpnOptimizer optimizer,
                                                   const real *rule, bool is_bias, int count, At at,
                                                   const real *gradients)
{
    real values[COUNT] = {}, first[COUNT] = {}, second[COUNT] = {};

#pragma unroll
    for (int i = 0; i < COUNT; i++)
        if (i < count) {
            values[i] = state.values[at(i)];
            first[i] = MOMENTS > 0 ? state.first[at(i)] : 0;
            second[i] = MOMENTS > 1 ? state.second[at(i)] : 0;
        }
#pragma unroll
    for (int i = 0; i < COUNT; i++)
        if (i < count) {
            state.values[at(i)] = bpn_update(MOMENTS > 1 ? optimizer : BPN_SGD, rule, is_bias,
                                             values[i], gradients[i], &first[i], &second[i]);
            if (MOMENTS > 0)
                state.first[at(i)] = first[i];
            if (MOMENTS > 1)
                state.second[at(i)] = second[i];
        }
}

template <int MOMENTS, typename real>
static __device__ __forceinline__ void update(const Step<real> &step, BpnOptimizer optimizer,
                                              const real *rule, OnlineLayer layer,
                                              Inputs<real> inputs)
{
    const int COUNT = 4;
    const real *deltas = step.shared + layer.deltas;
    int across = 1 << layer.update_bits;
    int down_bits = ceil_log2(THREADS) - layer.update_bits;

#pragma unroll 1
    for (int unit = threadIdx.x >> layer.update_bits; unit < layer.units;
         unit += COUNT << down_bits)
#pragma unroll 1
        for (int input = threadIdx.x & (across - 1); input < layer.fan_in; input += across) {
            int count = ((layer.units - unit - 1) >> down_bits) + 1;
            real gradients[COUNT] = {};
            auto unit_of = [&](int i) { return unit + (i << down_bits); };

#pragma unroll 1
            for (int row = 0; row < step.rows; row++)
#pragma unroll
                for (int i = 0; i < COUNT; i++)
                    if (i < count)
                        gradients[i] +=
                            deltas[row * layer.units + unit_of(i)] *
                            inputs.values[row * inputs.pitch + unit_of(i) * layer.window + input];
            update_some<COUNT, MOMENTS>(
                step.state, optimizer, rule, false, count,
                [&](int i) { return layer.weights + unit_of(i) * layer.pitch + input; }, gradients);
        }
        /* The last threads are the least busy. */
#pragma unroll 1
    for (int unit = THREADS - 1 - threadIdx.x; unit < layer.units; unit += THREADS) {
        real gradient = 0;

#pragma unroll 1
        for (int row = 0; row < step.rows; row++)
            gradient += deltas[row * layer.units + unit];
        update_some<1, MOMENTS>(
            step.state, optimizer, rule, true, 1, [&](int) { return layer.biases + unit; },
            &gradient);
    }
}

/* Starts to copy staged batch number `index` to shared memory. */
template <typename real>
static __device__ __forceinline__ void prefetch(const Online &online, Staged<real, real> staged,
                                                int index, Batch<real> *batch, real *rows)
{
    int64_t at = (int64_t)index * gridDim.x + blockIdx.x;
    int inputs = online.max_rows * online.input_pitch;
    int tails = online.max_rows * online.output.tail.width;
    int thread = THREADS - 1 - threadIdx.x;

    if (thread < (int)(sizeof *batch / sizeof(uint4)))
        copy_async((uint4 *)batch + thread, (const uint4 *)&staged.batch[at] + thread);
#pragma unroll 1
    for (int i = thread; i < inputs + tails; i += THREADS)
        copy_async(rows + i, i < inputs ? staged.inputs + at * inputs + i
                                        : staged.tails + at * tails + i - inputs);
}

template <int MOMENTS, typename real>
static __device__ void copy_state(State<real> to, State<real> from, int size)
{
#pragma unroll 4
    for (int i = threadIdx.x; i < size; i += THREADS) {
        to.values[i] = from.values[i];
        if (MOMENTS > 0)
            to.first[i] = from.first[i];
        if (MOMENTS > 1)
            to.second[i] = from.second[i];
    }
}

/* Returns the loss of row threadIdx.x >> loss_bits. `rows` has the inputs, then the tails. */
template <int MOMENTS, typename real>
static __device__ __forceinline__ real take_step(const Online &online, const OnlineLayer *layers,
                                                 const Step<real> &step, const real *rows)
{
    int last = online.layer_count - 1;
    int row = threadIdx.x >> online.loss_bits;
    real loss = 0;
    real rule[BPN_RULE_SIZE];
    auto inputs_of = [&](int l) {
        return l == 0 ? Inputs<real>{rows, online.input_pitch}
                      : Inputs<real>{step.shared + layers[l - 1].values, layers[l - 1].units};
    };

#pragma unroll 1
    for (int l = 0; l <= last; l++) {
        forward(step, layers[l], l, l < last, inputs_of(l));
        __syncthreads();
    }
    if ((int)(threadIdx.x / WARP * WARP) >> online.loss_bits < step.rows) {
        const real *logits = step.shared + layers[last].values + row * online.output.units;
        real *deltas = step.shared + layers[last].deltas + row * online.output.units;

        loss = row_loss(
            online.output, 1 << online.loss_bits, row < step.rows,
            rows + online.max_rows * online.input_pitch + row * online.output.tail.width,
            step.batch.gradient_scale, [&](int unit) { return logits[unit]; },
            [&](int unit, real gradient) { deltas[unit] = gradient; });
        loss = group_sum(loss, 1 << online.loss_bits);
    }
    __syncthreads();
#pragma unroll 1
    for (int l = last; l > 0; l--) {
        backward(step, layers[l], layers[l - 1].deltas);
        __syncthreads();
    }
#pragma unroll
    for (int i = 0; i < BPN_RULE_SIZE; i++)
        rule[i] = step.batch.rule[i];
#pragma unroll 1
    for (int l = 0; l <= last; l++)
        update<MOMENTS>(step, online.optimizer, rule, layers[l], inputs_of(l));
    return loss;
}

/*
 * A block takes one member through `steps` steps, with a barrier after each layer. Going forward, a
 * group of lanes makes one unit of one row; going back, one input's delta. In the update, one
 * thread sums a parameter's gradient over the rows.
 *
 * The result repeats because blocks share nothing, and the network's shape and the batch size fix
 * which lanes add which terms, and in what order.
 */
template <typename real, int MOMENTS>
static __global__ void __launch_bounds__(THREADS, 1)
    take_steps(const __grid_constant__ Online online, Staged<real, real> staged, int steps,
               State<real> all, double *losses)
{
    extern __shared__ uint4 shared_memory[];
    __shared__ OnlineLayer layers[MAX_ONLINE_LAYERS];
    __shared__ Batch<real> batches[2];
    real *shared = (real *)shared_memory;
    int64_t member = (int64_t)blockIdx.x * online.size;
    State<real> in_global = {all.values + member, all.first + member, all.second + member};
    real *in_shared = shared + online.state;
    State<real> state = {in_shared, in_shared + online.size, in_shared + 2 * online.size};
    int row = threadIdx.x >> online.loss_bits;
    bool reports = row < online.max_rows && leads_group(online.loss_bits);

    if (staged.batch[blockIdx.x].rows == 0)
        return;
    prefetch(online, staged, 0, &batches[0], shared + online.staged);
    losses += blockIdx.x * online.max_rows + row;
    double loss_sum = reports ? *losses : 0;

    if ((int)threadIdx.x < online.layer_count)
        layers[threadIdx.x] = online.layers[threadIdx.x];
    copy_state<MOMENTS>(state, in_global, online.size);
#pragma unroll 1
    for (int i = 0; i < steps; i++) {
        int turn = i % 2;

        await_copies();
        __syncthreads();
        if (i + 1 < steps)
            prefetch(online, staged, i + 1, &batches[!turn],
                     shared + online.staged + !turn * online.batch_reals);
        loss_sum += take_step<MOMENTS>(online, layers,
                                       Step<real>{batches[turn], shared, state, batches[turn].rows},
                                       shared + online.staged + turn * online.batch_reals);
    }
    __syncthreads();
    copy_state<MOMENTS>(in_global, state, online.size);
    if (reports)
        *losses = loss_sum;
}

/* As many lanes for each of `items` sums as shorten it: four suit the weights' skewed pitch. */
static uint8_t group_bits(int64_t items, int terms)
{
    int bits = terms >= 8 ? 2 : 0;

    while (bits < 5 && items << (bits + 1) <= THREADS && terms >> bits > 16)
        bits++;
    return (uint8_t)bits;
}

/* Fails if the member does not fit in shared memory. */
static bool shape(Online *online, const BpnPlan *plan, const Gpu *gpu)
{
    int real_size = traits_of(plan->precision).real_bytes;
    int rows = online->max_rows = (int32_t)plan->batch_size;
    int used = 0;
    Parameters parameters;

    arrange_parameters(&parameters, &plan->network, IN_SKEWED_ROWS);
    online->layer_count = plan->network.layer_count;
    for (int l = 0; l < online->layer_count; l++) {
        const BpnLayer *from = &plan->network.layers[l];
        OnlineLayer *layer = &online->layers[l];

        layer->inputs = from->inputs;
        layer->units = from->units;
        layer->window = from->window;
        layer->fan_in = bpn_fan_in(from);
        layer->activation = from->activation;
        layer->weights = (int32_t)parameters.layers[l].weights;
        layer->biases = (int32_t)parameters.layers[l].biases;
        layer->pitch = parameters.layers[l].pitch;
        layer->values = used;
        layer->deltas = used + rows * from->units;
        used += 2 * rows * from->units;
        layer->forward_bits = group_bits(rows * from->units, layer->fan_in);
        layer->backward_bits = group_bits(rows * from->inputs, from->window ? 1 : from->units);
        layer->update_bits = (uint8_t)ceil_log2(least(layer->fan_in, THREADS));
    }
    online->output = describe_output(plan);
    online->optimizer = plan->optimizer;
    online->moments = count_moments(plan);
    online->input_pitch = parameters.layers[0].inputs;
    online->loss_bits = ceil_log2(least(online->output.units, WARP));
    online->size = (int32_t)parameters.size;
    online->staged = used;
    online->batch_reals = rows * (online->input_pitch + online->output.tail.width);
    used += 2 * online->batch_reals;
    online->state = used;
    online->shared_bytes = (used + (1 + online->moments) * online->size) * real_size;
    return online->shared_bytes <= dynamic_shared_limit(gpu);
}

bool online_suits(const BpnPlan *plan, const Gpu *gpu)
{
    Online trial = {};

    return is_textbook_network(&plan->network) && plan->batch_size <= MAX_BATCH &&
           plan->network.layer_count <= MAX_ONLINE_LAYERS &&
           plan->batch_size * bpn_parameter_count(&plan->network) <= MAX_WORK &&
           shape(&trial, plan, gpu);
}

static bool lay_out(BpnSession *session)
{
    session->online = (Online *)calloc(1, sizeof(Online));
    if (!session->online)
        return bpn_out_of_memory(session->error);
    shape(session->online, session->plan, &session->gpu);
    session->stage.training_rows = session->online->max_rows;
    session->stage.capacity = stage_capacity(session, STEPS_PER_LAUNCH);
    return general_lay_out_evaluation(session);
}

template <typename real> static auto online_kernel(const Online *online)
{
    return online->moments == 0   ? take_steps<real, 0>
           : online->moments == 1 ? take_steps<real, 1>
                                  : take_steps<real, 2>;
}

static bool prepare(BpnSession *session)
{
    return with_real(session, [&](auto real) {
        return allow_all_shared_memory(session, online_kernel<decltype(real)>(session->online));
    });
}

static bool train(BpnSession *session, int batches, Part)
{
    const Online *online = session->online;
    const Parameters *parameters = &session->parameters;

    return with_real(session, [&](auto type) {
        typedef decltype(type) real;
        State<real> state = {(real *)parameters->weights, (real *)parameters->first_moments,
                             (real *)parameters->second_moments};

        return launch(session, online_kernel<real>(online),
                      {session->plan->member_count, THREADS, online->shared_bytes}, *online,
                      staged_batch<real, real>(session, 0), batches, state,
                      session->training_losses);
    });
}

const Path online_path = {
    .name = "online",
    .arrangement = IN_SKEWED_ROWS,
    .least_precision = BPN_FP32,
    .replayed = false,
    .lay_out = lay_out,
    .prepare = prepare,
    .round_weights = NULL,
    .train = train,
    .validate = general_validate,
};
