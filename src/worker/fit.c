/*
 * The automatic encoding scales a number by its median and quartiles, so that outliers cannot
 * flatten the rest, and adds ramps between its quantiles, which let a network step as sharply as a
 * tree does (Gorishniy et al., "On embeddings for numerical features").
 */
#include "worker/fit.h"

#include <float.h>

#define MOST_BINS 32
#define ROWS_PER_BIN 200
#define INPUTS_WITH_BINS 1000 /* bins are added only while the inputs stay below this */
#define OUTER_KNOTS 2         /* beyond the data; see bpn_extend_trends */
#define SLOTS_PER_TIME 6

#define HOUR 3600.0
#define DAY (24 * HOUR)
#define WEEK (7 * DAY)
#define YEAR (365.2425 * DAY)

typedef struct Fit {
    const BpnRows *rows;
    const BpnSurvey *survey;
    BpnEncoding encoding;
    BpnEncoder *encoder;
    int32_t binnable_count;
    BpnSlot **binnable;
} Fit;

static double quantile(const BpnValueStats *stats, double share)
{
    return stats->sample_count ? stats->sample[(int32_t)(share * (stats->sample_count - 1) + 0.5)]
                               : stats->mean;
}

/* How many sampled values from `first` on are equal. */
static int32_t run_length(const BpnValueStats *stats, int32_t first)
{
    int32_t end = first + 1;

    while (end < stats->sample_count && stats->sample[end] == stats->sample[first])
        end++;
    return end - first;
}

static double commonest(const BpnValueStats *stats)
{
    double value = NAN;
    int32_t most = 0;

    for (int32_t i = 0, length; i < stats->sample_count; i += length) {
        length = run_length(stats, i);
        if (length > most)
            value = stats->sample[i];
        most = BPN_MAX(most, length);
    }
    return value;
}

static double robust_scale(const BpnValueStats *stats)
{
    double median = quantile(stats, 0.5);
    double scale = quantile(stats, 0.75) - quantile(stats, 0.25);
    int32_t below = 0;

    if (scale > 0)
        return scale;
    if (stats->sample_count == 0)
        return stats->deviation;
    /* Most rows have one value, so take the typical distance of the others from it. */
    while (stats->sample[below] < median)
        below++;
    int32_t above = below + run_length(stats, below);

    if (above < stats->sample_count)
        scale = stats->sample[(above + stats->sample_count) / 2] - median;
    if (below > 0)
        scale = fmax(scale, median - stats->sample[below / 2]);
    return scale > 0 ? scale : stats->max - stats->min;
}

static double inverse(double scale)
{
    return scale >= DBL_MIN ? 1 / fmin(scale, DBL_MAX) : 1;
}

static bool has_missing(const Fit *fit, int32_t value)
{
    return fit->survey->values[value].count < (double)fit->rows->table->rows;
}

/* A value that is constant but for its missing rows still tells something. */
static bool varies(const Fit *fit, int32_t value)
{
    const BpnValueStats *stats = &fit->survey->values[value];

    return stats->count > 0 && (stats->min < stats->max || has_missing(fit, value));
}

static BpnSlot *add_slot(Fit *fit, int32_t value, BpnTransform transform)
{
    BpnSlot *slot = &fit->encoder->slots[fit->encoder->slot_count++];

    *slot = (BpnSlot){.value = value, .transform = transform, .factor = 1};
    return slot;
}

static BpnSlot *add_number(Fit *fit, int32_t value, double least_scale)
{
    const BpnValueStats *stats = &fit->survey->values[value];
    bool automatic = fit->encoding == BPN_ENCODING_AUTO;
    BpnSlot *slot = add_slot(fit, value, automatic ? BPN_SQUASHED : BPN_SCALED);

    if (fit->encoding == BPN_ENCODING_NONE)
        return slot;
    slot->flags_missing = has_missing(fit, value);
    slot->center = automatic ? quantile(stats, 0.5) : stats->mean;
    slot->factor = inverse(fmax(automatic ? robust_scale(stats) : stats->deviation, least_scale));
    return slot;
}

