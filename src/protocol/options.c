/* The table of options, and their fields as numbers for the code that goes through it. */
#include "protocol/options.h"

#include "model/elementary.h"

#define AUTO NAN
#define TUNABLE (BPN_SEARCHABLE | BPN_SIDE_BY_SIDE)
#define LARGEST_EXACT 9007199254740992.0

_Static_assert(BPN_OPTIONS <= 64, "BpnOptions has a bit for each option");

static const char *hidden_word(int value)
{
    return bpn_activation_traits[value].suits_hidden ? bpn_activation_traits[value].name : NULL;
}

static const char *output_word(int value)
{
    return bpn_activation_traits[value].suits_output ? bpn_activation_traits[value].name : NULL;
}

static const char *loss_word(int value)
{
    return bpn_loss_traits[value].name;
}

/* clang-format off */
#define WORDS(list, ...) \
    static const char *const list[] = {__VA_ARGS__}; \
    static const char *list##_word(int value) { return (list)[value]; }

WORDS(presets, "default", "classic")
WORDS(efforts, "fast", "thorough")
WORDS(optimizers, "adam", "sgd", "rmsprop")
WORDS(schedules, "constant", "cosine")
WORDS(encodings, "auto", "standard", "none")
WORDS(precisions, "bf16", "tf32", "fp32", "fp64")
WORDS(devices, "auto", "cpu", "cuda")

/* It does not compile unless the field has the size of the type that its kind is kept in. */
#define FIELD(key, type) \
    (offsetof(BpnOptions, key) * sizeof(char[sizeof(((BpnOptions *)0)->key) == sizeof(type) ? 1 : -1]))
