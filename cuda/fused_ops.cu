/*
 * Lays out the row kernel's shared memory, and lists each warp's operations.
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

struct OpLayout {
    const BpnNetwork *network;
    const TiledLayer *layers;
    RowPass *pass;
    int row_tiles;
    int buffers[2];
    int slopes[MAX_FUSED_LAYERS];
    int first_warps[MAX_FUSED_LAYERS];
};

/* Of a layer's tiles, the most that one block makes. */
static int share_of(const OpLayout *layout, int l)
{
    int tiles = layout->layers[l].unit_tiles;

    return l == layout->pass->output_layer ? tiles
                                           : (int)ceil_div(tiles, 1 << layout->pass->cluster_bits);
}

static int layer_of(const OpLayout *layout, int phase)
{
    return (int)least(phase, 2 * layout->pass->output_layer - phase);
}

/* The operation that makes a tile in a phase, as number `place` in its block's share. */
static TileOp make_op(const OpLayout *layout, int phase, int tile, int place)
{
    int last = layout->pass->output_layer;
    int l = layer_of(layout, phase);
    const TiledLayer *layer = &layout->layers[l];
    TileOp op = {};

    op.kind = phase < last ? HIDDEN : phase == last ? OUTPUT : BACKWARD;
    op.layer = (uint8_t)l;
    /* The loss applies the output's activation, and the kernel takes any ReLU for a hidden one. */
    op.activation =
        (uint8_t)(op.kind == OUTPUT ? BPN_LINEAR : layout->network->layers[l].activation);
    op.units = (uint16_t)layout->network->layers[l].units;
    op.first_unit = (uint16_t)(tile * TILE);
    op.biases = layer->biases + op.first_unit;
    op.slopes = (uint16_t)(layout->slopes[l] + place * layout->row_tiles);
    if (op.kind == BACKWARD) {
        op.depth = (uint16_t)layer[1].unit_tiles;
        op.weights = layer[1].backward;
        op.saved = layer->saved_deltas;
        op.from = (uint16_t)(l + 1 == last ? layout->pass->output_deltas
                                           : layout->buffers[(phase - 1) % 2]);
        op.to = (uint16_t)layout->buffers[phase % 2];
        op.awaited = (int8_t)phase;
        op.filled = (int8_t)(l > 0 ? phase + 1 : -1);
    } else {
        op.depth = (uint16_t)layer->input_tiles;
        op.weights = layer->forward;
        op.saved = op.kind == HIDDEN ? layer[1].saved_inputs : 0;
        op.from = (uint16_t)layout->buffers[phase % 2];
        op.to = (uint16_t)layout->buffers[(phase + 1) % 2];
        op.awaited = (int8_t)(phase - 1);
        op.filled = (int8_t)phase;
    }
    op.weights += tile * op.depth;
    op.saved += tile * (layout->pass->max_rows / TILE);
    op.to += tile * layout->row_tiles;
    return op;
}

/* Returns the length of a warp's list, and fills it unless it is null. */
static int list_warp_ops(const OpLayout *layout, int rank, int warp, TileOp *list)
{
    const RowPass *pass = layout->pass;
    int count = 0;

    for (int phase = 0; phase <= 2 * pass->output_layer; phase++) {
        int l = layer_of(layout, phase);

        for (int place = (warp + ROW_WARPS - layout->first_warps[l]) % ROW_WARPS;
             place < share_of(layout, l); place += ROW_WARPS) {
            int tile = l == pass->output_layer ? place : (place << pass->cluster_bits) + rank;

            if (tile >= layout->layers[l].unit_tiles)
                break;
            if (list)
                list[count] = make_op(layout, phase, tile, place);
            count++;
        }
    }
    return count;
}

void list_ops(Fused *fused, const BpnPlan *plan, TileOp *ops)
{
    RowPass *pass = &fused->training;
    const TiledLayer *layers = fused->update.layers;
    OpLayout layout = {&plan->network, layers, pass, fused->row_tiles, {}, {}, {}};
    int last = pass->output_layer = plan->network.layer_count - 1;
    int rows = fused->row_tiles * TILE;
    int64_t widest = 0;
    uint32_t used = 0;
    uint32_t warps_used = 0;

    pass->output = describe_output(plan);
    pass->max_rows = fused->update.row_tiles * TILE;
    pass->input_tiles = layers[0].input_tiles;
    pass->output_tiles = layers[last].unit_tiles;
    pass->saved_output_deltas = layers[last].saved_deltas;
    pass->logit_pitch = pass->output_tiles * TILE + 8; /* off the banks of the row above */
    for (int l = 0; l < last; l++)
        widest = greatest(widest, layers[l].unit_tiles);
    layout.buffers[0] = take(&used, fused->row_tiles * greatest(widest, pass->input_tiles));
    layout.buffers[1] = take(&used, fused->row_tiles * widest);
    for (int l = 0; l <= last; l++) {
        layout.first_warps[l] = take(&warps_used, share_of(&layout, l)) % ROW_WARPS;
        layout.slopes[l] = l < last ? take(&used, fused->row_tiles * share_of(&layout, l)) : 0;
        pass->senders[l] = pass->senders[2 * last + 1 - l] = (uint16_t)layers[l].unit_tiles;
    }
    pass->first_loss_warp = warps_used % ROW_WARPS;
    pass->senders[last + 1] = (uint16_t)(rows * LOSS_LANES / WARP);

    /* Block 0 has the largest shares. Each list ends with END_OF_LIST. */
    pass->ops_per_warp = 0;
    for (int warp = 0; warp < ROW_WARPS; warp++)
        pass->ops_per_warp =
            (int32_t)greatest(pass->ops_per_warp, list_warp_ops(&layout, 0, warp, NULL) + 1);
    pass->output_deltas = take(&used, fused->row_tiles * pass->output_tiles);
    pass->logits = take_bytes(&used, rows * pass->logit_pitch * sizeof(float));
    pass->tails = take_bytes(&used, rows * pass->output.tail.width * sizeof(float));
    pass->op_lists = take_bytes(&used, ROW_WARPS * pass->ops_per_warp * sizeof(TileOp));
    fused->shared_bytes = used * TILE_BYTES;
    for (int list = 0; ops && list < ROW_WARPS << pass->cluster_bits; list++)
        list_warp_ops(&layout, list / ROW_WARPS, list % ROW_WARPS, ops + list * pass->ops_per_warp);
}
