/*
 * The bytes of each message. Reading checks all that the receiver will use as a size or an index.
 */
#include "protocol/messages.h"

/* A pointer to one structure, which may be NULL. */
static void *code_optional(BpnCodec *codec, void *structure, size_t size, BpnDescribe *describe)
{
    if (!bpn_code_bool(codec, structure != NULL))
        return NULL;
    return bpn_code_array(codec, structure, 1, size, describe);
}

static void code_predictor(BpnCodec *codec, void *structure)
{
    bpn_code_predictor(codec, structure);
}

static void code_metrics(BpnCodec *codec, void *structure)
{
    bpn_code_metrics(codec, structure);
}

void bpn_code_build(BpnCodec *codec, void *structure)
{
    BpnBuild *build = structure;

    bpn_code_chars(codec, build->id, sizeof build->id);
}

void bpn_code_error(BpnCodec *codec, void *structure)
{
    BpnError *error = structure;

    error->code = bpn_code_int(codec, error->code, BPN_OK + 1, BPN_ERROR_CODES - 1);
    bpn_code_chars(codec, error->message, sizeof error->message);
    bpn_code_chars(codec, error->hint, sizeof error->hint);
}

static void code_owner(BpnCodec *codec, BpnJobOwner *owner)
{
    owner->pid = bpn_code_int(codec, owner->pid, 0, INT32_MAX);
    owner->role = bpn_code_int64(codec, owner->role, 0, UINT32_MAX);
    owner->database = bpn_code_int64(codec, owner->database, 0, UINT32_MAX);
    owner->started_at = bpn_code_int64(codec, owner->started_at, INT64_MIN, INT64_MAX);
    bpn_code_chars(codec, owner->model, sizeof owner->model);
}

void bpn_code_hello(BpnCodec *codec, void *structure)
{
    BpnHello *hello = structure;
    BpnSettings *settings = &hello->settings;

    hello->kind = bpn_code_int(codec, hello->kind, 0, BPN_JOB_FORECAST);
    settings->device = bpn_code_int(codec, settings->device, 0, BPN_DEVICE_CUDA);
    settings->enable_fused = bpn_code_bool(codec, settings->enable_fused);
    settings->progress_ms = bpn_code_int(codec, settings->progress_ms, 0, INT32_MAX);
    settings->gpu = bpn_code_int(codec, settings->gpu, 0, INT32_MAX);
    settings->cpu_threads = bpn_code_int(codec, settings->cpu_threads, 0, INT32_MAX);
    settings->max_jobs = bpn_code_int(codec, settings->max_jobs, 1, INT32_MAX);
    settings->memory_limit = bpn_code_int64(codec, settings->memory_limit, 1, INT64_MAX);
    settings->memory_limit_is_default = bpn_code_bool(codec, settings->memory_limit_is_default);
    settings->shared_buffers = bpn_code_int64(codec, settings->shared_buffers, 0, INT64_MAX);
    settings->gpu_memory_limit = bpn_code_int64(codec, settings->gpu_memory_limit, 0, INT64_MAX);
    code_owner(codec, &hello->owner);
}

void bpn_code_progress(BpnCodec *codec, void *structure)
{
    BpnProgress *progress = structure;

    progress->phase = bpn_code_int(codec, progress->phase, 0, BPN_PHASE_PREDICTING);
    progress->device = bpn_code_int(codec, progress->device, 0, BPN_DEVICE_CUDA);
    progress->rows = bpn_code_int64(codec, progress->rows, -1, INT64_MAX);
    progress->epoch = bpn_code_int(codec, progress->epoch, -1, INT32_MAX);
    progress->epochs = bpn_code_int(codec, progress->epochs, -1, INT32_MAX);
    progress->train_loss = bpn_code_double(codec, progress->train_loss);
    progress->validation_loss = bpn_code_double(codec, progress->validation_loss);
    progress->seconds_left = bpn_code_double(codec, progress->seconds_left);
}

static void code_job_status(BpnCodec *codec, void *structure)
{
    BpnJobStatus *status = structure;

    code_owner(codec, &status->owner);
    bpn_code_progress(codec, &status->progress);
}

void bpn_code_job_list(BpnCodec *codec, void *structure)
{
    BpnJobList *list = structure;

    list->count = bpn_code_int(codec, list->count, 0, 1 << 18);
    list->jobs =
        bpn_code_array(codec, list->jobs, list->count, sizeof(BpnJobStatus), code_job_status);
}

