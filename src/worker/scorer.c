/* Runs a scoring session for evaluation, validation and batches. */
#include "worker/scorer.h"

#define BLOCK_BYTES (4 << 20)

/* Halves the rows of a call until the device has room. */
static bool fit_memory(BpnScorer *scorer, const BpnChosenDevice *device)
{
    BpnScoringPlan *plan = &scorer->plan;
    int64_t needed;

    while ((needed = scorer->scoring->memory_needed(plan)) > device->memory_limit) {
        if (plan->row_capacity == 1)
            return BPN_FAIL(&scorer->job->error, BPN_ERR_LIMIT,
                            "Lower \"hidden\" or \"ensemble\", or raise the limit.",
                            "the network and one row need %lld MB, but %s allows %lld MB",
                            (long long)bpn_divide_up(needed, 1 << 20), device->limit_name,
                            (long long)(device->memory_limit >> 20));
        plan->row_capacity /= 2;
    }
    return true;
}

bool bpn_open_layer_scorer(BpnJob *job, const BpnChosenDevice *device,
                           const BpnPredictor *predictor, int32_t layer, int64_t rows,
                           BpnScorer *scorer)
{
    int64_t row_reals = predictor->encoder.slot_count + bpn_layer_width(predictor, layer);
    int64_t most = BLOCK_BYTES / (row_reals * (int64_t)bpn_real_size(predictor->fp64));
    BpnScoringPlan *plan = &scorer->plan;

    *scorer = (BpnScorer){.job = job, .scoring = device->engine->scoring};
    *plan = (BpnScoringPlan){.predictor = *predictor,
                             .layer = layer,
                             .gpu = job->hello.settings.gpu,
                             .simd = bpn_widest_simd(),
                             .threads = job->threads,
                             .pool = job->pool};
    if (layer != BPN_MEAN_OUTPUT)
        plan->predictor.member_count = 1;
    /* A cancel is looked for between calls. */
    most = BPN_MIN(most, scorer->scoring->most_rows(plan));
    if (!bpn_open_filler(job, &plan->predictor.encoder.bags, bpn_clamp(most, 1, rows),
                         &scorer->arena, &scorer->filler))
        return false;
    plan->row_capacity = scorer->filler.capacity;
    plan->bags = predictor->encoder.bags.count > 0 ? &scorer->filler.rows : NULL;
    return fit_memory(scorer, device) && bpn_switch_predictor(scorer, predictor);
}

bool bpn_open_scorer(BpnJob *job, const BpnChosenDevice *device, const BpnPredictor *predictor,
                     int64_t rows, BpnScorer *scorer)
{
    int32_t outputs = bpn_output_count(predictor);

    if (!bpn_open_layer_scorer(job, device, predictor, BPN_MEAN_OUTPUT, rows, scorer))
        return false;
    scorer->network_outputs =
        bpn_job_allocate(job, scorer->plan.row_capacity * outputs, bpn_real_size(predictor->fp64));
    scorer->outputs = BPN_JOB_NEW(job, double, outputs);
    return scorer->network_outputs && scorer->outputs;
}

static void close_session(BpnScorer *scorer)
{
    if (scorer->session)
        scorer->scoring->close(scorer->session);
    scorer->session = NULL;
}

void bpn_close_scorer(BpnScorer *scorer)
{
    close_session(scorer);
    bpn_arena_free(&scorer->arena);
}

bool bpn_switch_predictor(BpnScorer *scorer, const BpnPredictor *predictor)
{
    close_session(scorer);
    scorer->predictor = predictor;
    scorer->plan.predictor.parameters = predictor->parameters;
    scorer->session = scorer->scoring->open(&scorer->plan, &scorer->job->error);
    return scorer->session != NULL;
}

bool bpn_predict_rows(BpnScorer *scorer, BpnPreparedRows rows, void *results)
{
    return bpn_fill_bags(&scorer->filler, rows.texts, rows.count) &&
           scorer->scoring->score(scorer->session, rows.rows, rows.count, results) &&
           bpn_poll_job(scorer->job);
}

bool bpn_score_rows(BpnScorer *scorer, BpnPreparedRows rows, BpnScoreReceiver *receiver,
                    void *context)
{
    const BpnPredictor *predictor = scorer->predictor;
    int32_t outputs = bpn_output_count(predictor);
    int32_t targets = bpn_target_values(&predictor->head);
    size_t real_size = bpn_real_size(predictor->fp64);

    if (!bpn_predict_rows(scorer, rows, scorer->network_outputs))
        return false;
    if (!bpn_all_finite(scorer->network_outputs, rows.count * outputs, real_size))
        return bpn_not_finite(&scorer->job->error);
    for (int64_t r = 0; r < rows.count; r++) {
        double exposure = bpn_prepared_exposure(
            predictor, (const char *)rows.rows + r * predictor->encoder.slot_count * real_size);

        bpn_finish_outputs(&predictor->head,
                           (char *)scorer->network_outputs + r * outputs * real_size, exposure,
                           predictor->fp64, scorer->outputs);

        BpnScoredRow row = {rows.targets ? rows.targets + r * targets : NULL,
                            rows.weights ? rows.weights[r] : 1, scorer->outputs,
                            bpn_score_outputs(&predictor->head, scorer->outputs), exposure};

        if (!receiver(context, row))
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
        if (cursor->rows->target_values == 0)
            next.targets = NULL;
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
    bool weighted = rows->table->weighted;

    if (positive_class >= 0 && count * (1 + weighted) > limit / (int64_t)sizeof(double))
        return BPN_FAIL(&rows->job->error, BPN_ERR_LIMIT,
                        "Evaluate fewer rows, or raise the limit.",
                        "ranking %lld rows needs more than bpn.memory_limit", (long long)count);
    *meter = (BpnMeter){&predictor->head, bpn_start_tally(&predictor->head, labels, positive_class,
                                                          count, weighted, arena)};
    return meter->tally || bpn_out_of_memory(&rows->job->error);
}

bool bpn_measure(void *context, BpnScoredRow row)
{
    const BpnMeter *meter = context;

    bpn_count_scores(meter->head, meter->tally, row.targets, row.scores, row.predicted, row.weight);
    return true;
}
