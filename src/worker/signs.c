/*
 * A column gives the target away if, in a sample that is sorted by it, neighbours have nearly the
 * same target. That is the error of predicting each row by the next, so it holds for any shape of
 * relation, and a column gains nothing by having many values.
 */
#include "worker/signs.h"

#include <stdlib.h>
#include <string.h>

#include "model/random.h"

#define SAMPLE_ROWS 1024
#define LEAST_ROWS 30 /* or differences of class to be expected; with fewer, luck is enough */

/* The neighbours' error, as a share of that of two rows taken at random. */
#define LEAKING_CLASSES 0.1
#define LEAKING_VALUES 0.02

typedef struct Entry {
    double value;
    int32_t row;
} Entry;

typedef struct Sample {
    const BpnRows *rows;
    int32_t count;
    int64_t chosen[SAMPLE_ROWS];
    double *features; /* [feature][count], of each one's first value */
    double *targets;  /* classes, or else ranks, so that no outlier decides */
    uint64_t *hashes; /* of each row's features */
    int32_t classes;  /* that the sample has; 0 for values */
    double chance;    /* the mean error between two rows */
    Entry *entries;   /* [thread][count] */
    uint8_t *signs;
} Sample;

/* Classes get equal shares as far as they can, so that a rare one is not missed. */
static int32_t choose_rows(const BpnRows *rows, const BpnSurvey *survey, int64_t *chosen)
{
    int64_t total = rows->table->rows;
    int32_t classes = rows->table->fields[rows->table->feature_count].label_count;
    int32_t count = 0;

    if (!survey->classes || classes > SAMPLE_ROWS / 2) {
        for (; count < BPN_MIN(total, SAMPLE_ROWS); count++)
            chosen[count] = bpn_permute(bpn_random(0, 1), (uint32_t)total, (uint32_t)count);
        return count;
    }

    int64_t credit[SAMPLE_ROWS / 2] = {0};

    for (int64_t row = 0; row < total; row++) {
        uint16_t class = survey->classes[row];

        credit[class] += BPN_MIN(SAMPLE_ROWS / classes, survey->class_counts[class]);
        if (credit[class] >= survey->class_counts[class]) {
            credit[class] -= survey->class_counts[class];
            chosen[count++] = row;
        }
    }
    return count;
}

/* In a random order, or a table that is sorted by its target would break ties by it. */
static void take_row(void *context, int place, int thread)
{
    const Sample *sample = context;
    const BpnTable *table = sample->rows->table;
    uint32_t choice = bpn_permute(bpn_random(0, 2), (uint32_t)sample->count, (uint32_t)place);

    if (!bpn_read_rows(sample->rows, thread, sample->chosen[choice], 1))
        return;

    const double *raw = bpn_raw_row(sample->rows, thread, 0);

    sample->targets[place] = raw[sample->rows->feature_values];
    for (int64_t f = 0; f < table->feature_count; raw += table->fields[f++].length) {
        double value = isnan(*raw) ? INFINITY : *raw; /* being missing may be what tells */
        uint64_t bits;

        memcpy(&bits, &value, sizeof bits);
        sample->features[f * sample->count + place] = value;
        sample->hashes[place] = bpn_random(sample->hashes[place], bits);
    }
}

static bool draw_sample(const BpnSurvey *survey, Sample *sample)
{
    const BpnRows *rows = sample->rows;
    int64_t count = sample->count = choose_rows(rows, survey, sample->chosen);

    sample->features = BPN_JOB_NEW(rows->job, double, count * rows->table->feature_count);
    sample->targets = BPN_JOB_NEW(rows->job, double, count);
    sample->hashes = BPN_JOB_NEW(rows->job, uint64_t, count);
    sample->entries = BPN_JOB_NEW(rows->job, Entry, count * rows->job->threads);
    if (!sample->features || !sample->targets || !sample->hashes || !sample->entries)
        return false;
    bpn_pool_run(rows->job->pool, sample->count, take_row, sample);
    return bpn_check_rows(rows);
}

static int compare_entries(const void *left, const void *right)
{
    const Entry *a = left;
    const Entry *b = right;

    return a->value != b->value ? (a->value > b->value) - (a->value < b->value) : a->row - b->row;
}

