#include "worker/defaults.h"

#include "model/update.h"

#define FEW_ROWS 4000

static void choose_layers(const BpnDataShape *data, BpnOptions *options)
{
    int32_t width = data->slots >= 256 ? 256 : 128;

    if (bpn_option_is_set(options, BPN_OPT_HIDDEN))
        return;
    options->values[BPN_OPT_HIDDEN] = 3;
    for (int l = 0; l < 3; l++)
        options->hidden[l] = (BpnHiddenLayer){width, 0, BPN_SAME_ACTIVATION};
}

void bpn_choose_defaults(const BpnDataShape *data, BpnOptions *options)
{
    double rows = (double)data->rows;
    bool sgd = bpn_option_is(options, BPN_OPT_OPTIMIZER, BPN_SGD);

    /* What has a fixed default is set already; this covers a request that left it out. */
    for (int o = 0; o < BPN_OPTIONS; o++)
        bpn_option_default(options, o, bpn_option_table[o].presets[BPN_PRESET_DEFAULT]);
    bpn_option_default(options, BPN_OPT_OUTPUT_ACTIVATION, BPN_LINEAR);
    bpn_option_default(options, BPN_OPT_LOSS, BPN_MSE);

    choose_layers(data, options);
    bpn_option_default(options, BPN_OPT_ENSEMBLE, 4);
    bpn_option_default(options, BPN_OPT_VALIDATION, rows < 16 || !data->can_hold_out ? 0 : 0.125);
    bpn_option_default(options, BPN_OPT_BATCH_SIZE, rows < FEW_ROWS ? 64 : 256);

    double steps_per_epoch = ceil(rows / fmin(options->values[BPN_OPT_BATCH_SIZE], rows));

    bpn_option_default(options, BPN_OPT_EPOCHS, fmax(32, ceil(2000 / steps_per_epoch)));
    bpn_option_default(options, BPN_OPT_PATIENCE, 0);
    bpn_option_default(options, BPN_OPT_SCHEDULE, BPN_COSINE);
    bpn_option_default(options, BPN_OPT_LEARNING_RATE, sgd ? 0.02 : 0.002);
    bpn_option_default(options, BPN_OPT_MOMENTUM, sgd ? 0.9 : 0);
    bpn_option_default(options, BPN_OPT_BETA1, 0.9);
    bpn_option_default(options, BPN_OPT_BETA2, 0.95);
    bpn_option_default(options, BPN_OPT_WEIGHT_DECAY, 0.01);
    bpn_option_default(options, BPN_OPT_DROPOUT, options->values[BPN_OPT_HIDDEN] > 0 ? 0.1 : 0);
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