/* Scaling each element alone would magnify the nearly constant ones, such as a corner pixel. */
static bool add_array(Fit *fit, int32_t first, int32_t length)
{
    double least_scale = 0;

    if (length >= BPN_LONG_ARRAY && fit->encoding == BPN_ENCODING_AUTO) {
        double *deviations = BPN_JOB_NEW(fit->rows->job, double, length);
        int32_t varying = 0;

        if (!deviations)
            return false;
        for (int32_t v = first; v < first + length; v++)
            if (fit->survey->values[v].deviation > 0)
                deviations[varying++] = fit->survey->values[v].deviation;
        bpn_sort_doubles(deviations, varying);
        least_scale = varying ? deviations[varying * 9 / 10] : 0;
    }
    for (int32_t v = first; v < first + length; v++)
        add_number(fit, v, least_scale);
    return true;
}

static void add_cycle(Fit *fit, int32_t value, double period, bool smooth, int32_t parts)
{
    for (BpnTransform wave = BPN_SINE_WAVE; smooth && wave <= BPN_COSINE_WAVE; wave++)
        add_slot(fit, value, wave)->factor = 1 / period;
    if (parts > 0) {
        BpnSlot *slot = add_slot(fit, value, BPN_CYCLE_PART);

        slot->factor = 1 / period;
        slot->count = parts;
    }
}

/* A cycle that the rows do not span would only repeat their position, and mislead beyond it. */
static void add_cycles(Fit *fit, const BpnField *field, int32_t value)
{
    const BpnValueStats *stats = &fit->survey->values[value];
    double span = stats->max - stats->min;
    bool has_hours = false;

    for (int32_t i = 1; i < stats->sample_count; i++)
        has_hours |= fmod(stats->sample[i] - stats->sample[0], DAY) != 0;
    if (field->kind == BPN_FIELD_CLOCK || (has_hours && span >= DAY))
        add_cycle(fit, value, DAY, true, stats->count >= 24 * 20 ? 24 : 0);
    if (span >= WEEK)
        add_cycle(fit, value, WEEK, false, 7);
    if (span >= 0.9 * YEAR)
        add_cycle(fit, value, YEAR, true, 0);
}

static bool add_field(Fit *fit, const BpnField *field, int32_t first)
{
    bool useful = fit->encoding == BPN_ENCODING_NONE;

    for (int32_t v = first; v < first + field->length; v++) {
        const BpnValueStats *stats = &fit->survey->values[v];

        fit->encoder->typical[v] = stats->count > 0 ? quantile(stats, 0.5) : NAN;
        useful |= varies(fit, v);
    }
    if (!useful || field->cell == BPN_CELL_NONE)
        return true;
    if (field->kind == BPN_FIELD_ARRAY)
        return add_array(fit, first, field->length);
    if (field->kind == BPN_FIELD_CATEGORY) {
        BpnSlot *slot = add_slot(fit, first, BPN_CATEGORY);

        slot->count = field->label_count;
        slot->flags_missing = has_missing(fit, first);
        fit->encoder->typical[first] = commonest(&fit->survey->values[first]);
        return true;
    }
    BpnSlot *slot = add_number(fit, first, 0);
    const BpnValueStats *stats = &fit->survey->values[first];

    for (int32_t i = 0; fit->encoding == BPN_ENCODING_AUTO && i < stats->sample_count; i++)
        if (stats->sample[i] > stats->min && stats->sample[i] < stats->max) {
            fit->binnable[fit->binnable_count++] = slot;
            break;
        }
    if (field->kind != BPN_FIELD_NUMBER && fit->encoding != BPN_ENCODING_NONE)
        add_cycles(fit, field, first);
    return true;
}

/* The sampled rows in a bin, if no value counts for more than one bin however often it repeats. */
static double rows_per_bin(const BpnValueStats *stats, int32_t bins)
{
    double size = (double)stats->sample_count / bins;

    for (int round = 0; round < 16; round++) {
        double total = 0;

        for (int32_t i = 0, length; i < stats->sample_count; i += length) {
            length = run_length(stats, i);
            total += fmin(length, size);
        }
        size = total / bins;
    }
    return size;
}

static void add_knot(BpnSlot *slot, double z)
{
    /* Knots much closer than this would be one knot to fp32. */
    if (slot->count == 0 || z > slot->knots[slot->count - 1] + 1e-4)
        slot->knots[slot->count++] = (float)z;
}

