/*
 * Training alternates between queueing an epoch and judging one.
 *
 * Queueing hands the engine steps in slices, whose length adapts to take 15 to 60 ms: a running
 * kernel cannot be stopped, so a slice is the longest that a cancel waits. The epoch ends with its
 * validation and a checkpoint of the weights.
 *
 * Judging reads that checkpoint's losses, keeps a member's weights if they are its best, and stops
 * members that are done. A GPU would idle meanwhile, so epoch n + 1 is queued before epoch n is
 * judged, and there are two checkpoints. The extra epoch of a member that has stopped is ignored.
 */
#include "worker/loop.h"

#include <string.h>

/* A running kernel cannot be stopped, so work is queued in slices between these lengths. */
#define SHORT_SLICE_SECONDS 0.015
#define LONG_SLICE_SECONDS 0.06
#define FIRST_SLICE_WORK 1e9 /* multiply-adds */
#define VALIDATION_CALL_WORK 4e9
#define MOST_SLICE_STEPS (1 << 20)
#define MOST_HISTORY 65536 /* epochs a member */

/* What a queued epoch's checkpoint will cover. */
typedef struct Epoch {
    int32_t number;
    int64_t rows;
    bool out_of_time;
} Epoch;

typedef struct Loop {
    BpnRun *run;
    const BpnEngine *engine;
    BpnSession *session;
    int32_t epochs;
    double row_work;
    uint64_t active;
    int64_t passes;

    int64_t scheduled_steps;
    int64_t slice_steps;
    int64_t queued_steps;
    double paced_at;
    double started_at;
    double judged_at;
} Loop;

bool bpn_diverged(BpnJob *job, int32_t epoch)
{
    return BPN_FAIL(&job->error, BPN_ERR_DIVERGED,
                    "Lower \"learning_rate\", or scale the data with \"encoding\": \"auto\".",
                    "training diverged in epoch %d: a loss or weight is not finite", epoch);
}

/* The pace is trusted once as much of the time has gone as a warm-up would take. */
static void shorten_schedule(Loop *loop, double now)
{
    const BpnRun *run = loop->run;
    double gone = (now - loop->started_at) / (run->deadline - loop->started_at);

    if (run->anneals_in_time && gone > 0.05)
        loop->scheduled_steps =
            (int64_t)fmin(fmax((double)run->steps / gone, (double)(run->steps + loop->slice_steps)),
                          (double)run->total_steps);
}

static bool count_queued(Loop *loop, int64_t steps)
{
    BpnRun *run = loop->run;

    loop->queued_steps += steps;
    if (loop->queued_steps >= loop->slice_steps) {
        if (!loop->engine->pace(loop->session))
            return false;
        double now = bpn_now();
        double done = (double)run->steps / (double)run->total_steps;

        if (now - loop->paced_at < SHORT_SLICE_SECONDS)
            loop->slice_steps = BPN_MIN(loop->slice_steps * 2, MOST_SLICE_STEPS);
        else if (now - loop->paced_at > LONG_SLICE_SECONDS)
            loop->slice_steps = BPN_MAX(loop->slice_steps / 2, 1);
        loop->paced_at = now;
        loop->queued_steps = 0;
        run->job->progress.seconds_left =
            fmax(fmin((now - loop->started_at) * (1 - done) / done, run->deadline - now), 0) +
            fmin((now - loop->started_at) / done, run->deadline - loop->started_at) *
                run->later_work;
        shorten_schedule(loop, now);
    }
    return bpn_poll_job(run->job);
}

static bool queue_pass(Loop *loop, int64_t rows, Epoch *epoch)
{
    BpnRun *run = loop->run;
    int64_t batch_size = run->plan->batch_size;
    BpnSteps steps = {.pass = loop->passes++,
                      .pass_rows = rows,
                      .shuffle = run->options->shuffle,
                      .active = loop->active};

    for (; steps.first_position < rows && !epoch->out_of_time; steps.first_position += steps.rows) {
        steps.first_step = run->steps;
        steps.total_steps = loop->scheduled_steps;
        steps.rows = BPN_MIN((loop->slice_steps - loop->queued_steps) * batch_size,
                             rows - steps.first_position);
        run->steps += bpn_divide_up(steps.rows, batch_size);
        epoch->rows += steps.rows;
        if (!loop->engine->train(loop->session, &steps) ||
            !count_queued(loop, run->steps - steps.first_step))
            return false;
        epoch->out_of_time = bpn_now() >= run->deadline;
    }
    return true;
}

