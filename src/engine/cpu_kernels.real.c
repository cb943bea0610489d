/* The CPU engine's arithmetic: OpenBLAS for the products, vectorised loops round them. */
#include <string.h>
#ifdef __x86_64__
#include <xmmintrin.h>
#endif

#include "engine/blas.h"
#include "engine/cpu_bags.h"
#include "model/forward.h"
#include "model/loss.h"

#ifdef BPN_DOUBLE
#define gemm bpn_gemm_fp64
#else
#define gemm bpn_gemm_fp32
#endif

#define MAX_PIECE_ROWS 256

/*
 * The moments of a dead unit decay into the denormal range, where x86 is many times slower.
 * Returns the mode to restore.
 */
static unsigned flush_denormals(void)
{
#ifdef __x86_64__
    unsigned mode = _mm_getcsr();

    _mm_setcsr(mode | 0x8040);
    return mode;
#else
    return 0;
#endif
}

static void restore_denormals(unsigned mode)
{
#ifdef __x86_64__
    _mm_setcsr(mode);
#else
    (void)mode;
#endif
}

/* Some rows of one member's part. */
typedef struct Piece {
    const CpuPart *part;
    const BpnPlan *plan;
    CpuMember *member;
    int64_t first; /* in the part */
    int32_t rows;
    double dropout;
    double column_dropout;

    uint32_t dropout_key;
    int32_t slot_shift;
    uint32_t places[MAX_PIECE_ROWS]; /* in the block */
    const real *sources[MAX_PIECE_ROWS];
} Piece;

/* Some of a layer's units. */
typedef struct Span {
    int32_t first;
    int32_t count;
} Span;

static real *rows_of(const Piece *piece, void *matrix, int32_t width)
{
    return (real *)matrix + piece->first * width;
}

static const real *weights_of(const Piece *piece, int layer)
{
    return (const real *)piece->member->parameters + piece->part->session->offsets[layer];
}

static void find_rows(Piece *piece, int member)
{
    const CpuPart *part = piece->part;

    for (int32_t r = 0; r < piece->rows; r++) {
        int64_t row = part->position + piece->first + r;

        if (part->mode == CPU_TRAIN)
            row = bpn_list_entry(part->steps, piece->plan->members[member].seed, row);
        row = piece->places[r] = piece->member->list[row];
        piece->sources[r] = (const real *)part->session->rows + row * piece->plan->row.width;
        __builtin_prefetch(piece->sources[r]);
    }
}

/* `kind` is a constant at each call, which lets the loop vectorise. */
BPN_SHARED void expand_run(const BpnSession *session, CpuInputRun run, BpnInputKind kind,
                           const real *restrict row, real *restrict x)
{
    const float *starts = session->input_starts + run.first;
    const float *slopes = session->input_slopes + run.first;
    const real *slots = row + run.slot;
    real *inputs = x + run.first;
    real shared = *slots;

    for (int32_t i = 0; i < run.count; i++)
        inputs[i] = bpn_expand((BpnInput){0, kind, starts[i], slopes[i]},
                               kind == BPN_INPUT_VALUE ? slots[i] : shared);
}

BPN_SIMD static void expand_rows(const Piece *piece)
{
    const BpnSession *session = piece->part->session;
    int32_t inputs = piece->plan->network.layers[0].inputs;
    real *x = rows_of(piece, piece->member->values[0], inputs);

    for (int32_t r = 0; r < piece->rows; r++, x += inputs)
        for (int32_t i = 0; i < session->run_count; i++) {
            CpuInputRun run = session->runs[i];

            run.slot += run.slot < piece->plan->common_slots ? 0 : piece->slot_shift;

            if (run.kind == BPN_INPUT_VALUE)
                expand_run(session, run, BPN_INPUT_VALUE, piece->sources[r], x);
            else if (run.kind == BPN_INPUT_RAMP)
                expand_run(session, run, BPN_INPUT_RAMP, piece->sources[r], x);
            else if (run.kind == BPN_INPUT_EQUALS)
                expand_run(session, run, BPN_INPUT_EQUALS, piece->sources[r], x);
            else
                expand_run(session, run, run.kind, piece->sources[r], x);
        }
}

