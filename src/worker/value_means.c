/*
 * One pass sums each value's rows and targets, apart for each part of the table. Any statistic is
 * then the total less the parts that it must not see.
 *
 * A slot holds how far a value's mean lies from what was expected of it: the overall mean for a
 * category, and for a number the trend through its neighbours. The trend itself stays with the
 * column's other inputs, so a number that training never met, whose slot is 0, is still predicted
 * well. The mean of few rows is shrunk, by as much as the column's variance between values calls
 * for.
 */
#include "worker/value_means.h"

#include "model/random.h"

#define FOLD_PARTS 2
#define USUAL_PARTS 16
#define HIDDEN_SHARE 0.1 /* of the parts */
#define TREND_POINTS 16
#define LEAST_SIGNAL 1e-4  /* of the target's variance */
#define STRONG_SIGNAL 0.02 /* likewise, on average over the means */
#define COUNT_FACTOR 0.5
#define SUMS_BYTES (32 << 20)
#define MOST_PIECES 16
#define NO_FOLD (-1)

/* An entry's sums in one part: its rows' weight, and then for each mean its targets and their
 * squares. */
enum {
    WEIGHT,
    FIRST_SUM
};

typedef struct Counting {
    const BpnRows *rows;
    const BpnHead *head;
    BpnStatistics *statistics;
    double weight_scale;
    int64_t piece_size; /* each piece of the rows has its own copy of all the sums */
} Counting;

static int32_t sum_count(const BpnStatistics *statistics)
{
    return FIRST_SUM + 2 * statistics->means;
}

static int32_t entry_count(const BpnCountedColumn *column)
{
    return column->key_count + 2;
}

static int32_t entry_of(const BpnCountedColumn *column, const double *raw)
{
    return bpn_find_entry(column->keys, column->key_count, bpn_counted_key(column, raw));
}

static double *sums_of(const BpnStatistics *statistics, const BpnCountedColumn *column,
                       int32_t entry, int32_t part)
{
    return column->sums + ((int64_t)entry * (statistics->parts + 1) + part) * sum_count(statistics);
}

static double *expected_of(const BpnStatistics *statistics, const BpnCountedColumn *column,
                           int32_t fold, int32_t entry)
{
    return column->expected +
           ((int64_t)(fold - NO_FOLD) * entry_count(column) + entry) * statistics->means;
}

/* A group lies in one part, so its rows never see each other's targets. */
static int32_t part_of(const BpnStatistics *statistics, int64_t row)
{
    const uint8_t *folds = statistics->holdout->fold_of_row;
    int32_t in_folds = statistics->folds * FOLD_PARTS;
    const uint16_t *groups = statistics->holdout->group_of_row;
    uint32_t draw = (uint32_t)bpn_random(0, groups ? groups[row] : (uint64_t)row);

    if (folds && folds[row])
        return (folds[row] - 1) * FOLD_PARTS + (int32_t)(draw % FOLD_PARTS);
    return in_folds + (int32_t)(draw % (uint32_t)(statistics->parts - in_folds));
}

/* An entry's sums over some of the parts. */
typedef struct Tally {
    double all_weight; /* of every entry */
    double weight;
    double targets[BPN_MOST_MEANS]; /* only those in use are ever set, since rows are many */
} Tally;

static void add_part(const BpnStatistics *statistics, const BpnCountedColumn *column, int32_t entry,
                     int32_t part, double sign, Tally *tally)
{
    const double *sums = sums_of(statistics, column, entry, part);

    tally->all_weight += sign * column->part_weights[part];
    tally->weight += sign * sums[WEIGHT];
    for (int32_t m = 0; m < statistics->means; m++)
        tally->targets[m] += sign * sums[FIRST_SUM + 2 * m];
}

/* Over all the parts but `count` from `first` on, going round. */
static void tally_without(const BpnStatistics *statistics, const BpnCountedColumn *column,
                          int32_t entry, int32_t first, int32_t count, Tally *tally)
{
    const double *sums = sums_of(statistics, column, entry, statistics->parts);

    tally->all_weight = column->part_weights[statistics->parts];
    tally->weight = sums[WEIGHT];
    for (int32_t m = 0; m < statistics->means; m++)
        tally->targets[m] = sums[FIRST_SUM + 2 * m];
    for (int32_t p = first; p < first + count; p++)
        add_part(statistics, column, entry, p < statistics->parts ? p : p - statistics->parts, -1,
                 tally);
}

