/*
 * The automatic encoding scales a number by its median and quartiles, so that outliers cannot
 * flatten the rest, and adds ramps between its quantiles, which let a network step as sharply as a
 * tree does (Gorishniy et al., "On embeddings for numerical features").
 *
 * A date's ramps learn what was special about each month, which is of no use for the months to
 * come. So they have a slot of their own, which is missing beyond the training rows. It is also
 * hidden from some of those (cursor.c), so that the network learns to do with the trend and the
 * seasons.
 */
#include "worker/fit.h"

#include <float.h>

#include "worker/row_weights.h"

#define OUTER_KNOTS 2 /* beyond the data; see bpn_extend_trends */
#define SLOTS_PER_TIME 8
#define LEAST_BINS 3
#define ROUNDING 1e-13 /* of a double, after some arithmetic */
#define FLOAT_ROUNDING (4 * FLT_EPSILON)

#define HOUR 3600.0
#define DAY (24 * HOUR)
#define WEEK (7 * DAY)
#define YEAR (365.2425 * DAY)

typedef struct Fit {
    const BpnRows *rows;
    const BpnSurvey *survey;
    BpnEncoding encoding;
    BpnBinning binning;
    BpnEncoder *encoder;
    int32_t binnable_count;
    BpnSlot **binnable;
} Fit;

static double inverse(double scale)
{
    return scale >= DBL_MIN ? 1 / fmin(scale, DBL_MAX) : 1;
}

static bool has_missing(const Fit *fit, int32_t value)
{
    return fit->survey->values[value].count < (double)fit->rows->table->rows;
}

/* Scaling would blow up the difference between 0.3 and 0.1 + 0.2, and give it a meaning. */
static bool is_constant(const Fit *fit, const BpnField *field, int32_t value)
{
    const BpnValueStats *stats = &fit->survey->values[value];
    bool rounds = fit->encoding == BPN_ENCODING_AUTO && stats->max - stats->min < 1 &&
                  (field->kind == BPN_FIELD_NUMBER || field->kind == BPN_FIELD_ARRAY);
    double rounding = field->cell == BPN_CELL_FLOAT ? FLOAT_ROUNDING : ROUNDING;

    return stats->max - stats->min <= (rounds ? rounding * fabs(stats->max) : 0);
}

/* A value that is constant but for its missing rows still tells something. */
static bool varies(const Fit *fit, const BpnField *field, int32_t value)
{
    return fit->survey->values[value].count > 0 &&
           (!is_constant(fit, field, value) || has_missing(fit, value));
}

static BpnSlot *add_slot(Fit *fit, int32_t value, BpnTransform transform)
{
    BpnSlot *slot = &fit->encoder->slots[fit->encoder->slot_count++];

    *slot = (BpnSlot){.value = value, .transform = transform, .factor = 1};
    return slot;
}

static BpnSpread spread_of(const Fit *fit, const BpnField *field, int32_t value)
{
    const BpnValueStats *stats = &fit->survey->values[value];

    if (fit->encoding != BPN_ENCODING_AUTO)
        return (BpnSpread){stats->mean, stats->deviation};
    if (is_constant(fit, field, value))
        return (BpnSpread){stats->min, 0};
    return field->length >= BPN_LONG_ARRAY ? bpn_guarded_spread(stats) : bpn_quartile_spread(stats);
}

static BpnSlot *add_number(Fit *fit, int32_t value, BpnSpread spread)
{
    BpnSlot *slot =
        add_slot(fit, value, fit->encoding == BPN_ENCODING_AUTO ? BPN_SQUASHED : BPN_SCALED);

    if (fit->encoding == BPN_ENCODING_NONE)
        return slot;
    slot->flags_missing = has_missing(fit, value);
    slot->center = spread.center;
    slot->factor = inverse(spread.scale);
    return slot;
}

