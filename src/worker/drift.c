/*
 * The features are sketched from the samples that the survey has sorted already, and the prediction
 * from a small sample of its own, so a profile costs the same for any number of rows.
 *
 * A training row is predicted more boldly than a new row is: its own target is in the statistics
 * that a model stores, and the networks may know it by heart. So the prediction is also sketched
 * without that target, and from the held-out rows. It has drifted only as far as it is from the
 * nearest sketch.
 */
#include "worker/drift.h"

#include "model/random.h"
#include "worker/familiarity.h"
#include "worker/spread.h"

#define JUDGED_TEXTS 2048
#define LEAST_HELD_OUT 200 /* a sketch of fewer is so vague that any rows would be near it */
#define COMMON_ROWS 20
#define MOST_COUNT_BYTES (16 << 20)

static const BpnSlot *slot_of_codes(const BpnEncoder *encoder, const BpnSketch *sketch)
{
    return sketch->labels < 0 ? bpn_slot_of_codes(encoder, sketch->position) : NULL;
}

/* As for categories, a code that came once stands for those that are yet to come. */
static double share_of_new_codes(const BpnSlot *codes, const BpnValueStats *stats)
{
    double rows = 0;

    for (int32_t i = 0, length; i < stats->sample_count; i += length) {
        length = bpn_run_length(stats, i);
        rows += length == 1 || bpn_is_new_code(codes, stats->sample[i]) ? length : 0;
    }
    return rows / BPN_MAX(stats->sample_count, 1);
}

static bool sketch_field(const BpnRows *rows, const BpnSurvey *survey, const BpnEncoder *encoder,
                         const BpnField *field, int32_t first, BpnProfile *profile)
{
    for (int32_t e = 0; e < bpn_sketched_count(field->length); e++) {
        BpnSketch *sketch = &profile->sketches[profile->count++];
        int32_t position = first + bpn_sketched_element(field->length, e);
        const BpnValueStats *stats = &survey->values[position];
        bool category = field->kind == BPN_FIELD_CATEGORY;

        *sketch = (BpnSketch){
            .position = position,
            .labels = category ? bpn_labels_in_use(encoder, first, field->label_count) : -1,
            .low = category ? NAN : stats->min,
            .high = category ? NAN : stats->max};
        if (!bpn_draw_sketch(sketch, stats->sample, stats->sample_count,
                             1 - stats->count / (double)rows->table->rows, &rows->job->arena))
            return bpn_out_of_memory(&rows->job->error);

        const BpnSlot *codes = slot_of_codes(encoder, sketch);

        if (codes)
            sketch->unseen =
                share_of_new_codes(codes, stats) * stats->count / (double)rows->table->rows;
    }
    return true;
}

typedef struct Labels {
    int32_t count;
    double rows;
    double values[JUDGED_TEXTS];
} Labels;

static void keep_label(void *context, double label)
{
    Labels *labels = context;

    labels->rows++;
    if (!isnan(label))
        labels->values[labels->count++] = label;
}

static bool sketch_bag(const BpnRows *rows, const BpnVocabulary *vocabulary, int32_t bag,
                       BpnProfile *profile)
{
    BpnSketch *sketch = &profile->sketches[profile->count++];
    Labels labels = {0};

    *sketch = (BpnSketch){.position = vocabulary->bags.each[bag].value,
                          .labels = BPN_FAMILIARITIES,
                          .low = NAN,
                          .high = NAN};
    if (!bpn_judge_familiarity(rows, vocabulary, bag, JUDGED_TEXTS, keep_label, &labels))
        return false;
    bpn_sort_doubles(labels.values, labels.count);
    return bpn_draw_sketch(sketch, labels.values, labels.count, 1 - labels.count / labels.rows,
                           &rows->job->arena) ||
           bpn_out_of_memory(&rows->job->error);
}

static void keep_prediction(BpnScorer *scorer, int64_t row, const void *slots,
                            BpnPredictionSample *sample)
{
    const BpnPredictor *predictor = scorer->predictor;
    const BpnHead *head = &predictor->head;

    bpn_finish_outputs(head,
                       (char *)scorer->network_outputs +
                           row * bpn_output_count(predictor) * bpn_real_size(predictor->fp64),
                       bpn_prepared_exposure(predictor, slots), predictor->fp64, scorer->outputs);

    int32_t predicted = bpn_score_outputs(head, scorer->outputs);

    bpn_offer_prediction(sample, scorer->outputs, predicted);
}

/* Some of the sample's rows, prepared for the scorer. */
typedef struct Block {
    const BpnRows *rows;
    /* If set, rare values get those of training, without the row. */
    const BpnStatistics *statistics;
    const BpnPredictor *predictor;
    size_t row_bytes;
    int64_t first; /* in the sample */
    char *slots;
    BpnTextPlace *texts;
    char *scratch; /* a row for each thread */
} Block;

