/* Gathers networks into groups, and takes each group through a session of the job's engine. */
#include "worker/group.h"

#include <string.h>

#include "worker/weights.h"

#define TRANSFER_BYTES (32 << 20)
#define TOKEN_RATE 30
#define TOKEN_DROPOUT 0.85

/* The model's network, with the inputs of the candidate's view. */
static BpnNetwork network_in_training(const BpnCandidate *candidate)
{
    BpnNetwork network = candidate->network;

    network.layers[0].inputs = candidate->view.encoder.input_count;
    return network;
}

double bpn_row_work(const BpnCandidate *candidate)
{
    BpnNetwork network = network_in_training(candidate);

    return 3.0 * (double)bpn_parameter_count(&network);
}

static double work_of(const BpnEntrant *entrant)
{
    return bpn_row_work(entrant->candidate) *
           (double)BPN_MAX(entrant->candidate->options.epochs, 1);
}

/* Dropout biases a regression's values. Classes gain more from keeping it to the end. */
static BpnBagPlan plan_bags(const BpnTraining *training, const BpnCandidate *candidate)
{
    return (BpnBagPlan){.tokens = training->base.encoder.bags.token_count,
                        .units = candidate->token_units,
                        .rate = TOKEN_RATE,
                        .dropout = TOKEN_DROPOUT,
                        .dropout_fades = !bpn_has_classes(&training->base.head),
                        .droppable = training->droppable_tokens};
}

static void start_plan(BpnTraining *training, const BpnCandidate *candidate, BpnGroup *group)
{
    BpnJob *job = training->job;

    group->training = training;
    group->plan = (BpnPlan){
        .network = network_in_training(candidate),
        .inputs = candidate->view.inputs,
        .row = training->rows.preparation.layout,
        .precision = candidate->options.precision,
        .gpu = job->hello.settings.gpu,
        .threads = job->threads,
        .members = group->members,
        .optimizer = candidate->options.optimizer,
        .schedule = candidate->options.schedule,
        .batch_size = BPN_MIN(candidate->options.batch_size, training->rows.train_count),
        .allow_fused = job->hello.settings.enable_fused,
        .shaping = candidate->view.shaping,

        .common_slots = training->base.encoder.slot_count,
        .bags = plan_bags(training, candidate),
        .is_cancelled = bpn_backend_has_gone,
        .job = job,
    };
}

static int fold_of(const BpnTraining *training, const BpnEntrant *entrant)
{
    return entrant->member % training->rows.holdout.folds;
}

static void add_member(BpnGroup *group, BpnEntrant entrant)
{
    const BpnOptions *options = &entrant.candidate->options;
    const BpnRecipe *recipe = &entrant.candidate->recipe;

    group->entrants[group->plan.member_count] = entrant;
    group->members[group->plan.member_count++] = (BpnMember){
        .seed = bpn_random(~(uint64_t)options->seed, (uint64_t)entrant.member),
        .learning_rate = options->learning_rate,
        .momentum = options->momentum,
        .beta1 = options->beta1,
        .beta2 = options->beta2,
        .l2 = options->l2,
        .weight_decay = options->weight_decay,
        .dropout = options->dropout,
        .dropout_fades = entrant.candidate->dropout_fades,
        .gate_rate = recipe->gate_rate,
        .gate_penalty = recipe->gate_penalty,
        .column_dropout = recipe->column_dropout,
        .slot_shift = fold_of(group->training, &entrant) * group->training->statistics.slot_count,
    };
}

bool bpn_rows_fit(BpnTraining *training, const BpnCandidate *candidate)
{
    BpnGroup group = {0};

    start_plan(training, candidate, &group);
    for (int m = 0; m < training->ensemble; m++)
        add_member(&group, (BpnEntrant){candidate, m});
    return bpn_size_block(&training->rows, &training->device, &group.plan) &&
           group.plan.row_capacity == bpn_all_rows(&training->rows);
}

static bool can_share_session(const BpnCandidate *a, const BpnCandidate *b)
{
    for (int o = 0; o < BPN_OPTIONS; o++)
        if (!(bpn_option_table[o].flags & BPN_SIDE_BY_SIDE) && bpn_option_is_set(&a->options, o) &&
            bpn_get_option(&a->options, o) != bpn_get_option(&b->options, o))
            return false;
    return a->view.inputs == b->view.inputs &&
           memcmp(a->network.layers, b->network.layers, sizeof a->network.layers) == 0;
}

/* There is at least one. */
static void add_entrants(const BpnContest *contest, int first, BpnGroup *group)
{
    add_member(group, contest->entrants[first]);
    for (int m = 1; m < contest->together; m++)
        add_member(group, contest->entrants[first + m]);
}

