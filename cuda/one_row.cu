/*
 * The online path's kernel for textbook backpropagation: SGD on a small dense network, a row at a
 * time. One block takes a member through thousands of steps with the weights in registers.
 *
 * Each product, a layer forward or the way back through one, has warps of its own, so a thread has
 * one job and works out its addresses once. It holds TERMS weights of one sum. The way back needs a
 * layer's weights by column, so its threads keep a second copy. Both copies get the same update
 * from the same numbers, and so stay equal.
 */
#include <stdlib.h>

#include "copy.cuh"
#include "general.cuh"
#include "parameters.cuh"
#include "row_math.cuh"

constexpr int TERMS = 16;
constexpr int MAX_THREADS = 768;
constexpr int MAX_LAYERS = 6;
static const int STEPS_A_LAUNCH = 4096;

/* Vectors in shared memory leave 16 bytes after every TERMS values, to spread them over banks. */
BPN_SHARED int skewed(int index, int real_size)
{
    return index + index / TERMS * (16 / real_size);
}

/* One product: `sums` sums of `terms` terms. Vectors are offsets in a step's shared memory. */
struct Job {
    int32_t first_thread;
    int32_t lane_bits; /* log2 of the threads that share a sum */
    int32_t sums;
    int32_t terms;
    int32_t weights; /* in a member's parameters, as are the biases */
    int32_t biases;
    int32_t sum_stride;
    int32_t term_stride;
    int32_t factors;  /* the vector that the weights multiply */
    int32_t partners; /* by sum: a weight's gradient is its sum's partner times its factor */
    int32_t values;   /* of the layer whose units the sums are */
    int32_t deltas;   /* the same; its slopes until the way back */
    BpnActivation activation;
};

