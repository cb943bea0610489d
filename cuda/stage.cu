/* Fills the stage (stage.cuh): finds each batch's rows, and expands their slots into inputs. */
#include "stage.cuh"

#include "fragment.cuh"

/* Staged inputs should still be in the L2 cache when their step comes. */
static const int64_t STAGE_BYTES = 16 << 20;
/* A block sorts a batch's tokens (bags.cuh), so it takes many batches to keep the card busy. */
static const int64_t SORTED_BYTES = 256 << 20;

struct Gather {
    BpnSteps steps;
    int64_t position;
    int64_t batch_size;

    int64_t list_pitch;
    const void *rows;
    const uint32_t *lists;
    const BpnMember *members;
    const BpnInput *inputs;
    const BpnInputShaping *shaping; /* or null */
    const BpnGate *gates;           /* [member][column] */
    int32_t column_count;
    int32_t common_slots;
    Stage stage;
    BpnRowLayout layout;
    BpnOptimizer optimizer;
    BpnSchedule schedule;
    int32_t input_count;
    int32_t padded_inputs;
    int32_t max_rows; /* rows from one staged batch to the next */
    bool tiled;
    bool training;
};

/* The rows of a block's batch. */
struct BatchExtent {
    int64_t position;
    int64_t step;
    int64_t first_row;
    int64_t batch_rows;
    int32_t rows;
};

static __device__ BatchExtent find_extent(const Gather &gather)
{
    BatchExtent extent;

    extent.position = gather.position + blockIdx.z * gather.batch_size;
    uint32_t offset = (uint32_t)(extent.position - gather.steps.first_position);

    extent.step = gather.steps.first_step + offset / (uint32_t)gather.batch_size;
    extent.first_row = offset % (uint32_t)gather.batch_size;
    extent.batch_rows = least(gather.batch_size, gather.steps.rows - offset + extent.first_row);
    extent.rows = (int32_t)least(gather.max_rows, extent.batch_rows - extent.first_row);
    if (!(gather.steps.active >> blockIdx.y & 1))
        extent.rows = 0;
    return extent;
}

template <typename real>
static __device__ void describe_batch(const Gather &gather, BatchExtent extent, Batch<real> *batch)
{
    BpnMember member = {};

    if (gather.training) {
        member = gather.members[blockIdx.y];
        member.dropout = bpn_step_dropout(&member, extent.step, gather.steps.total_steps);
        bpn_step_rule(&member, gather.optimizer, gather.schedule, extent.step,
                      gather.steps.total_steps, batch->rule);
    }
    batch->gradient_scale = (real)(1.0 / (double)extent.batch_rows);
    batch->dropout_scale = (real)(1 / (1 - member.dropout));
    batch->dropout_key = bpn_dropout_step_key(member.seed, extent.step);
    batch->dropout_threshold = bpn_dropout_threshold(member.dropout);
    batch->first_row = (uint32_t)(gather.training ? extent.first_row : extent.position);
    batch->rows = extent.rows;
}

static __device__ int64_t staged_batch_number()
{
    return (int64_t)blockIdx.z * gridDim.y + blockIdx.y;
}

template <typename real>
static __device__ const real *find_row(const Gather &gather, BatchExtent extent, int row)
{
    uint64_t seed = gather.training ? gather.members[blockIdx.y].seed : 0;
    uint32_t place = gather.lists[blockIdx.y * gather.list_pitch +
                                  bpn_list_entry(&gather.steps, seed, extent.position + row)];

    if (gather.stage.places)
        gather.stage.places[staged_batch_number() * gather.max_rows + row] = place;
    return (const real *)gather.rows + (int64_t)place * gather.layout.width;
}

/* The rows that a block stages, and what their member adds to reading them. */
template <typename real> struct TileRows {
    const real *slots[TILE]; /* null for an absent row */
    uint32_t keys[TILE];     /* of column dropout */
    uint32_t threshold;
    int32_t slot_shift;
};

/* Each of a block's first TILE threads finds one row. */
template <typename real>
static __device__ void find_rows(const Gather &gather, BatchExtent extent, int row,
                                 TileRows<real> *rows)
{
    const BpnMember *member = gather.members + blockIdx.y;
    bool drops = gather.training && gather.shaping;

    rows->slots[threadIdx.x] = row < extent.rows ? find_row<real>(gather, extent, row) : 0;
    if (drops)
        rows->keys[threadIdx.x] = bpn_column_row_key(
            bpn_dropout_step_key(member->seed, extent.step), (uint32_t)extent.first_row + row);
    if (threadIdx.x == 0) {
        rows->threshold = drops
                              ? bpn_dropout_threshold(bpn_faded(member->column_dropout, extent.step,
                                                                gather.steps.total_steps))
                              : 0;
        rows->slot_shift = member->slot_shift;
    }
}

