/*
 * One pass hashes each row's group or features, and a table of fixed size numbers the hashes in the
 * order in which they are met.
 *
 * Equal features need not mean copies. Where the features take few values, new rows will repeat
 * them too, and what is learned of one row rightly serves the next. So the share of rows that
 * repeat an earlier one is compared with the share that would by chance, if each column kept its
 * values and were shuffled. That is judged on the hashes below some bound: a sample of groups, each
 * with all its rows. Each class is judged too, since oversampling repeats only a rare one.
 */
#include "worker/kinship.h"

#include <string.h>

#include "model/random.h"
#include "worker/spread.h"

#define PIECES 64
#define BUCKETS (2 * BPN_MOST_GROUPS)
#define SAMPLED_ROWS 32768
#define ROWS_BETWEEN_POLLS 65536

/* A row's key is the hash of its group, and below that a few bits of its targets'. */
#define TARGET_BITS 16

#define LEAST_REPEATS 0.05       /* of the rows */
#define LEAST_CLASS_REPEATS 0.25 /* of a class's rows */
#define FEW_REPEATS 4
#define BEYOND_CHANCE 4

/* Features that come this often are a value of their own, unless they are plainly copies. */
#define OFTEN 16
#define COMMON_SHARE 0.02
#define FEW_COMMON 3
#define DISSENT 0.05 /* of the repeats, with other targets than the first */

typedef struct Group {
    uint64_t key; /* of its first row */
    uint32_t rows;
    uint16_t number;
    bool has_dissent;
} Group;

typedef struct Repeats {
    int32_t rows;
    int32_t repeats;
} Repeats;

typedef struct Kinship {
    const BpnRows *rows;
    uint64_t *keys;
    Group *buckets;      /* open addressing */
    Repeats *of_targets; /* by their bits in a key */
    int32_t count;
} Kinship;

/* A sum, so that the values do not wait for each other. */
BPN_SIMD static uint64_t hash_values(const double *values, int32_t count)
{
    uint64_t sum = 0;

    for (int32_t v = 0; v < count; v++) {
        double value = isnan(values[v]) ? INFINITY : values[v] + 0.0; /* one NaN, and one 0 */
        uint64_t bits;

        memcpy(&bits, &value, sizeof bits);
        sum += bpn_random(bits, (uint64_t)v);
    }
    return sum;
}

static void note_features(void *context, int piece, int64_t row, const double *raw)
{
    const Kinship *kinship = context;
    const BpnRows *rows = kinship->rows;

    (void)piece;
    kinship->keys[row] =
        hash_values(raw, rows->feature_values) << TARGET_BITS |
        hash_values(raw + rows->feature_values, rows->target_values) >> (64 - TARGET_BITS);
}

static void note_text(void *context, int piece, int64_t row, const double *raw)
{
    const Kinship *kinship = context;

    (void)piece;
    kinship->keys[row] += hash_values(raw, 1) << TARGET_BITS;
}

/* Values that may be mere ids do not tell copies apart. */
static bool counts_by_text(const BpnField *field)
{
    return field->bag != BPN_NO_BAG && field->bag_reason != BPN_BAG_OF_MANY_VALUES;
}

static bool note_texts(Kinship *kinship)
{
    const BpnTable *table = kinship->rows->table;
    BpnRows hashes;

    for (const BpnField *field = table->fields; field < table->fields + table->feature_count;
         field++) {
        BpnField hash = {.cell = BPN_CELL_CODE,
                         .length = 1,
                         .offset = field->text_offset + (int32_t)offsetof(BpnTextCell, hash)};

        if (counts_by_text(field) && !(bpn_open_key(kinship->rows, hash, &hashes) &&
                                       bpn_visit_rows(&hashes, PIECES, note_text, kinship)))
            return false;
    }
    return true;
}

static void note_group(void *context, int piece, int64_t row, const double *raw)
{
    const Kinship *kinship = context;

    (void)piece;
    kinship->keys[row] = hash_values(raw, 1) << TARGET_BITS;
}

/* An empty bucket if the key is new. */
static Group *find_group(const Kinship *kinship, uint64_t key)
{
    for (uint64_t at = key >> TARGET_BITS;; at++) {
        Group *group = &kinship->buckets[at % BUCKETS];

        if (group->rows == 0 || (group->key ^ key) >> TARGET_BITS == 0)
            return group;
    }
}

/* NULL if the key is new and there is no room for it. */
static Group *count_row(Kinship *kinship, uint64_t key)
{
    Group *group = find_group(kinship, key);

    if (group->rows == 0 && kinship->count == BPN_MOST_GROUPS)
        return NULL;
    if (group->rows++ == 0) {
        group->key = key;
        group->number = (uint16_t)kinship->count++;
    }
    group->has_dissent |= group->key != key;
    return group;
}

/* That two rows have equal features, if the columns have nothing to do with each other. */
static double chance_of_equality(const BpnRows *rows, const BpnSurvey *survey)
{
    const BpnField *field = rows->table->fields;
    double chance = 1;

    for (int32_t v = 0, end = field->length; v < rows->feature_values; v++) {
        while (v >= end)
            end += (++field)->length;

        const BpnValueStats *stats = &survey->values[v];
        double present = stats->count / (double)rows->table->rows;
        double equal = (1 - present) * (1 - present);

        for (int32_t i = 0, length; i < stats->sample_count; i += length) {
            length = bpn_run_length(stats, i);
            /* Texts that have no label are all different, or nearly. */
            if (!counts_by_text(field) || stats->sample[i] < field->label_count)
                equal += pow(present * length / stats->sample_count, 2);
        }
        chance *= equal;
    }
    return chance;
}

