/*
 * The host's side of the fused path (fused.cuh): decides whether it suits a job, divides the work
 * for this network and card, and launches the two kernels.
 */
#include "fused.cuh"

#include <stdlib.h>

#include "bags.cuh"
#include "parameters.cuh"

/* These keep offsets within the 16 and 32 bits that a TileOp has for them. */
static const int64_t MAX_WEIGHTS = 1 << 22;
static const int MAX_WIDTH = 4096;
/* With a larger batch and more multiply-adds than these, latency matters less and cuBLAS wins. */
static const int64_t SMALL_BATCH = 256;
static const double SMALL_PASS = 2e9;
/* It wins with more rows than these too, unless the narrow kernels can take them. */
static const int64_t MAX_ROWS = 16384;
static const int64_t MAX_VALIDATION_ROWS = 8192;
static const int64_t VALIDATION_BYTES = 16 << 20;
static const int MAX_CLUSTER_BITS = 3;
static const int64_t LEAST_SPLIT_WEIGHTS = 16384;
/* Rows are staged in multiples of the largest group. */
static const int ROW_GRANULE = 2 * TILE;

static int tiles(int64_t values)
{
    return (int)ceil_div(values, TILE);
}

static int training_rows(const BpnPlan *plan)
{
    return (int)round_up(least(plan->batch_size, MAX_ROWS), ROW_GRANULE);
}

/* Places the rounded weights and the saved tiles, and cuts the update into blocks. */
static void place_layers(UpdatePass *update, const BpnNetwork *network)
{
    Parameters parameters;

    arrange_parameters(&parameters, network, IN_TILES);
    update->layer_count = network->layer_count;
    update->parameter_stride = (uint32_t)parameters.size;
    for (int l = 0; l < network->layer_count; l++) {
        TiledLayer *layer = &update->layers[l];
        int units = layer->unit_tiles = tiles(network->layers[l].units);
        int inputs = layer->input_tiles = tiles(network->layers[l].inputs);

        layer->weights = (int32_t)parameters.layers[l].weights;
        layer->biases = (int32_t)parameters.layers[l].biases;
        layer->forward = take(&update->rounded_stride, units * inputs);
        layer->backward = l > 0 ? take(&update->rounded_stride, units * inputs) : -1;
        layer->saved_inputs = l > 0 ? take(&update->saved_stride, inputs * update->row_tiles) : -1;
        layer->saved_deltas = take(&update->saved_stride, units * update->row_tiles);
        layer->first_block = update->blocks;
        update->blocks +=
            ceil_div(units, update->patch_size) * ceil_div(inputs, 2 * update->patch_size);
    }
}

/* Larger patches read less, smaller ones spread over more of the card. */
static void shape_update(UpdatePass *update, const BpnPlan *plan, const Gpu *gpu)
{
    int64_t all_tiles = plan->member_count * bpn_parameter_count(&plan->network) / TILE_VALUES;

    update->optimizer = plan->optimizer;
    update->row_tiles = training_rows(plan) / TILE;
    update->patch_size = all_tiles > 8 * gpu->multiprocessors ? 2 : 1;
    place_layers(update, &plan->network);
}

/*
 * A step is as slow as one block's stream of weights from L2. So while there are multiprocessors
 * to spare, a cluster of them shares each group of rows, and divides every layer's units.
 */
static int choose_cluster_bits(const BpnPlan *plan, const Gpu *gpu, int row_tiles)
{
    const BpnNetwork *network = &plan->network;
    int64_t groups = plan->member_count * (training_rows(plan) / TILE / row_tiles);
    int narrowest = network->layer_count > 1 ? MAX_WIDTH : 1;
    int bits = 0;

    for (int l = 0; l < network->layer_count - 1; l++)
        narrowest = (int)least(narrowest, tiles(network->layers[l].units));
    /* Clusters above two blocks leave some multiprocessors unreachable. */
    while (gpu->clusters && bits < MAX_CLUSTER_BITS && 2 << bits <= narrowest &&
           groups * (2 << bits) <=
               (bits == 0 ? gpu->multiprocessors : gpu->multiprocessors * 3 / 4) &&
           bpn_parameter_count(network) >> bits > LEAST_SPLIT_WEIGHTS)
        bits++;
    return bits;
}

/* Fills in all but the pointers. Fails if the network does not fit in shared memory. */
static bool shape(Fused *fused, const BpnPlan *plan, const Gpu *gpu)
{
    int64_t small_groups = plan->member_count * (training_rows(plan) / TILE);

    shape_update(&fused->update, plan, gpu);
    shape_narrow_kernel(fused, plan, gpu);
    /* Groups of two tiles halve the weights read, which counts once the card is full. */
    for (fused->row_tiles = small_groups > gpu->multiprocessors ? 2 : 1; fused->row_tiles > 0;
         fused->row_tiles--) {
        fused->training.cluster_bits = choose_cluster_bits(plan, gpu, fused->row_tiles);
        list_ops(fused, plan, NULL);
        if (fused->shared_bytes <= dynamic_shared_limit(gpu))
            return true;
    }
    return false;
}

