/* A training job: fit the encoder, settle the options, train each candidate and keep the best. */
#include <string.h>

#include "worker/assess.h"
#include "worker/defaults.h"
#include "worker/fit.h"
#include "worker/loop.h"
#include "worker/serve.h"
#include "worker/weights.h"

typedef struct Training {
    BpnJob *job;
    BpnTrainRequest request;
    BpnTrainResult result;
    BpnTrainingRows rows;
    BpnRows validation_rows;
    BpnSurvey survey;
    BpnDataShape shape;
    BpnPredictor base; /* what all candidates share: everything but the network and its weights */
    BpnNetwork *networks; /* one a candidate */
    bool *trained;
    BpnChosenDevice device;
    int ensemble;
    double deadline;
    double best_loss;
    BpnArena winner; /* holds the result's weights and history */
    double timed_until;
} Training;

/* Candidates that train side by side in one session. */
typedef struct Group {
    int count;
    int candidates[BPN_MAX_MEMBERS];
    BpnMember members[BPN_MAX_MEMBERS];
    BpnPlan plan;
    BpnRun run;
    BpnFeed feed;
    BpnSession *session;
    BpnArena arena;
} Group;

static void record_timing(Training *training, BpnTiming timing)
{
    double now = bpn_now();

    training->result.timings[timing] += now - training->timed_until;
    training->timed_until = now;
}

static bool fit(Training *training)
{
    BpnJob *job = training->job;
    const BpnTrainRequest *request = &training->request;
    const BpnOptions *options = request->candidates;
    BpnRows *rows = &training->rows.table;
    BpnPredictor *base = &training->base;

    BpnSurvey later;

    training->rows.validation = request->validation ? &training->validation_rows : NULL;
    if (!bpn_open_rows(job, &request->table, 0, rows) ||
        (request->validation &&
         !bpn_open_rows(job, request->validation, 1, training->rows.validation)) ||
        !bpn_survey_rows(rows, request->class_weights, &training->survey))
        return false;
    if (!(training->survey.mean_weight > 1e-300 && isfinite(training->survey.mean_weight)))
        return BPN_FAIL(&job->error, BPN_ERR_DATA,
                        "Give some rows a weight above 0, and none a huge one.",
                        "the weights of option \"weight_column\" have no usable sum");
    if (request->warm_start)
        *base = *request->warm_start;
    base->head.kind = request->head;
    base->head.link = options->output_activation;
    base->head.outputs = bpn_has_classes(&base->head)
                             ? request->table.fields[request->table.feature_count].label_count
                             : rows->target_values;
    base->head.class_weights = request->class_weights;
    base->fp64 = options->precision == BPN_FP64;
    if (request->warm_start)
        return true;
    return (!request->validation || bpn_survey_rows(training->rows.validation, NULL, &later)) &&
           bpn_fit_encoder(rows, &training->survey, request->validation ? &later : NULL,
                           options->encoding, &base->encoder);
}

static BpnPredictor candidate_predictor(const Training *training, int candidate)
{
    BpnPredictor predictor = training->base;

    predictor.network = training->networks[candidate];
    predictor.member_count = training->ensemble;
    return predictor;
}

static bool settle_candidate(Training *training, int candidate)
{
    BpnJob *job = training->job;
    BpnOptions *options = &training->request.candidates[candidate];
    BpnNetwork *network = &training->networks[candidate];
    const BpnPredictor *warm = training->request.warm_start;

    bpn_resolve_options(&training->shape, options);
    if (candidate == 0)
        training->ensemble = warm ? warm->member_count : (int)options->ensemble;
    if (!bpn_build_network(&training->shape, options, network, &job->error))
        return false;
    if (warm)
        memcpy(network->layers, warm->network.layers, sizeof network->layers);
    network->layer_count = warm ? warm->network.layer_count : network->layer_count;

    BpnPredictor predictor = candidate_predictor(training, candidate);
    int64_t parameters = bpn_parameter_count(network) * training->ensemble;
    int64_t most = BPN_MIN(BPN_MAX_WEIGHT_BYTES, job->hello.settings.memory_limit) /
                   (int64_t)bpn_real_size(predictor.fp64);

    if (parameters > most)
        return BPN_FAIL(
            &job->error, BPN_ERR_LIMIT, "Lower \"hidden\" or \"ensemble\".",
            "the model would have %lld parameters, but %s allows %lld", (long long)parameters,
            job->hello.settings.memory_limit < BPN_MAX_WEIGHT_BYTES ? "bpn.memory_limit"
                                                                    : "the model format",
            (long long)most);
    return bpn_check_initial_weights(&training->request, &predictor, &job->error);
}

