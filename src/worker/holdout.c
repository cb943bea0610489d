/*
 * Deals each class's rows out to the folds in a seeded random order, so that every fold has the
 * classes in the same shares.
 *
 * Groups are dealt whole, a class at a time, each to whichever is least full of the folds and the
 * rows that no member holds out. A group's size has no say in that, so the folds are fair samples,
 * but they are only roughly equal.
 */
#include "worker/holdout.h"

#include "model/random.h"

#define FEW_CLASSES 16
#define SLIGHT_FOLD 0.25 /* of what was asked for */
#define ROWS_BETWEEN_POLLS 65536

typedef struct Stratum {
    int64_t rows;
    int64_t quota; /* for each fold */
    int64_t seen;
} Stratum;

static bool must_be_held_out(const Stratum *stratum, int32_t classes)
{
    return classes <= FEW_CLASSES && stratum->rows >= 4;
}

/*
 * Rounds the running total, not each class, so that many small classes still add up to the share.
 */
static int64_t set_quotas(Stratum *strata, int32_t count, double share, int32_t *folds)
{
    Stratum *largest = strata;
    int64_t total = 0;
    double owed = 0;

    /* No best epoch may be chosen without a rare class, which may be the one of interest. */
    for (Stratum *stratum = strata; stratum < strata + count; stratum++)
        if (must_be_held_out(stratum, count))
            *folds = (int32_t)BPN_MIN(*folds, stratum->rows);
    for (Stratum *stratum = strata; stratum < strata + count; stratum++) {
        int64_t most = BPN_MIN(stratum->rows - 1, stratum->rows / *folds);
        int64_t least = must_be_held_out(stratum, count);

        owed += share * (double)stratum->rows;
        stratum->quota = bpn_clamp(llround(owed), least,
                                   BPN_MIN(most, (int64_t)ceil(share * (double)stratum->rows)));
        owed = fmin(owed - (double)stratum->quota, 0.5);
        total += stratum->quota;
        largest = stratum->rows > largest->rows ? stratum : largest;
    }
    if (total > 0 || largest->rows < 2)
        return total;
    *folds = (int32_t)BPN_MIN(*folds, largest->rows);
    largest->quota = 1;
    return 1;
}

static bool deal_rows(const BpnRows *rows, const BpnSurvey *survey, double share, uint64_t seed,
                      BpnHoldout *holdout)
{
    BpnJob *job = rows->job;
    const BpnTable *table = rows->table;
    int32_t count = survey->classes ? table->fields[table->feature_count].label_count : 1;
    Stratum *strata = BPN_JOB_NEW(job, Stratum, count);

    if (!strata)
        return false;
    for (int32_t c = 0; c < count; c++)
        strata[c].rows = survey->classes ? survey->class_counts[c] : table->rows;

    int64_t quota = set_quotas(strata, count, share, &holdout->folds);

    if (quota == 0)
        return BPN_FAIL(&job->error, BPN_ERR_OPTION, "Set it to 0, or train on more rows.",
                        "option \"validation\" finds no row that can be held out");
    for (int32_t fold = 0; fold < holdout->folds; fold++)
        holdout->fold_rows[fold] = quota;

    /* A row's rank in a random order of its class gives its fold. */
    for (int64_t row = 0; row < table->rows; row++) {
        int32_t c = survey->classes ? survey->classes[row] : 0;
        Stratum *stratum = &strata[c];
        int64_t rank = bpn_permute(bpn_random(seed, (uint64_t)c), (uint32_t)stratum->rows,
                                   (uint32_t)stratum->seen++);

        if (rank < stratum->quota * holdout->folds)
            holdout->fold_of_row[row] = (uint8_t)(rank / stratum->quota + 1);
        if (row % ROWS_BETWEEN_POLLS == 0 && !bpn_poll_job(job))
            return false;
    }
    return true;
}

typedef struct Group {
    uint32_t rows;
    uint16_t class; /* the rarest of its rows' */
    uint8_t fold;
} Group;

typedef struct Deal {
    BpnHoldout *holdout;
    int64_t rows;
    Group groups[BPN_MOST_GROUPS];
    int32_t count;
    double order[BPN_MOST_GROUPS]; /* a class, a random number and a group, as one number to sort */
} Deal;

/* Rows that stand alone are dealt as groups of one, or of a few in a large table. */
static int32_t group_number(const Deal *deal, int64_t row)
{
    return deal->holdout->group_of_row ? deal->holdout->group_of_row[row]
                                       : (int32_t)(row % BPN_MOST_GROUPS);
}

static Group *group_in_turn(Deal *deal, int32_t turn)
{
    return &deal->groups[(uint64_t)deal->order[turn] % BPN_MOST_GROUPS];
}

static Deal *shuffle_groups(const BpnRows *rows, const BpnSurvey *survey, uint64_t seed,
                            BpnHoldout *holdout)
{
    Deal *deal = BPN_JOB_NEW(rows->job, Deal, 1);

    if (!deal)
        return NULL;
    deal->holdout = holdout;
    deal->rows = rows->table->rows;
    for (int64_t row = 0; row < deal->rows; row++) {
        Group *group = &deal->groups[group_number(deal, row)];

        if (survey->classes && (group->rows == 0 || survey->class_counts[survey->classes[row]] <
                                                        survey->class_counts[group->class]))
            group->class = survey->classes[row];
        group->rows++;
    }
    for (uint64_t g = 0; g < BPN_MOST_GROUPS; g++)
        if (deal->groups[g].rows > 0)
            deal->order[deal->count++] = (double)((uint64_t)deal->groups[g].class << 36 |
                                                  bpn_random(seed, g) >> 44 << 16 | g);
    bpn_sort_doubles(deal->order, deal->count);
    return deal;
}

