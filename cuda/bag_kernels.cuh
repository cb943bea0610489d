/*
 * The kernels of the sparse first layer. Both directions are a weighted sum of some rows of a
 * matrix: forwards of the table's, by a row's tokens, and backwards of the deltas', by a token's
 * rows. All sums are in `real`, whatever the precision of the products.
 */
#ifndef BPN_BAG_KERNELS_CUH
#define BPN_BAG_KERNELS_CUH

#include <cub/block/block_scan.cuh>

#include "model/token_update.h"
#include "row_math.cuh"

/* A warp sums a strip of units at a time, and a lane has every 32nd of them. */
constexpr int LANE_UNITS = 4;
constexpr int STRIP_UNITS = LANE_UNITS * WARP;

/* What changes from one step of a member to the next. */
struct TokenStep {
    double rate;
    uint32_t dropout_key;
    uint32_t dropout_threshold;
    float dropout_scale;
};

/* 0 if dropout takes the token. */
static __device__ __forceinline__ float kept_value(const Bags &bags, const TokenStep &step,
                                                   uint32_t batch_row, BpnToken token)
{
    if (step.dropout_threshold == 0 || !bags.droppable[token.number])
        return token.value;
    return bpn_dropout_keeps(bpn_token_row_key(step.dropout_key, batch_row), token.number,
                             step.dropout_threshold)
               ? token.value * step.dropout_scale
               : 0;
}

/*
 * Each lane brings one addend, and the warp adds the first `count` in order. The others' factors
 * are 0. `strip` is the first row's, and has `width` units unless that is more than a strip.
 */
template <typename real>
static __device__ __forceinline__ void add_rows(real *sums, const real *strip, int64_t pitch,
                                                int width, Addend own, int count)
{
    const int IN_FLIGHT = 8;
    int lane = threadIdx.x % WARP;

    for (int first = 0; first < count; first += IN_FLIGHT) {
        float factors[IN_FLIGHT];
        real values[IN_FLIGHT][LANE_UNITS];

#pragma unroll
        for (int a = 0; a < IN_FLIGHT; a++) {
            const real *row = strip + __shfl_sync(ALL_LANES, own.row, first + a) * pitch;

            factors[a] = __shfl_sync(ALL_LANES, own.factor, first + a);
#pragma unroll
            for (int i = 0; i < LANE_UNITS; i++)
                values[a][i] =
                    factors[a] != 0 && i * WARP + lane < width ? row[i * WARP + lane] : 0;
        }
#pragma unroll
        for (int a = 0; a < IN_FLIGHT; a++)
#pragma unroll
            for (int i = 0; i < LANE_UNITS; i++)
                sums[i] += factors[a] * values[a][i];
    }
}

/*
 * A block of STRIP_UNITS threads sums a strip for one staged row, and the grid is (rows, members,
 * strips). Its warps take the row's tokens in turn, 32 at a time. The result repeats because each
 * warp adds its tokens in order, and the warps are added in order. Without `steps` it validates.
 */
template <typename real>
static __global__ void __launch_bounds__(STRIP_UNITS)
    sum_bags(const __grid_constant__ Bags bags, const Batch<real> *batches, const uint32_t *places,
             const TokenStep *steps, int max_rows)
{
    __shared__ real of_warp[STRIP_UNITS / WARP][STRIP_UNITS];
    const Batch<real> &batch = batches[blockIdx.y];
    int64_t staged_row = (int64_t)blockIdx.y * max_rows + blockIdx.x;
    int first_unit = blockIdx.z * STRIP_UNITS;
    int lane = threadIdx.x % WARP;
    real sums[LANE_UNITS] = {};

    if ((int)blockIdx.x < batch.rows) {
        const real *table =
            (const real *)bags.tables + (int64_t)blockIdx.y * bags.tokens * bags.units;
        const int64_t *start = bags.rows.starts + places[staged_row];
        int64_t end = start[1];
        TokenStep step = steps ? steps[blockIdx.y] : TokenStep();

        for (int64_t first = start[0] + threadIdx.x - lane; first < end; first += STRIP_UNITS) {
            BpnToken token = first + lane < end ? bags.rows.tokens[first + lane] : BpnToken();

            add_rows(sums, table + first_unit, bags.units, bags.units - first_unit,
                     {token.number, kept_value(bags, step, batch.first_row + blockIdx.x, token)},
                     (int)least(end - first, WARP));
        }
    }
#pragma unroll
    for (int i = 0; i < LANE_UNITS; i++)
        of_warp[threadIdx.x / WARP][i * WARP + lane] = sums[i];
    __syncthreads();

    real sum = 0;

    for (int warp = 0; warp < STRIP_UNITS / WARP; warp++)
        sum += of_warp[warp][threadIdx.x];
    if (first_unit + (int)threadIdx.x < bags.units)
        ((real *)bags.sums)[staged_row * bags.pitch + first_unit + threadIdx.x] = sum;
}

