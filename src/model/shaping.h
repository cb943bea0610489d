/*
 * What training may do to a network's inputs after bpn_expand: centre them, multiply each column's
 * by a learned gate, and drop whole columns from some rows. All of that folds into the first layer
 * afterwards (worker/view.c), so a stored model knows nothing of it.
 *
 * A gate g multiplies its column's inputs, so g dL/dg is the sum of W dL/dW over that column's
 * weights. Adam's first moment already is a running mean of dL/dW. Gates therefore need no part in
 * a step: an engine works out that sum from the moments once every few steps.
 */
#ifndef BPN_SHAPING_H
#define BPN_SHAPING_H

#include "model/network.h"
#include "model/random.h"
#include "model/update.h"

/* Adam's first moment remembers about this many steps. */
#define BPN_GATE_PERIOD 16
#define BPN_LEAST_GATE 0.001 /* at 0 it could never open again */
#define BPN_MOST_GATE 30.0

/* One for each input. A column's inputs are adjacent, and columns count from 0 in order. */
typedef struct BpnInputShaping {
    int32_t column;
    float center;
    float gain; /* the input is (x - center) * gain * gate */
} BpnInputShaping;

/* Zeroed, it is the gate that training starts from. */
typedef struct BpnGate {
    float excess; /* over 1 */
    float second_moment;
} BpnGate;

/* Column dropout draws as a layer beyond the last would. `row` counts from the batch's start. */
BPN_SHARED uint32_t bpn_column_row_key(uint32_t step_key, uint32_t row)
{
    return bpn_dropout_row_key(step_key, BPN_MAX_LAYERS, row);
}

/* Whether the gates move after this step, which counts from 0. */
BPN_SHARED bool bpn_gates_move_after(int64_t step)
{
    return (step + 1) % BPN_GATE_PERIOD == 0;
}

/* `pull` is the sum of weight times first moment. The update is RMSprop's, on the weights'
 * schedule. */
BPN_SHARED BpnGate bpn_move_gate(const BpnMember *member, BpnSchedule schedule, int64_t step,
                                 int64_t total_steps, double pull, BpnGate gate)
{
    const double keep = 0.95;
    double value = 1 + (double)gate.excess;
    double rate = bpn_scheduled_rate(member, schedule, step, total_steps);
    double gradient = pull / value + member->gate_penalty;

    double second = keep * gate.second_moment + (1 - keep) * gradient * gradient;
    int64_t moves = (step + 1) / BPN_GATE_PERIOD;
    double change = rate * member->gate_rate * gradient /
                    (sqrt(second / (1 - pow(keep, (double)moves))) + 1e-12);

    gate.excess = (float)(fmin(fmax(value - change, BPN_LEAST_GATE), BPN_MOST_GATE) - 1);
    gate.second_moment = (float)second;
    return gate;
}

#endif
