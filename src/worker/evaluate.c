/* An evaluation job: metrics, thresholds, the confusion matrix, importances or drift. */
#include <stdlib.h>
#include <string.h>

#include "worker/drift.h"
#include "worker/scorer.h"
#include "worker/serve.h"

/* Importance is an estimate, which more rows than these would hardly move. */
#define MOST_IMPORTANCE_ROWS 100000

typedef struct Evaluation {
    BpnJob *job;
    BpnEvaluateRequest request;
    BpnEvaluateResult result;
    BpnRows rows;
    BpnCursor cursor;
    BpnScorer scorer;
    BpnMeter meter;
    int32_t cell_capacity;
} Evaluation;

static int compare_cells(const void *left, const void *right)
{
    const BpnConfusionCell *a = left;
    const BpnConfusionCell *b = right;

    return a->actual != b->actual ? a->actual - b->actual : a->predicted - b->predicted;
}

static void merge_cells(BpnEvaluateResult *result)
{
    int32_t kept = 0;

    qsort(result->cells, (size_t)result->cell_count, sizeof(BpnConfusionCell), compare_cells);
    for (int32_t c = 0; c < result->cell_count; c++) {
        if (kept > 0 && compare_cells(&result->cells[kept - 1], &result->cells[c]) == 0)
            result->cells[kept - 1].count += result->cells[c].count;
        else
            result->cells[kept++] = result->cells[c];
    }
    result->cell_count = kept;
}

/* Only the pairs that occur are held, since a full matrix of many classes would not fit. */
static bool count_pair(void *context, BpnScoredRow row)
{
    Evaluation *evaluation = context;
    BpnEvaluateResult *result = &evaluation->result;

    if (result->cell_count == evaluation->cell_capacity) {
        merge_cells(result);
        if (result->cell_count > evaluation->cell_capacity / 2) {
            BpnConfusionCell *cells = result->cells;

            evaluation->cell_capacity *= 2;
            if (evaluation->cell_capacity > 1 << 24)
                return BPN_FAIL(&evaluation->job->error, BPN_ERR_LIMIT, "Evaluate fewer rows.",
                                "the confusion matrix has too many cells");
            result->cells =
                BPN_JOB_NEW(evaluation->job, BpnConfusionCell, evaluation->cell_capacity);
            if (!result->cells)
                return false;
            memcpy(result->cells, cells, result->cell_count * sizeof(BpnConfusionCell));
        }
    }
    result->cells[result->cell_count++] =
        (BpnConfusionCell){(int32_t)row.targets[0], row.predicted, 1};
    return true;
}

static bool find_confusion(Evaluation *evaluation)
{
    evaluation->cell_capacity = 1024;
    evaluation->result.cells =
        BPN_JOB_NEW(evaluation->job, BpnConfusionCell, evaluation->cell_capacity);
    if (!evaluation->result.cells ||
        !bpn_score_cursor(&evaluation->scorer, &evaluation->cursor, count_pair, evaluation))
        return false;
    merge_cells(&evaluation->result);
    return true;
}

static bool find_metrics(Evaluation *evaluation)
{
    const BpnEvaluateRequest *request = &evaluation->request;

    if (!bpn_start_meter(&evaluation->rows, &request->predictor, request->positive_class,
                         request->table.rows, &evaluation->job->arena, &evaluation->meter) ||
        !bpn_score_cursor(&evaluation->scorer, &evaluation->cursor, bpn_measure,
                          &evaluation->meter))
        return false;
    evaluation->result.metrics = bpn_finish_tally(evaluation->meter.tally);
    return true;
}

static bool find_thresholds(Evaluation *evaluation)
{
    BpnEvaluateResult *result = &evaluation->result;

    result->cuts = BPN_JOB_NEW(evaluation->job, BpnCut, BPN_MOST_CUTS);
    if (!result->cuts || !find_metrics(evaluation))
        return false;
    result->cut_count = bpn_list_cuts(bpn_tally_ranking(evaluation->meter.tally), result->cuts);
    return true;
}

typedef struct Sample {
    int64_t count;
    size_t row_bytes;
    char *rows;
    double *targets;
    BpnTextPlace *texts;

    /* Some of the rows, with one feature's slots and text taken from other rows. */
    char *block;
    BpnTextPlace *block_texts;
} Sample;

