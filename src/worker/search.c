/* Only the best model so far is held, so a search of many candidates takes no more memory. */
#include "worker/search.h"

#include "worker/group.h"

/* Makes the group's networks from `first` on the result. */
static bool keep_winner(BpnTraining *training, BpnGroup *group, int first)
{
    BpnTrainResult *result = &training->result;
    BpnPredictor *predictor = &result->predictor;
    const BpnCandidate *candidate = group->entrants[first].candidate;
    const BpnMemberState *states = group->run.members + first;
    void *parameters[BPN_MAX_MEMBERS] = {0};
    int64_t epochs = 0;

    bpn_arena_free(&training->kept);
    bpn_describe_run(group);
    result->winner = (int32_t)(candidate - training->candidates);
    result->options = candidate->options;
    for (int m = 0; m < training->ensemble; m++)
        epochs += states[m].history.count;
    result->history = (BpnHistory){0, BPN_NEW(&training->kept, BpnEpoch, epochs)};
    *predictor = bpn_candidate_predictor(training, candidate);
    predictor->parameters =
        bpn_allocate(&training->kept, training->ensemble, bpn_member_bytes(predictor));
    if (!predictor->parameters || !result->history.epochs)
        return bpn_out_of_memory(&training->job->error);
    for (int m = 0; m < training->ensemble; m++) {
        parameters[first + m] = bpn_member_parameters(predictor, m);
        bpn_add_history(&result->history, &states[m].history, m);
    }
    return bpn_read_members(group, parameters) &&
           (bpn_weights_are_finite(predictor, predictor->parameters, training->ensemble) ||
            bpn_diverged(training->job, result->trials[result->winner].epochs));
}

static bool judge_group(void *context, BpnGroup *group)
{
    BpnTraining *training = context;
    int leader = -1;

    for (int first = 0; first < group->plan.member_count; first += training->ensemble) {
        BpnTrial trial = bpn_candidate_trial(&group->run, first / training->ensemble);

        training->result.trials[group->entrants[first].candidate - training->candidates] = trial;
        if (trial.validation_loss < training->best_loss) {
            training->best_loss = trial.validation_loss;
            leader = first;
        }
    }
    return leader < 0 || keep_winner(training, group, leader);
}

bool bpn_train_candidates(BpnTraining *training)
{
    int count = training->candidate_count * training->ensemble;
    BpnEntrant *entrants = BPN_JOB_NEW(training->job, BpnEntrant, count);

    if (!entrants)
        return false;
    for (int e = 0; e < count; e++)
        entrants[e] =
            (BpnEntrant){&training->candidates[e / training->ensemble], e % training->ensemble};

    BpnContest contest = {.entrants = entrants,
                          .count = count,
                          .together = training->ensemble,
                          .deadline = training->deadline,
                          .receive = judge_group,
                          .context = training};

    return bpn_run_contest(training, &contest) &&
           (isfinite(training->best_loss) ||
            bpn_diverged(training->job, training->result.trials[0].epochs));
}