static void code_device_row(BpnCodec *codec, void *structure)
{
    BpnDeviceRow *row = structure;

    row->device = bpn_code_int(codec, row->device, BPN_DEVICE_CPU, BPN_DEVICE_CUDA);
    row->name = bpn_code_string(codec, row->name);
    row->detail = bpn_code_string(codec, row->detail);
    row->usable = bpn_code_bool(codec, row->usable);
    row->memory_total = bpn_code_int64(codec, row->memory_total, -1, INT64_MAX);
    row->memory_used = bpn_code_int64(codec, row->memory_used, -1, INT64_MAX);
}

void bpn_code_device_list(BpnCodec *codec, void *structure)
{
    BpnDeviceList *list = structure;

    list->count = bpn_code_int(codec, list->count, 0, 1024);
    list->rows =
        bpn_code_array(codec, list->rows, list->count, sizeof(BpnDeviceRow), code_device_row);
}

static void code_field(BpnCodec *codec, void *structure)
{
    BpnField *field = structure;

    field->kind = bpn_code_int(codec, field->kind, 0, BPN_FIELD_CATEGORY);
    field->cell = bpn_code_int(codec, field->cell, 0, BPN_CELL_CODE);

    bool array = field->kind == BPN_FIELD_ARRAY;

    field->length = bpn_code_int(codec, field->length, !array, array ? BPN_MAX_WIDTH : 1);
    field->offset = bpn_code_int(codec, field->offset, 0, INT32_MAX);
    field->label_count = bpn_code_int(codec, field->label_count, 0, BPN_MAX_IDS);
    field->uncommon_labels = bpn_code_int(codec, field->uncommon_labels, 0, field->label_count);
    field->rare_labels = bpn_code_int(codec, field->rare_labels, 0, field->uncommon_labels);
    field->joins_previous = bpn_code_bool(codec, field->joins_previous);
    field->is_exposure = bpn_code_bool(codec, field->is_exposure);
    bpn_code_require(codec, !field->is_exposure || field->kind == BPN_FIELD_NUMBER);
    if (bpn_code_bool(codec, field->keys != NULL))
        field->keys = bpn_code_reals(codec, field->keys, field->label_count, sizeof(double));
    field->bag = bpn_code_int(codec, field->bag, 0,
                              field->kind == BPN_FIELD_CATEGORY ? BPN_BAG_OF_TAGS : BPN_NO_BAG);
    if (field->bag == BPN_NO_BAG)
        return;
    field->bag_reason = bpn_code_int(codec, field->bag_reason, 0, BPN_BAG_OF_MANY_VALUES);
    field->only_for_bag = bpn_code_bool(codec, field->only_for_bag);
    field->text_offset = bpn_code_int(codec, field->text_offset, 0, INT32_MAX);
}

static void code_key(BpnCodec *codec, const BpnTable *table, BpnField *key)
{
    if (!bpn_code_bool(codec, key->cell != BPN_CELL_NONE))
        return;
    key->cell = BPN_CELL_DOUBLE;
    key->length = 1;
    key->offset = bpn_code_int(codec, key->offset, 0, table->row_bytes - bpn_cell_bytes(key->cell));
}

static void code_table(BpnCodec *codec, void *structure)
{
    BpnTable *table = structure;

    table->rows = bpn_code_int64(codec, table->rows, 1, BPN_MAX_ROWS);
    table->row_bytes = bpn_code_int(codec, table->row_bytes, 4, 32 * BPN_MAX_WIDTH);
    table->feature_count = bpn_code_int(codec, table->feature_count, 1, BPN_MAX_COLUMNS);
    table->target_count = bpn_code_int(codec, table->target_count, 0, BPN_MAX_COLUMNS);
    table->weighted = bpn_code_bool(codec, table->weighted);
    code_key(codec, table, &table->group);
    code_key(codec, table, &table->time);
    table->fields =
        bpn_code_array(codec, table->fields, bpn_field_count(table), sizeof(BpnField), code_field);
    if (codec->failed)
        return;
    for (int32_t f = 0; f < bpn_field_count(table); f++) {
        const BpnField *field = &table->fields[f];

        bpn_code_require(codec, (int64_t)field->offset +
                                        field->length * (int64_t)bpn_cell_bytes(field->cell) <=
                                    table->row_bytes);
        bpn_code_require(codec,
                         field->bag == BPN_NO_BAG ||
                             field->text_offset + sizeof(BpnTextCell) <= (size_t)table->row_bytes);
    }
    int64_t features = bpn_field_values(table, 0, table->feature_count);
    int64_t targets = bpn_field_values(table, table->feature_count, table->target_count);

    bpn_code_require(codec, features >= 1 && features <= BPN_MAX_WIDTH);
    bpn_code_require(codec, (targets >= 1 || table->target_count == 0) && targets <= BPN_MAX_WIDTH);
    bpn_code_require(codec, !bpn_table_is_classified(table) || targets == 1);
    bpn_code_require(codec,
                     !table->weighted || table->fields[bpn_field_count(table) - 1].length == 1);
}