BPN_SIMD static void shape_rows(const Piece *piece)
{
    const BpnSession *session = piece->part->session;
    int32_t inputs = piece->plan->network.layers[0].inputs;
    int32_t columns = bpn_column_count(piece->plan);
    const int32_t *starts = session->column_starts;
    const float *restrict centers = session->input_centers;
    const float *restrict gates = piece->member->input_gates;
    real *restrict x = rows_of(piece, piece->member->values[0], inputs);
    uint32_t threshold = bpn_dropout_threshold(piece->column_dropout);

    for (int64_t r = 0; r < piece->rows; r++, x += inputs) {
        uint32_t key = bpn_column_row_key(piece->dropout_key,
                                          (uint32_t)(piece->part->rows_before + piece->first + r));

        for (int32_t i = 0; i < inputs; i++)
            x[i] = (x[i] - centers[i]) * gates[i];
        for (int32_t c = 0; threshold > 0 && c < columns; c++)
            if (!bpn_dropout_keeps(key, (uint32_t)c, threshold))
                memset(x + starts[c], 0, (starts[c + 1] - starts[c]) * sizeof(real));
    }
}

BPN_SHARED void drop_units(real *restrict values, Span span, uint32_t row_key, double dropout)
{
    uint32_t threshold = bpn_dropout_threshold(dropout);
    real scale = (real)(1 / (1 - dropout));

    for (int32_t u = 0; u < span.count; u++)
        values[u] *= bpn_dropout_keeps(row_key, (uint32_t)(span.first + u), threshold) ? scale : 0;
}

/* Leaves a hidden layer's a in `values`, and the output layer's z. */
BPN_SIMD static void forward(const Piece *piece, int l, Span span)
{
    const BpnLayer *layer = &piece->plan->network.layers[l];
    const real *weights = weights_of(piece, l) + (int64_t)span.first * layer->inputs;
    const real *restrict bias = weights_of(piece, l) + bpn_weight_count(layer) + span.first;
    const real *x = rows_of(piece, piece->member->values[l], layer->inputs);
    int32_t units = span.count;
    int32_t stride = layer->units;
    real *restrict a = rows_of(piece, piece->member->values[l + 1], stride) + span.first;
    bool hidden = l < piece->plan->network.layer_count - 1;
    bool needs_slopes = piece->part->mode == CPU_TRAIN && piece->member->slopes[l];

    for (int64_t r = 0; r < piece->rows; r++)
        memcpy(a + r * stride, bias, units * sizeof(real));
    if (!layer->window)
        gemm(BPN_A_BT, piece->rows, units, layer->inputs, x, layer->inputs, weights, layer->inputs,
             a, stride);
    for (int64_t r = 0; r < piece->rows; r++, a += stride) {
        uint32_t row_key = bpn_dropout_row_key(
            piece->dropout_key, l, (uint32_t)(piece->part->rows_before + piece->first + r));

        if (layer->window) {
            bpn_window_row(layer, weights, x + r * layer->inputs, a);
            for (int32_t u = 0; u < units; u++)
                a[u] += bias[u];
        }
        if (l == 0 && piece->plan->bags.tokens > 0)
            BPN_REAL_NAME(bpn_add_bags)
        (piece->part, piece->member, piece->places[r], piece->first + r, a);
        if (needs_slopes) {
            real *slopes =
                rows_of(piece, piece->member->slopes[l], stride) + r * stride + span.first;

            for (int32_t u = 0; u < units; u++) {
                real z = a[u];

                a[u] = bpn_activate_unit(layer->activation, z);
                slopes[u] = bpn_slope(layer->activation, z, a[u]);
            }
            if (piece->dropout > 0)
                drop_units(slopes, span, row_key, piece->dropout);
        } else if (hidden) {
            bpn_activate_row(layer->activation, a, units);
        }
        if (hidden && piece->dropout > 0)
            drop_units(a, span, row_key, piece->dropout);
    }
}

