/* Takes a block of rows through each member in turn, a layer at a time, and averages the outputs.
 */
#include "model/infer.h"

#include "model/exact.h"

static real *table_of(const BpnTables *tables, int member, int layer)
{
    const BpnNetwork *network = &tables->predictor->network;

    return (real *)tables->entries +
           member * bpn_table_offset(network, network->layer_count, BPN_GROUP) +
           bpn_table_offset(network, layer, BPN_GROUP);
}

static const real *parameters_of(const BpnPredictor *predictor, int member, int layer)
{
    return (const real *)bpn_member_parameters(predictor, member) +
           bpn_layer_offset(&predictor->network, layer);
}

void BPN_REAL_NAME(bpn_fill_tables)(const BpnTables *tables, int member)
{
    const BpnPredictor *predictor = tables->predictor;

    for (int l = 0; l < predictor->network.layer_count; l++) {
        const BpnLayer *layer = &predictor->network.layers[l];
        const real *parameters = parameters_of(predictor, member, l);
        real *table = table_of(tables, member, l);

        for (int32_t u = 0; u < layer->units && !layer->window; u++)
            bpn_fill_column(layer, l == 0 ? predictor->encoder.inputs : NULL, parameters, u, table);
    }
}

/* Returns the new count. Without a branch, which would often be mispredicted. */
BPN_SHARED int32_t add_term(int32_t *rows, real *values, int32_t count, int32_t row, real value)
{
    rows[count] = row;
    values[count] = value;
    return count + (value != 0);
}

static int32_t encode_row(const BpnTables *tables, const real *slots, int32_t *rows, real *values)
{
    int32_t slot_count = tables->predictor->encoder.slot_count;
    int32_t count = 0;

    for (int32_t s = 0; s < slot_count; s++) {
        BpnTermSlot slot = tables->slots[s];
        int32_t row;
        real before;
        real value = bpn_own_term(&slot, slots[s], &row);

        count = add_term(rows, values, count, row, value);
        if (slot.ramps == 0)
            continue;
        value = bpn_ramp_terms(&slot, tables->knots, slots[s], &row, &before);
        count = add_term(rows, values, count, row - 1, before);
        count = add_term(rows, values, count, row, value);
    }
    return count;
}

static void encode_rows(const BpnTables *tables, const real *slots, int32_t count,
                        const BpnTerms *terms)
{
    for (int64_t r = 0; r < count; r++)
        terms->counts[r] = encode_row(tables, slots + r * tables->predictor->encoder.slot_count,
                                      terms->table_rows + r * terms->stride,
                                      (real *)terms->values + r * terms->stride);
}

static void expand_rows(const BpnEncoder *encoder, const real *slots, const BpnLayerValues *x)
{
    for (int64_t r = 0; r < x->count; r++)
        for (int32_t i = 0; i < encoder->input_count; i++)
            ((real *)x->values)[r * x->stride + i] = bpn_expand(
                encoder->inputs[i], slots[r * encoder->slot_count + encoder->inputs[i].slot]);
}

/* In place: no unit's inputs lie before its own position. */
static void sum_windows(const BpnLayer *layer, const real *parameters, const BpnLayerValues *block)
{
    for (int64_t r = 0; r < block->count; r++) {
        real *values = (real *)block->values + r * block->stride;

        for (int32_t u = 0; u < layer->units; u++)
            values[u] = bpn_window_unit(layer, parameters, u, values, 1);
    }
}

/* The units whose sums stay in registers while a row's tokens go by. */
#define STRIP 32
#define STRIP_WORDS (STRIP / 4)

typedef uint32_t Words __attribute__((vector_size(STRIP)));
typedef int32_t Entries __attribute__((vector_size(STRIP)));
typedef real Sums __attribute__((vector_size(STRIP_WORDS * sizeof(real))));

static real factor_of(BpnTokenTable table, BpnToken token)
{
    return (real)token.value * table.scales[token.number];
}

/* Compilers widen bytes slowly, so this takes them four to a word and shifts each into place. */
BPN_SHARED void add_strip(BpnTokenTable table, const BpnToken *tokens, int32_t count, int32_t first,
                          real *z)
{
    Sums sums[4];

    for (int u = 0; u < STRIP; u++)
        sums[u % 4][u / 4] = z[first + u];
    for (int32_t t = 0; t < count; t++) {
        real factor = factor_of(table, tokens[t]);
        Words words;

        memcpy(&words, table.entries + (int64_t)tokens[t].number * table.units + first, STRIP);
        BPN_UNROLL
        for (int byte = 0; byte < 4; byte++) {
            int above = __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__ ? 3 - byte : byte;

            sums[byte] +=
                factor * __builtin_convertvector((Entries)(words << 8 * above) >> 24, Sums);
        }
    }
    for (int u = 0; u < STRIP; u++)
        z[first + u] = sums[u % 4][u / 4];
}