static bool add_bins(Fit *fit, BpnSlot *slot, int32_t bins)
{
    const BpnValueStats *stats = &fit->survey->values[slot->value];
    double low = bpn_slot_value(slot, stats->min);
    double high = bpn_slot_value(slot, stats->max);
    double size = rows_per_bin(stats, bins);
    double filled = 0;

    if (high - low < 0.01)
        return true;
    slot->knots = BPN_JOB_NEW(fit->rows->job, float, bins + 1 + OUTER_KNOTS);
    if (!slot->knots)
        return false;
    add_knot(slot, low - (high - low) / 2);
    add_knot(slot, low);
    for (int32_t i = 0, length; i < stats->sample_count && slot->count <= bins; i += length) {
        length = run_length(stats, i);
        filled += fmin(length, size);
        if (filled >= size) {
            add_knot(slot, bpn_slot_value(slot, stats->sample[i]));
            filled -= size;
        }
    }
    add_knot(slot, high);
    add_knot(slot, high + (high - low) / 2);
    return true;
}

static bool share_out_bins(Fit *fit)
{
    int64_t room = INPUTS_WITH_BINS - bpn_count_inputs(fit->encoder);

    for (int32_t b = 0; b < fit->binnable_count; b++) {
        BpnSlot *slot = fit->binnable[b];
        int64_t by_rows = (int64_t)fit->survey->values[slot->value].count / ROWS_PER_BIN;
        int64_t bins =
            BPN_MIN(BPN_MIN(by_rows, MOST_BINS), room / fit->binnable_count - OUTER_KNOTS);

        if (bins >= 3 && !add_bins(fit, slot, (int32_t)bins))
            return false;
    }
    return true;
}

bool bpn_fit_encoder(const BpnRows *rows, const BpnSurvey *survey, BpnEncoding encoding,
                     BpnEncoder *encoder)
{
    BpnJob *job = rows->job;
    const BpnTable *table = rows->table;
    Fit fit = {rows,    survey, encoding,
               encoder, 0,      BPN_JOB_NEW(job, BpnSlot *, table->feature_count)};
    int32_t value = 0;

    *encoder = (BpnEncoder){
        .value_count = rows->feature_values,
        .typical = BPN_JOB_NEW(job, double, rows->feature_values),
        .rejects_missing = encoding == BPN_ENCODING_NONE,
        .slots =
            BPN_JOB_NEW(job, BpnSlot, rows->feature_values + SLOTS_PER_TIME * table->feature_count),
    };
    if (!fit.binnable || !encoder->typical || !encoder->slots)
        return false;
    for (int32_t f = 0; f < table->feature_count; value += table->fields[f++].length)
        if (!add_field(&fit, &table->fields[f], value))
            return false;
    if (encoder->slot_count == 0)
        return BPN_FAIL(&job->error, BPN_ERR_DATA, "Select a column whose values vary and repeat.",
                        "no feature column has anything to learn from");
    if (!share_out_bins(&fit))
        return false;
    if (bpn_count_inputs(encoder) > BPN_MAX_WIDTH)
        return BPN_FAIL(&job->error, BPN_ERR_LIMIT, "Select fewer columns.",
                        "the columns encode to %lld inputs, and the limit is %d",
                        (long long)bpn_count_inputs(encoder), BPN_MAX_WIDTH);
    return bpn_derive_inputs(encoder, &job->arena) || bpn_out_of_memory(&job->error);
}

bool bpn_fit_targets(const BpnRows *rows, const BpnSurvey *survey, bool scaled,
                     BpnPredictor *predictor)
{
    predictor->target_center = BPN_JOB_NEW(rows->job, double, rows->target_values);
    predictor->target_scale = BPN_JOB_NEW(rows->job, double, rows->target_values);
    if (!predictor->target_center || !predictor->target_scale)
        return false;
    for (int32_t t = 0; t < rows->target_values; t++) {
        const BpnValueStats *stats = &survey->values[rows->feature_values + t];

        predictor->target_center[t] = scaled ? stats->mean : 0;
        predictor->target_scale[t] = scaled && stats->deviation >= DBL_MIN ? stats->deviation : 1;
    }
    return true;
}