/* A common value's rows all get one answer, as new rows will, and hiding some would blur it. */
static bool is_rare(const BpnStatistics *statistics, const BpnCountedColumn *column,
                    const double *raw)
{
    int32_t entry = bpn_find_entry(column->keys, column->key_count, bpn_counted_key(column, raw));

    return bpn_entry_rows(statistics, column, entry) < COMMON_ROWS;
}

static void prepare_sampled_row(void *context, int item, int thread)
{
    const Block *block = context;
    const BpnStatistics *statistics = block->statistics;
    const BpnBags *bags = &block->predictor->encoder.bags;
    bool fp64 = block->predictor->fp64;
    void *slots = block->slots + item * block->row_bytes;
    void *scratch = block->scratch + thread * block->row_bytes;
    int64_t row = bpn_permute(bpn_random(0, 0), (uint32_t)block->rows->table->rows,
                              (uint32_t)(block->first + item));

    if (!bpn_read_rows(block->rows, thread, row, 1))
        return;

    const double *raw = bpn_raw_row(block->rows, thread, 0);

    bpn_prepare_slots(&block->predictor->encoder, raw, fp64, slots);
    bpn_place_texts(block->rows, thread, 0, bags, block->texts + (int64_t)item * bags->count);
    if (!statistics)
        return;
    bpn_row_statistics(statistics, row, raw, 1, fp64, scratch);
    for (int32_t s = 0; s < statistics->slot_count; s++)
        if (is_rare(statistics, &statistics->columns[s / (statistics->means + 1)], raw))
            bpn_set_real(slots, fp64, statistics->slots[s], bpn_get_real(scratch, fp64, s));
}

static bool predict_sample(const BpnRows *rows, const BpnStatistics *statistics, BpnScorer *scorer,
                           int64_t count, BpnPredictionSample *sample)
{
    const BpnPredictor *predictor = scorer->predictor;
    BpnJob *job = rows->job;
    Block block = {.rows = rows,
                   .statistics = statistics,
                   .predictor = predictor,
                   .row_bytes = predictor->encoder.slot_count * bpn_real_size(predictor->fp64)};

    block.slots = bpn_job_allocate(job, scorer->plan.row_capacity, block.row_bytes);
    block.scratch = bpn_job_allocate(job, job->threads, block.row_bytes);
    block.texts =
        BPN_JOB_NEW(job, BpnTextPlace, scorer->plan.row_capacity * predictor->encoder.bags.count);
    if (!block.slots || !block.scratch || !block.texts)
        return false;
    for (int64_t size; block.first < count; block.first += size) {
        size = BPN_MIN(scorer->plan.row_capacity, count - block.first);
        bpn_pool_run(job->pool, (int)size, prepare_sampled_row, &block);
        if (!bpn_check_rows(rows) ||
            !bpn_predict_rows(
                scorer, (BpnPreparedRows){.count = size, .rows = block.slots, .texts = block.texts},
                scorer->network_outputs))
            return false;
        for (int64_t r = 0; r < size; r++)
            keep_prediction(scorer, r, block.slots + r * block.row_bytes, sample);
    }
    return true;
}

static bool sketch_prediction(const BpnRows *rows, const BpnStatistics *statistics,
                              const BpnChosenDevice *device, const BpnPredictor *predictor,
                              BpnProfile *profile)
{
    BpnJob *job = rows->job;
    int64_t count = BPN_MIN(rows->table->rows, BPN_SAMPLED_PREDICTIONS);
    BpnPredictionSample sample;
    BpnScorer scorer;

    if (!bpn_start_prediction_sample(job, &predictor->head, count, &sample))
        return false;

    bool predicted = bpn_open_scorer(job, device, predictor, count, &scorer) &&
                     predict_sample(rows, statistics, &scorer, count, &sample);

    bpn_close_scorer(&scorer);
    return predicted && bpn_sketch_predictions(job, &sample, profile);
}

bool bpn_profile_rows(const BpnRows *rows, const BpnSurvey *survey, const BpnStatistics *statistics,
                      const BpnVocabulary *vocabulary, const BpnChosenDevice *device,
                      const BpnPredictor *predictor, const BpnPredictionSample *held_out,
                      BpnProfile *profile)
{
    const BpnField *fields = rows->table->fields;
    int32_t most = BPN_PREDICTION_VIEWS * bpn_prediction_sketches(&predictor->head);

    for (int32_t f = 0; f < rows->table->feature_count; f++)
        most += bpn_sketched_count(fields[f].length);
    *profile = (BpnProfile){.sketches = BPN_JOB_NEW(rows->job, BpnSketch, most)};
    if (!profile->sketches)
        return false;
    for (int32_t f = 0, first = 0; f < rows->table->feature_count; first += fields[f++].length) {
        int32_t bag = fields[f].length > 0 ? bpn_find_bag(&vocabulary->bags, first) : -1;

        if (bag >= 0
                ? !sketch_bag(rows, vocabulary, bag, profile)
                : fields[f].cell != BPN_CELL_NONE &&
                      !sketch_field(rows, survey, &predictor->encoder, &fields[f], first, profile))
            return false;
    }
    profile->feature_count = profile->count;
    return sketch_prediction(rows, NULL, device, predictor, profile) &&
           (!statistics || sketch_prediction(rows, statistics, device, predictor, profile)) &&
           (held_out->count < LEAST_HELD_OUT ||
            bpn_sketch_predictions(rows->job, held_out, profile));
}

