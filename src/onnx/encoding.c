/* Slots of one transform are computed together, as are inputs of one kind, so an array adds no
 * nodes. */
#include "onnx/encoding.h"

#include <string.h>

#include "model/ranking.h"

#define INPUT_KINDS (BPN_INPUT_EQUALS + 1)

/* NULL as CSV spells it, and as COPY does. A column that has one as a label keeps it so. */
static const char *const null_spellings[] = {"", "\\N"};
#define NULL_SPELLINGS 2

/* More runtimes have this for doubles than have IsNaN. */
static BpnTensor is_present(Export *out, BpnTensor x)
{
    return NODE("Equal", x, x);
}

static BpnTensor as_column(Export *out, BpnTensor x)
{
    return NODE("Unsqueeze", x, integers(out, (double[]){1}, 1));
}

static BpnTensor code_strings(Export *out, BpnTensor x, char *const *labels, int32_t count)
{
    int32_t keys = count;

    for (int32_t k = 0; k < count; k++) {
        out->keys[k] = labels[k];
        out->first[k] = k;
    }
    for (int n = 0; n < NULL_SPELLINGS; n++) {
        bool is_label = false;

        for (int32_t k = 0; k < count; k++)
            is_label |= strcmp(labels[k], null_spellings[n]) == 0;
        if (!is_label) {
            out->keys[keys] = null_spellings[n];
            out->first[keys++] = NAN;
        }
    }
    out->first[keys] = count;
    return as_column(out, NODE("Gather", numbers(out, out->first, keys + 1),
                               bpn_onnx_positions(&out->graph, x, out->keys, keys)));
}

/* The one word that a column of numbers as text has for NULL, such as NA, or else NULL. */
static const char *placeholder_of(const BpnModel *model, int32_t feature)
{
    const BpnColumn *words = &model->features[bpn_next_feature(model, feature) - 1];

    return words->label_count > 0 ? words->labels[0] : NULL;
}

static BpnTensor integer(Export *out, int32_t value)
{
    return bpn_onnx_scalar(&out->graph, BPN_ONNX_INT64, value);
}

static BpnTensor parse_numbers(Export *out, BpnTensor x)
{
    const char *placeholder = placeholder_of(out->graph.model, x);
    int32_t keys = 0;

    for (int n = 0; n < NULL_SPELLINGS; n++)
        if (!placeholder || strcmp(placeholder, null_spellings[n]) != 0)
            out->keys[keys++] = null_spellings[n];
    if (placeholder)
        out->keys[keys++] = placeholder;

    BpnTensor is_number =
        NODE("Equal", bpn_onnx_positions(&out->graph, x, out->keys, keys), integer(out, keys));
    BpnTensor missing = bpn_onnx_strings(&out->graph, (char *[]){"NaN"}, 1);

    return as_column(out, cast(out, NODE("Where", is_number, x, missing), BPN_ONNX_DOUBLE));
}

/* As bpn_find_entry. The operators that map keys do not take doubles. */
static BpnTensor find_entry(Export *out, const double *rising, int32_t count, BpnTensor x)
{
    BpnTensor keys = numbers(out, rising, count);
    BpnTensor at = integer(out, 0);

    for (int32_t left = count, half; left > 1; left -= half) {
        half = left / 2;

        BpnTensor middle = NODE("Add", at, integer(out, half));

        at = NODE("Where", NODE("Greater", NODE("Gather", keys, middle), x), at, middle);
    }

    BpnTensor absent =
        NODE("Where", is_present(out, x), integer(out, count), integer(out, count + 1));

    return NODE("Where", NODE("Equal", NODE("Gather", keys, at), x), at, absent);
}

static BpnTensor code_numbers(Export *out, BpnTensor x, const BpnColumn *column,
                              const double *labels)
{
    int32_t count = column->label_count;

    x = as_column(out, x);
    if (column->type == BPN_TYPE_REAL)
        x = cast(out, cast(out, x, BPN_ONNX_FLOAT), BPN_ONNX_DOUBLE);
    if (count == 0)
        return NODE("Where", is_present(out, x), number(out, 0), x);
    memcpy(out->first, labels, count * sizeof(double));
    bpn_sort_doubles(out->first, count);
    for (int32_t k = 0; k < count; k++)
        out->second[bpn_find_entry(out->first, count, labels[k])] = k;
    out->second[count] = count;
    out->second[count + 1] = NAN;
    return NODE("Gather", numbers(out, out->second, count + 2),
                find_entry(out, out->first, count, x));
}

static const char *meaning_of(const BpnColumn *column, bool strings, char *text, size_t size)
{
    const char *unit = bpn_type_traits[column->type].unit;

    if (!column->used)
        return "not used by the model";
    if (strings)
        return "text; NULL is the empty string or \\N";
    snprintf(text, size, "%s%sNULL is NaN", unit ? unit : "", unit ? "; " : "");
    return text;
}

