/*
 * Implements engine/engine.h on the GPU. It opens a session, chooses the path that will train it,
 * and hands that path as many batches at a time as the stage holds (stage.cuh).
 */
#include <stdlib.h>

#include "bags.cuh"
#include "gates.cuh"
#include "general.cuh"
#include "parameters.cuh"
#include "scoring.cuh"
#include "stage.cuh"

/* Capturing costs about as much as launching this many times. */
static const int USES_BEFORE_CAPTURE = 2;
static const int64_t ALLOCATION_GRANULE = 512;

static const Path *choose_path(const BpnPlan *plan, const Gpu *gpu)
{
    bool dense = plan->bags.tokens == 0;

    if (!plan->allow_fused)
        return &general_path;
    if (dense && one_row_suits(plan, gpu))
        return &one_row_path;
    if (fused_suits(plan, gpu))
        return &fused_path;
    return dense && online_suits(plan, gpu) ? &online_path : &general_path;
}

/* Decides everything and lists the buffers, without touching the device. */
static bool lay_out(BpnSession *session)
{
    const BpnPlan *plan = session->plan;
    int64_t members = plan->member_count;

    session->path = choose_path(plan, &session->gpu);
    session->precision = more_precise(plan->precision, session->path->least_precision);
    arrange_parameters(&session->parameters, &plan->network, session->path->arrangement);
    if (!session->path->lay_out(session))
        return false;
    reserve_parameters(session);
    reserve_gates(session);
    reserve_stage(session);
    reserve_bags(session);
    reserve(session, &session->rows, plan->row_capacity * plan->row.width * real_bytes(session));
    reserve(session, &session->inputs, plan->network.layers[0].inputs * sizeof(BpnInput));
    reserve(session, &session->lists, members * plan->row_capacity * sizeof(uint32_t));
    reserve(session, &session->members, members * sizeof(BpnMember));
    reserve(session, &session->training_losses,
            members * session->stage.training_rows * sizeof(double), true);
    reserve(session, &session->validation_losses,
            members * session->stage.evaluation_rows * sizeof(double), true);
    return true;
}

static bool allocate(BpnSession *session)
{
    cudaStream_t stream = session->handles->stream;

    for (int i = 0; i < session->buffer_count; i++) {
        const Buffer *buffer = &session->buffers[i];
        void *memory;

        if (!cuda_ok(cudaMallocAsync(&memory, buffer->bytes, stream), session->error))
            return false;
        *buffer->address = memory;
        if (buffer->zeroed &&
            !cuda_ok(cudaMemsetAsync(memory, 0, buffer->bytes, stream), session->error))
            return false;
    }
    return true;
}

/* Failures here have no one to go to. A lost context shows again in the next session. */
static void release_device(BpnSession *session)
{
    GpuHandles *handles = session->handles;
    BpnError ignored;

    for (int i = 0; i < session->buffer_count; i++)
        if (*session->buffers[i].address)
            (void)cudaFreeAsync(*session->buffers[i].address, handles->stream);
    /* Polling spares a core, but only a synchronisation makes the pool give memory back. */
    if (drain(handles, &ignored))
        (void)cudaStreamSynchronize(handles->stream);
    for (Replay &replay : session->replays)
        if (replay.graph)
            (void)cudaGraphExecDestroy(replay.graph);
    return_handles(handles);
}

static void close_session(BpnSession *session)
{
    if (!session)
        return;
    if (session->handles)
        release_device(session);
    free_general(session->general);
    free(session->fused);
    free(session->online);
    free(session->one_row);
    free(session);
}

static BpnSession *new_session(const BpnPlan *plan, BpnError *error)
{
    BpnSession *session = (BpnSession *)calloc(1, sizeof *session);

    if (!session) {
        bpn_out_of_memory(error);
        return NULL;
    }
    session->plan = plan;
    session->error = error;
    return session;
}

static int64_t memory_needed(const BpnPlan *plan)
{
    BpnError error;
    BpnSession *session = new_session(plan, &error);
    int64_t bytes = 0;

    if (!session)
        return INT64_MAX;
    /* Without a usable GPU this counts the general path, and open gives the reason. */
    if (!inspect_gpu(plan->gpu, &session->gpu, &error))
        session->gpu = {};
    if (lay_out(session))
        for (int i = 0; i < session->buffer_count; i++)
            bytes += round_up(session->buffers[i].bytes, ALLOCATION_GRANULE);
    else
        bytes = INT64_MAX;
    close_session(session);
    return bytes;
}

