/* The optimisers and the learning-rate schedule. */
#ifndef BPN_UPDATE_H
#define BPN_UPDATE_H

#include <stdbool.h>
#include <stdint.h>

#include "model/generic.h"

typedef enum BpnOptimizer {
    BPN_ADAM,
    BPN_SGD,
    BPN_RMSPROP
} BpnOptimizer;

typedef enum BpnSchedule {
    BPN_CONSTANT,
    BPN_COSINE
} BpnSchedule;

/* What may differ between networks that train side by side. */
typedef struct BpnMember {
    uint64_t seed; /* of its row order and dropout */
    double learning_rate;
    double momentum;
    double beta1;
    double beta2;
    double l2;
    double weight_decay;
    double dropout;
    bool dropout_fades; /* as column dropout always does */

    /* These matter only where a plan shapes its inputs: see shaping.h. */
    double gate_rate;    /* in multiples of the learning rate; 0 keeps the gates at 1 */
    double gate_penalty; /* what the loss is charged for each gate's size */
    double column_dropout;

    int32_t slot_shift; /* see BpnPlan's common_slots */
} BpnMember;

/* The factors of one member's update at one step, as positions in an array of `real`. */
enum {
    BPN_RULE_RATE,   /* with Adam's first bias correction */
    BPN_RULE_SHRINK, /* 1 - rate * weight_decay */
    BPN_RULE_L2,
    BPN_RULE_KEEP1,   /* momentum or beta1 */
    BPN_RULE_TAKE1,   /* 1 - beta1 */
    BPN_RULE_KEEP2,   /* beta2 */
    BPN_RULE_TAKE2,   /* 1 - beta2 */
    BPN_RULE_UNBIAS2, /* Adam's second bias correction, for the root */
    BPN_RULE_SIZE
};

/* For a step counted from 0. */
BPN_SHARED double bpn_scheduled_rate(const BpnMember *member, BpnSchedule schedule, int64_t step,
                                     int64_t total_steps)
{
    double k = (double)step + 1;
    double steps = (double)total_steps;

    switch (schedule) {
    case BPN_CONSTANT:
        break;
    case BPN_COSINE:
        return member->learning_rate *
               fmin(k / (0.05 * steps), (1 + cos(3.14159265358979323846 * (k - 1) / steps)) / 2);
    }
    return member->learning_rate;
}

/*
 * Dropout that fades is whole for 40% of the steps and gone after 90%. The last steps then fit the
 * network as it will predict, which removes the bias that dropout gives a regression.
 */
BPN_SHARED double bpn_faded(double dropout, int64_t step, int64_t total_steps)
{
    return dropout * fmin(fmax(1.8 - 2 * (double)step / (double)total_steps, 0.0), 1.0);
}

BPN_SHARED double bpn_step_dropout(const BpnMember *member, int64_t step, int64_t total_steps)
{
    return member->dropout_fades ? bpn_faded(member->dropout, step, total_steps) : member->dropout;
}

/* Fills rule[BPN_RULE_SIZE] for a step counted from 0. Slow: compute it once a step. */
BPN_GENERIC void bpn_step_rule(const BpnMember *member, BpnOptimizer optimizer,
                               BpnSchedule schedule, int64_t step, int64_t total_steps, real *rule)
{
    double k = (double)step + 1;
    double rate = bpn_scheduled_rate(member, schedule, step, total_steps);
    bool adam = optimizer == BPN_ADAM;

    rule[BPN_RULE_RATE] = (real)(adam ? rate / (1 - pow(member->beta1, k)) : rate);
    rule[BPN_RULE_SHRINK] = (real)(1 - rate * member->weight_decay);
    rule[BPN_RULE_L2] = (real)member->l2;
    rule[BPN_RULE_KEEP1] = (real)(adam ? member->beta1 : member->momentum);
    rule[BPN_RULE_TAKE1] = (real)(1 - member->beta1);
    rule[BPN_RULE_KEEP2] = (real)member->beta2;
    rule[BPN_RULE_TAKE2] = (real)(1 - member->beta2);
    rule[BPN_RULE_UNBIAS2] = (real)(adam ? 1 / sqrt(1 - pow(member->beta2, k)) : 1);
}

/*
 * Returns a parameter's next value, given the mean gradient of the batch's loss. The two moments
 * start at 0; SGD leaves `second` alone.
 */
BPN_GENERIC real bpn_update(BpnOptimizer optimizer, const real *rule, bool is_bias, real value,
                            real gradient, real *first, real *second)
{
    if (!is_bias) {
        gradient += rule[BPN_RULE_L2] * value;
        value *= rule[BPN_RULE_SHRINK];
    }
    if (optimizer == BPN_SGD) {
        *first = rule[BPN_RULE_KEEP1] * *first + gradient;
        return value - rule[BPN_RULE_RATE] * *first;
    }
    *second = rule[BPN_RULE_KEEP2] * *second + rule[BPN_RULE_TAKE2] * gradient * gradient;
    real root = BPN_MATH(sqrt)(*second) * rule[BPN_RULE_UNBIAS2] + (real)1e-8;

    switch (optimizer) {
    case BPN_RMSPROP:
        *first = rule[BPN_RULE_KEEP1] * *first + gradient / root;
        return value - rule[BPN_RULE_RATE] * *first;
    case BPN_ADAM:
    case BPN_SGD: /* it has returned */
        break;
    }
    *first = rule[BPN_RULE_KEEP1] * *first + rule[BPN_RULE_TAKE1] * gradient;
    return value - rule[BPN_RULE_RATE] * (*first / root);
}

#endif