/* The calls are sized by shape, not by time, so that the sums repeat exactly. */
static bool queue_validation(Loop *loop, BpnStretch stretch)
{
    int64_t most = (int64_t)fmax(VALIDATION_CALL_WORK / loop->row_work, 8192);

    for (int64_t done = 0; done < stretch.count; done += most) {
        int64_t count = BPN_MIN(most, stretch.count - done);

        if (!loop->engine->validate(loop->session, stretch.first + done, count, loop->active) ||
            !count_queued(loop, count / loop->run->plan->batch_size / 3))
            return false;
    }
    return true;
}

static bool queue_epoch(Loop *loop, Epoch *epoch)
{
    BpnRun *run = loop->run;
    const BpnTrainingRows *rows = run->feed->rows;
    uint64_t key = bpn_order_key(run->plan->members[0].seed + 1, epoch->number);
    bool shuffle = run->options->shuffle;
    BpnStretch stretch;

    while (epoch->rows < rows->train_count && !epoch->out_of_time)
        if (!bpn_feed_training(run->feed, epoch->rows, shuffle ? &key : NULL, &stretch) ||
            !queue_pass(loop, stretch.count, epoch))
            return false;
    for (int64_t done = 0; done < rows->validation_count; done += stretch.count)
        if (!bpn_feed_validation(run->feed, done, &stretch) || !queue_validation(loop, stretch))
            return false;
    return loop->engine->checkpoint(loop->session, epoch->number % 2);
}

/* The newest epoch is always the last entry. It replaces one that the stride does not keep. */
static bool record(BpnJob *job, BpnMemberState *state, BpnEpoch epoch)
{
    BpnHistory *history = &state->history;

    if (history->count > 0 &&
        history->epochs[history->count - 1].epoch % state->history_stride != 0)
        history->count--;
    if (history->count == MOST_HISTORY) {
        history->count /= 2;
        state->history_stride *= 2;
        for (int32_t i = 0; i < history->count; i++)
            history->epochs[i] = history->epochs[2 * i + 1];
    } else if (history->count == state->history_capacity) {
        state->history_capacity = BPN_MAX(4 * state->history_capacity, 256);
        BpnEpoch *epochs = BPN_JOB_NEW(job, BpnEpoch, state->history_capacity);

        if (!epochs)
            return false;
        if (history->count > 0)
            memcpy(epochs, history->epochs, history->count * sizeof(BpnEpoch));
        history->epochs = epochs;
    }
    history->epochs[history->count++] = epoch;
    return true;
}

static void stop_member(Loop *loop, int member, BpnStopReason reason)
{
    loop->run->members[member].stopped = true;
    loop->run->members[member].stop_reason = reason;
    loop->active &= ~(UINT64_C(1) << member);
}

static void stop_candidate(Loop *loop, int candidate, BpnStopReason reason)
{
    for (int m = 0; m < loop->run->ensemble; m++)
        stop_member(loop, candidate * loop->run->ensemble + m, reason);
}

static bool judge_member(Loop *loop, int member, const Epoch *epoch, BpnEpoch losses)
{
    BpnRun *run = loop->run;
    BpnMemberState *state = &run->members[member];
    bool validates = run->feed->rows->validation_count > 0;
    double loss = validates ? losses.validation_loss : losses.train_loss;
    int64_t patience = run->options->patience;

    state->epochs = epoch->number;
    if (!isfinite(losses.train_loss) || !isfinite(loss)) {
        stop_candidate(loop, member / run->ensemble, BPN_STOP_DIVERGED);
        return run->has_rivals || bpn_diverged(run->job, epoch->number);
    }
    if (loss < state->best_loss) {
        state->best_loss = loss;
        state->best_epoch = epoch->number;
    }
    bool whole = epoch->rows == run->feed->rows->train_count;

    if (whole && losses.train_loss < run->options->target_loss)
        stop_member(loop, member, BPN_STOP_TARGET_LOSS);
    else if (whole && epoch->number == loop->epochs)
        stop_member(loop, member, BPN_STOP_EPOCHS);
    else if (epoch->out_of_time)
        stop_member(loop, member, BPN_STOP_MAX_SECONDS);
    else if (patience > 0 && epoch->number - state->best_epoch >= patience)
        stop_member(loop, member, BPN_STOP_PATIENCE);

    bool keeps = validates ? state->best_epoch == epoch->number : state->stopped;

    return record(run->job, state, losses) &&
           (!keeps || loop->engine->keep(loop->session, epoch->number % 2, member));
}

