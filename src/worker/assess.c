/* Scores the held-out rows: to choose a threshold, and then for the model and the baseline
 * together. */
#include "worker/assess.h"

#include "worker/calibration.h"

static const BpnRows *held_out_source(const BpnTrainingRows *rows)
{
    return rows->validation ? rows->validation : &rows->table;
}

static int64_t held_out_count(const BpnTrainingRows *rows)
{
    return rows->validation ? rows->validation_count : bpn_all_held_out(&rows->holdout);
}

static bool start_meter(const BpnTrainingRows *rows, const BpnPredictor *predictor,
                        int32_t positive_class, BpnArena *arena, BpnMeter *meter)
{
    return bpn_start_meter(held_out_source(rows), predictor, positive_class, held_out_count(rows),
                           arena, meter);
}

/*
 * If all members held out the same rows, the ensemble is scored on them. Otherwise each fold is
 * scored by its member alone, since the others trained on it; that slightly understates the
 * ensemble.
 */
static bool score_held_out(const BpnTrainingRows *rows, const BpnChosenDevice *device,
                           const BpnPredictor *predictor, BpnScoreReceiver *receiver, void *context)
{
    BpnJob *job = rows->table.job;
    BpnPredictor judged = *predictor;
    BpnScorer scorer;
    BpnCursor cursor;

    if (!bpn_enter_phase(job, BPN_PHASE_EVALUATING) ||
        !bpn_open_validation_cursor(rows, INT64_MAX, &job->arena, &cursor))
        return false;
    if (rows->holdout.folds > 1)
        judged.member_count = 1;

    bool scored = bpn_open_scorer(job, device, &judged, rows->validation_count, &scorer);

    for (int fold = 0; scored && fold < rows->holdout.folds; fold++) {
        judged.parameters = bpn_member_parameters(predictor, fold);
        bpn_rewind_cursor(&cursor, bpn_member_rows(&rows->holdout, fold, true), NULL);
        scored = (fold == 0 || bpn_switch_predictor(&scorer, &judged)) &&
                 bpn_score_cursor(&scorer, &cursor, receiver, context);
    }
    bpn_close_scorer(&scorer);
    return scored;
}

bool bpn_check_held_out(const BpnTrainingRows *rows, const BpnTrainRequest *request)
{
    if (request->candidates->quantiles && rows->validation_count == 0)
        return BPN_FAIL(&rows->table.job->error, BPN_ERR_OPTION,
                        "Set \"validation\" or \"validation_query\".",
                        "option \"quantiles\" needs validation rows to be calibrated on");
    return !bpn_goal_needs_rows(request->goal) || rows->validation_count > 0 ||
           BPN_FAIL(&rows->table.job->error, BPN_ERR_OPTION,
                    "Set \"validation\" or \"validation_query\", or give a probability.",
                    "option \"threshold\" needs validation rows to meet its goal on");
}

static bool meet_goal(BpnTally *tally, BpnGoal goal, double *threshold, BpnError *error)
{
    const BpnRanking *ranking = bpn_tally_ranking(tally);

    bpn_finish_tally(tally);
    if (ranking->positives == 0)
        return BPN_FAIL(
            error, BPN_ERR_OPTION, "Hold out more rows, or give a probability.",
            "option \"threshold\" cannot be met: no validation row is of the positive class");
    *threshold = bpn_meet_goal(ranking, goal);
    /* The figure is rounded down, so that asking for it succeeds. */
    return !isnan(*threshold) ||
           BPN_FAIL(error, BPN_ERR_OPTION,
                    "Ask for that or less, or give the model more to learn from.",
                    "option \"threshold\" cannot be met: the best precision on the validation rows "
                    "is %g, not %g",
                    floor(bpn_best_precision(ranking) * 1e4) / 1e4, goal.level);
}

bool bpn_choose_threshold(const BpnTrainingRows *rows, const BpnChosenDevice *device,
                          int32_t positive_class, BpnGoal goal, BpnTrainResult *result)
{
    BpnThreshold *threshold = &result->predictor.head.threshold;
    BpnArena arena = {0};
    BpnMeter meter;

    *threshold = (BpnThreshold){goal.kind != BPN_GOAL_NONE, positive_class, goal.level};
    if (!bpn_goal_needs_rows(goal))
        return true;

    bool met = start_meter(rows, &result->predictor, positive_class, &arena, &meter) &&
               score_held_out(rows, device, &result->predictor, bpn_measure, &meter) &&
               meet_goal(meter.tally, goal, &threshold->probability, &rows->table.job->error);

    bpn_arena_free(&arena);
    return met;
}

