/*
 * The online path for SGD on a small dense network, a row at a time. One block takes a member
 * through thousands of steps with the weights in registers.
 *
 * Each matrix-vector product (matvec), a layer forward or the way back through one, has warps of
 * its own. So a thread works out its addresses once, and holds TERMS weights of one sum. The way
 * back needs a layer's weights by column, so its threads keep a second copy. Both copies get the
 * same update from the same numbers, and so stay equal.
 */
#include <stdlib.h>

#include "copy.cuh"
#include "general.cuh"
#include "parameters.cuh"
#include "row_math.cuh"

constexpr int TERMS = 16;
constexpr int MAX_THREADS = 768;
constexpr int MAX_LAYERS = 6;
static const int STEPS_PER_LAUNCH = 4096;

/* Vectors in shared memory leave 16 bytes after every TERMS values, to spread them over banks. */
BPN_SHARED int skewed(int index, int real_size)
{
    return index + index / TERMS * (16 / real_size);
}

/* One product: `sums` sums of `terms` terms. Vectors are offsets in a step's shared memory. */
struct Matvec {
    int32_t first_thread;
    int32_t lane_bits; /* log2 of the threads that share a sum */
    int32_t sums;
    int32_t terms;
    int32_t weights; /* in a member's parameters, as are the biases */
    int32_t biases;
    int32_t sum_stride;
    int32_t term_stride;
    int32_t term_factors; /* the vector that the weights multiply */
    int32_t sum_factors;  /* a weight's gradient is its sum's factor times its term's */
    int32_t values;       /* of the layer whose units the sums are */
    int32_t deltas;       /* the same; its slopes until the way back */
    BpnActivation activation;
};

struct OneRow {
    Matvec
        matvecs[2 * MAX_LAYERS - 1]; /* each layer forward, then back through all but the first */
    int32_t layer_count;
    OutputLayer output;
    int32_t loss_lanes;
    int32_t input_pitch;
    int32_t size;      /* of a member's parameters */
    int32_t tail;      /* in a step's shared memory, which starts with the inputs */
    int32_t step_size; /* in reals. There are two steps, so an update can overlap the next one. */
    int32_t threads;   /* the last warp fetches rows and measures the loss */
    bool momentum;     /* its moments follow the steps in shared memory: [TERMS + 1][MAX_THREADS] */
    bool dropout;
    bool decay; /* l2 or weight decay */
    int32_t shared_bytes;
};

template <typename real> struct alignas(16) Terms {
    real at[TERMS];
};

/* A thread's share of its matvec. */
template <typename real> struct ThreadShare {
    real weights[TERMS];
    real bias;
    int matvec;
    int sum;
    int lanes;
    int term_factors;
    int sum_factor;
    int value;
    int delta;
    BpnActivation activation;
    bool leads; /* it stores a real sum's result */
};

/* Calls visit(i, at) for each real parameter that the thread holds. Number TERMS is the bias. */
template <typename Visit>
static __device__ __forceinline__ void for_each_parameter(const Matvec &matvec, Visit visit)
{
    int thread = threadIdx.x - matvec.first_thread;
    int sum = thread >> matvec.lane_bits;
    int first = (thread & ((1 << matvec.lane_bits) - 1)) * TERMS;

    if (sum >= matvec.sums)
        return;
#pragma unroll
    for (int i = 0; i < TERMS; i++)
        if (first + i < matvec.terms)
            visit(i, matvec.weights + sum * matvec.sum_stride + (first + i) * matvec.term_stride);
    if (first == 0 && matvec.biases >= 0)
        visit(TERMS, matvec.biases + sum);
}

template <typename real>
static __device__ __forceinline__ ThreadShare<real> find_share(const OneRow &one_row)
{
    ThreadShare<real> share = {};

    while (share.matvec < 2 * one_row.layer_count - 2 &&
           (int)threadIdx.x >= one_row.matvecs[share.matvec + 1].first_thread)
        share.matvec++;

    const Matvec &matvec = one_row.matvecs[share.matvec];
    int thread = threadIdx.x - matvec.first_thread;
    int lane = thread & ((1 << matvec.lane_bits) - 1);

    /* Spare threads repeat the last sum's reads, and store nothing. */
    share.sum = min(thread >> matvec.lane_bits, matvec.sums - 1);
    share.leads = lane == 0 && thread >> matvec.lane_bits < matvec.sums;
    share.lanes = 1 << matvec.lane_bits;
    share.term_factors = matvec.term_factors + skewed(lane * TERMS, sizeof(real));
    share.sum_factor = matvec.sum_factors + skewed(share.sum, sizeof(real));
    share.value = matvec.values + skewed(share.sum, sizeof(real));
    share.delta = matvec.deltas + skewed(share.sum, sizeof(real));
    share.activation = matvec.activation;
    return share;
}

