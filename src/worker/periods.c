/*
 * A model of rows in time is trained twice. The rehearsal has the earlier rows as its whole table,
 * from which it fits its own encoder and statistics, and the latest rows as validation_query would
 * give them. It yields the metrics, and chooses the recipes and how long to train. The second
 * training repeats those choices on all the rows, since the latest say the most about what is next.
 *
 * If the latest rows follow other rules, every epoch makes them worse, and the best one leaves a
 * network that has learned nothing. So a very early best is not taken on trust: each member of an
 * ensemble then holds out random rows of its own, as it does without a time. A single network,
 * which is to learn from every row, trains as if its best had come a little later.
 */
#include "worker/periods.h"

#include "model/random.h"
#include "worker/defaults.h"
#include "worker/spread.h"
#include "worker/train.h"

#define PIECES 64
#define VERY_EARLY 0.1     /* of the epochs */
#define REHEARSAL_TIME 0.6 /* of max_seconds */

/* Of the groups with rows on both sides, one in so many is judged and not learned from. */
#define JUDGED_GROUPS 4

enum {
    NEITHER,
    EARLIER,
    LATER,
    BOTH
};

bool bpn_find_periods(const BpnRows *rows, int count, double share, double *starts, bool *found)
{
    BpnRows times;
    BpnSurvey survey;

    if (!bpn_open_key(rows, rows->table->time, &times) || !bpn_survey_rows(&times, NULL, &survey))
        return false;

    const BpnValueStats *stats = survey.values;
    int32_t *changes = BPN_JOB_NEW(rows->job, int32_t, stats->sample_count);
    int32_t change_count = 0;

    if (!changes)
        return false;
    for (int32_t i = 1; i < stats->sample_count; i++)
        if (stats->sample[i] > stats->sample[i - 1])
            changes[change_count++] = i;
    *found = change_count >= count;
    /* Each starts at the change of time nearest to its place, but leaves one for each to come. */
    for (int p = 0, c = 0; *found && p < count; p++, c++) {
        double place = (1 - (count - p) * share) * stats->sample_count;

        while (c + count - p < change_count && changes[c + 1] - place < place - changes[c])
            c++;
        starts[p] = stats->sample[changes[c]];
    }
    return true;
}

typedef struct Split {
    BpnRange period;
    uint8_t *side_of_row;
} Split;

static void note_side(void *context, int piece, int64_t row, const double *raw)
{
    const Split *split = context;

    (void)piece;
    split->side_of_row[row] = *raw < split->period.low    ? EARLIER
                              : *raw < split->period.high ? LATER
                                                          : NEITHER;
}

static bool separate_groups(const BpnRows *rows, const BpnOptions *options, uint8_t *side_of_row)
{
    uint8_t *sides = BPN_JOB_NEW(rows->job, uint8_t, BPN_MOST_GROUPS);
    uint16_t *group_of_row;
    int straddling = 0;

    if (!sides || !bpn_find_groups(rows, NULL, options, &group_of_row))
        return false;
    for (int64_t row = 0; row < rows->table->rows; row++)
        sides[group_of_row[row]] |= side_of_row[row];
    for (uint32_t turn = 0; turn < BPN_MOST_GROUPS; turn++) {
        uint8_t *side =
            &sides[bpn_permute(bpn_random((uint64_t)options->seed, 0), BPN_MOST_GROUPS, turn)];

        if (*side == BOTH)
            *side = straddling++ % JUDGED_GROUPS == 0 ? LATER : EARLIER;
    }
    for (int64_t row = 0; row < rows->table->rows; row++)
        side_of_row[row] &= sides[group_of_row[row]];
    return true;
}

bool bpn_split_by_time(const BpnRows *rows, BpnRange period, const BpnOptions *options,
                       BpnRows *earlier, BpnRows *later)
{
    Split split = {period, BPN_JOB_NEW(rows->job, uint8_t, rows->table->rows)};
    BpnRows times;

    if (!split.side_of_row || !bpn_open_key(rows, rows->table->time, &times) ||
        !bpn_visit_rows(&times, PIECES, note_side, &split) ||
        (rows->table->group.cell != BPN_CELL_NONE &&
         !separate_groups(rows, options, split.side_of_row)) ||
        !bpn_open_part(rows, (BpnSelection){split.side_of_row, EARLIER, true}, earlier) ||
        !bpn_open_part(rows, (BpnSelection){split.side_of_row, LATER, true}, later))
        return false;
    return earlier->table->rows > 0 ||
           BPN_FAIL(&rows->job->error, BPN_ERR_OPTION,
                    "Choose a column with more values, or leave one of the two out.",
                    "option \"group_column\" has too few groups to go with \"time_column\"");
}

