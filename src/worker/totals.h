/* Counts, ranges and moments of the raw values, which can be gathered while the rows still come. */
#ifndef BPN_TOTALS_H
#define BPN_TOTALS_H

#include "worker/rows.h"

/* Of one raw value, over the rows where it is not missing. */
typedef struct BpnValueTotals {
    double count;
    double min;
    double max;
    double mean;
    double squares; /* of the distances from the mean */
} BpnValueTotals;

typedef struct BpnTotals {
    int64_t rows;           /* the first so many are in them */
    BpnValueTotals *values; /* the raw row's */
    double weight;          /* the sum of a weighted table's weights, times those of the classes */
    uint16_t *classes;      /* NULL, or room for the bpn_class_tag of each row's target */
    const double *class_weights;

    int32_t most_blocks;
    double *sums; /* of a round's blocks */
} BpnTotals;

/* A class's number as it is. Other targets share tags, but small whole numbers do not. */
static inline uint16_t bpn_class_tag(double target)
{
    return (uint16_t)llrint(target);
}

/* Rows are added in blocks of this many, so that no result depends on when or by whom. */
int64_t bpn_block_rows(const BpnTable *table);

/* A round of bpn_add_blocks will take up to `most_blocks`. */
bool bpn_start_totals(const BpnRows *rows, int32_t most_blocks, BpnArena *arena, BpnTotals *totals);

/* Adds one round of the table's next blocks. A failure to read shows in bpn_check_rows. */
void bpn_add_blocks(const BpnRows *rows, BpnTotals *totals);

#endif
