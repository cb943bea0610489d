/* Gives each metric its key. */
#include "pg/metrics_json.h"

char **bpn_output_names(const BpnModel *model)
{
    int count = 0;

    for (int t = 0; t < model->target_count; t++)
        count += model->targets[t].length;

    char **names = palloc(count * sizeof(char *));
    char **next = names;

    for (const BpnColumn *target = model->targets; target < model->targets + model->target_count;
         target++)
        for (int i = 0; i < target->length; i++)
            *next++ = target->type == BPN_TYPE_ARRAY
                          ? psprintf("%s[%d]", bpn_from_utf8(target->name), i + 1)
                          : bpn_from_utf8(target->name);
    return names;
}

static void add_errors(BpnJson *json, const BpnTargetMetrics *metrics, const BpnModel *model)
{
    bpn_json_number(json, "mse", metrics->mse);
    bpn_json_number(json, "rmse", metrics->rmse);
    bpn_json_number(json, "mae", metrics->mae);
    bpn_json_number(json, "r2", metrics->r2);
    if (model->predictor.head.kind == BPN_HEAD_AMOUNTS)
        bpn_json_number(json, "deviance", metrics->deviance);
}

static void add_regression_metrics(BpnJson *json, const BpnMetrics *metrics, const BpnModel *model)
{
    add_errors(json, &metrics->mean, model);
    if (metrics->target_count == 1)
        return;

    char **names = bpn_output_names(model);

    bpn_json_begin_object(json, "per_target");
    for (int t = 0; t < metrics->target_count; t++) {
        bpn_json_begin_object(json, names[t]);
        add_errors(json, &metrics->targets[t], model);
        bpn_json_end(json);
    }
    bpn_json_end(json);
}

static void add_class_metrics(BpnJson *json, const BpnMetrics *metrics, const BpnModel *model)
{
    bpn_json_number(json, "accuracy", metrics->accuracy);
    bpn_json_number(json, "log_loss", metrics->log_loss);
    bpn_json_number(json, "macro_f1", metrics->macro_f1);
    if (model->positive_class < 0)
        return;
    bpn_json_string(json, "positive_class",
                    bpn_from_utf8(model->targets->labels[model->positive_class]));
    bpn_json_number(json, "roc_auc", metrics->roc_auc);
    bpn_json_number(json, "pr_auc", metrics->pr_auc);
    bpn_json_number(json, "precision", metrics->precision);
    bpn_json_number(json, "recall", metrics->recall);
}

void bpn_add_metrics(BpnJson *json, const char *key, const BpnMetrics *metrics,
                     const BpnModel *model)
{
    if (!metrics) {
        bpn_json_string(json, key, NULL);
        return;
    }
    bpn_json_begin_object(json, key);
    bpn_json_number(json, "rows", (double)metrics->rows);
    switch (model->predictor.head.kind) {
    case BPN_HEAD_VALUES:
    case BPN_HEAD_AMOUNTS:
        add_regression_metrics(json, metrics, model);
        break;
    case BPN_HEAD_CLASSES:
        add_class_metrics(json, metrics, model);
        break;
    }
    if (metrics->weighted)
        bpn_add_metrics(json, "weighted", metrics->weighted, model);
    bpn_json_end(json);
}
