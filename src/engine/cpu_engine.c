/* The CPU engine: its memory, and how it divides work. The arithmetic is in cpu_kernels.real.c. */
#include "engine/cpu_engine.h"

#include <stdlib.h>
#include <string.h>

#include "engine/blas.h"
#include "engine/cpu_scoring.h"
#include "engine/cpu_session.h"
#include "engine/host.h"

#define PART_BYTES (16 << 20) /* of one member's activations */
#define MAX_PART_ROWS 1024
#define TILE_WEIGHTS 8192
#define LARGE_ENSEMBLE 4
#define BUSY_THREADS 16 /* that a step is divided for */
#define LEAST_HALVED_UNITS 256
/* Multiply-adds below which sharing a step among threads costs more than it saves. */
#define SMALL_STEP 500000

static int count_devices(BpnError *error)
{
    (void)error;
    return 1;
}

static void describe_device(int gpu, BpnDeviceInfo *info)
{
    (void)gpu;
    *info = (BpnDeviceInfo){
        .usable = true, .memory_total = bpn_host_memory(), .memory_used = bpn_resident_memory()};
    snprintf(info->name, sizeof info->name, "%d cores, %s kernels", bpn_cpu_count(),
             bpn_blas_kernels());
    snprintf(info->detail, sizeof info->detail, "%s", bpn_blas_build());
}

static bool warm_up(int gpu, BpnError *error)
{
    (void)gpu;
    return bpn_start_blas(error);
}

/*
 * OpenBLAS rounds differently as a product is cut differently, so tiles and pieces never depend on
 * the number of threads. Each tile packs the layer's whole input again, and each piece all the
 * weights. They are therefore only small enough to give each of BUSY_THREADS some work.
 */
static int32_t tile_units(const BpnPlan *plan, const BpnLayer *layer)
{
    bool ensemble = plan->member_count >= LARGE_ENSEMBLE;
    int64_t weights = ensemble ? 4 * TILE_WEIGHTS : TILE_WEIGHTS;
    int64_t least = ensemble || layer->units > 256 ? 64 : 32;

    return (int32_t)bpn_divide_up(BPN_MAX(weights / bpn_fan_in(layer), least), 16) * 16;
}

static int32_t piece_rows(const BpnPlan *plan)
{
    int64_t rows = plan->batch_size * plan->member_count;

    if (plan->member_count >= LARGE_ENSEMBLE && rows / 128 >= BUSY_THREADS)
        return 128;
    return rows <= 256 && plan->member_count < LARGE_ENSEMBLE ? 32 : 64;
}

/* Halves cost one thread about 3%, where pieces of half the rows would cost it 10% or more. */
static void halve_layers(BpnSession *session)
{
    const BpnPlan *plan = session->plan;
    int64_t pieces = bpn_divide_up(session->part_rows, session->piece_rows) * plan->member_count;

    session->halves = 1;
    for (int l = 0; l < plan->network.layer_count; l++) {
        const BpnLayer *layer = &plan->network.layers[l];
        /* Windows, tokens and the loss each need a whole row. */
        bool halved = 2 * pieces <= BUSY_THREADS && layer->units >= LEAST_HALVED_UNITS &&
                      !layer->window && (l > 0 || plan->bags.tokens == 0) &&
                      l < plan->network.layer_count - 1;

        session->middles[l] = halved ? (int32_t)bpn_divide_up(layer->units, 32) * 16 : layer->units;
        if (halved)
            session->halves = 2;
    }
}

static void divide_work(BpnSession *session)
{
    const BpnPlan *plan = session->plan;
    const BpnNetwork *network = &plan->network;
    int64_t row_values = network->layers[0].inputs;

    session->real_size = plan->precision == BPN_FP64 ? sizeof(double) : sizeof(float);
    for (int l = 0; l < network->layer_count; l++) {
        row_values += 3 * (int64_t)network->layers[l].units;
        session->offsets[l + 1] = bpn_layer_offset(network, l + 1);
        session->tile_count +=
            (int32_t)bpn_divide_up(network->layers[l].units, tile_units(plan, &network->layers[l]));
    }
    int64_t wanted = BPN_MAX(plan->batch_size, 256);
    int64_t affordable = BPN_MAX(PART_BYTES / (row_values * (int64_t)session->real_size), 16);

    session->part_rows = (int32_t)bpn_clamp(BPN_MIN(wanted, affordable), 1,
                                            BPN_MIN(MAX_PART_ROWS, plan->row_capacity));
    session->piece_rows = piece_rows(plan);
    halve_layers(session);
}

