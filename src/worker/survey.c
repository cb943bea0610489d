/* Finishes the totals, and draws and sorts the samples. */
#include "worker/survey.h"

#include <string.h>

#include "model/random.h"
#include "worker/totals.h"

#define ROUND_BLOCKS 128 /* between looks for a cancel */
#define MOST_SAMPLE_ROWS 16384
#define LONG_ARRAY_SAMPLE_ROWS 256
#define MOST_SAMPLE_VALUES (1 << 21)
#define ITEM_ROWS 64
#define ROUND_ITEMS 32

typedef struct Sampling {
    const BpnRows *rows;
    BpnValueStats *values;
    int64_t stride; /* one row is drawn from each stretch this long */
    int32_t stretches;
    int32_t round_start;
    int32_t sampled_count;
    int32_t *sampled;    /* the values that have a sample, those of long arrays last */
    int32_t short_count; /* of the others */
    int32_t thinning;    /* long arrays take one drawn row in this many */
    double *scratch;     /* [thread][stretches] */
} Sampling;

/* The row drawn from a stretch is random, so that no period in the table lines up with it. */
static int64_t drawn_row(const Sampling *sampling, int64_t stretch)
{
    int64_t first = stretch * sampling->stride;
    int64_t length = BPN_MIN(sampling->stride, sampling->rows->table->rows - first);

    return first + (int64_t)(bpn_random(0, (uint64_t)stretch) % (uint64_t)length);
}

static void draw_rows(void *context, int item, int thread)
{
    const Sampling *sampling = context;
    int32_t first = sampling->round_start + item * ITEM_ROWS;

    for (int32_t stretch = first;
         stretch < BPN_MIN(first + ITEM_ROWS, sampling->stretches) &&
         bpn_read_rows(sampling->rows, thread, drawn_row(sampling, stretch), 1);
         stretch++) {
        const double *raw = bpn_raw_row(sampling->rows, thread, 0);
        int32_t count =
            stretch % sampling->thinning ? sampling->short_count : sampling->sampled_count;

        for (int32_t s = 0; s < count; s++)
            sampling->values[sampling->sampled[s]]
                .sample[s < sampling->short_count ? stretch : stretch / sampling->thinning] =
                raw[sampling->sampled[s]];
    }
}

static int32_t sample_size(const Sampling *sampling, int32_t s)
{
    return (int32_t)bpn_divide_up(sampling->stretches,
                                  s < sampling->short_count ? 1 : sampling->thinning);
}

/* Bits that rise with the number. */
static uint64_t sort_key(double number)
{
    uint64_t bits;

    memcpy(&bits, &number, sizeof bits);
    return bits ^ (-(bits >> 63) | UINT64_C(1) << 63);
}

/* By one byte after another, since with qsort this took two fifths of a survey. */
static void sort_numbers(double *numbers, int32_t count, double *scratch)
{
    uint64_t varying = 0;
    double *from = numbers;

    for (int32_t i = 0; i < count; i++)
        varying |= sort_key(fabs(numbers[i])) ^ sort_key(fabs(numbers[0]));
    for (int shift = 0; shift < 64; shift += 8) {
        double *to = from == numbers ? scratch : numbers;
        int32_t starts[UINT8_MAX + 2] = {0};

        if (shift < 56 && (uint8_t)(varying >> shift) == 0)
            continue;
        for (int32_t i = 0; i < count; i++)
            starts[(uint8_t)(sort_key(from[i]) >> shift) + 1]++;
        for (int byte = 0; byte < UINT8_MAX; byte++)
            starts[byte + 1] += starts[byte];
        for (int32_t i = 0; i < count; i++)
            to[starts[(uint8_t)(sort_key(from[i]) >> shift)]++] = from[i];
        from = to;
    }
    memmove(numbers, from, count * sizeof(double));
}

static void sort_sample(void *context, int item, int thread)
{
    const Sampling *sampling = context;
    BpnValueStats *stats = &sampling->values[sampling->sampled[item]];
    int32_t count = 0;

    for (int32_t i = 0, size = sample_size(sampling, item); i < size; i++)
        if (!isnan(stats->sample[i]))
            stats->sample[count++] = stats->sample[i];
    stats->sample_count = count;
    sort_numbers(stats->sample, count, sampling->scratch + (int64_t)thread * sampling->stretches);
}

static void list_sampled(Sampling *sampling, bool long_arrays)
{
    const BpnTable *table = sampling->rows->table;
    int32_t value = 0;

    for (int32_t f = 0; f < table->feature_count + table->target_count; f++)
        for (int32_t i = 0; i < table->fields[f].length; i++, value++)
            if ((table->fields[f].length >= BPN_LONG_ARRAY) == long_arrays)
                sampling->sampled[sampling->sampled_count++] = value;
}

