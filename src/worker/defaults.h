/* The values of "auto", from the size of the data alone, and the network that options describe. */
#ifndef BPN_DEFAULTS_H
#define BPN_DEFAULTS_H

#include "protocol/messages.h"

#define BPN_LEAST_ROOMY_WIDTH 32 /* a narrower layer has no units to spare for dropout */
#define BPN_MANY_NUMBERS 256     /* in a row: pixels or an embedding */

typedef struct BpnDataShape {
    int64_t rows;
    int32_t slots;
    int32_t inputs;
    bool has_language;
    int32_t outputs;
    BpnHeadKind head;

    bool warm;                /* it goes on from a trained model */
    bool has_validation_rows; /* besides its own */
    bool can_hold_out;        /* false if every row is a class of its own */
} BpnDataShape;

typedef struct BpnLayerWidths {
    double widest;    /* at least 128, and counting half of a row's slots as a layer */
    double narrowest; /* 0 without a dense hidden layer */
} BpnLayerWidths;

/* Sets `hidden` if it is left, and describes the layers that the options then have. */
BpnLayerWidths bpn_resolve_layers(const BpnDataShape *data, BpnOptions *options);

/* Sets the epochs if they are left: so many passes, but enough for so many steps. The batch size is
 * set. */
void bpn_default_epochs(const BpnDataShape *data, double passes, double least_steps,
                        BpnOptions *options);

/* Sets the learning rate if it is left, less for a small batch. The batch size is set. */
void bpn_default_batch_size(const BpnDataShape *data, BpnOptions *options);
void bpn_default_rate(double rate, BpnOptions *options);

/* The share of so many rows to hold out. */
double bpn_usual_validation(int64_t rows);

/* Sets every option that is left, but for max_seconds and those that wait for the device. */
void bpn_resolve_options(const BpnDataShape *data, BpnOptions *options);

/* How many of the first layer's units see tokens. */
int32_t bpn_token_units(const BpnNetwork *network);

bool bpn_build_network(const BpnDataShape *data, const BpnOptions *options, BpnNetwork *network,
                       BpnError *error);

#endif