void bpn_code_scan_news(BpnCodec *codec, void *structure)
{
    BpnScanNews *news = structure;

    news->rows = bpn_code_int64(codec, news->rows, 1, BPN_MAX_ROWS);
    news->table = code_optional(codec, news->table, sizeof(BpnTable), code_table);
    bpn_code_require(codec, !news->table || news->table->target_count > 0);
}

static bool same_values(const BpnTable *a, const BpnTable *b)
{
    if (a->feature_count != b->feature_count || a->target_count != b->target_count ||
        a->weighted != b->weighted)
        return false;
    for (int32_t f = 0; f < bpn_field_count(a); f++)
        if (a->fields[f].length != b->fields[f].length)
            return false;
    return bpn_table_is_classified(a) == bpn_table_is_classified(b) &&
           a->fields[a->feature_count].label_count == b->fields[b->feature_count].label_count;
}

static bool predictor_reads_table(const BpnPredictor *predictor, const BpnTable *table)
{
    const BpnHead *head = &predictor->head;

    if (predictor->encoder.value_count != bpn_field_values(table, 0, table->feature_count))
        return false;
    if (table->target_count == 0)
        return true;
    return bpn_target_values(head) ==
               bpn_field_values(table, table->feature_count, table->target_count) &&
           bpn_has_classes(head) == bpn_table_is_classified(table) &&
           (!bpn_has_classes(head) ||
            table->fields[table->feature_count].label_count >= head->outputs);
}

static void code_initial_layer(BpnCodec *codec, void *structure)
{
    BpnInitialLayer *layer = structure;

    layer->units = bpn_code_int(codec, layer->units, 1, BPN_MAX_WIDTH);
    layer->fan_in = bpn_code_int(codec, layer->fan_in, 1, BPN_MAX_WIDTH);
    layer->parameters = bpn_code_reals(codec, layer->parameters,
                                       (int64_t)layer->units * (layer->fan_in + 1), sizeof(double));
}

void bpn_code_train_request(BpnCodec *codec, void *structure)
{
    BpnTrainRequest *request = structure;

    code_table(codec, &request->table);
    request->validation = code_optional(codec, request->validation, sizeof(BpnTable), code_table);
    if (!bpn_code_require(codec, request->table.target_count > 0))
        return;

    const BpnTable *table = &request->table;
    int32_t classes =
        bpn_table_is_classified(table) ? table->fields[table->feature_count].label_count : 0;

    bpn_code_require(codec, !request->validation || same_values(table, request->validation));
    request->head = bpn_code_int(codec, request->head, 0, BPN_HEAD_KINDS - 1);
    bpn_code_require(codec,
                     bpn_head_traits[request->head].has_classes == bpn_table_is_classified(table));
    request->positive_class =
        bpn_code_int(codec, request->positive_class, -1, classes == 2 ? 1 : -1);
    if (bpn_table_is_classified(table) &&
        bpn_code_require(codec, classes >= 2 && classes <= BPN_MAX_CLASSES))
        request->class_weights =
            bpn_code_reals(codec, request->class_weights, classes, sizeof(double));
    request->goal.kind = bpn_code_int(codec, request->goal.kind, 0,
                                      request->positive_class >= 0 ? BPN_GOAL_RECALL : 0);
    request->goal.level = bpn_code_finite(codec, request->goal.level);
    request->folds = bpn_code_int(codec, request->folds, 0, BPN_MOST_FOLDS);
    bpn_code_require(codec, request->folds != 1);
    request->candidate_count = bpn_code_int(codec, request->candidate_count, 1, BPN_MAX_CANDIDATES);
    request->candidates = bpn_code_array(codec, request->candidates, request->candidate_count,
                                         sizeof(BpnOptions), bpn_code_options);
    request->initial_layer_count =
        bpn_code_int(codec, request->initial_layer_count, 0, BPN_MAX_LAYERS);
    request->initial_layers =
        bpn_code_array(codec, request->initial_layers, request->initial_layer_count,
                       sizeof(BpnInitialLayer), code_initial_layer);
    request->warm_start =
        code_optional(codec, request->warm_start, sizeof(BpnPredictor), code_predictor);
    if (!codec->failed && request->warm_start)
        bpn_code_require(codec, predictor_reads_table(request->warm_start, table) &&
                                    (!classes || classes == bpn_output_count(request->warm_start)));
}

