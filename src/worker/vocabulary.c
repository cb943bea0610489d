/*
 * A column's rows are taken in a random order, and each token counts the rows that have it, until
 * a table of fixed size is full or enough have been seen. The commonest tokens are the vocabulary.
 *
 * Text that nobody asked for may be noise, such as hashes, which a network would only learn by
 * heart. So on the way each row's target is guessed from the targets that its tokens had in the
 * rows before. If the text says nothing, a guess is as likely to be wrong as right however the
 * tokens hang together, and the sum of guess times target stays within a few of its standard
 * deviations.
 */
#include "worker/vocabulary.h"

#include <stdlib.h>
#include <string.h>

#include "model/random.h"

#define MODEL_TOKENS 32768
#define LEAST_COLUMN_TOKENS 1024
#define FEW_ROWS 200 /* with fewer, even a token that comes once is kept */
#define TAG_WEIGHT                                                                                 \
    0.25F /* small inputs are learned slowly, so rare tags are not learned by heart */

#define MOST_BUCKET_BITS 20
#define MOST_ROWS 262144
#define MOST_OCCURRENCES 20000000
#define QUEUED_TOKENS 32

/* A target is brought down to so many numbers, each of about the size 1. */
#define SIGNALS 4
#define LEAST_SCREENED_ROWS 500 /* of language; fewer could not show that it matters */
#define MOST_SCREENED_ROWS 32768
#define MET_HASHES (32 * MOST_SCREENED_ROWS)
#define DEVIATIONS 3

typedef struct Entry {
    uint64_t key;
    int32_t rows; /* 0 if the bucket is empty */
    int32_t last_row;
    float sums[SIGNALS];
} Entry;

typedef struct Tally {
    const BpnRows *rows;
    const BpnField *field;
    BpnBag bag;
    BpnArena arena;

    Entry *buckets;
    int64_t bucket_count;
    int64_t used;
    int64_t occurrences;
    int32_t row_count; /* so far */
    int32_t texts;     /* of those, the ones with a token */

    /* The table is larger than a cache, so tokens wait here while their buckets are fetched. */
    uint64_t queue[QUEUED_TOKENS];
    int32_t queued;

    /* The row at hand, against those before it. */
    float signals[SIGNALS];
    double agreement;
    int32_t row_tokens;

    float *targets; /* [MOST_SCREENED_ROWS][SIGNALS] */
    bool *met;      /* if set, a text counts only once, since labels serve those that repeat */
    double evidence;
    double variance;
} Tally;

static int64_t row_at(const Tally *tally, int32_t position)
{
    return bpn_permute(bpn_random(0, 3), (uint32_t)tally->rows->table->rows, (uint32_t)position);
}

static double random_sign(int64_t which, int signal)
{
    return bpn_random((uint64_t)which, (uint64_t)signal) & 1 ? 1 : -1;
}

static int compare_doubles(const void *left, const void *right)
{
    return (*(const double *)left > *(const double *)right) -
           (*(const double *)left < *(const double *)right);
}

/* By rank, so that no outlier decides, and then less their mean. */
static void rank_signal(const double *values, double *sorted, int32_t count, float *signals)
{
    memcpy(sorted, values, count * sizeof(double));
    qsort(sorted, (size_t)count, sizeof(double), compare_doubles);

    double mean = 0;

    for (int64_t r = 0; r < count; r++) {
        signals[r * SIGNALS] = (float)bpn_find_entry(sorted, count, values[r]) / (float)count;
        mean += signals[r * SIGNALS] / (double)count;
    }
    for (int64_t r = 0; r < count; r++)
        signals[r * SIGNALS] -= (float)mean;
}

