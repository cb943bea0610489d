/*
 * Lays out the row kernel's shared memory, and deals its work to the warps.
 *
 * The work comes in phases: each layer forward, then back to each hidden layer. Phase p fills
 * mailbox p; the loss comes between, so on the way back it is p + 1. A phase's tiles go to a
 * cluster's blocks in turn, and a block's share to its warps in turn. Each layer starts at the warp
 * where the one before stopped, so that idle warps are already fetching the next layers' weights.
 *
 * Results pass through two buffers in turn, and neither is overwritten early: whoever writes one
 * has received the whole result of the phase that read it last, whose warps sent after they read.
 * The output layer is small, so each block makes all of it, at its own pace and in a third place.
 */
#include "fused.cuh"

struct Dealer {
    const BpnNetwork *network;
    const TiledLayer *layers;
    RowPass *pass;
    int row_tiles;
    int buffers[2];
    int slopes[MAX_FUSED_LAYERS];
    int first_warps[MAX_FUSED_LAYERS];
};

/* Of a layer's tiles, the most that one block makes. */
static int share_of(const Dealer *dealer, int l)
{
    int tiles = dealer->layers[l].unit_tiles;

    return l == dealer->pass->output_layer ? tiles
                                           : (int)ceil_div(tiles, 1 << dealer->pass->cluster_bits);
}

static int layer_of(const Dealer *dealer, int phase)
{
    return (int)least(phase, 2 * dealer->pass->output_layer - phase);
}

/* The task of making a tile in a phase, as number `place` in its block's share. */
static Task make_task(const Dealer *dealer, int phase, int tile, int place)
{
    int last = dealer->pass->output_layer;
    int l = layer_of(dealer, phase);
    const TiledLayer *layer = &dealer->layers[l];
    Task task = {};

    task.kind = phase < last ? HIDDEN : phase == last ? OUTPUT : BACKWARD;
    task.layer = (uint8_t)l;
    task.activation = (uint8_t)dealer->network->layers[l].activation;
    task.units = (uint16_t)dealer->network->layers[l].units;
    task.first_unit = (uint16_t)(tile * TILE);
    task.biases = layer->biases + task.first_unit;
    task.slopes = (uint16_t)(dealer->slopes[l] + place * dealer->row_tiles);
    if (task.kind == BACKWARD) {
        task.depth = (uint16_t)layer[1].unit_tiles;
        task.weights = layer[1].backward;
        task.trace = layer->delta_trace;
        task.from = (uint16_t)(l + 1 == last ? dealer->pass->output_deltas
                                             : dealer->buffers[(phase - 1) % 2]);
        task.to = (uint16_t)dealer->buffers[phase % 2];
        task.awaited = (int8_t)phase;
        task.filled = (int8_t)(l > 0 ? phase + 1 : -1);
    } else {
        task.depth = (uint16_t)layer->input_tiles;
        task.weights = layer->forward;
        task.trace = task.kind == HIDDEN ? layer[1].input_trace : 0;
        task.from = (uint16_t)dealer->buffers[phase % 2];
        task.to = (uint16_t)dealer->buffers[(phase + 1) % 2];
        task.awaited = (int8_t)(phase - 1);
        task.filled = (int8_t)phase;
    }
    task.weights += tile * task.depth;
    task.trace += tile * (dealer->pass->room / TILE);
    task.to += tile * dealer->row_tiles;
    return task;
}

/* Returns the length of a warp's list, and fills it unless it is null. */
static int deal(const Dealer *dealer, int rank, int warp, Task *list)
{
    const RowPass *pass = dealer->pass;
    int count = 0;

    for (int phase = 0; phase <= 2 * pass->output_layer; phase++) {
        int l = layer_of(dealer, phase);

        for (int place = (warp + ROW_WARPS - dealer->first_warps[l]) % ROW_WARPS;
             place < share_of(dealer, l); place += ROW_WARPS) {
            int tile = l == pass->output_layer ? place : (place << pass->cluster_bits) + rank;

            if (tile >= dealer->layers[l].unit_tiles)
                break;
            if (list)
                list[count] = make_task(dealer, phase, tile, place);
            count++;
        }
    }
    return count;
}

static int take_bytes(uint32_t *tiles_used, int64_t bytes)
{
    return take(tiles_used, ceil_div(bytes, TILE_BYTES));
}

void list_tasks(Fused *fused, const BpnPlan *plan, Task *tasks)
{
    RowPass *pass = &fused->training;
    const TiledLayer *layers = fused->update.layers;
    Dealer dealer = {&plan->network, layers, pass, fused->row_tiles, {}, {}, {}};
    int last = pass->output_layer = plan->network.layer_count - 1;
    int rows = fused->row_tiles * TILE;
    int64_t widest = 0;
    uint32_t used = 0;
    uint32_t warps_dealt = 0;

    pass->output = describe_output(plan);
    pass->room = fused->update.row_tiles * TILE;
    pass->input_tiles = layers[0].input_tiles;
    pass->output_tiles = layers[last].unit_tiles;
    pass->output_trace = layers[last].delta_trace;
    pass->logit_pitch = pass->output_tiles * TILE + 8; /* off the banks of the row above */
    for (int l = 0; l < last; l++)
        widest = greatest(widest, layers[l].unit_tiles);
    dealer.buffers[0] = take(&used, fused->row_tiles * greatest(widest, pass->input_tiles));
    dealer.buffers[1] = take(&used, fused->row_tiles * widest);
    for (int l = 0; l <= last; l++) {
        dealer.first_warps[l] = take(&warps_dealt, share_of(&dealer, l)) % ROW_WARPS;
        dealer.slopes[l] = l < last ? take(&used, fused->row_tiles * share_of(&dealer, l)) : 0;
        pass->senders[l] = pass->senders[2 * last + 1 - l] = (uint16_t)layers[l].unit_tiles;
    }
    pass->first_loss_warp = warps_dealt % ROW_WARPS;
    pass->senders[last + 1] = (uint16_t)(rows * LOSS_LANES / WARP);

    /* Block 0 has the largest shares. Each list ends with a blank task. */
    pass->tasks_a_warp = 0;
    for (int warp = 0; warp < ROW_WARPS; warp++)
        pass->tasks_a_warp =
            (int32_t)greatest(pass->tasks_a_warp, deal(&dealer, 0, warp, NULL) + 1);
    pass->output_deltas = take(&used, fused->row_tiles * pass->output_tiles);
    pass->logits = take_bytes(&used, rows * pass->logit_pitch * sizeof(float));
    pass->tails = take_bytes(&used, rows * pass->output.tail.width * sizeof(float));
    pass->task_lists = take_bytes(&used, ROW_WARPS * pass->tasks_a_warp * sizeof(Task));
    fused->shared_bytes = used * TILE_BYTES;
    for (int list = 0; tasks && list < ROW_WARPS << pass->cluster_bits; list++)
        deal(&dealer, list / ROW_WARPS, list % ROW_WARPS, tasks + list * pass->tasks_a_warp);
}