bool fused_suits(const BpnPlan *plan, const Gpu *gpu)
{
    const BpnNetwork *network = &plan->network;
    Fused trial = {};

    if (plan->precision != BPN_BF16 || gpu->multiprocessors == 0 ||
        network->layer_count > MAX_FUSED_LAYERS || bpn_parameter_count(network) > MAX_WEIGHTS)
        return false;
    /* Tokens join a hidden layer's operations only. */
    if (plan->bags.tokens > 0 && network->layer_count == 1)
        return false;
    for (int l = 0; l < network->layer_count; l++) {
        const BpnLayer *layer = &network->layers[l];

        if (layer->window || layer->inputs > MAX_WIDTH || layer->units > MAX_WIDTH)
            return false;
    }
    return shape(&trial, plan, gpu) &&
           (trial.narrow.blocks > 0 || plan->batch_size <= SMALL_BATCH ||
            (plan->batch_size <= MAX_ROWS &&
             (double)plan->batch_size * plan->member_count * bpn_parameter_count(network) <=
                 SMALL_PASS));
}

static size_t op_bytes(const RowPass *pass)
{
    return (ROW_WARPS * pass->ops_per_warp << pass->cluster_bits) * sizeof(TileOp);
}

static bool lay_out(BpnSession *session)
{
    const BpnPlan *plan = session->plan;
    Fused *fused = session->fused = (Fused *)calloc(1, sizeof(Fused));
    Stage *stage = &session->stage;
    int64_t members = plan->member_count;
    int64_t row_bytes = members * session->parameters.layers[0].inputs * sizeof(bf16);

    if (!fused)
        return bpn_out_of_memory(session->error);
    shape(fused, plan, &session->gpu);

    NarrowPass *narrow = &fused->narrow;

    stage->training_rows = narrow->blocks > 0 ? narrow->max_rows : training_rows(plan);
    stage->transposes = narrow->blocks == 0;
    stage->evaluation_rows = (int32_t)round_up(
        least(least(plan->row_capacity, MAX_VALIDATION_ROWS), VALIDATION_BYTES / row_bytes),
        ROW_GRANULE);
    stage->capacity = stage_capacity(session, MAX_REPLAYED_STEPS);

    UpdatePass *update = &fused->update;

    reserve(session, &update->rounded, members * update->rounded_stride * TILE_BYTES, true);
    reserve(session, &fused->training.ops, op_bytes(&fused->training));
    if (narrow->blocks > 0) {
        reserve(session, &narrow->gradients,
                members * narrow->blocks * update->parameter_stride * sizeof(float));
        return true;
    }
    reserve(session, &fused->training.saved, members * update->saved_stride * TILE_BYTES);
    return true;
}

static bool upload_ops(BpnSession *session)
{
    const RowPass *pass = &session->fused->training;
    TileOp *ops = (TileOp *)calloc(1, op_bytes(pass));

    if (!ops)
        return bpn_out_of_memory(session->error);
    list_ops(session->fused, session->plan, ops);
    bool ok = upload(session->handles, (void *)pass->ops, ops, op_bytes(pass), session->error);

    free(ops);
    return ok;
}

static bool prepare(BpnSession *session)
{
    Fused *fused = session->fused;
    UpdatePass *update = &fused->update;
    RowPass *training = &fused->training;
    RowPass *validation = &fused->validation;

    update->weights = (float *)session->parameters.weights;
    update->moments = (float *)session->parameters.first_moments;
    update->saved = training->saved;

    training->parameters = update->weights;
    training->rounded = update->rounded;
    training->parameter_stride = update->parameter_stride;
    training->rounded_stride = update->rounded_stride;
    training->saved_stride = update->saved_stride;
    training->losses = session->training_losses;
    training->max_rows = session->stage.training_rows;
    training->training = true;
    training->token_pitch = session->bags.pitch;
    training->batch_size = session->bags.batch_size;
    training->token_sums = (const float *)session->bags.sums;
    training->token_deltas = (float *)session->bags.deltas;

    *validation = *training;
    validation->losses = session->validation_losses;
    validation->max_rows = session->stage.evaluation_rows;
    validation->training = false;
    fused->narrow.losses = session->training_losses;
    return upload_ops(session) && prepare_row_kernel(session) &&
           (fused->narrow.blocks > 0 ? prepare_narrow_kernel : prepare_update_kernel)(session);
}

static bool train_narrow(BpnSession *session, int batches, Part part)
{
    for (int batch = 0; batch < batches; batch++)
        if (!launch_narrow_kernel(session, batch, part) ||
            (part.last && !launch_narrow_update(session, batch)))
            return false;
    return true;
}

static bool train(BpnSession *session, int batches, Part part)
{
    const RowPass *pass = &session->fused->training;

    if (session->fused->narrow.blocks > 0)
        return train_narrow(session, batches, part);
    /*
     * Kernels read the stage before they wait, so the first must not overtake the gather. With
     * bags, no row kernel directly follows an update.
     */
    for (int batch = 0; batch < batches; batch++)
        if (!sum_tokens(session, batch, pass->max_rows, true) ||
            !launch_row_kernel(session, pass, batch, pass->max_rows,
                               batch > 0 && pass->token_pitch == 0) ||
            !launch_update_kernel(session, batch) || !update_tokens(session, batch))
            return false;
    return true;
}

static bool validate(BpnSession *session, int rows)
{
    return launch_row_kernel(session, &session->fused->validation, 0, rows, false);
}

const Path fused_path = {
    .name = "fused",
    .arrangement = IN_TILES,
    .least_precision = BPN_BF16,
    .replayed = true,
    .lay_out = lay_out,
    .prepare = prepare,
    .round_weights = round_tiles,
    .train = train,
    .validate = validate,
};