/* Classes, and several targets, are mixed at random into each signal. */
static bool read_signals(Tally *tally)
{
    const BpnRows *rows = tally->rows;
    int64_t count = BPN_MIN(rows->table->rows, MOST_SCREENED_ROWS);
    double *values = BPN_NEW(&tally->arena, double, (SIGNALS + 1) * count);

    tally->targets = BPN_NEW(&tally->arena, float, SIGNALS *count);
    if (!values || !tally->targets ||
        (tally->field->bag_reason == BPN_BAG_OF_MANY_VALUES &&
         !(tally->met = BPN_NEW(&tally->arena, bool, MET_HASHES))))
        return bpn_out_of_memory(&rows->job->error);
    for (int32_t r = 0; r < count && bpn_read_rows(rows, 0, row_at(tally, r), 1); r++) {
        const double *targets = bpn_raw_row(rows, 0, 0) + rows->feature_values;

        for (int s = 0; s < SIGNALS; s++)
            for (int32_t t = 0; t < rows->target_values; t++)
                values[s * count + r] += bpn_table_is_classified(rows->table)
                                             ? bpn_uniform((uint64_t)targets[t], (uint64_t)s)
                                             : random_sign(t, s) * targets[t] / rows->target_values;
    }
    for (int s = 0; s < SIGNALS; s++)
        rank_signal(values + s * count, values + SIGNALS * count, (int32_t)count,
                    tally->targets + s);
    return bpn_check_rows(rows);
}

static bool is_full(const Tally *tally)
{
    return tally->used >= tally->bucket_count / 4 * 3;
}

static Entry *bucket_at(const Tally *tally, uint64_t at)
{
    return &tally->buckets[at & (uint64_t)(tally->bucket_count - 1)];
}

static void count_token(Tally *tally, uint64_t key)
{
    uint64_t at = key / BPN_TOKEN_KINDS;
    Entry *entry;

    tally->occurrences++;
    while ((entry = bucket_at(tally, at++))->rows > 0 && entry->key != key)
        continue;
    if (entry->rows > 0 ? entry->last_row == tally->row_count : is_full(tally))
        return;
    tally->used += entry->rows == 0;
    tally->row_tokens++;
    entry->key = key;
    entry->rows++;
    entry->last_row = tally->row_count;
    for (int s = 0; s < SIGNALS; s++) {
        tally->agreement += tally->signals[s] * entry->sums[s] / ((float)entry->rows + 10);
        entry->sums[s] += tally->signals[s];
    }
}

static void count_queue(Tally *tally)
{
    for (int32_t t = 0; t < tally->queued; t++)
        count_token(tally, tally->queue[t]);
    tally->queued = 0;
}

static void queue_token(void *context, uint64_t key)
{
    Tally *tally = context;

    if (tally->queued == QUEUED_TOKENS)
        count_queue(tally);
    __builtin_prefetch(bucket_at(tally, key / BPN_TOKEN_KINDS));
    tally->queue[tally->queued++] = key;
}

/* Whether an earlier row had the same text as the one just read, but for a few false alarms. */
static bool was_met(Tally *tally)
{
    BpnTextCell cell;

    memcpy(&cell, bpn_row_cells(tally->rows, 0, 0) + tally->field->text_offset, sizeof cell);

    bool met = tally->met[cell.hash % MET_HASHES];

    tally->met[cell.hash % MET_HASHES] = true;
    return met;
}

static bool count_row(Tally *tally, char *buffer)
{
    const BpnRows *rows = tally->rows;
    BpnTextPlace place;
    BpnText text;

    if (!bpn_read_rows(rows, 0, row_at(tally, tally->row_count), 1))
        return bpn_check_rows(rows);
    bpn_place_texts(rows, 0, 0, &(BpnBags){.count = 1, .each = &tally->bag}, &place);
    for (int s = 0; s < SIGNALS; s++)
        tally->signals[s] = tally->targets && tally->row_count < MOST_SCREENED_ROWS
                                ? tally->targets[tally->row_count * SIGNALS + s]
                                : 0;
    tally->agreement = tally->row_tokens = 0;
    if (tally->met && was_met(tally))
        memset(tally->signals, 0, sizeof tally->signals);
    if (!bpn_read_text(place, buffer, &text) ||
        !bpn_tokenize(tally->bag.kind, text, queue_token, tally))
        return bpn_text_failed(rows->job);
    count_queue(tally);
    tally->agreement /= sqrt(tally->row_tokens + 1);
    tally->evidence += tally->agreement;
    tally->variance += tally->agreement * tally->agreement;
    tally->texts += tally->row_tokens > 0;
    tally->row_count++;
    return bpn_poll_job(rows->job);
}