/* Takes memory from the session's arena, or only counts it. */
typedef struct Allocator {
    BpnArena *arena;
    int64_t bytes;
    bool failed;
} Allocator;

static void *take(Allocator *allocator, int64_t count, size_t size)
{
    void *memory = allocator->arena ? bpn_allocate(allocator->arena, count, size) : NULL;

    allocator->bytes += count * (int64_t)size;
    allocator->failed |= allocator->arena && !memory;
    return memory;
}

static void take_bags(Allocator *allocator, const BpnSession *session, CpuBags *bags)
{
    const BpnBagPlan *plan = &session->plan->bags;
    int64_t rows = session->plan->batch_size;

    bags->squares = take(allocator, plan->tokens, session->real_size);
    bags->rows = take(allocator, rows, sizeof(uint32_t));
    bags->deltas = take(allocator, rows * plan->units, session->real_size);
    bags->gradients = take(allocator, (int64_t)CPU_TOKEN_SLICES * plan->units, session->real_size);
    bags->kept_ends = take(allocator, rows, sizeof(int64_t));
    bags->kept = take(allocator, plan->batch_tokens, sizeof(BpnToken));
    bags->touched = take(allocator, plan->tokens + 1, sizeof(int32_t));
    bags->ends = take(allocator, plan->tokens, sizeof(int64_t));
    bags->starts = take(allocator, plan->tokens, sizeof(int64_t));
    bags->pairs = take(allocator, plan->batch_tokens, sizeof(CpuPair));
}

static void take_member(Allocator *allocator, const BpnSession *session, CpuMember *member)
{
    const BpnPlan *plan = session->plan;
    const BpnNetwork *network = &plan->network;
    int64_t parameters = session->offsets[network->layer_count];
    int64_t rows = session->part_rows;
    size_t size = session->real_size;

    member->parameters = take(allocator, bpn_plan_parameters(plan), size);
    member->piece_losses = take(allocator, rows, sizeof(double));
    member->values[0] = take(allocator, rows * network->layers[0].inputs, size);
    for (int l = 0; l < network->layer_count; l++) {
        const BpnLayer *layer = &network->layers[l];

        member->values[l + 1] = take(allocator, rows * layer->units, size);
        member->deltas[l] = take(allocator, rows * layer->units, size);
        if (layer->activation != BPN_RELU && l < network->layer_count - 1)
            member->slopes[l] = take(allocator, rows * layer->units, size);
    }
    member->gradient = take(allocator, parameters, size);
    member->first_moment = take(allocator, parameters, size);
    member->second_moment = take(allocator, parameters, size);
    member->checkpoints[0] = take(allocator, bpn_plan_parameters(plan), size);
    member->checkpoints[1] = take(allocator, bpn_plan_parameters(plan), size);
    member->kept = take(allocator, bpn_plan_parameters(plan), size);
    member->list = take(allocator, plan->row_capacity, sizeof(uint32_t));
    if (plan->bags.tokens > 0)
        take_bags(allocator, session, &member->bags);
    if (!plan->shaping)
        return;
    member->gates = take(allocator, bpn_column_count(plan), sizeof(BpnGate));
    member->checkpoint_gates[0] = take(allocator, bpn_column_count(plan), sizeof(BpnGate));
    member->checkpoint_gates[1] = take(allocator, bpn_column_count(plan), sizeof(BpnGate));
    member->kept_gates = take(allocator, bpn_column_count(plan), sizeof(BpnGate));
    member->input_gates = take(allocator, network->layers[0].inputs, sizeof(float));
}

static void take_memory(Allocator *allocator, BpnSession *session)
{
    const BpnPlan *plan = session->plan;
    int32_t inputs = plan->network.layers[0].inputs;

    divide_work(session);
    session->rows = take(allocator, plan->row_capacity * plan->row.width, session->real_size);
    session->tiles = take(allocator, session->tile_count, sizeof(CpuTile));
    session->runs = take(allocator, inputs, sizeof(CpuInputRun));
    session->input_starts = take(allocator, inputs, sizeof(float));
    session->input_slopes = take(allocator, inputs, sizeof(float));
    if (plan->shaping) {
        session->input_centers = take(allocator, inputs, sizeof(float));
        session->column_starts = take(allocator, bpn_column_count(plan) + 1, sizeof(int32_t));
    }
    if (plan->bags.tokens > 0) {
        session->tokens = take(allocator, plan->bags.block_tokens, sizeof(BpnToken));
        session->token_starts = take(allocator, plan->row_capacity + 1, sizeof(int64_t));
    }
    for (int m = 0; m < plan->member_count; m++)
        take_member(allocator, session, &session->members[m]);
}