static const Entry *sort_by(const Sample *sample, const double *values, int thread)
{
    Entry *entries = sample->entries + (int64_t)thread * sample->count;

    for (int32_t r = 0; r < sample->count; r++)
        entries[r] = (Entry){values[r], r};
    qsort(entries, (size_t)sample->count, sizeof(Entry), compare_entries);
    return entries;
}

static void measure_chance(Sample *sample, bool classified)
{
    const Entry *entries = sort_by(sample, sample->targets, 0);
    double count = sample->count;

    for (int32_t first = 0, end = 0; first < sample->count; first = end) {
        while (end < sample->count && entries[end].value == entries[first].value)
            end++;

        double share = (end - first) / count;
        double rank = (first + end - count) / 2; /* from the middle */

        sample->classes += classified;
        sample->chance += classified ? share * (1 - share) : 2 * share * rank * rank;
        for (int32_t r = first; r < end && !classified; r++)
            sample->targets[entries[r].row] = rank;
    }
}

static void look_for_leak(void *context, int feature, int thread)
{
    const Sample *sample = context;
    const BpnField *field = &sample->rows->table->fields[feature];

    if (field->length != 1 || field->cell == BPN_CELL_NONE)
        return;

    const Entry *entries =
        sort_by(sample, sample->features + (int64_t)feature * sample->count, thread);
    bool category = field->kind == BPN_FIELD_CATEGORY;
    /* Even a perfect number has neighbours that differ where one class ends and the next begins. */
    double borders = sample->classes > 0 && !category ? sample->classes - 1 : 0;
    double error = -borders;
    double pairs = 0;

    for (const Entry *entry = entries + 1; entry < entries + sample->count; entry++) {
        double gap = sample->targets[entry->row] - sample->targets[entry[-1].row];

        /* Categories have no order, and a row's copy says nothing about one column. */
        if ((category && entry->value != entry[-1].value) ||
            sample->hashes[entry->row] == sample->hashes[entry[-1].row])
            continue;
        error += sample->classes > 0 ? gap != 0 : gap * gap;
        pairs++;
    }

    double expected = pairs * sample->chance - borders;

    if (pairs >= fmax(LEAST_ROWS, sample->count / 4.0) && expected >= LEAST_ROWS &&
        error < expected * (sample->classes > 0 ? LEAKING_CLASSES : LEAKING_VALUES))
        sample->signs[feature] |= BPN_GIVES_TARGET_AWAY;
}

/* Whole numbers, all different, and consecutive or so dense that others would have repeated. */
static bool numbers_rows(const BpnValueStats *stats, int64_t rows)
{
    double span = stats->max - stats->min + 1;
    double sampled = stats->sample_count;

    for (int32_t i = 0; i < stats->sample_count; i++)
        if (stats->sample[i] != floor(stats->sample[i]) ||
            (i > 0 && stats->sample[i] == stats->sample[i - 1]))
            return false;
    return rows >= LEAST_ROWS && stats->count == (double)rows &&
           (span == stats->count ||
            (span <= 2 * stats->count && sampled * sampled >= LEAST_ROWS * span));
}

static bool is_zero_or_one(const BpnValueStats *stats)
{
    for (int32_t i = 0; i < stats->sample_count; i++)
        if (stats->sample[i] != 0 && stats->sample[i] != 1)
            return false;
    return stats->min == 0 && stats->max == 1;
}

bool bpn_find_signs(const BpnRows *rows, const BpnSurvey *survey, BpnTrainResult *result)
{
    const BpnTable *table = rows->table;
    const BpnValueStats *stats = survey->values;

    result->sign_count = table->feature_count + table->target_count;
    result->signs = BPN_JOB_NEW(rows->job, uint8_t, result->sign_count);
    if (!result->signs)
        return false;
    for (int32_t f = 0; f < result->sign_count; stats += table->fields[f++].length)
        if (table->fields[f].kind == BPN_FIELD_NUMBER)
            result->signs[f] = (numbers_rows(stats, table->rows) ? BPN_NUMBERS_ROWS : 0) |
                               (is_zero_or_one(stats) ? BPN_IS_ZERO_OR_ONE : 0);
    if (rows->target_values > 1)
        return true;

    Sample sample = {.rows = rows, .signs = result->signs};

    if (!draw_sample(survey, &sample))
        return false;
    measure_chance(&sample, survey->classes != NULL);
    bpn_pool_run(rows->job->pool, table->feature_count, look_for_leak, &sample);
    return true;
}
