/* The training options. One table drives parsing, checking, sending and reporting. */
#ifndef BPN_OPTIONS_H
#define BPN_OPTIONS_H

#include "model/codec.h"
#include "model/network.h"

#define BPN_MAX_CANDIDATES 256

typedef enum BpnOption {
    BPN_OPT_PRESET,
    BPN_OPT_HIDDEN,
    BPN_OPT_ACTIVATION,
    BPN_OPT_OUTPUT_ACTIVATION,
    BPN_OPT_LOSS,
    BPN_OPT_OPTIMIZER,
    BPN_OPT_LEARNING_RATE,
    BPN_OPT_MOMENTUM,
    BPN_OPT_BETA1,
    BPN_OPT_BETA2,
    BPN_OPT_SCHEDULE,
    BPN_OPT_L2,
    BPN_OPT_WEIGHT_DECAY,
    BPN_OPT_DROPOUT,
    BPN_OPT_BATCH_SIZE,
    BPN_OPT_EPOCHS,
    BPN_OPT_TARGET_LOSS,
    BPN_OPT_MAX_SECONDS,
    BPN_OPT_VALIDATION,
    BPN_OPT_VALIDATION_QUERY,
    BPN_OPT_PATIENCE,
    BPN_OPT_SHUFFLE,
    BPN_OPT_SEED,
    BPN_OPT_ENSEMBLE,
    BPN_OPT_ENCODING,
    BPN_OPT_CATEGORICAL,
    BPN_OPT_IGNORE,
    BPN_OPT_WEIGHT_COLUMN,
    BPN_OPT_CLASS_WEIGHT,
    BPN_OPT_POSITIVE_CLASS,
    BPN_OPT_INITIAL_WEIGHTS,
    BPN_OPT_WARM_START,
    BPN_OPT_SEARCH,
    BPN_OPT_PRECISION,
    BPN_OPT_DEVICE,
    BPN_OPTIONS
} BpnOption;

typedef enum BpnPreset {
    BPN_PRESET_DEFAULT,
    BPN_PRESET_CLASSIC
} BpnPreset;

typedef enum BpnEncoding {
    BPN_ENCODING_AUTO,
    BPN_ENCODING_STANDARD,
    BPN_ENCODING_NONE
} BpnEncoding;

typedef enum BpnDevice {
    BPN_DEVICE_AUTO,
    BPN_DEVICE_CPU,
    BPN_DEVICE_CUDA
} BpnDevice;

typedef enum BpnOptionKind {
    BPN_KIND_CHOICE,
    BPN_KIND_NUMBER,
    BPN_KIND_INTEGER,
    BPN_KIND_BOOLEAN,
    BPN_KIND_LAYERS,
    /* The rest concern the database, and the backend keeps them as JSON. */
    BPN_KIND_TEXT,
    BPN_KIND_NAMES,
    BPN_KIND_JSON
} BpnOptionKind;

enum {
    BPN_ABOVE_LOW = 1 << 0, /* the bound itself is not allowed */
    BPN_BELOW_HIGH = 1 << 1,
    BPN_OR_ALL = 1 << 2,       /* "all" is allowed, and is infinity */
    BPN_SEARCHABLE = 1 << 3,   /* validation losses are comparable across its values */
    BPN_SIDE_BY_SIDE = 1 << 4, /* networks that differ in it can share a session */
    BPN_FIXES_SHAPE = 1 << 5   /* warm_start takes it from the model */
};

typedef struct BpnOptionInfo {
    const char *key;
    BpnOptionKind kind;
    int flags;
    double presets[2]; /* NaN is "auto", or none */
    double low;
    double high;
    const char *const *choices; /* by their enumeration; "" is not allowed, and NULL ends them */
} BpnOptionInfo;

extern const BpnOptionInfo bpn_option_table[BPN_OPTIONS];
extern const char *const bpn_activation_names[];

#define BPN_SAME_ACTIVATION (-1)

typedef struct BpnHiddenLayer {
    int32_t units; /* one of these two is 0 */
    int32_t window;
    int32_t activation; /* or BPN_SAME_ACTIVATION, for that of the option */
} BpnHiddenLayer;

typedef struct BpnOptions {
    /* NaN until it is known. That of `hidden` counts the layers; a JSON option's is 1 if given. */
    double values[BPN_OPTIONS];
    BpnHiddenLayer hidden[BPN_MAX_LAYERS - 1];
} BpnOptions;

static inline bool bpn_option_is_set(const BpnOptions *options, BpnOption option)
{
    return !isnan(options->values[option]);
}

/* Whether an option has this value, which it cannot if it is not set. */
static inline bool bpn_option_is(const BpnOptions *options, BpnOption option, int value)
{
    return options->values[option] == value;
}

static inline void bpn_option_default(BpnOptions *options, BpnOption option, double value)
{
    if (!bpn_option_is_set(options, option))
        options->values[option] = value;
}

bool bpn_option_allows(const BpnOptionInfo *info, double value);
/* The name of a choice that is set. */
const char *bpn_option_choice(const BpnOptions *options, BpnOption option);
/* False for a setting that the chosen optimiser does not have, or an activation that no layer
 * takes. */
bool bpn_option_applies(const BpnOptions *options, BpnOption option);
void bpn_code_options(BpnCodec *codec, void *options);

#endif
