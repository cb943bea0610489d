/* Chooses the columns that get target statistics, and gives them their slots in the encoder. */
#include "worker/statistics.h"

#include <string.h>

#include "worker/keys.h"
#include "worker/pairs.h"
#include "worker/spread.h"

#define FEWEST_VALUES 17 /* fewer are learned as well by one-hot inputs and bins */
#define ROWS_PER_VALUE 3
#define FEW_UNSEEN 0.02 /* of the rows */

/* The keys of all columns together take a part of the job's memory, within these bounds. */
#define MEMORY_SHARE 4
#define LEAST_KEYS 65536
#define MOST_KEYS (1 << 22)

static bool finish(BpnStatistics *statistics, const BpnEncoder *encoder, BpnJob *job)
{
    statistics->slots =
        BPN_JOB_NEW(job, int32_t, statistics->column_count * (statistics->means + 1));
    if (!statistics->slots)
        return false;
    for (const BpnCountedColumn *column = statistics->columns;
         column < statistics->columns + statistics->column_count; column++) {
        if (!bpn_fill_slots(statistics, column, job))
            return false;
        for (int32_t s = 0; s <= statistics->means; s++)
            statistics->slots[statistics->slot_count++] =
                (int32_t)(column->slots - encoder->slots) + s;
    }
    return true;
}

static bool has_slot(const BpnEncoder *encoder, int32_t value, BpnTransform transform)
{
    for (int32_t s = 0; s < encoder->slot_count; s++)
        if (encoder->slots[s].value == value && encoder->slots[s].transform == transform)
            return true;
    return false;
}

/* A date's statistics are hidden from some rows along with its bins, so it needs those. */
static bool suits_statistics(const BpnEncoder *encoder, const BpnField *field, int32_t value)
{
    return field->kind != BPN_FIELD_ARRAY &&
           has_slot(encoder, value,
                    field->kind == BPN_FIELD_CATEGORY  ? BPN_CATEGORY
                    : field->kind == BPN_FIELD_INSTANT ? BPN_IN_RANGE
                                                       : BPN_SQUASHED);
}

/*
 * What a column's sample says of its values. The commonest is left aside, since it may be a 0 or a
 * placeholder among values that never repeat.
 */
typedef struct Repeats {
    int32_t values;
    int32_t rows;
    int32_t single; /* values that come once */
    bool whole;     /* all are whole numbers, as codes are */
} Repeats;

static Repeats find_repeats(const BpnValueStats *stats)
{
    int32_t commonest = bpn_longest_run(stats);
    Repeats repeats = {.whole = true};

    for (int32_t i = 0, run; i < stats->sample_count; i += run) {
        run = bpn_run_length(stats, i);
        if (i == commonest)
            continue;
        repeats.values++;
        repeats.rows += run;
        repeats.single += run == 1;
        repeats.whole &= stats->sample[i] == floor(stats->sample[i]);
    }
    return repeats;
}

/* The sample lacks the value of about as many rows as it has single values (Good and Turing). */
static bool needs_census(const BpnValueStats *stats, Repeats repeats)
{
    double lacking = (double)repeats.single / repeats.rows;
    double unsampled = 1 - stats->sample_count / stats->count;

    /* So many rows would have a twin in the sample if half of all had two in the table. */
    return repeats.whole && lacking > FEW_UNSEEN && 1 - lacking >= (1 - unsampled * unsampled) / 2;
}

static bool take_sampled_keys(const BpnValueStats *stats, int32_t count, BpnCountedColumn *column,
                              BpnJob *job)
{
    column->keys = BPN_JOB_NEW(job, double, count);
    for (int32_t i = 0; column->keys && i < stats->sample_count; i += bpn_run_length(stats, i))
        column->keys[column->key_count++] = stats->sample[i];
    return column->keys != NULL;
}

/* The keys that further columns may have between them. */
static int32_t room_for_keys(const BpnStatistics *statistics)
{
    int64_t bytes = statistics->rows->job->hello.settings.memory_limit / MEMORY_SHARE;
    int64_t least = LEAST_KEYS / bpn_divide_up(statistics->folds, 8) /
                    bpn_divide_up(statistics->means, BPN_FEW_MEANS);
    int64_t room = bpn_clamp(bytes / bpn_key_bytes(statistics), least, MOST_KEYS);

    for (int32_t c = 0; c < statistics->column_count; c++)
        room -= statistics->columns[c].key_count;
    return (int32_t)room;
}