/* Expands COUNT values. All their loads are issued before the first is needed. */
template <int COUNT, typename real, typename Row, typename Input>
static __device__ void expand(const Gather &gather, const TileRows<real> &rows, real *values,
                              Row row, Input input)
{
    BpnInput inputs[COUNT];

#pragma unroll
    for (int i = 0; i < COUNT; i++) {
        inputs[i] = gather.inputs[min(input(i), gather.input_count - 1)];

        int slot = inputs[i].slot + (inputs[i].slot < gather.common_slots ? 0 : rows.slot_shift);

        values[i] = rows.slots[row(i)] ? rows.slots[row(i)][slot] : 0;
    }
#pragma unroll
    for (int i = 0; i < COUNT; i++)
        values[i] = bpn_expand(inputs[i], values[i]);
    if (gather.shaping)
#pragma unroll
        for (int i = 0; i < COUNT; i++) {
            BpnInputShaping shaping = gather.shaping[min(input(i), gather.input_count - 1)];
            float gate = 1 + gather.gates[blockIdx.y * gather.column_count + shaping.column].excess;
            bool kept = rows.threshold == 0 ||
                        bpn_dropout_keeps(rows.keys[row(i)], shaping.column, rows.threshold);

            values[i] = kept ? (values[i] - shaping.center) * gate * shaping.gain : 0;
        }
#pragma unroll
    for (int i = 0; i < COUNT; i++)
        values[i] = rows.slots[row(i)] && input(i) < gather.input_count ? values[i] : 0;
}

template <typename real, typename Operand>
static __device__ void expand_rows(const Gather &gather, const TileRows<real> &rows, int count,
                                   Operand *out)
{
    const int ROWS = 8;

    for (int column = threadIdx.x; column < gather.padded_inputs; column += blockDim.x)
        for (int first = 0; first < count; first += ROWS) {
            real values[ROWS];

            expand<ROWS>(
                gather, rows, values, [&](int i) { return first + i; },
                [&](int) { return column; });
#pragma unroll
            for (int i = 0; i < ROWS; i++)
                if (first + i < count)
                    out[(int64_t)(first + i) * gather.padded_inputs + column] = (Operand)values[i];
        }
}

/* A batch's inputs are [tile of rows][tile of inputs]; the transposed copy is the reverse. */
static __device__ void expand_tiles(const Gather &gather, const TileRows<float> &rows,
                                    Fragment *out, int64_t batch)
{
    int lane = threadIdx.x % WARP;
    int row_tiles = gather.max_rows / TILE;
    int64_t first_column = batch * (gather.padded_inputs / TILE);

    for (int tile = threadIdx.x / WARP; tile < gather.padded_inputs / TILE;
         tile += blockDim.x / WARP) {
        float values[LANE_VALUES];

        expand<LANE_VALUES>(
            gather, rows, values, [&](int i) { return tile_row(lane, i); },
            [&](int i) { return tile * TILE + tile_column(lane, i); });
        Fragment fragment = pack(values);

        out[tile * WARP + lane] = fragment;
        if (gather.training && gather.stage.transposes)
            ((Fragment *)gather.stage
                 .transposed_inputs)[((first_column + tile) * row_tiles + blockIdx.x) * WARP +
                                     lane] = as_right(transpose(fragment));
    }
}

/*
 * A block stages TILE rows of one member's batch. The grid is (groups of rows + 1, members,
 * batches), and the extra block fills in the Batch. The first TILE threads look up a row each. Then
 * a thread expands one input at a time for all the rows, or for the fused path a warp expands one
 * tile at a time.
 *
 * The result repeats because nothing is summed, and the order of rows follows from the member's
 * seed and the pass alone.
 */
template <typename real, typename Operand>
static __global__ void gather_batches(const __grid_constant__ Gather gather)
{
    __shared__ TileRows<real> rows;
    BatchExtent extent = find_extent(gather);
    int64_t batch = staged_batch_number();
    int first = blockIdx.x * TILE;

    if (first >= gather.max_rows) {
        if (threadIdx.x == 0)
            describe_batch(gather, extent, (Batch<real> *)gather.stage.batches + batch);
        return;
    }
    /* The fused kernels skip whole blocks of absent rows, which are at most two tiles high. */
    if (gather.tiled && first >= round_up(extent.rows, 2 * TILE))
        return;
    if (threadIdx.x < TILE)
        find_rows(gather, extent, first + threadIdx.x, &rows);
    __syncthreads();

    int count = min(TILE, gather.max_rows - first);
    int64_t staged_row = batch * gather.max_rows + first;
    int tail = tail_layout(gather.layout).width;
    real *tails = (real *)gather.stage.tails + staged_row * tail;
    Operand *inputs = (Operand *)gather.stage.inputs + staged_row * gather.padded_inputs;

    /* The last threads take the tails, as narrow inputs leave them idle. */
    for (int i = blockDim.x - 1 - threadIdx.x; i < count * tail; i += blockDim.x)
        tails[i] = rows.slots[i / tail] ? rows.slots[i / tail][gather.layout.slots + i % tail] : 0;
    if constexpr (sizeof(Operand) == sizeof(bf16))
        if (gather.tiled)
            return expand_tiles(gather, rows, (Fragment *)inputs, batch);
    expand_rows(gather, rows, count, inputs);
}