static bool settle_options(Training *training)
{
    const BpnTrainRequest *request = &training->request;
    const BpnRows *rows = &training->rows.table;
    BpnHead *head = &training->base.head;

    training->shape = (BpnDataShape){
        .rows = request->table.rows,
        .slots = training->base.encoder.slot_count,
        .inputs = training->base.encoder.input_count,
        .outputs = head->outputs,
        .head = head->kind,
        .has_wild_target = bpn_has_wild_target(rows, &training->survey, request->candidates),
        .warm = request->warm_start != NULL,
        .can_hold_out =
            !request->validation && (!bpn_has_classes(head) || request->table.rows > head->outputs),
    };
    for (int c = 0; c < request->candidate_count; c++)
        if (!settle_candidate(training, c))
            return false;
    return request->warm_start || bpn_fit_head(rows, &training->survey, request->candidates, head);
}

static uint64_t seed_of(const BpnOptions *options)
{
    return (uint64_t)options->seed;
}

static bool split_rows(Training *training)
{
    const BpnTrainRequest *request = &training->request;
    BpnTrainingRows *rows = &training->rows;
    const BpnOptions *options = request->candidates;
    BpnRowLayout layout = {0, training->shape.slots, bpn_has_classes(&training->base.head),
                           request->table.weighted};

    for (int32_t c = 0; layout.classified && c < training->shape.outputs; c++)
        layout.weighted |= request->class_weights[c] != 1;
    layout.width = layout.slots + rows->table.target_values + layout.weighted;
    rows->preparation = (BpnPreparation){&training->base, layout, 1 / training->survey.mean_weight};
    if (!bpn_hold_out(&rows->table, &training->survey,
                      request->validation ? 0 : options->validation, training->ensemble,
                      seed_of(options), &rows->holdout))
        return false;
    rows->train_count = request->table.rows - rows->holdout.count;
    rows->validation_count = request->validation ? request->validation->rows : rows->holdout.count;
    if (request->candidate_count > 1 && rows->validation_count == 0)
        return BPN_FAIL(&training->job->error, BPN_ERR_OPTION,
                        "Set \"validation\" or \"validation_query\".",
                        "option \"search\" needs validation rows to choose by");
    return true;
}

static int64_t batch_size_of(const Training *training, const BpnOptions *options)
{
    return BPN_MIN(options->batch_size, training->rows.train_count);
}

static bool choose_device(Training *training)
{
    BpnTrainRequest *request = &training->request;
    double step_work = 0;
    double total_work = 0;

    for (int c = 0; c < request->candidate_count; c++) {
        double row_work =
            3.0 * (double)bpn_parameter_count(&training->networks[c]) * training->ensemble;

        step_work =
            fmax(step_work, row_work * (double)batch_size_of(training, &request->candidates[c]));
        total_work +=
            row_work * (double)training->rows.train_count * (double)request->candidates[c].epochs;
    }
    if (!bpn_choose_device(training->job, training->job->hello.settings.device, step_work,
                           total_work, &training->device))
        return false;
    for (int c = 0; c < request->candidate_count; c++) {
        BpnOptions *options = &request->candidates[c];

        bpn_set_option(options, BPN_OPT_DEVICE, training->device.device);
        if (training->device.device == BPN_DEVICE_CPU)
            bpn_set_option(options, BPN_OPT_PRECISION, training->base.fp64 ? BPN_FP64 : BPN_FP32);
        bpn_option_default(options, BPN_OPT_PRECISION, BPN_BF16);
    }
    return true;
}

static bool can_share_session(const Training *training, int a, int b)
{
    const BpnOptions *options = training->request.candidates;

    for (int o = 0; o < BPN_OPTIONS; o++)
        if (!(bpn_option_table[o].flags & BPN_SIDE_BY_SIDE) && bpn_option_is_set(&options[a], o) &&
            bpn_get_option(&options[a], o) != bpn_get_option(&options[b], o))
            return false;
    return memcmp(&training->networks[a], &training->networks[b], sizeof(BpnNetwork)) == 0;
}

static void add_to_group(const Training *training, int candidate, Group *group)
{
    const BpnOptions *options = &training->request.candidates[candidate];

    group->candidates[group->count++] = candidate;
    for (int m = 0; m < training->ensemble; m++)
        group->members[group->plan.member_count++] = (BpnMember){
            .seed = bpn_random(~seed_of(options), (uint64_t)m),
            .learning_rate = options->learning_rate,
            .momentum = options->momentum,
            .beta1 = options->beta1,
            .beta2 = options->beta2,
            .l2 = options->l2,
            .weight_decay = options->weight_decay,
            .dropout = options->dropout,
        };
}

