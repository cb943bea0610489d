/*
 * A view's knots are some of the model's, so each of its ramps is a sum of the model's ramps, and a
 * constant. A gate scales a weight, and a centre moves the bias. Restating is therefore exact, but
 * for rounding.
 */
#include "worker/view.h"

#include <string.h>

/* The first and the last knot lie beyond the data, and their neighbours at its ends. */
#define END_KNOTS 4

/* With Adam, smaller inputs are learned more slowly. That favours smooth trends over memory. */
#define INDICATOR_GAIN 0.5F

static bool thin_knots(BpnJob *job, BpnSlot *slot, int32_t bins)
{
    const float *all = slot->knots;
    int32_t inner = slot->count - END_KNOTS + 1;

    if (bpn_slot_ramps(slot) == 0 || inner <= bins)
        return true;
    if (bins == 0) {
        slot->count = 0;
        return true;
    }
    slot->knots = BPN_JOB_NEW(job, float, bins + END_KNOTS - 1);
    if (!slot->knots)
        return false;
    slot->knots[0] = all[0];
    for (int32_t b = 0; b <= bins; b++)
        slot->knots[1 + b] = all[1 + (b * inner + bins / 2) / bins];
    slot->knots[bins + 2] = all[slot->count - 1];
    slot->count = bins + END_KNOTS - 1;
    return true;
}

/* Gives a slot's ramps their mean over the sampled rows. `inputs` and `shaping` start at its ramps.
 */
static void center_ramps(const BpnSlot *slot, const BpnValueStats *stats, const BpnInput *inputs,
                         BpnInputShaping *shaping)
{
    int32_t stride = stats->sample_count / 512 + 1;
    float count = (float)bpn_divide_up(stats->sample_count, stride);

    for (int32_t i = 0; i < stats->sample_count; i += stride) {
        float value = (float)bpn_slot_value(slot, stats->sample[i]);

        for (int32_t r = 0; r < bpn_slot_ramps(slot); r++)
            shaping[r].center += bpn_expand(inputs[r], value) / count;
    }
}

static bool shape_inputs(BpnJob *job, const BpnSurvey *survey, BpnView *view)
{
    const BpnEncoder *encoder = &view->encoder;
    int32_t column = -1;
    int32_t value = -1;

    view->shaping = BPN_JOB_NEW(job, BpnInputShaping, encoder->input_count);
    if (!view->shaping)
        return false;
    for (int32_t s = 0, end = 0; s < encoder->slot_count; s++) {
        const BpnSlot *slot = &encoder->slots[s];
        int32_t ramps = bpn_slot_ramps(slot);

        if (bpn_slot_inputs(slot) == 0)
            continue;
        column += slot->value != value;
        value = slot->value;
        for (int32_t i = 0; i < bpn_slot_inputs(slot); i++, end++) {
            BpnInputKind kind = encoder->inputs[end].kind;

            view->shaping[end] = (BpnInputShaping){
                column, 0, kind == BPN_INPUT_RAMP || kind == BPN_INPUT_EQUALS ? INDICATOR_GAIN : 1};
        }
        if (ramps > 0)
            center_ramps(slot, &survey->values[slot->value], encoder->inputs + end - ramps,
                         view->shaping + end - ramps);
    }
    return true;
}

/* A statistic that is counted for each fold lies beyond the model's slots. */
static int32_t training_slot(const BpnEncoder *model, const BpnStatistics *statistics, int32_t slot)
{
    for (int32_t s = 0; model->slots[slot].key_count > 0 && s < statistics->slot_count; s++)
        if (statistics->slots[s] == slot)
            return model->slot_count + s;
    return slot;
}

