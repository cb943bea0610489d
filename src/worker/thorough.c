/*
 * First each recipe trains on some of the folds, and predicts the rows that it held out. Those
 * predictions choose a recipe for each of the model's networks (mix.c). Then the model's networks
 * are trained afresh, one for each fold, so a recipe that is not chosen costs only its trial.
 *
 * The larger the table, the fewer folds a trial needs to tell recipes apart, and past a point its
 * networks also train for fewer epochs than the model's will.
 */
#include "worker/thorough.h"

#include "worker/group.h"
#include "worker/mix.h"
#include "worker/recipes.h"

/* Trials take as many folds as make this many held-out rows. */
#define ENOUGH_TRIAL_ROWS 12000
#define MOST_TRIAL_ROWS (4000.0 * 1024) /* that a network learns from, over all its epochs */
/* Of max_seconds. What is left must suffice for the model itself. */
#define TRIAL_TIME 0.6

typedef struct Thorough {
    BpnTraining *training;
    BpnCandidate trials[BPN_MOST_RECIPES];
    BpnMix mix;
    BpnHistory histories[BPN_MAX_MEMBERS];
} Thorough;

/* A recipe that diverges is not scored, and so is not picked unless all do. */
static bool score_trials(void *context, BpnGroup *group)
{
    Thorough *thorough = context;
    BpnTraining *training = thorough->training;
    BpnPredictor shape = bpn_candidate_predictor(training, training->candidates);
    char *room = bpn_allocate(&group->arena, training->ensemble, bpn_member_bytes(&shape));

    if (!room)
        return bpn_out_of_memory(&training->job->error);
    for (int first = 0; first < group->plan.member_count; first += training->ensemble) {
        int end = BPN_MIN(first + training->ensemble, group->plan.member_count);
        void *parameters[BPN_MAX_MEMBERS] = {0};

        for (int m = first; m < end; m++)
            if (group->run.members[m].stop_reason != BPN_STOP_DIVERGED)
                parameters[m] = room + (m - first) * bpn_member_bytes(&shape);
        if (!bpn_read_members(group, parameters))
            return false;
        for (int m = first; m < end; m++)
            if (parameters[m] && bpn_weights_are_finite(&shape, parameters[m], 1) &&
                !bpn_add_to_mix(&thorough->mix,
                                (int)(group->entrants[m].candidate - thorough->trials),
                                group->entrants[m].member, parameters[m]))
                return false;
    }
    bpn_record_timing(training, BPN_TIME_VALIDATE);
    return true;
}

/* Shortens all recipes alike, unless their length was asked for. */
static void plan_trials(Thorough *thorough)
{
    const BpnTraining *training = thorough->training;
    const BpnOptions *first = &training->candidates->options;
    int64_t batch = BPN_MIN(first->batch_size, training->rows.train_count);
    double rows =
        (double)(bpn_divide_up(training->rows.train_count, batch) * batch * first->epochs);
    double share = bpn_option_is_set(training->request.candidates, BPN_OPT_EPOCHS)
                       ? 1
                       : fmin(MOST_TRIAL_ROWS / rows, 1);

    for (int r = 0; r < training->candidate_count; r++) {
        thorough->trials[r] = training->candidates[r];
        thorough->trials[r].options.epochs =
            (int64_t)ceil((double)training->candidates[r].options.epochs * share);
    }
}

static bool run_trials(Thorough *thorough, int members)
{
    BpnTraining *training = thorough->training;
    int count = training->candidate_count * members;
    BpnEntrant *entrants = BPN_JOB_NEW(training->job, BpnEntrant, count);
    double now = bpn_now();

    if (!entrants)
        return false;
    plan_trials(thorough);
    for (int e = 0; e < count; e++)
        entrants[e] = (BpnEntrant){&thorough->trials[e / members], e % members};

    BpnContest contest = {.entrants = entrants,
                          .count = count,
                          .together = members,
                          .deadline = now + (training->deadline - now) * TRIAL_TIME,
                          .later_work =
                              (double)(training->ensemble * training->candidates->options.epochs) /
                              (double)(count * thorough->trials->options.epochs),
                          .may_skip = true,
                          .receive = score_trials,
                          .context = thorough};

    return bpn_run_contest(training, &contest);
}

