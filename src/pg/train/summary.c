/* Writes the summary. Programs read its keys, so none may go. */
#include "pg/train/summary.h"

#include "utils/builtins.h"

#include "pg/metrics_json.h"
#include "pg/store/stored_summary.h"
#include "pg/types/documents.h"

static const char *const stop_reasons[] = {"epochs",      "patience", "target_loss",
                                           "max_seconds", "outrun",   "diverged"};

static void add_layers(BpnJson *json, const char *key, const BpnOptions *options)
{
    bpn_json_begin_array(json, key);
    for (int l = 0; l < options->hidden; l++) {
        BpnHiddenLayer layer = options->layers[l];

        if (layer.units && layer.activation == BPN_SAME_ACTIVATION) {
            bpn_json_number(json, NULL, layer.units);
            continue;
        }
        bpn_json_begin_object(json, NULL);
        bpn_json_number(json, layer.units ? "units" : "window", layer.units + layer.window);
        if (layer.activation != BPN_SAME_ACTIVATION)
            bpn_json_string(json, "activation", bpn_activation_traits[layer.activation].name);
        bpn_json_end(json);
    }
    bpn_json_end(json);
}

static void add_option(BpnJson *json, const BpnGivenOptions *given, const BpnOptions *options,
                       BpnOption option)
{
    const BpnOptionInfo *info = &bpn_option_table[option];
    double value = bpn_get_option(options, option);

    if (isnan(value))
        bpn_json_string(json, info->key, "auto");
    else if (option == BPN_OPT_INITIAL_WEIGHTS)
        bpn_json_string(json, info->key, "given");
    else if (bpn_option_is_json(option))
        bpn_json_value(json, info->key, given->json[option]);
    else if (info->kind == BPN_KIND_LAYERS)
        add_layers(json, info->key, options);
    else if (info->kind == BPN_KIND_CHOICE)
        bpn_json_string(json, info->key, bpn_option_choice(options, option));
    else if (info->kind == BPN_KIND_BOOLEAN)
        bpn_json_bool(json, info->key, value != 0);
    else if (isinf(value))
        bpn_json_string(json, info->key, "all");
    else
        bpn_json_number(json, info->key, value);
}

static void add_options(BpnJson *json, const BpnTrainingRecord *record)
{
    const BpnOptions *options = &record->result->options;

    bpn_json_begin_object(json, "options");
    for (int o = 0; o < BPN_OPTIONS; o++)
        if (bpn_option_is_set(options, o) && bpn_option_applies(options, o) && o != BPN_OPT_SEARCH)
            add_option(json, record->options, options, o);
    bpn_json_end(json);
}

static void add_trials(BpnJson *json, const BpnTrainingRecord *record)
{
    const BpnTrainResult *result = record->result;

    bpn_json_begin_array(json, "trials");
    for (int t = 0; record->options->json[BPN_OPT_SEARCH] && t < result->trial_count; t++) {
        bpn_json_begin_object(json, NULL);
        bpn_json_begin_object(json, "options");
        for (int o = 0; o < BPN_OPTIONS; o++)
            if (record->options->searched[o])
                add_option(json, record->options, &record->options->candidates[t], o);
        bpn_json_end(json);
        bpn_json_number(json, "validation_loss",
                        result->validation ? result->trials[t].validation_loss : NAN);
        bpn_json_number(json, "epochs", result->trials[t].epochs);
        bpn_json_string(json, "stop_reason", stop_reasons[result->trials[t].stop_reason]);
        bpn_json_bool(json, "kept", t == result->winner);
        bpn_json_end(json);
    }
    bpn_json_end(json);
}

static void add_recipes(BpnJson *json, const BpnTrainingRecord *record)
{
    static const BpnOption varied[] = {BPN_OPT_LEARNING_RATE, BPN_OPT_WEIGHT_DECAY,
                                       BPN_OPT_DROPOUT};

    bpn_json_begin_array(json, "recipes");
    for (int r = 0; r < record->result->recipe_count; r++) {
        const BpnRecipeTrial *trial = &record->result->recipes[r];

        bpn_json_begin_object(json, NULL);
        bpn_json_number(json, "bins", trial->recipe.bins);
        bpn_json_bool(json, "statistics", trial->recipe.statistics);
        bpn_json_number(json, "gate_rate", trial->recipe.gate_rate);
        bpn_json_number(json, "gate_penalty", trial->recipe.gate_penalty);
        bpn_json_number(json, "column_dropout", trial->recipe.column_dropout);
        for (size_t v = 0; v < lengthof(varied); v++)
            add_option(json, record->options, &trial->options, varied[v]);
        bpn_json_number(json, "validation_loss", trial->validation_loss);
        bpn_json_number(json, "kept", trial->kept);
        bpn_json_end(json);
    }
    bpn_json_end(json);
}

static void add_timings(BpnJson *json, const BpnTrainingRecord *record)
{
    static const char *const names[BPN_TIMINGS] = {"wait", "fit", "load", "train", "validate"};

    bpn_json_begin_object(json, "timings");
    bpn_json_number(json, "scan", rint(record->scan_seconds * 1e6) / 1e6);
    for (int t = 0; t < BPN_TIMINGS; t++)
        bpn_json_number(json, names[t], rint(record->result->timings[t] * 1e6) / 1e6);
    bpn_json_end(json);
}

