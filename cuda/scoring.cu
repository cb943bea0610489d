/*
 * engine/scoring.h on the GPU. A session uploads the weights as they are and makes its tables
 * there. Then each call takes its rows through all members, with a launch for each layer.
 */
#include "engine/scoring.h"

#include <stdlib.h>

#include "device.cuh"
#include "scoring.cuh"
#include "scoring_kernels.cuh"

/* The most in a call: rows, bytes of the arrays that grow with them, and multiply-adds. */
constexpr int64_t CALL_ROWS = 65536;
constexpr int64_t CALL_BYTES = 128 << 20;
constexpr int64_t CALL_WORK = 100000000000;
constexpr int64_t ALIGNMENT = 256;
constexpr int ITEM_THREADS = 128;

struct BpnScoringSession {
    const BpnScoringPlan *plan;
    BpnError *error;
    GpuHandles *handles;
    int32_t members; /* that take part */
    int32_t term_count;

    /* One allocation holds all the arrays. Those without a type are of `real`. */
    char *memory;
    void *parameters;
    void *tables;
    BpnInput *inputs;
    BpnTermSlot *term_slots;
    float *knots;
    void *slots;
    int32_t *term_rows;
    void *term_values;
    void *values[2];
    void *results;
    TokenRows bags;
};

static int64_t real_bytes(const BpnScoringPlan *plan)
{
    return (int64_t)bpn_real_size(plan->predictor.fp64);
}

static int64_t table_offset(const BpnScoringPlan *plan, int layer)
{
    return bpn_table_offset(&plan->predictor.network, layer,
                            (int)(BPN_GROUP_BYTES / real_bytes(plan)));
}

/* Gives each array its place in session->memory, and returns the bytes of all. */
static int64_t place_arrays(BpnScoringSession *session, int64_t row_capacity)
{
    const BpnScoringPlan *plan = session->plan;
    const BpnEncoder *encoder = &plan->predictor.encoder;
    const BpnNetwork *network = &plan->predictor.network;
    int64_t size = real_bytes(plan);
    int64_t rows = bpn_padded(row_capacity, 4);
    int64_t width = bpn_layer_width(&plan->predictor, plan->layer);
    int64_t widest = BPN_MAX(bpn_widest_layer(network), width);
    int64_t total = 0;
    auto place = [&](auto *&array, int64_t bytes) {
        if (session->memory)
            array = (decltype(+array))(session->memory + total);
        total += bpn_padded(bytes, ALIGNMENT);
    };

    place(session->parameters, session->members * bpn_member_bytes(&plan->predictor));
    place(session->tables, session->members * table_offset(plan, network->layer_count) * size);
    place(session->inputs, encoder->input_count * sizeof(BpnInput));
    place(session->term_slots, encoder->slot_count * sizeof(BpnTermSlot));
    place(session->knots, encoder->input_count * sizeof(float));
    place(session->slots, rows * encoder->slot_count * size);
    place(session->term_rows, rows * session->term_count * sizeof(int32_t));
    place(session->term_values, rows * session->term_count * size);
    for (void *&values : session->values)
        place(values, rows * widest * session->members * size);
    place(session->results, rows * width * size);
    session->bags.capacity = row_capacity * encoder->bags.most_row_tokens;
    place(session->bags.starts, encoder->bags.count > 0 ? (row_capacity + 1) * sizeof(int64_t) : 0);
    place(session->bags.tokens, session->bags.capacity * sizeof(BpnToken));
    return total;
}

static BpnScoringSession shape_session(const BpnScoringPlan *plan)
{
    BpnScoringSession session = {};

    session.plan = plan;
    session.members = plan->layer == BPN_MEAN_OUTPUT ? plan->predictor.member_count : 1;
    session.term_count = bpn_count_terms(&plan->predictor.encoder);
    return session;
}

static int64_t most_rows(const BpnScoringPlan *plan)
{
    BpnScoringSession session = shape_session(plan);
    int64_t fixed_bytes = place_arrays(&session, 0);
    int64_t row_work = session.members * bpn_parameter_count(&plan->predictor.network);
    int64_t rows = CALL_ROWS;

    while (rows > 1 &&
           (place_arrays(&session, rows) - fixed_bytes > CALL_BYTES || rows * row_work > CALL_WORK))
        rows /= 2;
    return rows;
}

static int64_t memory_needed(const BpnScoringPlan *plan)
{
    BpnScoringSession session = shape_session(plan);

    return place_arrays(&session, plan->row_capacity);
}

template <typename... Formal, typename... Actual>
static bool launch(BpnScoringSession *session, void (*kernel)(Formal...), dim3 grid, int threads,
                   Actual... arguments)
{
    cudaLaunchConfig_t config = {};

    config.gridDim = grid;
    config.blockDim = threads;
    config.stream = session->handles->stream;
    return cuda_ok(cudaLaunchKernelEx(&config, kernel, (Formal)arguments...), session->error);
}