#define OPTION(key, type, kind, flags, by_default, classic, low, high, word) \
    {#key, kind, flags, {by_default, classic}, low, high, word, FIELD(key, type)}
#define CHOICE(key, flags, by_default, classic, count, word) \
    OPTION(key, int32_t, BPN_KIND_CHOICE, flags, by_default, classic, 0, (count) - 1, word)
#define ONE_OF(key, flags, by_default, classic, list) \
    CHOICE(key, flags, by_default, classic, (double)sizeof(list) / sizeof *(list), list##_word)
#define NUMBER(key, flags, by_default, classic, low, high) \
    OPTION(key, double, BPN_KIND_NUMBER, flags, by_default, classic, low, high, NULL)
#define INTEGER(key, flags, by_default, classic, low, high) \
    OPTION(key, int64_t, BPN_KIND_INTEGER, flags, by_default, classic, low, high, NULL)
#define JSON(key, kind, flags) {#key, kind, flags, {AUTO, AUTO}, 1, 1, NULL, 0}

const BpnOptionInfo bpn_option_table[BPN_OPTIONS] = {
    [BPN_OPT_PRESET] = ONE_OF(preset, BPN_ANY_EFFORT, BPN_PRESET_DEFAULT, BPN_PRESET_CLASSIC, presets),
    [BPN_OPT_EFFORT] = ONE_OF(effort, BPN_ANY_EFFORT, AUTO, BPN_EFFORT_FAST, efforts),
    [BPN_OPT_HIDDEN] = OPTION(hidden, int32_t, BPN_KIND_LAYERS, BPN_SEARCHABLE | BPN_FIXES_SHAPE, AUTO, 1, 0, BPN_MAX_LAYERS - 1, NULL),
    [BPN_OPT_ACTIVATION] = CHOICE(activation, BPN_SEARCHABLE | BPN_FIXES_SHAPE, BPN_RELU, BPN_SIGMOID, BPN_ACTIVATIONS, hidden_word),
    [BPN_OPT_OUTPUT_ACTIVATION] = CHOICE(output_activation, BPN_FIXES_SHAPE, AUTO, BPN_SIGMOID, BPN_ACTIVATIONS, output_word),
    [BPN_OPT_LOSS] = CHOICE(loss, 0, AUTO, BPN_MSE, BPN_LOSSES, loss_word),
    [BPN_OPT_TWEEDIE_POWER] = NUMBER(tweedie_power, BPN_ABOVE_LOW, 1.5, 1.5, 1, 2),
    [BPN_OPT_QUANTILES] = OPTION(quantiles, bool, BPN_KIND_BOOLEAN, BPN_FIXES_SHAPE | BPN_ANY_EFFORT, false, false, 0, 1, NULL),
    [BPN_OPT_OPTIMIZER] = ONE_OF(optimizer, BPN_SEARCHABLE, BPN_ADAM, BPN_SGD, optimizers),
    [BPN_OPT_LEARNING_RATE] = NUMBER(learning_rate, TUNABLE | BPN_ABOVE_LOW, AUTO, 0.5, 0, 1e30),
    [BPN_OPT_MOMENTUM] = NUMBER(momentum, TUNABLE | BPN_BELOW_HIGH, AUTO, 0, 0, 1),
    [BPN_OPT_BETA1] = NUMBER(beta1, TUNABLE | BPN_BELOW_HIGH, AUTO, 0.9, 0, 1),
    [BPN_OPT_BETA2] = NUMBER(beta2, TUNABLE | BPN_BELOW_HIGH, AUTO, 0.999, 0, 1),
    [BPN_OPT_SCHEDULE] = ONE_OF(schedule, BPN_SEARCHABLE, AUTO, BPN_CONSTANT, schedules),
    [BPN_OPT_L2] = NUMBER(l2, TUNABLE, 0, 0, 0, 1e30),
    [BPN_OPT_WEIGHT_DECAY] = NUMBER(weight_decay, TUNABLE, AUTO, 0, 0, 1e30),
    [BPN_OPT_DROPOUT] = NUMBER(dropout, TUNABLE | BPN_BELOW_HIGH, AUTO, 0, 0, 1),
    [BPN_OPT_BATCH_SIZE] = INTEGER(batch_size, BPN_SEARCHABLE | BPN_OR_ALL, AUTO, 1, 1, UINT32_MAX),
    [BPN_OPT_EPOCHS] = INTEGER(epochs, BPN_SEARCHABLE, AUTO, 1000, 0, INT32_MAX),
    [BPN_OPT_TARGET_LOSS] = NUMBER(target_loss, 0, 0, 0.0001, 0, 1e300),
    [BPN_OPT_MAX_SECONDS] = NUMBER(max_seconds, BPN_ABOVE_LOW | BPN_ANY_EFFORT, AUTO, AUTO, 0, 1e300),
    [BPN_OPT_VALIDATION] = NUMBER(validation, BPN_BELOW_HIGH, AUTO, 0, 0, 1),
    [BPN_OPT_VALIDATION_QUERY] = JSON(validation_query, BPN_KIND_TEXT, BPN_ANY_EFFORT),
    [BPN_OPT_PATIENCE] = INTEGER(patience, 0, AUTO, 0, 0, INT32_MAX),
    [BPN_OPT_SHUFFLE] = OPTION(shuffle, bool, BPN_KIND_BOOLEAN, 0, true, false, 0, 1, NULL),
    [BPN_OPT_SEED] = INTEGER(seed, TUNABLE | BPN_ANY_EFFORT, 0, 0, -LARGEST_EXACT, LARGEST_EXACT),
    [BPN_OPT_ENSEMBLE] = INTEGER(ensemble, BPN_FIXES_SHAPE, AUTO, 1, 1, BPN_MAX_MEMBERS),
    [BPN_OPT_ENCODING] = ONE_OF(encoding, BPN_FIXES_SHAPE, BPN_ENCODING_AUTO, BPN_ENCODING_NONE, encodings),
    [BPN_OPT_CATEGORICAL] = JSON(categorical, BPN_KIND_NAMES, BPN_FIXES_SHAPE | BPN_ANY_EFFORT),
    [BPN_OPT_TEXT] = JSON(text, BPN_KIND_NAMES, BPN_FIXES_SHAPE | BPN_ANY_EFFORT),
    [BPN_OPT_TAGS] = JSON(tags, BPN_KIND_NAMES, BPN_FIXES_SHAPE | BPN_ANY_EFFORT),
    [BPN_OPT_IGNORE] = JSON(ignore, BPN_KIND_NAMES, BPN_ANY_EFFORT),
    [BPN_OPT_WEIGHT_COLUMN] = JSON(weight_column, BPN_KIND_TEXT, BPN_ANY_EFFORT),
    [BPN_OPT_EXPOSURE_COLUMN] = JSON(exposure_column, BPN_KIND_TEXT, BPN_FIXES_SHAPE | BPN_ANY_EFFORT),
    [BPN_OPT_GROUP_COLUMN] = JSON(group_column, BPN_KIND_TEXT, BPN_ANY_EFFORT),
    [BPN_OPT_TIME_COLUMN] = JSON(time_column, BPN_KIND_TEXT, BPN_ANY_EFFORT),
    [BPN_OPT_CLASS_WEIGHT] = JSON(class_weight, BPN_KIND_JSON, BPN_ANY_EFFORT),
    [BPN_OPT_POSITIVE_CLASS] = JSON(positive_class, BPN_KIND_JSON, BPN_ANY_EFFORT),
    [BPN_OPT_THRESHOLD] = JSON(threshold, BPN_KIND_JSON, BPN_ANY_EFFORT),
    [BPN_OPT_ACTIVATE_IF_BETTER] = JSON(activate_if_better, BPN_KIND_TEXT, BPN_ANY_EFFORT),
    [BPN_OPT_INITIAL_WEIGHTS] = JSON(initial_weights, BPN_KIND_JSON, BPN_FIXES_SHAPE),
    [BPN_OPT_WARM_START] = JSON(warm_start, BPN_KIND_TEXT, 0),
    [BPN_OPT_SEARCH] = JSON(search, BPN_KIND_JSON, 0),
    [BPN_OPT_PRECISION] = ONE_OF(precision, 0, AUTO, BPN_FP64, precisions),
    [BPN_OPT_DEVICE] = ONE_OF(device, BPN_ANY_EFFORT, AUTO, AUTO, devices),
};
/* clang-format on */

bool bpn_option_is_json(BpnOption option)
{
    return bpn_option_table[option].field == 0;
}

double bpn_get_option(const BpnOptions *options, BpnOption option)
{
    const void *field = (const char *)options + bpn_option_table[option].field;

    if (!bpn_option_is_set(options, option))
        return NAN;
    switch (bpn_option_table[option].kind) {
    case BPN_KIND_CHOICE:
    case BPN_KIND_LAYERS:
        return *(const int32_t *)field;
    case BPN_KIND_NUMBER:
        return *(const double *)field;
    case BPN_KIND_INTEGER:
        return *(const int64_t *)field == BPN_ALL ? INFINITY : (double)*(const int64_t *)field;
    case BPN_KIND_BOOLEAN:
        return *(const bool *)field;
    case BPN_KIND_TEXT:
    case BPN_KIND_NAMES:
    case BPN_KIND_JSON:
        break;
    }
    return 1;
}

void bpn_set_option(BpnOptions *options, BpnOption option, double value)
{
    void *field = (char *)options + bpn_option_table[option].field;
    uint64_t bit = UINT64_C(1) << option;

    options->set = isnan(value) ? options->set & ~bit : options->set | bit;
    value = isnan(value) ? 0 : value;
    switch (bpn_option_table[option].kind) {
    case BPN_KIND_CHOICE:
    case BPN_KIND_LAYERS:
        *(int32_t *)field = (int32_t)value;
        break;
    case BPN_KIND_NUMBER:
        *(double *)field = value;
        break;
    case BPN_KIND_INTEGER:
        *(int64_t *)field = isinf(value) ? BPN_ALL : (int64_t)value;
        break;
    case BPN_KIND_BOOLEAN:
        *(bool *)field = value != 0;
        break;
    case BPN_KIND_TEXT:
    case BPN_KIND_NAMES:
    case BPN_KIND_JSON:
        break;
    }
}

BpnOptions bpn_preset_options(BpnPreset preset)
{
    BpnOptions options = {.layers = {{16, 0, BPN_SAME_ACTIVATION}}};

    for (int o = 0; o < BPN_OPTIONS; o++)
        bpn_set_option(&options, o, bpn_option_table[o].presets[preset]);
    return options;
}

bool bpn_option_allows(const BpnOptionInfo *info, double value)
{
    if (info->flags & BPN_OR_ALL && value == INFINITY)
        return true;
    if (!(info->flags & BPN_ABOVE_LOW ? value > info->low : value >= info->low) ||
        !(info->flags & BPN_BELOW_HIGH ? value < info->high : value <= info->high))
        return false;
    if (info->kind != BPN_KIND_NUMBER && value != floor(value))
        return false;
    return !info->choice || info->choice((int)value);
}

const char *bpn_option_choice(const BpnOptions *options, BpnOption option)
{
    return bpn_option_table[option].choice((int)bpn_get_option(options, option));
}

double bpn_loss_power(const BpnOptions *options)
{
    return options->loss == BPN_TWEEDIE ? options->tweedie_power : options->loss == BPN_POISSON;
}

bool bpn_option_applies(const BpnOptions *options, BpnOption option)
{
    bool adam = options->optimizer == BPN_ADAM;

    if (option == BPN_OPT_ACTIVATION) {
        bool taken = !bpn_option_is_set(options, BPN_OPT_HIDDEN);

        for (int l = 0; l < options->hidden; l++)
            taken |= options->layers[l].activation == BPN_SAME_ACTIVATION;
        return taken;
    }
    if (option == BPN_OPT_QUANTILES)
        return options->quantiles;
    if (option == BPN_OPT_TWEEDIE_POWER)
        return options->loss == BPN_TWEEDIE;
    if (option == BPN_OPT_EXPOSURE_COLUMN)
        return bpn_loss_traits[options->loss].has_log_link;
    if (option == BPN_OPT_MOMENTUM)
        return !adam;
    if (option == BPN_OPT_BETA1)
        return adam;
    return option != BPN_OPT_BETA2 || options->optimizer != BPN_SGD;
}

void bpn_code_options(BpnCodec *codec, void *structure)
{
    BpnOptions *options = structure;

    for (int o = 0; o < BPN_OPTIONS; o++) {
        const BpnOptionInfo *info = &bpn_option_table[o];
        double value = bpn_code_double(codec, bpn_get_option(options, o));

        if (bpn_code_require(codec, isnan(value) ? isnan(info->presets[BPN_PRESET_DEFAULT])
                                                 : bpn_option_allows(info, value)))
            bpn_set_option(options, o, value);

        /* A value has one spelling, so NaN has no payload and an integer's 0 no sign. */
        double kept = bpn_get_option(options, o);

        bpn_code_require(codec, bpn_bits_of(kept) == bpn_bits_of(value));
    }
    for (int l = 0; !codec->failed && l < options->hidden; l++) {
        BpnHiddenLayer *layer = &options->layers[l];

        layer->units = bpn_code_int(codec, layer->units, 0, BPN_MAX_WIDTH);
        layer->window = bpn_code_int(codec, layer->window, 0, BPN_MAX_WIDTH);
        layer->activation =
            bpn_code_int(codec, layer->activation, BPN_SAME_ACTIVATION, BPN_ACTIVATIONS - 1);
        bpn_code_require(codec, layer->activation == BPN_SAME_ACTIVATION ||
                                    hidden_word(layer->activation));
        bpn_code_require(codec, !layer->units != !layer->window);
    }
}