static void drop_keyless_columns(BpnStatistics *statistics)
{
    int32_t kept = 0;

    for (int32_t c = 0; c < statistics->column_count; c++)
        if (statistics->columns[c].key_count > 0)
            statistics->columns[kept++] = statistics->columns[c];
    statistics->column_count = kept;
}

static bool list_columns(const BpnRows *rows, const BpnSurvey *survey, const BpnEncoder *encoder,
                         BpnStatistics *statistics)
{
    const BpnTable *table = rows->table;
    int32_t room = room_for_keys(statistics);
    BpnCountedColumn *unsampled[BPN_MOST_COUNTED_COLUMNS];
    int32_t unsampled_count = 0;

    for (int32_t f = 0, value = 0;
         f < table->feature_count && statistics->column_count < BPN_MOST_COUNTED_COLUMNS;
         value += table->fields[f++].length) {
        const BpnField *field = &table->fields[f];
        const BpnValueStats *stats = &survey->values[value];
        Repeats repeats =
            suits_statistics(encoder, field, value) ? find_repeats(stats) : (Repeats){0};
        int32_t keys = repeats.values + 1;
        BpnCountedColumn *column = &statistics->columns[statistics->column_count];

        if (keys < FEWEST_VALUES || stats->moves_on)
            continue;
        *column = (BpnCountedColumn){.value = value,
                                     .is_number = field->kind != BPN_FIELD_CATEGORY,
                                     .is_time = field->kind == BPN_FIELD_INSTANT ||
                                                field->kind == BPN_FIELD_CLOCK};
        if (needs_census(stats, repeats))
            unsampled[unsampled_count++] = column;
        else if (keys > room || repeats.rows < repeats.values * ROWS_PER_VALUE)
            continue;
        else if (!take_sampled_keys(stats, keys, column, rows->job))
            return false;
        room -= column->key_count;
        statistics->column_count++;
    }
    if (unsampled_count > 0 &&
        !bpn_find_keys(rows, unsampled, unsampled_count, room / unsampled_count))
        return false;
    drop_keyless_columns(statistics);
    return true;
}

/* An input for a label of few rows takes time, and tells less than its statistics do. */
static void drop_uncommon_inputs(const BpnStatistics *statistics, BpnEncoder *encoder)
{
    const BpnField *field = statistics->rows->table->fields;
    BpnSlot *slot = encoder->slots;
    int32_t first = 0;

    for (const BpnCountedColumn *column = statistics->columns;
         column < statistics->columns + statistics->column_count; column++) {
        while (first + field->length <= column->value)
            first += field++->length;
        while (slot->value < column->value)
            slot++;
        if (slot->transform == BPN_CATEGORY)
            slot->count = field->label_count - field->uncommon_labels;
    }
}

/* Makes room for each column's slots, after those that its value has already. */
static bool insert_slots(BpnStatistics *statistics, BpnEncoder *encoder, BpnJob *job)
{
    BpnSlot *slots = BPN_JOB_NEW(
        job, BpnSlot, encoder->slot_count + statistics->column_count * (statistics->means + 1));
    BpnCountedColumn *column = statistics->columns;
    int32_t count = 0;

    if (!slots)
        return false;
    for (int32_t s = 0; s < encoder->slot_count; s++) {
        bool last =
            s + 1 == encoder->slot_count || encoder->slots[s + 1].value != encoder->slots[s].value;

        slots[count++] = encoder->slots[s];
        while (last && column < statistics->columns + statistics->column_count &&
               column->value == encoder->slots[s].value) {
            column++->slots = slots + count;
            count += statistics->means + 1;
        }
    }
    encoder->slots = slots;
    encoder->slot_count = count;
    return true;
}

bool bpn_add_statistics(const BpnRows *rows, const BpnSurvey *survey, const BpnHead *head,
                        const BpnHoldout *holdout, BpnEncoder *encoder, BpnStatistics *statistics)
{
    BpnJob *job = rows->job;

    if (!bpn_start_statistics(rows, head, holdout, statistics))
        return false;
    if (statistics->means > BPN_MOST_MEANS || encoder->input_count > BPN_MAX_WIDTH / 2)
        return true;
    if (!list_columns(rows, survey, encoder, statistics))
        return false;
    drop_uncommon_inputs(statistics, encoder);
    if (!bpn_keep_telling_columns(survey, head, statistics) ||
        (statistics->means <= BPN_FEW_MEANS &&
         !bpn_add_pairs(survey, head, room_for_keys(statistics), statistics)))
        return false;
    return insert_slots(statistics, encoder, job) && finish(statistics, encoder, job) &&
           (bpn_derive_inputs(encoder, &job->arena) || bpn_out_of_memory(&job->error));
}

