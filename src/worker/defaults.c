/* Resolves "auto". docs/options.md states each rule, and must change with it. */
#include "worker/defaults.h"

#define FEW_ROWS 4000
#define MANY_ROWS 100000

#define MOST_HELD_OUT 125000
#define LEAST_STEPS 2000
#define HIDDEN_LAYERS 3
#define FEW_OUTPUTS 8

static void choose_layers(const BpnDataShape *data, BpnOptions *options)
{
    bool large = data->slots >= BPN_MANY_NUMBERS || data->outputs > 64 || data->rows > MANY_ROWS;
    /* Eight networks of 192 are as good as of 256 on smaller tables, and predict a row sooner. */
    int32_t units = large ? 256 : options->effort == BPN_EFFORT_THOROUGH ? 192 : 128;

    if (bpn_option_is_set(options, BPN_OPT_HIDDEN))
        return;
    bpn_set_option(options, BPN_OPT_HIDDEN, HIDDEN_LAYERS);
    for (int l = 0; l < HIDDEN_LAYERS; l++)
        options->layers[l] = (BpnHiddenLayer){units, 0, BPN_SAME_ACTIVATION};
}

BpnLayerWidths bpn_resolve_layers(const BpnDataShape *data, BpnOptions *options)
{
    choose_layers(data, options);

    BpnLayerWidths widths = {fmax(data->slots / 2.0, 128), options->hidden > 0 ? INFINITY : 0};

    for (int l = 0; l < options->hidden; l++) {
        widths.widest = fmax(widths.widest, options->layers[l].units);
        widths.narrowest = fmin(widths.narrowest, options->layers[l].units);
    }
    return widths;
}

void bpn_default_epochs(const BpnDataShape *data, double passes, double least_steps,
                        BpnOptions *options)
{
    double rows = (double)data->rows;
    double steps_per_epoch = ceil(rows / fmin((double)options->batch_size, rows));

    bpn_option_default(options, BPN_OPT_EPOCHS,
                       ceil(fmax(fmax(passes, 4), least_steps / steps_per_epoch)));
}

void bpn_default_rate(double rate, BpnOptions *options)
{
    rate *= fmin(sqrt((double)options->batch_size / 64), 1);
    bpn_option_default(options, BPN_OPT_LEARNING_RATE, fmax(rint(rate * 1e5), 1) / 1e5);
}

void bpn_default_batch_size(const BpnDataShape *data, BpnOptions *options)
{
    bpn_option_default(options, BPN_OPT_BATCH_SIZE,
                       data->rows < FEW_ROWS           ? 64
                       : data->rows <= 10L * MANY_ROWS ? 256
                                                       : 512);
}

/* More rows need fewer passes, and few rows need enough steps. */
static void choose_length(const BpnDataShape *data, BpnOptions *options)
{
    double rows = (double)data->rows;
    double passes = (data->slots >= BPN_MANY_NUMBERS ? 20 : 32) * fmin(sqrt(MANY_ROWS / rows), 1);

    bpn_default_batch_size(data, options);

    bool validates = options->validation > 0 || data->has_validation_rows;

    bpn_default_epochs(data, passes, data->warm ? 0 : LEAST_STEPS, options);
    /* The cosine schedule makes its gains late, so a short patience would cut them off. */
    bpn_option_default(options, BPN_OPT_PATIENCE,
                       validates ? fmax(ceil((double)options->epochs * 0.4), 10) : 0);
}

static void choose_update(const BpnDataShape *data, BpnOptions *options)
{
    bool sgd = options->optimizer == BPN_SGD;
    BpnLayerWidths widths = bpn_resolve_layers(data, options);

    /* Adam moves every weight alike, so a unit with more inputs moves further at the same rate. */
    bpn_default_rate(sgd ? 0.02 : 0.768 / widths.widest, options);
    bpn_option_default(options, BPN_OPT_SCHEDULE, BPN_COSINE);
    bpn_option_default(options, BPN_OPT_MOMENTUM, sgd ? 0.9 : 0);
    bpn_option_default(options, BPN_OPT_BETA1, 0.9);
    bpn_option_default(options, BPN_OPT_BETA2, 0.95);
    bpn_option_default(options, BPN_OPT_WEIGHT_DECAY, sgd ? 0.001 : 0.1);
    /* Dropout biases a regression's values, and leaves too little of a narrow layer. */
    bpn_option_default(
        options, BPN_OPT_DROPOUT,
        bpn_head_traits[data->head].has_classes && widths.narrowest >= BPN_LEAST_ROOMY_WIDTH ? 0.1
                                                                                             : 0);
}

static BpnLoss choose_loss(const BpnDataShape *data, BpnActivation output)
{
    switch (data->head) {
    case BPN_HEAD_AMOUNTS:
        return BPN_POISSON;
    case BPN_HEAD_VALUES:
        return output == BPN_SOFTMAX ? BPN_CROSS_ENTROPY : BPN_MSE;
    case BPN_HEAD_CLASSES:
        return bpn_activation_traits[output].gives_probabilities ? BPN_CROSS_ENTROPY : BPN_MSE;
    }
    __builtin_unreachable();
}

double bpn_usual_validation(int64_t rows)
{
    return fmin(0.125, MOST_HELD_OUT / (double)rows);
}

void bpn_resolve_options(const BpnDataShape *data, BpnOptions *options)
{
    bpn_option_default(options, BPN_OPT_LOSS, choose_loss(data, options->output_activation));

    bpn_option_default(options, BPN_OPT_ENSEMBLE, options->effort == BPN_EFFORT_THOROUGH ? 8 : 4);
    bpn_option_default(options, BPN_OPT_VALIDATION,
                       data->rows < 8 || !data->can_hold_out ? 0
                                                             : bpn_usual_validation(data->rows));
    choose_length(data, options);
    choose_update(data, options);
}

/* Tokens' weights are most of a model's size and work, and few outputs need few of them. */
int32_t bpn_token_units(const BpnNetwork *network)
{
    int32_t units = network->layers[0].units;
    int32_t wanted = bpn_output_layer(network)->units > FEW_OUTPUTS ? 128 : 32;

    return network->layer_count == 1 ? units : BPN_MIN(units, wanted);
}

bool bpn_build_network(const BpnDataShape *data, const BpnOptions *options, BpnNetwork *network,
                       BpnError *error)
{
    int hidden = options->hidden;
    int32_t inputs = data->inputs;

    *network = (BpnNetwork){hidden + 1,
                            options->loss,
                            {{0}},
                            options->quantiles ? BPN_LEVELS : 0,
                            bpn_loss_power(options)};
    for (int l = 0; l < hidden; l++) {
        BpnHiddenLayer layer = options->layers[l];

        if (layer.window && inputs % layer.window != 0)
            return BPN_FAIL(error, BPN_ERR_OPTION,
                            "Choose a window that divides the layer's inputs.",
                            "layer %d of option \"hidden\" has a window of %d, but %d inputs",
                            l + 1, layer.window, inputs);
        if (layer.activation == BPN_SAME_ACTIVATION)
            layer.activation = (int32_t)options->activation;
        network->layers[l] = (BpnLayer){inputs, layer.window ? inputs / layer.window : layer.units,
                                        layer.window, layer.activation};
        inputs = network->layers[l].units;
    }
    network->layers[hidden] =
        (BpnLayer){inputs, data->outputs + (int32_t)network->levels, 0, options->output_activation};
    return true;
}
