/*
 * Each fold is judged by the very model that bpn_train would make of the other rows, or with a time
 * of the earlier ones. That model fits its own encoder and statistics, and holds out rows of its
 * own to choose epochs and recipes by, so nothing about it was chosen with the fold in sight.
 *
 * Their inputs therefore differ, and the folds take turns on the device. The networks of one fold
 * train side by side as ever.
 */
#include "worker/cross.h"

#include <string.h>

#include "worker/assess.h"
#include "worker/periods.h"
#include "worker/train.h"

typedef struct Cross {
    const BpnTraining *whole;
    bool by_time;
    BpnHoldout holdout;
    double starts[BPN_MOST_FOLDS + 1]; /* of each fold's period */
} Cross;

static bool refuse_folds(const BpnTraining *whole, const char *lack)
{
    return BPN_FAIL(&whole->job->error, BPN_ERR_OPTION, "Select more rows, or ask for fewer folds.",
                    "%s for %d folds", lack, whole->request.folds);
}

static bool plan_folds(Cross *cross)
{
    const BpnTraining *whole = cross->whole;
    const BpnTrainRequest *request = &whole->request;
    const BpnRows *rows = &whole->rows.table;
    int folds = request->folds;
    BpnSurvey survey;
    uint16_t *group_of_row;
    bool found;

    if (cross->by_time) {
        cross->starts[folds] = INFINITY;
        return bpn_find_periods(rows, folds, 1.0 / (folds + 1), cross->starts, &found) &&
               (found || refuse_folds(whole, "option \"time_column\" has too few different times"));
    }
    return bpn_survey_rows(rows, request->class_weights, &survey) &&
           bpn_find_groups(rows, &survey, request->candidates, &group_of_row) &&
           bpn_deal_folds(rows, &survey, group_of_row, folds, (uint64_t)request->candidates->seed,
                          &cross->holdout) &&
           (cross->holdout.folds == folds ||
            refuse_folds(whole, request->table.group.cell != BPN_CELL_NONE
                                    ? "option \"group_column\" has too few groups"
                                    : "the query has too few different rows"));
}

static bool split_rows(const Cross *cross, int fold, BpnRows *learned, BpnRows *judged)
{
    const BpnRows *rows = &cross->whole->rows.table;

    if (cross->by_time)
        return bpn_split_by_time(rows, (BpnRange){cross->starts[fold], cross->starts[fold + 1]},
                                 cross->whole->request.candidates, learned, judged);
    return bpn_open_part(rows, bpn_member_rows(&cross->holdout, fold, false), learned) &&
           bpn_open_part(rows, bpn_member_rows(&cross->holdout, fold, true), judged);
}

/* The first fold's past may be a single time, of which no rows are the latest. */
static bool train_fold(const Cross *cross, BpnTraining *training)
{
    const BpnOptions *asked = training->request.candidates;
    bool by_time =
        cross->by_time && (!bpn_option_is_set(asked, BPN_OPT_VALIDATION) || asked->validation > 0);
    double start;

    if (by_time && !bpn_find_periods(&training->rows.table, 1, 0, &start, &by_time))
        return false;
    return by_time ? bpn_train_by_time(training) : bpn_train_model(training);
}

static bool judge_fold(const Cross *cross, int fold, BpnTraining *training)
{
    BpnRows judged;

    if (!split_rows(cross, fold, &training->rows.table, &judged))
        return false;
    if (!train_fold(cross, training))
        return bpn_blame_part(&training->rows.table, "that one of the folds learns from");

    BpnTrainingRows rows = {.table = training->rows.table,
                            .validation = &judged,
                            .holdout.folds = 1,
                            .preparation.predictor = &training->result.predictor,
                            .validation_count = judged.table->rows};

    return bpn_assess(&rows, &training->survey, &training->device, training->request.positive_class,
                      NULL, &training->result);
}

/* Gives metrics their own copy of what they point to. */
static bool keep_metrics(BpnJob *job, BpnMetrics *metrics)
{
    for (; metrics; metrics = metrics->weighted) {
        BpnTargetMetrics *targets = BPN_JOB_NEW(job, BpnTargetMetrics, metrics->target_count);
        BpnMetrics *weighted = BPN_JOB_NEW(job, BpnMetrics, 1);

        if (!targets || !weighted)
            return false;
        if (metrics->target_count > 0)
            memcpy(targets, metrics->targets, metrics->target_count * sizeof *targets);
        metrics->targets = targets;
        if (metrics->weighted)
            metrics->weighted = memcpy(weighted, metrics->weighted, sizeof *weighted);
    }
    return true;
}

/* The job has a fresh arena meanwhile, so that many folds take no more memory than one. */
static bool run_fold(const Cross *cross, int fold, BpnCrossResult *result)
{
    BpnTraining training = *cross->whole;
    BpnJob *job = training.job;
    BpnArena lasting = job->arena;
    double now = bpn_now();

    training.deadline = now + (training.deadline - now) / (result->folds - fold);
    job->arena = (BpnArena){0};

    bool judged = judge_fold(cross, fold, &training);

    bpn_join_arenas(&training.kept, &job->arena);
    job->arena = lasting;
    if (judged) {
        result->metrics[fold] = *training.result.validation;
        result->baselines[fold] = *training.result.baseline;
        judged = keep_metrics(job, &result->metrics[fold]) &&
                 keep_metrics(job, &result->baselines[fold]);
    }
    bpn_arena_free(&training.kept);
    return judged;
}

bool bpn_cross_validate(const BpnTraining *whole, BpnCrossResult *result)
{
    int folds = whole->request.folds;
    Cross cross = {.whole = whole, .by_time = whole->request.table.time.cell != BPN_CELL_NONE};

    *result = (BpnCrossResult){folds, BPN_JOB_NEW(whole->job, BpnMetrics, folds),
                               BPN_JOB_NEW(whole->job, BpnMetrics, folds)};

    bool going = result->metrics && result->baselines && plan_folds(&cross);

    for (int fold = 0; going && fold < folds; fold++)
        going = run_fold(&cross, fold, result);
    return going;
}
