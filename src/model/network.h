/* The shape of a network, and where its parameters lie in a flat array. */
#ifndef BPN_NETWORK_H
#define BPN_NETWORK_H

#include <stdbool.h>
#include <stdint.h>

#include "model/generic.h"

#define BPN_MAX_LAYERS 64 /* the output layer included */
#define BPN_MAX_WIDTH 1048576
#define BPN_MAX_MEMBERS 64

/* The numbers of these enumerations are stored in models: append only. */
typedef enum BpnActivation {
    BPN_LINEAR,
    BPN_RELU,
    BPN_SIGMOID,
    BPN_TANH,
    BPN_GELU,
    BPN_SILU,
    BPN_SOFTMAX
} BpnActivation;
#define BPN_ACTIVATIONS (BPN_SOFTMAX + 1)

typedef enum BpnLoss {
    BPN_MSE,
    BPN_CROSS_ENTROPY,
    BPN_HUBER,
    BPN_TANH_ERROR,
    BPN_POISSON,
    BPN_TWEEDIE
} BpnLoss;
#define BPN_LOSSES (BPN_TWEEDIE + 1)

typedef struct BpnActivationTraits {
    const char *name;
    bool suits_hidden;
    bool suits_output;
    bool gives_probabilities;
    double low; /* the range of its values, where it is bounded on both sides */
    double high;
} BpnActivationTraits;

typedef struct BpnLossTraits {
    const char *name;
    bool needs_probabilities; /* softmax goes with no other loss */
    bool has_log_link;        /* a linear output is the logarithm of the mean */
} BpnLossTraits;

extern const BpnActivationTraits bpn_activation_traits[];
extern const BpnLossTraits bpn_loss_traits[];

typedef struct BpnLayer {
    int32_t inputs;
    int32_t units;
    int32_t window; /* 0 is dense; else unit j sees `window` inputs from j * window on */
    BpnActivation activation;
} BpnLayer;

/* The last layer is dense. */
typedef struct BpnNetwork {
    int32_t layer_count;
    BpnLoss loss;
    BpnLayer layers[BPN_MAX_LAYERS];
    int64_t levels; /* the last outputs, which are quantiles: none, or BPN_LEVELS after one mean */
    double power;   /* with a log link, that of the mean which the variance follows; else 0 */
} BpnNetwork;

BPN_SHARED int32_t bpn_fan_in(const BpnLayer *layer)
{
    return layer->window ? layer->window : layer->inputs;
}

BPN_SHARED int64_t bpn_weight_count(const BpnLayer *layer)
{
    return (int64_t)layer->units * bpn_fan_in(layer);
}

/* A member's parameters are, layer after layer, weights[unit][fan-in] and then bias[unit]. */
BPN_SHARED int64_t bpn_layer_offset(const BpnNetwork *network, int layer)
{
    int64_t offset = 0;

    for (int l = 0; l < layer; l++)
        offset += bpn_weight_count(&network->layers[l]) + network->layers[l].units;
    return offset;
}

BPN_SHARED int64_t bpn_parameter_count(const BpnNetwork *network)
{
    return bpn_layer_offset(network, network->layer_count);
}

BPN_SHARED const BpnLayer *bpn_output_layer(const BpnNetwork *network)
{
    return &network->layers[network->layer_count - 1];
}

#endif