/* From a column's last slot, which has the logarithm of each value's rows. */
static double rows_of_entry(const BpnSlot *slot, int32_t entry)
{
    return expm1(slot->entries[entry] / slot->factor + slot->center);
}

static double counted_rows(const BpnSlot *slot)
{
    double rows = 0;

    for (int32_t key = 0; key < slot->key_count; key++)
        rows += rows_of_entry(slot, key);
    return rows;
}

/*
 * A value that the new rows lack, or have much less often, keeps what was known of it. Means are
 * measured from what is usual, so its own moves by as much as the others have on average.
 */
static void keep_earlier_entries(const BpnStatistics *statistics, const BpnCountedColumn *column,
                                 const BpnSlot *earlier)
{
    for (int32_t s = 0; s <= statistics->means; s++) {
        float *entries = column->slots[s].entries;
        double moved = 0;

        for (int32_t key = 0; s < statistics->means && key < column->key_count; key++)
            moved +=
                bpn_entry_rows(statistics, column, key) * (entries[key] - earlier[s].entries[key]);
        moved /= column->part_weights[statistics->parts];
        for (int32_t key = 0; key < column->key_count; key++)
            if (2 * bpn_entry_rows(statistics, column, key) <
                rows_of_entry(&earlier[statistics->means], key))
                entries[key] = (float)(earlier[s].entries[key] + moved);
    }
}

static bool holds_statistics(const BpnSlot *slots, int32_t count)
{
    for (int32_t s = 0; s < count; s++)
        if (slots[s].key_count == 0 || slots[s].key_count != slots->key_count ||
            slots[s].value != slots->value)
            return false;
    return true;
}

bool bpn_recount_statistics(const BpnRows *rows, const BpnSurvey *survey, const BpnHead *head,
                            const BpnHoldout *holdout, BpnEncoder *encoder,
                            BpnStatistics *statistics)
{
    BpnJob *job = rows->job;
    BpnSlot *earlier = BPN_JOB_NEW(job, BpnSlot, encoder->slot_count);

    if (!earlier || !bpn_start_statistics(rows, head, holdout, statistics))
        return false;
    memcpy(earlier, encoder->slots, encoder->slot_count * sizeof *earlier);
    for (int32_t s = 0;
         s + statistics->means < encoder->slot_count && statistics->means <= BPN_MOST_MEANS &&
         statistics->column_count < BPN_MOST_COUNTED_COLUMNS + BPN_MOST_PAIRS;
         s++) {
        BpnSlot *slots = &encoder->slots[s];

        if (slots->key_count > room_for_keys(statistics) ||
            !holds_statistics(slots, statistics->means + 1) ||
            !(2 * (double)rows->table->rows >= counted_rows(&slots[statistics->means])))
            continue;
        statistics->columns[statistics->column_count++] =
            (BpnCountedColumn){.value = slots->value,
                               .partner = slots->partner,
                               .is_number = slots->transform != BPN_PAIRED &&
                                            !has_slot(encoder, slots->value, BPN_CATEGORY),
                               .key_count = slots->key_count,
                               .keys = slots->keys,
                               .slots = slots};
        s += statistics->means;
    }
    if (!bpn_count_columns(rows, survey, head, statistics))
        return false;
    for (BpnCountedColumn *column = statistics->columns;
         column < statistics->columns + statistics->column_count; column++) {
        bool telling;

        if (!bpn_fit_column(statistics, column, job, &telling))
            return false;
        /* The network has learned these scales. */
        for (int32_t m = 0; m < statistics->means; m++)
            column->factors[m] = column->slots[m].factor;
        column->count_center = column->slots[statistics->means].center;
    }
    if (!finish(statistics, encoder, job))
        return false;
    for (const BpnCountedColumn *column = statistics->columns;
         column < statistics->columns + statistics->column_count; column++)
        keep_earlier_entries(statistics, column, earlier + (column->slots - encoder->slots));
    return true;
}