static int64_t memory_needed(const BpnPlan *plan)
{
    BpnSession session = {.plan = plan};
    Allocator allocator = {0};

    take_memory(&allocator, &session);
    return allocator.bytes;
}

static void list_tiles(BpnSession *session)
{
    const BpnNetwork *network = &session->plan->network;
    CpuTile *tile = session->tiles;

    for (int l = 0; l < network->layer_count; l++) {
        int32_t units = network->layers[l].units;
        int32_t step = tile_units(session->plan, &network->layers[l]);

        for (int32_t u = 0; u < units; u += step)
            *tile++ = (CpuTile){l, u, BPN_MIN(step, units - u)};
    }
}

static void list_input_runs(BpnSession *session)
{
    const BpnPlan *plan = session->plan;
    CpuInputRun *run = NULL;

    for (int32_t i = 0; i < plan->network.layers[0].inputs; i++) {
        BpnInput input = plan->inputs[i];

        session->input_starts[i] = input.start;
        session->input_slopes[i] = input.slope;
        if (run && run->kind == input.kind &&
            (run->slot < plan->common_slots) == (input.slot < plan->common_slots) &&
            input.slot == run->slot + (input.kind == BPN_INPUT_VALUE ? run->count : 0)) {
            run->count++;
        } else {
            run = &session->runs[session->run_count++];
            *run = (CpuInputRun){input.kind, i, 1, input.slot};
        }
    }
    /* Whole vectors are faster than a remainder, and the runs that follow overwrite the excess. */
    for (run = session->runs; run < session->runs + session->run_count; run++)
        if (run->kind != BPN_INPUT_VALUE && run->count > 1)
            run->count = (int32_t)BPN_MIN(bpn_divide_up(run->count, 8) * 8,
                                          plan->network.layers[0].inputs - run->first);
}

static void list_columns(BpnSession *session)
{
    const BpnPlan *plan = session->plan;

    for (int32_t i = 0; plan->shaping && i < plan->network.layers[0].inputs; i++) {
        session->input_centers[i] = plan->shaping[i].center;
        session->column_starts[plan->shaping[i].column + 1] = i + 1;
        for (int m = 0; m < plan->member_count; m++)
            session->members[m].input_gates[i] = plan->shaping[i].gain;
    }
}

/* The threads that each member can have to itself. */
static int team_size(const BpnPlan *plan)
{
    return BPN_MAX(plan->threads / plan->member_count, 1);
}

static bool create_pools(BpnSession *session)
{
    const BpnPlan *plan = session->plan;

    for (int m = 0; plan->member_count > 1 && team_size(plan) > 1 && m < plan->member_count; m++)
        if (!(session->members[m].team = bpn_pool_create(team_size(plan))))
            return false;
    session->pool = bpn_pool_create(BPN_MAX(plan->threads, 1));
    return session->pool != NULL;
}

static void close_session(BpnSession *session)
{
    for (int m = 0; m < session->plan->member_count; m++)
        bpn_pool_destroy(session->members[m].team);
    bpn_pool_destroy(session->pool);
    bpn_arena_free(&session->arena);
    free(session);
}

static BpnSession *open_session(const BpnPlan *plan, BpnError *error)
{
    if (!bpn_start_blas(error))
        return NULL;

    BpnSession *session = calloc(1, sizeof(BpnSession));

    if (!session) {
        bpn_out_of_memory(error);
        return NULL;
    }
    Allocator allocator = {.arena = &session->arena};

    session->plan = plan;
    session->error = error;
    take_memory(&allocator, session);
    if (allocator.failed || !create_pools(session)) {
        close_session(session);
        bpn_out_of_memory(error);
        return NULL;
    }
    list_tiles(session);
    list_input_runs(session);
    list_columns(session);
    return session;
}

static const char *path(const BpnSession *session)
{
    (void)session;
    return "general";
}

