/* Trains one model: fits the encoder, resolves the options, trains at some effort, and validates.
 */
#include "worker/train.h"

#include <string.h>

#include "worker/assess.h"
#include "worker/defaults.h"
#include "worker/fit.h"
#include "worker/group.h"
#include "worker/recipes.h"
#include "worker/search.h"
#include "worker/thorough.h"
#include "worker/weights.h"
#include "worker/wild.h"

/* Text says each thing through many tokens, and can spare most of them. A tag says it once. */
static bool mark_droppable_tokens(BpnTraining *training)
{
    const BpnBags *bags = &training->vocabulary.bags;
    bool *droppable = training->droppable_tokens =
        BPN_JOB_NEW(training->job, bool, bags->token_count);

    for (const BpnBag *bag = bags->each; droppable && bag < bags->each + bags->count; bag++)
        memset(droppable + bag->first_token, bag->kind == BPN_BAG_OF_WORDS, bag->token_count);
    return droppable != NULL;
}

static bool choose_bags(BpnTraining *training)
{
    const BpnPredictor *warm = training->request.warm_start;
    const BpnBags *bags = &training->vocabulary.bags;
    BpnTrainingRows *rows = &training->rows;

    if (warm)
        training->vocabulary.bags = warm->encoder.bags;
    else if (!bpn_fit_vocabulary(&rows->table,
                                 training->rehearsal ? &training->rehearsal->vocabulary : NULL,
                                 &training->vocabulary))
        return false;
    rows->tokens = (BpnTokenCensus){0};
    return bags->count == 0 ||
           (mark_droppable_tokens(training) &&
            bpn_count_tokens(&rows->table, bags, &rows->tokens) &&
            (!rows->validation || bpn_count_tokens(rows->validation, bags, &rows->tokens)));
}

/* The backend has settled the effort unless the device is to decide. */
static bool settle_effort(BpnTraining *training)
{
    BpnJob *job = training->job;
    BpnOptions *options = training->request.candidates;

    if (bpn_option_is_set(options, BPN_OPT_EFFORT))
        return true;
    if (!bpn_choose_device(job, INFINITY, INFINITY, &training->device))
        return false;
    bpn_set_option(options, BPN_OPT_EFFORT,
                   training->device.device == BPN_DEVICE_CUDA ? BPN_EFFORT_THOROUGH
                                                              : BPN_EFFORT_FAST);
    return true;
}

static bool survey_rows(BpnTraining *training)
{
    BpnJob *job = training->job;
    const BpnTrainRequest *request = &training->request;
    const BpnOptions *options = request->candidates;
    BpnRows *rows = &training->rows.table;
    bool guards_targets =
        request->head == BPN_HEAD_VALUES && options->encoding == BPN_ENCODING_AUTO &&
        options->output_activation == BPN_LINEAR && !bpn_option_is_set(options, BPN_OPT_LOSS);

    if (!bpn_survey_rows(rows, request->class_weights, &training->survey))
        return false;
    if (!(training->survey.mean_weight > 1e-300 && isfinite(training->survey.mean_weight)))
        return BPN_FAIL(&job->error, BPN_ERR_DATA,
                        "Give some rows a weight above 0, and none a huge one.",
                        "the weights of option \"weight_column\" have no usable sum");
    if (!isnormal(bpn_mean_exposure(rows, &training->survey)))
        return BPN_FAIL(&job->error, BPN_ERR_DATA, "Select rows with an exposure above 0.",
                        "the column of option \"exposure_column\" is always 0");
    if (guards_targets &&
        !bpn_limit_wild_targets(rows, &training->survey, &training->result.wild_targets))
        return false;
    return !rows->target_limits || bpn_survey_rows(rows, request->class_weights, &training->survey);
}

static bool has_floors(const BpnTrainRequest *request)
{
    const BpnOptions *options = request->candidates;

    if (request->warm_start)
        return request->warm_start->head.floors != NULL;
    return request->head == BPN_HEAD_VALUES && options->encoding == BPN_ENCODING_AUTO &&
           options->preset != BPN_PRESET_CLASSIC && options->output_activation == BPN_LINEAR &&
           request->initial_layer_count == 0;
}

