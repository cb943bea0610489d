/*
 * The graph has the stages of a prediction: raw row, slots, inputs, members, answers. The first
 * three are in encoding.c.
 */
#include "onnx/onnx.h"

#include "onnx/encoding.h"

static BpnTensor sum_along(Export *out, BpnTensor x, int axis, bool keep_axis)
{
    return NODE_WITH("ReduceSum", "keepdims", keep_axis, x, integers(out, (double[]){axis}, 1));
}

static BpnTensor gelu(Export *out, BpnTensor z)
{
    /* Runtimes have Erf only for floats. */
    BpnTensor scaled = cast(out, NODE("Mul", z, real_number(out, M_SQRT1_2)), BPN_ONNX_FLOAT);
    BpnTensor erf = cast(out, NODE("Erf", scaled), out->real);

    return NODE("Mul", NODE("Mul", z, real_number(out, 0.5)),
                NODE("Add", erf, real_number(out, 1)));
}

/* Spelled out, since a runtime's own may be an approximation that is far off where it is small. */
static BpnTensor over_one_plus_exp(Export *out, BpnTensor numerator, BpnTensor z)
{
    return NODE("Div", numerator, NODE("Add", real_number(out, 1), NODE("Exp", NODE("Neg", z))));
}

static BpnTensor activate(Export *out, BpnActivation activation, BpnTensor z)
{
    switch (activation) {
    case BPN_RELU:
        return NODE("Relu", z);
    case BPN_SIGMOID:
        return over_one_plus_exp(out, real_number(out, 1), z);
    case BPN_TANH:
        return NODE("Tanh", z);
    case BPN_GELU:
        return gelu(out, z);
    case BPN_SILU:
        return over_one_plus_exp(out, z, z);
    case BPN_SOFTMAX:
        return NODE("Softmax", z);
    case BPN_LINEAR:
        break;
    }
    return z;
}

static BpnTensor run_layer(Export *out, const BpnLayer *layer, const char *parameters, BpnTensor x)
{
    size_t weight_bytes = bpn_weight_count(layer) * bpn_real_size(out->predictor->fp64);
    BpnTensor weights =
        bpn_onnx_matrix(&out->graph, out->real, parameters, layer->units, bpn_fan_in(layer));
    BpnTensor bias =
        bpn_onnx_matrix(&out->graph, out->real, parameters + weight_bytes, 0, layer->units);

    if (!layer->window)
        return NODE_WITH("Gemm", "transB", 1, x, weights, bias);

    BpnTensor shape = integers(out, (double[]){-1, layer->units, layer->window}, 3);

    return NODE("Add", sum_along(out, NODE("Mul", NODE("Reshape", x, shape), weights), 2, false),
                bias);
}

static BpnTensor run_members(Export *out, BpnTensor inputs)
{
    const BpnPredictor *predictor = out->predictor;
    const BpnNetwork *network = &predictor->network;
    BpnTensor sum = inputs;

    for (int32_t m = 0; m < predictor->member_count; m++) {
        BpnTensor x = inputs;

        for (int32_t l = 0; l < network->layer_count; l++) {
            const char *parameters = (const char *)bpn_member_parameters(predictor, m) +
                                     bpn_layer_offset(network, l) * bpn_real_size(predictor->fp64);

            x = activate(out, network->layers[l].activation,
                         run_layer(out, &network->layers[l], parameters, x));
        }
        sum = m == 0 ? x : NODE("Add", sum, x);
    }
    return cast(out, NODE("Div", sum, real_number(out, predictor->member_count)), BPN_ONNX_DOUBLE);
}

/* The number of each row's class, as a column. */
static BpnTensor choose_class(Export *out, BpnTensor scores)
{
    BpnThreshold threshold = out->predictor->head.threshold;

    if (!threshold.set)
        return NODE_WITH("ArgMax", "axis", 1, scores);
    out->places[0] = threshold.positive;

    BpnTensor below =
        NODE("Greater", number(out, threshold.probability), pick_columns(out, scores, 1));

    return cast(
        out,
        NODE("Where", below, number(out, 1 - threshold.positive), number(out, threshold.positive)),
        BPN_ONNX_INT64);
}

static void answer_classes(Export *out, BpnTensor mean)
{
    const BpnPredictor *predictor = out->predictor;
    BpnOnnxGraph *graph = &out->graph;
    int32_t count = predictor->head.outputs;
    BpnTensor scores = mean;

    bpn_onnx_output(graph, mean, "bpn_outputs", BPN_ONNX_DOUBLE, count);
    if (bpn_has_probabilities(&predictor->head)) {
        scores = NODE("Div", mean, numbers(out, predictor->head.class_weights, count));

        BpnTensor sum = sum_along(out, scores, 1, true);

        scores = NODE("Where", NODE("Greater", sum, number(out, 0)), NODE("Div", scores, sum),
                      number(out, 1.0 / count));
        bpn_onnx_output(graph, scores, "bpn_probabilities", BPN_ONNX_DOUBLE, count);
    }

    BpnTensor best = NODE("Squeeze", choose_class(out, scores), integers(out, (double[]){1}, 1));
    BpnTensor classes = bpn_onnx_strings(graph, graph->model->targets->labels, count);

    bpn_onnx_output(graph, NODE("Gather", classes, best), "bpn_classify", BPN_ONNX_STRING, 0);
}

