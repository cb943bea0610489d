/* The traits of each activation and loss. Their arithmetic is in activation.h and loss.h. */
#include "model/network.h"

#include "model/arena.h"

const BpnActivationTraits bpn_activation_traits[] = {
    [BPN_LINEAR] = {"linear", true, true, false, -INFINITY, INFINITY},
    [BPN_RELU] = {"relu", true, false, false, -INFINITY, INFINITY},
    [BPN_SIGMOID] = {"sigmoid", true, true, true, 0, 1},
    [BPN_TANH] = {"tanh", true, true, false, -1, 1},
    [BPN_GELU] = {"gelu", true, false, false, -INFINITY, INFINITY},
    [BPN_SILU] = {"silu", true, false, false, -INFINITY, INFINITY},
    [BPN_SOFTMAX] = {"softmax", false, true, true, 0, 1},
};
BPN_CHECK_TRAITS(bpn_activation_traits, BPN_ACTIVATIONS);

const BpnLossTraits bpn_loss_traits[] = {
    [BPN_MSE] = {"mse", false, false},        [BPN_CROSS_ENTROPY] = {"cross_entropy", true, false},
    [BPN_HUBER] = {"huber", false, false},    [BPN_TANH_ERROR] = {"tanh", false, false},
    [BPN_POISSON] = {"poisson", false, true}, [BPN_TWEEDIE] = {"tweedie", false, true},
};
BPN_CHECK_TRAITS(bpn_loss_traits, BPN_LOSSES);