static void add_readings(BpnJson *json, const BpnModel *model)
{
    bpn_json_begin_array(json, "paths");
    for (const BpnColumn *column = model->features; column < model->features + model->feature_count;
         column++)
        if (column->in_json && column->used && !bpn_holds_words(column))
            bpn_json_string(json, NULL, bpn_feature_title(column));
    bpn_json_end(json);
    bpn_json_begin_object(json, "read_as");
    for (int c = 0; c < model->feature_count + model->target_count; c++) {
        const BpnColumn *column = c < model->feature_count
                                      ? &model->features[c]
                                      : &model->targets[c - model->feature_count];

        if (column->bag != BPN_NO_BAG)
            bpn_json_string(json, bpn_feature_title(column), bpn_bag_name(column->bag));
        else if (column->used && !bpn_holds_words(column) &&
                 (column->in_json || column->reading == BPN_READ_PARSED))
            bpn_json_string(json, bpn_feature_title(column), bpn_type_traits[column->type].name);
    }
    bpn_json_end(json);
}

static void add_columns(BpnJson *json, const BpnModel *model, const BpnScan *scan)
{
    bpn_json_begin_array(json, "features");
    for (int f = 0; f < model->feature_count; f++)
        if (bpn_starts_source(model, f))
            bpn_json_string(json, NULL, bpn_from_utf8(model->features[f].name));
    bpn_json_end(json);
    bpn_json_begin_array(json, "targets");
    for (int t = 0; t < scan->target_count; t++)
        bpn_json_string(json, NULL, bpn_scan_targets(scan)[t].name);
    bpn_json_end(json);
    bpn_json_begin_object(json, "left_out");
    for (int f = 0; f < scan->feature_count; f++)
        if (scan->columns[f].left_out && !bpn_holds_words(&model->features[f]))
            bpn_json_string(json, scan->columns[f].name, scan->columns[f].left_out);
    bpn_json_end(json);
}

/* A column's statistics, and a pair's, are a run of slots with the same values. */
static void add_statistics(BpnJson *json, const BpnModel *model)
{
    const BpnEncoder *encoder = &model->predictor.encoder;
    const BpnSlot *last = NULL;

    bpn_json_begin_array(json, "statistics");
    for (const BpnSlot *slot = encoder->slots; slot < encoder->slots + encoder->slot_count;
         slot++) {
        if (slot->key_count == 0 ||
            (last && last->value == slot->value && last->transform == slot->transform &&
             last->partner.value == slot->partner.value))
            continue;
        bpn_json_begin_array(json, NULL);
        bpn_json_string(json, NULL, bpn_feature_title(bpn_feature_at(model, slot->value)));
        if (slot->transform == BPN_PAIRED)
            bpn_json_string(json, NULL,
                            bpn_feature_title(bpn_feature_at(model, slot->partner.value)));
        bpn_json_end(json);
        last = slot;
    }
    bpn_json_end(json);
}

static void add_classes(BpnJson *json, const BpnModel *model)
{
    if (!bpn_has_classes(&model->predictor.head)) {
        bpn_json_string(json, "classes", NULL);
        return;
    }
    bpn_json_begin_array(json, "classes");
    for (int c = 0; c < model->targets->label_count; c++)
        bpn_json_string(json, NULL, bpn_from_utf8(model->targets->labels[c]));
    bpn_json_end(json);
}

char *bpn_write_summary(const BpnModel *model, const BpnTrainingRecord *record)
{
    const BpnTrainResult *result = record->result;
    const BpnTrial *winner = &result->trials[result->winner];
    BpnJson json = {0};

    bpn_json_begin_object(&json, NULL);
    bpn_json_string(&json, "task", bpn_head_traits[model->predictor.head.kind].task);
    bpn_json_string(&json, "device", bpn_option_choice(&result->options, BPN_OPT_DEVICE));
    bpn_json_number(&json, "rows", (double)record->scan->file.rows);
    bpn_json_number(&json, "skipped_rows", (double)record->scan->skipped_rows);
    bpn_json_number(&json, "epochs", winner->epochs);
    bpn_json_string(&json, "stop_reason", stop_reasons[winner->stop_reason]);
    bpn_json_number(&json, "seconds", rint(record->seconds * 1e3) / 1e3);
    add_classes(&json, model);
    if (model->predictor.head.threshold.set) {
        bpn_json_number(&json, "threshold", model->predictor.head.threshold.probability);
        bpn_json_string(&json, "positive_class",
                        bpn_from_utf8(model->targets->labels[model->positive_class]));
    }
    bpn_add_metrics(&json, "validation", result->validation, model);
    bpn_add_metrics(&json, "baseline", result->baseline, model);

    add_columns(&json, model, record->scan);
    add_readings(&json, model);
    bpn_json_string(&json, "query", record->query);
    add_options(&json, record);
    add_timings(&json, record);
    add_trials(&json, record);
    add_recipes(&json, record);
    add_statistics(&json, model);
    bpn_json_string(&json, "path", result->path);
    bpn_json_bool(&json, "streamed", result->streamed);
    if (record->options->json[BPN_OPT_TIME_COLUMN])
        bpn_json_number(&json, "final_epochs", result->final_epochs);
    bpn_json_number(&json, "steps", (double)result->steps);
    bpn_json_number(&json, "inputs", model->predictor.encoder.input_count);
    if (model->predictor.encoder.bags.count > 0)
        bpn_json_number(&json, "tokens", model->predictor.encoder.bags.token_count);
    bpn_json_number(&json, "device_bytes", (double)result->device_bytes);
    bpn_add_profile(&json, result->profile, &model->predictor);
    return bpn_string_to_utf8(bpn_json_text(bpn_json_root(bpn_json_finish(&json))));
}
