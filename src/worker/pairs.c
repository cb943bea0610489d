/*
 * A network can learn how two amounts or two small categories act together. Of two ids it sees only
 * each one's statistics, so whatever is special about the pair needs a statistic of its own.
 */
#include "worker/pairs.h"

#include <stdlib.h>

#include "worker/keys.h"
#include "worker/spread.h"

#define MOST_IDS 8
#define FEWEST_ID_VALUES 50
#define MOST_PAIRED_ROWS (1 << 23) /* the table's rows, times the pairs */
#define FINER 1.1 /* than either id, in values; else one of them implies the other */
#define LARGEST_ID 0x1p53

/* Irrational, so that an id outside the known range does not make the key of another pair. */
#define GOLDEN_RATIO 1.6180339887498949

_Static_assert(MOST_IDS *(MOST_IDS - 1) / 2 <= BPN_MOST_PAIRS, "there is no room for the pairs");

/* It has many whole values, none of them usual, and they tell more than their order does. */
static bool is_id(const BpnCountedColumn *column, const BpnValueStats *stats)
{
    for (int32_t k = 0; k < column->key_count; k++)
        if (column->keys[k] != floor(column->keys[k]) || fabs(column->keys[k]) > LARGEST_ID)
            return false;
    return !column->is_time && column->key_count >= FEWEST_ID_VALUES &&
           column->signal > column->trend &&
           2 * bpn_run_length(stats, bpn_longest_run(stats)) < stats->sample_count;
}

static int by_falling_signal(const void *a, const void *b)
{
    const BpnCountedColumn *x = *(const BpnCountedColumn *const *)a;
    const BpnCountedColumn *y = *(const BpnCountedColumn *const *)b;

    return x->signal != y->signal ? (x->signal < y->signal ? 1 : -1) : x->value - y->value;
}

static BpnCountedColumn pair_of(const BpnCountedColumn *a, const BpnCountedColumn *b)
{
    double span = a->keys[a->key_count - 1] - a->keys[0] + 1;

    return (BpnCountedColumn){.value = a->value, .partner = {b->value, span * GOLDEN_RATIO}};
}

static int by_value(const void *a, const void *b)
{
    const BpnCountedColumn *x = a;
    const BpnCountedColumn *y = b;

    if (x->value != y->value)
        return x->value - y->value;
    return bpn_is_pair(x) != bpn_is_pair(y) ? bpn_is_pair(x) - bpn_is_pair(y)
                                            : x->partner.value - y->partner.value;
}

bool bpn_add_pairs(const BpnSurvey *survey, const BpnHead *head, int32_t room,
                   BpnStatistics *statistics)
{
    const BpnRows *rows = statistics->rows;
    const BpnCountedColumn *ids[BPN_MOST_COUNTED_COLUMNS];
    BpnCountedColumn *candidates[BPN_MOST_PAIRS];
    int32_t coarser[BPN_MOST_PAIRS]; /* the values of the finer of each pair's two ids */
    BpnStatistics pairs = *statistics;
    int32_t id_count = 0;
    int32_t count = 0;

    for (const BpnCountedColumn *column = statistics->columns;
         column < statistics->columns + statistics->column_count; column++)
        if (is_id(column, &survey->values[column->value]))
            ids[id_count++] = column;
    qsort(ids, (size_t)id_count, sizeof(BpnCountedColumn *), by_falling_signal);

    pairs.columns += statistics->column_count;
    for (int32_t b = 1; b < BPN_MIN(id_count, MOST_IDS); b++)
        for (int32_t a = 0; a < b && count < MOST_PAIRED_ROWS / rows->table->rows; a++, count++) {
            pairs.columns[count] = pair_of(ids[a], ids[b]);
            candidates[count] = &pairs.columns[count];
            coarser[count] = BPN_MAX(ids[a]->key_count, ids[b]->key_count);
        }
    if (count == 0)
        return true;
    if (!bpn_find_keys(rows, candidates, count, room / count))
        return false;

    pairs.column_count = 0;
    for (int32_t p = 0; p < count; p++)
        if (candidates[p]->key_count > FINER * coarser[p])
            pairs.columns[pairs.column_count++] = *candidates[p];
    if (!bpn_keep_telling_columns(survey, head, &pairs))
        return false;
    statistics->column_count += pairs.column_count;
    qsort(statistics->columns, (size_t)statistics->column_count, sizeof *pairs.columns, by_value);
    return true;
}