static void code_trial(BpnCodec *codec, void *structure)
{
    BpnTrial *trial = structure;

    trial->epochs = bpn_code_int(codec, trial->epochs, 0, INT32_MAX);
    trial->stop_reason = bpn_code_int(codec, trial->stop_reason, 0, BPN_STOP_DIVERGED);
    trial->validation_loss = bpn_code_double(codec, trial->validation_loss);
}

static void code_recipe_trial(BpnCodec *codec, void *structure)
{
    BpnRecipeTrial *trial = structure;
    BpnRecipe *recipe = &trial->recipe;

    recipe->bins = bpn_code_int(codec, recipe->bins, 0, BPN_MAX_KNOTS);
    recipe->statistics = bpn_code_bool(codec, recipe->statistics);
    recipe->gate_rate = bpn_code_finite(codec, recipe->gate_rate);
    recipe->gate_penalty = bpn_code_finite(codec, recipe->gate_penalty);
    recipe->column_dropout = bpn_code_finite(codec, recipe->column_dropout);
    bpn_code_options(codec, &trial->options);
    trial->validation_loss = bpn_code_double(codec, trial->validation_loss);
    trial->kept = bpn_code_int(codec, trial->kept, 0, BPN_MAX_MEMBERS);
}

void bpn_code_train_result(BpnCodec *codec, void *structure)
{
    BpnTrainResult *result = structure;

    bpn_code_predictor(codec, &result->predictor);
    bpn_code_history(codec, &result->history);
    bpn_code_options(codec, &result->options);
    result->trial_count = bpn_code_int(codec, result->trial_count, 1, BPN_MAX_CANDIDATES);
    result->trials =
        bpn_code_array(codec, result->trials, result->trial_count, sizeof(BpnTrial), code_trial);
    result->winner = bpn_code_int(codec, result->winner, 0, result->trial_count - 1);
    result->recipe_count = bpn_code_int(codec, result->recipe_count, 0, BPN_MAX_CANDIDATES);
    result->recipes = bpn_code_array(codec, result->recipes, result->recipe_count,
                                     sizeof(BpnRecipeTrial), code_recipe_trial);
    result->wild_targets = bpn_code_int(codec, result->wild_targets, 0, INT32_MAX);
    result->validation = code_optional(codec, result->validation, sizeof(BpnMetrics), code_metrics);
    result->baseline = code_optional(codec, result->baseline, sizeof(BpnMetrics), code_metrics);
    bpn_code_profile(codec, &result->profile, &result->predictor);
    result->sign_count = bpn_code_int(codec, result->sign_count, 0, BPN_MAX_COLUMNS);
    result->signs = bpn_code_numbers(codec, result->signs, result->sign_count, 1);
    result->final_epochs = bpn_code_int(codec, result->final_epochs, 0, INT32_MAX);
    bpn_code_chars(codec, result->path, sizeof result->path);
    result->streamed = bpn_code_bool(codec, result->streamed);
    result->steps = bpn_code_int64(codec, result->steps, 0, INT64_MAX);
    result->device_bytes = bpn_code_int64(codec, result->device_bytes, 0, INT64_MAX);
    for (int t = 0; t < BPN_TIMINGS; t++)
        result->timings[t] = bpn_code_finite(codec, result->timings[t]);
}

void bpn_code_cross_result(BpnCodec *codec, void *structure)
{
    BpnCrossResult *result = structure;

    result->folds = bpn_code_int(codec, result->folds, 2, BPN_MOST_FOLDS);
    result->metrics =
        bpn_code_array(codec, result->metrics, result->folds, sizeof(BpnMetrics), code_metrics);
    result->baselines =
        bpn_code_array(codec, result->baselines, result->folds, sizeof(BpnMetrics), code_metrics);
}

