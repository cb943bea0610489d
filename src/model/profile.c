/*
 * A value has drifted if its population stability index (PSI) is large, or if many more rows than
 * before are missing, unseen or out of range. Few rows make all of these noisy, so each must also
 * exceed what chance would give two samples of these sizes about once in 30,000 times.
 */
#include "model/profile.h"

#define NUMBER_BINS 10
#define LEAST_BIN_ROWS 10 /* a bin with fewer measures little but noise */

#define LARGE_PSI 0.2
#define MISSING_RISE 0.08
#define FEW_MISSING                                                                                \
    0.005                  /* fewer count as this many, or a handful of NULLs would swamp the PSI  \
                            */
#define STRANGER_RISE 0.02 /* of unseen categories, and of numbers out of range */
#define DEVIATIONS 4.0

/* Without a profile, this many rows may have lacked a label in training with no notice given. */
#define UNKNOWN_UNSEEN 0.2

static int32_t run_length(const double *sample, int32_t count, int32_t first)
{
    int32_t end = first;

    while (end < count && sample[end] == sample[first])
        end++;
    return end - first;
}

static void add_edge(BpnSketch *sketch, double edge, int32_t rows)
{
    sketch->edges[sketch->edge_count] = edge;
    sketch->shares[sketch->edge_count++] = (float)rows;
}

/*
 * A very common value has a bin to itself, and the others share out their own rows. Otherwise an
 * amount that is mostly 0 would have one bin for all the rest, which no change of unit could move.
 */
static void bin_numbers(BpnSketch *sketch, const double *sample, int32_t count)
{
    int32_t common = BPN_MAX(count / NUMBER_BINS, LEAST_BIN_ROWS);
    int32_t others = 0;

    for (int32_t i = 0, length; i < count; i += length) {
        length = run_length(sample, count, i);
        others += length < common ? length : 0;
    }

    int32_t size = BPN_MAX(others / NUMBER_BINS, LEAST_BIN_ROWS);

    /* Its neighbours may be too rare for the sample, as the other value of a flag can be. */
    if (count > 0 && run_length(sample, count, 0) >= common && sketch->low < sample[0])
        add_edge(sketch, nextafter(sample[0], -INFINITY), 0);
    for (int32_t i = 0, start = 0, length; i < count && sketch->edge_count < BPN_MOST_EDGES - 1;
         i += length) {
        length = run_length(sample, count, i);
        if (i > start && (length >= common || (i - start >= size && count - i >= size / 2))) {
            add_edge(sketch, sample[i - 1], i - start);
            start = i;
        }
        if (length >= common && sample[i] < sketch->high) {
            add_edge(sketch, sample[i], length);
            start = i + length;
        }
    }
}

static int32_t count_labels_with(const BpnSketch *sketch, const double *sample, int32_t count,
                                 int32_t least)
{
    int32_t labels = 0;

    for (int32_t i = 0, length; i < count; i += length) {
        length = run_length(sample, count, i);
        labels += length >= least && sample[i] < sketch->labels;
    }
    return labels;
}

/* New rows lack a label about as often as these have none, or one of their own (Good and Turing).
 */
static void bin_categories(BpnSketch *sketch, const double *sample, int32_t count)
{
    int32_t least = LEAST_BIN_ROWS;

    while (count_labels_with(sketch, sample, count, least) > BPN_MOST_EDGES)
        least += least / 4;
    for (int32_t i = 0, length; i < count; i += length) {
        length = run_length(sample, count, i);
        if (length == 1 || sample[i] >= sketch->labels)
            sketch->unseen += length;
        else if (length >= least)
            add_edge(sketch, sample[i], length);
    }
}

bool bpn_draw_sketch(BpnSketch *sketch, const double *sample, int32_t count, double missing,
                     BpnArena *arena)
{
    double per_row = count > 0 ? (1 - missing) / count : 0;
    double rest = count;

    sketch->edges = BPN_NEW(arena, double, BPN_MOST_EDGES);
    sketch->shares = BPN_NEW(arena, float, BPN_MOST_BINS);
    if (!sketch->edges || !sketch->shares)
        return false;
    sketch->unseen = 0;
    if (sketch->labels >= 0)
        bin_categories(sketch, sample, count);
    else
        bin_numbers(sketch, sample, count);
    sketch->unseen = fmin(sketch->unseen * per_row, 1);
    for (int32_t b = 0; b < sketch->edge_count; b++) {
        rest -= sketch->shares[b];
        sketch->shares[b] = (float)(sketch->shares[b] * per_row);
    }
    sketch->shares[sketch->edge_count] = (float)(count > 0 ? rest * per_row : 1 - missing);
    sketch->shares[sketch->edge_count + 1] = (float)missing;
    sketch->rows = count > 0 ? llround(1 / per_row) : 1;
    return true;
}

