/* A training job: takes the request, waits for its turn, and trains or cross-validates. */
#include "worker/cross.h"
#include "worker/drift.h"
#include "worker/follow.h"
#include "worker/periods.h"
#include "worker/row_weights.h"
#include "worker/serve.h"
#include "worker/signs.h"
#include "worker/train.h"

static bool start(BpnTraining *training, BpnFollower *follower)
{
    BpnJob *job = training->job;
    const BpnTrainRequest *request = &training->request;
    const BpnOptions *asked = request->candidates;

    job->progress.rows = request->table.rows;
    training->timed_until = job->requested_at;
    if (!bpn_wait_for_permit(job) || !bpn_enter_phase(job, BPN_PHASE_PREPARING))
        return false;
    bpn_record_timing(training, BPN_TIME_WAIT);
    training->deadline =
        bpn_option_is_set(asked, BPN_OPT_MAX_SECONDS) ? bpn_now() + asked->max_seconds : INFINITY;
    job->deadline = training->deadline;
    training->rows.validation = request->validation ? &training->validation_rows : NULL;
    return bpn_open_rows(job, &request->table, 0, &training->rows.table) &&
           bpn_adopt_totals(follower, &training->rows.table) &&
           (asked->encoding != BPN_ENCODING_AUTO || asked->preset == BPN_PRESET_CLASSIC ||
            bpn_drop_weightless_rows(&training->rows.table)) &&
           (!request->validation ||
            bpn_open_rows(job, request->validation, 1 + bpn_has_texts(&request->table),
                          training->rows.validation));
}

static bool train(BpnTraining *training)
{
    const BpnTrainingRows *rows = &training->rows;
    BpnTrainResult *result = &training->result;
    bool by_time = training->request.table.time.cell != BPN_CELL_NONE;

    if (!(by_time ? bpn_train_by_time(training) : bpn_train_model(training)) ||
        !bpn_profile_rows(&rows->table, &training->survey, rows->preparation.statistics,
                          &training->vocabulary, &training->device, &result->predictor,
                          &training->held_out, &result->profile) ||
        !bpn_find_signs(&rows->table, &training->survey, result))
        return false;
    bpn_record_timing(training, BPN_TIME_VALIDATE);
    return bpn_finish_job(training->job, bpn_code_train_result, result);
}

static bool cross_validate(const BpnTraining *training)
{
    BpnCrossResult result;

    return bpn_cross_validate(training, &result) &&
           bpn_finish_job(training->job, bpn_code_cross_result, &result);
}

bool bpn_serve_training(BpnJob *job)
{
    BpnTraining *training = BPN_JOB_NEW(job, BpnTraining, 1);
    BpnFollower follower = {0};

    if (!training)
        return false;
    training->job = job;

    bool served = bpn_follow_scan(job, &follower) && bpn_await_request(job) &&
                  bpn_receive_from_backend(job, BPN_MSG_REQUEST, bpn_code_train_request,
                                           &training->request) &&
                  start(training, &follower) &&
                  (training->request.folds > 0 ? cross_validate(training) : train(training));

    bpn_close_follower(&follower);
    bpn_arena_free(&training->kept);
    return served;
}