template <typename real>
static __device__ __forceinline__ void compute_share(const ThreadShare<real> &share,
                                                     int layer_count, real dropout, real *step)
{
    const Terms<real> &term_factors = *(const Terms<real> *)(step + share.term_factors);
    real sums[4] = {share.bias};

#pragma unroll
    for (int i = 0; i < TERMS; i++)
        sums[i % 4] += share.weights[i] * term_factors.at[i];

    real sum = group_sum((sums[0] + sums[1]) + (sums[2] + sums[3]), share.lanes);

    if (!share.leads)
        return;
    if (share.matvec >= layer_count) {
        step[share.delta] *= sum;
    } else if (share.matvec == layer_count - 1) {
        step[share.value] = sum;
    } else {
        auto activate = [&](BpnActivation activation) {
            real a = bpn_activate_unit(activation, sum);

            step[share.value] = a * dropout;
            step[share.delta] = bpn_slope(activation, sum, a) * dropout;
        };

        /* The usual case is spelled out, as jumps cost a lone warp more than arithmetic does. */
        if (share.activation == BPN_SIGMOID)
            activate(BPN_SIGMOID);
        else
            activate(share.activation);
    }
}

/* Padding's factors are zero, so its weights stay zero. */
template <bool MOMENTUM, bool DECAY, typename real>
static __device__ __forceinline__ void update(ThreadShare<real> *share, bool has_bias,
                                              const real *rule, const real *step, real *moments)
{
    const Terms<real> &term_factors = *(const Terms<real> *)(step + share->term_factors);
    real sum_factor = step[share->sum_factor];
    real local_rule[BPN_RULE_SIZE];
    auto apply = [&](int i, real *parameter, real gradient) {
        real first = MOMENTUM ? moments[i * MAX_THREADS] : 0;
        real unused = 0;

        /* Biases do not decay, so calling a weight a bias leaves the decay out. */
        *parameter = bpn_update(BPN_SGD, local_rule, i == TERMS || !DECAY, *parameter, gradient,
                                &first, &unused);
        if (MOMENTUM)
            moments[i * MAX_THREADS] = first;
    };

#pragma unroll
    for (int i = 0; i < BPN_RULE_SIZE; i++)
        local_rule[i] = rule[i];
    if (!MOMENTUM)
        local_rule[BPN_RULE_KEEP1] = -0.0; /* x + -0 is x, so the compiler drops the moment */
#pragma unroll
    for (int i = 0; i < TERMS; i++)
        apply(i, &share->weights[i], sum_factor * term_factors.at[i]);
    if (has_bias)
        apply(TERMS, &share->bias, sum_factor);
}

/* The last warp starts to copy staged row number `index` to shared memory. */
template <typename real>
static __device__ __forceinline__ void fetch_row(const OneRow &one_row, Staged<real, real> staged,
                                                 int index, Batch<real> *batch, real *step)
{
    int64_t at = (int64_t)index * gridDim.x + blockIdx.x;
    int lane = threadIdx.x % WARP;

    if (lane < (int)(sizeof *batch / sizeof(uint4)))
        copy_async((uint4 *)batch + lane, (const uint4 *)&staged.batch[at] + lane);
#pragma unroll 1
    for (int i = lane; i < one_row.matvecs[0].terms; i += WARP)
        copy_async(step + skewed(i, sizeof(real)), staged.inputs + at * one_row.input_pitch + i);
#pragma unroll 1
    for (int i = lane; i < one_row.output.tail.width; i += WARP)
        copy_async(step + one_row.tail + i, staged.tails + at * one_row.output.tail.width + i);
}

/* Holds up the block as __syncthreads does, but warps may come to it from different places. */
static __device__ __forceinline__ void block_barrier()
{
    __barrier_sync(0);
}

/*
 * The last warp's work. Every warp passes the same barriers in a step: one after each layer, one
 * after the loss, and one after each layer on the way back.
 */