static BpnTensor column_at(Export *out, BpnTensor x, int32_t place)
{
    out->places[0] = place;
    return pick_columns(out, x, 1);
}

/* As bpn_settle_quantiles and finish_quantiles. */
static BpnTensor finish_quantiles(Export *out, BpnTensor mean)
{
    const BpnHead *head = &out->predictor->head;
    BpnTensor levels[BPN_LEVELS];

    for (int32_t l = 0; l < BPN_LEVELS; l++)
        levels[l] = column_at(out, mean, 1 + l);

    BpnTensor spread =
        NODE("Add", NODE("Abs", NODE("Sub", levels[BPN_HIGH_DECILE], levels[BPN_LOW_DECILE])),
             number(out, BPN_LEAST_SPREAD));

    for (int32_t l = 0; l < BPN_LEVELS; l++)
        levels[l] = NODE("Add", levels[l], NODE("Mul", number(out, head->shifts[l]), spread));
    for (int32_t l = BPN_MEDIAN + 1; l < BPN_LEVELS; l++)
        levels[l] = NODE("Max", levels[l], levels[l - 1]);
    for (int32_t l = BPN_MEDIAN - 1; l >= 0; l--)
        levels[l] = NODE("Min", levels[l], levels[l + 1]);

    BpnTensor values =
        NODE("Add", number(out, head->center ? head->center[0] : 0),
             NODE("Mul", number(out, head->scale[0]), join_columns(out, levels, BPN_LEVELS)));

    return NODE("Max", values, number(out, bpn_least_answer(head)));
}

/* As bpn_finish_outputs and bpn_score_outputs. */
static void answer(Export *out, BpnTensor mean, BpnTensor slots, const int32_t *positions)
{
    const BpnHead *head = &out->predictor->head;
    const BpnEncoder *encoder = &out->predictor->encoder;
    BpnTensor all = mean;
    BpnTensor values = mean;

    if (head->levels > 0)
        mean = column_at(out, all, 0);
    switch (head->kind) {
    case BPN_HEAD_VALUES:
        values = NODE("Add", numbers(out, head->center, head->outputs),
                      NODE("Mul", numbers(out, head->scale, head->outputs), mean));
        break;
    case BPN_HEAD_AMOUNTS:
        values = NODE("Mul", numbers(out, head->scale, head->outputs), NODE("Exp", mean));
        break;
    case BPN_HEAD_CLASSES:
        answer_classes(out, mean);
        return;
    }
    if (head->floors)
        values = NODE("Max", values, numbers(out, head->floors, head->outputs));
    if (encoder->exposure) {
        out->places[0] = positions[encoder->exposure - encoder->slots];
        values = NODE("Mul", cast(out, pick_columns(out, slots, 1), BPN_ONNX_DOUBLE), values);
    }
    bpn_onnx_output(&out->graph, values, "bpn_outputs", BPN_ONNX_DOUBLE, head->outputs);
    if (head->levels > 0)
        bpn_onnx_output(&out->graph, finish_quantiles(out, all), "bpn_quantiles", BPN_ONNX_DOUBLE,
                        BPN_LEVELS);
}

const BpnColumn *bpn_feature_beyond_onnx(const BpnModel *model)
{
    for (const BpnColumn *column = model->features; column < model->features + model->feature_count;
         column++) {
        bool date =
            column->reading == BPN_READ_PARSED && bpn_type_is(column->type, BPN_FAMILY_INSTANT);

        if (column->used &&
            (column->bag != BPN_NO_BAG || column->in_json || date || bpn_holds_words(column)))
            return column;
    }
    return NULL;
}

size_t bpn_write_onnx(const BpnModel *model, const BpnOnnxLabels *labels, BpnArena *arena,
                      uint8_t *bytes, size_t size)
{
    const BpnEncoder *encoder = &model->predictor.encoder;
    int64_t room = bpn_onnx_longest_list(model);
    int32_t *starts = BPN_NEW(arena, int32_t, model->feature_count);
    int32_t *positions = BPN_NEW(arena, int32_t, encoder->slot_count);
    Export out = {
        .graph = bpn_onnx_begin(model, bytes, size),
        .predictor = &model->predictor,
        .real = model->predictor.fp64 ? BPN_ONNX_DOUBLE : BPN_ONNX_FLOAT,
        .places = BPN_NEW(arena, double, room),
        .first = BPN_NEW(arena, double, room),
        .second = BPN_NEW(arena, double, room),
        .third = BPN_NEW(arena, double, room),
        .keys = BPN_NEW(arena, const char *, room),
        .tensors = BPN_NEW(arena, BpnTensor, model->feature_count + BPN_TRANSFORMS),
    };

    if (!starts || !positions || !out.places || !out.first || !out.second || !out.third ||
        !out.keys || !out.tensors)
        return 0;

    BpnTensor raw = bpn_onnx_read_features(&out, labels, starts);
    BpnTensor slots = bpn_onnx_prepare_slots(&out, raw, starts, positions);

    answer(&out, run_members(&out, bpn_onnx_expand_slots(&out, slots, positions)), slots,
           positions);
    return bpn_onnx_end(&out.graph);
}
