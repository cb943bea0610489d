/* Checks that a model's columns fit its predictor, and codes its history. */
#include "model/model.h"

#include <string.h>

#define EPOCH_BYTES 32

/* Returns the number of values in all the columns. */
static int64_t place(BpnColumn *columns, int32_t count)
{
    int64_t values = 0;

    for (int32_t c = 0; c < count; c++) {
        columns[c].first_value = (int32_t)values;
        columns[c].used = true;
        values += columns[c].length;
    }
    return values;
}

static bool find_sources(BpnModel *model)
{
    model->source_count = 0;
    for (int32_t f = 0; f < model->feature_count; f++) {
        BpnColumn *column = &model->features[f];
        const BpnColumn *before = f > 0 ? column - 1 : NULL;
        bool continues = before && (column->in_json || bpn_holds_words(column)) &&
                         before->in_json == column->in_json &&
                         strcmp(before->name, column->name) == 0;

        if (bpn_holds_words(column)) {
            if (!continues || before->reading != BPN_READ_PARSED)
                return false;
            column->parsed_type = before->type;
        }
        model->source_count += !continues;
        column->source = model->source_count - 1;
    }
    return true;
}

const BpnColumn *bpn_feature_at(const BpnModel *model, int32_t value)
{
    const BpnColumn *column = model->features;

    while (value >= column->first_value + column->length)
        column++;
    return column;
}

/* Also marks the features that a slot reads. */
static bool slots_fit_columns(BpnModel *model)
{
    const BpnEncoder *encoder = &model->predictor.encoder;
    BpnColumn *column = model->features;

    for (int32_t c = 0; c < model->feature_count; c++)
        model->features[c].used = model->features[c].is_exposure = false;
    for (int32_t s = 0; s < encoder->slot_count; s++) {
        const BpnSlot *slot = &encoder->slots[s];
        const BpnTransformTraits *traits = &bpn_transform_traits[slot->transform];

        while (slot->value >= column->first_value + column->length)
            column++;
        column->used = true;
        column->is_exposure |= slot == encoder->exposure;
        if (slot->transform == BPN_EXPOSURE &&
            (model->predictor.head.kind != BPN_HEAD_AMOUNTS || column->length != 1))
            return false;
        if (!(column->categorical ? traits->reads_categories : traits->reads_numbers) ||
            (slot->transform == BPN_CATEGORY && slot->count > column->label_count))
            return false;
    }
    for (const BpnSlot *slot = encoder->slots; slot < encoder->slots + encoder->slot_count; slot++)
        if (slot->transform == BPN_PAIRED && !bpn_feature_at(model, slot->partner.value)->used)
            return false;
    return true;
}

static bool bag_suits_column(BpnBagKind bag, const BpnColumn *column)
{
    switch (bag) {
    case BPN_BAG_OF_WORDS:
        return bpn_type_is(column->type, BPN_FAMILY_TEXT) && !bpn_holds_words(column);
    case BPN_BAG_OF_TAGS:
        return bpn_type_traits[column->type].has_parts && column->label_count == 0;
    case BPN_NO_BAG:
        break;
    }
    return false;
}

/* Also tells each feature of its bag. */
static bool bags_fit_columns(BpnModel *model)
{
    const BpnBags *bags = &model->predictor.encoder.bags;
    int32_t b = 0;

    for (BpnColumn *column = model->features; column < model->features + model->feature_count;
         column++) {
        column->bag = BPN_NO_BAG;
        if (b == bags->count || bags->each[b].value != column->first_value || !column->categorical)
            continue;
        column->bag = bags->each[b].kind;
        column->bag_number = b++;
        if (!column->used || !bag_suits_column(column->bag, column))
            return false;
    }
    return b == bags->count;
}

/* Its categories index the labels, as those of any raw row do. */
static bool typical_row_is_raw(const BpnModel *model)
{
    const double *value = model->predictor.encoder.typical;

    for (const BpnColumn *column = model->features; column < model->features + model->feature_count;
         column++)
        for (int32_t i = 0; i < column->length; i++, value++) {
            bool label = *value >= 0 && *value <= column->label_count && *value == floor(*value);

            if (!isnan(*value) && !(column->categorical ? label : isfinite(*value)))
                return false;
        }
    return true;
}

static bool targets_fit_head(BpnModel *model)
{
    const BpnHead *head = &model->predictor.head;
    bool classes = bpn_has_classes(head);

    for (int32_t t = 0; t < model->target_count; t++)
        if (model->targets[t].categorical != classes)
            return false;
    return place(model->targets, model->target_count) == bpn_target_values(head) &&
           (model->positive_class >= 0) == (classes && head->outputs == 2) &&
           (!classes ||
            (model->targets[0].label_count == head->outputs && head->outputs <= BPN_MAX_LABELS));
}

bool bpn_place_columns(BpnModel *model)
{
    return place(model->features, model->feature_count) == model->predictor.encoder.value_count &&
           find_sources(model) && slots_fit_columns(model) && bags_fit_columns(model) &&
           typical_row_is_raw(model) && targets_fit_head(model);
}

static bool any_has_reading(const BpnColumn *columns, int32_t count)
{
    for (const BpnColumn *column = columns; column < columns + count; column++)
        if (column->reading != BPN_READ_EXACTLY || column->optional || column->in_json)
            return true;
    return false;
}

bool bpn_has_readings(const BpnModel *model)
{
    return any_has_reading(model->features, model->feature_count) ||
           any_has_reading(model->targets, model->target_count);
}

void bpn_code_readings(BpnCodec *codec, BpnModel *model)
{
    for (int32_t f = 0; f < model->feature_count; f++)
        bpn_code_reading(codec, &model->features[f]);
    for (int32_t t = 0; t < model->target_count; t++) {
        BpnColumn *target = &model->targets[t];

        bpn_code_reading(codec, target);
        bpn_code_require(codec, !target->in_json && !target->optional &&
                                    (target->reading == BPN_READ_EXACTLY || !target->categorical));
    }
}

static void code_epoch(BpnCodec *codec, void *structure)
{
    BpnEpoch *epoch = structure;

    epoch->member = bpn_code_int(codec, epoch->member, 1, BPN_MAX_MEMBERS);
    epoch->epoch = bpn_code_int(codec, epoch->epoch, 1, INT32_MAX);
    epoch->train_loss = bpn_code_finite(codec, epoch->train_loss);
    epoch->validation_loss = bpn_code_double(codec, epoch->validation_loss);
    epoch->seconds = bpn_code_finite(codec, epoch->seconds);
}

void bpn_code_history(BpnCodec *codec, BpnHistory *history)
{
    /* Without this, a forged count could claim eight times the memory of the bytes behind it. */
    size_t most = codec->input ? codec->size / EPOCH_BYTES : INT32_MAX;

    history->count = bpn_code_int(codec, history->count, 0, (int32_t)BPN_MIN(most, INT32_MAX));
    history->epochs =
        bpn_code_array(codec, history->epochs, history->count, sizeof(BpnEpoch), code_epoch);
}
