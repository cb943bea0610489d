/* Each function has a case for each kind of head, so the compiler lists what a new kind needs. */
#include "model/head.h"

#include "model/elementary.h"
#include "model/reals.h"

const BpnHeadTraits bpn_head_traits[] = {
    [BPN_HEAD_VALUES] = {"regression", "mean", false},
    [BPN_HEAD_CLASSES] = {"classification", "commonest class", true},
    [BPN_HEAD_AMOUNTS] = {"regression", "mean", false},
};
BPN_CHECK_TRAITS(bpn_head_traits, BPN_HEAD_KINDS);

int32_t bpn_target_values(const BpnHead *head)
{
    switch (head->kind) {
    case BPN_HEAD_VALUES:
    case BPN_HEAD_AMOUNTS:
        return head->outputs;
    case BPN_HEAD_CLASSES:
        return 1;
    }
    __builtin_unreachable();
}

double bpn_least_answer(const BpnHead *head)
{
    return head->kind == BPN_HEAD_AMOUNTS ? 0 : head->floors ? head->floors[0] : -INFINITY;
}

double bpn_as_output(const BpnHead *head, double value)
{
    return (value - (head->center ? head->center[0] : 0)) / head->scale[0];
}

double bpn_exposure_weight(const BpnHead *head, double exposure)
{
    if (exposure == 0 || exposure == 1 || head->power == 1)
        return exposure;
    return bpn_exp((2 - head->power) * bpn_log(exposure));
}

double bpn_prepare_targets(const BpnHead *head, const double *targets, double exposure, bool fp64,
                           void *prepared)
{
    for (int32_t l = 0; l < head->levels; l++)
        bpn_set_real(prepared, fp64, 1 + l, bpn_as_output(head, targets[0]));
    switch (head->kind) {
    case BPN_HEAD_VALUES:
        for (int32_t t = 0; t < head->outputs; t++)
            bpn_set_real(prepared, fp64, t, (targets[t] - head->center[t]) / head->scale[t]);
        return 1;
    case BPN_HEAD_CLASSES:
        bpn_set_real(prepared, fp64, 0, targets[0]);
        return head->class_weights[(int32_t)targets[0]];
    case BPN_HEAD_AMOUNTS:
        /* The deviance of the rate, so weighted, is that of the amount: no engine needs an offset.
         */
        for (int32_t t = 0; t < head->outputs; t++)
            bpn_set_real(prepared, fp64, t,
                         exposure > 0 ? targets[t] / exposure / head->scale[t] : 1);
        return bpn_exposure_weight(head, exposure);
    }
    __builtin_unreachable();
}

static void finish_quantiles(const BpnHead *head, double *quantiles)
{
    double least = bpn_least_answer(head);

    bpn_settle_quantiles(head->shifts, quantiles);
    for (int32_t l = 0; l < head->levels; l++) {
        quantiles[l] = (head->center ? head->center[0] : 0) + head->scale[0] * quantiles[l];
        quantiles[l] = quantiles[l] < least && isfinite(quantiles[l]) ? least : quantiles[l];
    }
}

void bpn_finish_outputs(const BpnHead *head, const void *mean, double exposure, bool fp64,
                        double *outputs)
{
    for (int32_t o = head->outputs; o < head->outputs + head->levels; o++)
        outputs[o] = bpn_get_real(mean, fp64, o);
    if (head->shifts)
        finish_quantiles(head, outputs + head->outputs);
    for (int32_t o = 0; o < head->outputs; o++) {
        outputs[o] = bpn_get_real(mean, fp64, o);
        switch (head->kind) {
        case BPN_HEAD_VALUES:
            outputs[o] = head->center[o] + head->scale[o] * outputs[o];
            if (head->floors && outputs[o] < head->floors[o] && isfinite(outputs[o]))
                outputs[o] = head->floors[o];
            break;
        case BPN_HEAD_AMOUNTS:
            outputs[o] = exposure * (head->scale[o] * bpn_exp(outputs[o]));
            break;
        case BPN_HEAD_CLASSES:
            break;
        }
    }
}

static int32_t score_classes(const BpnHead *head, double *outputs)
{
    int32_t best = 0;

    if (bpn_has_probabilities(head)) {
        double sum = 0;

        /* A class weighted w times looked w times as common to the network. */
        for (int32_t c = 0; c < head->outputs; c++) {
            outputs[c] /= head->class_weights[c];
            sum += outputs[c];
        }
        for (int32_t c = 0; c < head->outputs; c++)
            outputs[c] = sum > 0 ? outputs[c] / sum : 1.0 / head->outputs;
    }
    if (head->threshold.set) {
        int32_t positive = head->threshold.positive;

        return outputs[positive] >= head->threshold.probability ? positive : 1 - positive;
    }
    for (int32_t c = 1; c < head->outputs; c++)
        if (outputs[c] > outputs[best])
            best = c;
    return best;
}

