#include "model/model.h"

#include <string.h>

#define EPOCH_BYTES 32

static const uint8_t mark[4] = {0x89, 'b', 'p', 'n'};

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

/* Also marks the features that a slot reads. */
static bool slots_fit_columns(BpnModel *model)
{
    const BpnEncoder *encoder = &model->predictor.encoder;
    BpnColumn *column = model->features;

    for (int32_t c = 0; c < model->feature_count; c++)
        model->features[c].used = false;
    for (int32_t s = 0; s < encoder->slot_count; s++) {
        const BpnSlot *slot = &encoder->slots[s];

        while (slot->value >= column->first_value + column->length)
            column++;
        column->used = true;
        if (column->categorical != (slot->transform == BPN_CATEGORY) ||
            (column->categorical && slot->count != column->label_count))
            return false;
    }
    return true;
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

static bool targets_fit_outputs(BpnModel *model)
{
    int64_t values = place(model->targets, model->target_count);
    int32_t outputs = bpn_output_count(&model->predictor);
    bool classifies = model->predictor.classifies;

    for (int32_t t = 0; t < model->target_count; t++)
        if (model->targets[t].categorical != classifies)
            return false;
    if ((model->positive_class >= 0) != (classifies && outputs == 2))
        return false;
    return classifies ? model->target_count == 1 && model->targets[0].label_count == outputs
                      : values == outputs;
}

bool bpn_place_columns(BpnModel *model)
{
    return place(model->features, model->feature_count) == model->predictor.encoder.value_count &&
           slots_fit_columns(model) && typical_row_is_raw(model) && targets_fit_outputs(model);
}

static void code_label(BpnCodec *codec, void *structure)
{
    char **label = structure;

    *label = bpn_code_string(codec, *label);
}

static void code_column(BpnCodec *codec, void *structure)
{
    BpnColumn *column = structure;

    column->name = bpn_code_string(codec, column->name);
    column->type = bpn_code_int(codec, column->type, 0, BPN_TYPES - 1);
    column->categorical = bpn_code_bool(codec, column->categorical);

    bool array = column->type == BPN_TYPE_ARRAY && !column->categorical;

    column->length = bpn_code_int(codec, column->length, !array, array ? BPN_MAX_WIDTH : 1);
    column->label_count =
        bpn_code_int(codec, column->label_count, 0, column->categorical ? BPN_MAX_CLASSES : 0);
    column->labels =
        bpn_code_array(codec, column->labels, column->label_count, sizeof(char *), code_label);
    bpn_code_require(codec, array || column->categorical || column->type < BPN_TYPE_TEXT);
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

static void code_body(BpnCodec *codec, BpnModel *model)
{
    model->feature_count = bpn_code_int(codec, model->feature_count, 1, BPN_MAX_COLUMNS);
    model->features = bpn_code_array(codec, model->features, model->feature_count,
                                     sizeof(BpnColumn), code_column);
    model->target_count = bpn_code_int(codec, model->target_count, 1, BPN_MAX_COLUMNS);
    model->targets =
        bpn_code_array(codec, model->targets, model->target_count, sizeof(BpnColumn), code_column);
    model->positive_class = bpn_code_int(codec, model->positive_class, -1, 1);
    bpn_code_predictor(codec, &model->predictor);
    bpn_code_history(codec, &model->history);
    model->summary = bpn_code_string(codec, model->summary);
    if (!codec->failed)
        bpn_code_require(codec, bpn_place_columns(model));
}

size_t bpn_write_model(BpnModel *model, uint8_t *bytes, size_t size)
{
    BpnCodec codec = {.output = bytes, .size = size, .position = sizeof mark};

    if (bytes)
        memcpy(bytes, mark, sizeof mark);
    bpn_code_int(&codec, BPN_FORMAT_VERSION, 1, INT32_MAX);
    codec.position = BPN_HEADER_SIZE;
    code_body(&codec, model);
    return codec.failed ? 0 : codec.position;
}

bool bpn_damaged(BpnError *error, const char *reason)
{
    return BPN_FAIL(error, BPN_ERR_DAMAGED, "Restore it from a backup, or train it again.",
                    "model is damaged: %s", reason);
}

bool bpn_check_header(const uint8_t *bytes, size_t size, BpnError *error)
{
    BpnCodec codec = {.input = bytes, .size = size, .position = sizeof mark};

    if (size < BPN_HEADER_SIZE || memcmp(bytes, mark, sizeof mark) != 0)
        return bpn_damaged(error, "it does not start as a bpn model does");

    int32_t version = bpn_code_int(&codec, 0, 1, INT32_MAX);

    if (codec.failed)
        return bpn_damaged(error, "its format version is not valid");
    if (version > BPN_FORMAT_VERSION)
        return BPN_FAIL(error, BPN_ERR_NEWER, "Upgrade bpn on this server.",
                        "model was made by a newer bpn: its format is %d, and this one reads up "
                        "to %d",
                        version, BPN_FORMAT_VERSION);
    return true;
}

bool bpn_read_model(const uint8_t *bytes, size_t size, BpnArena *arena, BpnModel *model,
                    BpnError *error)
{
    BpnCodec codec = {.input = bytes, .size = size, .position = BPN_HEADER_SIZE, .arena = arena};

    if (!bpn_check_header(bytes, size, error))
        return false;
    memset(model, 0, sizeof *model);
    code_body(&codec, model);
    if (codec.out_of_memory)
        return bpn_out_of_memory(error);
    if (codec.failed || codec.position != size)
        return bpn_damaged(error, "its parts do not fit together");
    return true;
}
