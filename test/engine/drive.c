#include "drive.h"

#include <stdlib.h>
#include <string.h>

#include "suite.h"

#define VALIDATION_CALL_ROWS 8500

typedef struct Drive {
    const BpnEngine *engine;
    const Problem *problem;
    Manner manner;
    BpnPlan plan;
    BpnError error;
    BpnSession *session;
    void *reals; /* what is passed in and out; overwritten after each call, as engine.h allows */
} Drive;

static size_t real_size(const Drive *drive)
{
    return drive->plan.precision == BPN_FP64 ? sizeof(double) : sizeof(float);
}

static void to_reals(Drive *drive, int64_t at, const double *values, int64_t count)
{
    for (int64_t i = 0; i < count; i++) {
        if (drive->plan.precision == BPN_FP64)
            ((double *)drive->reals)[at + i] = values[i];
        else
            ((float *)drive->reals)[at + i] = (float)values[i];
    }
}

static void from_reals(const Drive *drive, double *values, int64_t count)
{
    for (int64_t i = 0; i < count; i++)
        values[i] = drive->plan.precision == BPN_FP64 ? ((double *)drive->reals)[i]
                                                      : ((float *)drive->reals)[i];
}

static void spoil_reals(Drive *drive, int64_t count)
{
    memset(drive->reals, 0xff, (size_t)count * real_size(drive));
}

/* How much of `left` the next call takes: all of it, or some multiple of `granule`. */
static int64_t next_slice(const Drive *drive, int64_t left, int64_t granule)
{
    if (!drive->manner.slicer)
        return left;

    int64_t slice = granule * (1 + random_below(drive->manner.slicer, left / granule / 2 + 1));

    return slice < left ? slice : left;
}

/* Stores row r at first_row + (r + shift) % row_count. */
static bool write_rows(Drive *drive, int64_t shift)
{
    const Problem *problem = drive->problem;
    int64_t rows = problem->row_count;
    int64_t width = drive->plan.row.width;

    for (int64_t done = 0, count; done < rows; done += count) {
        count = next_slice(drive, rows - done, 1);
        for (int64_t i = 0; i < count; i++)
            to_reals(drive, i * width,
                     problem->rows + (done + i + rows - shift) % rows * problem->plan.row.width,
                     width);
        if (!drive->engine->write_rows(drive->session, drive->manner.first_row + done, count,
                                       drive->reals))
            return false;
        spoil_reals(drive, count * width);
    }
    return true;
}

static bool write_bags(Drive *drive, int64_t shift)
{
    const BpnTokenRows *bags = &drive->problem->bags;
    int64_t rows = drive->problem->row_count;

    for (int64_t done = 0, count; bags->counts && done < rows; done += count) {
        int64_t from = (done + rows - shift) % rows;

        count = next_slice(drive, rows - (from > done ? from : done), 1);
        if (!drive->engine->write_bags(drive->session, done, count,
                                       (BpnTokenRows){bags->stride, bags->counts + from,
                                                      bags->tokens + from * bags->stride}))
            return false;
    }
    return true;
}

static bool write_lists(Drive *drive, int64_t shift)
{
    int64_t rows = drive->problem->row_count;
    uint32_t *list = allocate(rows, sizeof *list);
    bool ok = true;

    for (int m = 0; ok && m < drive->plan.member_count; m++) {
        for (int64_t i = 0; i < rows; i++)
            list[i] = (uint32_t)(drive->manner.first_row +
                                 (drive->problem->lists[m * rows + i] + shift) % rows);
        ok = drive->engine->write_list(drive->session, m, list, rows);
    }
    free(list);
    return ok;
}

static bool start(Drive *drive)
{
    const Problem *problem = drive->problem;
    int64_t count = problem->parameter_count;

    drive->plan.row_capacity += drive->manner.first_row;
    drive->reals = allocate(count + problem->row_count * drive->plan.row.width, real_size(drive));
    drive->session = drive->engine->open(&drive->plan, &drive->error);
    for (int m = 0; drive->session && m < drive->plan.member_count; m++) {
        to_reals(drive, 0, problem->weights + m * count, count);
        if (!drive->engine->write_weights(drive->session, m, drive->reals))
            return false;
        spoil_reals(drive, count);
    }
    return drive->session != NULL;
}

static bool finish(Drive *drive, bool ok)
{
    if (!ok)
        note("the engine failed: %s", drive->error.message);
    if (drive->session)
        drive->engine->close(drive->session);
    free(drive->reals);
    return ok;
}

static bool queue_pass(Drive *drive, int pass)
{
    const BpnEngine *engine = drive->engine;
    int64_t rows = drive->problem->row_count;
    int64_t batch_size = drive->plan.batch_size;
    BpnSteps steps = whole_pass(drive->problem, pass);

    if (pass > 0)
        steps.active &= ~drive->manner.stopped;
    if ((pass == 0 || drive->manner.streamed) &&
        (!write_rows(drive, pass % rows) || !write_bags(drive, pass % rows) ||
         !write_lists(drive, pass % rows)))
        return false;
    for (; steps.first_position < steps.pass_rows; steps.first_position += steps.rows) {
        steps.rows = next_slice(drive, steps.pass_rows - steps.first_position, batch_size);
        if (!engine->train(drive->session, &steps) ||
            (drive->manner.slicer && !engine->pace(drive->session)))
            return false;
        steps.first_step += steps.rows / batch_size;
    }
    for (int64_t entry = steps.pass_rows, count; entry < rows; entry += count) {
        count = drive->manner.slice_validation
                    ? next_slice(drive, rows - entry, 1)
                    : (rows - entry < VALIDATION_CALL_ROWS ? rows - entry : VALIDATION_CALL_ROWS);
        if (!engine->validate(drive->session, entry, count, steps.active))
            return false;
    }
    return engine->checkpoint(drive->session, pass % 2);
}

/* Judges each pass only after the next is queued. */
static bool run_passes(Drive *drive, Outcome *outcome)
{
    const BpnEngine *engine = drive->engine;
    int passes = drive->problem->recipe.passes - drive->manner.omit_last_pass;
    int kept = passes - 1 - drive->manner.keep_last_but_one;
    int64_t count = drive->problem->parameter_count;
    int64_t columns = drive->problem->column_count;

    for (int pass = -1; pass < passes; pass++) {
        if (pass + 1 < passes && !queue_pass(drive, pass + 1))
            return false;
        if (pass >= 0 && !engine->read_losses(drive->session, pass % 2, outcome->losses[pass]))
            return false;
        for (int m = 0; pass >= 0 && pass <= kept && m < drive->plan.member_count; m++)
            if (!engine->keep(drive->session, pass % 2, m))
                return false;
    }
    for (int m = 0; m < drive->plan.member_count; m++) {
        if (!engine->read_weights(drive->session, m, drive->reals) ||
            (columns > 0 && !engine->read_gates(drive->session, m, outcome->gates + m * columns)))
            return false;
        from_reals(drive, outcome->weights + m * count, count);
    }
    outcome->path = engine->path(drive->session);
    return true;
}

Outcome *engine_train(const BpnEngine *engine, const Problem *problem, Manner manner)
{
    Drive drive = {.engine = engine, .problem = problem, .manner = manner, .plan = problem->plan};
    Outcome *outcome = new_outcome(problem);

    if (finish(&drive, start(&drive) && run_passes(&drive, outcome)))
        return outcome;
    free_outcome(outcome);
    return NULL;
}