template <typename real>
static __device__ void fetch_and_measure(const OneRow &one_row, Staged<real, real> staged,
                                         int steps, Batch<real> *batches, real *shared,
                                         double *loss_sum)
{
    const real *logits = shared + one_row.matvecs[one_row.layer_count - 1].values;
    real *deltas = shared + one_row.matvecs[one_row.layer_count - 1].deltas;
    bool mse_of_sigmoid =
        one_row.output.loss == BPN_MSE && one_row.output.activation == BPN_SIGMOID;
    int lane = threadIdx.x % WARP;
    double sum = *loss_sum;

    fetch_row(one_row, staged, 0, &batches[0], shared);
    await_copies();
    block_barrier();
    for (int i = 0; i < steps; i++) {
        real *step = shared + i % 2 * one_row.step_size;

        block_barrier();
        /* Every update of the step before is over, so its memory is free. */
        if (i + 1 < steps)
            fetch_row(one_row, staged, i + 1, &batches[(i + 1) % 2],
                      shared + (i + 1) % 2 * one_row.step_size);
#pragma unroll 1
        for (int l = 1; l < one_row.layer_count; l++)
            block_barrier();

        auto measure = [&](BpnLoss loss, BpnActivation activation) {
            return row_loss(
                {one_row.output.tail, loss, activation, one_row.output.units, false, 0},
                one_row.loss_lanes, lane < one_row.loss_lanes, (const real *)step + one_row.tail,
                (real)1,
                [&](int unit) {
                    return logits[i % 2 * one_row.step_size + skewed(unit, sizeof(real))];
                },
                [&](int unit, real gradient) {
                    deltas[i % 2 * one_row.step_size + skewed(unit, sizeof(real))] = gradient;
                });
        };
        real loss = mse_of_sigmoid ? measure(BPN_MSE, BPN_SIGMOID)
                                   : measure(one_row.output.loss, one_row.output.activation);

        await_copies();
        block_barrier();
        sum += group_sum(loss, one_row.loss_lanes);
#pragma unroll 1
        for (int l = 1; l < one_row.layer_count; l++)
            block_barrier();
    }
    if (lane == 0)
        *loss_sum = sum;
}

template <bool MOMENTUM, typename real>
static __device__ void train_share(const OneRow &one_row, int steps, const Batch<real> *batches,
                                   real *shared, real *parameters, real *all_moments)
{
    ThreadShare<real> share = find_share<real>(one_row);
    bool forward = share.matvec < one_row.layer_count;
    /* How many of the step's barriers come before this matvec. */
    int before = forward ? share.matvec : share.matvec + 1;
    real *moments = shared + 2 * one_row.step_size + threadIdx.x;

    for_each_parameter(one_row.matvecs[share.matvec], [&](int i, int at) {
        (i < TERMS ? share.weights[i] : share.bias) = parameters[at];
        if (MOMENTUM)
            moments[i * MAX_THREADS] = all_moments[at];
    });
    block_barrier();
    for (int i = 0; i < steps; i++) {
        real *step = shared + i % 2 * one_row.step_size;
        const Batch<real> &batch = batches[i % 2];
        real dropout = one_row.dropout ? dropout_factor(batch, share.matvec, 0, share.sum) : 1;

#pragma unroll 1
        for (int barrier = 0; barrier < before; barrier++)
            block_barrier();
        compute_share(share, one_row.layer_count, dropout, step);
#pragma unroll 1
        for (int barrier = before; barrier < 2 * one_row.layer_count; barrier++)
            block_barrier();
        if (one_row.decay)
            update<MOMENTUM, true>(&share, forward && share.leads, batch.rule, step, moments);
        else
            update<MOMENTUM, false>(&share, forward && share.leads, batch.rule, step, moments);
    }
    if (forward)
        for_each_parameter(one_row.matvecs[share.matvec], [&](int i, int at) {
            parameters[at] = i < TERMS ? share.weights[i] : share.bias;
            if (MOMENTUM)
                all_moments[at] = moments[i * MAX_THREADS];
        });
}

/*
 * A block takes one member through `steps` steps. Its last warp fetches rows and measures the loss,
 * and every other thread has a share of one matvec.
 *
 * The result repeats because blocks share nothing, a thread adds its terms in a fixed order, and so
 * do the lanes that share a sum.
 */
template <typename real, bool MOMENTUM>
static __global__ void __launch_bounds__(MAX_THREADS, 1)
    learn_rows(const __grid_constant__ OneRow one_row, Staged<real, real> staged, int steps,
               real *parameters, real *moments, double *losses)
{
    extern __shared__ uint4 shared[];
    __shared__ Batch<real> batches[2];
    int64_t member = (int64_t)blockIdx.x * one_row.size;

    if (staged.batch[blockIdx.x].rows == 0)
        return;
    for (int i = threadIdx.x; i < one_row.shared_bytes / (int)sizeof(uint4); i += blockDim.x)
        shared[i] = uint4();
    __syncthreads();
    if (threadIdx.x >= blockDim.x - WARP)
        fetch_and_measure(one_row, staged, steps, batches, (real *)shared, losses + blockIdx.x);
    else
        train_share<MOMENTUM>(one_row, steps, batches, (real *)shared, parameters + member,
                              moments + member);
}

static int lane_bits(int terms)
{
    return ceil_log2(ceil_div(terms, TERMS));
}

