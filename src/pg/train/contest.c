/*
 * The query runs once for both versions, so even a random sample of rows is a fair test. The active
 * version is locked first, so that the one which is replaced is the one which lost.
 */
#include "pg/train/contest.h"

#include "pg/inspect/evaluate.h"
#include "pg/inspect/unseen.h"
#include "pg/metrics_json.h"
#include "pg/scan/run_scan.h"

static bool same_question(const BpnModel *a, const BpnModel *b)
{
    if (a->target_count != b->target_count)
        return false;
    for (int t = 0; t < a->target_count; t++)
        if (strcmp(a->targets[t].name, b->targets[t].name) != 0 ||
            a->targets[t].categorical != b->targets[t].categorical ||
            a->targets[t].length != b->targets[t].length)
            return false;
    return true;
}

void bpn_check_contest(const BpnContest *contest, const BpnDestination *destination,
                       const BpnModel *model)
{
    const BpnLoadedModel *active = bpn_open_active_version(destination, false);

    if (active && !same_question(&active->model, model))
        return;
    bpn_plan_evaluation(contest->query, model, NULL);
    if (active)
        bpn_plan_evaluation(contest->query, &active->model, NULL);
}

static BpnMetrics *measure(const char *name, const BpnModel *model, BpnScan *scan)
{
    BpnEvaluator evaluator = bpn_evaluator_of(name, model, scan);
    BpnMetrics *metrics = palloc(sizeof(BpnMetrics));

    *metrics = bpn_ask_evaluator(&evaluator, BPN_WANT_METRICS).metrics;
    bpn_end_evaluator(&evaluator);
    return metrics;
}

static bool has_lower_loss(const BpnMetrics *added, const BpnMetrics *active, bool same_power)
{
    added = bpn_weighted_or_plain(added);
    active = bpn_weighted_or_plain(active);
    /* If only one has probabilities, their losses are of different kinds. */
    if (isnan(added->log_loss) != isnan(active->log_loss))
        return added->accuracy > active->accuracy;
    /* So are deviances of different powers. */
    if (!same_power)
        return added->mean.mse < active->mean.mse;
    return bpn_metrics_loss(added) < bpn_metrics_loss(active);
}

Jsonb *bpn_hold_contest(const BpnContest *contest, BpnDestination *destination,
                        const BpnModel *model)
{
    const BpnLoadedModel *loaded = bpn_open_active_version(destination, true);
    const BpnModel *active = loaded ? &loaded->model : NULL;
    BpnMetrics *added_metrics = NULL;
    BpnMetrics *active_metrics = NULL;
    BpnJson json = {0};

    if (!active || same_question(active, model)) {
        BpnScan *scan = bpn_plan_evaluation(contest->query, model, contest->weight_column);

        if (active) {
            BpnScan *other = bpn_plan_evaluation(contest->query, active, contest->weight_column);

            bpn_run_two_scans(scan, other);
            active_metrics = measure(destination->name.written, active, other);
        } else {
            bpn_run_scan(scan);
        }
        bpn_advise_on_skipped_rows(scan);
        bpn_advise_on_unseen(scan, model);
        added_metrics = measure(destination->name.written, model, scan);
    }
    destination->activate =
        !active || (active_metrics &&
                    has_lower_loss(added_metrics, active_metrics,
                                   model->predictor.head.power == active->predictor.head.power));

    bpn_json_begin_object(&json, NULL);
    bpn_json_bool(&json, "activated", destination->activate);
    bpn_json_begin_object(&json, "comparison");
    bpn_add_metrics(&json, "new", added_metrics, model);
    bpn_add_metrics(&json, "active", active_metrics, active);
    bpn_json_end(&json);
    return bpn_json_finish(&json);
}