static bool send(BpnSession *session, void *to, const void *from, int64_t bytes)
{
    return upload(session->handles, to, from, bytes, session->error);
}

static bool start(BpnSession *session)
{
    const BpnPlan *plan = session->plan;

    if (!inspect_gpu(plan->gpu, &session->gpu, session->error) || !lay_out(session))
        return false;
    session->handles = take_handles(plan->gpu, session->error);
    return session->handles && allocate(session) &&
           send(session, session->inputs, plan->inputs,
                plan->network.layers[0].inputs * sizeof(BpnInput)) &&
           send(session, session->members, plan->members, plan->member_count * sizeof(BpnMember)) &&
           (!plan->shaping || send(session, session->shaping, plan->shaping,
                                   plan->network.layers[0].inputs * sizeof(BpnInputShaping))) &&
           prepare_bags(session) && session->path->prepare(session);
}

static BpnSession *open_session(const BpnPlan *plan, BpnError *error)
{
    BpnSession *session = new_session(plan, error);

    if (session && start(session))
        return session;
    close_session(session);
    return NULL;
}

static const char *path_name(const BpnSession *session)
{
    return session->path->name;
}

static void *room_for_rows(BpnSession *session)
{
    return session->handles->room;
}

static bool write_rows(BpnSession *session, int64_t first, int64_t count, const void *rows)
{
    int64_t row_bytes = session->plan->row.width * real_bytes(session);

    return send(session, (char *)session->rows + first * row_bytes, rows, count * row_bytes);
}

static bool write_list(BpnSession *session, int member, const uint32_t *list, int64_t count)
{
    return send(session, session->lists + member * session->plan->row_capacity, list,
                count * sizeof *list);
}

static bool capture(BpnSession *session, int batches, Part part, cudaGraphExec_t *executable)
{
    cudaStream_t stream = session->handles->stream;
    cudaGraph_t graph = NULL;

    if (!cuda_ok(cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal), session->error))
        return false;
    bool ok = session->path->train(session, batches, part);
    cudaError_t ended = cudaStreamEndCapture(stream, &graph);

    ok = ok && cuda_ok(ended, session->error) &&
         cuda_ok(cudaGraphInstantiateWithFlags(executable, graph, 0), session->error);
    cudaError_t destroyed = graph ? cudaGraphDestroy(graph) : cudaSuccess;

    return ok && cuda_ok(destroyed, session->error);
}

/* A batch's first, middle and last parts come before the runs of whole steps. */
static int replay_number(int batches, Part part)
{
    if (part.first && part.last)
        return PART_KINDS + batches - 1;
    return part.first ? 0 : part.last ? 2 : 1;
}

/* A graph holds the very launches that would be made directly, so the choice changes no result. */
static bool take_staged_steps(BpnSession *session, int batches, Part part)
{
    if (!session->path->replayed)
        return session->path->train(session, batches, part);

    Replay *replay = &session->replays[replay_number(batches, part)];

    if (!replay->graph && replay->uses++ < USES_BEFORE_CAPTURE)
        return session->path->train(session, batches, part);
    return (replay->graph || capture(session, batches, part, &replay->graph)) &&
           cuda_ok(cudaGraphLaunch(replay->graph, session->handles->stream), session->error);
}

static bool take_step_in_parts(BpnSession *session, const BpnSteps *steps, int64_t first,
                               int64_t end)
{
    int64_t rows = session->stage.training_rows;

    for (int64_t position = first; position < end; position += rows)
        if (!stage_training(session, steps, position, 1) ||
            !take_staged_steps(session, 1, {position == first, position + rows >= end}))
            return false;
    return true;
}

#ifdef BPN_FAULTS
/* For tests: one thread writes to an illegal address. */
static __global__ void write_to(int *address)
{
    *address = 1;
}
#endif