/* Returns the rows' weighted loss, and leaves the gradient of the batch's mean at the output. */
static double measure_loss(const Piece *piece)
{
    const BpnNetwork *network = &piece->plan->network;
    const BpnLayer *layer = bpn_output_layer(network);
    BpnRowLayout layout = piece->plan->row;
    const real *z = rows_of(piece, piece->member->values[network->layer_count], layer->units);
    real *delta = rows_of(piece, piece->member->deltas[network->layer_count - 1], layer->units);
    bool softmax = layer->activation == BPN_SOFTMAX;
    double total = 0;

    for (int32_t r = 0; r < piece->rows; r++, z += layer->units, delta += layer->units) {
        real weight = bpn_row_weight(layout, piece->sources[r]);
        real share = weight / (real)piece->part->batch_rows;
        real row_max = 0;
        real log_sum = softmax ? bpn_log_sum_exp(z, layer->units, &row_max) : 0;
        double loss = 0;

        for (int32_t u = 0; u < layer->units; u++) {
            real target = bpn_row_target(layout, piece->sources[r], u);

            loss += softmax ? bpn_softmax_loss(z[u], row_max, log_sum, target, &delta[u])
                    : network->levels && u > 0
                        ? bpn_pinball_loss((int32_t)u - 1, z[u], target, &delta[u])
                        : bpn_unit_loss(network->loss, (real)network->power, layer->activation,
                                        z[u], target, &delta[u]);
            delta[u] *= share;
        }
        total += weight * loss;
    }
    return total;
}

/* From layer l's deltas to those of a span of the layer before. */
BPN_SIMD static void backward(const Piece *piece, int l, Span span)
{
    const BpnLayer *layer = &piece->plan->network.layers[l];
    const real *weights = weights_of(piece, l) + span.first;
    const real *delta = rows_of(piece, piece->member->deltas[l], layer->units);
    real *restrict before =
        rows_of(piece, piece->member->deltas[l - 1], layer->inputs) + span.first;

    /* OpenBLAS clears its output more slowly than memset does. */
    for (int64_t r = 0; r < piece->rows; r++)
        memset(before + r * layer->inputs, 0, span.count * sizeof(real));
    if (layer->window) {
        for (int64_t r = 0; r < piece->rows; r++)
            for (int32_t i = 0; i < span.count; i++)
                before[r * layer->inputs + i] =
                    delta[r * layer->units + (span.first + i) / layer->window] * weights[i];
    } else {
        gemm(BPN_A_B, piece->rows, span.count, layer->units, delta, layer->units, weights,
             layer->inputs, before, layer->inputs);
    }

    /* A ReLU's output is 0 where it was inactive and where it was dropped. */
    void *slopes = piece->member->slopes[l - 1];
    const real *kept =
        rows_of(piece, slopes ? slopes : piece->member->values[l], layer->inputs) + span.first;
    real scale = (real)(1 / (1 - piece->dropout));

    for (int32_t r = 0; r < piece->rows; r++, before += layer->inputs, kept += layer->inputs)
        if (slopes)
            for (int32_t i = 0; i < span.count; i++)
                before[i] *= kept[i];
        else
            for (int32_t i = 0; i < span.count; i++)
                before[i] *= bpn_slope(BPN_RELU, 0, kept[i]) * scale;
}

/* Tokens are updated once for the whole batch, whose later parts will reuse the deltas' room. */
static void keep_bag_deltas(const Piece *piece)
{
    const CpuBags *bags = &piece->member->bags;
    int32_t width = piece->plan->network.layers[0].units;
    int32_t units = piece->plan->bags.units;
    int64_t first = piece->part->rows_before + piece->first;

    for (int64_t r = 0; r < piece->rows; r++) {
        bags->rows[first + r] = piece->places[r];
        memcpy((real *)bags->deltas + (first + r) * units,
               rows_of(piece, piece->member->deltas[0], width) + r * width, units * sizeof(real));
    }
}

static void follow_member(Piece *piece, const BpnMember *member)
{
    const CpuPart *part = piece->part;
    bool training = part->mode == CPU_TRAIN;

    piece->slot_shift = member->slot_shift;
    piece->dropout = training ? bpn_step_dropout(member, part->step, part->steps->total_steps) : 0;
    piece->column_dropout =
        training ? bpn_faded(member->column_dropout, part->step, part->steps->total_steps) : 0;
    piece->dropout_key = training ? bpn_dropout_step_key(member->seed, part->step) : 0;
}