static bool fit_base(BpnTraining *training)
{
    const BpnTrainRequest *request = &training->request;
    const BpnOptions *options = request->candidates;
    const BpnRows *rows = &training->rows.table;
    BpnPredictor *base = &training->base;

    if (request->warm_start)
        *base = *request->warm_start;
    base->head.kind = request->head;
    base->head.link = options->output_activation;
    base->head.outputs = bpn_has_classes(&base->head)
                             ? request->table.fields[request->table.feature_count].label_count
                             : rows->target_values;
    base->head.class_weights = request->class_weights;
    base->head.levels = options->quantiles ? BPN_LEVELS : 0;
    base->head.power = bpn_loss_power(options);
    base->fp64 = options->precision == BPN_FP64;
    if (has_floors(request) &&
        !bpn_fit_floors(rows, &training->survey,
                        request->warm_start ? &request->warm_start->head : NULL, &base->head))
        return false;
    if (request->warm_start)
        return true;
    for (int32_t v = 0; training->rehearsal && v < rows->feature_values; v++)
        training->survey.values[v].moves_on = training->rehearsal->survey.values[v].moves_on;
    if ((training->rows.validation &&
         !bpn_note_later_rows(training->rows.validation, &training->survey)) ||
        !bpn_fit_encoder(rows, &training->survey, options->encoding, bpn_binning(request),
                         &base->encoder))
        return false;
    base->encoder.bags = training->vocabulary.bags;
    return bpn_fit_head(rows, &training->survey, options, &base->head);
}

static BpnDataShape data_shape(const BpnTraining *training)
{
    const BpnTrainRequest *request = &training->request;
    const BpnHead *head = &training->base.head;
    int64_t rows = training->rows.table.table->rows;

    return (BpnDataShape){
        .rows = rows,
        .slots = training->base.encoder.slot_count,
        .inputs = training->base.encoder.input_count,
        .has_language = bpn_has_language(&training->vocabulary.bags),
        .outputs = head->outputs,
        .head = head->kind,
        .warm = request->warm_start != NULL,
        .has_validation_rows = training->rows.validation != NULL,
        .can_hold_out =
            !training->rows.validation && (!bpn_has_classes(head) || rows > head->outputs),
    };
}

/* The rehearsal's winner or all its recipes, as a rule for a set time with no row held out. */
static void repeat_candidates(BpnTraining *training)
{
    const BpnTraining *rehearsal = training->rehearsal;
    BpnDataShape shape = data_shape(training);

    training->finds_own_length &= shape.can_hold_out;
    training->candidate_count = BPN_MAX(rehearsal->result.recipe_count, 1);
    for (int c = 0; c < training->candidate_count; c++) {
        BpnCandidate *candidate = &training->candidates[c];

        *candidate = rehearsal->candidates[rehearsal->result.winner + c];
        if (training->finds_own_length) {
            candidate->options.validation = bpn_usual_validation(shape.rows);
            continue;
        }
        candidate->options.epochs = rehearsal->result.final_epochs;
        candidate->options.validation = 0;
        candidate->options.patience = 0;
    }
}

static bool list_candidates(BpnTraining *training)
{
    const BpnTrainRequest *request = &training->request;
    BpnDataShape shape = data_shape(training);
    BpnCandidate *candidates = BPN_JOB_NEW(training->job, BpnCandidate,
                                           BPN_MAX(request->candidate_count, BPN_MOST_RECIPES));

    if (!candidates)
        return false;
    training->candidates = candidates;
    if (training->rehearsal)
        repeat_candidates(training);
    for (int c = 0; !training->rehearsal && c < request->candidate_count; c++)
        training->candidate_count +=
            bpn_apply_recipes(&shape, &request->candidates[c], bpn_shapes_inputs(request),
                              candidates + training->candidate_count);
    training->ensemble =
        request->warm_start ? request->warm_start->member_count : (int)candidates->options.ensemble;
    return true;
}

static void count_rows(BpnTrainingRows *rows)
{
    int64_t held_out = bpn_least_held_out(&rows->holdout);

    rows->train_count = rows->table.table->rows - held_out;
    rows->validation_count = rows->validation ? rows->validation->table->rows : held_out;
}