static void tally_without_fold(const BpnStatistics *statistics, const BpnCountedColumn *column,
                               int32_t entry, int32_t fold, Tally *tally)
{
    tally_without(statistics, column, entry, fold * FOLD_PARTS, fold == NO_FOLD ? 0 : FOLD_PARTS,
                  tally);
}

/* Fills a column's slots, means first. The count is scaled to what all the rows would give. */
static void tally_slots(const BpnStatistics *statistics, const BpnCountedColumn *column,
                        int32_t entry, int32_t fold, const Tally *tally, double *slots)
{
    const double *expected = expected_of(statistics, column, fold, entry);
    double weight = BPN_MAX(tally->weight, 0);
    double share = BPN_MAX(tally->all_weight / column->part_weights[statistics->parts], 0.1);

    for (int32_t m = 0; m < statistics->means; m++)
        slots[m] = (tally->targets[m] - weight * expected[m]) / (weight + column->shrinkage[m]) *
                   column->factors[m];
    slots[statistics->means] =
        (logf((float)(1 + BPN_MAX(weight / share, column->least_count))) - column->count_center) *
        COUNT_FACTOR;
}

static void held_out_slots(const BpnStatistics *statistics, const BpnCountedColumn *column,
                           int32_t entry, int32_t part, double *slots)
{
    Tally tally;

    tally_without(statistics, column, entry, part, 1, &tally);
    tally_slots(statistics, column, entry, part / FOLD_PARTS, &tally, slots);
}

/* `shown` lacks the row's hidden parts already. */
static void training_slots(const BpnStatistics *statistics, const BpnCountedColumn *column,
                           int32_t entry, int32_t part, int32_t fold, const Tally *shown,
                           double *slots)
{
    Tally tally;

    tally.all_weight = shown->all_weight;
    tally.weight = shown->weight;
    for (int32_t m = 0; m < statistics->means; m++)
        tally.targets[m] = shown->targets[m];
    for (int32_t p = fold * FOLD_PARTS; p < (fold + 1) * FOLD_PARTS; p++)
        if (p - part + (p < part ? statistics->parts : 0) >= statistics->hidden_parts)
            add_part(statistics, column, entry, p, -1, &tally);
    tally_slots(statistics, column, entry, fold, &tally, slots);
}

/* Without validation rows in the table, the one fold is empty, and leaving it out changes nothing.
 */
void bpn_row_statistics(const BpnStatistics *statistics, int64_t row, const double *raw,
                        int32_t folds, bool fp64, void *values)
{
    int32_t part = part_of(statistics, row);
    int32_t first = 0;
    double slots[BPN_MOST_MEANS + 1];

    for (const BpnCountedColumn *column = statistics->columns;
         column < statistics->columns + statistics->column_count;
         column++, first += statistics->means + 1) {
        int32_t entry = entry_of(column, raw);
        Tally tally;

        tally_without(statistics, column, entry, part, statistics->hidden_parts, &tally);
        for (int32_t fold = 0; fold < folds; fold++) {
            if (fold == part / FOLD_PARTS)
                held_out_slots(statistics, column, entry, part, slots);
            else
                training_slots(statistics, column, entry, part, fold, &tally, slots);
            for (int32_t s = 0; s <= statistics->means; s++)
                bpn_set_real(values, fp64, fold * statistics->slot_count + first + s, slots[s]);
        }
    }
}

void bpn_held_out_statistics(const BpnStatistics *statistics, int64_t row, const double *raw,
                             bool fp64, void *values)
{
    const int32_t *position = statistics->slots;
    double slots[BPN_MOST_MEANS + 1];

    for (const BpnCountedColumn *column = statistics->columns;
         column < statistics->columns + statistics->column_count; column++) {
        held_out_slots(statistics, column, entry_of(column, raw), part_of(statistics, row), slots);
        for (int32_t s = 0; s <= statistics->means; s++)
            bpn_set_real(values, fp64, *position++, slots[s]);
    }
}

