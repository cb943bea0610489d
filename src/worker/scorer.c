/* Runs a session that only predicts, for evaluation, validation and batches. */
#include "worker/scorer.h"

#define BLOCK_BYTES (4 << 20)
#define CPU_BLOCK_WORK 8e9 /* multiply-adds between looks for a cancel */

bool bpn_open_scorer(BpnJob *job, const BpnChosenDevice *device, const BpnPredictor *predictor,
                     int64_t rows, BpnScorer *scorer)
{
    size_t real_size = bpn_real_size(predictor->fp64);
    int32_t outputs = bpn_output_count(predictor);
    int64_t most = BLOCK_BYTES / ((predictor->encoder.slot_count + outputs) * (int64_t)real_size);
    double row_work = bpn_predictor_work(predictor);
    BpnPlan *plan = &scorer->plan;

    if (device->device == BPN_DEVICE_CPU)
        most = BPN_MIN(most, (int64_t)(CPU_BLOCK_WORK / row_work));
    *scorer = (BpnScorer){.job = job, .engine = device->engine};
    *plan = (BpnPlan){.network = predictor->network,
                      .inputs = predictor->encoder.inputs,
                      .row = bpn_preparation_to_predict(predictor).layout,
                      .row_capacity = bpn_clamp(most, 1, rows),
                      .precision = predictor->fp64 ? BPN_FP64 : BPN_FP32,
                      .member_count = predictor->member_count,
                      .gpu = job->hello.settings.gpu,
                      .threads = job->threads};
    while (device->engine->memory_needed(plan) > device->memory_limit) {
        if (plan->row_capacity == 1)
            return bpn_over_memory_limit(job, device, plan);
        plan->row_capacity /= 2;
    }
    scorer->network_outputs = bpn_job_allocate(job, plan->row_capacity * outputs, real_size);
    scorer->outputs = BPN_JOB_NEW(job, double, outputs);
    if (!scorer->network_outputs || !scorer->outputs)
        return false;
    scorer->session = device->engine->open(plan, &job->error);
    return scorer->session && bpn_switch_predictor(scorer, predictor);
}

void bpn_close_scorer(BpnScorer *scorer)
{
    if (scorer->session)
        scorer->engine->close(scorer->session);
    scorer->session = NULL;
}

bool bpn_switch_predictor(BpnScorer *scorer, const BpnPredictor *predictor)
{
    scorer->predictor = predictor;
    for (int m = 0; m < predictor->member_count; m++)
        if (!scorer->engine->write_weights(scorer->session, m, bpn_member_parameters(predictor, m)))
            return false;
    return true;
}

bool bpn_predict_rows(BpnScorer *scorer, const void *rows, int64_t count, void *network_outputs)
{
    return scorer->engine->write_rows(scorer->session, 0, count, rows) &&
           scorer->engine->predict(scorer->session, 0, count, network_outputs) &&
           bpn_poll_job(scorer->job);
}

bool bpn_score_rows(BpnScorer *scorer, BpnPreparedRows rows, BpnScoreReceiver *receiver,
                    void *context)
{
    const BpnPredictor *predictor = scorer->predictor;
    int32_t outputs = bpn_output_count(predictor);
    int32_t targets = bpn_target_values(&predictor->head);
    size_t real_size = bpn_real_size(predictor->fp64);

    if (!bpn_predict_rows(scorer, rows.rows, rows.count, scorer->network_outputs))
        return false;
    if (!bpn_all_finite(scorer->network_outputs, rows.count * outputs, real_size))
        return bpn_not_finite(&scorer->job->error);
    for (int64_t r = 0; r < rows.count; r++) {
        bpn_finish_outputs(&predictor->head,
                           (char *)scorer->network_outputs + r * outputs * real_size,
                           predictor->fp64, scorer->outputs);

        int32_t predicted = bpn_score_outputs(&predictor->head, scorer->outputs);

        if (!receiver(context, rows.targets + r * targets, scorer->outputs, predicted))
            return false;
    }
    return true;
}

bool bpn_score_cursor(BpnScorer *scorer, BpnCursor *cursor, BpnScoreReceiver *receiver,
                      void *context)
{
    BpnPreparedRows next;

    while (bpn_next_rows(cursor, scorer->plan.row_capacity, &next)) {
        if (next.count == 0)
            return true;
        if (!bpn_score_rows(scorer, next, receiver, context))
            break;
    }
    return false;
}

bool bpn_start_meter(const BpnRows *rows, const BpnPredictor *predictor, int32_t positive_class,
                     int64_t count, BpnArena *arena, BpnMeter *meter)
{
    int32_t labels = rows->table->fields[rows->table->feature_count].label_count;
    int64_t limit = rows->job->hello.settings.memory_limit;

    if (positive_class >= 0 && count > limit / (int64_t)sizeof(double))
        return BPN_FAIL(&rows->job->error, BPN_ERR_LIMIT,
                        "Evaluate fewer rows, or raise the limit.",
                        "ranking %lld rows needs more than bpn.memory_limit", (long long)count);
    *meter = (BpnMeter){&predictor->head,
                        bpn_start_tally(&predictor->head, labels, positive_class, count, arena)};
    return meter->tally || bpn_out_of_memory(&rows->job->error);
}

bool bpn_measure(void *context, const double *targets, const double *outputs, int32_t predicted)
{
    const BpnMeter *meter = context;

    bpn_count_scores(meter->head, meter->tally, targets, outputs, predicted);
    return true;
}