template <typename Kernel, typename... Actual>
static bool launch_items(BpnScoringSession *session, Kernel kernel, int64_t items, int members,
                         Actual... arguments)
{
    return launch(session, kernel, dim3((unsigned)bpn_divide_up(items, ITEM_THREADS), members),
                  ITEM_THREADS, arguments...);
}

static bool send(BpnScoringSession *session, void *to, const void *from, int64_t bytes)
{
    return upload(session->handles, to, from, bytes, session->error);
}

static bool send_encoder(BpnScoringSession *session)
{
    const BpnEncoder *encoder = &session->plan->predictor.encoder;
    BpnTermSlot *slots = (BpnTermSlot *)calloc(encoder->slot_count, sizeof *slots);
    float *knots = (float *)calloc(encoder->input_count, sizeof *knots);
    bool ok = (slots && knots) || bpn_out_of_memory(session->error);

    if (ok)
        bpn_describe_terms(encoder, slots, knots);
    ok = ok && send(session, session->term_slots, slots, encoder->slot_count * sizeof *slots) &&
         send(session, session->knots, knots, encoder->input_count * sizeof *knots) &&
         send(session, session->inputs, encoder->inputs, encoder->input_count * sizeof(BpnInput));
    free(slots);
    free(knots);
    return ok;
}

template <typename real> static bool make_tables(BpnScoringSession *session)
{
    const BpnScoringPlan *plan = session->plan;
    const BpnNetwork *network = &plan->predictor.network;
    int64_t parameter_step = bpn_member_bytes(&plan->predictor) / sizeof(real);
    int64_t table_step = table_offset(plan, network->layer_count);
    bool ok =
        send(session, session->parameters, plan->predictor.parameters,
             session->members * parameter_step * sizeof(real)) &&
        cuda_ok(cudaMemsetAsync(session->tables, 0, session->members * table_step * sizeof(real),
                                session->handles->stream),
                session->error);

    for (int l = 0; ok && l < network->layer_count; l++) {
        const BpnLayer *layer = &network->layers[l];

        ok =
            layer->window ||
            launch_items(session, fill_tables<real>, layer->units, session->members, *layer,
                         l == 0 ? session->inputs : nullptr,
                         (real *)session->parameters + bpn_layer_offset(network, l), parameter_step,
                         (real *)session->tables + table_offset(plan, l), table_step);
    }
    return ok;
}

static bool start(BpnScoringSession *session)
{
    Gpu gpu;

    if (!inspect_gpu(session->plan->gpu, &gpu, session->error))
        return false;
    session->handles = take_handles(session->plan->gpu, session->error);

    void *memory;

    if (!session->handles ||
        !cuda_ok(cudaMallocAsync(&memory, memory_needed(session->plan), session->handles->stream),
                 session->error))
        return false;
    session->memory = (char *)memory;
    place_arrays(session, session->plan->row_capacity);
    return send_encoder(session) &&
           (session->plan->predictor.fp64 ? make_tables<double> : make_tables<float>)(session);
}

/* Failures here have no one to go to. A lost context shows again in the next session. */
static void close_session(BpnScoringSession *session)
{
    GpuHandles *handles = session->handles;
    BpnError ignored;

    if (session->memory)
        (void)cudaFreeAsync(session->memory, handles->stream);
    /* Polling spares a core, but only a synchronisation makes the pool give memory back. */
    if (handles && drain(handles, &ignored))
        (void)cudaStreamSynchronize(handles->stream);
    if (handles)
        return_handles(handles);
    free(session);
}

static BpnScoringSession *open_session(const BpnScoringPlan *plan, BpnError *error)
{
    BpnScoringSession *session = (BpnScoringSession *)malloc(sizeof *session);

    if (!session) {
        bpn_out_of_memory(error);
        return NULL;
    }
    *session = shape_session(plan);
    session->error = error;
    if (start(session))
        return session;
    close_session(session);
    return NULL;
}

template <typename real>
static bool sum_layer(BpnScoringSession *session, int l, LayerPass<real> pass, Terms<real> terms)
{
    const BpnPredictor *predictor = &session->plan->predictor;
    auto tiles = [&](int units) {
        return dim3((unsigned)bpn_divide_up(pass.layer.units, units),
                    (unsigned)bpn_divide_up(pass.rows, TILE_ROWS), session->members);
    };

    if (pass.layer.window) {
        pass.weights = (real *)session->parameters + bpn_layer_offset(&predictor->network, l);
        pass.weight_step = bpn_member_bytes(predictor) / sizeof(real);
        return launch_items(session, sum_windows<real>, (int64_t)pass.layer.units * pass.rows,
                            session->members, pass);
    }
    return l == 0
               ? launch(session, sum_lookups<real>, tiles(LOOKUP_UNITS), TILE_THREADS, pass, terms)
               : launch(session, sum_products<real>, tiles(PRODUCT_UNITS), TILE_THREADS, pass);
}