int32_t bpn_prediction_sketches(const BpnHead *head)
{
    return bpn_sketched_count(bpn_target_values(head));
}

static BpnSketch blank_sketch(int32_t position, int32_t labels)
{
    return (BpnSketch){
        .position = position, .labels = labels, .unseen = NAN, .low = NAN, .high = NAN};
}

BpnSketch bpn_blank_prediction_sketch(const BpnHead *head, int32_t number)
{
    return blank_sketch(bpn_sketched_element(bpn_target_values(head), number),
                        bpn_has_classes(head) && head->outputs > 2 ? head->outputs : -1);
}

double bpn_sketched_score(const BpnSketch *sketch, const double *scores, int32_t predicted)
{
    return sketch->labels >= 0 ? predicted : scores[sketch->position];
}

/* The value at a knot, moved outwards by more than the knot was rounded. */
static double value_at_knot(const BpnSlot *slot, double knot, double outwards)
{
    double z = knot + outwards * (2e-5 * fabs(knot) + 1e-9);

    if (fabs(z) >= BPN_SQUASH_END)
        return outwards * INFINITY;
    if (fabs(z) > BPN_SQUASH_START)
        z = copysign(BPN_SQUASH_START + expm1(fabs(z) - BPN_SQUASH_START), z);
    return slot->center + z / slot->factor;
}

/* The knots next to the outermost ones are the least and the greatest value of the training rows.
 */
static bool infer_sketch(const BpnSlot *slot, BpnArena *arena, BpnSketch *sketch)
{
    if (slot->transform == BPN_SQUASHED && slot->count >= 4) {
        sketch->low = value_at_knot(slot, slot->knots[1], -1);
        sketch->high = value_at_knot(slot, slot->knots[slot->count - 2], 1);
    }
    sketch->shares = BPN_NEW(arena, float, 2);
    if (!sketch->shares)
        return false;
    sketch->shares[0] = sketch->shares[1] = NAN;
    if (!slot->flags_missing)
        sketch->shares[1] = 0;
    return true;
}

bool bpn_infer_profile(const BpnModel *model, BpnArena *arena, BpnProfile *profile)
{
    const BpnEncoder *encoder = &model->predictor.encoder;
    const BpnSlot *slot = encoder->slots;
    const BpnSlot *last = slot + encoder->slot_count - 1;

    *profile = (BpnProfile){.sketches = BPN_NEW(arena, BpnSketch, encoder->value_count)};
    if (!profile->sketches)
        return false;
    for (const BpnColumn *column = model->features; column < model->features + model->feature_count;
         column++)
        for (int32_t e = 0; column->used && e < bpn_sketched_count(column->length); e++) {
            BpnSketch *sketch = &profile->sketches[profile->count++];

            *sketch = blank_sketch(column->first_value + bpn_sketched_element(column->length, e),
                                   column->categorical ? column->label_count : -1);
            while (slot < last && slot->value < sketch->position)
                slot++;
            if (!infer_sketch(slot, arena, sketch))
                return false;
        }
    profile->feature_count = profile->count;
    return true;
}

void bpn_count_in_bins(const BpnSketch *sketch, double value, BpnBinCounts *counts)
{
    int32_t bin = 0;

    for (int32_t e = 0; e < sketch->edge_count; e++)
        bin += sketch->edges[e] < value;
    if (isnan(value))
        bin = sketch->edge_count + 1;
    else if (sketch->labels >= 0 && bin < sketch->edge_count && sketch->edges[bin] != value)
        bin = sketch->edge_count;
    counts->bins[bin]++;
    counts->unseen += sketch->labels >= 0 && value >= sketch->labels;
    counts->out_of_range += value < sketch->low || value > sketch->high;
}

/* The variance of a difference between the two samples' means, for values whose own is 1. */
static double sampling_variance(const BpnSketch *sketch, double rows)
{
    return 1 / rows + (sketch->rows > 0 ? 1 / (double)sketch->rows : 0);
}

static bool has_risen(const BpnSketch *sketch, double count, double rows, double usual,
                      double least)
{
    double old_rows = (double)sketch->rows;
    double pooled = (count + usual * old_rows) / (rows + old_rows);

    return count / rows - usual > least &&
           (count - 1) / rows - usual >
               DEVIATIONS * sqrt(pooled * (1 - pooled) * sampling_variance(sketch, rows));
}