void bpn_code_evaluate_request(BpnCodec *codec, void *structure)
{
    BpnEvaluateRequest *request = structure;

    request->wanted = bpn_code_int(codec, request->wanted, 0, BPN_WANT_DRIFT);
    code_table(codec, &request->table);
    bpn_code_predictor(codec, &request->predictor);

    bool has_classes = bpn_has_classes(&request->predictor.head);

    request->positive_class =
        bpn_code_int(codec, request->positive_class, -1, has_classes ? 1 : -1);
    bpn_code_profile(codec, &request->profile, &request->predictor);
    bpn_code_require(codec, request->table.target_count > 0 || request->wanted == BPN_WANT_DRIFT);
    bpn_code_require(codec, request->positive_class >= 0 || request->wanted != BPN_WANT_THRESHOLDS);
    if (bpn_code_require(codec, has_classes || request->wanted != BPN_WANT_CONFUSION))
        bpn_code_require(codec, predictor_reads_table(&request->predictor, &request->table));
}

static void code_confusion_cell(BpnCodec *codec, void *structure)
{
    BpnConfusionCell *cell = structure;

    cell->actual = bpn_code_int(codec, cell->actual, 0, INT32_MAX);
    cell->predicted = bpn_code_int(codec, cell->predicted, 0, INT32_MAX);
    cell->count = bpn_code_int64(codec, cell->count, 1, INT64_MAX);
}

static void code_cut(BpnCodec *codec, void *structure)
{
    BpnCut *cut = structure;

    cut->threshold = bpn_code_double(codec, cut->threshold);
    cut->true_positives = bpn_code_finite(codec, cut->true_positives);
    cut->false_positives = bpn_code_finite(codec, cut->false_positives);
}

static void code_drift(BpnCodec *codec, void *structure)
{
    BpnDrift *drift = structure;

    drift->psi = bpn_code_double(codec, drift->psi);
    drift->missing = bpn_code_double(codec, drift->missing);
    drift->unseen = bpn_code_double(codec, drift->unseen);
    drift->out_of_range = bpn_code_double(codec, drift->out_of_range);
    drift->drifted = bpn_code_bool(codec, drift->drifted);
}

void bpn_code_evaluate_result(BpnCodec *codec, void *structure)
{
    BpnEvaluateResult *result = structure;

    result->device = bpn_code_int(codec, result->device, BPN_DEVICE_CPU, BPN_DEVICE_CUDA);
    bpn_code_metrics(codec, &result->metrics);
    result->cell_count = bpn_code_int(codec, result->cell_count, 0, INT32_MAX);
    result->cells = bpn_code_array(codec, result->cells, result->cell_count,
                                   sizeof(BpnConfusionCell), code_confusion_cell);
    result->importance_count = bpn_code_int(codec, result->importance_count, 0, BPN_MAX_COLUMNS);
    result->importances =
        bpn_code_numbers(codec, result->importances, result->importance_count, sizeof(double));
    result->cut_count = bpn_code_int(codec, result->cut_count, 0, BPN_MOST_CUTS);
    result->cuts = bpn_code_array(codec, result->cuts, result->cut_count, sizeof(BpnCut), code_cut);
    result->drift_count = bpn_code_int(codec, result->drift_count, 0, INT32_MAX);
    result->drifts =
        bpn_code_array(codec, result->drifts, result->drift_count, sizeof(BpnDrift), code_drift);
}

void bpn_code_predict_request(BpnCodec *codec, void *structure)
{
    BpnPredictRequest *request = structure;

    bpn_code_predictor(codec, &request->predictor);
    request->block_rows = bpn_code_int(codec, request->block_rows, 1, BPN_MAX_BLOCK_ROWS);
    request->expected_rows = bpn_code_int64(codec, request->expected_rows, 1, INT64_MAX);
    request->layer = bpn_code_int(codec, request->layer, BPN_MEAN_OUTPUT,
                                  request->predictor.network.layer_count);
}

void bpn_code_predict_result(BpnCodec *codec, void *structure)
{
    BpnPredictResult *result = structure;

    result->device = bpn_code_int(codec, result->device, BPN_DEVICE_CPU, BPN_DEVICE_CUDA);
}

void bpn_code_block(BpnCodec *codec, void *structure)
{
    BpnBlock *block = structure;

    block->number = bpn_code_int(codec, block->number, 0, BPN_RING_BLOCKS - 1);
    block->rows = bpn_code_int(codec, block->rows, 1, BPN_MAX_BLOCK_ROWS);
}