/* Two classes need one mean: the second's share. */
static double target_of(const Counting *counting, const double *raw, int32_t mean)
{
    const double *targets = raw + counting->rows->feature_values;
    const BpnHead *head = counting->head;

    switch (head->kind) {
    case BPN_HEAD_VALUES:
        return (targets[mean] - head->center[mean]) / head->scale[mean];
    case BPN_HEAD_AMOUNTS:
        return targets[mean] / bpn_raw_exposure(counting->rows, raw) / head->scale[mean];
    case BPN_HEAD_CLASSES:
        return targets[0] == head->outputs - 1 - mean;
    }
    __builtin_unreachable();
}

static void count_row(void *context, int piece, int64_t row, const double *raw)
{
    const Counting *counting = context;
    const BpnStatistics *statistics = counting->statistics;
    double weight = bpn_raw_weight(counting->rows, raw) * counting->weight_scale *
                    bpn_raw_exposure(counting->rows, raw);
    int32_t part = part_of(statistics, row);

    if (weight == 0)
        return;
    for (const BpnCountedColumn *column = statistics->columns;
         column < statistics->columns + statistics->column_count; column++) {
        int32_t entry = entry_of(column, raw);
        double *sums = sums_of(statistics, column, entry, part) + piece * counting->piece_size;

        /* The values that have no key have nothing in common. */
        if (entry == column->key_count)
            continue;
        sums[WEIGHT] += weight;
        for (int32_t m = 0; m < statistics->means; m++) {
            double target = target_of(counting, raw, m);

            sums[FIRST_SUM + 2 * m] += weight * target;
            sums[FIRST_SUM + 2 * m + 1] += weight * target * target;
        }
    }
}

static bool count_rows(Counting *counting, BpnArena *scratch)
{
    BpnStatistics *statistics = counting->statistics;
    BpnJob *job = counting->rows->job;
    int64_t entry_size = (int64_t)(statistics->parts + 1) * sum_count(statistics);

    for (int32_t c = 0; c < statistics->column_count; c++)
        counting->piece_size += entry_count(&statistics->columns[c]) * entry_size;

    /* A piece's copy of the sums must cost less than its counting. */
    int64_t rows = counting->rows->table->rows;
    int64_t room = BPN_MIN(SUMS_BYTES / (int64_t)sizeof(double),
                           rows * statistics->column_count * sum_count(statistics));
    int pieces = (int)bpn_clamp(BPN_MIN(room / counting->piece_size, rows / 4096), 1, MOST_PIECES);
    double *sums = BPN_JOB_NEW(job, double, counting->piece_size);
    double *of_pieces = pieces > 1 ? BPN_NEW(scratch, double, pieces * counting->piece_size) : sums;

    if (!of_pieces || !sums)
        return bpn_out_of_memory(&job->error);
    for (int64_t c = 0, at = 0; c < statistics->column_count;
         at += entry_count(&statistics->columns[c++]) * entry_size)
        statistics->columns[c].sums = of_pieces + at;
    if (!bpn_visit_rows(counting->rows, pieces, count_row, counting))
        return false;
    for (int64_t i = 0; pieces > 1 && i < pieces * counting->piece_size; i++)
        sums[i % counting->piece_size] += of_pieces[i];
    for (int32_t c = 0; c < statistics->column_count; c++)
        statistics->columns[c].sums = sums + (statistics->columns[c].sums - of_pieces);
    return true;
}

static void total_parts(const BpnStatistics *statistics, BpnCountedColumn *column)
{
    for (int32_t entry = 0; entry < entry_count(column); entry++)
        for (int32_t part = 0; part < statistics->parts; part++) {
            const double *sums = sums_of(statistics, column, entry, part);

            for (int s = 0; s < sum_count(statistics); s++)
                sums_of(statistics, column, entry, statistics->parts)[s] += sums[s];
            column->part_weights[part] += sums[WEIGHT];
            column->part_weights[statistics->parts] += sums[WEIGHT];
        }
}

typedef struct TrendPoint {
    double weight;
    double place; /* among the keys, which unlike the values cannot overflow */
    double target;
} TrendPoint;

/* Each stretch of keys gives a point: its rows' mean place and mean target. Returns how many. */
static int find_trend(const BpnStatistics *statistics, const BpnCountedColumn *column, int32_t fold,
                      int32_t mean, TrendPoint *points)
{
    int stretches = column->is_number ? (int)bpn_clamp(column->key_count / 8, 2, TREND_POINTS) : 1;
    int count = 0;

    for (int s = 0; s < stretches; s++) {
        TrendPoint point = {0};

        for (int32_t key = s * column->key_count / stretches;
             key < (s + 1) * column->key_count / stretches; key++) {
            Tally tally;

            tally_without_fold(statistics, column, key, fold, &tally);
            point.weight += tally.weight;
            point.place += tally.weight * key;
            point.target += tally.targets[mean];
        }
        if (point.weight > 1e-6)
            points[count++] =
                (TrendPoint){point.weight, point.place / point.weight, point.target / point.weight};
    }
    return count;
}

