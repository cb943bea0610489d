/* The network is trained and run as any other model is, on whichever device the job has. */
#include "worker/forecast/forecaster.h"

#include "worker/forecast/inputs.h"
#include "worker/scorer.h"
#include "worker/train.h"

#define BLEND_CASES 40000
#define LEAST_ORIGINS 48 /* for a network */
#define HIDDEN_LAYERS 2
#define BATCH_ROWS 256

/* Each answer is in several cases, and often in several series, so it is soon learned by heart. */
#define PASSES 3
#define LEAST_UPDATES 400
#define WEIGHT_DECAY 1

typedef struct Effort {
    int64_t cases;
    int32_t units;
    int32_t networks;
} Effort;

static const Effort efforts[] = {
    [BPN_EFFORT_FAST] = {120000, 64, 3}, [BPN_EFFORT_THOROUGH] = {1000000, 128, 8}};

bool bpn_settle_forecast_effort(BpnJob *job, BpnOptions *options)
{
    BpnChosenDevice device;

    /* A device that was asked for and is not there is an error even if no network is needed. */
    if (!bpn_choose_device(job, INFINITY, INFINITY, &device))
        return false;
    bpn_option_default(options, BPN_OPT_EFFORT,
                       device.device == BPN_DEVICE_CUDA ? BPN_EFFORT_THOROUGH : BPN_EFFORT_FAST);
    return true;
}

static void note_plain_forecasts(void *context, int64_t index, const BpnWindow *window,
                                 int32_t step)
{
    BpnOutcome *outcome = (BpnOutcome *)context + index;

    outcome->kind = window->kind;
    outcome->scale = window->scale;
    bpn_plain_forecasts(window, step, outcome->forecasts);
}

static bool choose_plain_blend(const BpnPanel *panel, BpnPeriod period, BpnBlend *blend)
{
    BpnCases cases;

    if (!bpn_sample_cases(panel, period, BLEND_CASES, &cases))
        return false;

    BpnOutcome *outcomes = BPN_JOB_NEW(panel->job, BpnOutcome, cases.count);

    if (!outcomes || !bpn_visit_cases(&cases, note_plain_forecasts, outcomes))
        return false;
    for (int64_t c = 0; c < cases.count; c++)
        outcomes[c].answer = bpn_case_answer(panel, cases.each[c]);
    return bpn_choose_blend(&cases, outcomes, BPN_PLAIN_FORECASTS, blend);
}

static void note_learned(void *context, int64_t index, const BpnWindow *window, int32_t step)
{
    (void)step;
    ((bool *)context)[index] = window->kind < BPN_LEARNED_KINDS;
}

static bool keep_learned_cases(BpnCases *cases)
{
    bool *learned = BPN_JOB_NEW(cases->panel->job, bool, cases->count);
    int64_t kept = 0;

    if (!learned || !bpn_visit_cases(cases, note_learned, learned))
        return false;
    for (int64_t c = 0; c < cases->count; c++)
        if (learned[c])
            cases->each[kept++] = cases->each[c];
    cases->origins = cases->origins * kept / BPN_MAX(cases->count, 1);
    cases->count = kept;
    return true;
}

/* No rows are held out at random: neighbouring cases share their answers, so they would flatter. */
static BpnOptions network_options(const BpnCases *cases)
{
    BpnOptions options = cases->panel->request->options;
    const Effort *effort = &efforts[options.effort];
    double steps_per_epoch = ceil((double)cases->count / BATCH_ROWS);

    bpn_set_option(&options, BPN_OPT_EFFORT, BPN_EFFORT_FAST);
    bpn_set_option(&options, BPN_OPT_HIDDEN, HIDDEN_LAYERS);
    for (int l = 0; l < HIDDEN_LAYERS; l++)
        options.layers[l] = (BpnHiddenLayer){effort->units, 0, BPN_SAME_ACTIVATION};
    bpn_set_option(&options, BPN_OPT_ENSEMBLE, effort->networks);
    bpn_set_option(&options, BPN_OPT_OUTPUT_ACTIVATION, BPN_LINEAR);
    bpn_set_option(&options, BPN_OPT_LOSS, BPN_HUBER);
    bpn_set_option(&options, BPN_OPT_VALIDATION, 0);
    bpn_set_option(&options, BPN_OPT_WEIGHT_DECAY, WEIGHT_DECAY);
    bpn_set_option(&options, BPN_OPT_BATCH_SIZE, BATCH_ROWS);
    bpn_set_option(&options, BPN_OPT_EPOCHS, ceil(fmax(PASSES, LEAST_UPDATES / steps_per_epoch)));
    return options;
}