static bool hold_out(BpnTraining *training)
{
    const BpnTrainRequest *request = &training->request;
    BpnTrainingRows *rows = &training->rows;
    const BpnOptions *options = &training->candidates->options;
    uint16_t *group_of_row;

    if (!bpn_find_groups(&rows->table, &training->survey, options, &group_of_row) ||
        !bpn_hold_out(&rows->table, &training->survey, group_of_row,
                      rows->validation ? 0 : options->validation, training->ensemble,
                      (uint64_t)options->seed, &rows->holdout))
        return false;
    count_rows(rows);
    if (rows->validation_count > 0 || training->candidate_count == 1 || training->rehearsal)
        return true;
    if (options->effort == BPN_EFFORT_THOROUGH &&
        !bpn_option_is_set(request->candidates, BPN_OPT_VALIDATION)) {
        training->candidate_count = 1; /* there are too few rows to choose by */
        return true;
    }
    return BPN_FAIL(&training->job->error, BPN_ERR_OPTION,
                    "Set \"validation\" or \"validation_query\".",
                    "option \"%s\" needs validation rows to choose by",
                    options->effort == BPN_EFFORT_THOROUGH ? "effort" : "search");
}

static bool count_statistics(BpnTraining *training)
{
    BpnPredictor *base = &training->base;
    bool wanted = false;

    for (int c = 0; c < training->candidate_count; c++)
        wanted |= training->candidates[c].recipe.statistics;
    if (training->request.warm_start && training->candidates->options.epochs > 0)
        return bpn_recount_statistics(&training->rows.table, &training->survey, &base->head,
                                      &training->rows.holdout, &base->encoder,
                                      &training->statistics);
    return !wanted ||
           bpn_add_statistics(&training->rows.table, &training->survey, &base->head,
                              &training->rows.holdout, &base->encoder, &training->statistics);
}

/* Candidates that see the same inputs share a view, and so can share a session. */
static bool give_view(BpnTraining *training, BpnCandidate *candidate)
{
    BpnRecipe *recipe = &candidate->recipe;

    recipe->statistics &= training->statistics.slot_count > 0;
    for (const BpnCandidate *other = training->candidates; other < candidate; other++)
        if (other->recipe.bins == recipe->bins && other->recipe.statistics == recipe->statistics) {
            candidate->view = other->view;
            return true;
        }
    return bpn_make_view(training->job, &training->base.encoder, &training->survey,
                         &training->statistics,
                         bpn_shapes_inputs(&training->request) ? recipe : NULL, &candidate->view);
}