static void expect_means(const BpnStatistics *statistics, BpnCountedColumn *column, int32_t fold,
                         int32_t mean)
{
    TrendPoint points[TREND_POINTS] = {{0}};
    int count = find_trend(statistics, column, fold, mean, points);
    TrendPoint all = {0};

    for (int32_t key = 0, p = 0; key < column->key_count; key++) {
        while (p + 2 < count && points[p + 1].place <= key)
            p++;

        double slope = count > 1 ? (points[p + 1].target - points[p].target) /
                                       (points[p + 1].place - points[p].place)
                                 : 0;

        expected_of(statistics, column, fold, key)[mean] =
            points[p].target + slope * (key - points[p].place);
    }
    for (int p = 0; p < count; p++) {
        all.weight += points[p].weight;
        all.target += points[p].weight * points[p].target;
    }
    expected_of(statistics, column, fold, column->key_count + 1)[mean] =
        count > 0 ? all.target / all.weight : 0;
}

/* An analysis of variance. Returns whether the values differ by more than chance would have them.
 */
static bool weigh_values(const BpnStatistics *statistics, BpnCountedColumn *column, int32_t mean)
{
    double rows = column->part_weights[statistics->parts];
    double values = 0;
    double between = 0;
    double within = 0;
    double sum = 0;
    double squares = 0;

    for (int32_t entry = 0; entry < entry_count(column); entry++) {
        const double *sums = sums_of(statistics, column, entry, statistics->parts);
        const double *target = sums + FIRST_SUM + 2 * (int64_t)mean;

        if (sums[WEIGHT] <= 0)
            continue;

        double gap =
            target[0] / sums[WEIGHT] - expected_of(statistics, column, NO_FOLD, entry)[mean];

        values++;
        between += sums[WEIGHT] * gap * gap;
        within += target[1] - target[0] * target[0] / sums[WEIGHT];
        sum += target[0];
        squares += target[1];
    }

    double variance = fmax(squares / rows - sum * sum / (rows * rows), 1e-12);
    double noise = fmax(within / fmax(rows - values, 1), 0);
    double signal = fmax((between - values * noise) / rows, LEAST_SIGNAL * variance);

    column->signal += signal / variance;
    column->trend += fmax(variance - (between + within) / rows, 0) / variance;
    column->shrinkage[mean] = fmax(noise / signal, 0.5);
    column->factors[mean] = 1 / sqrt(sqrt(variance * signal));
    return signal > LEAST_SIGNAL * variance && between > noise * (values + 2 * sqrt(2 * values));
}

/* A count below any that training shows a network would be a surprise to it. */
static void center_counts(const BpnStatistics *statistics, BpnCountedColumn *column)
{
    column->least_count = INFINITY;

    for (int32_t entry = 0; entry < entry_count(column); entry++) {
        double weight = sums_of(statistics, column, entry, statistics->parts)[WEIGHT];

        column->count_center += log1p(weight) * weight / column->part_weights[statistics->parts];
        if (entry < column->key_count)
            column->least_count = fmin(column->least_count, fmax(weight - 1, 0));
    }
}

bool bpn_fit_column(const BpnStatistics *statistics, BpnCountedColumn *column, BpnJob *job,
                    bool *telling)
{
    column->part_weights = BPN_JOB_NEW(job, double, statistics->parts + 1);
    column->expected = BPN_JOB_NEW(
        job, double, (int64_t)(statistics->folds + 1) * entry_count(column) * statistics->means);
    column->shrinkage = BPN_JOB_NEW(job, double, statistics->means);
    column->factors = BPN_JOB_NEW(job, double, statistics->means);
    if (!column->part_weights || !column->expected || !column->shrinkage || !column->factors)
        return false;
    total_parts(statistics, column);
    column->part_weights[statistics->parts] += 1e-100; /* it is a divisor */
    center_counts(statistics, column);
    *telling = false;
    for (int32_t m = 0; m < statistics->means; m++) {
        for (int32_t fold = NO_FOLD; fold < statistics->folds; fold++)
            expect_means(statistics, column, fold, m);
        *telling |= weigh_values(statistics, column, m);
    }
    return true;
}