static bool train(BpnSession *session, const BpnSteps *steps)
{
    int64_t batch_size = session->plan->batch_size;
    int64_t end = steps->first_position + steps->rows;
    int64_t step = steps->first_step;
    bool gates_learn = bpn_gates_learn(session->plan);

#ifdef BPN_FAULTS
    if (session->plan->members[0].learning_rate == 0.000666 &&
        !launch(session, write_to, {1, 1}, (int *)NULL))
        return false;
#endif
    for (int64_t position = steps->first_position; position < end;) {
        /* Staging applies the gates, so it must not run ahead of their next move. */
        int64_t most = gates_learn ? BPN_GATE_PERIOD - step % BPN_GATE_PERIOD : INT64_MAX;
        int batches =
            (int)least(least(session->stage.capacity, most), ceil_div(end - position, batch_size));
        int64_t next = least(position + batches * batch_size, end);
        bool ok = sort_tokens(session, steps, position, batches) &&
                  (batch_size > session->stage.training_rows
                       ? take_step_in_parts(session, steps, position, next)
                       : stage_training(session, steps, position, batches) &&
                             take_staged_steps(session, batches, {true, true}));

        step += batches;
        if (!ok || (gates_learn && bpn_gates_move_after(step - 1) &&
                    !move_gates(session, steps, step - 1)))
            return false;
        position = next;
    }
    return true;
}

static bool validate(BpnSession *session, int64_t first_entry, int64_t count, uint64_t active)
{
    for (int64_t done = 0; done < count; done += session->stage.evaluation_rows) {
        int rows = (int)least(count - done, session->stage.evaluation_rows);

        if (!stage_validation(session, first_entry + done, rows, active) ||
            !sum_tokens(session, 0, rows, false) || !session->path->validate(session, rows))
            return false;
    }
    return true;
}

static bool pace(BpnSession *session)
{
    GpuHandles *handles = session->handles;
    int turn = session->paces++ % 2;

    return cuda_ok(cudaEventRecord(handles->paced[turn], handles->stream), session->error) &&
           wait_for(handles->paced[turn ^ 1], session->error);
}

static bool checkpoint_all(BpnSession *session, int number)
{
    return checkpoint_gates(session, number) && checkpoint_tables(session, number) &&
           checkpoint(session, number);
}

static bool keep_all(BpnSession *session, int number, int member)
{
    return keep(session, number, member) && keep_gates(session, number, member) &&
           keep_table(session, number, member);
}

static bool write_all_weights(BpnSession *session, int member, const void *parameters)
{
    return write_weights(session, member, parameters) && write_table(session, member, parameters);
}

static bool read_all_weights(BpnSession *session, int member, void *parameters)
{
    return read_weights(session, member, parameters) && read_table(session, member, parameters);
}

/* Validates one row with a network of one weight, which starts the context and cuBLAS. */
static bool warm_up(int gpu, BpnError *error)
{
    const BpnInput input = {0, BPN_INPUT_VALUE, 0, 0};
    const float row[] = {1, 1};
    const uint32_t list = 0;
    const BpnMember member = {};
    BpnPlan plan = {};

    plan.network.layer_count = 1;
    plan.network.layers[0] = {1, 1, 0, BPN_LINEAR};
    plan.inputs = &input;
    plan.row = {2, 1, false, false};
    plan.row_capacity = 1;
    plan.precision = BPN_FP32;
    plan.member_count = 1;
    plan.gpu = gpu;
    plan.members = &member;
    plan.optimizer = BPN_SGD;
    plan.batch_size = 1;

    BpnSession *session = open_session(&plan, error);
    bool ok = session && write_rows(session, 0, 1, row) && write_list(session, 0, &list, 1) &&
              validate(session, 0, 1, 1) && load_scoring_kernels(error) &&
              drain(session->handles, error);

    close_session(session);
    return ok;
}

extern "C" const BpnEngine bpn_cuda_engine = {
    .scoring = &bpn_cuda_scoring,
    .asynchronous = true,
    .count_devices = count_devices,
    .describe_device = describe_device,
    .warm_up = warm_up,
    .memory_needed = memory_needed,
    .open = open_session,
    .close = close_session,
    .path = path_name,
    .room_for_rows = room_for_rows,
    .write_rows = write_rows,
    .write_bags = write_bags,
    .write_list = write_list,
    .write_weights = write_all_weights,
    .train = train,
    .validate = validate,
    .pace = pace,
    .checkpoint = checkpoint_all,
    .read_losses = read_losses,
    .keep = keep_all,
    .read_weights = read_all_weights,
    .read_gates = read_gates,
};