static bool alone_in_class(Deal *deal, int32_t turn)
{
    uint16_t class = group_in_turn(deal, turn)->class;

    return (turn == 0 || group_in_turn(deal, turn - 1)->class != class) &&
           (turn + 1 == deal->count || group_in_turn(deal, turn + 1)->class != class);
}

/* `share` is each fold's, and `rest` that of the rows in none. */
static void deal_groups(Deal *deal, double share, double rest, bool keeps_classes)
{
    BpnHoldout *holdout = deal->holdout;
    int64_t resting = 0;

    for (int32_t turn = 0; turn < deal->count; turn++) {
        Group *group = group_in_turn(deal, turn);
        int32_t least = 0;

        for (int32_t fold = 1; fold < holdout->folds; fold++)
            least = holdout->fold_rows[fold] < holdout->fold_rows[least] ? fold : least;
        if ((double)resting * share < (double)holdout->fold_rows[least] * rest ||
            (keeps_classes && alone_in_class(deal, turn))) {
            resting += group->rows;
            continue;
        }
        group->fold = (uint8_t)(least + 1);
        holdout->fold_rows[least] += group->rows;
    }
}

/* Gives the rows their groups' folds, but only those folds that have `least` rows. */
static void settle_folds(const Deal *deal, int64_t least)
{
    BpnHoldout *holdout = deal->holdout;
    uint8_t renumbered[BPN_MOST_FOLDS + 1] = {0};
    int32_t kept = 0;

    for (int32_t fold = 0; fold < holdout->folds; fold++)
        if (holdout->fold_rows[fold] >= least) {
            holdout->fold_rows[kept++] = holdout->fold_rows[fold];
            renumbered[fold + 1] = (uint8_t)kept;
        }
    holdout->folds = kept;
    for (int64_t row = 0; row < deal->rows; row++)
        holdout->fold_of_row[row] = renumbered[deal->groups[group_number(deal, row)].fold];
}

static bool hold_out_groups(const BpnRows *rows, const BpnSurvey *survey, double share,
                            uint64_t seed, BpnHoldout *holdout)
{
    Deal *deal = shuffle_groups(rows, survey, seed, holdout);
    int32_t folds = holdout->folds;
    int64_t largest = 1;

    if (!deal)
        return false;
    deal_groups(deal, share, fmax(1 - share * folds, 0), true);
    for (int32_t fold = 0; fold < folds; fold++)
        largest = BPN_MAX(largest, holdout->fold_rows[fold]);
    /* In training, every member is judged on as many rows as the smallest fold has. */
    settle_folds(deal, bpn_clamp((int64_t)(SLIGHT_FOLD * share * (double)deal->rows), 1, largest));
    if (holdout->folds > 0)
        return true;
    if (rows->table->group.cell != BPN_CELL_NONE)
        return BPN_FAIL(&rows->job->error, BPN_ERR_OPTION,
                        "Choose a column with more values, or leave the option out.",
                        "option \"group_column\" finds no group that can be held out, since %s",
                        deal->count == 1 ? "there is only one" : "each is a class of its own");
    /* Each class is copies of one row, and new rows can only be more of them. */
    holdout->folds = folds;
    holdout->group_of_row = NULL;
    return deal_rows(rows, survey, share, seed, holdout);
}

bool bpn_hold_out(const BpnRows *rows, const BpnSurvey *survey, const uint16_t *group_of_row,
                  double share, int members, uint64_t seed, BpnHoldout *holdout)
{
    *holdout = (BpnHoldout){.folds = 1, .group_of_row = group_of_row};
    if (share == 0)
        return true;
    holdout->folds = (int32_t)fmin(members, floor(1 / share + 1e-9));
    holdout->fold_of_row = BPN_JOB_NEW(rows->job, uint8_t, rows->table->rows);
    return holdout->fold_of_row &&
           (group_of_row ? hold_out_groups(rows, survey, share, seed, holdout)
                         : deal_rows(rows, survey, share, seed, holdout));
}

bool bpn_deal_folds(const BpnRows *rows, const BpnSurvey *survey, const uint16_t *group_of_row,
                    int folds, uint64_t seed, BpnHoldout *holdout)
{
    *holdout = (BpnHoldout){.folds = folds,
                            .fold_of_row = BPN_JOB_NEW(rows->job, uint8_t, rows->table->rows),
                            .group_of_row = group_of_row};

    Deal *deal = holdout->fold_of_row ? shuffle_groups(rows, survey, seed, holdout) : NULL;

    if (!deal)
        return false;
    deal_groups(deal, 1.0 / folds, 0, false);
    settle_folds(deal, 1);
    return true;
}

int64_t bpn_least_held_out(const BpnHoldout *holdout)
{
    int64_t least = holdout->fold_rows[0];

    for (int32_t fold = 1; fold < holdout->folds; fold++)
        least = BPN_MIN(least, holdout->fold_rows[fold]);
    return least;
}

int64_t bpn_all_held_out(const BpnHoldout *holdout)
{
    int64_t rows = 0;

    for (int32_t fold = 0; fold < holdout->folds; fold++)
        rows += holdout->fold_rows[fold];
    return rows;
}
