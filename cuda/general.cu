/*
 * The general path, which trains any network in any precision.
 *
 * A step goes forward and back a layer at a time. cuBLAS makes a dense layer's matrix products, for
 * all members at once, and the kernels in general_forward.cuh and general_backward.cuh do the rest.
 */
#include "general.cuh"

#include <stdlib.h>

#include "bags.cuh"
#include "general_backward.cuh"
#include "general_bags.cuh"
#include "product.cuh"

/* Bounds on the rows that go through the network at once, and on their activations. */
static const int64_t MAX_TRAINING_ROWS = 65536;
static const int64_t TRAINING_BYTES = 1 << 30;
static const int64_t MAX_VALIDATION_ROWS = 2048;
static const int64_t EVALUATION_BYTES = 128 << 20;
static const int STEPS_PER_GRAPH = 16;

struct GeneralLayer {
    Product evaluation;
    Product forward;
    Product backward; /* to the deltas of the layer's inputs */
    Product gradient;
    void *values; /* activations; for the output layer W x, as reals */
    void *slopes; /* null for a ReLU, whose values show them */
};

struct General {
    GeneralLayer layers[BPN_MAX_LAYERS];
    Workspace workspace;
    bf16 *rounded;    /* the parameters as operands, if those are bf16 */
    void *gradients;  /* laid out as the parameters are */
    void *deltas[2];  /* of even and odd layers */
    void *chunk_sums; /* these two serve ColumnSums */
    uint32_t *chunks_done;
    bool evaluation_planned;
};

static int last_layer(const BpnSession *session)
{
    return session->plan->network.layer_count - 1;
}

static bool is_relu(const BpnSession *session, int l)
{
    return session->plan->network.layers[l].activation == BPN_RELU;
}

/* Of one row of a layer's values, for all members. */
static int64_t value_bytes(const BpnSession *session, int l)
{
    return (int64_t)session->plan->member_count * session->parameters.layers[l].units *
           (l == last_layer(session) ? real_bytes(session) : operand_bytes(session));
}

static int64_t rows_within(const BpnSession *session, int64_t bytes, int64_t limit)
{
    int64_t row_bytes = (int64_t)session->plan->member_count *
                        session->parameters.layers[0].inputs * operand_bytes(session);

    for (int l = 0; l <= last_layer(session); l++)
        row_bytes += value_bytes(session, l);
    return least(greatest(bytes / row_bytes, 1), limit);
}

/* Reserves what forward passes need, for evaluation and for `training_rows`. */
static bool lay_out_forward(BpnSession *session, int64_t training_rows)
{
    const BpnPlan *plan = session->plan;
    General *general = session->general = (General *)calloc(1, sizeof(General));
    int64_t rows =
        rows_within(session, EVALUATION_BYTES, least(MAX_VALIDATION_ROWS, plan->row_capacity));
    int64_t parameters = plan->member_count * session->parameters.size;

    if (!general)
        return bpn_out_of_memory(session->error);
    session->stage.evaluation_rows = (int32_t)rows;
    for (int l = 0; l <= last_layer(session); l++)
        reserve(session, &general->layers[l].values,
                greatest(rows, training_rows) * value_bytes(session, l));
    /* For split sums: several copies of a gradient, up to what cuBLAS asks for on Hopper. */
    general->workspace.bytes = least(round_up(32 * parameters, 1 << 20), 32 << 20);
    reserve(session, &general->workspace.memory, general->workspace.bytes);
    if (session->precision == BPN_BF16)
        reserve(session, &general->rounded, parameters * sizeof(bf16), true);
    return true;
}

bool general_lay_out_evaluation(BpnSession *session)
{
    return lay_out_forward(session, 0);
}

static bool lay_out(BpnSession *session)
{
    const BpnPlan *plan = session->plan;
    Stage *stage = &session->stage;

    /* Slopes and deltas take at most as much again as the values, each. */
    stage->training_rows =
        part_rows(plan->batch_size, rows_within(session, TRAINING_BYTES / 3, MAX_TRAINING_ROWS));
    stage->capacity = stage_capacity(session, STEPS_PER_GRAPH);
    if (!lay_out_forward(session, stage->training_rows))
        return false;

    General *general = session->general;
    int64_t widest[2] = {};
    int64_t columns = session->parameters.layers[0].inputs;

    for (int l = 0; l <= last_layer(session); l++) {
        int64_t bytes = stage->training_rows * value_bytes(session, l);

        if (l < last_layer(session) && !is_relu(session, l))
            reserve(session, &general->layers[l].slopes, bytes);
        widest[l % 2] = greatest(widest[l % 2], bytes);
        columns = greatest(columns, session->parameters.layers[l].units);
    }
    columns = plan->member_count * round_up(columns, DELTA_STRIP<bf16>);
    if (stage->training_rows > CHUNK_ROWS) {
        reserve(session, &general->chunk_sums,
                columns * ceil_div(stage->training_rows, CHUNK_ROWS) * real_bytes(session));
        reserve(session, &general->chunks_done, columns / DELTA_STRIP<double> * sizeof(uint32_t),
                true);
    }
    reserve(session, &general->deltas[0], widest[0]);
    reserve(session, &general->deltas[1], widest[1]);
    reserve(session, &general->gradients,
            plan->member_count * session->parameters.size * real_bytes(session), true);
    return true;
}