/* Fails if the network needs more threads or shared memory than a block has. */
static bool shape(OneRow *one_row, const BpnPlan *plan, const Gpu *gpu)
{
    const BpnNetwork *network = &plan->network;
    int real_size = traits_of(plan->precision).real_bytes;
    int layers = one_row->layer_count = network->layer_count;
    int values[MAX_LAYERS + 1], deltas[MAX_LAYERS + 1]; /* level 0 is the input */
    int used = 0;
    Parameters parameters;
    auto take_vector = [&](int size) {
        int first = used;

        used += skewed(TERMS << lane_bits(size), real_size);
        return first;
    };

    arrange_parameters(&parameters, network, IN_ROWS);
    values[0] = take_vector(network->layers[0].inputs);
    for (int l = 0; l < layers; l++) {
        values[l + 1] = take_vector(network->layers[l].units);
        deltas[l + 1] = take_vector(network->layers[l].units);
    }
    for (int j = 0; j < 2 * layers - 1; j++) {
        int l = j < layers ? j : 2 * layers - 1 - j;
        const BpnLayer *layer = &network->layers[l];
        const LayerPlace *place = &parameters.layers[l];
        Matvec *matvec = &one_row->matvecs[j];
        int level = j < layers ? l + 1 : l;

        matvec->first_thread = one_row->threads;
        matvec->sums = j < layers ? layer->units : layer->inputs;
        matvec->terms = j < layers ? layer->inputs : layer->units;
        matvec->lane_bits = lane_bits(matvec->terms);
        matvec->weights = (int32_t)place->weights;
        matvec->biases = j < layers ? (int32_t)place->biases : -1;
        matvec->sum_stride = j < layers ? place->pitch : 1;
        matvec->term_stride = j < layers ? 1 : place->pitch;
        matvec->term_factors = j < layers ? values[l] : deltas[l + 1];
        matvec->sum_factors = j < layers ? deltas[l + 1] : values[l];
        matvec->values = values[level];
        matvec->deltas = deltas[level];
        matvec->activation = layer->activation;
        if (layer->window || matvec->terms > WARP * TERMS)
            return false;
        one_row->threads += (int32_t)round_up(matvec->sums << matvec->lane_bits, WARP);
    }
    one_row->threads += WARP;
    one_row->output = describe_output(plan);
    one_row->loss_lanes = 1 << ceil_log2(least(one_row->output.units, WARP));
    one_row->input_pitch = parameters.layers[0].inputs;
    one_row->size = (int32_t)parameters.size;
    one_row->tail = take_vector(one_row->output.tail.width);
    one_row->step_size = used;
    one_row->momentum = count_moments(plan) > 0;
    for (int m = 0; m < plan->member_count; m++) {
        one_row->dropout |= plan->members[m].dropout > 0;
        one_row->decay |= plan->members[m].l2 != 0 || plan->members[m].weight_decay != 0;
    }
    one_row->shared_bytes =
        (2 * used + (one_row->momentum ? (TERMS + 1) * MAX_THREADS : 0)) * real_size;
    return one_row->threads <= MAX_THREADS && one_row->shared_bytes <= dynamic_shared_limit(gpu);
}

bool one_row_suits(const BpnPlan *plan, const Gpu *gpu)
{
    OneRow trial = {};

    return is_textbook_network(&plan->network) && plan->batch_size == 1 &&
           plan->optimizer == BPN_SGD && plan->network.layer_count <= MAX_LAYERS &&
           shape(&trial, plan, gpu);
}

static bool lay_out(BpnSession *session)
{
    session->one_row = (OneRow *)calloc(1, sizeof(OneRow));
    if (!session->one_row)
        return bpn_out_of_memory(session->error);
    shape(session->one_row, session->plan, &session->gpu);
    session->stage.training_rows = 1;
    session->stage.capacity = stage_capacity(session, STEPS_PER_LAUNCH);
    return general_lay_out_evaluation(session);
}

template <typename real> static auto kernel(const OneRow *one_row)
{
    return one_row->momentum ? learn_rows<real, true> : learn_rows<real, false>;
}

static bool prepare(BpnSession *session)
{
    return with_real(session, [&](auto real) {
        return allow_all_shared_memory(session, kernel<decltype(real)>(session->one_row));
    });
}

static bool train(BpnSession *session, int batches, Part)
{
    const OneRow *one_row = session->one_row;

    return with_real(session, [&](auto type) {
        typedef decltype(type) real;

        return launch(session, kernel<real>(one_row),
                      {session->plan->member_count, one_row->threads, one_row->shared_bytes},
                      *one_row, staged_batch<real, real>(session, 0), batches,
                      session->parameters.weights, session->parameters.first_moments,
                      session->training_losses);
    });
}

const Path one_row_path = {
    .name = "online",
    .arrangement = IN_ROWS,
    .least_precision = BPN_FP32,
    .replayed = false,
    .lay_out = lay_out,
    .prepare = prepare,
    .round_weights = NULL,
    .train = train,
    .validate = general_validate,
};