static int64_t input_bytes(const BpnSession *session, int64_t rows)
{
    return session->plan->member_count * rows * session->parameters.layers[0].inputs *
           operand_bytes(session);
}

static int64_t tail_bytes(const BpnSession *session, int64_t rows)
{
    const BpnPlan *plan = session->plan;

    return plan->member_count * rows * tail_layout(plan->row).width * real_bytes(session);
}

static int64_t most_sorted_batches(const BpnPlan *plan)
{
    int64_t bytes =
        plan->member_count * plan->bags.batch_tokens * 2 * (sizeof(uint32_t) + sizeof(Addend));

    return greatest(SORTED_BYTES / greatest(bytes, 1), 1);
}

int32_t stage_capacity(const BpnSession *session, int32_t limit)
{
    const BpnPlan *plan = session->plan;
    int64_t rows = session->stage.training_rows;
    int64_t fitting = STAGE_BYTES / (input_bytes(session, rows) + tail_bytes(session, rows));

    if (rows < plan->batch_size)
        return 1;
    return (int32_t)least(least(least(limit, most_sorted_batches(plan)), greatest(fitting, 1)),
                          ceil_div(plan->row_capacity, plan->batch_size));
}

void reserve_stage(BpnSession *session)
{
    Stage *stage = &session->stage;
    int64_t rows =
        greatest((int64_t)stage->capacity * stage->training_rows, stage->evaluation_rows);

    reserve(session, &stage->batches,
            stage->capacity * session->plan->member_count * sizeof(Batch<double>));
    reserve(session, &stage->inputs, input_bytes(session, rows));
    if (stage->transposes)
        reserve(session, &stage->transposed_inputs,
                input_bytes(session, (int64_t)stage->capacity * stage->training_rows));
    reserve(session, &stage->tails, tail_bytes(session, rows));
    if (session->plan->bags.tokens > 0)
        reserve(session, &stage->places, session->plan->member_count * rows * sizeof(uint32_t));
}

/* A block lasts as long as its busiest thread, so wide inputs are divided into equal rounds. */
static int gather_threads(int inputs)
{
    if (inputs <= 128)
        return inputs <= 32 ? 64 : 128;
    return (int)round_up(ceil_div(inputs, ceil_div(inputs, 256)), WARP);
}

/* Completes `gather` with what all purposes share, and runs it. */
static bool run_gather(BpnSession *session, Gather gather, int batches)
{
    const BpnPlan *plan = session->plan;

    gather.list_pitch = plan->row_capacity;
    gather.rows = session->rows;
    gather.lists = session->lists;
    gather.members = session->members;
    gather.inputs = session->inputs;
    gather.shaping = session->shaping;
    gather.gates = session->gates;
    gather.column_count = bpn_column_count(plan);
    gather.common_slots = plan->common_slots;
    gather.stage = session->stage;
    gather.layout = plan->row;
    gather.optimizer = plan->optimizer;
    gather.schedule = plan->schedule;
    gather.input_count = plan->network.layers[0].inputs;
    gather.padded_inputs = session->parameters.layers[0].inputs;
    gather.tiled = session->parameters.arrangement == IN_TILES;

    dim3 grid(ceil_div(gather.max_rows, TILE) + 1, plan->member_count, batches);
    int threads = gather_threads(gather.padded_inputs);

    return with_types(session, [&](auto real, auto operand) {
        return launch(session, gather_batches<decltype(real), decltype(operand)>, {grid, threads},
                      gather);
    });
}

bool stage_training(BpnSession *session, const BpnSteps *steps, int64_t position, int batches)
{
    Gather gather = {};

    gather.steps = *steps;
    gather.position = position;
    gather.batch_size = session->plan->batch_size;
    gather.training = true;
    gather.max_rows = session->stage.training_rows;
    return run_gather(session, gather, batches);
}

bool stage_validation(BpnSession *session, int64_t first_entry, int rows, uint64_t active)
{
    Gather gather = {};

    gather.steps.first_position = gather.position = first_entry;
    gather.steps.rows = gather.batch_size = rows;
    gather.steps.active = active;
    gather.max_rows = session->stage.evaluation_rows;
    return run_gather(session, gather, 1);
}