/* Each unit takes a row's tokens in order, as it does its terms, so no vector width shows. */
BPN_SIMD static void add_tokens(BpnTokenTable table, const BpnTokenRows *bags,
                                const BpnLayerValues *block)
{
    int32_t whole = table.units / STRIP * STRIP;

    for (int64_t r = 0; r < block->count; r++) {
        const BpnToken *tokens = bags->tokens + r * bags->stride;
        int32_t count = bags->counts[r];
        real *z = (real *)block->values + r * block->stride;

        /* The rows lie all over a table that is larger than a core's cache. */
        for (int32_t t = 0; t < count; t++) {
            __builtin_prefetch(table.scales + tokens[t].number, 0, 2);
            for (int32_t u = 0; u < table.units; u += 64)
                __builtin_prefetch(table.entries + (int64_t)tokens[t].number * table.units + u, 0,
                                   2);
        }
        for (int32_t first = 0; first < whole; first += STRIP)
            add_strip(table, tokens, count, first, z);
        for (int32_t t = 0; t < count && whole < table.units; t++) {
            const int8_t *entries = table.entries + (int64_t)tokens[t].number * table.units;

            for (int32_t u = whole; u < table.units; u++)
                z[u] += factor_of(table, tokens[t]) * (real)entries[u];
        }
    }
}

/* Leaves the values of a member's layer number `layers` in the workspace's block. */
static void run_member(const BpnTables *tables, const BpnWorkspace *workspace, const real *slots,
                       int member, int layers)
{
    const BpnPredictor *predictor = tables->predictor;
    const BpnLayerCode *code = &BPN_REAL_NAME(bpn_layer_code)[workspace->simd];
    const BpnLayerValues *block = &workspace->block;
    const real *table = table_of(tables, member, 0);

    if (predictor->network.layers[0].window)
        expand_rows(&predictor->encoder, slots, block);
    for (int l = 0; l < layers; l++) {
        const BpnLayer *layer = &predictor->network.layers[l];

        if (layer->window) {
            sum_windows(layer, parameters_of(predictor, member, l), block);
        } else if (l == 0) {
            code->sum_terms(layer, table, &workspace->encoded, block);
        } else {
            code->list_terms(block, layer->inputs, &workspace->hidden);
            code->sum_terms(layer, table, &workspace->hidden, block);
        }
        if (l == 0 && predictor->token_units > 0)
            add_tokens(bpn_token_table(predictor, bpn_member_parameters(predictor, member)),
                       &workspace->bags, block);
        code->activate(layer, block);
        table += bpn_table_size(layer, BPN_GROUP);
    }
}

/* From the workspace's block to real[count][width]. */
static void copy_block(const BpnLayerValues *block, int64_t width, real *to)
{
    for (int64_t r = 0; r < block->count; r++)
        memcpy(to + r * width, (const real *)block->values + r * block->stride,
               width * sizeof(real));
}

/*
 * The members run forwards and backwards in turn, so that tables which outgrow a core's cache start
 * with those that are still in it. Their outputs are always added in the same order.
 */
static void average_members(const BpnTables *tables, BpnWorkspace *workspace, const real *slots,
                            real *means)
{
    const BpnPredictor *predictor = tables->predictor;
    int members = predictor->member_count;
    int64_t count = (int64_t)workspace->block.count * bpn_output_count(predictor);
    real *outputs = workspace->member_outputs;

    workspace->backwards = !workspace->backwards;
    for (int turn = 0; turn < members; turn++) {
        int m = workspace->backwards ? members - 1 - turn : turn;

        run_member(tables, workspace, slots, m, predictor->network.layer_count);
        copy_block(&workspace->block, bpn_output_count(predictor), outputs + m * count);
    }
    for (int64_t i = 0; i < count; i++) {
        real sum = 0;

        for (int m = 0; m < members; m++)
            sum += outputs[m * count + i];
        means[i] = sum / (real)members;
    }
}

void BPN_REAL_NAME(bpn_infer_rows)(const BpnTables *tables, BpnWorkspace *workspace,
                                   const void *slots, int32_t count, int32_t layer, void *results)
{
    const BpnPredictor *predictor = tables->predictor;
    int64_t width = bpn_layer_width(predictor, layer);
    real *values = results;

    workspace->block.count = count;
    if (layer != 0 && !predictor->network.layers[0].window)
        encode_rows(tables, slots, count, &workspace->encoded);
    if (layer == BPN_MEAN_OUTPUT) {
        average_members(tables, workspace, slots, values);
    } else if (layer == 0) {
        expand_rows(&predictor->encoder, slots, &(BpnLayerValues){count, width, values});
    } else {
        run_member(tables, workspace, slots, 0, layer);
        copy_block(&workspace->block, width, values);
    }
    for (int64_t i = 0; i < count * width; i++)
        values[i] = bpn_one_nan(values[i]);
}
