/* Scores the held-out rows once, for the model and for the baseline together. */
#include "worker/assess.h"

#include "worker/scorer.h"

typedef struct Assessment {
    BpnMeter model;
    BpnMeter baseline;
    double *guess; /* the training rows' means, or their class shares */
    int32_t commonest;
} Assessment;

static bool measure_both(void *context, const double *targets, const double *outputs,
                         int32_t predicted)
{
    Assessment *assessment = context;

    return bpn_measure(&assessment->model, targets, outputs, predicted) &&
           bpn_measure(&assessment->baseline, targets, assessment->guess, assessment->commonest);
}

static void make_guess(const BpnRows *rows, const BpnSurvey *survey, int32_t outputs,
                       Assessment *assessment)
{
    for (int32_t o = 0; o < outputs; o++) {
        assessment->guess[o] = survey->classes
                                   ? (double)survey->class_counts[o] / (double)rows->table->rows
                                   : survey->values[rows->feature_values + o].mean;
        if (assessment->guess[o] > assessment->guess[assessment->commonest])
            assessment->commonest = o;
    }
}

/*
 * If all members held out the same rows, the ensemble is scored on them. Otherwise each fold is
 * scored by its member alone, since the others trained on it; that slightly understates the
 * ensemble.
 */
bool bpn_assess(const BpnTrainingRows *rows, const BpnSurvey *survey, const BpnChosenDevice *device,
                int32_t positive_class, BpnTrainResult *result)
{
    BpnJob *job = rows->table.job;
    const BpnRows *source = rows->validation ? rows->validation : &rows->table;
    int32_t folds = rows->holdout.folds;
    int64_t count = folds * rows->validation_count;
    BpnPredictor judged = result->predictor;
    Assessment assessment = {.guess = BPN_JOB_NEW(job, double, bpn_output_count(&judged))};
    BpnScorer scorer;
    BpnCursor cursor;

    result->validation = BPN_JOB_NEW(job, BpnMetrics, 1);
    result->baseline = BPN_JOB_NEW(job, BpnMetrics, 1);
    if (!assessment.guess || !result->validation || !result->baseline ||
        !bpn_enter_phase(job, BPN_PHASE_EVALUATING) ||
        !bpn_start_meter(source, &judged, positive_class, count, &job->arena, &assessment.model) ||
        !bpn_start_meter(source, &judged, positive_class, count, &job->arena,
                         &assessment.baseline) ||
        !bpn_open_validation_cursor(rows, INT64_MAX, &job->arena, &cursor))
        return false;
    make_guess(&rows->table, survey, bpn_output_count(&judged), &assessment);
    if (folds > 1)
        judged.member_count = 1;

    bool scored = bpn_open_scorer(job, device, &judged, rows->validation_count, &scorer);

    for (int fold = 0; scored && fold < folds; fold++) {
        judged.parameters = bpn_member_parameters(&result->predictor, fold);
        bpn_rewind_cursor(&cursor, bpn_member_rows(&rows->holdout, fold, true), NULL);
        scored = (fold == 0 || bpn_switch_predictor(&scorer, &judged)) &&
                 bpn_score_cursor(&scorer, &cursor, measure_both, &assessment);
    }
    bpn_close_scorer(&scorer);
    *result->validation = bpn_finish_tally(assessment.model.tally);
    *result->baseline = bpn_finish_tally(assessment.baseline.tally);
    return scored;
}