typedef struct Census {
    const BpnProfile *profile;
    BpnBinCounts *counts;  /* [piece][sketch] */
    const BpnSlot **codes; /* for each feature's sketch */
} Census;

static void count_features(void *context, int piece, int64_t row, const double *raw)
{
    const Census *census = context;
    const BpnProfile *profile = census->profile;
    BpnBinCounts *counts = census->counts + (int64_t)piece * profile->count;

    (void)row;
    for (int32_t s = 0; s < profile->feature_count; s++) {
        double value = raw[profile->sketches[s].position];

        bpn_count_in_bins(&profile->sketches[s], value, &counts[s]);
        counts[s].unseen += bpn_is_new_code(census->codes[s], value);
    }
}

static bool count_prediction(void *context, BpnScoredRow row)
{
    const Census *census = context;

    for (int32_t s = census->profile->feature_count; s < census->profile->count; s++) {
        const BpnSketch *sketch = &census->profile->sketches[s];

        bpn_count_in_bins(sketch, bpn_sketched_score(sketch, row.scores, row.predicted),
                          &census->counts[s]);
    }
    return true;
}

static void add_counts(BpnBinCounts *sum, const BpnBinCounts *counts)
{
    for (int b = 0; b < BPN_MOST_BINS; b++)
        sum->bins[b] += counts->bins[b];
    sum->unseen += counts->unseen;
    sum->out_of_range += counts->out_of_range;
}

typedef struct Recount {
    const BpnSketch *sketch;
    BpnBinCounts *counts;
} Recount;

static void count_label(void *context, double label)
{
    const Recount *recount = context;

    bpn_count_in_bins(recount->sketch, label, recount->counts);
}

/* A column with a bag is not sketched by its raw value. */
static bool recount_bag(const BpnCursor *cursor, const BpnSketch *sketch, BpnBinCounts *counts)
{
    BpnVocabulary vocabulary = {cursor->preparation.predictor->encoder.bags, NULL};
    int32_t bag = bpn_find_bag(&vocabulary.bags, sketch->position);

    if (bag < 0)
        return true;
    *counts = (BpnBinCounts){0};
    return bpn_judge_familiarity(cursor->rows, &vocabulary, bag, INT64_MAX, count_label,
                                 &(Recount){sketch, counts});
}

static void keep_nearer_sketches(const BpnProfile *profile, BpnDrift *drifts)
{
    for (int32_t a = profile->feature_count; a < profile->count; a++)
        for (int32_t b = profile->feature_count; b < profile->count; b++)
            if (profile->sketches[a].position == profile->sketches[b].position &&
                bpn_drifted_further(drifts[a], drifts[b]))
                drifts[a] = drifts[b];
}

bool bpn_find_drift(BpnScorer *scorer, BpnCursor *cursor, const BpnProfile *profile,
                    BpnEvaluateResult *result)
{
    BpnJob *job = scorer->job;
    int64_t pieces = bpn_clamp(
        MOST_COUNT_BYTES / ((profile->count + 1) * (int64_t)sizeof(BpnBinCounts)), 1, job->threads);
    Census census = {profile, BPN_JOB_NEW(job, BpnBinCounts, pieces * profile->count),
                     BPN_JOB_NEW(job, const BpnSlot *, profile->feature_count)};

    result->drifts = BPN_JOB_NEW(job, BpnDrift, profile->count);
    if (!census.counts || !census.codes || !result->drifts)
        return false;
    for (int32_t s = 0; s < profile->feature_count; s++)
        census.codes[s] = slot_of_codes(&scorer->predictor->encoder, &profile->sketches[s]);
    if (!bpn_visit_rows(cursor->rows, (int)pieces, count_features, &census))
        return false;
    if (profile->count > profile->feature_count &&
        !bpn_score_cursor(scorer, cursor, count_prediction, &census))
        return false;
    for (int32_t s = 0; s < profile->count; s++) {
        for (int64_t p = 1; p < pieces; p++)
            add_counts(&census.counts[s], &census.counts[p * profile->count + s]);
        if (s < profile->feature_count &&
            !recount_bag(cursor, &profile->sketches[s], &census.counts[s]))
            return false;
        result->drifts[s] = bpn_measure_drift(&profile->sketches[s], &census.counts[s]);
    }
    keep_nearer_sketches(profile, result->drifts);
    result->drift_count = profile->count;
    return true;
}