static Span half_of(const Piece *piece, int l, int half)
{
    int32_t middle = piece->part->session->middles[l];

    return half == 0 ? (Span){0, middle}
                     : (Span){middle, piece->plan->network.layers[l].units - middle};
}

/* The stages are those that bpn_stage_count lists. What has no halves is done with the first. */
static void run_stage(const Piece *piece, int stage, int half)
{
    int layers = piece->plan->network.layer_count;

    if (stage > 0 && stage < 2 * layers) {
        int l = stage <= layers ? stage - 1 : 2 * layers - stage - 1;
        Span span = half_of(piece, l, half);

        if (span.count > 0 && stage <= layers)
            forward(piece, l, span);
        else if (span.count > 0)
            backward(piece, l + 1, span);
    }
    if (half > 0)
        return;
    if (stage == 0)
        expand_rows(piece);
    if (stage == 0 && piece->plan->shaping)
        shape_rows(piece);
    if (stage == layers)
        piece->member->piece_losses[piece->first / piece->part->session->piece_rows] =
            measure_loss(piece);
    if (stage == 2 * layers)
        keep_bag_deltas(piece);
}

/* Sets each field in turn, since clearing `sources` would cost more than an online step. */
static void find_piece(Piece *piece, const CpuPart *part, int item)
{
    BpnSession *session = part->session;
    int pieces = (int)bpn_divide_up(part->rows, session->piece_rows);
    int member = part->members[item / pieces];

    piece->part = part;
    piece->plan = session->plan;
    piece->member = &session->members[member];
    piece->first = (int64_t)(item % pieces) * session->piece_rows;
    piece->rows = (int32_t)BPN_MIN(session->piece_rows, part->rows - piece->first);
    follow_member(piece, &piece->plan->members[member]);
    find_rows(piece, member);
}

static void run_piece(void *context, int item, int thread)
{
    unsigned mode = flush_denormals();
    Piece piece;

    (void)thread;
    find_piece(&piece, context, item);
    for (int stage = 0; stage < bpn_stage_count(piece.part); stage++)
        for (int half = 0; half < piece.part->session->halves; half++)
            run_stage(&piece, stage, half);
    restore_denormals(mode);
}

static void run_half(void *context, int item, int thread)
{
    unsigned mode = flush_denormals();
    Piece piece;

    (void)thread;
    find_piece(&piece, context, item / 2);
    run_stage(&piece, piece.part->stage, item % 2);
    restore_denormals(mode);
}

/* Adds the part's share to the gradient of a tile's weights and biases. */
BPN_SIMD static void sum_gradient(const CpuPart *part, const CpuMember *member, CpuTile tile,
                                  real *restrict weights, real *restrict bias)
{
    const BpnLayer *layer = &part->session->plan->network.layers[tile.layer];
    const real *delta = (const real *)member->deltas[tile.layer] + tile.first_unit;
    const real *x = member->values[tile.layer];
    int32_t window = layer->window;

    if (part->rows_before == 0) {
        memset(bias, 0, tile.units * sizeof(real));
        memset(weights, 0, (size_t)tile.units * bpn_fan_in(layer) * sizeof(real));
    }
    if (!window)
        gemm(BPN_AT_B, tile.units, layer->inputs, part->rows, delta, layer->units, x, layer->inputs,
             weights, layer->inputs);
    for (int32_t r = 0; r < part->rows; r++, delta += layer->units, x += layer->inputs) {
        for (int32_t u = 0; u < tile.units; u++)
            bias[u] += delta[u];
        for (int32_t i = 0; i < tile.units * window; i++)
            weights[i] += delta[i / window] * x[tile.first_unit * window + i];
    }
}

/* `optimizer` and `is_bias` are constants at each call, which lets the loop vectorise. */
BPN_SHARED void update_range(BpnOptimizer optimizer, const real *restrict rule, bool is_bias,
                             const CpuMember *member, int64_t offset, int64_t count)
{
    real *restrict values = (real *)member->parameters + offset;
    real *restrict first = (real *)member->first_moment + offset;
    real *restrict second = (real *)member->second_moment + offset;
    const real *restrict gradient = (const real *)member->gradient + offset;

    for (int64_t i = 0; i < count; i++)
        values[i] =
            bpn_update(optimizer, rule, is_bias, values[i], gradient[i], &first[i], &second[i]);
}

