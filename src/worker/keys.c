/*
 * One pass counts each column's values in a hash table of fixed size. When a table is full, its
 * rarest values are forgotten, so a value that is common anywhere in the rows is kept. The rows
 * are read in order, which makes the result the same every time.
 */
#include "worker/keys.h"

#include "model/random.h"
#include "model/ranking.h"

#define REPEATED 3 /* rows */

typedef struct Bucket {
    double key;
    int64_t rows; /* 0 if it is empty */
} Bucket;

typedef struct Census {
    BpnCountedColumn *column;
    Bucket *buckets;
    int64_t size;
    int32_t used;
    int64_t rows; /* that have a value */
} Census;

typedef struct Pass {
    Census *censuses;
    int32_t count;
    int32_t room;
} Pass;

static Bucket *find_bucket(const Census *census, double key)
{
    for (uint64_t at = (bpn_random(bpn_bits_of(key), 0) >> 32) * (uint64_t)census->size >> 32;;
         at = at + 1 == (uint64_t)census->size ? 0 : at + 1)
        if (census->buckets[at].rows == 0 || census->buckets[at].key == key)
            return &census->buckets[at];
}

/*
 * Keeps the values with more than `rare` rows. They are placed anew from an empty bucket on, so no
 * run of full buckets is entered in its middle.
 */
static void forget_rare(Census *census, int64_t rare)
{
    int64_t start = 0;

    while (census->buckets[start].rows > 0)
        start++;
    for (int64_t b = start; b < start + census->size; b++) {
        Bucket bucket = census->buckets[b % census->size];

        census->buckets[b % census->size].rows = 0;
        if (bucket.rows > rare)
            *find_bucket(census, bucket.key) = bucket;
        else
            census->used -= bucket.rows > 0;
    }
}

static void count_row(void *context, int piece, int64_t row, const double *raw)
{
    const Pass *pass = context;

    (void)piece;
    (void)row;
    for (Census *census = pass->censuses; census < pass->censuses + pass->count; census++) {
        double key = bpn_counted_key(census->column, raw) + 0.0; /* -0 is 0 */

        if (isnan(key))
            continue;

        Bucket *bucket = find_bucket(census, key);

        census->rows++;
        census->used += bucket->rows == 0;
        *bucket = (Bucket){key, bucket->rows + 1};
        if (census->used > pass->room)
            for (int64_t rare = 1; census->used > pass->room - pass->room / 4; rare += rare / 2 + 1)
                forget_rare(census, rare);
    }
}

/* The commonest is left aside, since it may be a placeholder among values that never repeat. */
static bool rows_repeat(const Census *census)
{
    int64_t repeated = 0;
    int64_t most = 0;

    for (const Bucket *bucket = census->buckets; bucket < census->buckets + census->size;
         bucket++) {
        repeated += bucket->rows >= REPEATED ? bucket->rows : 0;
        most = BPN_MAX(most, bucket->rows);
    }
    return repeated > most && 3 * (repeated - most) >= census->rows - most;
}

static bool list_keys(const Census *census, BpnJob *job)
{
    BpnCountedColumn *column = census->column;

    if (!rows_repeat(census))
        return true;
    column->keys = BPN_JOB_NEW(job, double, census->used);
    if (!column->keys)
        return false;
    for (int64_t b = 0; b < census->size; b++)
        if (census->buckets[b].rows > 0)
            column->keys[column->key_count++] = census->buckets[b].key;
    bpn_sort_doubles(column->keys, column->key_count);
    return true;
}

bool bpn_find_keys(const BpnRows *rows, BpnCountedColumn *const *columns, int32_t count,
                   int32_t room)
{
    BpnArena scratch = {0};
    Pass pass = {BPN_NEW(&scratch, Census, count), count, room};
    int64_t size = 2 * BPN_MIN(room, rows->table->rows) + 2;
    bool found = pass.censuses != NULL;

    for (int32_t c = 0; found && c < count; c++) {
        pass.censuses[c] = (Census){
            .column = columns[c], .buckets = BPN_NEW(&scratch, Bucket, size), .size = size};
        found = pass.censuses[c].buckets != NULL;
    }
    found =
        found ? bpn_visit_rows(rows, 1, count_row, &pass) : bpn_out_of_memory(&rows->job->error);
    for (int32_t c = 0; found && c < count; c++)
        found = list_keys(&pass.censuses[c], rows->job);
    bpn_arena_free(&scratch);
    return found;
}