static bool says_something(const Tally *tally)
{
    return tally->evidence > DEVIATIONS * sqrt(tally->variance);
}

static bool count_rows(Tally *tally, bool screened)
{
    int64_t count = BPN_MIN(tally->rows->table->rows, MOST_ROWS);
    char *buffer = BPN_NEW(&tally->arena, char, BPN_MAX_CUT_BYTES);

    tally->bucket_count = 1 << 16;
    while (tally->bucket_count < BPN_MIN(count * 1024, 1 << MOST_BUCKET_BITS))
        tally->bucket_count *= 2;
    tally->buckets = BPN_NEW(&tally->arena, Entry, tally->bucket_count);
    if (!buffer || !tally->buckets)
        return bpn_out_of_memory(&tally->rows->job->error);
    if (screened && !read_signals(tally))
        return false;
    /* A full table takes no new tokens, but those that it has are the common ones, and go on. */
    while (tally->row_count < count && tally->occurrences < MOST_OCCURRENCES &&
           !(screened && tally->row_count == MOST_SCREENED_ROWS && !says_something(tally)))
        if (!count_row(tally, buffer))
            return false;
    return true;
}

static int compare_rows(const void *left, const void *right)
{
    const Entry *a = left;
    const Entry *b = right;

    return a->rows != b->rows ? b->rows - a->rows : (a->key > b->key) - (a->key < b->key);
}

static int compare_keys(const void *left, const void *right)
{
    const Entry *a = left;
    const Entry *b = right;

    return (a->key > b->key) - (a->key < b->key);
}

/* A column's candidates for the vocabulary, the commonest first. */
typedef struct Shortlist {
    BpnBag bag;
    int32_t texts;
    int32_t count;
    Entry *entries;
} Shortlist;

static bool make_shortlist(Tally *tally, BpnArena *arena, Shortlist *list)
{
    int32_t least = tally->row_count < FEW_ROWS ? 1 : 2;
    int64_t count = 0;

    for (int64_t b = 0; b < tally->bucket_count; b++)
        if (tally->buckets[b].rows >= least)
            tally->buckets[count++] = tally->buckets[b];
    qsort(tally->buckets, (size_t)count, sizeof(Entry), compare_rows);
    *list = (Shortlist){tally->bag, tally->texts, (int32_t)BPN_MIN(count, MODEL_TOKENS), NULL};
    list->entries = BPN_NEW(arena, Entry, list->count);
    if (!list->entries)
        return bpn_out_of_memory(&tally->rows->job->error);
    memcpy(list->entries, tally->buckets, list->count * sizeof(Entry));
    return true;
}

/* Language is not doubted if it is all that there is to learn from. */
static bool is_screened(const BpnTable *table, const BpnField *field)
{
    int32_t features = 0;

    for (int32_t f = 0; f < table->feature_count; f++)
        features += table->fields[f].cell != BPN_CELL_NONE;
    switch (field->bag_reason) {
    case BPN_BAG_OF_LANGUAGE:
        return features > 1 && table->rows >= LEAST_SCREENED_ROWS;
    case BPN_BAG_OF_MANY_VALUES:
        return true;
    case BPN_BAG_AS_ASKED:
        break;
    }
    return false;
}

/* Leaves the list empty if the column is to have no bag. */
static bool list_column(const BpnRows *rows, const BpnField *field, int32_t value,
                        const BpnVocabulary *like, BpnArena *arena, Shortlist *list)
{
    Tally tally = {.rows = rows, .field = field, .bag = {.value = value, .kind = field->bag}};
    bool screened = !like && is_screened(rows->table, field);

    *list = (Shortlist){0};
    if (like && bpn_find_bag(&like->bags, value) < 0)
        return true;

    bool listed = count_rows(&tally, screened) &&
                  ((screened && !says_something(&tally)) || make_shortlist(&tally, arena, list));

    bpn_arena_free(&tally.arena);
    return listed;
}