template <typename real>
static bool sum_layer_with_tokens(BpnScoringSession *session, LayerPass<real> pass,
                                  Terms<real> terms, int32_t count)
{
    const BpnPredictor *predictor = &session->plan->predictor;
    LayerPass<real> as_far_as_z = pass;

    as_far_as_z.layer.activation = BPN_LINEAR;
    return sum_layer(session, 0, as_far_as_z, terms) &&
           upload_token_rows(session->handles, &session->bags, 0, count, *session->plan->bags,
                             session->error) &&
           launch_items(session, add_tokens<real>, (int64_t)pass.layer.units * count,
                        session->members, pass, session->bags, count,
                        bpn_token_table(predictor, session->parameters),
                        bpn_member_bytes(predictor));
}

/* The encoded input is in values[0], and layer l writes values[(l + 1) % 2]. */
template <typename real>
static bool run_layer(BpnScoringSession *session, int l, Rows<real> rows, Terms<real> terms)
{
    const BpnNetwork *network = &session->plan->predictor.network;
    BpnLayer layer = network->layers[l];
    LayerPass<real> pass = {layer,
                            rows.padded,
                            (real *)session->tables + table_offset(session->plan, l),
                            table_offset(session->plan, network->layer_count),
                            (real *)session->values[l % 2],
                            l == 0 ? 0 : (int64_t)layer.inputs * rows.padded,
                            (real *)session->values[(l + 1) % 2]};

    return (l == 0 && session->plan->predictor.token_units > 0
                ? sum_layer_with_tokens(session, pass, terms, rows.count)
                : sum_layer(session, l, pass, terms)) &&
           (layer.activation != BPN_SOFTMAX ||
            launch_items(session, take_softmax<real>, rows.padded, session->members, pass));
}

template <typename real> static bool run_rows(BpnScoringSession *session, int32_t count)
{
    const BpnScoringPlan *plan = session->plan;
    const BpnEncoder *encoder = &plan->predictor.encoder;
    const BpnNetwork *network = &plan->predictor.network;
    bool mean = plan->layer == BPN_MEAN_OUTPUT;
    int layers = mean ? network->layer_count : plan->layer;
    int64_t width = bpn_layer_width(&plan->predictor, plan->layer);
    Rows<real> rows = {(real *)session->slots, encoder->slot_count, count,
                       (int32_t)bpn_padded(count, 4)};
    Terms<real> terms = {session->term_count, session->term_rows, (real *)session->term_values};
    bool ok =
        layers == 0 || network->layers[0].window
            ? launch_items(session, expand_inputs<real>,
                           (int64_t)encoder->input_count * rows.padded, 1, rows, session->inputs,
                           encoder->input_count, session->values[0])
            : launch_items(session, encode_terms<real>, (int64_t)encoder->slot_count * rows.padded,
                           1, rows, session->term_slots, session->knots, terms);

    for (int l = 0; ok && l < layers; l++)
        ok = run_layer(session, l, rows, terms);
    return ok && launch_items(session, gather_results<real>, count * width, 1, rows,
                              session->values[layers % 2], width, mean ? session->members : 0,
                              session->results);
}

static bool score(BpnScoringSession *session, const void *slots, int64_t count, void *results)
{
    const BpnScoringPlan *plan = session->plan;
    int64_t slot_bytes = plan->predictor.encoder.slot_count * real_bytes(plan);
    int64_t result_bytes = bpn_layer_width(&plan->predictor, plan->layer) * real_bytes(plan);

    return send(session, session->slots, slots, count * slot_bytes) &&
           (plan->predictor.fp64 ? run_rows<double> : run_rows<float>)(session, (int32_t)count) &&
           download(session->handles, results, session->results, count * result_bytes,
                    session->error);
}

/* Asking for a kernel's attributes is CUDA's way to load it without a launch. */
template <typename... Kernels> static bool load(BpnError *error, Kernels... kernels)
{
    cudaFuncAttributes attributes;

    return (cuda_ok(cudaFuncGetAttributes(&attributes, kernels), error) && ...);
}

bool load_scoring_kernels(BpnError *error)
{
    return load(error, fill_tables<float>, encode_terms<float>, sum_lookups<float>,
                sum_products<float>, take_softmax<float>, gather_results<float>);
}

extern "C" const BpnScoring bpn_cuda_scoring = {
    .most_rows = most_rows,
    .memory_needed = memory_needed,
    .open = open_session,
    .close = close_session,
    .score = score,
};
