#include "protocol/options.h"

#include "model/precision.h"
#include "model/update.h"

#define AUTO NAN
#define TUNABLE (BPN_SEARCHABLE | BPN_SIDE_BY_SIDE)
#define LARGEST_EXACT 9007199254740992.0

const char *const bpn_activation_names[] = {"linear", "relu", "sigmoid", "tanh",
                                            "gelu",   "silu", "softmax", NULL};

static const char *const presets[] = {"default", "classic", NULL};
static const char *const hidden_activations[] = {"linear", "relu", "sigmoid", "tanh",
                                                 "gelu",   "silu", NULL};
static const char *const output_activations[] = {"linear", "", "sigmoid", "tanh",
                                                 "",       "", "softmax", NULL};
static const char *const losses[] = {"mse", "cross_entropy", "huber", "tanh", NULL};
static const char *const optimizers[] = {"adam", "sgd", "rmsprop", NULL};
static const char *const schedules[] = {"constant", "cosine", NULL};
static const char *const encodings[] = {"auto", "standard", "none", NULL};
static const char *const precisions[] = {"bf16", "tf32", "fp32", "fp64", NULL};
static const char *const devices[] = {"auto", "cpu", "cuda", NULL};

/* clang-format off */
#define CHOICE(key, flags, by_default, classic, names) \
    {key, BPN_KIND_CHOICE, flags, {by_default, classic}, 0, (double)sizeof(names) / sizeof(char *) - 2, names}
#define NUMBER(key, flags, by_default, classic, low, high) \
    {key, BPN_KIND_NUMBER, flags, {by_default, classic}, low, high, NULL}
#define INTEGER(key, flags, by_default, classic, low, high) \
    {key, BPN_KIND_INTEGER, flags, {by_default, classic}, low, high, NULL}
#define JSON(key, kind, flags) {key, kind, flags, {AUTO, AUTO}, 1, 1, NULL}

const BpnOptionInfo bpn_option_table[BPN_OPTIONS] = {
    [BPN_OPT_PRESET] = CHOICE("preset", 0, BPN_PRESET_DEFAULT, BPN_PRESET_CLASSIC, presets),
    [BPN_OPT_HIDDEN] = {"hidden", BPN_KIND_LAYERS, BPN_SEARCHABLE | BPN_FIXES_SHAPE, {AUTO, 1}, 0, BPN_MAX_LAYERS - 1, NULL},
    [BPN_OPT_ACTIVATION] = CHOICE("activation", BPN_SEARCHABLE | BPN_FIXES_SHAPE, BPN_RELU, BPN_SIGMOID, hidden_activations),
    [BPN_OPT_OUTPUT_ACTIVATION] = CHOICE("output_activation", BPN_FIXES_SHAPE, AUTO, BPN_SIGMOID, output_activations),
    [BPN_OPT_LOSS] = CHOICE("loss", 0, AUTO, BPN_MSE, losses),
    [BPN_OPT_OPTIMIZER] = CHOICE("optimizer", BPN_SEARCHABLE, BPN_ADAM, BPN_SGD, optimizers),
    [BPN_OPT_LEARNING_RATE] = NUMBER("learning_rate", TUNABLE | BPN_ABOVE_LOW, AUTO, 0.5, 0, 1e30),
    [BPN_OPT_MOMENTUM] = NUMBER("momentum", TUNABLE | BPN_BELOW_HIGH, AUTO, 0, 0, 1),
    [BPN_OPT_BETA1] = NUMBER("beta1", TUNABLE | BPN_BELOW_HIGH, AUTO, 0.9, 0, 1),
    [BPN_OPT_BETA2] = NUMBER("beta2", TUNABLE | BPN_BELOW_HIGH, AUTO, 0.999, 0, 1),
    [BPN_OPT_SCHEDULE] = CHOICE("schedule", BPN_SEARCHABLE, AUTO, BPN_CONSTANT, schedules),
    [BPN_OPT_L2] = NUMBER("l2", TUNABLE, 0, 0, 0, 1e30),
    [BPN_OPT_WEIGHT_DECAY] = NUMBER("weight_decay", TUNABLE, AUTO, 0, 0, 1e30),
    [BPN_OPT_DROPOUT] = NUMBER("dropout", TUNABLE | BPN_BELOW_HIGH, AUTO, 0, 0, 1),
    [BPN_OPT_BATCH_SIZE] = INTEGER("batch_size", BPN_SEARCHABLE | BPN_OR_ALL, AUTO, 1, 1, UINT32_MAX),
    [BPN_OPT_EPOCHS] = INTEGER("epochs", BPN_SEARCHABLE, AUTO, 1000, 0, INT32_MAX),
    [BPN_OPT_TARGET_LOSS] = NUMBER("target_loss", 0, 0, 0.0001, 0, 1e300),
    [BPN_OPT_MAX_SECONDS] = NUMBER("max_seconds", BPN_ABOVE_LOW, AUTO, AUTO, 0, 1e300),
    [BPN_OPT_VALIDATION] = NUMBER("validation", BPN_BELOW_HIGH, AUTO, 0, 0, 1),
    [BPN_OPT_VALIDATION_QUERY] = JSON("validation_query", BPN_KIND_TEXT, 0),
    [BPN_OPT_PATIENCE] = INTEGER("patience", 0, AUTO, 0, 0, INT32_MAX),
    [BPN_OPT_SHUFFLE] = {"shuffle", BPN_KIND_BOOLEAN, 0, {1, 0}, 0, 1, NULL},
    [BPN_OPT_SEED] = INTEGER("seed", TUNABLE, 0, 0, -LARGEST_EXACT, LARGEST_EXACT),
    [BPN_OPT_ENSEMBLE] = INTEGER("ensemble", BPN_FIXES_SHAPE, AUTO, 1, 1, BPN_MAX_MEMBERS),
    [BPN_OPT_ENCODING] = CHOICE("encoding", BPN_FIXES_SHAPE, BPN_ENCODING_AUTO, BPN_ENCODING_NONE, encodings),
    [BPN_OPT_CATEGORICAL] = JSON("categorical", BPN_KIND_NAMES, BPN_FIXES_SHAPE),
    [BPN_OPT_IGNORE] = JSON("ignore", BPN_KIND_NAMES, 0),
    [BPN_OPT_WEIGHT_COLUMN] = JSON("weight_column", BPN_KIND_TEXT, 0),
    [BPN_OPT_CLASS_WEIGHT] = JSON("class_weight", BPN_KIND_JSON, 0),
    [BPN_OPT_POSITIVE_CLASS] = JSON("positive_class", BPN_KIND_JSON, 0),
    [BPN_OPT_INITIAL_WEIGHTS] = JSON("initial_weights", BPN_KIND_JSON, BPN_FIXES_SHAPE),
    [BPN_OPT_WARM_START] = JSON("warm_start", BPN_KIND_TEXT, 0),
    [BPN_OPT_SEARCH] = JSON("search", BPN_KIND_JSON, 0),
    [BPN_OPT_PRECISION] = CHOICE("precision", 0, AUTO, BPN_FP64, precisions),
    [BPN_OPT_DEVICE] = CHOICE("device", 0, AUTO, AUTO, devices),
};
/* clang-format on */