static bool add_array(Fit *fit, const BpnField *field, int32_t first)
{
    int32_t length = field->length;
    bool is_long = length >= BPN_LONG_ARRAY;
    double *scales = BPN_JOB_NEW(fit->rows->job, double, length);
    BpnSlot *slots = fit->encoder->slots + fit->encoder->slot_count;
    int32_t varying = 0;

    if (!scales)
        return false;
    for (int32_t v = first; v < first + length; v++) {
        BpnSpread spread = spread_of(fit, field, v);

        add_number(fit, v, spread);
        if (spread.scale > 0)
            scales[varying++] = spread.scale;
    }
    if (!is_long || fit->encoding != BPN_ENCODING_AUTO || varying == 0)
        return true;
    /* Scaling each element alone would magnify the nearly constant ones, such as a corner pixel. */
    bpn_sort_doubles(scales, varying);
    for (int32_t i = 0; i < length; i++) {
        double shared = inverse(scales[varying * 9 / 10]);
        bool constant = is_constant(fit, field, first + i);

        slots[i].factor = constant ? shared : fmin(slots[i].factor, shared);
    }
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

/*
 * Months are not quite twelfths of a year. Where rows come by the month, the twelfths begin some
 * days early, so that a month's first or last day is in the same one every year.
 */
static void add_months(Fit *fit, int32_t value, bool has_days)
{
    add_cycle(fit, value, YEAR, false, 12);
    fit->encoder->slots[fit->encoder->slot_count - 1].center = has_days ? -DAY / 2 : -4 * DAY;
}

/* A cycle that the rows do not span would only repeat their position, and mislead beyond it. */
static void add_cycles(Fit *fit, const BpnField *field, int32_t value)
{
    const BpnValueStats *stats = &fit->survey->values[value];
    double span = stats->max - stats->min;
    bool has_hours = false;
    /* The weekday of the first of a month would only tell the months apart. */
    bool has_days = fit->encoding != BPN_ENCODING_AUTO;

    for (int32_t i = 1; i < stats->sample_count; i++) {
        double step = stats->sample[i] - stats->sample[i - 1];

        has_hours |= fmod(stats->sample[i] - stats->sample[0], DAY) != 0;
        has_days |= step > 0 && step < 27 * DAY;
    }
    if (field->kind == BPN_FIELD_CLOCK || (has_hours && span >= DAY))
        add_cycle(fit, value, DAY, true, stats->count >= 24 * 20 ? 24 : 0);
    if (has_days && span >= WEEK)
        add_cycle(fit, value, WEEK, false, 7);
    if (span >= 0.9 * YEAR)
        add_cycle(fit, value, YEAR, true, 0);
    /* Else a sharp season would be left to the bins, which end with the rows. */
    if (span >= 1.9 * YEAR && fit->encoding == BPN_ENCODING_AUTO)
        add_months(fit, value, has_days);
}

/*
 * Bins need a third value. And how they go on beyond the training rows is settled only after
 * training, so they would mislead the choice of an epoch by rows that lie there: a later period's.
 */
static bool suits_bins(const Fit *fit, int32_t value)
{
    const BpnValueStats *stats = &fit->survey->values[value];

    if (stats->moves_on)
        return false;
    for (int32_t i = 0; i < stats->sample_count; i++)
        if (stats->sample[i] > stats->min && stats->sample[i] < stats->max)
            return true;
    return false;
}

/* The slot for a date's bins. */
static void add_range(Fit *fit, int32_t value)
{
    const BpnValueStats *stats = &fit->survey->values[value];

    if (stats->count < LEAST_BINS * fit->binning.rows_per_bin)
        return;

    BpnSlot *slot = add_slot(fit, value, BPN_IN_RANGE);

    slot->flags_missing = true;
    slot->center = stats->min / 2 + stats->max / 2;
    /* With a little to spare, so that rounding puts neither end outside. */
    slot->factor = (1 - 1e-9) * inverse(fmax(stats->max - slot->center, slot->center - stats->min));
    fit->binnable[fit->binnable_count++] = slot;
}

static bool add_field(Fit *fit, const BpnField *field, int32_t first)
{
    bool useful = fit->encoding == BPN_ENCODING_NONE || field->bag != BPN_NO_BAG;

    for (int32_t v = first; v < first + field->length; v++) {
        const BpnValueStats *stats = &fit->survey->values[v];

        fit->encoder->typical[v] = stats->count > 0 ? bpn_quantile(stats, 0.5) : NAN;
        useful |= varies(fit, field, v);
    }
    if (field->is_exposure) {
        add_slot(fit, first, BPN_EXPOSURE);
        return true;
    }
    if (!useful || field->cell == BPN_CELL_NONE)
        return true;
    if (field->kind == BPN_FIELD_ARRAY)
        return add_array(fit, field, first);
    if (field->kind == BPN_FIELD_CATEGORY) {
        const BpnValueStats *stats = &fit->survey->values[first];
        BpnSlot *slot = add_slot(fit, first, BPN_CATEGORY);

        slot->count = field->label_count - field->rare_labels;
        slot->flags_missing = has_missing(fit, first);
        fit->encoder->typical[first] = field->bag != BPN_NO_BAG ? (double)field->label_count
                                       : stats->sample_count ? stats->sample[bpn_longest_run(stats)]
                                                             : NAN;
        return true;
    }
    BpnSlot *slot = add_number(fit, first, spread_of(fit, field, first));
    bool binned = fit->encoding == BPN_ENCODING_AUTO && suits_bins(fit, first);

    if (binned && field->kind == BPN_FIELD_INSTANT)
        add_range(fit, first);
    else if (binned)
        fit->binnable[fit->binnable_count++] = slot;
    if (field->kind != BPN_FIELD_NUMBER && fit->encoding != BPN_ENCODING_NONE)
        add_cycles(fit, field, first);
    return true;
}

/* The sampled rows in a bin, if no value counts for more than one bin however often it repeats. */
static double rows_per_bin(const BpnValueStats *stats, int32_t bins)
{
    double size = (double)stats->sample_count / bins;
    double before = NAN;

    for (int round = 0; round < 16 && size != before; round++) {
        double total = 0;

        before = size;
        for (int32_t i = 0, length; i < stats->sample_count; i += length) {
            length = bpn_run_length(stats, i);
            total += fmin(length, size);
        }
        size = total / bins;
    }
    return size;
}

static void add_knot(BpnSlot *slot, double z)
{
    /* Knots much closer than this would be one knot to fp32. */
    if (slot->count == 0 || z > slot->knots[slot->count - 1] + 1e-5 * fabs(z) + 1e-12)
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
        length = bpn_run_length(stats, i);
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

/* However many labels the categories have, they leave the numbers a quarter of the inputs. */
static int64_t room_for_bins(const Fit *fit)
{
    const BpnEncoder *encoder = fit->encoder;
    int32_t most = fit->binning.most_inputs;
    int64_t labels = 0;

    for (const BpnSlot *slot = encoder->slots; slot < encoder->slots + encoder->slot_count; slot++)
        labels += slot->transform == BPN_CATEGORY ? bpn_slot_inputs(slot) : 0;
    return most - (bpn_count_inputs(encoder) - labels) - BPN_MIN(labels, most - most / 4);
}

static bool share_out_bins(Fit *fit)
{
    BpnBinning binning = fit->binning;
    int64_t room = room_for_bins(fit);

    for (int32_t b = 0; b < fit->binnable_count; b++) {
        BpnSlot *slot = fit->binnable[b];
        int64_t by_rows = (int64_t)fit->survey->values[slot->value].count / binning.rows_per_bin;
        int64_t bins =
            BPN_MIN(BPN_MIN(by_rows, binning.most_bins), room / fit->binnable_count - OUTER_KNOTS);

        if (bins >= LEAST_BINS && !add_bins(fit, slot, (int32_t)bins))
            return false;
    }
    return true;
}

bool bpn_note_later_rows(const BpnRows *later, BpnSurvey *survey)
{
    const BpnTable *table = later->table;
    BpnSurvey theirs;

    if (!bpn_survey_rows(later, NULL, &theirs))
        return false;
    for (int32_t f = 0, v = 0; f < table->feature_count; v += table->fields[f++].length) {
        BpnFieldKind kind = table->fields[f].kind;

        if (kind != BPN_FIELD_CATEGORY && kind != BPN_FIELD_ARRAY && theirs.values[v].count > 0)
            survey->values[v].moves_on =
                bpn_quantile(&theirs.values[v], 0.05) < survey->values[v].min ||
                bpn_quantile(&theirs.values[v], 0.95) > survey->values[v].max;
    }
    return true;
}

bool bpn_fit_encoder(const BpnRows *rows, const BpnSurvey *survey, BpnEncoding encoding,
                     BpnBinning binning, BpnEncoder *encoder)
{
    BpnJob *job = rows->job;
    const BpnTable *table = rows->table;
    Fit fit = {rows,
               survey,
               encoding,
               binning,
               encoder,
               0,
               BPN_JOB_NEW(job, BpnSlot *, table->feature_count)};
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
    if (bpn_count_inputs(encoder) == 0)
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

static bool fit_target_scales(const BpnRows *rows, const BpnSurvey *survey,
                              const BpnOptions *options, BpnHead *head)
{
    const BpnValueStats *targets = survey->values + rows->feature_values;
    /* A bounded output could not reach standardised targets. */
    bool scaled =
        options->encoding != BPN_ENCODING_NONE && options->output_activation == BPN_LINEAR;
    bool weighs = scaled && options->encoding == BPN_ENCODING_AUTO && rows->table->weighted;
    BpnSpread *weighted = BPN_JOB_NEW(rows->job, BpnSpread, rows->target_values);

    head->center = BPN_JOB_NEW(rows->job, double, rows->target_values);
    head->scale = BPN_JOB_NEW(rows->job, double, rows->target_values);
    if (!weighted || !head->center || !head->scale ||
        (weighs && !bpn_weigh_targets(rows, survey, weighted)))
        return false;
    for (int32_t t = 0; t < rows->target_values; t++) {
        BpnSpread spread =
            weighs ? weighted[t] : (BpnSpread){targets[t].mean, targets[t].deviation};

        /* Huber's threshold is of no use in units that the outliers have set. */
        if (options->encoding == BPN_ENCODING_AUTO && options->loss == BPN_HUBER)
            spread = bpn_quartile_spread(&targets[t]);
        head->center[t] = scaled ? spread.center : 0;
        head->scale[t] = scaled && spread.scale >= DBL_MIN ? fmin(spread.scale, DBL_MAX) : 1;
    }
    return true;
}

/* With the overall rate as the scale, a network starts out near the right answer. */
static bool fit_rates(const BpnRows *rows, const BpnSurvey *survey, const BpnOptions *options,
                      BpnHead *head)
{
    head->scale = BPN_JOB_NEW(rows->job, double, rows->target_values);
    for (int32_t t = 0; head->scale && t < rows->target_values; t++) {
        double rate =
            survey->values[rows->feature_values + t].mean / bpn_mean_exposure(rows, survey);

        head->scale[t] = options->encoding != BPN_ENCODING_NONE && isnormal(rate) ? rate : 1;
    }
    return head->scale != NULL;
}

bool bpn_fit_floors(const BpnRows *rows, const BpnSurvey *survey, const BpnHead *earlier,
                    BpnHead *head)
{
    double *floors = BPN_JOB_NEW(rows->job, double, head->outputs);

    head->floors = NULL;
    for (int32_t t = 0; floors && t < head->outputs; t++) {
        bool had_one = !earlier || (earlier->floors && earlier->floors[t] == 0);

        floors[t] = had_one && survey->values[rows->feature_values + t].min >= 0 ? 0 : -INFINITY;
        head->floors = floors[t] == 0 ? floors : head->floors;
    }
    return floors != NULL;
}

bool bpn_fit_head(const BpnRows *rows, const BpnSurvey *survey, const BpnOptions *options,
                  BpnHead *head)
{
    switch (head->kind) {
    case BPN_HEAD_VALUES:
        return fit_target_scales(rows, survey, options, head);
    case BPN_HEAD_AMOUNTS:
        return fit_rates(rows, survey, options, head);
    case BPN_HEAD_CLASSES:
        break;
    }
    return true;
}