static size_t parameter_bytes(const BpnSession *session)
{
    return (size_t)bpn_plan_parameters(session->plan) * session->real_size;
}

static bool write_rows(BpnSession *session, int64_t first, int64_t count, const void *rows)
{
    size_t row_bytes = (size_t)session->plan->row.width * session->real_size;

    memcpy((char *)session->rows + (size_t)first * row_bytes, rows, (size_t)count * row_bytes);
    return true;
}

static bool write_bags(BpnSession *session, int64_t first, int64_t count, BpnTokenRows bags)
{
    int64_t *starts = session->token_starts + first;

    for (int64_t r = 0; r < count; r++) {
        starts[r + 1] = starts[r] + bags.counts[r];
        if (starts[r + 1] > session->plan->bags.block_tokens)
            return bpn_too_many_tokens(session->error);
        memcpy(session->tokens + starts[r], bags.tokens + r * bags.stride,
               bags.counts[r] * sizeof(BpnToken));
    }
    return true;
}

static bool write_list(BpnSession *session, int member, const uint32_t *list, int64_t count)
{
    memcpy(session->members[member].list, list, (size_t)count * sizeof(uint32_t));
    return true;
}

static bool write_weights(BpnSession *session, int member, const void *parameters)
{
    memcpy(session->members[member].parameters, parameters, parameter_bytes(session));
    return true;
}

static const CpuKernels *kernels(const BpnSession *session)
{
    return session->real_size == sizeof(double) ? &bpn_cpu_kernels_fp64 : &bpn_cpu_kernels_fp32;
}

static bool is_cancelled(const BpnPlan *plan)
{
    return plan->is_cancelled && plan->is_cancelled(plan->job);
}

static void run_pieces(CpuPart part, int count, BpnPool *pool)
{
    const CpuKernels *arithmetic = kernels(part.session);

    if (part.session->halves == 1 || bpn_pool_size(pool) < 2 * count)
        bpn_pool_run(pool, count, arithmetic->run_piece, &part);
    else
        for (part.stage = 0; part.stage < bpn_stage_count(&part); part.stage++)
            bpn_pool_run(pool, 2 * count, arithmetic->run_half, &part);
}

/* Runs the rows from part.position on, as one batch, a part at a time. */
static void run_batch(CpuPart part, BpnPool *pool)
{
    BpnSession *session = part.session;
    const CpuKernels *arithmetic = kernels(session);

    for (; part.rows_before < part.batch_rows;
         part.rows_before += part.rows, part.position += part.rows) {
        if (part.mode == CPU_TRAIN && part.rows_before > 0 && is_cancelled(session->plan))
            return;
        part.rows = (int32_t)BPN_MIN(session->part_rows, part.batch_rows - part.rows_before);
        int pieces = (int)bpn_divide_up(part.rows, session->piece_rows);

        run_pieces(part, part.member_count * pieces, pool);
        for (int m = 0; m < part.member_count; m++) {
            CpuMember *member = &session->members[part.members[m]];
            double *sum = part.mode == CPU_TRAIN ? &member->sums.train : &member->sums.validation;

            for (int p = 0; p < pieces; p++)
                *sum += member->piece_losses[p];
        }
        if (part.mode == CPU_TRAIN)
            bpn_pool_run(pool, part.member_count * session->tile_count, arithmetic->update_tile,
                         &part);
    }
    if (part.mode == CPU_TRAIN && session->plan->bags.tokens > 0) {
        bpn_pool_run(pool, part.member_count, arithmetic->sort_tokens, &part);
        bpn_pool_run(pool, part.member_count * CPU_TOKEN_SLICES, arithmetic->update_tokens, &part);
    }
}

static void run_steps(CpuPart part, BpnPool *pool)
{
    int64_t batch_size = part.session->plan->batch_size;
    int64_t end = part.steps->first_position + part.steps->rows;
    bool gates_learn = bpn_gates_learn(part.session->plan);

    part.step = part.steps->first_step;
    for (part.position = part.steps->first_position; part.position < end;
         part.position += batch_size, part.step++) {
        part.batch_rows = BPN_MIN(batch_size, end - part.position);
        run_batch(part, pool);
        if (gates_learn && bpn_gates_move_after(part.step))
            bpn_pool_run(pool, part.member_count, kernels(part.session)->move_gates, &part);
    }
}

static bool has_small_steps(const BpnSession *session)
{
    const BpnPlan *plan = session->plan;

    return plan->batch_size * session->offsets[plan->network.layer_count] < SMALL_STEP;
}