double bpn_entry_rows(const BpnStatistics *statistics, const BpnCountedColumn *column,
                      int32_t entry)
{
    return sums_of(statistics, column, entry, statistics->parts)[WEIGHT];
}

bool bpn_fill_slots(const BpnStatistics *statistics, const BpnCountedColumn *column, BpnJob *job)
{
    for (int32_t s = 0; s <= statistics->means; s++) {
        BpnSlot *slot = &column->slots[s];

        *slot = (BpnSlot){.value = column->value,
                          .transform = bpn_is_pair(column) ? BPN_PAIRED : BPN_LOOKED_UP,
                          .partner = column->partner,
                          .center = s < statistics->means ? 0 : column->count_center,
                          .factor = s < statistics->means ? column->factors[s] : COUNT_FACTOR,
                          .key_count = column->key_count,
                          .keys = column->keys,
                          .entries = BPN_JOB_NEW(job, float, entry_count(column))};
        if (!slot->entries)
            return false;
    }
    for (int32_t entry = 0; entry < entry_count(column); entry++) {
        Tally tally;
        double slots[BPN_MOST_MEANS + 1];

        tally_without_fold(statistics, column, entry, NO_FOLD, &tally);
        tally_slots(statistics, column, entry, NO_FOLD, &tally, slots);
        for (int32_t s = 0; s <= statistics->means; s++)
            column->slots[s].entries[entry] = (float)slots[s];
    }
    return true;
}

bool bpn_start_statistics(const BpnRows *rows, const BpnHead *head, const BpnHoldout *holdout,
                          BpnStatistics *statistics)
{
    double in_no_fold = 1 - (double)bpn_all_held_out(holdout) / (double)rows->table->rows;
    int32_t parts = holdout->folds * FOLD_PARTS + (int32_t)fmax(rint(USUAL_PARTS * in_no_fold), 1);

    *statistics =
        (BpnStatistics){.rows = rows,
                        .holdout = holdout,
                        .folds = holdout->folds,
                        .parts = parts,
                        .hidden_parts = (int32_t)ceil(parts * HIDDEN_SHARE),
                        .means = head->outputs - (bpn_has_classes(head) && head->outputs == 2),
                        .columns = BPN_JOB_NEW(rows->job, BpnCountedColumn,
                                               BPN_MOST_COUNTED_COLUMNS + BPN_MOST_PAIRS)};
    return statistics->columns != NULL;
}

int64_t bpn_key_bytes(const BpnStatistics *statistics)
{
    return (int64_t)sizeof(double) * ((statistics->parts + 1) * sum_count(statistics) +
                                      (statistics->folds + 1) * statistics->means);
}

bool bpn_count_columns(const BpnRows *rows, const BpnSurvey *survey, const BpnHead *head,
                       BpnStatistics *statistics)
{
    double mean_weight = rows->table->weighted ? survey->values[rows->raw_width - 1].mean : 1;
    Counting counting = {rows, head, statistics, 1 / mean_weight / bpn_mean_exposure(rows, survey),
                         0};
    BpnArena scratch = {0};
    bool counted = statistics->column_count < 1 || count_rows(&counting, &scratch);

    bpn_arena_free(&scratch);
    return counted;
}

static bool earns_its_slots(const BpnStatistics *statistics, const BpnCountedColumn *column)
{
    return statistics->means <= BPN_FEW_MEANS ||
           column->signal > fmax(column->trend, STRONG_SIGNAL * statistics->means);
}

bool bpn_keep_telling_columns(const BpnSurvey *survey, const BpnHead *head,
                              BpnStatistics *statistics)
{
    int32_t kept = 0;

    if (!bpn_count_columns(statistics->rows, survey, head, statistics))
        return false;
    for (int32_t c = 0; c < statistics->column_count; c++) {
        bool telling;

        if (!bpn_fit_column(statistics, &statistics->columns[c], statistics->rows->job, &telling))
            return false;
        if (telling && earns_its_slots(statistics, &statistics->columns[c]))
            statistics->columns[kept++] = statistics->columns[c];
    }
    statistics->column_count = kept;
    return true;
}
