/* The part of infer.h that is the same for both precisions: its memory, and single rows. */
#include "model/infer.h"

/* Terms are written a vector at a time, so a list needs this many places beyond its last. */
#define SPARE_TERMS 16

static int group_of(const BpnPredictor *predictor)
{
    return BPN_GROUP_BYTES / (int)bpn_real_size(predictor->fp64);
}

static int64_t count_entries(const BpnPredictor *predictor)
{
    const BpnNetwork *network = &predictor->network;

    return predictor->member_count *
           bpn_table_offset(network, network->layer_count, group_of(predictor));
}

int64_t bpn_table_bytes(const BpnPredictor *predictor)
{
    return count_entries(predictor) * (int64_t)bpn_real_size(predictor->fp64) +
           predictor->encoder.slot_count * (int64_t)sizeof(BpnTermSlot) +
           predictor->encoder.input_count * (int64_t)sizeof(float);
}

bool bpn_allocate_tables(BpnTables *tables, const BpnPredictor *predictor, BpnArena *arena)
{
    *tables =
        (BpnTables){predictor, BPN_NEW(arena, BpnTermSlot, predictor->encoder.slot_count),
                    BPN_NEW(arena, float, predictor->encoder.input_count),
                    bpn_allocate(arena, count_entries(predictor), bpn_real_size(predictor->fp64))};
    if (!tables->slots || !tables->knots || !tables->entries)
        return false;
    bpn_describe_terms(&predictor->encoder, tables->slots, tables->knots);
    return true;
}

void bpn_fill_tables(const BpnTables *tables, int member)
{
    (tables->predictor->fp64 ? bpn_fill_tables_fp64 : bpn_fill_tables_fp32)(tables, member);
}

static BpnWorkspace shape_workspace(const BpnPredictor *predictor)
{
    int64_t width = bpn_padded(bpn_widest_layer(&predictor->network), group_of(predictor));

    return (BpnWorkspace){.simd = bpn_widest_simd(),
                          .encoded.stride = bpn_count_terms(&predictor->encoder),
                          .hidden.stride = width + SPARE_TERMS,
                          .block.stride = width};
}

static int64_t count_member_outputs(const BpnPredictor *predictor)
{
    return (int64_t)predictor->member_count * bpn_output_count(predictor);
}

int64_t bpn_workspace_row_bytes(const BpnPredictor *predictor)
{
    BpnWorkspace shape = shape_workspace(predictor);
    int64_t terms = shape.encoded.stride + shape.hidden.stride;

    return (terms + 2) * (int64_t)sizeof(int32_t) +
           (terms + shape.block.stride + count_member_outputs(predictor)) *
               (int64_t)bpn_real_size(predictor->fp64);
}

static bool allocate_terms(BpnTerms *terms, int32_t rows, size_t real_size, BpnArena *arena)
{
    terms->counts = BPN_NEW(arena, int32_t, rows);
    terms->table_rows = BPN_NEW(arena, int32_t, rows * terms->stride);
    terms->values = bpn_allocate(arena, rows * terms->stride, real_size);
    return terms->counts && terms->table_rows && terms->values;
}

bool bpn_allocate_workspace(BpnWorkspace *workspace, const BpnPredictor *predictor, int32_t rows,
                            BpnArena *arena)
{
    size_t real_size = bpn_real_size(predictor->fp64);

    *workspace = shape_workspace(predictor);
    workspace->block.values = bpn_allocate(arena, rows * workspace->block.stride, real_size);
    workspace->member_outputs =
        bpn_allocate(arena, rows * count_member_outputs(predictor), real_size);
    return workspace->block.values && workspace->member_outputs &&
           allocate_terms(&workspace->encoded, rows, real_size, arena) &&
           allocate_terms(&workspace->hidden, rows, real_size, arena);
}

void bpn_infer_rows(const BpnTables *tables, BpnWorkspace *workspace, const void *slots,
                    int32_t count, int32_t layer, void *results)
{
    (tables->predictor->fp64 ? bpn_infer_rows_fp64 : bpn_infer_rows_fp32)(tables, workspace, slots,
                                                                          count, layer, results);
}

bool bpn_start_inference(BpnInference *inference, const BpnPredictor *predictor, BpnArena *arena)
{
    size_t real_size = bpn_real_size(predictor->fp64);
    const BpnBags *bags = &predictor->encoder.bags;
    int32_t widest = BPN_MAX(bpn_widest_layer(&predictor->network), predictor->encoder.input_count);

    *inference =
        (BpnInference){.predictor = predictor,
                       .slots = bpn_allocate(arena, predictor->encoder.slot_count, real_size),
                       .result = bpn_allocate(arena, widest, real_size)};
    if (!inference->slots || !inference->result ||
        !bpn_allocate_tables(&inference->tables, predictor, arena) ||
        !bpn_allocate_workspace(&inference->workspace, predictor, 1, arena))
        return false;
    if (bags->count > 0 &&
        !((inference->bag_scratch = BPN_NEW(arena, uint16_t, bags->token_count)) &&
          bpn_allocate_token_rows(bags, 1, arena, &inference->workspace.bags)))
        return false;
    for (int m = 0; m < predictor->member_count; m++)
        bpn_fill_tables(&inference->tables, m);
    return true;
}

static bool fill_bags(const BpnInference *inference, const double *raw)
{
    const BpnEncoder *encoder = &inference->predictor->encoder;
    const BpnTokenRows *row = &inference->workspace.bags;

    *row->counts = 0;
    for (int32_t b = 0; b < encoder->bags.count; b++)
        if (!bpn_fill_bag(&encoder->bags.each[b], bpn_raw_texts(encoder, raw)[b],
                          inference->bag_scratch, row->tokens, row->counts))
            return false;
    return true;
}

const void *bpn_infer_layer(BpnInference *inference, const double *raw, int32_t layer)
{
    const BpnPredictor *predictor = inference->predictor;

    if (predictor->encoder.bags.count > 0 && !fill_bags(inference, raw))
        return NULL;
    bpn_prepare_slots(&predictor->encoder, raw, predictor->fp64, inference->slots);
    bpn_infer_rows(&inference->tables, &inference->workspace, inference->slots, 1, layer,
                   inference->result);
    return inference->result;
}

bool bpn_infer(BpnInference *inference, const double *raw, double *outputs)
{
    const BpnPredictor *predictor = inference->predictor;
    const void *means = bpn_infer_layer(inference, raw, BPN_MEAN_OUTPUT);

    if (means)
        bpn_finish_outputs(&predictor->head, means, bpn_exposure_of(predictor, raw),
                           predictor->fp64, outputs);
    return means != NULL;
}
