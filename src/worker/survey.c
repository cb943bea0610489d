/* The pieces are fixed by the table's shape and merged in order, so threads change nothing. */
#include "worker/survey.h"

#include "model/random.h"

#define MOST_PIECES 64
#define MOST_PIECE_VALUES (1 << 20)
#define MOST_SAMPLE_ROWS 16384
#define LONG_ARRAY_SAMPLE_ROWS 256
#define MOST_SAMPLE_VALUES (1 << 21)
#define ROUND_BYTES (2 << 20) /* what a piece reads between looks for a cancel */

/* Sums are taken from the piece's first value, so that a large mean costs no digits. */
enum {
    ORIGIN,
    COUNT,
    SUM,
    SQUARES,
    MIN,
    MAX,
    SUMS
};

typedef struct Pass {
    const BpnRows *rows;
    const double *class_weights;
    BpnSurvey *survey;
    int64_t piece_rows;
    int64_t round_start; /* within each piece */
    int64_t round_rows;
    double *sums; /* [piece][SUMS][raw_width] */
    double weight_sums[MOST_PIECES];
    int64_t sample_stride; /* one row is drawn from each stretch this long */
    int32_t sample_rows;
    int32_t sampled_count;
    int32_t *sampled;    /* the values that have a sample, those of long arrays last */
    int32_t short_count; /* of the others */
    int32_t thinning;    /* long arrays take one drawn row in this many */
} Pass;

BPN_SIMD static void add_row(double *sums, const double *restrict raw, int64_t width)
{
    double *restrict origin = sums + ORIGIN * width;
    double *restrict count = sums + COUNT * width;
    double *restrict sum = sums + SUM * width;
    double *restrict squares = sums + SQUARES * width;
    double *restrict min = sums + MIN * width;
    double *restrict max = sums + MAX * width;

#ifndef __clang__
#pragma GCC ivdep
#endif
    for (int64_t v = 0; v < width; v++) {
        double value = raw[v];
        bool first = count[v] == 0;
        double from = first ? value : origin[v];
        double offset = isnan(value) ? 0 : value - from;

        min[v] = first || value < min[v] ? value : min[v];
        max[v] = first || value > max[v] ? value : max[v];
        origin[v] = from;
        count[v] += isnan(value) ? 0 : 1;
        sum[v] += offset;
        squares[v] += offset * offset;
    }
}

/* The row drawn from a stretch is random, so that no period in the table lines up with it. */
static int64_t sampled_row(const Pass *pass, int64_t stretch)
{
    int64_t first = stretch * pass->sample_stride;
    int64_t length = BPN_MIN(pass->sample_stride, pass->rows->table->rows - first);

    return length > 0 ? first + (int64_t)(bpn_random(0, (uint64_t)stretch) % (uint64_t)length) : -1;
}

static void survey_read(Pass *pass, int piece, int thread, int64_t first, int64_t count)
{
    const BpnRows *rows = pass->rows;
    int64_t stretch = first / pass->sample_stride;
    double weight_sum = 0;

    stretch += sampled_row(pass, stretch) < first;
    int64_t next_sampled = sampled_row(pass, stretch);

    for (int64_t row = first; row < first + count; row++) {
        const double *raw = bpn_raw_row(rows, thread, row - first);
        double weight = rows->table->weighted ? raw[rows->raw_width - 1] : 1;

        add_row(pass->sums + (int64_t)piece * SUMS * rows->raw_width, raw, rows->raw_width);
        if (pass->class_weights) {
            pass->survey->classes[row] = (uint16_t)raw[rows->feature_values];
            weight *= pass->class_weights[pass->survey->classes[row]];
        }
        weight_sum += weight;
        if (row != next_sampled)
            continue;
        for (int32_t s = 0;
             s < (stretch % pass->thinning ? pass->short_count : pass->sampled_count); s++)
            pass->survey->values[pass->sampled[s]]
                .sample[s < pass->short_count ? stretch : stretch / pass->thinning] =
                raw[pass->sampled[s]];
        next_sampled = sampled_row(pass, ++stretch);
    }
    pass->weight_sums[piece] += weight_sum;
}

static void survey_piece(void *context, int piece, int thread)
{
    Pass *pass = context;
    const BpnRows *rows = pass->rows;
    int64_t start = piece * pass->piece_rows;
    int64_t end = BPN_MIN(start + BPN_MIN(pass->round_start + pass->round_rows, pass->piece_rows),
                          rows->table->rows);

    for (int64_t first = start + pass->round_start; first < end; first += rows->buffer_rows) {
        int64_t count = BPN_MIN(rows->buffer_rows, end - first);

        if (!bpn_read_rows(rows, thread, first, count))
            return;
        survey_read(pass, piece, thread, first, count);
    }
}