static Matrix row_matrix(int64_t rows, int64_t width, bool transposed = false)
{
    return {rows, width, width, rows * width, transposed};
}

static Matrix weight_matrix(const BpnSession *session, int l, bool transposed = false)
{
    const LayerPlace *place = &session->parameters.layers[l];

    return {place->units, place->inputs, place->pitch, session->parameters.size, transposed};
}

/* Member 0's parameters from `offset` on, as operands. */
static const void *operands(const BpnSession *session, int64_t offset)
{
    const void *all = session->general->rounded;

    return (const char *)(all ? all : session->parameters.weights) +
           offset * operand_bytes(session);
}

static bool plan_forward(BpnSession *session, Product *product, int l, int rows,
                         const void *relu_biases = NULL)
{
    const LayerPlace *place = &session->parameters.layers[l];

    return plan_product(session, product, row_matrix(rows, place->inputs),
                        weight_matrix(session, l, true), row_matrix(rows, place->units),
                        l == last_layer(session), session->general->workspace, relu_biases);
}

static bool takes_tokens(const BpnSession *session, int l)
{
    return l == 0 && session->bags.tokens > 0;
}

/* Whether a layer's activation is a ReLU and nothing more, which a product can apply. */
static bool is_plain_relu(const BpnSession *session, int l)
{
    const BpnPlan *plan = session->plan;

    for (int m = 0; m < plan->member_count; m++)
        if (plan->members[m].dropout > 0)
            return false;
    return session->precision == BPN_BF16 && is_relu(session, l) && !takes_tokens(session, l);
}

/* Whether a layer is a LayerAbove to the one before it. */
static bool is_passed_back(const BpnSession *session, int l)
{
    return session->precision == BPN_BF16 && l <= last_layer(session) &&
           !session->plan->network.layers[l].window && session->parameters.layers[l].units <= TILE;
}

/* Whether a layer's gradient is kept in bf16, for less traffic. A sum of parts needs more bits. */
static bool halves_gradient(const BpnSession *session, int l)
{
    return session->precision == BPN_BF16 && !session->plan->network.layers[l].window &&
           session->plan->batch_size <= session->stage.training_rows;
}

/* cuBLAS can apply ReLU's slopes too, but those kernels are slower than a pass of our own. */
static bool plan_training(BpnSession *session, int l)
{
    General *general = session->general;
    GeneralLayer *layer = &general->layers[l];
    const LayerPlace *place = &session->parameters.layers[l];
    int rows = session->stage.training_rows;
    Matrix gradient = weight_matrix(session, l);

    gradient.member_stride *= halves_gradient(session, l) ? 2 : 1;
    return plan_forward(session, &layer->forward, l, rows,
                        is_plain_relu(session, l) ? operands(session, place->biases) : NULL) &&
           plan_product(session, &layer->gradient, row_matrix(rows, place->units, true),
                        row_matrix(rows, place->inputs), gradient, !halves_gradient(session, l),
                        general->workspace) &&
           (l == 0 || is_passed_back(session, l) ||
            plan_product(session, &layer->backward, row_matrix(rows, place->units),
                         weight_matrix(session, l), row_matrix(rows, place->inputs), false,
                         general->workspace));
}

static bool prepare(BpnSession *session)
{
    const BpnPlan *plan = session->plan;

    for (int l = 0; l <= last_layer(session); l++)
        if (!plan->network.layers[l].window && !plan_training(session, l))
            return false;
    return true;
}

/* Put off until needed: many sessions never validate, and some of those need no cuBLAS at all. */
static bool plan_evaluation(BpnSession *session)
{
    General *general = session->general;

    for (int l = 0; !general->evaluation_planned && l <= last_layer(session); l++)
        if (!session->plan->network.layers[l].window &&
            !plan_forward(session, &general->layers[l].evaluation, l,
                          session->stage.evaluation_rows))
            return false;
    general->evaluation_planned = true;
    return true;
}

