/* Lays out the members' parameters on the GPU, copies them in and out, and takes checkpoints. */
#include "parameters.cuh"

#include <string.h>

#include "row_math.cuh"

constexpr int THREADS = 256;
/* In values: cuBLAS is fastest on matrices that start on a cache line. */
constexpr int ARRAY_ALIGNMENT = 64;

void arrange_parameters(Parameters *parameters, const BpnNetwork *network, Arrangement arrangement)
{
    int padding = arrangement == IN_TILES ? TILE : 8;
    int64_t size = 0;

    parameters->arrangement = arrangement;
    for (int l = 0; l < network->layer_count; l++) {
        const BpnLayer *layer = &network->layers[l];
        LayerPlace *place = &parameters->layers[l];

        place->inputs = (int32_t)round_up(layer->inputs, padding);
        place->units = (int32_t)round_up(layer->units, padding);
        place->pitch = place->inputs + (arrangement == IN_SKEWED_ROWS ? 4 : 0);
        if (layer->window)
            place->pitch = layer->window;
        place->weights = size;
        place->biases = size + round_up((int64_t)place->units * place->pitch, ARRAY_ALIGNMENT);
        size = place->biases + round_up(place->units, ARRAY_ALIGNMENT);
    }
    parameters->size = size;
}

static int64_t member_bytes(const BpnSession *session)
{
    return session->parameters.size * real_bytes(session);
}

static int64_t flat_bytes(const BpnSession *session)
{
    return bpn_parameter_count(&session->plan->network) * real_bytes(session);
}

static char *of_member(const BpnSession *session, void *array, int member)
{
    return (char *)array + member * member_bytes(session);
}

void reserve_parameters(BpnSession *session)
{
    const BpnPlan *plan = session->plan;
    Parameters *parameters = &session->parameters;
    int64_t bytes = plan->member_count * member_bytes(session);

    reserve(session, &parameters->weights, bytes, true);
    reserve(session, &parameters->flat, flat_bytes(session));
    reserve(session, &parameters->first_moments, bytes, true);
    if (has_second_moment(plan->optimizer) && session->precision != BPN_BF16)
        reserve(session, &parameters->second_moments, bytes, true);
    reserve(session, &parameters->checkpoints[0], bytes);
    reserve(session, &parameters->checkpoints[1], bytes);
    reserve(session, &parameters->kept, bytes);
}

/*
 * Copies one layer between engine.h's order and the device's. A thread moves one parameter at a
 * time, and computes nothing from it.
 */
template <typename real>
static __global__ void rearrange(BpnLayer layer, LayerPlace place, bool tiled, bool inward,
                                 real *flat, real *arranged)
{
    int64_t weights = bpn_weight_count(&layer);

    for (int64_t i = first_item(); i < weights + layer.units; i += item_stride()) {
        int64_t at =
            i < weights ? weight_index(place, tiled, i / bpn_fan_in(&layer), i % bpn_fan_in(&layer))
                        : place.biases + i - weights;

        if (inward)
            arranged[at] = flat[i];
        else
            flat[i] = arranged[at];
    }
}

static bool rearrange_member(BpnSession *session, void *arranged, bool inward)
{
    const BpnNetwork *network = &session->plan->network;
    const Parameters *parameters = &session->parameters;

    return with_real(session, [&](auto type) {
        typedef decltype(type) real;

        for (int l = 0; l < network->layer_count; l++) {
            const BpnLayer *layer = &network->layers[l];

            if (!launch(session, rearrange<real>,
                        {blocks_for(bpn_weight_count(layer) + layer->units, THREADS), THREADS},
                        *layer, parameters->layers[l], parameters->arrangement == IN_TILES, inward,
                        (real *)parameters->flat + bpn_layer_offset(network, l), arranged))
                return false;
        }
        return true;
    });
}

