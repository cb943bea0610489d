/*
 * Recipes are picked one at a time, and may repeat: each pick is the one that most lowers the loss
 * of the mean so far (Caruana et al., "Ensemble selection from libraries of models").
 *
 * The loss of a mean prediction follows from the mean of the residuals, so only those are kept:
 * each output less its target, or for probabilities just that of the right class. Amounts are
 * averaged as logarithms, so those are kept.
 */
#include "worker/mix.h"

#include <string.h>

/* Of all members together. More rows would hardly change a pick. */
#define MOST_ROWS 65536
#define MOST_BYTES (64 << 20)
/* A sample is drawn a chunk at a time, so small chunks make it a fair one. */
#define CHUNK_ROWS 64

static bool draw_sample(BpnMix *mix, BpnCursor *cursor, int fold)
{
    const BpnTraining *training = mix->training;
    size_t row_bytes = training->base.encoder.slot_count * bpn_real_size(training->base.fp64);
    size_t target_bytes = cursor->rows->target_values * sizeof(double);
    char *rows = bpn_job_allocate(training->job, mix->member_rows, row_bytes);
    double *targets = bpn_job_allocate(training->job, mix->member_rows, target_bytes);
    double *weights = BPN_JOB_NEW(training->job, double, mix->member_rows);
    int32_t bags = training->base.encoder.bags.count;
    BpnTextPlace *texts = BPN_JOB_NEW(training->job, BpnTextPlace, mix->member_rows * bags);
    uint64_t key = 0;
    BpnPreparedRows next;

    if (!rows || !targets || !weights || !texts)
        return false;
    bpn_rewind_cursor(cursor, bpn_member_rows(&training->rows.holdout, fold, true), &key);
    for (int64_t done = 0; done < mix->member_rows; done += next.count) {
        if (!bpn_next_rows(cursor, mix->member_rows - done, &next))
            return false;
        memcpy(rows + done * row_bytes, next.rows, next.count * row_bytes);
        memcpy((char *)targets + done * target_bytes, next.targets, next.count * target_bytes);
        memcpy(weights + done, next.weights, next.count * sizeof(double));
        memcpy(texts + done * bags, next.texts, next.count * bags * sizeof(BpnTextPlace));
    }
    mix->samples[fold] = (BpnPreparedRows){mix->member_rows, rows, targets, weights, texts};
    return true;
}

bool bpn_open_mix(BpnTraining *training, int members, BpnMix *mix)
{
    BpnJob *job = training->job;
    const BpnPredictor *base = &training->base;
    int32_t width = bpn_has_probabilities(&base->head) ? 1 : base->head.outputs;
    int64_t row_bytes =
        (base->encoder.slot_count + (int64_t)width * (training->candidate_count + 2)) *
        (int64_t)sizeof(double);
    int folds = training->rows.holdout.folds;
    BpnCursor cursor;

    *mix = (BpnMix){.training = training,
                    .members = members,
                    .width = width,
                    .network = bpn_candidate_predictor(training, training->candidates)};
    mix->network.member_count = 1;
    mix->member_rows = bpn_clamp(BPN_MIN(MOST_ROWS, MOST_BYTES / row_bytes) / members, 1,
                                 training->rows.validation_count);
    mix->residuals = BPN_JOB_NEW(
        job, float, (int64_t)training->candidate_count *members * mix->member_rows * width);
    if (!mix->residuals ||
        !bpn_open_validation_cursor(&training->rows,
                                    mix->member_rows < training->rows.validation_count ? CHUNK_ROWS
                                                                                       : INT64_MAX,
                                    &job->arena, &cursor))
        return false;
    for (int m = 0; m < members; m++) {
        if (m < folds && !draw_sample(mix, &cursor, m))
            return false;
        mix->samples[m] = mix->samples[m % folds];
    }
    return true;
}

void bpn_close_mix(BpnMix *mix)
{
    bpn_close_scorer(&mix->scorer);
}

static int64_t recipe_values(const BpnMix *mix)
{
    return mix->members * mix->member_rows * mix->width;
}

typedef struct Residuals {
    const BpnHead *head;
    float *next;
} Residuals;

