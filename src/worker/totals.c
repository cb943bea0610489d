/* The blocks of a round are summed side by side, and then merged in order. */
#include "worker/totals.h"

#include <string.h>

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

/* A block has [SUMS][raw_width], then its weight, and a cache line that keeps it from the next. */
static int64_t block_size(const BpnRows *rows)
{
    return (int64_t)SUMS * rows->raw_width + 1 + 8;
}

bool bpn_start_totals(const BpnRows *rows, int32_t most_blocks, BpnArena *arena, BpnTotals *totals)
{
    most_blocks = (int32_t)bpn_clamp(MOST_ROUND_VALUES / rows->raw_width, 1, most_blocks);
    *totals = (BpnTotals){.values = BPN_NEW(arena, BpnValueTotals, rows->raw_width),
                          .most_blocks = most_blocks,
                          .sums = BPN_NEW(arena, double, most_blocks *block_size(rows))};
    return (totals->values && totals->sums) || bpn_out_of_memory(&rows->job->error);
}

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
    double weight = 0;

    memset(sums, 0, block_size(rows) * sizeof(double));
    for (int64_t first = start; first < end; first += rows->buffer_rows) {
        int64_t count = BPN_MIN(rows->buffer_rows, end - first);

        if (!bpn_read_rows(rows, thread, first, count))
            return;
        for (int64_t r = 0; r < count; r++) {
            const double *raw = bpn_raw_row(rows, thread, r);

            add_row(sums, raw, rows->raw_width);
            weight += note_class(round, first + r, raw);
        }
    }
    sums[(int64_t)SUMS * rows->raw_width] = weight;
}

/* Chan's rule for the mean and spread of two groups. */
static void merge(BpnValueTotals *totals, const double *sums, int64_t width)
{
    double count = sums[COUNT * width];
    double offset = sums[SUM * width] / count;
    double gap = sums[ORIGIN * width] + offset - totals->mean;
    double share = count / (totals->count + count);
    bool first = totals->count == 0;

    totals->squares += sums[SQUARES * width] - count * offset * offset;
    totals->squares += first ? 0 : gap * gap * totals->count * share;
    totals->mean += gap * share;
    totals->count += count;
    totals->min = first ? sums[MIN * width] : fmin(totals->min, sums[MIN * width]);
    totals->max = first ? sums[MAX * width] : fmax(totals->max, sums[MAX * width]);
}

void bpn_add_blocks(const BpnRows *rows, BpnTotals *totals)
{
    int64_t width = rows->raw_width;
    int64_t count = BPN_MIN(totals->most_blocks * bpn_block_rows(rows->table),
                            rows->table->rows - totals->rows);
    int blocks = (int)bpn_divide_up(count, bpn_block_rows(rows->table));

    bpn_pool_run(rows->job->pool, blocks, sum_block, &(Round){rows, totals});
    for (int b = 0; b < blocks; b++) {
        const double *sums = totals->sums + b * block_size(rows);

        for (int64_t v = 0; v < width; v++)
            if (sums[COUNT * width + v] > 0)
                merge(&totals->values[v], sums + v, width);
        totals->weight += sums[SUMS * width];
    }
    totals->rows += count;
}