bool bpn_calibrate(const BpnTrainingRows *rows, const BpnChosenDevice *device,
                   BpnPredictor *predictor)
{
    BpnJob *job = rows->table.job;
    BpnCalibration calibration;

    if (predictor->head.levels == 0)
        return true;
    predictor->head.shifts = NULL;
    if (!bpn_start_calibration(job, &predictor->head, held_out_count(rows), &calibration) ||
        !score_held_out(rows, device, predictor, bpn_note_misses, &calibration))
        return false;
    predictor->head.shifts = BPN_JOB_NEW(job, double, BPN_LEVELS);
    return predictor->head.shifts && bpn_find_shifts(job, &calibration, predictor->head.shifts);
}

/* Always gives the training rows' means for a unit of exposure, or their class shares. */
typedef struct Baseline {
    BpnMeter meter;
    double *guess;
    double *scores; /* of one row */
    int32_t commonest;
} Baseline;

typedef struct Assessment {
    BpnMeter model;
    BpnPredictionSample *sample;
    int baseline_count;
    Baseline baselines[2]; /* the second guesses with the weights applied */
} Assessment;

static bool measure_all(void *context, BpnScoredRow row)
{
    Assessment *assessment = context;

    bpn_measure(&assessment->model, row);
    if (assessment->sample)
        bpn_offer_prediction(assessment->sample, row.scores, row.predicted);
    for (int b = 0; b < assessment->baseline_count; b++) {
        const Baseline *baseline = &assessment->baselines[b];

        for (int32_t o = 0; o < baseline->meter.head->outputs; o++)
            baseline->scores[o] = baseline->guess[o] * row.exposure;
        row.scores = baseline->scores;
        row.predicted = assessment->baselines[b].commonest;
        bpn_measure(&assessment->baselines[b].meter, row);
    }
    return true;
}

typedef struct Weighing {
    const BpnRows *rows;
    double *means;
    double weight;
} Weighing;

static void weigh_row(void *context, int piece, int64_t row, const double *raw)
{
    Weighing *weighing = context;
    const BpnRows *rows = weighing->rows;
    const double *targets = raw + rows->feature_values;
    double weight = bpn_raw_weight(rows, raw);

    (void)piece;
    (void)row;
    weighing->weight += weight * bpn_raw_exposure(rows, raw);
    if (bpn_table_is_classified(rows->table))
        weighing->means[(int32_t)targets[0]] += weight;
    else
        for (int32_t t = 0; t < rows->target_values; t++)
            weighing->means[t] += weight * targets[t];
}

static bool make_guess(const BpnRows *rows, const BpnSurvey *survey, int32_t outputs, bool weighted,
                       Baseline *baseline)
{
    double *guess = baseline->guess = BPN_JOB_NEW(rows->job, double, outputs);
    Weighing weighing = {rows, guess, 0};

    baseline->scores = BPN_JOB_NEW(rows->job, double, outputs);
    if (!guess || !baseline->scores || (weighted && !bpn_visit_rows(rows, 1, weigh_row, &weighing)))
        return false;
    for (int32_t o = 0; o < outputs; o++) {
        guess[o] = weighted          ? guess[o] / weighing.weight
                   : survey->classes ? (double)survey->class_counts[o] / (double)rows->table->rows
                                     : survey->values[rows->feature_values + o].mean /
                                           bpn_mean_exposure(rows, survey);
        if (guess[o] > guess[baseline->commonest])
            baseline->commonest = o;
    }
    return true;
}

bool bpn_assess(const BpnTrainingRows *rows, const BpnSurvey *survey, const BpnChosenDevice *device,
                int32_t positive_class, BpnPredictionSample *sample, BpnTrainResult *result)
{
    BpnJob *job = rows->table.job;
    const BpnPredictor *predictor = &result->predictor;
    Assessment assessment = {.sample = sample, .baseline_count = 1 + rows->table.table->weighted};
    Baseline *baselines = assessment.baselines;

    result->validation = BPN_JOB_NEW(job, BpnMetrics, 1);
    result->baseline = BPN_JOB_NEW(job, BpnMetrics, 1);
    if (!result->validation || !result->baseline ||
        (sample &&
         !bpn_start_prediction_sample(job, &predictor->head, held_out_count(rows), sample)) ||
        !start_meter(rows, predictor, positive_class, &job->arena, &assessment.model))
        return false;
    for (int b = 0; b < assessment.baseline_count; b++)
        if (!start_meter(rows, predictor, positive_class, &job->arena, &baselines[b].meter) ||
            !make_guess(&rows->table, survey, predictor->head.outputs, b > 0, &baselines[b]))
            return false;
    if (!score_held_out(rows, device, predictor, measure_all, &assessment))
        return false;
    *result->validation = bpn_finish_tally(assessment.model.tally);
    *result->baseline = bpn_finish_tally(baselines[0].meter.tally);
    if (assessment.baseline_count > 1)
        result->baseline->weighted = bpn_finish_tally(baselines[1].meter.tally).weighted;
    return true;
}