static bool give_network(BpnTraining *training, BpnCandidate *candidate)
{
    BpnJob *job = training->job;
    BpnNetwork *network = &candidate->network;
    const BpnPredictor *warm = training->request.warm_start;
    BpnDataShape shape = data_shape(training);

    if (!bpn_build_network(&shape, &candidate->options, network, &job->error))
        return false;
    if (warm) {
        memcpy(network->layers, warm->network.layers, sizeof network->layers);
        network->layer_count = warm->network.layer_count;
    }
    candidate->token_units = training->vocabulary.bags.count == 0 ? 0
                             : warm                               ? warm->token_units
                                                                  : bpn_token_units(network);

    BpnPredictor predictor = bpn_candidate_predictor(training, candidate);
    int64_t parameters =
        bpn_member_bytes(&predictor) / (int64_t)bpn_real_size(predictor.fp64) * training->ensemble;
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

static bool prepare(BpnTraining *training)
{
    if (!choose_bags(training) || !settle_effort(training) || !survey_rows(training) ||
        !fit_base(training) || !list_candidates(training) || !hold_out(training) ||
        !count_statistics(training))
        return false;
    for (int c = 0; c < training->candidate_count; c++)
        if (!give_view(training, &training->candidates[c]) ||
            !give_network(training, &training->candidates[c]))
            return false;
    return true;
}

static bool choose_device(BpnTraining *training)
{
    BpnCandidate *end = training->candidates + training->candidate_count;
    int64_t rows = training->rows.train_count;
    double step_work = 0;
    double total_work = 0;

    for (const BpnCandidate *candidate = training->candidates; candidate < end; candidate++) {
        double row_work = bpn_row_work(candidate) * training->ensemble;

        step_work =
            fmax(step_work, row_work * (double)BPN_MIN(candidate->options.batch_size, rows));
        total_work += row_work * (double)rows * (double)candidate->options.epochs;
    }
    if (!bpn_choose_device(training->job, step_work, total_work, &training->device))
        return false;
    for (BpnCandidate *candidate = training->candidates; candidate < end; candidate++) {
        BpnOptions *options = &candidate->options;

        bpn_set_option(options, BPN_OPT_DEVICE, training->device.device);
        if (training->device.device == BPN_DEVICE_CPU)
            bpn_set_option(options, BPN_OPT_PRECISION, training->base.fp64 ? BPN_FP64 : BPN_FP32);
        bpn_option_default(options, BPN_OPT_PRECISION, BPN_BF16);
    }
    return true;
}

static void lay_out_rows(BpnTraining *training)
{
    const BpnHead *head = &training->base.head;
    const BpnStatistics *statistics = &training->statistics;
    BpnTrainingRows *rows = &training->rows;
    BpnRowLayout layout = {
        .slots = training->base.encoder.slot_count + rows->holdout.folds * statistics->slot_count,
        .classified = bpn_has_classes(head),
        .weighted = training->request.table.weighted || rows->table.exposure >= 0};
    double mean_weight =
        training->survey.mean_weight *
        bpn_exposure_weight(head, bpn_mean_exposure(&rows->table, &training->survey));

    for (int32_t c = 0; layout.classified && c < head->outputs; c++)
        layout.weighted |= head->class_weights[c] != 1;
    layout.width = layout.slots + rows->table.target_values + head->levels + layout.weighted;
    rows->preparation = (BpnPreparation){&training->base, layout, 1 / mean_weight,
                                         statistics->slot_count > 0 ? statistics : NULL, NULL};
    for (int32_t s = 0; s < training->base.encoder.slot_count; s++)
        if (training->base.encoder.slots[s].transform == BPN_IN_RANGE)
            rows->preparation.forgetful = &rows->table;
}

/* Networks that share streamed blocks share their training rows, so then all hold out one fold. */
static void plan_rows(BpnTraining *training)
{
    lay_out_rows(training);
    for (int c = 0; c < training->candidate_count && training->rows.holdout.folds > 1; c++)
        if (!bpn_rows_fit(training, &training->candidates[c])) {
            training->rows.holdout.folds = 1;
            count_rows(&training->rows);
            lay_out_rows(training);
        }
}

static bool train_networks(BpnTraining *training)
{
    const BpnTraining *rehearsal = training->rehearsal;

    if (rehearsal && rehearsal->result.recipe_count > 0)
        return bpn_train_kept_recipes(training, rehearsal->result.recipes);
    if (training->request.candidates->effort == BPN_EFFORT_THOROUGH &&
        training->candidate_count > 1 && training->candidates->options.epochs > 0)
        return bpn_train_thoroughly(training);
    training->candidate_count = rehearsal ? 1 : training->result.trial_count;
    return bpn_train_candidates(training);
}

static bool measure(BpnTraining *training)
{
    const BpnTrainRequest *request = &training->request;
    BpnTrainingRows *rows = &training->rows;
    BpnTrainResult *result = &training->result;

    /* The metrics are of the targets as they are. */
    rows->table.target_limits = NULL;
    if (training->rehearsal) {
        result->predictor.head.threshold = training->rehearsal->result.predictor.head.threshold;
        result->predictor.head.shifts = training->rehearsal->result.predictor.head.shifts;
        return true;
    }
    return bpn_calibrate(rows, &training->device, &result->predictor) &&
           bpn_choose_threshold(rows, &training->device, request->positive_class, request->goal,
                                result) &&
           (rows->validation_count == 0 ||
            bpn_assess(rows, &training->survey, &training->device, request->positive_class,
                       rows->validation ? NULL : &training->held_out, result));
}

bool bpn_blame_part(const BpnRows *part, const char *which)
{
    BpnError *error = &part->job->error;
    size_t length = strlen(error->message);

    if (error->code == BPN_ERR_DATA || error->code == BPN_ERR_OPTION)
        snprintf(error->message + length, sizeof error->message - length,
                 " (among the %lld row%s %s)", (long long)part->table->rows,
                 part->table->rows == 1 ? "" : "s", which);
    return false;
}

bool bpn_train_model(BpnTraining *training)
{
    BpnJob *job = training->job;
    BpnTrainResult *result = &training->result;

    training->best_loss = INFINITY;
    result->trial_count = training->request.candidate_count;
    result->trials = BPN_JOB_NEW(job, BpnTrial, result->trial_count);
    if (!result->trials || !bpn_enter_phase(job, BPN_PHASE_PREPARING) || !prepare(training) ||
        (!training->rehearsal && !bpn_check_held_out(&training->rows, &training->request)))
        return false;
    bpn_record_timing(training, BPN_TIME_FIT);
    if (training->rehearsal)
        training->device = training->rehearsal->device;
    else if (!choose_device(training))
        return false;
    plan_rows(training);
    if (!train_networks(training) || !measure(training))
        return false;
    bpn_record_timing(training, BPN_TIME_VALIDATE);
    return true;
}