void free_general(General *general)
{
    if (!general)
        return;
    for (GeneralLayer &layer : general->layers)
        for (Product *product :
             {&layer.evaluation, &layer.forward, &layer.backward, &layer.gradient})
            free_product(product);
    free(general);
}

static bool round_weights(BpnSession *session, int member)
{
    int64_t size = session->parameters.size;

    return launch(session, round_to_bf16, {blocks_for(size, THREADS), THREADS},
                  (float *)session->parameters.weights + member * size,
                  session->general->rounded + member * size, size);
}

static LayerShape layer_shape(const BpnSession *session, int l, bool training)
{
    return {session->plan->network.layers[l], session->parameters.layers[l],
            session->parameters.size, l,
            training ? session->stage.training_rows : session->stage.evaluation_rows};
}

/* That many threads for each member. */
static Launch spread(const BpnSession *session, int64_t threads)
{
    return {dim3(ceil_div(threads, THREADS), session->plan->member_count), THREADS};
}

static Launch strips(const BpnSession *session, int columns, int strip)
{
    return {dim3(ceil_div(columns, strip), session->plan->member_count,
                 ceil_div(session->stage.training_rows, CHUNK_ROWS)),
            THREADS};
}

template <typename real, typename Operand>
static bool add_tokens(BpnSession *session, LayerShape shape, void *values)
{
    Launch grid = spread(session, (int64_t)shape.rows * session->bags.units);

    return last_layer(session) == 0
               ? launch(session, add_token_sums<real, real>, grid, shape, session->bags, values)
               : launch(session, add_token_sums<real, Operand>, grid, shape, session->bags, values);
}

template <typename real, typename Operand>
static bool forward(BpnSession *session, Staged<real, Operand> staged, bool training)
{
    const void *inputs = staged.inputs;
    const void *parameters = session->parameters.weights;

    for (int l = 0; l <= last_layer(session); l++) {
        GeneralLayer *layer = &session->general->layers[l];
        const Product *product = training ? &layer->forward : &layer->evaluation;
        LayerShape shape = layer_shape(session, l, training);
        int64_t values = (int64_t)shape.rows * shape.place.units;
        int lanes = 1 << least(ceil_log2(ceil_div(shape.layer.window, 4)), 5);
        bool multiplied =
            shape.layer.window
                ? launch(session, window_forward<real, Operand>, spread(session, values * lanes),
                         shape, lanes, parameters, inputs, layer->values)
                : run_product(session, product, inputs, operands(session, shape.place.weights),
                              layer->values);

        if (!multiplied ||
            (takes_tokens(session, l) && !add_tokens<real, Operand>(session, shape, layer->values)))
            return false;
        if (l < last_layer(session) && !product->applies_relu &&
            !launch(session, activate<real, Operand>,
                    spread(session, values / Vector<Operand>::SIZE), shape, staged.batch,
                    parameters, layer->values, training ? layer->slopes : NULL))
            return false;
        inputs = layer->values;
    }
    return true;
}

template <typename real, typename Operand>
static bool forward_to_loss(BpnSession *session, Staged<real, Operand> staged, bool training)
{
    General *general = session->general;
    int l = last_layer(session);
    LayerShape shape = layer_shape(session, l, training);
    int lanes = 1 << least(ceil_log2(shape.layer.units), 5);

    return forward(session, staged, training) &&
           launch(session, measure_loss<real, Operand>,
                  spread(session, (int64_t)shape.rows * lanes), shape, lanes,
                  describe_output(session->plan), staged, session->parameters.weights,
                  general->layers[l].values, training ? general->deltas[l % 2] : NULL,
                  training ? session->training_losses : session->validation_losses);
}

template <typename real>
static ColumnSums<real> column_sums(const BpnSession *session, int64_t offset, int width,
                                    bool accumulate)
{
    const General *general = session->general;

    return {(real *)general->gradients + offset, (real *)general->chunk_sums, general->chunks_done,
            width, accumulate};
}