/* The most tokens that any one column may keep. What a column does not need goes to the others. */
static int32_t share_out_tokens(const Shortlist *lists, int32_t count)
{
    for (int32_t most = MODEL_TOKENS;; most -= most / 32) {
        int64_t total = 0;

        for (int32_t l = 0; l < count; l++)
            total += BPN_MIN(lists[l].count, most);
        if (total <= MODEL_TOKENS || most <= LEAST_COLUMN_TOKENS)
            return most;
    }
}

static bool make_bag(BpnJob *job, const Shortlist *list, int32_t count, BpnBag *bag,
                     bool *barely_known)
{
    int32_t fewest_rows = list->entries[count - 1].rows;

    *bag = list->bag;
    bag->token_count = count;
    bag->keys = BPN_JOB_NEW(job, uint64_t, count);
    bag->weights = BPN_JOB_NEW(job, float, count);
    if (!bag->keys || !bag->weights)
        return false;
    qsort(list->entries, (size_t)count, sizeof(Entry), compare_keys);
    for (int32_t t = 0; t < count; t++) {
        const Entry *entry = &list->entries[t];

        bag->keys[t] = entry->key;
        bag->weights[t] = bag->kind == BPN_BAG_OF_TAGS
                              ? TAG_WEIGHT
                              : (float)(1 + bpn_log((1.0 + list->texts) / (1.0 + entry->rows)));
        barely_known[t] = entry->rows == fewest_rows && fewest_rows <= 2;
    }
    return true;
}

static bool make_bags(BpnJob *job, const Shortlist *lists, int32_t count, BpnVocabulary *vocabulary)
{
    int32_t most = share_out_tokens(lists, count);
    BpnBags *bags = &vocabulary->bags;

    *bags = (BpnBags){.count = count, .each = BPN_JOB_NEW(job, BpnBag, count)};
    vocabulary->barely_known = BPN_JOB_NEW(job, bool, (int64_t)count *most);
    if (!bags->each || !vocabulary->barely_known)
        return false;
    for (int32_t b = 0, first = 0; b < count; first += bags->each[b++].token_count)
        if (!make_bag(job, &lists[b], BPN_MIN(lists[b].count, most), &bags->each[b],
                      vocabulary->barely_known + first))
            return false;
    return bpn_index_bags(bags, &job->arena) || bpn_out_of_memory(&job->error);
}

static bool fit_columns(BpnRows *rows, const BpnVocabulary *like, BpnArena *scratch,
                        BpnVocabulary *vocabulary)
{
    BpnJob *job = rows->job;
    BpnTable *table = BPN_JOB_NEW(job, BpnTable, 1);
    BpnField *fields = BPN_JOB_NEW(job, BpnField, bpn_field_count(rows->table));
    Shortlist *lists = BPN_JOB_NEW(job, Shortlist, rows->table->feature_count);
    int32_t count = 0;

    if (!table || !fields || !lists)
        return false;
    *table = *rows->table;
    table->fields = memcpy(fields, table->fields, bpn_field_count(table) * sizeof(BpnField));
    for (int32_t f = 0, value = 0; f < table->feature_count; value += fields[f++].length) {
        if (fields[f].bag == BPN_NO_BAG)
            continue;
        if (!list_column(rows, &fields[f], value, like, scratch, &lists[count]))
            return false;
        if (lists[count].count > 0) {
            count++;
            continue;
        }
        fields[f].bag = BPN_NO_BAG;
        fields[f].cell = fields[f].only_for_bag ? BPN_CELL_NONE : fields[f].cell;
    }
    rows->table = table;
    return make_bags(job, lists, count, vocabulary);
}

bool bpn_fit_vocabulary(BpnRows *rows, const BpnVocabulary *like, BpnVocabulary *vocabulary)
{
    BpnArena scratch = {0};

    *vocabulary = (BpnVocabulary){0};

    bool fitted = !bpn_has_texts(rows->table) || fit_columns(rows, like, &scratch, vocabulary);

    bpn_arena_free(&scratch);
    return fitted;
}
