/* The one option that is large enough to need a parser of its own. */
#ifndef BPN_INITIAL_WEIGHTS_H
#define BPN_INITIAL_WEIGHTS_H

#include "pg/json.h"

/* Reads the option initial_weights. Whether it fits the network is checked by the worker. */
BpnInitialLayer *bpn_parse_initial_weights(const JsonbValue *list, int *layer_count);

#endif