/* Gathers, from `first` on, the candidates that can join it without crowding out the rows. */
static bool plan_group(Training *training, int first, Group *group)
{
    BpnJob *job = training->job;
    const BpnOptions *options = &training->request.candidates[first];
    BpnPlan *plan = &group->plan;
    int64_t batch_size = batch_size_of(training, options);

    *plan = (BpnPlan){
        .network = training->networks[first],
        .inputs = training->base.encoder.inputs,
        .row = training->rows.preparation.layout,
        .precision = options->precision,
        .gpu = job->hello.settings.gpu,
        .threads = job->threads,
        .members = group->members,
        .optimizer = options->optimizer,
        .schedule = options->schedule,
        .batch_size = batch_size,
        .total_steps = bpn_divide_up(training->rows.train_count, batch_size) * options->epochs,
        .is_cancelled = bpn_backend_has_gone,
        .job = job,
        .allow_fused = job->hello.settings.enable_fused,
    };
    add_to_group(training, first, group);
    if (!bpn_size_block(&training->rows, &training->device, plan))
        return bpn_over_memory_limit(job, &training->device, plan);
    for (int c = first + 1; c < training->request.candidate_count; c++) {
        BpnPlan larger = *plan;

        larger.member_count += training->ensemble;
        if (!training->trained[c] && larger.member_count <= BPN_MAX_MEMBERS &&
            can_share_session(training, first, c) &&
            training->device.engine->memory_needed(&larger) <= training->device.memory_limit)
            add_to_group(training, c, group);
    }
    return true;
}

static void start_weights(const Training *training, const Group *group, int member,
                          void *parameters)
{
    int candidate = group->candidates[member / training->ensemble];
    BpnPredictor predictor = candidate_predictor(training, candidate);

    bpn_start_weights(&training->request, &predictor,
                      training->request.candidates[candidate].preset, member % training->ensemble,
                      group->members[member].seed, parameters);
}

static bool train_group(Training *training, Group *group)
{
    BpnJob *job = training->job;
    const BpnEngine *engine = training->device.engine;
    const BpnPlan *plan = &group->plan;
    void *parameters = bpn_allocate(&group->arena, bpn_parameter_count(&plan->network),
                                    bpn_real_size(training->base.fp64));

    if (!parameters)
        return bpn_out_of_memory(&job->error);
    group->session = engine->open(plan, &job->error);
    if (!group->session)
        return false;
    for (int m = 0; m < plan->member_count; m++) {
        start_weights(training, group, m, parameters);
        if (!engine->write_weights(group->session, m, parameters) || !bpn_poll_job(job))
            return false;
    }
    if (!bpn_open_feed(&training->rows, engine, group->session, plan, training->ensemble,
                       &group->arena, &group->feed))
        return false;
    record_timing(training, BPN_TIME_LOAD);
    if (!bpn_run_epochs(&group->run))
        return false;
    record_timing(training, BPN_TIME_TRAIN);
    return true;
}

/* Makes a group's entry the result. Without a session, its weights are the starting ones. */
static bool keep_winner(Training *training, const Group *group, int entry)
{
    BpnJob *job = training->job;
    BpnTrainResult *result = &training->result;
    BpnPredictor *predictor = &result->predictor;
    const BpnMemberState *states = group->run.members + (int64_t)entry * training->ensemble;
    int64_t count = bpn_parameter_count(&group->plan.network);
    size_t real_size = bpn_real_size(training->base.fp64);
    int64_t epochs = 0;

    bpn_arena_free(&training->winner);
    result->winner = group->candidates[entry];
    result->options = training->request.candidates[result->winner];
    result->steps = group->run.steps;
    result->streamed = group->feed.streams;
    snprintf(result->path, sizeof result->path, "%s",
             group->session ? training->device.engine->path(group->session) : "none");
    for (int m = 0; m < training->ensemble; m++)
        epochs += states[m].history.count;
    result->history = (BpnHistory){0, BPN_NEW(&training->winner, BpnEpoch, epochs)};
    *predictor = candidate_predictor(training, result->winner);
    predictor->parameters = bpn_allocate(&training->winner, count * training->ensemble, real_size);
    if (!predictor->parameters || !result->history.epochs)
        return bpn_out_of_memory(&job->error);

    for (int m = 0; m < training->ensemble; m++) {
        void *parameters = bpn_member_parameters(predictor, m);
        int member = entry * training->ensemble + m;

        if (!group->session)
            start_weights(training, group, member, parameters);
        else if (!training->device.engine->read_weights(group->session, member, parameters))
            return false;
        if (group->session && !training->request.warm_start)
            bpn_extend_trends(predictor, parameters);
        if (!bpn_all_finite(parameters, count, real_size))
            return bpn_diverged(job, states[m].epochs);
        for (int32_t e = 0; e < states[m].history.count; e++)
            result->history.epochs[result->history.count++] = states[m].history.epochs[e];
    }
    return true;
}

