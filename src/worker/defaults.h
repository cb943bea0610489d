/* The values of "auto", from the size of the data alone, and the network that options describe. */
#ifndef BPN_DEFAULTS_H
#define BPN_DEFAULTS_H

#include "protocol/messages.h"

typedef struct BpnDataShape {
    int64_t rows;
    int32_t slots;
    int32_t inputs;
    int32_t outputs;
    BpnHeadKind head;
    bool has_wild_target; /* which would swamp the squared error */
    bool warm;            /* it goes on from a trained model */
    bool can_hold_out;    /* false if every row is a class of its own */
} BpnDataShape;

/* Sets every option that is left, but for max_seconds and those that wait for the device. */
void bpn_resolve_options(const BpnDataShape *data, BpnOptions *options);

bool bpn_build_network(const BpnDataShape *data, const BpnOptions *options, BpnNetwork *network,
                       BpnError *error);

#endif