static bool draw_sample(Evaluation *evaluation, Sample *sample)
{
    BpnJob *job = evaluation->job;
    const BpnPredictor *predictor = &evaluation->request.predictor;
    size_t target_bytes = evaluation->rows.target_values * sizeof(double);
    int32_t bags = predictor->encoder.bags.count;
    size_t text_bytes = bags * sizeof(BpnTextPlace);
    uint64_t key = 0;
    BpnPreparedRows next;

    sample->row_bytes = predictor->encoder.slot_count * bpn_real_size(predictor->fp64);
    sample->count = bpn_clamp(job->hello.settings.memory_limit / 2 /
                                  (int64_t)(sample->row_bytes + target_bytes + text_bytes),
                              1, BPN_MIN(evaluation->request.table.rows, MOST_IMPORTANCE_ROWS));
    sample->rows = bpn_job_allocate(job, sample->count, sample->row_bytes);
    sample->targets = bpn_job_allocate(job, sample->count, target_bytes);
    sample->block = bpn_job_allocate(job, evaluation->scorer.plan.row_capacity, sample->row_bytes);
    sample->texts = bpn_job_allocate(job, sample->count, text_bytes);
    sample->block_texts = bpn_job_allocate(job, evaluation->scorer.plan.row_capacity, text_bytes);
    if (!sample->rows || !sample->targets || !sample->block || !sample->texts ||
        !sample->block_texts)
        return false;
    bpn_rewind_cursor(&evaluation->cursor, (BpnSelection){0}, &key);
    for (int64_t done = 0; done < sample->count; done += next.count) {
        if (!bpn_next_rows(&evaluation->cursor, sample->count - done, &next))
            return false;
        memcpy(sample->rows + done * sample->row_bytes, next.rows, next.count * sample->row_bytes);
        memcpy((char *)sample->targets + done * target_bytes, next.targets,
               next.count * target_bytes);
        memcpy(sample->texts + done * bags, next.texts, next.count * text_bytes);
    }
    return true;
}

/* A pair's statistics lie among its first column's slots, but tell of the second as well. */
static void copy_partnered_slots(const BpnPredictor *predictor, int32_t first, int32_t count,
                                 const void *from, void *to)
{
    const BpnSlot *slots = predictor->encoder.slots;

    for (int32_t s = 0; s < predictor->encoder.slot_count; s++)
        if (slots[s].transform == BPN_PAIRED && slots[s].partner.value >= slots[first].value &&
            slots[s].partner.value <= slots[first + count - 1].value)
            bpn_set_real(to, predictor->fp64, s, bpn_get_real(from, predictor->fp64, s));
}

/* The sample's loss, with `count` slots from `first` on shuffled among its rows. */
static bool loss_with_shuffled(Evaluation *evaluation, const Sample *sample, int32_t first,
                               int32_t count, double *loss)
{
    const BpnPredictor *predictor = &evaluation->request.predictor;
    size_t real_size = bpn_real_size(predictor->fp64);
    int64_t most = evaluation->scorer.plan.row_capacity;
    const BpnBags *bags = &predictor->encoder.bags;
    int32_t bag = count > 0 ? bpn_find_bag(bags, predictor->encoder.slots[first].value) : -1;
    BpnArena arena = {0};
    BpnMeter meter;
    bool scored = bpn_start_meter(&evaluation->rows, predictor, -1, 0, &arena, &meter);

    for (int64_t done = 0; scored && done < sample->count; done += most) {
        BpnPreparedRows block = {BPN_MIN(most, sample->count - done), sample->block,
                                 sample->targets + done * evaluation->rows.target_values, NULL,
                                 sample->block_texts};

        memcpy(sample->block, sample->rows + done * sample->row_bytes,
               block.count * sample->row_bytes);
        memcpy(sample->block_texts, sample->texts + done * bags->count,
               block.count * bags->count * sizeof(BpnTextPlace));
        for (int64_t r = 0; r < block.count; r++) {
            uint32_t donor = bpn_permute(bpn_random(0, (uint64_t)first), (uint32_t)sample->count,
                                         (uint32_t)(done + r));

            memcpy(sample->block + r * sample->row_bytes + first * real_size,
                   sample->rows + donor * sample->row_bytes + first * real_size, count * real_size);
            if (count > 0)
                copy_partnered_slots(predictor, first, count,
                                     sample->rows + donor * sample->row_bytes,
                                     sample->block + r * sample->row_bytes);
            if (bag >= 0)
                sample->block_texts[r * bags->count + bag] =
                    sample->texts[(int64_t)donor * bags->count + bag];
        }
        scored = bpn_score_rows(&evaluation->scorer, block, bpn_measure, &meter);
    }
    if (scored) {
        BpnMetrics metrics = bpn_finish_tally(meter.tally);

        *loss = bpn_metrics_loss(&metrics);
    }
    bpn_arena_free(&arena);
    return scored;
}