BpnTrial bpn_candidate_trial(const BpnRun *run, int candidate)
{
    BpnTrial trial = {0};

    for (int m = 0; m < run->ensemble; m++) {
        const BpnMemberState *state = &run->members[candidate * run->ensemble + m];

        trial.validation_loss += state->best_loss / run->ensemble;
        if (state->epochs >= trial.epochs) {
            trial.epochs = state->epochs;
            trial.stop_reason = state->stop_reason;
        }
    }
    if (trial.stop_reason == BPN_STOP_DIVERGED)
        trial.validation_loss = INFINITY;
    return trial;
}

/* A high rate lags until the schedule lowers it, so the margin narrows only as the end nears. */
static void stop_outrun_candidates(Loop *loop, int32_t epoch)
{
    const BpnRun *run = loop->run;
    int candidates = run->plan->member_count / run->ensemble;
    double done = (double)epoch / loop->epochs;
    double leading = INFINITY;

    if (done < 0.25)
        return;
    for (int c = 0; c < candidates; c++)
        leading = fmin(leading, bpn_candidate_trial(run, c).validation_loss);
    /* An earlier session's loss is a final one, so it counts for less against an unfinished one. */
    leading = fmin(leading, run->rival_loss / (done * done));
    for (int c = 0; c < candidates; c++) {
        bool running = loop->active >> (c * run->ensemble) & UINT64_MAX >> (64 - run->ensemble);

        if (running && bpn_candidate_trial(run, c).validation_loss > leading * (0.25 + 1 / done))
            stop_candidate(loop, c, BPN_STOP_OUTRUN);
    }
}

static bool judge_epoch(Loop *loop, const Epoch *epoch)
{
    BpnRun *run = loop->run;
    BpnProgress *progress = &run->job->progress;
    BpnLossSums sums[BPN_MAX_MEMBERS];
    int64_t validation_rows = run->feed->rows->validation_count;
    double running = __builtin_popcountll(loop->active);

    if (!loop->engine->read_losses(loop->session, epoch->number % 2, sums))
        return false;
    double seconds = bpn_now() - loop->judged_at;

    loop->judged_at += seconds;
    progress->epoch = epoch->number;
    progress->train_loss = progress->validation_loss = 0;
    for (int m = 0; m < run->plan->member_count; m++) {
        BpnEpoch losses = {
            m % run->ensemble + 1, epoch->number, sums[m].train / (double)epoch->rows,
            validation_rows ? sums[m].validation / (double)validation_rows : NAN, seconds};

        if (run->members[m].stopped)
            continue;
        progress->train_loss += losses.train_loss / running;
        progress->validation_loss += losses.validation_loss / running;
        if (!judge_member(loop, m, epoch, losses))
            return false;
    }
    if (run->searching)
        stop_outrun_candidates(loop, epoch->number);
    return true;
}

static double row_work(const BpnPlan *plan)
{
    return (double)bpn_parameter_count(&plan->network) +
           (double)plan->bags.block_tokens / (double)plan->row_capacity * plan->bags.units;
}

bool bpn_run_epochs(BpnRun *run)
{
    const BpnPlan *plan = run->plan;
    Loop loop = {
        .run = run,
        .engine = run->feed->engine,
        .session = run->feed->session,
        .epochs = (int32_t)run->options->epochs,
        .row_work = row_work(plan) * plan->member_count,
        .active = UINT64_MAX >> (64 - plan->member_count),
        .scheduled_steps = run->total_steps,
    };
    Epoch queued[2] = {0};
    int32_t last_queued = 0;

    loop.slice_steps =
        bpn_clamp((int64_t)(FIRST_SLICE_WORK / loop.row_work / (double)plan->batch_size), 1, 1024);
    loop.started_at = loop.paced_at = loop.judged_at = bpn_now();
    for (int m = 0; m < plan->member_count; m++)
        run->members[m] = (BpnMemberState){.best_loss = INFINITY, .history_stride = 1};
    run->job->progress.epoch = 0;
    run->job->progress.epochs = loop.epochs;
    if (!bpn_enter_phase(run->job, BPN_PHASE_TRAINING))
        return false;

    /* An asynchronous engine is kept one epoch ahead of the decisions, so it never idles. */
    for (int64_t number = 1; loop.active; number++) {
        int64_t ahead = BPN_MIN(number + loop.engine->asynchronous, loop.epochs);

        while (last_queued < ahead && !queued[last_queued % 2].out_of_time) {
            last_queued++;
            queued[last_queued % 2] = (Epoch){.number = last_queued};
            if (!queue_epoch(&loop, &queued[last_queued % 2]))
                return false;
        }
        if (!judge_epoch(&loop, &queued[number % 2]))
            return false;
    }
    return true;
}
