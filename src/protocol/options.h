/*
 * The training options. One table drives parsing, checking, sending and reporting, and everything
 * else reads the typed fields of BpnOptions. A new option is a name here, a field, a row of the
 * table and, if it can be "auto", a rule in worker/defaults.c.
 */
#ifndef BPN_OPTIONS_H
#define BPN_OPTIONS_H

#include "model/codec.h"
#include "model/network.h"
#include "model/precision.h"
#include "model/update.h"

#define BPN_MAX_CANDIDATES 256

typedef enum BpnOption {
    BPN_OPT_PRESET,
    BPN_OPT_EFFORT,
    BPN_OPT_HIDDEN,
    BPN_OPT_ACTIVATION,
    BPN_OPT_OUTPUT_ACTIVATION,
    BPN_OPT_LOSS,
    BPN_OPT_TWEEDIE_POWER,
    BPN_OPT_QUANTILES,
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
    BPN_OPT_TEXT,
    BPN_OPT_TAGS,
    BPN_OPT_IGNORE,
    BPN_OPT_WEIGHT_COLUMN,
    BPN_OPT_EXPOSURE_COLUMN,
    BPN_OPT_GROUP_COLUMN,
    BPN_OPT_TIME_COLUMN,
    BPN_OPT_CLASS_WEIGHT,
    BPN_OPT_POSITIVE_CLASS,
    BPN_OPT_THRESHOLD,
    BPN_OPT_ACTIVATE_IF_BETTER,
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

typedef enum BpnEffort {
    BPN_EFFORT_FAST,
    BPN_EFFORT_THOROUGH
} BpnEffort;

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
    BPN_OR_ALL = 1 << 2,       /* "all" is allowed, and is BPN_ALL */
    BPN_SEARCHABLE = 1 << 3,   /* validation losses are comparable across its values */
    BPN_SIDE_BY_SIDE = 1 << 4, /* networks that differ in it can share a session */
    BPN_FIXES_SHAPE = 1 << 5,  /* warm_start takes it from the model */
    BPN_ANY_EFFORT = 1 << 6    /* it describes neither the network nor its training */
};

typedef struct BpnOptionInfo {
    const char *key;
    BpnOptionKind kind;
    int flags;
    double presets[2]; /* NaN is "auto", or none */
    double low;
    double high;
    const char *(*choice)(int value); /* the word for a value up to `high`; NULL if not allowed */
    size_t field;                     /* its offset in BpnOptions */
} BpnOptionInfo;

extern const BpnOptionInfo bpn_option_table[BPN_OPTIONS];

#define BPN_SAME_ACTIVATION (-1)
#define BPN_ALL INT64_MAX

typedef struct BpnHiddenLayer {
    int32_t units; /* one of these two is 0 */
    int32_t window;
    int32_t activation; /* or BPN_SAME_ACTIVATION, for that of the option */
} BpnHiddenLayer;

/* The field of an option that is not set is 0. The worker sets all but max_seconds. */
typedef struct BpnOptions {
    uint64_t set; /* a bit for each BpnOption, which is all that a JSON option has here */

    BpnPreset preset;
    BpnEffort effort;
    int32_t hidden; /* the number of layers */
    BpnHiddenLayer layers[BPN_MAX_LAYERS - 1];
    BpnActivation activation;
    BpnActivation output_activation;
    BpnLoss loss;
    double tweedie_power;
    bool quantiles;
    BpnOptimizer optimizer;
    double learning_rate;
    double momentum;
    double beta1;
    double beta2;
    BpnSchedule schedule;
    double l2;
    double weight_decay;
    double dropout;
    int64_t batch_size;
    int64_t epochs;
    double target_loss;
    double max_seconds;
    double validation;
    int64_t patience;
    bool shuffle;
    int64_t seed;
    int64_t ensemble;
    BpnEncoding encoding;
    BpnPrecision precision;
    BpnDevice device;
} BpnOptions;

static inline bool bpn_option_is_set(const BpnOptions *options, BpnOption option)
{
    return options->set >> option & 1;
}

/* Whether the backend keeps the option's value, as JSON. */
bool bpn_option_is_json(BpnOption option);

/* For code that goes through the table, any option as a number: NaN if not set, "all" infinite. */
double bpn_get_option(const BpnOptions *options, BpnOption option);
void bpn_set_option(BpnOptions *options, BpnOption option, double value);

static inline void bpn_option_default(BpnOptions *options, BpnOption option, double value)
{
    if (!bpn_option_is_set(options, option))
        bpn_set_option(options, option, value);
}

BpnOptions bpn_preset_options(BpnPreset preset);

bool bpn_option_allows(const BpnOptionInfo *info, double value);

/* The word for a choice that is set. */
const char *bpn_option_choice(const BpnOptions *options, BpnOption option);

/* False for a setting that the chosen optimiser lacks, or an activation that no layer takes. */
bool bpn_option_applies(const BpnOptions *options, BpnOption option);
/* As a network has it. */
double bpn_loss_power(const BpnOptions *options);

void bpn_code_options(BpnCodec *codec, void *options);

#endif
