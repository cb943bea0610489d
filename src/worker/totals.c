/* The blocks of a round are summed side by side, and then merged in order. */
#include "worker/totals.h"

#define BLOCK_BYTES (512 << 10)
#define LEAST_BLOCK_ROWS 32 /* or merging would take longer than summing */
#define MOST_ROUND_VALUES (1 << 20)

/* Sums are taken from the block's first value, so that a large mean costs no digits. */
enum {
    ORIGIN,
    COUNT,
    SUM,
    SQUARES,
    MIN,
    MAX,
    SUMS
};

typedef struct Round {
    const BpnRows *rows;
    const BpnTotals *totals;
} Round;

int64_t bpn_block_rows(const BpnTable *table)
{
    return BPN_MAX(BLOCK_BYTES / table->row_bytes, LEAST_BLOCK_ROWS);
}

/* Whole cache lines, so that no vector straddles two. */
static int64_t padded_width(const BpnRows *rows)
{
    return bpn_divide_up(rows->raw_width, 8) * 8;
}

/* A block has [SUMS][padded_width], and then a line for its weight. */
static int64_t block_size(const BpnRows *rows)
{
    return SUMS * padded_width(rows) + 8;
}

bool bpn_start_totals(const BpnRows *rows, int32_t most_blocks, BpnArena *arena, BpnTotals *totals)
{
    most_blocks = (int32_t)bpn_clamp(MOST_ROUND_VALUES / rows->raw_width, 1, most_blocks);
    *totals = (BpnTotals){.values = BPN_NEW(arena, BpnValueTotals, rows->raw_width),
                          .most_blocks = most_blocks,
                          .sums = BPN_NEW(arena, double, most_blocks *block_size(rows))};
    return (totals->values && totals->sums) || bpn_out_of_memory(&rows->job->error);
}

static void clear_sums(double *sums, int64_t pitch)
{
    static const double empty[SUMS] = {[ORIGIN] = NAN, [MIN] = INFINITY, [MAX] = -INFINITY};

    for (int s = 0; s < SUMS; s++)
        for (int64_t v = 0; v < pitch; v++)
            sums[s * pitch + v] = empty[s];
}

/* Returns whether every value has one now. */
BPN_SIMD static bool find_origins(double *restrict origin, const double *restrict raw,
                                  int64_t width)
{
    int64_t lacking = 0;

    for (int64_t v = 0; v < width; v++) {
        double value = raw[v];

        origin[v] = isnan(origin[v]) ? value : origin[v];
        lacking += isnan(origin[v]) ? 1 : 0;
    }
    return lacking == 0;
}

BPN_SIMD static void add_row(double *sums, int64_t pitch, const double *restrict raw, int64_t width)
{
    double *restrict count = sums + COUNT * pitch;
    double *restrict sum = sums + SUM * pitch;
    double *restrict squares = sums + SQUARES * pitch;
    double *restrict min = sums + MIN * pitch;
    double *restrict max = sums + MAX * pitch;

#ifndef __clang__
#pragma GCC ivdep
#endif
    for (int64_t v = 0; v < width; v++) {
        double value = raw[v];
        double distance = value - sums[ORIGIN * pitch + v];
        double offset = isnan(value) ? 0 : distance;
        double least = value < min[v] ? value : min[v];
        double greatest = value > max[v] ? value : max[v];

        min[v] = least;
        max[v] = greatest;
        count[v] += isnan(value) ? 0 : 1;
        sum[v] += offset;
        squares[v] += offset * offset;
    }
}

/* Returns the row's weight. */
static double note_class(const Round *round, int64_t row, const double *raw)
{
    const BpnTotals *totals = round->totals;
    double weight = bpn_raw_weight(round->rows, raw);

    if (totals->classes)
        totals->classes[row] = bpn_class_tag(raw[round->rows->feature_values]);
    return totals->classes && totals->class_weights
               ? weight * totals->class_weights[totals->classes[row]]
               : weight;
}

static void sum_block(void *context, int block, int thread)
{
    const Round *round = context;
    const BpnRows *rows = round->rows;
    int64_t start = round->totals->rows + block * bpn_block_rows(rows->table);
    int64_t end = BPN_MIN(start + bpn_block_rows(rows->table), rows->table->rows);
    double *sums = round->totals->sums + block * block_size(rows);
    int64_t pitch = padded_width(rows);
    bool has_origins = false;
    double weight = 0;

    clear_sums(sums, pitch);
    for (int64_t first = start; first < end; first += rows->buffer_rows) {
        int64_t count = BPN_MIN(rows->buffer_rows, end - first);

        if (!bpn_read_rows(rows, thread, first, count))
            return;
        for (int64_t r = 0; r < count; r++) {
            const double *raw = bpn_raw_row(rows, thread, r);

            has_origins = has_origins || find_origins(sums + ORIGIN * pitch, raw, rows->raw_width);
            add_row(sums, pitch, raw, rows->raw_width);
            weight += note_class(round, first + r, raw);
        }
    }
    sums[SUMS * pitch] = weight;
}

/* Chan's rule for the mean and spread of two groups. */
static void merge(BpnValueTotals *totals, const double *sums, int64_t pitch)
{
    double count = sums[COUNT * pitch];
    double offset = sums[SUM * pitch] / count;
    double gap = sums[ORIGIN * pitch] + offset - totals->mean;
    double share = count / (totals->count + count);
    bool first = totals->count == 0;

    totals->squares += sums[SQUARES * pitch] - count * offset * offset;
    totals->squares += first ? 0 : gap * gap * totals->count * share;
    totals->mean += gap * share;
    totals->count += count;
    totals->min = first ? sums[MIN * pitch] : fmin(totals->min, sums[MIN * pitch]);
    totals->max = first ? sums[MAX * pitch] : fmax(totals->max, sums[MAX * pitch]);
}

void bpn_add_blocks(const BpnRows *rows, BpnTotals *totals)
{
    int64_t pitch = padded_width(rows);
    int64_t count = BPN_MIN(totals->most_blocks * bpn_block_rows(rows->table),
                            rows->table->rows - totals->rows);
    int blocks = (int)bpn_divide_up(count, bpn_block_rows(rows->table));

    bpn_pool_run(rows->job->pool, blocks, sum_block, &(Round){rows, totals});
    for (int b = 0; b < blocks; b++) {
        const double *sums = totals->sums + b * block_size(rows);

        for (int64_t v = 0; v < rows->raw_width; v++)
            if (sums[COUNT * pitch + v] > 0)
                merge(&totals->values[v], sums + v, pitch);
        totals->weight += sums[SUMS * pitch];
    }
    totals->rows += count;
}