/* Takes, from `first` on, the entrants that can join it without crowding out the rows. */
static bool gather(BpnTraining *training, const BpnContest *contest, int first, bool *taken,
                   BpnGroup *group)
{
    const BpnChosenDevice *device = &training->device;
    const BpnCandidate *candidate = contest->entrants[first].candidate;
    BpnPlan *plan = &group->plan;

    start_plan(training, candidate, group);
    add_entrants(contest, first, group);
    if (!bpn_size_block(&training->rows, device, plan))
        return bpn_over_memory_limit(training->job, device, plan);
    memset(taken + first, true, contest->together);
    for (int e = first + contest->together;
         e < contest->count && plan->member_count + contest->together <= BPN_MAX_MEMBERS;
         e += contest->together) {
        if (taken[e] || !can_share_session(candidate, contest->entrants[e].candidate))
            continue;
        add_entrants(contest, e, group);
        if (device->engine->memory_needed(plan) > device->memory_limit) {
            plan->member_count -= contest->together;
            break;
        }
        memset(taken + e, true, contest->together);
    }
    return true;
}

/* A few members' weights at a time are made or restated on the job's threads. */
typedef struct Transfer {
    BpnGroup *group;
    int count;
    int members[BPN_MAX_MEMBERS];
    size_t member_bytes;
    char *learned;  /* [count][member_bytes] */
    BpnGate *gates; /* [count][column] */
    void *const *parameters;
} Transfer;

/* Returns how many members it has room for, or 0 if memory runs out. */
static int start_transfer(BpnGroup *group, BpnArena *arena, Transfer *transfer)
{
    const BpnPlan *plan = &group->plan;
    size_t bytes = bpn_plan_parameters(plan) * bpn_real_size(group->training->base.fp64);
    int room = (int)bpn_clamp(TRANSFER_BYTES / BPN_MAX((int64_t)bytes, 1), 1,
                              BPN_MIN(plan->member_count, plan->threads));

    *transfer = (Transfer){.group = group,
                           .member_bytes = bytes,
                           .learned = bpn_allocate(arena, room, bytes),
                           .gates = BPN_NEW(arena, BpnGate, room * bpn_column_count(plan))};
    return transfer->learned && transfer->gates ? room
                                                : bpn_out_of_memory(&group->training->job->error);
}

static void *learned_tokens(const Transfer *transfer, int item)
{
    const BpnGroup *group = transfer->group;

    return transfer->learned + item * transfer->member_bytes +
           bpn_parameter_count(&group->plan.network) * bpn_real_size(group->training->base.fp64);
}

static void start_weights(void *context, int item, int thread)
{
    const Transfer *transfer = context;
    const BpnGroup *group = transfer->group;
    int member = transfer->members[item];
    const BpnCandidate *candidate = group->entrants[member].candidate;
    BpnPredictor predictor = {.encoder = candidate->view.encoder,
                              .network = group->plan.network,
                              .fp64 = group->training->base.fp64};
    const BpnPredictor *warm = group->training->request.warm_start;
    void *tokens = learned_tokens(transfer, item);

    (void)thread;
    if (warm)
        bpn_unpack_token_table(
            bpn_token_table(warm, bpn_member_parameters(warm, group->entrants[member].member)),
            tokens, predictor.fp64);
    else /* at 0, so that a token which training never meets adds nothing */
        memset(tokens, 0, transfer->learned + (item + 1) * transfer->member_bytes - (char *)tokens);
    bpn_start_weights(&group->training->request, &predictor, candidate->options.preset,
                      group->entrants[member].member, group->members[member].seed,
                      transfer->learned + item * transfer->member_bytes);
}

static bool write_members(BpnGroup *group, BpnArena *scratch)
{
    BpnJob *job = group->training->job;
    Transfer transfer;
    int room = start_transfer(group, scratch, &transfer);

    for (int first = 0; room > 0 && first < group->plan.member_count; first += room) {
        transfer.count = BPN_MIN(room, group->plan.member_count - first);
        for (int i = 0; i < transfer.count; i++)
            transfer.members[i] = first + i;
        bpn_pool_run(job->pool, transfer.count, start_weights, &transfer);
        for (int i = 0; i < transfer.count; i++)
            if (!group->training->device.engine->write_weights(
                    group->session, first + i, transfer.learned + i * transfer.member_bytes) ||
                !bpn_poll_job(job))
                return false;
    }
    return room > 0;
}

/* Without a session, a member's weights are the starting ones. */
static void restate_weights(void *context, int item, int thread)
{
    const Transfer *transfer = context;
    const BpnGroup *group = transfer->group;
    const BpnCandidate *candidate = group->entrants[transfer->members[item]].candidate;
    BpnPredictor model = bpn_candidate_predictor(group->training, candidate);
    void *parameters = transfer->parameters[transfer->members[item]];

    if (!group->session)
        start_weights(context, item, thread);
    bpn_restate_weights(&candidate->view, &model, transfer->learned + item * transfer->member_bytes,
                        transfer->gates + (int64_t)item * bpn_column_count(&group->plan),
                        parameters);
    bpn_pack_token_table(bpn_token_table(&model, parameters), learned_tokens(transfer, item),
                         model.fp64);
    if (group->session && !group->training->request.warm_start)
        bpn_extend_trends(&model, parameters);
}