BpnTensor bpn_onnx_read_features(Export *out, const BpnOnnxLabels *labels, int32_t *starts)
{
    const BpnModel *model = out->graph.model;
    int32_t used = 0;
    int32_t width = 0;

    for (BpnTensor f = 0; f < model->feature_count; f++) {
        const BpnColumn *column = &model->features[f];
        bool array = bpn_holds_array(column);
        bool parsed = column->reading == BPN_READ_PARSED;
        bool strings = parsed || (column->categorical && !labels[f].numbers);
        BpnOnnxType type = strings ? BPN_ONNX_STRING : BPN_ONNX_DOUBLE;
        char meaning[64];

        if (!column->used && !bpn_starts_source(model, f))
            continue;
        bpn_onnx_input(&out->graph, f, type, array ? column->length : 0,
                       meaning_of(column, strings, meaning, sizeof meaning));
        if (!column->used) {
            bpn_onnx_default(&out->graph, f, type, array ? column->length : 0);
            continue;
        }
        starts[f] = width;
        width += column->length;
        out->tensors[used++] =
            parsed                ? parse_numbers(out, f)
            : strings             ? code_strings(out, f, labels[f].strings, column->label_count)
            : column->categorical ? code_numbers(out, f, column, labels[f].numbers)
            : array               ? f
                                  : as_column(out, f);
    }
    return join_columns(out, out->tensors, used);
}

static BpnTensor squash(Export *out, BpnTensor z)
{
    BpnTensor start = number(out, BPN_SQUASH_START);
    BpnTensor size = NODE("Abs", z);
    BpnTensor growth = NODE("Log", NODE("Sub", size, number(out, BPN_SQUASH_START - 1)));
    BpnTensor drawn_in = NODE("Min", NODE("Add", start, growth), number(out, BPN_SQUASH_END));

    return NODE("Where", NODE("Greater", size, start), NODE("Mul", NODE("Sign", z), drawn_in), z);
}

static BpnTensor scale(Export *out, BpnTensor x, int32_t count)
{
    return NODE("Mul", NODE("Sub", x, numbers(out, out->first, count)),
                numbers(out, out->second, count));
}

static BpnTensor cycle_part(Export *out, BpnTensor z, int32_t count)
{
    BpnTensor parts = numbers(out, out->third, count);
    BpnTensor part = NODE("Floor", NODE("Add", NODE("Mul", z, parts), number(out, 1e-7)));

    part = NODE("Sub", part, NODE("Mul", NODE("Floor", NODE("Div", part, parts)), parts));
    return NODE("Where", is_present(out, z), part, number(out, -1));
}

/* `x` has a column for each of the `count` slots of a transform that has keys. */
static BpnTensor look_up(Export *out, BpnTransform transform, BpnTensor x, int32_t count)
{
    const BpnSlot *slot = out->predictor->encoder.slots;
    BpnTensor joined = x;

    for (int32_t column = 0; column < count; column++, slot++) {
        while (slot->transform != transform)
            slot++;
        out->places[0] = column;

        BpnTensor at = find_entry(out, slot->keys, slot->key_count, pick_columns(out, x, 1));
        BpnTensor found = NODE(
            "Gather",
            bpn_onnx_matrix(&out->graph, BPN_ONNX_FLOAT, slot->entries, 0, slot->key_count + 2),
            at);

        joined = column == 0 ? found : join_columns(out, (BpnTensor[]){joined, found}, 2);
    }
    return cast(out, joined, BPN_ONNX_DOUBLE);
}

static BpnTensor keep_in_range(Export *out, BpnTensor z)
{
    BpnTensor beyond = NODE("Greater", NODE("Abs", z), number(out, 1));

    return NODE("Where", beyond, number(out, NAN), z);
}

/* As bpn_slot_value. The constants are the slots' centres, factors and counts. A category has the
 * code for any other label in place of its factor, and that for a missing one in place of its
 * count. */
static BpnTensor transform_slots(Export *out, BpnTransform transform, BpnTensor x, int32_t count)
{
    switch (transform) {
    case BPN_CATEGORY:
        return NODE("Where", is_present(out, x), NODE("Min", x, numbers(out, out->second, count)),
                    numbers(out, out->third, count));
    case BPN_EXPOSURE:
        return x;
    case BPN_SCALED:
        return scale(out, x, count);
    case BPN_IN_RANGE:
        return keep_in_range(out, scale(out, x, count));
    case BPN_SQUASHED:
        return squash(out, scale(out, x, count));
    case BPN_CYCLE_PART:
        return cycle_part(out, scale(out, x, count), count);
    case BPN_LOOKED_UP:
    case BPN_PAIRED:
        return look_up(out, transform, x, count);
    case BPN_SINE_WAVE:
    case BPN_COSINE_WAVE:
        break;
    }

    BpnTensor z = scale(out, x, count);
    BpnTensor turn = NODE("Sub", z, NODE("Floor", z));

    /* Few runtimes have Cos for doubles. */
    if (transform == BPN_COSINE_WAVE)
        turn = NODE("Add", turn, number(out, 0.25));
    return NODE("Sin", NODE("Mul", turn, number(out, BPN_TWO_PI)));
}

