/* Moves the gates between runs of steps, and keeps the copies that go with the weights' own. */
#include "gates.cuh"

#include "parameters.cuh"
#include "row_math.cuh"

constexpr int THREADS = 256;

static int64_t gate_bytes(const BpnSession *session, int64_t members)
{
    return members * bpn_column_count(session->plan) * sizeof(BpnGate);
}

static char *gates_of(const BpnSession *session, int copy, int member)
{
    return (char *)session->gates +
           gate_bytes(session, copy * session->plan->member_count + member);
}

void reserve_gates(BpnSession *session)
{
    const BpnPlan *plan = session->plan;

    if (!plan->shaping)
        return;
    reserve(session, &session->shaping, plan->network.layers[0].inputs * sizeof(BpnInputShaping));
    reserve(session, &session->gates, gate_bytes(session, COPIES * plan->member_count), true);
}

static bool copy_gates(BpnSession *session, int to, int from, int first, int members)
{
    return !session->gates ||
           cuda_ok(cudaMemcpyAsync(gates_of(session, to, first), gates_of(session, from, first),
                                   gate_bytes(session, members), cudaMemcpyDeviceToDevice,
                                   session->handles->stream),
                   session->error);
}

bool checkpoint_gates(BpnSession *session, int checkpoint)
{
    return copy_gates(session, FIRST_CHECKPOINT + checkpoint, IN_USE, 0,
                      session->plan->member_count);
}

bool keep_gates(BpnSession *session, int checkpoint, int member)
{
    return copy_gates(session, KEPT, FIRST_CHECKPOINT + checkpoint, member, 1);
}

bool read_gates(BpnSession *session, int member, BpnGate *gates)
{
    return download(session->handles, gates, gates_of(session, KEPT, member),
                    gate_bytes(session, 1), session->error);
}

struct GateMove {
    const BpnInputShaping *shaping;
    const BpnMember *members;
    BpnGate *gates;
    BpnLayer layer;
    LayerPlace place;
    int64_t member_stride;
    int64_t step;
    int64_t total_steps;
    uint64_t active;
    BpnSchedule schedule;
    bool tiled;
};

static __device__ int first_input_of(const GateMove &move, int column)
{
    int low = 0;

    for (int high = move.layer.inputs; low < high;) {
        int middle = (low + high) / 2;

        if (move.shaping[middle].column < column)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/*
 * A block moves one gate, and the grid is (columns, members). Its threads take the column's weights
 * in turn. The result repeats because they are added in a fixed order: a thread's own, then a
 * warp's lanes, then the warps.
 */
template <typename real>
static __global__ void __launch_bounds__(THREADS)
    sum_pulls(const __grid_constant__ GateMove move, const real *weights, const real *moments)
{
    __shared__ double of_warp[THREADS / WARP];
    int first = first_input_of(move, blockIdx.x);
    uint32_t inputs = first_input_of(move, blockIdx.x + 1) - first;
    real sum = 0;

    if (!(move.active >> blockIdx.y & 1))
        return;
#pragma unroll 4
    for (uint32_t i = threadIdx.x; i < inputs * move.layer.units; i += THREADS) {
        int64_t at = blockIdx.y * move.member_stride +
                     weight_index(move.place, move.tiled, i / inputs, first + i % inputs);

        sum += weights[at] * moments[at];
    }

    double pull = group_sum((double)sum, WARP);

    if (threadIdx.x % WARP == 0)
        of_warp[threadIdx.x / WARP] = pull;
    __syncthreads();
    if (threadIdx.x > 0)
        return;
    for (int warp = 1; warp < THREADS / WARP; warp++)
        pull += of_warp[warp];

    BpnGate *gate = move.gates + blockIdx.y * gridDim.x + blockIdx.x;

    *gate = bpn_move_gate(move.members + blockIdx.y, move.schedule, move.step, move.total_steps,
                          pull, *gate);
}

bool move_gates(BpnSession *session, const BpnSteps *steps, int64_t step)
{
    const BpnPlan *plan = session->plan;
    const Parameters *parameters = &session->parameters;
    GateMove move = {session->shaping,
                     session->members,
                     session->gates,
                     plan->network.layers[0],
                     parameters->layers[0],
                     parameters->size,
                     step,
                     steps->total_steps,
                     steps->active,
                     plan->schedule,
                     parameters->arrangement == IN_TILES};

    return with_real(session, [&](auto real) {
        return launch(session, sum_pulls<decltype(real)>,
                      {dim3(bpn_column_count(plan), plan->member_count), THREADS}, move,
                      parameters->weights, parameters->first_moments);
    });
}