bool bpn_too_many_unseen(const BpnSketch *sketch, double unseen, double rows)
{
    return has_risen(sketch, unseen, rows, isnan(sketch->unseen) ? UNKNOWN_UNSEEN : sketch->unseen,
                     STRANGER_RISE);
}

/* An empty bin counts as half a row, but never as more than the other side has. */
static double stability_index(const BpnSketch *sketch, const BpnBinCounts *counts, double rows)
{
    double index = 0;

    for (int32_t b = 0; b < sketch->edge_count + 2; b++) {
        double share = (double)counts->bins[b] / rows;
        double before =
            sketch->shares[b] > 0 ? sketch->shares[b] : fmin(0.5 / (double)sketch->rows, share);
        double now = share > 0 ? share : fmin(0.5 / rows, before);

        if (b == sketch->edge_count + 1) {
            before = fmax(before, FEW_MISSING);
            now = fmax(now, FEW_MISSING);
        }
        if (now != before)
            index += (now - before) * log(now / before);
    }
    return index;
}

/* By chance alone, PSI follows chi-squared. This is Wilson and Hilferty's quantile of that. */
static double index_by_chance(const BpnSketch *sketch, double rows)
{
    double freedom = sketch->edge_count + 1;
    double spread = 2 / (9 * freedom);

    return freedom * pow(1 - spread + DEVIATIONS * sqrt(spread), 3) *
           sampling_variance(sketch, rows);
}

BpnDrift bpn_measure_drift(const BpnSketch *sketch, const BpnBinCounts *counts)
{
    double missing = (double)counts->bins[sketch->edge_count + 1];
    double outside = (double)counts->out_of_range;
    double rows = 0;

    for (int32_t b = 0; b < sketch->edge_count + 2; b++)
        rows += (double)counts->bins[b];

    BpnDrift drift = {.psi = sketch->rows > 0 ? stability_index(sketch, counts, rows) : NAN,
                      .missing = missing / rows,
                      .unseen = (double)counts->unseen / rows,
                      .out_of_range =
                          sketch->labels < 0 && isnan(sketch->low) ? NAN : outside / rows};
    /* A new value is as likely as any other to be the least or the greatest of all. */
    double usually_outside = sketch->rows > 0 ? 2 / ((double)sketch->rows + 2) : 0;

    drift.drifted =
        drift.psi > fmax(LARGE_PSI, index_by_chance(sketch, rows)) ||
        has_risen(sketch, missing, rows, sketch->shares[sketch->edge_count + 1], MISSING_RISE) ||
        bpn_too_many_unseen(sketch, (double)counts->unseen, rows) ||
        has_risen(sketch, outside, rows, usually_outside, STRANGER_RISE);
    return drift;
}

static void code_sketch(BpnCodec *codec, void *structure)
{
    BpnSketch *sketch = structure;

    sketch->position = bpn_code_int(codec, sketch->position, 0, BPN_MAX_WIDTH);
    sketch->labels = bpn_code_int(codec, sketch->labels, -1, INT32_MAX);
    sketch->rows = bpn_code_int64(codec, sketch->rows, 0, INT64_MAX);
    sketch->unseen = bpn_code_double(codec, sketch->unseen);
    sketch->low = bpn_code_double(codec, sketch->low);
    sketch->high = bpn_code_double(codec, sketch->high);
    sketch->edge_count = bpn_code_int(codec, sketch->edge_count, 0, BPN_MOST_EDGES);
    sketch->edges = bpn_code_reals(codec, sketch->edges, sketch->edge_count, sizeof(double));
    sketch->shares = bpn_code_numbers(codec, sketch->shares, sketch->edge_count + 2, sizeof(float));
}

void bpn_code_profile(BpnCodec *codec, BpnProfile *profile, const BpnPredictor *predictor)
{
    int32_t values = predictor->encoder.value_count;

    profile->feature_count = bpn_code_int(codec, profile->feature_count, 0, values);
    profile->count =
        bpn_code_int(codec, profile->count, profile->feature_count,
                     profile->feature_count + BPN_PREDICTION_VIEWS * BPN_MOST_SKETCHED);
    profile->sketches =
        bpn_code_array(codec, profile->sketches, profile->count, sizeof(BpnSketch), code_sketch);
    for (int32_t s = 0; s < profile->count && !codec->failed; s++)
        bpn_code_require(codec,
                         profile->sketches[s].position <
                             (s < profile->feature_count ? values : predictor->head.outputs));
}