static bool keep_from(BpnSession *session, void *array, int member)
{
    return cuda_ok(cudaMemcpyAsync(of_member(session, session->parameters.kept, member),
                                   of_member(session, array, member), member_bytes(session),
                                   cudaMemcpyDeviceToDevice, session->handles->stream),
                   session->error);
}

bool write_weights(BpnSession *session, int member, const void *flat)
{
    Parameters *parameters = &session->parameters;

    return upload(session->handles, parameters->flat, flat, flat_bytes(session), session->error) &&
           rearrange_member(session, of_member(session, parameters->weights, member), true) &&
           (session->precision != BPN_BF16 || session->path->round_weights(session, member)) &&
           keep_from(session, parameters->weights, member);
}

bool read_weights(BpnSession *session, int member, void *flat)
{
    Parameters *parameters = &session->parameters;

    return rearrange_member(session, of_member(session, parameters->kept, member), false) &&
           download(session->handles, flat, parameters->flat, flat_bytes(session), session->error);
}

/* Adds up `sums` in a fixed order and clears them. Thread 0 gets the total. */
static __device__ double sum_and_clear(double *sums, int count)
{
    __shared__ double of_warp[THREADS / WARP];
    double total = 0;

#pragma unroll 8
    for (int i = threadIdx.x; i < count; i += THREADS)
        total += sums[i];
    for (int i = threadIdx.x; i < count; i += THREADS)
        sums[i] = 0;
    total = group_sum(total, WARP);
    if (threadIdx.x % WARP == 0)
        of_warp[threadIdx.x / WARP] = total;
    __syncthreads();
    for (int warp = 1; warp < THREADS / WARP; warp++)
        total += of_warp[warp];
    return total;
}

/*
 * Each member has two blocks, which add up its training and its validation loss accumulators and
 * write the totals to the host's memory. The other blocks copy the weights. The totals repeat
 * because each thread adds the same accumulators every time, and lanes and warps are added in a
 * fixed order.
 */
static __global__ void take_checkpoint(const uint4 *weights, uint4 *copy, int64_t vectors,
                                       int members, double *training, int training_rows,
                                       double *validation, int validation_rows, BpnLossSums *sums)
{
    int reporters = 2 * members;

    if ((int)blockIdx.x >= reporters) {
        for (int64_t i = first_item() - reporters * THREADS; i < vectors;
             i += item_stride() - reporters * THREADS)
            copy[i] = weights[i];
        return;
    }
    int member = blockIdx.x / 2;
    bool trained = blockIdx.x % 2 == 0;
    int rows = trained ? training_rows : validation_rows;
    double total = sum_and_clear((trained ? training : validation) + member * rows, rows);

    if (threadIdx.x == 0)
        *(trained ? &sums[member].train : &sums[member].validation) = total;
}

bool checkpoint(BpnSession *session, int checkpoint)
{
    GpuHandles *handles = session->handles;
    int members = session->plan->member_count;
    int64_t vectors = members * member_bytes(session) / sizeof(uint4);

    return launch(session, take_checkpoint, {2 * members + blocks_for(vectors, THREADS), THREADS},
                  session->parameters.weights, session->parameters.checkpoints[checkpoint], vectors,
                  members, session->training_losses, session->stage.training_rows,
                  session->validation_losses, session->stage.evaluation_rows,
                  handles->sums + checkpoint * BPN_MAX_MEMBERS) &&
           cuda_ok(cudaEventRecord(handles->checkpointed[checkpoint], handles->stream),
                   session->error);
}

bool read_losses(BpnSession *session, int checkpoint, BpnLossSums *sums)
{
    GpuHandles *handles = session->handles;

    if (!wait_for(handles->checkpointed[checkpoint], session->error))
        return false;
    memcpy(sums, handles->sums + checkpoint * BPN_MAX_MEMBERS,
           session->plan->member_count * sizeof *sums);
    return true;
}

bool keep(BpnSession *session, int checkpoint, int member)
{
    return keep_from(session, session->parameters.checkpoints[checkpoint], member);
}