static bool find_importances(Evaluation *evaluation)
{
    const BpnTable *table = &evaluation->request.table;
    const BpnEncoder *encoder = &evaluation->request.predictor.encoder;
    double *importances = BPN_JOB_NEW(evaluation->job, double, table->feature_count);
    int32_t end_value = 0;
    int32_t joined_end = 0;
    int32_t slot = 0;
    double plain_loss;
    Sample sample;

    if (!importances || !draw_sample(evaluation, &sample) ||
        !loss_with_shuffled(evaluation, &sample, 0, 0, &plain_loss))
        return false;
    for (int32_t f = 0; f < table->feature_count; f++) {
        int32_t first = slot;
        double loss = plain_loss;

        end_value += table->fields[f].length;
        /* It takes the next field's slots too, which leaves that one none. */
        if (f + 1 < table->feature_count && table->fields[f + 1].joins_previous)
            joined_end = end_value + table->fields[f + 1].length;
        while (slot < encoder->slot_count &&
               encoder->slots[slot].value < BPN_MAX(end_value, joined_end))
            slot++;
        if (slot > first && !loss_with_shuffled(evaluation, &sample, first, slot - first, &loss))
            return false;
        importances[f] = loss - plain_loss;
    }
    evaluation->result.importance_count = table->feature_count;
    evaluation->result.importances = importances;
    return true;
}

static bool evaluate(Evaluation *evaluation)
{
    BpnJob *job = evaluation->job;
    const BpnEvaluateRequest *request = &evaluation->request;
    const BpnPredictor *predictor = &request->predictor;
    bool importance = request->wanted == BPN_WANT_IMPORTANCE;
    double work = (double)bpn_parameter_count(&predictor->network) * predictor->member_count *
                  (double)request->table.rows * (importance ? request->table.feature_count : 1);
    /* A sample is drawn a chunk at a time, so small chunks make it a fair one. */
    int64_t chunk_rows = importance ? 16 : INT64_MAX;
    BpnChosenDevice device;

    job->progress.rows = request->table.rows;
    if (!bpn_wait_for_permit(job) || !bpn_choose_device(job, work, work, &device) ||
        !bpn_enter_phase(job, BPN_PHASE_EVALUATING) ||
        !bpn_open_rows(job, &request->table, 0, &evaluation->rows) ||
        !bpn_open_cursor(&evaluation->rows, bpn_preparation_to_predict(predictor), chunk_rows,
                         &job->arena, &evaluation->cursor) ||
        !bpn_open_scorer(job, &device, predictor, request->table.rows, &evaluation->scorer))
        return false;
    evaluation->result.device = device.device;
    switch (request->wanted) {
    case BPN_WANT_METRICS:
        return find_metrics(evaluation);
    case BPN_WANT_CONFUSION:
        return find_confusion(evaluation);
    case BPN_WANT_IMPORTANCE:
        return find_importances(evaluation);
    case BPN_WANT_THRESHOLDS:
        return find_thresholds(evaluation);
    case BPN_WANT_DRIFT:
        return bpn_find_drift(&evaluation->scorer, &evaluation->cursor, &request->profile,
                              &evaluation->result);
    }
    __builtin_unreachable();
}

bool bpn_serve_evaluation(BpnJob *job)
{
    Evaluation evaluation = {.job = job};
    bool done = bpn_receive_from_backend(job, BPN_MSG_REQUEST, bpn_code_evaluate_request,
                                         &evaluation.request) &&
                evaluate(&evaluation);

    bpn_close_scorer(&evaluation.scorer);
    return done && bpn_finish_job(job, bpn_code_evaluate_result, &evaluation.result);
}