/*
 * Threads that keep to one member wait for no other, and find its weights in their caches. That is
 * worth leaving some of the threads idle.
 */
static bool members_go_apart(const BpnSession *session, int active)
{
    const BpnPlan *plan = session->plan;

    return has_small_steps(session) || active % BPN_MAX(plan->threads, 1) == 0 ||
           (active > 1 && active <= plan->threads && 2 * active * team_size(plan) > plan->threads);
}

static void run_steps_of_member(void *context, int item, int thread)
{
    CpuPart part = *(CpuPart *)context;

    (void)thread;
    part.members += item;
    part.member_count = 1;
    run_steps(part,
              has_small_steps(part.session) ? NULL : part.session->members[*part.members].team);
}

static CpuPart start_part(BpnSession *session, CpuMode mode, uint64_t active, int *members)
{
    CpuPart part = {.session = session, .mode = mode, .members = members};

    for (int m = 0; m < session->plan->member_count; m++)
        if (active >> m & 1)
            members[part.member_count++] = m;
    return part;
}

static bool train(BpnSession *session, const BpnSteps *steps)
{
    const BpnPlan *plan = session->plan;
    int members[BPN_MAX_MEMBERS];
    CpuPart part = start_part(session, CPU_TRAIN, steps->active, members);

    part.steps = steps;
    if (members_go_apart(session, part.member_count))
        bpn_pool_run(session->pool, part.member_count, run_steps_of_member, &part);
    else
        run_steps(part, session->pool);
    return plan->batch_size <= session->part_rows || !is_cancelled(plan) ||
           bpn_cancelled(session->error);
}

static bool validate(BpnSession *session, int64_t first_entry, int64_t count, uint64_t active)
{
    int members[BPN_MAX_MEMBERS];
    CpuPart part = start_part(session, CPU_VALIDATE, active, members);

    part.position = first_entry;
    part.batch_rows = count;
    run_batch(part, session->pool);
    return true;
}

static bool pace(BpnSession *session)
{
    (void)session;
    return true;
}

static void copy_gates(const BpnSession *session, BpnGate *to, const BpnGate *from)
{
    if (session->plan->shaping)
        memcpy(to, from, bpn_column_count(session->plan) * sizeof(BpnGate));
}

static bool take_checkpoint(BpnSession *session, int checkpoint)
{
    for (int m = 0; m < session->plan->member_count; m++) {
        CpuMember *member = &session->members[m];

        memcpy(member->checkpoints[checkpoint], member->parameters, parameter_bytes(session));
        copy_gates(session, member->checkpoint_gates[checkpoint], member->gates);
        member->checkpoint_sums[checkpoint] = member->sums;
        member->sums = (BpnLossSums){0};
    }
    return true;
}

static bool read_losses(BpnSession *session, int checkpoint, BpnLossSums *sums)
{
    for (int m = 0; m < session->plan->member_count; m++)
        sums[m] = session->members[m].checkpoint_sums[checkpoint];
    return true;
}

static bool keep(BpnSession *session, int checkpoint, int number)
{
    CpuMember *member = &session->members[number];

    memcpy(member->kept, member->checkpoints[checkpoint], parameter_bytes(session));
    copy_gates(session, member->kept_gates, member->checkpoint_gates[checkpoint]);
    return true;
}

static bool read_weights(BpnSession *session, int member, void *parameters)
{
    memcpy(parameters, session->members[member].kept, parameter_bytes(session));
    return true;
}

static bool read_gates(BpnSession *session, int member, BpnGate *gates)
{
    copy_gates(session, gates, session->members[member].kept_gates);
    return true;
}

const BpnEngine bpn_cpu_engine = {
    .scoring = &bpn_cpu_scoring,
    .asynchronous = false,
    .count_devices = count_devices,
    .describe_device = describe_device,
    .warm_up = warm_up,
    .memory_needed = memory_needed,
    .open = open_session,
    .close = close_session,
    .path = path,
    .write_rows = write_rows,
    .write_bags = write_bags,
    .write_list = write_list,
    .write_weights = write_weights,
    .train = train,
    .validate = validate,
    .pace = pace,
    .checkpoint = take_checkpoint,
    .read_losses = read_losses,
    .keep = keep,
    .read_weights = read_weights,
    .read_gates = read_gates,
};