int32_t bpn_score_outputs(const BpnHead *head, double *outputs)
{
    switch (head->kind) {
    case BPN_HEAD_VALUES:
    case BPN_HEAD_AMOUNTS:
        return 0;
    case BPN_HEAD_CLASSES:
        return score_classes(head, outputs);
    }
    __builtin_unreachable();
}

BpnTally *bpn_start_tally(const BpnHead *head, int32_t labels, int32_t positive, int64_t rows,
                          bool weighted, BpnArena *arena)
{
    switch (head->kind) {
    case BPN_HEAD_VALUES:
    case BPN_HEAD_AMOUNTS:
        return bpn_tally_regression(arena, head->outputs, head->power, weighted);
    case BPN_HEAD_CLASSES:
        return bpn_tally_classes(arena, head->outputs, labels, positive, rows, weighted);
    }
    __builtin_unreachable();
}

void bpn_count_scores(const BpnHead *head, BpnTally *tally, const double *targets,
                      const double *scores, int32_t predicted, double weight)
{
    switch (head->kind) {
    case BPN_HEAD_VALUES:
    case BPN_HEAD_AMOUNTS:
        bpn_count_values(tally, targets, scores, weight);
        break;
    case BPN_HEAD_CLASSES:
        bpn_count_class(tally, (int32_t)targets[0], predicted,
                        bpn_has_probabilities(head) ? scores : NULL, weight);
        break;
    }
}

void bpn_code_head(BpnCodec *codec, BpnHead *head, const BpnNetwork *network)
{
    const BpnLayer *output_layer = bpn_output_layer(network);

    head->kind = bpn_code_int(codec, head->kind, 0, BPN_HEAD_KINDS - 1);
    head->link = output_layer->activation;
    head->levels = (int32_t)network->levels;
    head->outputs = output_layer->units - head->levels;
    if (!bpn_code_require(
            codec, head->levels == 0 ||
                       (head->outputs == 1 && !bpn_has_classes(head) && head->link == BPN_LINEAR)))
        return;
    head->power = network->power;
    bpn_code_require(codec, (head->kind == BPN_HEAD_AMOUNTS) ==
                                bpn_loss_traits[network->loss].has_log_link);
    switch (head->kind) {
    case BPN_HEAD_AMOUNTS:
        bpn_code_require(codec, head->link == BPN_LINEAR);
        head->scale = bpn_code_reals(codec, head->scale, head->outputs, sizeof(double));
        for (int32_t t = 0; t < head->outputs && !codec->failed; t++)
            bpn_code_require(codec, head->scale[t] > 0);
        break;
    case BPN_HEAD_VALUES:
        head->center = bpn_code_reals(codec, head->center, head->outputs, sizeof(double));
        head->scale = bpn_code_reals(codec, head->scale, head->outputs, sizeof(double));
        break;
    case BPN_HEAD_CLASSES:
        bpn_code_require(codec, head->outputs >= 2 && head->outputs <= BPN_MAX_CLASSES);
        head->class_weights =
            bpn_code_reals(codec, head->class_weights, head->outputs, sizeof(double));
        for (int32_t c = 0; c < head->outputs && !codec->failed; c++)
            bpn_code_require(codec, head->class_weights[c] > 1e-100);
        break;
    }
}

void bpn_code_quantiles(BpnCodec *codec, BpnHead *head)
{
    if (head->levels > 0)
        head->shifts = bpn_code_reals(codec, head->shifts, head->levels, sizeof(double));
}

void bpn_code_floors(BpnCodec *codec, BpnHead *head)
{
    bpn_code_require(codec, head->kind == BPN_HEAD_VALUES);
    head->floors = bpn_code_numbers(codec, head->floors, head->outputs, sizeof(double));
    for (int32_t t = 0; t < head->outputs && !codec->failed; t++)
        bpn_code_require(codec, head->floors[t] < INFINITY);
}

void bpn_code_threshold(BpnCodec *codec, BpnHead *head)
{
    BpnThreshold *threshold = &head->threshold;

    threshold->set = true;
    threshold->positive = bpn_code_int(codec, threshold->positive, 0, 1);
    threshold->probability = bpn_code_double(codec, threshold->probability);
    bpn_code_require(codec, bpn_has_probabilities(head) && head->outputs == 2 &&
                                threshold->probability >= 0 && threshold->probability <= 1);
}