/* Completes a layer's deltas, and makes its biases' gradient. */
template <typename real, typename Operand>
static bool apply_slopes(BpnSession *session, const Batch<real> *batches, int l, bool accumulate)
{
    General *general = session->general;
    GeneralLayer *layer = &general->layers[l];
    LayerShape shape = layer_shape(session, l, true);
    bool signs = is_relu(session, l);
    Slopes<Operand> slopes = {(const Operand *)(signs ? layer->values : layer->slopes), signs};
    ColumnSums<real> sums =
        column_sums<real>(session, shape.place.biases, shape.place.units, accumulate);

    if constexpr (sizeof(Operand) == sizeof(bf16))
        if (is_passed_back(session, l + 1))
            return launch(session, finish_deltas<real, Operand, true>,
                          strips(session, shape.place.units, LayerAbove::STRIP), shape, batches,
                          general->deltas[l % 2], slopes, sums,
                          LayerAbove{layer_shape(session, l + 1, true), general->rounded,
                                     (const bf16 *)general->deltas[(l + 1) % 2]});
    return launch(session, finish_deltas<real, Operand, false>,
                  strips(session, shape.place.units, DELTA_STRIP<Operand>), shape, batches,
                  general->deltas[l % 2], slopes, sums, LayerAbove{});
}

/* From a layer's deltas, which still lack their slopes, to its gradients and its inputs' deltas. */
template <typename real, typename Operand>
static bool backward(BpnSession *session, Staged<real, Operand> staged, int l, bool accumulate)
{
    General *general = session->general;
    GeneralLayer *layer = &general->layers[l];
    LayerShape shape = layer_shape(session, l, true);
    const void *inputs = l > 0 ? layer[-1].values : staged.inputs;
    void *deltas = general->deltas[l % 2];
    void *input_deltas = l > 0 ? general->deltas[(l - 1) % 2] : NULL;

    if (!apply_slopes<real, Operand>(session, staged.batch, l, accumulate))
        return false;
    if (takes_tokens(session, l) &&
        !launch(session, keep_token_deltas<real, Operand>,
                spread(session, (int64_t)shape.rows * session->bags.units), shape, session->bags,
                staged.batch, deltas))
        return false;
    if (shape.layer.window)
        return launch(
            session, window_backward<real, Operand>, strips(session, shape.place.inputs, WARP),
            shape, session->parameters.weights, inputs, deltas, input_deltas,
            column_sums<real>(session, shape.place.weights, shape.layer.inputs, accumulate));
    return run_product(session, &layer->gradient, deltas, inputs,
                       (real *)general->gradients + shape.place.weights, accumulate) &&
           (l == 0 || is_passed_back(session, l) ||
            run_product(session, &layer->backward, deltas, operands(session, shape.place.weights),
                        input_deltas));
}

template <typename real, typename Operand>
static bool update(BpnSession *session, Staged<real, Operand> staged)
{
    const Parameters *parameters = &session->parameters;
    Update<real> update = {};

    update.batches = staged.batch;
    update.gradients = (const real *)session->general->gradients;
    update.weights = (real *)parameters->weights;
    update.first_moments = (real *)parameters->first_moments;
    update.second_moments = (real *)parameters->second_moments;
    update.rounded = session->general->rounded;
    update.losses = session->training_losses;
    update.size = parameters->size;
    update.loss_pitch = session->stage.training_rows;
    update.optimizer = session->plan->optimizer;
    for (int l = 0; l <= last_layer(session); l++) {
        update.halved[l] = halves_gradient(session, l) ? parameters->layers[l].weights : -1;
        update.biases[l] = parameters->layers[l].biases;
        update.ends[l] =
            l < last_layer(session) ? parameters->layers[l + 1].weights : parameters->size;
    }
    return launch(session, update_parameters<real, Operand>,
                  spread(session, parameters->size / Vector<real>::SIZE), update);
}

static bool train(BpnSession *session, int batches, Part part)
{
    return with_types(session, [&](auto real, auto operand) {
        for (int batch = 0; batch < batches; batch++) {
            auto staged = staged_batch<decltype(real), decltype(operand)>(session, batch);

            if (!sum_tokens(session, batch, session->stage.training_rows, true) ||
                !forward_to_loss(session, staged, true))
                return false;
            for (int l = last_layer(session); l >= 0; l--)
                if (!backward(session, staged, l, !part.first))
                    return false;
            if (part.last && !(update(session, staged) && update_tokens(session, batch)))
                return false;
        }
        return true;
    });
}

/* Always multiplies a full stage: cuBLAS's order of summing changes with the number of rows. */
bool general_validate(BpnSession *session, int)
{
    return plan_evaluation(session) && with_types(session, [&](auto real, auto operand) {
               return forward_to_loss(
                   session, staged_batch<decltype(real), decltype(operand)>(session, 0), false);
           });
}

const Path general_path = {
    .name = "general",
    .arrangement = IN_ROWS,
    .least_precision = BPN_BF16,
    .replayed = true,
    .lay_out = lay_out,
    .prepare = prepare,
    .round_weights = round_weights,
    .train = train,
    .validate = general_validate,
};