/* Chan's rule for the mean and spread of two groups. */
static void merge_pieces(const Pass *pass, int pieces, int64_t value, BpnValueStats *stats)
{
    int64_t width = pass->rows->raw_width;
    double spread = 0;

    stats->min = INFINITY;
    stats->max = -INFINITY;
    for (int64_t p = 0; p < pieces; p++) {
        const double *sums = pass->sums + p * SUMS * width + value;
        double count = sums[COUNT * width];

        if (count == 0)
            continue;
        double offset = sums[SUM * width] / count;
        double gap = sums[ORIGIN * width] + offset - stats->mean;
        double share = count / (stats->count + count);

        spread += sums[SQUARES * width] - count * offset * offset;
        if (stats->count > 0)
            spread += gap * gap * stats->count * share;
        stats->mean += gap * share;
        stats->count += count;
        stats->min = fmin(stats->min, sums[MIN * width]);
        stats->max = fmax(stats->max, sums[MAX * width]);
    }
    if (stats->count == 0)
        stats->min = stats->max = 0;
    stats->deviation = spread > 0 ? sqrt(spread / stats->count) : 0;
    /* Squares overflow long before doubles do. */
    if (!isfinite(spread) || !isfinite(stats->mean)) {
        stats->mean = stats->min / 2 + stats->max / 2;
        stats->deviation = stats->max / 2 - stats->min / 2;
    }
}

static int32_t sample_size(const Pass *pass, int32_t s)
{
    return (int32_t)bpn_divide_up(pass->sample_rows, s < pass->short_count ? 1 : pass->thinning);
}

static void sort_sample(void *context, int item, int thread)
{
    const Pass *pass = context;
    BpnValueStats *stats = &pass->survey->values[pass->sampled[item]];

    (void)thread;
    for (int32_t i = 0; i < sample_size(pass, item); i++)
        if (!isnan(stats->sample[i]))
            stats->sample[stats->sample_count++] = stats->sample[i];
    bpn_sort_doubles(stats->sample, stats->sample_count);
}

static void list_sampled(Pass *pass, bool long_arrays)
{
    const BpnTable *table = pass->rows->table;
    int32_t value = 0;

    for (int32_t f = 0; f < table->feature_count + table->target_count; f++)
        for (int32_t i = 0; i < table->fields[f].length; i++, value++)
            if ((table->fields[f].length >= BPN_LONG_ARRAY) == long_arrays)
                pass->sampled[pass->sampled_count++] = value;
}

static bool plan_sample(Pass *pass)
{
    const BpnTable *table = pass->rows->table;
    BpnJob *job = pass->rows->job;

    pass->sampled = BPN_JOB_NEW(job, int32_t, pass->rows->raw_width);
    if (!pass->sampled)
        return false;
    list_sampled(pass, false);
    pass->short_count = pass->sampled_count;
    if (pass->rows->raw_width <= MOST_SAMPLE_VALUES / LONG_ARRAY_SAMPLE_ROWS * 4)
        list_sampled(pass, true);

    int64_t most = bpn_clamp(MOST_SAMPLE_VALUES / (pass->short_count + 1), 64, MOST_SAMPLE_ROWS);

    pass->sample_stride = bpn_divide_up(table->rows, most);
    pass->sample_rows = (int32_t)bpn_divide_up(table->rows, pass->sample_stride);
    pass->thinning = (int32_t)bpn_divide_up(pass->sample_rows, LONG_ARRAY_SAMPLE_ROWS);
    for (int32_t s = 0; s < pass->sampled_count; s++) {
        BpnValueStats *stats = &pass->survey->values[pass->sampled[s]];

        stats->sample = BPN_JOB_NEW(job, double, sample_size(pass, s));
        if (!stats->sample)
            return false;
    }
    return true;
}

bool bpn_survey_rows(const BpnRows *rows, const double *class_weights, BpnSurvey *survey)
{
    BpnJob *job = rows->job;
    const BpnTable *table = rows->table;
    int pieces = (int)bpn_clamp(
        BPN_MIN(table->rows / rows->buffer_rows, MOST_PIECE_VALUES / rows->raw_width), 1,
        MOST_PIECES);
    Pass pass = {
        .rows = rows,
        .class_weights = class_weights,
        .survey = survey,
        .piece_rows = bpn_divide_up(table->rows, pieces),
        .round_rows = BPN_MAX(ROUND_BYTES / table->row_bytes, 1),
        .sums = BPN_JOB_NEW(job, double, (int64_t)pieces *SUMS * rows->raw_width),
    };

    *survey = (BpnSurvey){
        .values = BPN_JOB_NEW(job, BpnValueStats, rows->raw_width),
        .classes = BPN_JOB_NEW(job, uint16_t, class_weights ? table->rows : 0),
        .class_counts = BPN_JOB_NEW(job, int64_t, table->fields[table->feature_count].label_count),
    };
    if (!pass.sums || !survey->values || !survey->classes || !survey->class_counts ||
        !plan_sample(&pass))
        return false;
    for (; pass.round_start < pass.piece_rows; pass.round_start += pass.round_rows) {
        bpn_pool_run(job->pool, pieces, survey_piece, &pass);
        if (!bpn_check_rows(rows))
            return false;
    }
    bpn_pool_run(job->pool, pass.sampled_count, sort_sample, &pass);
    for (int32_t v = 0; v < rows->raw_width; v++)
        merge_pieces(&pass, pieces, v, &survey->values[v]);
    for (int p = 0; p < pieces; p++)
        survey->mean_weight += pass.weight_sums[p] / (double)table->rows;
    for (int64_t row = 0; class_weights && row < table->rows; row++)
        survey->class_counts[survey->classes[row]]++;
    if (!class_weights)
        survey->classes = NULL;
    return true;
}