BPN_SIMD static void update_weights(BpnOptimizer optimizer, const real *rule,
                                    const CpuMember *member, int64_t offset, int64_t count)
{
    switch (optimizer) {
    case BPN_ADAM:
        update_range(BPN_ADAM, rule, false, member, offset, count);
        break;
    case BPN_SGD:
        update_range(BPN_SGD, rule, false, member, offset, count);
        break;
    case BPN_RMSPROP:
        update_range(BPN_RMSPROP, rule, false, member, offset, count);
        break;
    }
}

static void update_tile(void *context, int item, int thread)
{
    const CpuPart *part = context;
    const BpnSession *session = part->session;
    const BpnPlan *plan = session->plan;
    int m = part->members[item / session->tile_count];
    const CpuMember *member = &session->members[m];
    CpuTile tile = session->tiles[item % session->tile_count];
    const BpnLayer *layer = &plan->network.layers[tile.layer];
    int64_t fan_in = bpn_fan_in(layer);
    int64_t weights = session->offsets[tile.layer] + tile.first_unit * fan_in;
    int64_t bias = session->offsets[tile.layer] + bpn_weight_count(layer) + tile.first_unit;
    unsigned mode = flush_denormals();

    (void)thread;
    sum_gradient(part, member, tile, (real *)member->gradient + weights,
                 (real *)member->gradient + bias);
    if (part->rows_before + part->rows == part->batch_rows) {
        real rule[BPN_RULE_SIZE];

        bpn_step_rule(&plan->members[m], plan->optimizer, plan->schedule, part->step,
                      part->steps->total_steps, rule);
        update_weights(plan->optimizer, rule, member, weights, tile.units * fan_in);
        update_range(plan->optimizer, rule, true, member, bias, tile.units);
    }
    restore_denormals(mode);
}

/* Sums weight times first moment over the units, for each input. */
BPN_SIMD static void sum_pulls(const BpnLayer *layer, const CpuMember *member, real *restrict pulls)
{
    const real *restrict weights = member->parameters;
    const real *restrict moments = member->first_moment;

    memset(pulls, 0, layer->inputs * sizeof(real));
    for (int32_t u = 0; u < layer->units; u++, weights += layer->inputs, moments += layer->inputs)
        for (int32_t i = 0; i < layer->inputs; i++)
            pulls[i] += weights[i] * moments[i];
}

static void move_gates(void *context, int item, int thread)
{
    const CpuPart *part = context;
    const BpnSession *session = part->session;
    const BpnPlan *plan = session->plan;
    const CpuMember *member = &session->members[part->members[item]];
    const int32_t *starts = session->column_starts;
    real *pulls = member->gradient; /* which is free between steps */
    unsigned mode = flush_denormals();

    (void)thread;
    sum_pulls(&plan->network.layers[0], member, pulls);
    for (int32_t c = 0; c < bpn_column_count(plan); c++) {
        double pull = 0;

        for (int32_t i = starts[c]; i < starts[c + 1]; i++)
            pull += pulls[i];
        member->gates[c] =
            bpn_move_gate(&plan->members[part->members[item]], plan->schedule, part->step,
                          part->steps->total_steps, pull, member->gates[c]);
        for (int32_t i = starts[c]; i < starts[c + 1]; i++)
            member->input_gates[i] = (1 + member->gates[c].excess) * plan->shaping[i].gain;
    }
    restore_denormals(mode);
}

static void update_tokens(void *context, int item, int thread)
{
    unsigned mode = flush_denormals();

    (void)thread;
    BPN_REAL_NAME(bpn_update_tokens)(context, item);
    restore_denormals(mode);
}

const CpuKernels BPN_REAL_NAME(bpn_cpu_kernels) = {
    run_piece, run_half, update_tile, move_gates, BPN_REAL_NAME(bpn_sort_tokens), update_tokens};