struct OneRow {
    Job jobs[2 * MAX_LAYERS - 1]; /* each layer forward, then back through all but the first */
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

/* A thread's part in its job. */
template <typename real> struct Worker {
    real weights[TERMS];
    real bias;
    int job;
    int sum;
    int lanes;
    int factors;
    int partner;
    int value;
    int delta;
    BpnActivation activation;
    bool leads; /* it stores a real sum's result */
};

/* Calls visit(i, at) for each real parameter that the thread holds. Number TERMS is the bias. */
template <typename Visit>
static __device__ __forceinline__ void for_each_parameter(const Job &job, Visit visit)
{
    int thread = threadIdx.x - job.first_thread;
    int sum = thread >> job.lane_bits;
    int first = (thread & ((1 << job.lane_bits) - 1)) * TERMS;

    if (sum >= job.sums)
        return;
#pragma unroll
    for (int i = 0; i < TERMS; i++)
        if (first + i < job.terms)
            visit(i, job.weights + sum * job.sum_stride + (first + i) * job.term_stride);
    if (first == 0 && job.biases >= 0)
        visit(TERMS, job.biases + sum);
}

template <typename real> static __device__ __forceinline__ Worker<real> find_job(const OneRow &plan)
{
    Worker<real> worker = {};

    while (worker.job < 2 * plan.layer_count - 2 &&
           (int)threadIdx.x >= plan.jobs[worker.job + 1].first_thread)
        worker.job++;

    const Job &job = plan.jobs[worker.job];
    int thread = threadIdx.x - job.first_thread;
    int lane = thread & ((1 << job.lane_bits) - 1);

    /* Spare threads repeat the last sum's reads, and store nothing. */
    worker.sum = min(thread >> job.lane_bits, job.sums - 1);
    worker.leads = lane == 0 && thread >> job.lane_bits < job.sums;
    worker.lanes = 1 << job.lane_bits;
    worker.factors = job.factors + skewed(lane * TERMS, sizeof(real));
    worker.partner = job.partners + skewed(worker.sum, sizeof(real));
    worker.value = job.values + skewed(worker.sum, sizeof(real));
    worker.delta = job.deltas + skewed(worker.sum, sizeof(real));
    worker.activation = job.activation;
    return worker;
}

template <typename real>
static __device__ __forceinline__ void do_job(const Worker<real> &worker, int layer_count,
                                              real dropout, real *step)
{
    const Terms<real> &factors = *(const Terms<real> *)(step + worker.factors);
    real sums[4] = {worker.bias};

#pragma unroll
    for (int i = 0; i < TERMS; i++)
        sums[i % 4] += worker.weights[i] * factors.at[i];

    real sum = group_sum((sums[0] + sums[1]) + (sums[2] + sums[3]), worker.lanes);

    if (!worker.leads)
        return;
    if (worker.job >= layer_count) {
        step[worker.delta] *= sum;
    } else if (worker.job == layer_count - 1) {
        step[worker.value] = sum;
    } else {
        auto activate = [&](BpnActivation activation) {
            real a = bpn_activate_unit(activation, sum);

            step[worker.value] = a * dropout;
            step[worker.delta] = bpn_slope(activation, sum, a) * dropout;
        };

        /* The usual case is spelled out, as jumps cost a lone warp more than arithmetic does. */
        if (worker.activation == BPN_SIGMOID)
            activate(BPN_SIGMOID);
        else
            activate(worker.activation);
    }
}

/* Padding's factors are zero, so its weights stay zero. */
template <bool MOMENTUM, bool DECAY, typename real>
static __device__ __forceinline__ void update(Worker<real> *worker, bool has_bias, const real *rule,
                                              const real *step, real *moments)
{
    const Terms<real> &factors = *(const Terms<real> *)(step + worker->factors);
    real partner = step[worker->partner];
    real local_rule[BPN_RULE_SIZE];
    auto apply = [&](int i, real *parameter, real gradient) {
        real first = MOMENTUM ? moments[i * MAX_THREADS] : 0;
        real unused = 0;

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
        apply(i, &worker->weights[i], partner * factors.at[i]);
    if (has_bias)
        apply(TERMS, &worker->bias, partner);
}

/* The last warp starts to copy staged row number `index` to shared memory. */
template <typename real>
static __device__ __forceinline__ void fetch_row(const OneRow &plan, Staged<real, real> staged,
                                                 int index, Batch<real> *batch, real *step)
{
    int64_t at = (int64_t)index * gridDim.x + blockIdx.x;
    int lane = threadIdx.x % WARP;

    if (lane < (int)(sizeof *batch / sizeof(uint4)))
        copy_async((uint4 *)batch + lane, (const uint4 *)&staged.batch[at] + lane);
#pragma unroll 1
    for (int i = lane; i < plan.jobs[0].terms; i += WARP)
        copy_async(step + skewed(i, sizeof(real)), staged.inputs + at * plan.input_pitch + i);
#pragma unroll 1
    for (int i = lane; i < plan.output.tail.width; i += WARP)
        copy_async(step + plan.tail + i, staged.tails + at * plan.output.tail.width + i);
}

/* Holds up the block as __syncthreads does, but warps may come to it from different places. */
static __device__ __forceinline__ void meet()
{
    __barrier_sync(0);
}

/* In a step the block meets after each layer, after the loss, and after each layer back. */
template <typename real>
static __device__ void fetch_and_measure(const OneRow &plan, Staged<real, real> staged, int steps,
                                         Batch<real> *batches, real *shared, double *loss_sum)
{
    const real *logits = shared + plan.jobs[plan.layer_count - 1].values;
    real *deltas = shared + plan.jobs[plan.layer_count - 1].deltas;
    bool classic = plan.output.loss == BPN_MSE && plan.output.activation == BPN_SIGMOID;
    int lane = threadIdx.x % WARP;
    double sum = *loss_sum;

    fetch_row(plan, staged, 0, &batches[0], shared);
    await_copies();
    meet();
    for (int i = 0; i < steps; i++) {
        real *step = shared + i % 2 * plan.step_size;

        meet();
        /* Every update of the step before is over, so its memory is free. */
        if (i + 1 < steps)
            fetch_row(plan, staged, i + 1, &batches[(i + 1) % 2],
                      shared + (i + 1) % 2 * plan.step_size);
#pragma unroll 1
        for (int l = 1; l < plan.layer_count; l++)
            meet();

        auto measure = [&](BpnLoss loss, BpnActivation activation) {
            return row_loss(
                {plan.output.tail, loss, activation, plan.output.units}, plan.loss_lanes,
                lane < plan.loss_lanes, (const real *)step + plan.tail, (real)1,
                [&](int unit) {
                    return logits[i % 2 * plan.step_size + skewed(unit, sizeof(real))];
                },
                [&](int unit, real gradient) {
                    deltas[i % 2 * plan.step_size + skewed(unit, sizeof(real))] = gradient;
                });
        };
        real loss = classic ? measure(BPN_MSE, BPN_SIGMOID)
                            : measure(plan.output.loss, plan.output.activation);

        await_copies();
        meet();
        sum += group_sum(loss, plan.loss_lanes);
#pragma unroll 1
        for (int l = 1; l < plan.layer_count; l++)
            meet();
    }
    if (lane == 0)
        *loss_sum = sum;
}

template <bool MOMENTUM, typename real>
static __device__ void work(const OneRow &plan, int steps, const Batch<real> *batches, real *shared,
                            real *parameters, real *all_moments)
{
    Worker<real> worker = find_job<real>(plan);
    bool forward = worker.job < plan.layer_count;
    /* Of the step's meetings, how many come before this job. */
    int before = forward ? worker.job : worker.job + 1;
    real *moments = shared + 2 * plan.step_size + threadIdx.x;

    for_each_parameter(plan.jobs[worker.job], [&](int i, int at) {
        (i < TERMS ? worker.weights[i] : worker.bias) = parameters[at];
        if (MOMENTUM)
            moments[i * MAX_THREADS] = all_moments[at];
    });
    meet();
    for (int i = 0; i < steps; i++) {
        real *step = shared + i % 2 * plan.step_size;
        const Batch<real> &batch = batches[i % 2];
        real dropout = plan.dropout ? dropout_factor(batch, worker.job, 0, worker.sum) : 1;

#pragma unroll 1
        for (int meeting = 0; meeting < before; meeting++)
            meet();
        do_job(worker, plan.layer_count, dropout, step);
#pragma unroll 1
        for (int meeting = before; meeting < 2 * plan.layer_count; meeting++)
            meet();
        if (plan.decay)
            update<MOMENTUM, true>(&worker, forward && worker.leads, batch.rule, step, moments);
        else
            update<MOMENTUM, false>(&worker, forward && worker.leads, batch.rule, step, moments);
    }
    if (forward)
        for_each_parameter(plan.jobs[worker.job], [&](int i, int at) {
            parameters[at] = i < TERMS ? worker.weights[i] : worker.bias;
            if (MOMENTUM)
                all_moments[at] = moments[i * MAX_THREADS];
        });
}

/* A block for each member. */
template <typename real, bool MOMENTUM>
static __global__ void __launch_bounds__(MAX_THREADS, 1)
    learn_rows(const __grid_constant__ OneRow plan, Staged<real, real> staged, int steps,
               real *parameters, real *moments, double *losses)
{
    extern __shared__ uint4 shared[];
    __shared__ Batch<real> batches[2];
    int64_t member = (int64_t)blockIdx.x * plan.size;

    if (staged.batch[blockIdx.x].rows == 0)
        return;
    for (int i = threadIdx.x; i < plan.shared_bytes / (int)sizeof(uint4); i += blockDim.x)
        shared[i] = uint4();
    __syncthreads();
    if (threadIdx.x >= blockDim.x - WARP)
        fetch_and_measure(plan, staged, steps, batches, (real *)shared, losses + blockIdx.x);
    else
        work<MOMENTUM>(plan, steps, batches, (real *)shared, parameters + member, moments + member);
}

static int lane_bits(int terms)
{
    return ceil_log2(ceil_div(terms, TERMS));
}

/* Fails if the network needs more threads or shared memory than a block has. */
static bool shape(OneRow *one_row, const BpnPlan *plan, const Gpu *gpu)
{
    const BpnNetwork *network = &plan->network;
    int real_size = plan->precision == BPN_FP64 ? 8 : 4;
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
        Job *job = &one_row->jobs[j];
        int level = j < layers ? l + 1 : l;

        job->first_thread = one_row->threads;
        job->sums = j < layers ? layer->units : layer->inputs;
        job->terms = j < layers ? layer->inputs : layer->units;
        job->lane_bits = lane_bits(job->terms);
        job->weights = (int32_t)place->weights;
        job->biases = j < layers ? (int32_t)place->biases : -1;
        job->sum_stride = j < layers ? place->pitch : 1;
        job->term_stride = j < layers ? 1 : place->pitch;
        job->factors = j < layers ? values[l] : deltas[l + 1];
        job->partners = j < layers ? deltas[l + 1] : values[l];
        job->values = values[level];
        job->deltas = deltas[level];
        job->activation = layer->activation;
        if (layer->window || job->terms > WARP * TERMS)
            return false;
        one_row->threads += (int32_t)round_up(job->sums << job->lane_bits, WARP);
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

    return plan->batch_size == 1 && plan->optimizer == BPN_SGD &&
           plan->network.layer_count <= MAX_LAYERS && shape(&trial, plan, gpu);
}

static bool lay_out(BpnSession *session)
{
    session->one_row = (OneRow *)calloc(1, sizeof(OneRow));
    if (!session->one_row)
        return bpn_out_of_memory(session->error);
    shape(session->one_row, session->plan, &session->gpu);
    session->stage.training_rows = 1;
    session->stage.capacity = stage_capacity(session, STEPS_A_LAUNCH);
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
                      session->parameters.weights, session->parameters.first,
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
