/* Derives a network's inputs from an encoder's slots, prepares rows, and codes the encoder. */
#include "model/encoder.h"

const BpnTransformTraits bpn_transform_traits[] = {
    [BPN_SCALED] = {false, true, false, false, 1},
    [BPN_SQUASHED] = {false, true, false, false, 1},
    [BPN_CATEGORY] = {true, false, true, false, 1},
    [BPN_SINE_WAVE] = {false, true, false, false, 1},
    [BPN_COSINE_WAVE] = {false, true, false, false, 1},
    [BPN_CYCLE_PART] = {true, true, false, false, 1},
    [BPN_LOOKED_UP] = {false, true, true, true, 2},
    [BPN_IN_RANGE] = {false, true, false, false, 2},
    [BPN_PAIRED] = {false, true, true, true, 2},
    [BPN_EXPOSURE] = {true, true, false, false, 2}, /* as one-hot, with no input to be 1 */
};
BPN_CHECK_TRAITS(bpn_transform_traits, BPN_TRANSFORMS);

int64_t bpn_count_inputs(const BpnEncoder *encoder)
{
    int64_t count = 0;

    for (int32_t s = 0; s < encoder->slot_count; s++)
        count += bpn_slot_inputs(&encoder->slots[s]);
    return count;
}

int32_t bpn_labels_in_use(const BpnEncoder *encoder, int32_t value, int32_t labels)
{
    int32_t used = labels;

    for (const BpnSlot *slot = encoder->slots; slot < encoder->slots + encoder->slot_count; slot++)
        if (slot->value == value)
            used = slot->transform == BPN_CATEGORY ? slot->count : labels;
    return used;
}

bool bpn_derive_inputs(BpnEncoder *encoder, BpnArena *arena)
{
    encoder->input_count = (int32_t)bpn_count_inputs(encoder);
    encoder->inputs = BPN_NEW(arena, BpnInput, encoder->input_count);
    BpnInput *input = encoder->inputs;

    if (!input)
        return false;
    encoder->exposure = NULL;
    for (int32_t s = 0; s < encoder->slot_count; s++) {
        const BpnSlot *slot = &encoder->slots[s];

        if (slot->transform == BPN_EXPOSURE)
            encoder->exposure = slot;
        if (bpn_slot_is_one_hot(slot)) {
            for (int32_t i = 0; i < bpn_slot_inputs(slot); i++)
                *input++ = (BpnInput){s, BPN_INPUT_EQUALS, (float)i, 0};
            continue;
        }
        *input++ = (BpnInput){s, BPN_INPUT_VALUE, 0, 0};
        if (slot->flags_missing)
            *input++ = (BpnInput){s, BPN_INPUT_MISSING, 0, 0};
        for (int32_t i = 0; i < bpn_slot_ramps(slot); i++) {
            bool falls = bpn_ramp_falls(slot, i);

            *input++ = (BpnInput){s, BPN_INPUT_RAMP, slot->knots[i + falls],
                                  1 / (slot->knots[i + !falls] - slot->knots[i + falls])};
        }
    }
    return true;
}

static inline double prepare_slot(const BpnSlot *slot, const double *raw)
{
    double z = (raw[slot->value] - slot->center) * slot->factor;

    /* This is nearly every slot, and choosing by a table would take longer than its arithmetic. */
    if (slot->transform == BPN_SCALED ||
        (slot->transform == BPN_SQUASHED && fabs(z) <= BPN_SQUASH_START))
        return z;
    return bpn_slot_value(slot, bpn_read_with(raw, slot->value, slot->partner));
}

void bpn_prepare_slots(const BpnEncoder *encoder, const double *raw, bool fp64, void *slots)
{
    const BpnSlot *slot = encoder->slots;
    int32_t count = encoder->slot_count;

    if (fp64)
        for (int32_t s = 0; s < count; s++)
            ((double *)slots)[s] = prepare_slot(&slot[s], raw);
    else
        for (int32_t s = 0; s < count; s++)
            ((float *)slots)[s] = (float)prepare_slot(&slot[s], raw);
}

static void code_entries(BpnCodec *codec, BpnSlot *slot)
{
    slot->key_count = bpn_code_int(codec, slot->key_count, 1, BPN_MAX_KEYS);
    slot->keys = bpn_code_reals(codec, slot->keys, slot->key_count, sizeof(double));
    slot->entries = bpn_code_reals(codec, slot->entries, slot->key_count + 2, sizeof(float));
    for (int32_t k = 1; k < slot->key_count && !codec->failed; k++)
        bpn_code_require(codec, slot->keys[k] > slot->keys[k - 1]);
}

static void code_slot(BpnCodec *codec, void *structure)
{
    BpnSlot *slot = structure;

    slot->value = bpn_code_int(codec, slot->value, 0, BPN_MAX_WIDTH);
    slot->transform = bpn_code_int(codec, slot->transform, 0, BPN_TRANSFORMS - 1);
    bpn_code_require_format(codec, bpn_transform_traits[slot->transform].since_format);
    slot->flags_missing = bpn_code_bool(codec, slot->flags_missing);
    slot->center = bpn_code_finite(codec, slot->center);
    slot->factor = bpn_code_finite(codec, slot->factor);
    if (bpn_slot_is_one_hot(slot)) {
        slot->count = bpn_code_int(codec, slot->count, slot->transform == BPN_CYCLE_PART,
                                   slot->transform == BPN_EXPOSURE ? 0 : BPN_MAX_LABELS);
        return;
    }
    if (slot->transform == BPN_PAIRED) {
        slot->partner.value = bpn_code_int(codec, slot->partner.value, 0, BPN_MAX_WIDTH);
        slot->partner.factor = bpn_code_finite(codec, slot->partner.factor);
    }
    if (bpn_transform_traits[slot->transform].has_keys)
        code_entries(codec, slot);
    slot->count = bpn_code_int(codec, slot->count, 0, BPN_MAX_KNOTS);
    if (slot->count > 0)
        slot->knots = bpn_code_reals(codec, slot->knots, slot->count, sizeof(float));
    for (int32_t i = 1; i < slot->count && !codec->failed; i++)
        bpn_code_require(codec, slot->knots[i] > slot->knots[i - 1]);
}

void bpn_code_encoder(BpnCodec *codec, BpnEncoder *encoder)
{
    encoder->value_count = bpn_code_int(codec, encoder->value_count, 1, BPN_MAX_WIDTH);
    encoder->typical =
        bpn_code_numbers(codec, encoder->typical, encoder->value_count, sizeof(double));
    encoder->rejects_missing = bpn_code_bool(codec, encoder->rejects_missing);
    encoder->slot_count = bpn_code_int(codec, encoder->slot_count, 1, BPN_MAX_WIDTH);
    encoder->slots =
        bpn_code_array(codec, encoder->slots, encoder->slot_count, sizeof(BpnSlot), code_slot);
    for (int32_t s = 0; s < encoder->slot_count && !codec->failed; s++)
        bpn_code_require(codec, encoder->slots[s].value < encoder->value_count &&
                                    encoder->slots[s].partner.value < encoder->value_count &&
                                    encoder->slots[s].value >= encoder->slots[s ? s - 1 : 0].value);
    if (codec->input && !codec->failed &&
        bpn_code_require(codec, bpn_count_inputs(encoder) <= BPN_MAX_WIDTH) &&
        !bpn_derive_inputs(encoder, codec->arena))
        codec->failed = codec->out_of_memory = true;
}