/* The mean of the epochs in which each member did best. */
static double best_epoch(const BpnTraining *training)
{
    const BpnHistory *history = &training->result.history;
    const BpnEpoch *best[BPN_MAX_MEMBERS] = {0};
    double sum = 0;

    for (const BpnEpoch *epoch = history->epochs; epoch < history->epochs + history->count;
         epoch++) {
        const BpnEpoch **own = &best[epoch->member - 1];

        if (!*own || epoch->validation_loss < (*own)->validation_loss)
            *own = epoch;
    }
    for (int m = 0; m < training->ensemble; m++)
        sum += best[m] ? best[m]->epoch : 0;
    return sum / training->ensemble;
}

/* A cosine that runs to its end needs more epochs for its rates to add up to those of a start. */
static int32_t final_epochs(const BpnTraining *rehearsal)
{
    const BpnOptions *options = &rehearsal->result.options;
    double planned = (double)options->epochs;
    double epochs = fmax(best_epoch(rehearsal), VERY_EARLY * planned);

    if (options->schedule == BPN_COSINE && epochs > 0)
        epochs += planned * bpn_sin(M_PI * epochs / planned) / M_PI;
    return (int32_t)fmin(rint(epochs), planned);
}

static bool rehearse(BpnTraining *rehearsal, const BpnRows *rows, double share)
{
    const BpnOptions *asked = rehearsal->request.candidates;
    BpnRange latest = {0, INFINITY};
    double now = bpn_now();
    bool found;

    if (!bpn_find_periods(rows, 1, share, &latest.low, &found))
        return false;
    if (!found)
        return BPN_FAIL(
            &rows->job->error, BPN_ERR_OPTION,
            "Select rows of a longer period, or leave the option out.",
            "option \"time_column\" finds no later rows, since nearly all have one time");
    rehearsal->deadline = now + (rehearsal->deadline - now) * REHEARSAL_TIME;
    rehearsal->rows.validation = &rehearsal->validation_rows;
    return bpn_split_by_time(rows, latest, asked, &rehearsal->rows.table,
                             rehearsal->rows.validation) &&
           (bpn_train_model(rehearsal) ||
            bpn_blame_part(&rehearsal->rows.table, "before the latest by option \"time_column\""));
}

/* The weights are the second training's, and the record of how well it went is the rehearsal's. */
static void join_results(BpnTraining *training, const BpnTraining *rehearsal)
{
    BpnTrainResult final = training->result;
    BpnTrainResult *result = &training->result;

    *result = rehearsal->result;
    result->predictor = final.predictor;
    result->wild_targets = final.wild_targets;
    result->streamed |= final.streamed;
    result->steps += final.steps;
    result->device_bytes = BPN_MAX(result->device_bytes, final.device_bytes);
    result->final_epochs = final.trials->epochs;
    if (final.trials->stop_reason == BPN_STOP_MAX_SECONDS)
        result->trials[result->winner].stop_reason = BPN_STOP_MAX_SECONDS;
    for (int t = 0; t < BPN_TIMINGS; t++)
        result->timings[t] += final.timings[t];
}

bool bpn_train_by_time(BpnTraining *training)
{
    const BpnOptions *asked = training->request.candidates;
    BpnTraining *rehearsal = BPN_JOB_NEW(training->job, BpnTraining, 1);
    double share = bpn_option_is_set(asked, BPN_OPT_VALIDATION)
                       ? asked->validation
                       : bpn_usual_validation(training->rows.table.table->rows);

    if (!rehearsal)
        return false;
    *rehearsal = *training;
    training->result = (BpnTrainResult){0};
    training->rehearsal = rehearsal;

    bool trained = rehearse(rehearsal, &training->rows.table, share);

    if (trained) {
        rehearsal->result.final_epochs = final_epochs(rehearsal);
        rehearsal->result.options.validation = share;
        training->finds_own_length =
            rehearsal->ensemble > 1 &&
            best_epoch(rehearsal) < VERY_EARLY * (double)rehearsal->result.options.epochs;
        training->timed_until = rehearsal->timed_until;
        trained = bpn_train_model(training);
    }
    if (trained)
        join_results(training, rehearsal);
    bpn_join_arenas(&training->kept, &rehearsal->kept);
    return trained;
}