/* As bpn_read_with. `x` has the first values of the paired slots. */
static BpnTensor add_partners(Export *out, BpnTensor x, BpnTensor raw, const int32_t *starts)
{
    const BpnEncoder *encoder = &out->predictor->encoder;
    const BpnModel *model = out->graph.model;
    int32_t count = 0;

    for (const BpnSlot *slot = encoder->slots; slot < encoder->slots + encoder->slot_count; slot++)
        if (slot->transform == BPN_PAIRED) {
            const BpnColumn *column = bpn_feature_at(model, slot->partner.value);

            out->places[count] =
                starts[column - model->features] + slot->partner.value - column->first_value;
            out->second[count++] = slot->partner.factor;
        }
    return NODE("Add", x,
                NODE("Mul", pick_columns(out, raw, count), numbers(out, out->second, count)));
}

BpnTensor bpn_onnx_prepare_slots(Export *out, BpnTensor raw, const int32_t *starts,
                                 int32_t *positions)
{
    const BpnEncoder *encoder = &out->predictor->encoder;
    const BpnColumn *features = out->graph.model->features;
    int32_t groups = 0;
    int32_t done = 0;

    for (BpnTransform transform = 0; transform < BPN_TRANSFORMS; transform++) {
        int32_t count = 0;

        for (int32_t s = 0, f = 0; s < encoder->slot_count; s++) {
            const BpnSlot *slot = &encoder->slots[s];

            while (slot->value >= features[f].first_value + features[f].length)
                f++;
            if (slot->transform != transform)
                continue;
            positions[s] = done++;
            out->places[count] = starts[f] + slot->value - features[f].first_value;
            out->first[count] = slot->center;
            out->second[count] = transform == BPN_CATEGORY ? slot->count : slot->factor;
            out->third[count++] = slot->count + (transform == BPN_CATEGORY && slot->flags_missing);
        }
        if (count == 0)
            continue;

        BpnTensor x = pick_columns(out, raw, count);

        if (transform == BPN_PAIRED)
            x = add_partners(out, x, raw, starts);
        out->tensors[groups++] = transform_slots(out, transform, x, count);
    }
    return cast(out, join_columns(out, out->tensors, groups), out->real);
}

/* As bpn_expand. The constants are the inputs' starts and slopes. */
static BpnTensor expand_kind(Export *out, BpnInputKind kind, BpnTensor slots, int32_t count)
{
    BpnTensor zero = real_number(out, 0);
    BpnTensor present = is_present(out, slots);

    if (kind == BPN_INPUT_MISSING)
        return NODE("Where", present, zero, real_number(out, 1));

    BpnTensor value = NODE("Where", present, slots, zero);

    if (kind == BPN_INPUT_VALUE)
        return value;

    BpnTensor starts = bpn_onnx_vector(&out->graph, out->real, out->first, count);

    if (kind == BPN_INPUT_EQUALS)
        return cast(out, NODE("Equal", value, starts), out->real);

    BpnTensor slopes = bpn_onnx_vector(&out->graph, out->real, out->second, count);

    return NODE("Clip", NODE("Mul", NODE("Sub", value, starts), slopes), zero, real_number(out, 1));
}

BpnTensor bpn_onnx_expand_slots(Export *out, BpnTensor slots, const int32_t *positions)
{
    const BpnEncoder *encoder = &out->predictor->encoder;
    int32_t groups = 0;
    int32_t done = 0;

    for (BpnInputKind kind = 0; kind < INPUT_KINDS; kind++) {
        int32_t count = 0;

        for (int32_t i = 0; i < encoder->input_count; i++) {
            const BpnInput *input = &encoder->inputs[i];

            if (input->kind != kind)
                continue;
            out->third[i] = done++;
            out->places[count] = positions[input->slot];
            out->first[count] = input->start;
            out->second[count++] = input->slope;
        }
        if (count > 0)
            out->tensors[groups++] = expand_kind(out, kind, pick_columns(out, slots, count), count);
    }
    memcpy(out->places, out->third, encoder->input_count * sizeof(double));
    return pick_columns(out, join_columns(out, out->tensors, groups), encoder->input_count);
}

/* Every slot has an input, but the labels of ids do not. */
int64_t bpn_onnx_longest_list(const BpnModel *model)
{
    int64_t longest = model->predictor.encoder.input_count;

    for (int32_t f = 0; f < model->feature_count; f++)
        longest = BPN_MAX(longest, model->features[f].label_count + 1);
    return longest + NULL_SPELLINGS;
}