static bool note_residuals(void *context, BpnScoredRow row)
{
    Residuals *residuals = context;
    const BpnHead *head = residuals->head;

    if (bpn_has_probabilities(head)) {
        *residuals->next++ = (float)row.scores[(int32_t)row.targets[0]];
        return true;
    }
    for (int32_t o = 0; o < head->outputs; o++)
        switch (head->kind) {
        case BPN_HEAD_VALUES:
            *residuals->next++ = (float)((row.scores[o] - row.targets[o]) / head->scale[o]);
            break;
        case BPN_HEAD_AMOUNTS:
            *residuals->next++ = (float)log(row.scores[o]);
            break;
        case BPN_HEAD_CLASSES:
            *residuals->next++ = (float)(row.scores[o] - (row.targets[0] == o));
            break;
        }
    return true;
}

bool bpn_add_to_mix(BpnMix *mix, int recipe, int member, void *parameters)
{
    BpnTraining *training = mix->training;
    BpnPreparedRows rest = mix->samples[member];
    Residuals residuals = {&mix->network.head, mix->residuals + recipe * recipe_values(mix) +
                                                   member * mix->member_rows * mix->width};

    mix->network.parameters = parameters;
    if (!(mix->scorer.session ? bpn_switch_predictor(&mix->scorer, &mix->network)
                              : bpn_open_scorer(training->job, &training->device, &mix->network,
                                                mix->member_rows, &mix->scorer)))
        return false;
    while (rest.count > 0) {
        BpnPreparedRows some = rest;

        some.count = BPN_MIN(rest.count, mix->scorer.plan.row_capacity);
        if (!bpn_score_rows(&mix->scorer, some, note_residuals, &residuals))
            return false;
        rest.count -= some.count;
        rest.rows = (const char *)rest.rows +
                    some.count * mix->network.encoder.slot_count * bpn_real_size(mix->network.fp64);
        rest.texts += some.count * mix->network.encoder.bags.count;
        rest.targets += some.count * bpn_target_values(&mix->network.head);
    }
    mix->scored[recipe]++;
    return true;
}

/* One round of picking: what the loss would be with each recipe added to the picks so far. */
typedef struct Round {
    const BpnMix *mix;
    const double *sums; /* of the picks' residuals */
    int picked;
    double losses[BPN_MAX_CANDIDATES];
} Round;

static double loss_of(const BpnMix *mix, double residual, const double *targets, int32_t output)
{
    /* A row without exposure has no deviance. */
    if (mix->network.head.kind == BPN_HEAD_AMOUNTS)
        return isinf(residual) && residual < 0
                   ? 0
                   : bpn_deviance(mix->network.head.power, targets[output], exp(residual)) / 2;
    if (bpn_has_probabilities(&mix->network.head))
        return -log(fmax(residual, 1e-15));
    if (mix->network.network.loss == BPN_HUBER && fabs(residual) > 1)
        return fabs(residual) - 0.5;
    return residual * residual / 2;
}

static void try_recipe(void *context, int recipe, int thread)
{
    Round *round = context;
    const BpnMix *mix = round->mix;
    const float *residuals = mix->residuals + recipe * recipe_values(mix);
    const double *sums = round->sums;
    double loss = 0;
    double weights = 0;

    (void)thread;
    for (int m = 0; m < mix->members; m++)
        for (int64_t r = 0; r < mix->member_rows; r++) {
            double weight = mix->samples[m].weights[r];
            const double *targets =
                mix->samples[m].targets + r * bpn_target_values(&mix->network.head);

            for (int32_t i = 0; i < mix->width; i++)
                loss += weight *
                        loss_of(mix, (*sums++ + *residuals++) / (round->picked + 1), targets, i);
            weights += weight;
        }
    round->losses[recipe] =
        mix->scored[recipe] == mix->members ? loss / fmax(weights, 1e-300) : INFINITY;
}

bool bpn_pick_recipes(BpnMix *mix, double *losses, int count, int *picks)
{
    BpnJob *job = mix->training->job;
    int recipes = mix->training->candidate_count;
    double *sums = BPN_JOB_NEW(job, double, recipe_values(mix));

    for (int p = 0; sums && p < count; p++) {
        Round round = {.mix = mix, .sums = sums, .picked = p};

        bpn_pool_run(job->pool, recipes, try_recipe, &round);
        picks[p] = 0;
        for (int r = 0; r < recipes; r++)
            picks[p] = round.losses[r] < round.losses[picks[p]] ? r : picks[p];
        for (int64_t i = 0; i < recipe_values(mix); i++)
            sums[i] += mix->residuals[picks[p] * recipe_values(mix) + i];
        if (p == 0)
            memcpy(losses, round.losses, recipes * sizeof(double));
        if (!bpn_poll_job(job))
            return false;
    }
    return sums != NULL;
}