/* The batches whose pairs are to be listed. */
struct Listing {
    BpnSteps steps;
    int64_t position;
    int64_t list_pitch;
    const uint32_t *lists;
    const BpnMember *members;
    BpnBagPlan plan;
    BpnSchedule schedule;
};

static __device__ TokenStep describe_step(const Listing &listing, const BpnMember *member,
                                          int64_t step)
{
    const BpnBagPlan &plan = listing.plan;
    int64_t total = listing.steps.total_steps;
    double dropout = plan.dropout_fades ? bpn_faded(plan.dropout, step, total) : plan.dropout;

    return {plan.rate * bpn_scheduled_rate(member, listing.schedule, step, total),
            bpn_dropout_step_key(member->seed, step), bpn_dropout_threshold(dropout),
            (float)(1 / (1 - dropout))};
}

constexpr int LISTING_THREADS = 512;

/*
 * Lists a batch's (token, row) pairs, row after row, for the sort. A token that dropout takes gets
 * a number beyond all others. A block takes one member's batch, and the grid is (members, batches).
 * A thread finds a row, and then a warp copies each of its lanes' rows. Nothing is left to timing.
 */
static __global__ void __launch_bounds__(LISTING_THREADS)
    list_pairs(const __grid_constant__ Bags bags, const __grid_constant__ Listing listing)
{
    typedef cub::BlockScan<int32_t, LISTING_THREADS> Scan;
    __shared__ Scan::TempStorage scan;
    const BpnSteps &steps = listing.steps;
    const BpnMember *member = listing.members + blockIdx.x;
    const uint32_t *list = listing.lists + blockIdx.x * listing.list_pitch;
    int64_t position = listing.position + blockIdx.y * bags.batch_size;
    int64_t done = position - steps.first_position;
    int64_t rows = steps.active >> blockIdx.x & 1 ? least(bags.batch_size, steps.rows - done) : 0;
    TokenStep step = describe_step(listing, member, steps.first_step + done / bags.batch_size);
    int segment = blockIdx.y * gridDim.x + blockIdx.x;
    int64_t begin = segment * listing.plan.batch_tokens;
    int64_t limit = begin + listing.plan.batch_tokens;
    int64_t end = begin;
    int lane = threadIdx.x % WARP;

    for (int64_t row = threadIdx.x; row - threadIdx.x < rows; row += LISTING_THREADS) {
        int64_t start = 0;
        int32_t length = 0;
        int32_t before, total;

        if (row < rows) {
            uint32_t place = list[bpn_list_entry(&steps, member->seed, position + row)];

            start = bags.rows.starts[place];
            length = (int32_t)(bags.rows.starts[(int64_t)place + 1] - start);
        }
        Scan(scan).ExclusiveSum(length, before, total);
        for (int owner = 0; owner < WARP; owner++) {
            const BpnToken *from = bags.rows.tokens + __shfl_sync(ALL_LANES, start, owner);
            int64_t to = end + __shfl_sync(ALL_LANES, before, owner);
            int64_t count = least(__shfl_sync(ALL_LANES, length, owner), limit - to);
            int32_t batch_row = (int32_t)(row - lane + owner);

#pragma unroll 4
            for (int t = lane; t < count; t += WARP) {
                BpnToken token = from[t];
                float value = kept_value(bags, step, batch_row, token);

                bags.pair_tokens[0][to + t] = value != 0 ? token.number : bags.tokens;
                bags.pairs[0][to + t] = {batch_row, value};
            }
        }
        end = least(end + total, limit);
        __syncthreads();
    }
    if (threadIdx.x > 0)
        return;
    bags.steps[segment] = step;
    bags.begins[segment] = (int32_t)begin;
    bags.ends[segment] = (int32_t)end;
}