static bool keep_networks(void *context, BpnGroup *group)
{
    Thorough *thorough = context;
    BpnTraining *training = thorough->training;
    BpnTrial *longest = training->result.trials;
    void *parameters[BPN_MAX_MEMBERS];

    bpn_describe_run(group);
    for (int m = 0; m < group->plan.member_count; m++) {
        int member = group->entrants[m].member;
        BpnTrial trial = bpn_candidate_trial(&group->run, m);

        if (trial.stop_reason == BPN_STOP_DIVERGED)
            return bpn_diverged(training->job, trial.epochs);
        if (trial.epochs >= longest->epochs && longest->stop_reason != BPN_STOP_MAX_SECONDS)
            *longest = trial;
        parameters[m] = bpn_member_parameters(&training->result.predictor, member);
        thorough->histories[member] = group->run.members[m].history;
    }
    return bpn_read_members(group, parameters);
}

static bool join_histories(const Thorough *thorough)
{
    BpnTraining *training = thorough->training;
    BpnHistory *history = &training->result.history;
    int64_t epochs = 0;

    for (int m = 0; m < training->ensemble; m++)
        epochs += thorough->histories[m].count;
    history->epochs = BPN_JOB_NEW(training->job, BpnEpoch, epochs);
    for (int m = 0; history->epochs && m < training->ensemble; m++)
        bpn_add_history(history, &thorough->histories[m], m);
    return history->epochs != NULL;
}

static bool train_model(Thorough *thorough, const int *picks)
{
    BpnTraining *training = thorough->training;
    BpnPredictor *predictor = &training->result.predictor;
    BpnEntrant entrants[BPN_MAX_MEMBERS];
    BpnContest contest = {.entrants = entrants,
                          .count = training->ensemble,
                          .together = 1,
                          .deadline = training->deadline,
                          .receive = keep_networks,
                          .context = thorough};

    for (int m = 0; m < training->ensemble; m++) {
        entrants[m] = (BpnEntrant){&training->candidates[picks[m]], m};
        training->result.recipes[picks[m]].kept++;
    }
    training->result.options = training->candidates[*picks].options;
    *predictor = bpn_candidate_predictor(training, &training->candidates[*picks]);
    predictor->parameters =
        bpn_job_allocate(training->job, training->ensemble, bpn_member_bytes(predictor));
    return predictor->parameters && bpn_run_contest(training, &contest) &&
           join_histories(thorough) &&
           (bpn_weights_are_finite(predictor, predictor->parameters, training->ensemble) ||
            bpn_diverged(training->job, training->result.trials->epochs));
}

bool bpn_train_kept_recipes(BpnTraining *training, const BpnRecipeTrial *trials)
{
    Thorough *thorough = BPN_JOB_NEW(training->job, Thorough, 1);
    int picks[BPN_MAX_MEMBERS] = {0};

    training->result.recipes =
        BPN_JOB_NEW(training->job, BpnRecipeTrial, training->candidate_count);
    if (!thorough || !training->result.recipes)
        return false;
    thorough->training = training;
    for (int r = 0, m = 0; r < training->candidate_count; r++)
        for (int k = 0; k < trials[r].kept; k++)
            picks[m++] = r;
    return train_model(thorough, picks);
}

bool bpn_train_thoroughly(BpnTraining *training)
{
    BpnTrainResult *result = &training->result;
    Thorough *thorough = BPN_JOB_NEW(training->job, Thorough, 1);
    int members = (int)bpn_clamp(bpn_divide_up(ENOUGH_TRIAL_ROWS, training->rows.validation_count),
                                 1, training->ensemble);
    double losses[BPN_MOST_RECIPES];
    int picks[BPN_MAX_MEMBERS];

    result->recipe_count = training->candidate_count;
    result->recipes = BPN_JOB_NEW(training->job, BpnRecipeTrial, result->recipe_count);
    if (!thorough || !result->recipes)
        return false;
    thorough->training = training;

    bool picked = bpn_open_mix(training, members, &thorough->mix) &&
                  run_trials(thorough, members) &&
                  bpn_pick_recipes(&thorough->mix, losses, training->ensemble, picks);

    bpn_close_mix(&thorough->mix);
    if (!picked)
        return false;
    for (int r = 0; r < result->recipe_count; r++)
        result->recipes[r] = (BpnRecipeTrial){training->candidates[r].recipe,
                                              training->candidates[r].options, losses[r], 0};
    return train_model(thorough, picks);
}
