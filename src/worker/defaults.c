#include "worker/defaults.h"

#include "model/update.h"

#define FEW_ROWS 4000
#define MANY_ROWS 100000
#define MANY_NUMBERS 256 /* in a row: pixels or an embedding */
#define MOST_HELD_OUT 125000
#define LEAST_STEPS 2000
#define HIDDEN_LAYERS 3

static void choose_layers(const BpnDataShape *data, BpnOptions *options)
{
    bool large = data->slots >= MANY_NUMBERS || data->outputs > 64 || data->rows > MANY_ROWS;

    if (bpn_option_is_set(options, BPN_OPT_HIDDEN))
        return;
    options->values[BPN_OPT_HIDDEN] = HIDDEN_LAYERS;
    for (int l = 0; l < HIDDEN_LAYERS; l++)
        options->hidden[l] = (BpnHiddenLayer){large ? 256 : 128, 0, BPN_SAME_ACTIVATION};
}

/* More rows need fewer passes, and few rows need enough steps. */
static void choose_length(const BpnDataShape *data, BpnOptions *options)
{
    double rows = (double)data->rows;
    double passes = (data->slots >= MANY_NUMBERS ? 20 : 32) * fmin(sqrt(MANY_ROWS / rows), 1);

    bpn_option_default(options, BPN_OPT_BATCH_SIZE,
                       rows < FEW_ROWS          ? 64
                       : rows <= 10 * MANY_ROWS ? 256
                                                : 512);

    double steps_per_epoch = ceil(rows / fmin(options->values[BPN_OPT_BATCH_SIZE], rows));
    bool validates = options->values[BPN_OPT_VALIDATION] > 0 ||
                     bpn_option_is_set(options, BPN_OPT_VALIDATION_QUERY);

    bpn_option_default(options, BPN_OPT_EPOCHS,
                       ceil(fmax(fmax(passes, 4), data->warm ? 0 : LEAST_STEPS / steps_per_epoch)));
    /* The cosine schedule makes its gains late, so a short patience would cut them off. */
    bpn_option_default(options, BPN_OPT_PATIENCE,
                       validates ? fmax(ceil(options->values[BPN_OPT_EPOCHS] * 0.4), 10) : 0);
}

static void choose_update(const BpnDataShape *data, BpnOptions *options)
{
    bool sgd = bpn_option_is(options, BPN_OPT_OPTIMIZER, BPN_SGD);
    double widest = fmax(data->slots / 2.0, 128);
    double narrowest = options->values[BPN_OPT_HIDDEN] > 0 ? INFINITY : 0;

    for (int l = 0; l < options->values[BPN_OPT_HIDDEN]; l++) {
        widest = fmax(widest, options->hidden[l].units);
        narrowest = fmin(narrowest, options->hidden[l].units);
    }
    /* Adam moves every weight alike, so a unit with more inputs moves further at the same rate. */
    double rate = sgd ? 0.02 : 0.768 / widest;

    rate *= fmin(sqrt(options->values[BPN_OPT_BATCH_SIZE] / 64), 1);
    bpn_option_default(options, BPN_OPT_LEARNING_RATE, fmax(rint(rate * 1e5), 1) / 1e5);
    bpn_option_default(options, BPN_OPT_SCHEDULE, BPN_COSINE);
    bpn_option_default(options, BPN_OPT_MOMENTUM, sgd ? 0.9 : 0);
    bpn_option_default(options, BPN_OPT_BETA1, 0.9);
    bpn_option_default(options, BPN_OPT_BETA2, 0.95);
    bpn_option_default(options, BPN_OPT_WEIGHT_DECAY, sgd ? 0.001 : 0.1);
    /* Dropout biases a regression's values, and leaves too little of a narrow layer. */
    bpn_option_default(options, BPN_OPT_DROPOUT, data->classifies && narrowest >= 32 ? 0.1 : 0);
}

void bpn_choose_defaults(const BpnDataShape *data, BpnOptions *options)
{
    /* The backend has set these already, but a request is not trusted to be whole. */
    for (int o = 0; o < BPN_OPTIONS; o++)
        bpn_option_default(options, o, bpn_option_table[o].presets[BPN_PRESET_DEFAULT]);
    bpn_option_default(options, BPN_OPT_OUTPUT_ACTIVATION, BPN_LINEAR);
    bpn_option_default(options, BPN_OPT_LOSS, BPN_MSE);

    bpn_option_default(options, BPN_OPT_ENSEMBLE, 4);
    bpn_option_default(options, BPN_OPT_VALIDATION,
                       data->rows < 8 || !data->can_hold_out
                           ? 0
                           : fmin(0.125, MOST_HELD_OUT / (double)data->rows));
    choose_layers(data, options);
    choose_length(data, options);
    choose_update(data, options);
}

bool bpn_build_network(const BpnDataShape *data, const BpnOptions *options, BpnNetwork *network,
                       BpnError *error)
{
    int hidden = (int)options->values[BPN_OPT_HIDDEN];
    int32_t inputs = data->inputs;

    *network = (BpnNetwork){hidden + 1, (BpnLoss)options->values[BPN_OPT_LOSS], {{0}}};
    for (int l = 0; l < hidden; l++) {
        BpnHiddenLayer layer = options->hidden[l];

        if (layer.window && inputs % layer.window != 0)
            return BPN_FAIL(error, BPN_ERR_OPTION,
                            "Choose a window that divides the layer's inputs.",
                            "layer %d of option \"hidden\" has a window of %d, but %d inputs",
                            l + 1, layer.window, inputs);
        if (layer.activation == BPN_SAME_ACTIVATION)
            layer.activation = (int32_t)options->values[BPN_OPT_ACTIVATION];
        network->layers[l] = (BpnLayer){inputs, layer.window ? inputs / layer.window : layer.units,
                                        layer.window, layer.activation};
        inputs = network->layers[l].units;
    }
    network->layers[hidden] = (BpnLayer){inputs, data->outputs, 0,
                                         (BpnActivation)options->values[BPN_OPT_OUTPUT_ACTIVATION]};
    return true;
}