/* One member's sorted pairs of one batch, and the deltas that they point to. */
template <typename real> struct SortedPairs {
    const uint32_t *tokens;
    const Addend *addends;
    int64_t count;
    const real *deltas;
};

/* Sums a strip of the gradient of the token whose pairs start at `first`. */
template <typename real>
static __device__ __forceinline__ void sum_gradient(const Bags &bags, SortedPairs<real> pairs,
                                                    int64_t first, uint32_t token, int first_unit,
                                                    real *gradient)
{
    int count = WARP;

#pragma unroll
    for (int i = 0; i < LANE_UNITS; i++)
        gradient[i] = 0;
    for (int64_t at = first + threadIdx.x % WARP; count == WARP; at += WARP) {
        bool its = at < pairs.count && pairs.tokens[at] == token;

        count = __popc(__ballot_sync(ALL_LANES, its));
        add_rows(gradient, pairs.deltas + first_unit, bags.pitch, bags.units - first_unit,
                 its ? pairs.addends[at] : Addend(), count);
    }
}

/* The step depends on the whole gradient, so all strips but the last are summed twice. */
template <typename real>
static __device__ __forceinline__ void update_token(const Bags &bags, SortedPairs<real> pairs,
                                                    int64_t first, uint32_t token, real rate)
{
    int64_t row = (int64_t)blockIdx.y * bags.tokens + token;
    real *weights = (real *)bags.tables + row * bags.units;
    int last_strip = (bags.units - 1) / STRIP_UNITS * STRIP_UNITS;
    int lane = threadIdx.x % WARP;
    real gradient[LANE_UNITS];
    real squares = 0;
    real step = 0;

    for (int unit = 0; unit <= last_strip; unit += STRIP_UNITS) {
        sum_gradient(bags, pairs, first, token, unit, gradient);
#pragma unroll
        for (int i = 0; i < LANE_UNITS; i++)
            squares += gradient[i] * gradient[i];
    }
    squares = group_sum(squares, WARP);
    if (lane == 0)
        step = bpn_token_step(bags.optimizer, squares / (real)bags.units, (real)bags.head_start,
                              (real *)bags.squares + row);
    step = -rate * __shfl_sync(ALL_LANES, step, 0);
    for (int unit = last_strip; unit >= 0; unit -= STRIP_UNITS) {
        if (unit < last_strip)
            sum_gradient(bags, pairs, first, token, unit, gradient);
#pragma unroll
        for (int i = 0; i < LANE_UNITS; i++)
            if (unit + i * WARP + lane < bags.units)
                weights[unit + i * WARP + lane] += step * gradient[i];
    }
}

constexpr int UPDATE_WARPS = 8;

/*
 * Updates the rows of the table whose tokens the batch has. blockIdx.y is the member. A warp looks
 * at 32 pairs, and takes each token whose first pair is among them. Those pairs lie far apart, so
 * that every warp finds about as many. The result repeats because the sort has kept a token's rows
 * in order, and one warp adds them all.
 */
template <typename real>
static __global__ void __launch_bounds__(UPDATE_WARPS *WARP)
    update_table(const __grid_constant__ Bags bags, int batch)
{
    int segment = batch * gridDim.y + blockIdx.y;
    int32_t begin = bags.begins[segment];
    SortedPairs<real> pairs = {
        bags.sorted_tokens + begin, bags.sorted_pairs + begin, bags.ends[segment] - begin,
        (const real *)bags.deltas + blockIdx.y * bags.batch_size * bags.pitch};
    real rate = (real)bags.steps[segment].rate;
    int64_t apart = ceil_div(pairs.count, WARP);

    for (int64_t look = first_item() / WARP; look < apart; look += item_stride() / WARP) {
        int64_t at = look + threadIdx.x % WARP * apart;
        uint32_t token = at < pairs.count ? pairs.tokens[at] : bags.tokens;
        bool starts = token < (uint32_t)bags.tokens && (at == 0 || pairs.tokens[at - 1] != token);

        for (uint32_t left = __ballot_sync(ALL_LANES, starts); left; left &= left - 1) {
            int finder = __ffs(left) - 1;

            update_token(bags, pairs, look + finder * apart, __shfl_sync(ALL_LANES, token, finder),
                         rate);
        }
    }
}

#endif