bool bpn_make_view(BpnJob *job, const BpnEncoder *model, const BpnSurvey *survey,
                   const BpnStatistics *statistics, const BpnRecipe *recipe, BpnView *view)
{
    BpnEncoder *encoder = &view->encoder;

    *view = (BpnView){.encoder = *model, .sources = BPN_JOB_NEW(job, int32_t, model->slot_count)};
    encoder->slots = BPN_JOB_NEW(job, BpnSlot, model->slot_count);
    encoder->slot_count = 0;
    if (!view->sources || !encoder->slots)
        return false;
    for (int32_t s = 0; s < model->slot_count; s++) {
        if (recipe && !recipe->statistics && model->slots[s].key_count > 0)
            continue;
        view->sources[encoder->slot_count] = s;
        encoder->slots[encoder->slot_count] = model->slots[s];
        if (recipe && !thin_knots(job, &encoder->slots[encoder->slot_count], recipe->bins))
            return false;
        encoder->slot_count++;
    }
    if (!bpn_derive_inputs(encoder, &job->arena) ||
        !(view->inputs = BPN_JOB_NEW(job, BpnInput, encoder->input_count)))
        return bpn_out_of_memory(&job->error);
    for (int32_t i = 0; i < encoder->input_count; i++) {
        view->inputs[i] = encoder->inputs[i];
        view->inputs[i].slot =
            training_slot(model, statistics, view->sources[encoder->inputs[i].slot]);
    }
    return !recipe || shape_inputs(job, survey, view);
}

/* One unit's weights, on their way from a view's inputs to the model's. */
typedef struct Restatement {
    const BpnView *view;
    const BpnGate *gates;
    bool fp64;
    const void *from;
    void *to;
    int32_t next_input; /* of the view */
    double bias;
} Restatement;

static double take_weight(Restatement *unit)
{
    BpnInputShaping shaping = unit->view->shaping[unit->next_input];
    double weight = bpn_get_real(unit->from, unit->fp64, unit->next_input++) *
                    (1 + unit->gates[shaping.column].excess) * shaping.gain;

    unit->bias -= weight * shaping.center;
    return weight;
}

/* A falling ramp is 1 less a rising one. `first` is the model's input for the first fine ramp. */
static void restate_ramps(Restatement *unit, const BpnSlot *coarse, const BpnSlot *fine,
                          int32_t first)
{
    for (int32_t c = 0, f = 0; c < bpn_slot_ramps(coarse); c++) {
        double weight = take_weight(unit);
        double slope = weight / ((double)coarse->knots[c + 1] - coarse->knots[c]);

        if (bpn_ramp_falls(coarse, c)) {
            unit->bias += weight;
            slope = -slope;
        }
        for (; f < bpn_slot_ramps(fine) && fine->knots[f] < coarse->knots[c + 1]; f++) {
            double rise = slope * ((double)fine->knots[f + 1] - fine->knots[f]);

            unit->bias += bpn_ramp_falls(fine, f) ? rise : 0;
            bpn_set_real(unit->to, unit->fp64, first + f, bpn_ramp_falls(fine, f) ? -rise : rise);
        }
    }
}

static void restate_unit(Restatement *unit, const BpnEncoder *model)
{
    const BpnView *view = unit->view;

    for (int32_t s = 0, seen = 0, first = 0; seen < view->encoder.slot_count;
         first += bpn_slot_inputs(&model->slots[s++])) {
        const BpnSlot *slot = &model->slots[s];
        int32_t plain = bpn_slot_inputs(slot) - bpn_slot_ramps(slot);

        if (view->sources[seen] != s)
            continue;
        for (int32_t i = 0; i < plain; i++)
            bpn_set_real(unit->to, unit->fp64, first + i, take_weight(unit));
        restate_ramps(unit, &view->encoder.slots[seen++], slot, first + plain);
    }
}

void bpn_restate_weights(const BpnView *view, const BpnPredictor *model, const void *learned,
                         const BpnGate *gates, void *parameters)
{
    const BpnLayer *layer = &model->network.layers[0];
    size_t size = bpn_real_size(model->fp64);
    int64_t weights = bpn_weight_count(layer);
    int64_t inputs = view->encoder.input_count;

    if (!view->shaping) {
        memcpy(parameters, learned, bpn_parameter_count(&model->network) * size);
        return;
    }

    char *biases = (char *)parameters + weights * size;

    memset(parameters, 0, weights * size);
    memcpy(biases, (const char *)learned + inputs * layer->units * size,
           (bpn_parameter_count(&model->network) - weights) * size);
    for (int64_t u = 0; u < layer->units; u++) {
        Restatement unit = {view,
                            gates,
                            model->fp64,
                            (const char *)learned + u * inputs * size,
                            (char *)parameters + u * layer->inputs * size,
                            0,
                            bpn_get_real(biases, model->fp64, u)};

        restate_unit(&unit, &model->encoder);
        bpn_set_real(biases, model->fp64, u, unit.bias);
    }
}