static bool read_member(const Transfer *transfer, int item)
{
    const BpnGroup *group = transfer->group;
    const BpnEngine *engine = group->training->device.engine;
    int member = transfer->members[item];

    return !group->session ||
           (engine->read_weights(group->session, member,
                                 transfer->learned + item * transfer->member_bytes) &&
            (!group->plan.shaping ||
             engine->read_gates(group->session, member,
                                transfer->gates + (int64_t)item * bpn_column_count(&group->plan))));
}

bool bpn_read_members(BpnGroup *group, void *const *parameters)
{
    Transfer transfer;
    int room = start_transfer(group, &group->arena, &transfer);

    transfer.parameters = parameters;
    for (int m = 0; room > 0 && m < group->plan.member_count;) {
        for (transfer.count = 0; transfer.count < room && m < group->plan.member_count; m++) {
            transfer.members[transfer.count] = m;
            if (parameters[m] && !read_member(&transfer, transfer.count++))
                return false;
        }
        bpn_pool_run(group->training->job->pool, transfer.count, restate_weights, &transfer);
    }
    return room > 0;
}

void bpn_add_history(BpnHistory *history, const BpnHistory *epochs, int member)
{
    for (int32_t e = 0; e < epochs->count; e++) {
        history->epochs[history->count] = epochs->epochs[e];
        history->epochs[history->count++].member = member + 1;
    }
}

static bool train_group(BpnGroup *group)
{
    BpnTraining *training = group->training;
    const BpnEngine *engine = training->device.engine;
    const BpnPlan *plan = &group->plan;
    int folds[BPN_MAX_MEMBERS];
    BpnArena scratch = {0};

    for (int m = 0; m < plan->member_count; m++)
        folds[m] = fold_of(training, &group->entrants[m]);
    training->result.device_bytes =
        BPN_MAX(training->result.device_bytes, engine->memory_needed(plan));
    group->session = engine->open(plan, &training->job->error);

    bool loaded = group->session && write_members(group, &scratch) &&
                  bpn_open_feed(&training->rows, engine, group->session, plan, folds, &group->arena,
                                &group->feed);

    bpn_arena_free(&scratch);
    bpn_record_timing(training, BPN_TIME_LOAD);
    if (!loaded || !bpn_run_epochs(&group->run))
        return false;
    bpn_record_timing(training, BPN_TIME_TRAIN);
    return true;
}

/* Groups that must take turns share the time that is left by their work. */
static void plan_run(const BpnContest *contest, const bool *taken, BpnGroup *group)
{
    BpnTraining *training = group->training;
    const BpnCandidate *candidate = group->entrants->candidate;
    double work = work_of(group->entrants) * group->plan.member_count;
    double waiting = 0;
    double all = 0;
    double now = bpn_now();

    for (int e = 0; e < contest->count; e++) {
        waiting += taken[e] ? 0 : work_of(&contest->entrants[e]);
        all += work_of(&contest->entrants[e]);
    }
    group->run = (BpnRun){
        .job = training->job,
        .feed = &group->feed,
        .plan = &group->plan,
        .options = &candidate->options,
        .ensemble = contest->together,
        .total_steps = bpn_divide_up(training->rows.train_count, group->plan.batch_size) *
                       candidate->options.epochs,
        .has_rivals = training->candidate_count > 1,
        .searching = training->request.candidate_count > 1,
        .rival_loss = training->best_loss,
        .deadline = now + (contest->deadline - now) * work / (work + waiting),
        .anneals_in_time = candidate->anneals_in_time,
        .later_work = (waiting + all * contest->later_work) / work,
    };
}

bool bpn_run_contest(BpnTraining *training, const BpnContest *contest)
{
    bool *taken = BPN_JOB_NEW(training->job, bool, contest->count);
    bool going = taken != NULL;

    for (int e = 0; going && e < contest->count; e++) {
        BpnGroup group = {0};

        if (taken[e] || (e > 0 && contest->may_skip && bpn_now() >= contest->deadline))
            continue;
        going = gather(training, contest, e, taken, &group);
        if (going)
            plan_run(contest, taken, &group);
        going = going && (group.run.total_steps == 0 || train_group(&group)) &&
                contest->receive(contest->context, &group);
        if (group.session)
            training->device.engine->close(group.session);
        bpn_arena_free(&group.arena);
    }
    return going;
}

void bpn_describe_run(const BpnGroup *group)
{
    BpnTrainResult *result = &group->training->result;

    result->steps = group->run.steps;
    result->streamed = group->feed.streams;
    snprintf(result->path, sizeof result->path, "%s",
             group->session ? group->training->device.engine->path(group->session) : "none");
}
