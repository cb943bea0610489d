/*
 * From a prepared row to the network's inputs and targets.
 *
 * A prepared row is an array of `real`: a slot for each scaled number or category (NaN where a
 * number is missing), then the targets, then the row's weight if there is one. One-hot columns and
 * bins are expanded from the slots a batch at a time, so the expanded table never exists.
 */
#ifndef BPN_EXPAND_H
#define BPN_EXPAND_H

#include <stdbool.h>
#include <stdint.h>

#include "model/generic.h"

typedef struct BpnRowLayout {
    int32_t width;   /* reals in a row */
    int32_t slots;   /* the targets start here */
    bool classified; /* one target, the class's number; else one for each output */
    bool weighted;   /* the last real multiplies the row's loss */
} BpnRowLayout;

typedef enum BpnInputKind {
    BPN_INPUT_VALUE,   /* the slot itself, 0 if missing */
    BPN_INPUT_MISSING, /* 1 if missing */
    BPN_INPUT_RAMP,    /* rises from 0 at `start` to 1 at `start + 1 / slope` */
    BPN_INPUT_EQUALS   /* 1 if the slot is `start` */
} BpnInputKind;

/* How one network input is computed. A slot's inputs are adjacent, and slots come in order. */
typedef struct BpnInput {
    int32_t slot;
    BpnInputKind kind;
    float start;
    float slope;
} BpnInput;

BPN_GENERIC real bpn_ramp(real value, real start, real slope)
{
    real rise = (value - start) * slope;

    rise = rise < 0 ? 0 : rise;
    return rise > 1 ? 1 : rise;
}

/* `value` is the row's slot number input.slot. */
BPN_GENERIC real bpn_expand(BpnInput input, real value)
{
    bool missing = isnan(value);

    value = missing ? 0 : value;
    switch (input.kind) {
    case BPN_INPUT_MISSING:
        return missing ? 1 : 0;
    case BPN_INPUT_RAMP:
        return bpn_ramp(value, (real)input.start, (real)input.slope);
    case BPN_INPUT_EQUALS:
        return value == (real)input.start ? 1 : 0;
    case BPN_INPUT_VALUE:
        break;
    }
    return value;
}

BPN_GENERIC real bpn_row_target(BpnRowLayout layout, const real *row, int32_t output)
{
    if (layout.classified)
        return row[layout.slots] == (real)output ? 1 : 0;
    return row[layout.slots + output];
}

BPN_GENERIC real bpn_row_weight(BpnRowLayout layout, const real *row)
{
    return layout.weighted ? row[layout.width - 1] : 1;
}

#endif