static bool plan_samples(Sampling *sampling)
{
    const BpnTable *table = sampling->rows->table;
    BpnJob *job = sampling->rows->job;

    sampling->sampled = BPN_JOB_NEW(job, int32_t, sampling->rows->raw_width);
    if (!sampling->sampled)
        return false;
    list_sampled(sampling, false);
    sampling->short_count = sampling->sampled_count;
    if (sampling->rows->raw_width <= MOST_SAMPLE_VALUES / LONG_ARRAY_SAMPLE_ROWS * 4)
        list_sampled(sampling, true);

    int64_t most =
        bpn_clamp(MOST_SAMPLE_VALUES / (sampling->short_count + 1), 64, MOST_SAMPLE_ROWS);

    sampling->stride = bpn_divide_up(table->rows, most);
    sampling->stretches = (int32_t)bpn_divide_up(table->rows, sampling->stride);
    sampling->thinning = (int32_t)bpn_divide_up(sampling->stretches, LONG_ARRAY_SAMPLE_ROWS);
    for (int32_t s = 0; s < sampling->sampled_count; s++) {
        BpnValueStats *stats = &sampling->values[sampling->sampled[s]];

        stats->sample = BPN_JOB_NEW(job, double, sample_size(sampling, s));
        if (!stats->sample)
            return false;
    }
    sampling->scratch = BPN_JOB_NEW(job, double, (int64_t)job->threads * sampling->stretches);
    return sampling->scratch != NULL;
}

static bool take_samples(const BpnRows *rows, BpnValueStats *values)
{
    Sampling sampling = {.rows = rows, .values = values};

    if (!plan_samples(&sampling))
        return false;
    for (; sampling.round_start < sampling.stretches;
         sampling.round_start += ROUND_ITEMS * ITEM_ROWS) {
        int64_t items = bpn_divide_up(sampling.stretches - sampling.round_start, ITEM_ROWS);

        bpn_pool_run(rows->job->pool, (int)BPN_MIN(items, ROUND_ITEMS), draw_rows, &sampling);
        if (!bpn_check_rows(rows))
            return false;
    }
    bpn_pool_run(rows->job->pool, sampling.sampled_count, sort_sample, &sampling);
    return true;
}

static BpnValueStats stats_of(const BpnValueTotals *totals)
{
    BpnValueStats stats = {
        .count = totals->count, .min = totals->min, .max = totals->max, .mean = totals->mean};

    stats.deviation = totals->squares > 0 ? sqrt(totals->squares / totals->count) : 0;
    /* Squares overflow long before doubles do. */
    if (!isfinite(totals->squares) || !isfinite(totals->mean)) {
        stats.mean = stats.min / 2 + stats.max / 2;
        stats.deviation = stats.max / 2 - stats.min / 2;
    }
    return stats;
}

static bool add_up(const BpnRows *rows, const double *class_weights, BpnArena *scratch,
                   BpnTotals *totals)
{
    const BpnTotals *early = rows->places || rows->target_limits ? NULL : rows->early_totals;
    int64_t blocks = bpn_divide_up(rows->table->rows, bpn_block_rows(rows->table));

    if (!bpn_start_totals(rows, (int32_t)BPN_MIN(blocks, ROUND_BLOCKS), scratch, totals))
        return false;
    totals->class_weights = class_weights;
    if (early) {
        totals->rows = early->rows;
        totals->classes = class_weights ? early->classes : NULL;
        memcpy(totals->values, early->values, rows->raw_width * sizeof(BpnValueTotals));
    } else if (class_weights &&
               !(totals->classes = BPN_JOB_NEW(rows->job, uint16_t, rows->table->rows))) {
        return false;
    }
    while (totals->rows < rows->table->rows) {
        bpn_add_blocks(rows, totals);
        if (!bpn_check_rows(rows))
            return false;
    }
    return true;
}

static double mean_weight(const BpnTable *table, const BpnTotals *totals,
                          const int64_t *class_counts)
{
    double weight = 0;

    if (table->weighted)
        return totals->weight / (double)table->rows;
    if (!totals->classes)
        return 1;
    for (int32_t c = 0; c < table->fields[table->feature_count].label_count; c++)
        weight += (double)class_counts[c] * totals->class_weights[c];
    return weight / (double)table->rows;
}

bool bpn_survey_rows(const BpnRows *rows, const double *class_weights, BpnSurvey *survey)
{
    const BpnTable *table = rows->table;
    BpnArena scratch = {0};
    BpnTotals totals;

    *survey = (BpnSurvey){
        .values = BPN_JOB_NEW(rows->job, BpnValueStats, rows->raw_width),
        .class_counts =
            BPN_JOB_NEW(rows->job, int64_t, table->fields[table->feature_count].label_count),
    };

    bool added =
        survey->values && survey->class_counts && add_up(rows, class_weights, &scratch, &totals);

    for (int32_t v = 0; added && v < rows->raw_width; v++)
        survey->values[v] = stats_of(&totals.values[v]);
    bpn_arena_free(&scratch);
    if (!added)
        return false;
    survey->classes = totals.classes;
    for (int64_t row = 0; survey->classes && row < table->rows; row++)
        survey->class_counts[survey->classes[row]]++;
    survey->mean_weight = mean_weight(table, &totals, survey->class_counts);
    return take_samples(rows, survey->values);
}