/* Candidates that must take turns share the time that is left. */
static double group_deadline(const Training *training, const Group *group)
{
    double now = bpn_now();
    int untrained = 0;

    for (int c = 0; c < training->request.candidate_count; c++)
        untrained += !training->trained[c];
    return now + (training->deadline - now) * group->count / untrained;
}

static bool run_group(Training *training, int first, Group *group)
{
    BpnTrainResult *result = &training->result;
    bool searching = training->request.candidate_count > 1;
    int leader = -1;

    if (!plan_group(training, first, group))
        return false;
    group->run = (BpnRun){.job = training->job,
                          .feed = &group->feed,
                          .plan = &group->plan,
                          .options = &training->request.candidates[first],
                          .ensemble = training->ensemble,
                          .searching = searching,
                          .rival_loss = training->best_loss,
                          .deadline = group_deadline(training, group)};
    if (group->plan.total_steps > 0) {
        result->device_bytes =
            BPN_MAX(result->device_bytes, training->device.engine->memory_needed(&group->plan));
        if (!train_group(training, group))
            return false;
    }
    for (int entry = 0; entry < group->count; entry++) {
        BpnTrial trial = bpn_candidate_trial(&group->run, entry);

        training->trained[group->candidates[entry]] = true;
        result->trials[group->candidates[entry]] = trial;
        if (trial.validation_loss < training->best_loss) {
            training->best_loss = trial.validation_loss;
            leader = entry;
        }
    }
    return leader < 0 || keep_winner(training, group, leader);
}

static bool train_candidates(Training *training)
{
    for (int c = 0; c < training->request.candidate_count; c++) {
        Group group = {0};

        if (training->trained[c])
            continue;
        bool done = run_group(training, c, &group);

        if (group.session)
            training->device.engine->close(group.session);
        bpn_arena_free(&group.arena);
        if (!done)
            return false;
    }
    return isfinite(training->best_loss) ||
           bpn_diverged(training->job, training->result.trials[0].epochs);
}

static bool train(Training *training)
{
    BpnJob *job = training->job;
    BpnTrainResult *result = &training->result;
    int32_t candidates = training->request.candidate_count;

    job->progress.rows = training->request.table.rows;
    training->timed_until = job->requested_at;
    training->best_loss = INFINITY;
    training->networks = BPN_JOB_NEW(job, BpnNetwork, candidates);
    training->trained = BPN_JOB_NEW(job, bool, candidates);
    result->trial_count = candidates;
    result->trials = BPN_JOB_NEW(job, BpnTrial, candidates);
    if (!training->networks || !training->trained || !result->trials || !bpn_wait_for_permit(job) ||
        !bpn_enter_phase(job, BPN_PHASE_PREPARING))
        return false;
    record_timing(training, BPN_TIME_WAIT);
    training->deadline = bpn_option_is_set(training->request.candidates, BPN_OPT_MAX_SECONDS)
                             ? bpn_now() + training->request.candidates->max_seconds
                             : INFINITY;
    job->deadline = training->deadline;

    if (!fit(training) || !settle_options(training) || !split_rows(training))
        return false;
    record_timing(training, BPN_TIME_FIT);
    if (!choose_device(training) || !train_candidates(training))
        return false;
    if (training->rows.validation_count > 0 &&
        !bpn_assess(&training->rows, &training->survey, &training->device,
                    training->request.positive_class, result))
        return false;
    record_timing(training, BPN_TIME_VALIDATE);
    return true;
}

bool bpn_serve_training(BpnJob *job)
{
    Training *training = BPN_JOB_NEW(job, Training, 1);

    if (!training)
        return false;
    training->job = job;

    bool served = bpn_receive_from_backend(job, BPN_MSG_REQUEST, bpn_code_train_request,
                                           &training->request) &&
                  train(training) && bpn_finish_job(job, bpn_code_train_result, &training->result);

    bpn_arena_free(&training->winner);
    return served;
}
