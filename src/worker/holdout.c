/*
 * Deals each class's rows out to the folds in a seeded random order, so that every fold has the
 * classes in the same shares.
 */
#include "worker/holdout.h"

#include "model/random.h"

#define FEW_CLASSES 16
#define ROWS_BETWEEN_POLLS 65536

typedef struct Stratum {
    int64_t rows;
    int64_t quota; /* for each fold */
    int64_t seen;
} Stratum;

/*
 * Rounds the running total, not each class, so that many small classes still add up to the share.
 */
static int64_t set_quotas(Stratum *strata, int32_t count, double share, int32_t *folds)
{
    Stratum *largest = strata;
    int64_t total = 0;
    double owed = 0;

    for (Stratum *stratum = strata; stratum < strata + count; stratum++) {
        int64_t most = BPN_MIN(stratum->rows - 1, stratum->rows / *folds);

        /*
         * The best epoch must not be chosen without a rare class, which may be the one of interest.
         */
        int64_t least = count <= FEW_CLASSES && stratum->rows >= 4 ? BPN_MIN(most, 1) : 0;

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

bool bpn_hold_out(const BpnRows *rows, const BpnSurvey *survey, double share, int members,
                  uint64_t seed, BpnHoldout *holdout)
{
    BpnJob *job = rows->job;
    const BpnTable *table = rows->table;
    int32_t count = survey->classes ? table->fields[table->feature_count].label_count : 1;

    *holdout = (BpnHoldout){.folds = 1};
    if (share == 0)
        return true;

    Stratum *strata = BPN_JOB_NEW(job, Stratum, count);

    holdout->fold_of_row = BPN_JOB_NEW(job, uint8_t, table->rows);
    if (!strata || !holdout->fold_of_row)
        return false;
    for (int32_t c = 0; c < count; c++)
        strata[c].rows = survey->classes ? survey->class_counts[c] : table->rows;
    holdout->folds = (int32_t)fmin(members, floor(1 / share + 1e-9));
    holdout->count = set_quotas(strata, count, share, &holdout->folds);
    if (holdout->count == 0)
        return BPN_FAIL(&job->error, BPN_ERR_OPTION, "Set it to 0, or train on more rows.",
                        "option \"validation\" finds no row that can be held out");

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