static bool train_network(const BpnCases *cases, double deadline, BpnForecaster *forecaster)
{
    BpnJob *job = cases->panel->job;
    BpnCaseRows source = {.cases = *cases, .plain = &forecaster->plain, .has_answers = true};
    BpnOptions options = network_options(cases);
    BpnTraining *training = forecaster->training = BPN_JOB_NEW(job, BpnTraining, 1);

    if (!training || !bpn_open_case_rows(&source, &training->rows.table))
        return false;
    training->job = job;
    training->deadline = deadline;
    training->request = (BpnTrainRequest){.table = source.table,
                                          .head = BPN_HEAD_VALUES,
                                          .positive_class = -1,
                                          .candidate_count = 1,
                                          .candidates = &options};

    bool trained = bpn_train_model(training);

    bpn_join_arenas(&job->arena, &training->kept);
    return trained;
}

/* The latest steps have half the say, since they are the likeliest to resemble the next. */
static bool lean_to_latest(const BpnPanel *panel, BpnBlend *blend)
{
    BpnBlend latest;

    if (!choose_plain_blend(panel, BPN_LATEST_PAST, &latest))
        return false;
    for (int kind = 0; kind < BPN_LEARNED_KINDS; kind++)
        for (int f = 0; f < blend->count; f++)
            blend->weights[kind][f] +=
                latest.confidence[kind] / 2 * (latest.weights[kind][f] - blend->weights[kind][f]);
    return true;
}

bool bpn_fit_forecaster(const BpnPanel *panel, BpnPeriod period, bool wants_network,
                        double deadline, BpnForecaster *forecaster)
{
    BpnCases cases = {0};

    *forecaster = (BpnForecaster){0};
    if (!bpn_enter_phase(panel->job, BPN_PHASE_PREPARING) ||
        !choose_plain_blend(panel, period, &forecaster->plain) ||
        (period == BPN_WHOLE_PAST && !lean_to_latest(panel, &forecaster->plain)))
        return false;
    if (!wants_network)
        return true;
    if (!bpn_sample_cases(panel, period, efforts[panel->request->options.effort].cases, &cases))
        return false;
    forecaster->has_enough_cases = cases.origins >= LEAST_ORIGINS;
    return forecaster->plain.is_exact ||
           (keep_learned_cases(&cases) &&
            (cases.origins < LEAST_ORIGINS || train_network(&cases, deadline, forecaster)));
}

typedef struct Corrections {
    BpnOutcome *outcomes;
    int64_t next;
} Corrections;

static bool apply_correction(void *context, BpnScoredRow row)
{
    Corrections *corrections = context;

    while (corrections->outcomes[corrections->next].kind >= BPN_LEARNED_KINDS)
        corrections->next++;

    BpnOutcome *outcome = &corrections->outcomes[corrections->next++];

    /* Huber's loss takes rare values among zeros for outliers, and would pull the mean down. */
    if (outcome->kind != BPN_MOSTLY_ZEROS)
        outcome->forecasts[BPN_BY_NETWORK] += row.scores[0] * outcome->scale;
    return true;
}

static bool ask_network(const BpnForecaster *forecaster, const BpnCases *cases,
                        BpnOutcome *outcomes)
{
    BpnJob *job = cases->panel->job;
    const BpnPredictor *predictor = &forecaster->training->result.predictor;
    BpnCaseRows source = {.cases = {cases->panel, 0, 0, BPN_JOB_NEW(job, BpnCase, cases->count)},
                          .plain = &forecaster->plain};
    Corrections corrections = {outcomes, 0};
    BpnRows rows;
    BpnCursor cursor;
    BpnScorer scorer;

    if (!source.cases.each)
        return false;
    for (int64_t c = 0; c < cases->count; c++)
        if (outcomes[c].kind < BPN_LEARNED_KINDS)
            source.cases.each[source.cases.count++] = cases->each[c];
    if (source.cases.count == 0)
        return true;
    if (!bpn_open_case_rows(&source, &rows) ||
        !bpn_open_cursor(&rows, bpn_preparation_to_predict(predictor), INT64_MAX, &job->arena,
                         &cursor))
        return false;
    bpn_rewind_cursor(&cursor, (BpnSelection){0}, NULL);

    bool scored = bpn_open_scorer(job, &forecaster->training->device, predictor, source.cases.count,
                                  &scorer) &&
                  bpn_score_cursor(&scorer, &cursor, apply_correction, &corrections);

    bpn_close_scorer(&scorer);
    return scored;
}

bool bpn_ask_forecaster(const BpnForecaster *forecaster, const BpnCases *cases,
                        BpnOutcome *outcomes)
{
    if (!bpn_visit_cases(cases, note_plain_forecasts, outcomes))
        return false;
    for (BpnOutcome *outcome = outcomes; outcome < outcomes + cases->count; outcome++) {
        double plain = bpn_blend(&forecaster->plain, outcome->kind, outcome->forecasts);

        outcome->forecasts[BPN_BY_LAST_SEASON] = outcome->forecasts[BPN_LAST_SEASON];
        outcome->forecasts[BPN_BY_PLAIN_BLEND] = outcome->forecasts[BPN_BY_NETWORK] = plain;
    }
    return !forecaster->training || ask_network(forecaster, cases, outcomes);
}