bool bpn_option_allows(const BpnOptionInfo *info, double value)
{
    if (info->flags & BPN_OR_ALL && value == INFINITY)
        return true;
    if (!(info->flags & BPN_ABOVE_LOW ? value > info->low : value >= info->low) ||
        !(info->flags & BPN_BELOW_HIGH ? value < info->high : value <= info->high))
        return false;
    if (info->kind != BPN_KIND_NUMBER && value != floor(value))
        return false;
    return !info->choices || info->choices[(int)value][0] != '\0';
}

const char *bpn_option_choice(const BpnOptions *options, BpnOption option)
{
    return bpn_option_table[option].choices[(int)options->values[option]];
}

bool bpn_option_applies(const BpnOptions *options, BpnOption option)
{
    bool adam = bpn_option_is(options, BPN_OPT_OPTIMIZER, BPN_ADAM);

    if (option == BPN_OPT_ACTIVATION) {
        bool taken = !bpn_option_is_set(options, BPN_OPT_HIDDEN);

        for (int l = 0; l < options->values[BPN_OPT_HIDDEN]; l++)
            taken |= options->hidden[l].activation == BPN_SAME_ACTIVATION;
        return taken;
    }
    if (option == BPN_OPT_MOMENTUM)
        return !adam;
    if (option == BPN_OPT_BETA1)
        return adam;
    return option != BPN_OPT_BETA2 || !bpn_option_is(options, BPN_OPT_OPTIMIZER, BPN_SGD);
}

void bpn_code_options(BpnCodec *codec, void *structure)
{
    BpnOptions *options = structure;

    for (int o = 0; o < BPN_OPTIONS; o++) {
        double value = bpn_code_double(codec, options->values[o]);

        options->values[o] = value;
        bpn_code_require(codec, isnan(value) || bpn_option_allows(&bpn_option_table[o], value));
    }
    for (int l = 0; !codec->failed && l < options->values[BPN_OPT_HIDDEN]; l++) {
        BpnHiddenLayer *layer = &options->hidden[l];

        layer->units = bpn_code_int(codec, layer->units, 0, BPN_MAX_WIDTH);
        layer->window = bpn_code_int(codec, layer->window, 0, BPN_MAX_WIDTH);
        layer->activation =
            bpn_code_int(codec, layer->activation, BPN_SAME_ACTIVATION, BPN_SOFTMAX - 1);
        bpn_code_require(codec, !layer->units != !layer->window);
    }
}