/* The greatest share of repeats in any class that has many of them, or 0. */
static double repeats_in_a_class(const Repeats *of_targets)
{
    double greatest = 0;

    for (const Repeats *of = of_targets; of < of_targets + (1 << TARGET_BITS); of++)
        if (of->repeats > FEW_REPEATS && of->repeats > LEAST_CLASS_REPEATS * of->rows)
            greatest = fmax(greatest, (double)of->repeats / of->rows);
    return greatest;
}

static bool has_copies(Kinship *kinship, const BpnSurvey *survey)
{
    int64_t all_rows = kinship->rows->table->rows;
    int64_t thinning = bpn_divide_up(all_rows, SAMPLED_ROWS);
    uint64_t bound = (UINT64_MAX >> TARGET_BITS) / (uint64_t)thinning;
    double rows = 0;
    double dissenting = 0;

    for (int64_t row = 0; row < all_rows; row++) {
        uint64_t key = kinship->keys[row];
        const Group *group = key >> TARGET_BITS <= bound ? count_row(kinship, key) : NULL;

        if (!group)
            continue;

        Repeats *of_target = &kinship->of_targets[key % (1 << TARGET_BITS)];

        rows++;
        dissenting += group->key != key;
        of_target->rows++;
        of_target->repeats += group->rows > 1 && group->key == key;
    }

    double groups = kinship->count;
    double repeats = rows - groups;
    double share = repeats > LEAST_REPEATS * rows ? repeats / rows
                   : survey->classes              ? repeats_in_a_class(kinship->of_targets)
                                                  : 0;

    if (rows >= OFTEN * groups && dissenting > DISSENT * repeats)
        return false;
    return share >
           BEYOND_CHANCE * groups * (double)thinning * chance_of_equality(kinship->rows, survey);
}

static bool number_rows(Kinship *kinship, uint16_t **group_of_row)
{
    BpnJob *job = kinship->rows->job;
    int64_t rows = kinship->rows->table->rows;

    *group_of_row = BPN_JOB_NEW(job, uint16_t, rows);
    if (!*group_of_row)
        return false;
    memset(kinship->buckets, 0, BUCKETS * sizeof(Group));
    kinship->count = 0;
    for (int64_t row = 0; row < rows; row++) {
        const Group *group = count_row(kinship, kinship->keys[row]);

        (*group_of_row)[row] = group ? group->number : (uint16_t)(kinship->keys[row] >> 48);
        if (row % ROWS_BETWEEN_POLLS == 0 && !bpn_poll_job(job))
            return false;
    }
    return true;
}

/*
 * New rows will have the commonest features too, such as all NULL, so those rows go separate ways.
 * But if many such groups each have a single target, they are what oversampling leaves.
 */
static void scatter_common_rows(const Kinship *kinship, uint16_t *group_of_row)
{
    int64_t rows = kinship->rows->table->rows;
    double common = fmax(COMMON_SHARE * (double)rows, OFTEN);
    int unanimous = 0;

    for (const Group *group = kinship->buckets; group < kinship->buckets + BUCKETS; group++)
        unanimous += group->rows >= common && !group->has_dissent;
    for (int64_t row = 0; row < rows; row++) {
        const Group *group = find_group(kinship, kinship->keys[row]);

        if (group->rows >= common && (group->has_dissent || unanimous <= FEW_COMMON))
            group_of_row[row] = (uint16_t)bpn_random(0, (uint64_t)row);
    }
}

static bool group_by_column(Kinship *kinship, uint16_t **group_of_row)
{
    BpnRows keys;

    return bpn_open_key(kinship->rows, kinship->rows->table->group, &keys) &&
           bpn_visit_rows(&keys, PIECES, note_group, kinship) && number_rows(kinship, group_of_row);
}

static bool group_copies(Kinship *kinship, const BpnSurvey *survey, uint16_t **group_of_row)
{
    if (!bpn_visit_rows(kinship->rows, PIECES, note_features, kinship) || !note_texts(kinship))
        return false;
    if (!has_copies(kinship, survey))
        return true;
    if (!number_rows(kinship, group_of_row))
        return false;
    scatter_common_rows(kinship, *group_of_row);
    return true;
}

bool bpn_find_groups(const BpnRows *rows, const BpnSurvey *survey, const BpnOptions *options,
                     uint16_t **group_of_row)
{
    bool by_column = rows->table->group.cell != BPN_CELL_NONE;

    *group_of_row = NULL;
    if (!by_column &&
        (options->encoding != BPN_ENCODING_AUTO || options->preset == BPN_PRESET_CLASSIC))
        return true;

    BpnArena scratch = {0};
    Kinship kinship = {rows, BPN_NEW(&scratch, uint64_t, rows->table->rows),
                       BPN_NEW(&scratch, Group, BUCKETS),
                       BPN_NEW(&scratch, Repeats, 1 << TARGET_BITS), 0};
    bool found = !kinship.keys || !kinship.buckets || !kinship.of_targets
                     ? bpn_out_of_memory(&rows->job->error)
                 : by_column ? group_by_column(&kinship, group_of_row)
                             : group_copies(&kinship, survey, group_of_row);

    bpn_arena_free(&scratch);
    return found;
}
