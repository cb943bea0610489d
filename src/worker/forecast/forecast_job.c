/*
 * A forecast is rehearsed first. A forecaster that has seen only the earlier past is judged on the
 * latest, which decides how far its network and its plain blend are trusted over repeating the last
 * season, and how wide the ranges are. A second one then learns from the whole past.
 *
 * A backtest does all that again from each of a few earlier times, with nothing later in sight.
 */
#include "worker/forecast/arrange.h"
#include "worker/forecast/forecaster.h"
#include "worker/forecast/past.h"
#include "worker/forecast/ranges.h"
#include "worker/serve.h"

#define HELD_OUT_CASES 40000
#define BATCH_CASES 65536
#define REHEARSAL_SHARE 0.4 /* of max_seconds, and the same again for the second forecaster */

typedef struct Forecasting {
    const BpnPanel *panel;
    BpnForecastResult *result;
    BpnForecaster forecaster;
    bool has_enough_cases;
    int32_t longest_judged; /* step */
    BpnBlend trust;
    BpnRanges ranges;

    BpnBacktestFold *fold; /* NULL unless it is a backtest */
    BpnBlend last_season;
    BpnRanges baseline_ranges;

    /* Of one batch. */
    BpnOutcome *outcomes;
    BpnForecast *forecasts;
    BpnForecast *baselines;
} Forecasting;

static bool rehearse(Forecasting *forecasting, double deadline)
{
    const BpnPanel *panel = forecasting->panel;
    BpnForecaster forecaster;
    BpnCases cases;

    if (!bpn_fit_forecaster(panel, BPN_EARLIER_PAST, true, deadline, &forecaster) ||
        !bpn_sample_latest_cases(panel, HELD_OUT_CASES, &cases) ||
        !bpn_enter_phase(panel->job, BPN_PHASE_EVALUATING))
        return false;

    BpnOutcome *outcomes = BPN_JOB_NEW(panel->job, BpnOutcome, cases.count);

    if (!outcomes || !bpn_ask_forecaster(&forecaster, &cases, outcomes))
        return false;
    for (int64_t c = 0; c < cases.count; c++) {
        outcomes[c].answer = bpn_case_answer(panel, cases.each[c]);
        forecasting->longest_judged = BPN_MAX(forecasting->longest_judged, cases.each[c].step);
    }
    forecasting->has_enough_cases = forecaster.has_enough_cases;
    forecasting->last_season = (BpnBlend){.count = 1, .weights = {{1}, {1}}};
    if (!bpn_choose_blend(&cases, outcomes,
                          forecaster.training ? BPN_FORECASTER_ANSWERS : BPN_BY_NETWORK,
                          &forecasting->trust))
        return false;
    if (forecaster.training)
        bpn_even_out(&cases, outcomes, BPN_BY_PLAIN_BLEND, BPN_BY_NETWORK, &forecasting->trust);
    for (int other = BPN_BY_PLAIN_BLEND; other < forecasting->trust.count; other++)
        bpn_even_out(&cases, outcomes, BPN_BY_LAST_SEASON, other, &forecasting->trust);
    return bpn_calibrate_ranges(&cases, outcomes, &forecasting->trust, &forecasting->ranges) &&
           (!forecasting->fold || bpn_calibrate_ranges(&cases, outcomes, &forecasting->last_season,
                                                       &forecasting->baseline_ranges));
}

/* From the values as they came, where a window would mend a mistake or a shift. */
static double repeat_last_season(const BpnWindow *window, int32_t step)
{
    const double *values = window->series->values;
    int32_t season = window->panel->season;
    int64_t place = bpn_same_place(window, (int64_t)window->origin + step - 1, season);

    while (place >= 0 && isnan(values[place]))
        place -= season;
    return values[place >= 0 ? place : window->origin - 1];
}

static void note_forecast(void *context, int64_t index, const BpnWindow *window, int32_t step)
{
    const Forecasting *forecasting = context;
    BpnOutcome *outcome = &forecasting->outcomes[index];

    if (step > forecasting->longest_judged)
        outcome->forecasts[BPN_BY_NETWORK] = outcome->forecasts[BPN_BY_PLAIN_BLEND];
    forecasting->forecasts[index] =
        bpn_forecast_in_range(&forecasting->ranges, window, step, outcome);
    if (forecasting->fold) {
        outcome->forecasts[BPN_BY_LAST_SEASON] = repeat_last_season(window, step);
        forecasting->baselines[index] =
            bpn_forecast_in_range(&forecasting->baseline_ranges, window, step, outcome);
    }
}

static void count_error(BpnForecastErrors *errors, BpnForecast forecast, double answer)
{
    double error = forecast.value - answer;

    errors->rows++;
    errors->size += fabs(answer);
    errors->error += error;
    errors->absolute_error += fabs(error);
    errors->squared_error += error * error;
    errors->covered += answer >= forecast.low && answer <= forecast.high;
}

/* The job has a fresh arena meanwhile, so that many batches take no more memory than one. */
static bool forecast_batch(Forecasting *forecasting, const BpnCases *cases)
{
    const BpnPanel *panel = forecasting->panel;
    BpnForecastResult *result = forecasting->result;
    BpnJob *job = panel->job;
    BpnArena lasting = job->arena;

    job->arena = (BpnArena){0};

    bool made = bpn_ask_forecaster(&forecasting->forecaster, cases, forecasting->outcomes) &&
                bpn_visit_cases(cases, note_forecast, forecasting);

    bpn_arena_free(&job->arena);
    job->arena = lasting;
    for (int64_t c = 0; made && c < cases->count; c++) {
        BpnCase at = cases->each[c];

        if (forecasting->fold) {
            double answer = bpn_case_answer(panel, at);

            count_error(&forecasting->fold->model, forecasting->forecasts[c], answer);
            count_error(&forecasting->fold->baseline, forecasting->baselines[c], answer);
            continue;
        }
        result->forecasts[(int64_t)at.series * result->horizon + at.step - 1] =
            forecasting->forecasts[c];
        result->short_series += at.step == 1 && (!forecasting->has_enough_cases ||
                                                 forecasting->outcomes[c].kind == BPN_SHORT_WINDOW);
    }
    return made;
}

static bool is_wanted(const Forecasting *forecasting, BpnCase at)
{
    const BpnPanel *panel = forecasting->panel;

    return at.origin > 0 &&
           (!forecasting->fold || (at.origin + at.step <= panel->series[at.series].length &&
                                   !isnan(bpn_case_answer(panel, at))));
}

static bool forecast_all(Forecasting *forecasting)
{
    const BpnPanel *panel = forecasting->panel;
    const BpnForecastRequest *request = panel->request;
    BpnJob *job = panel->job;
    int64_t most = BPN_MIN((int64_t)request->series_count * request->horizon, BATCH_CASES);
    BpnCases cases = {panel, 0, 0, BPN_JOB_NEW(job, BpnCase, most)};

    forecasting->outcomes = BPN_JOB_NEW(job, BpnOutcome, most);
    forecasting->forecasts = BPN_JOB_NEW(job, BpnForecast, most);
    forecasting->baselines = BPN_JOB_NEW(job, BpnForecast, most);
    if (!cases.each || !forecasting->outcomes || !forecasting->forecasts ||
        !forecasting->baselines || !bpn_enter_phase(job, BPN_PHASE_PREDICTING))
        return false;
    for (int32_t s = 0; s < request->series_count; s++)
        for (BpnCase at = {s, panel->series[s].past, 1}; at.step <= request->horizon; at.step++) {
            if (is_wanted(forecasting, at))
                cases.each[cases.count++] = at;
            if (cases.count < most)
                continue;
            if (!forecast_batch(forecasting, &cases))
                return false;
            cases.count = 0;
        }
    return forecast_batch(forecasting, &cases);
}

static bool trusts_network(const BpnBlend *trust)
{
    return trust->weights[BPN_USUAL_WINDOW][BPN_BY_NETWORK] > 0;
}

/* From the series' pasts as they are set, into the fold if there is one and else the result. */
static bool forecast(const BpnPanel *panel, double deadline, BpnBacktestFold *fold,
                     BpnForecastResult *result)
{
    BpnJob *job = panel->job;
    Forecasting forecasting = {.panel = panel, .result = result, .fold = fold};
    BpnArena lasting = job->arena;
    double now = bpn_now();
    double share = REHEARSAL_SHARE * (deadline - now);

    job->arena = (BpnArena){0};

    bool made = rehearse(&forecasting, now + share) &&
                bpn_fit_forecaster(panel, BPN_WHOLE_PAST, trusts_network(&forecasting.trust),
                                   fmin(bpn_now() + share, deadline), &forecasting.forecaster) &&
                forecast_all(&forecasting);

    bpn_arena_free(&job->arena);
    job->arena = lasting;
    return made;
}

static bool forecast_future(const BpnPanel *panel, double deadline, BpnForecastResult *result)
{
    int32_t count = result->series_count = panel->request->series_count;

    result->origins = BPN_JOB_NEW(panel->job, int64_t, count);
    result->forecasts = BPN_JOB_NEW(panel->job, BpnForecast, (int64_t)count * result->horizon);
    if (!result->origins || !result->forecasts)
        return false;
    for (int32_t s = 0; s < count; s++) {
        const BpnSeries *series = &panel->series[s];

        result->origins[s] = bpn_cell_position(panel, series, BPN_MAX(series->past - 1, 0));
        result->forecasts[(int64_t)s * result->horizon].value = NAN;
    }
    return forecast(panel, deadline, NULL, result);
}

/* An earlier fold must leave a past as long as all that is judged, or it would say little. */
static int count_folds(const BpnPanel *panel)
{
    int32_t longest = 0;

    for (int32_t s = 0; s < panel->request->series_count; s++)
        longest = BPN_MAX(longest, panel->series[s].past);
    return (int)bpn_clamp(longest / 2 / panel->request->horizon, 1, BPN_BACKTEST_FOLDS);
}

static bool backtest(BpnPanel *panel, double deadline, BpnForecastResult *result)
{
    int64_t span = panel->request->horizon * panel->request->stride;
    int folds = count_folds(panel);

    for (int f = 0; f < folds; f++) {
        BpnBacktestFold *fold = &result->folds[result->fold_count];
        double now = bpn_now();

        bpn_go_back_to(panel, panel->latest - (f + 1) * span);
        if (!forecast(panel, now + (deadline - now) / (folds - f), fold, result))
            return false;
        result->fold_count += fold->model.rows > 0;
    }
    return true;
}

bool bpn_serve_forecast(BpnJob *job)
{
    BpnForecastRequest request = {0};
    BpnPanel panel;

    if (!bpn_receive_from_backend(job, BPN_MSG_REQUEST, bpn_code_forecast_request, &request))
        return false;
    job->progress.rows = request.rows;
    if (!bpn_wait_for_permit(job) || !bpn_enter_phase(job, BPN_PHASE_PREPARING))
        return false;

    BpnForecastResult result = {.horizon = request.horizon};
    double deadline = job->deadline = bpn_option_is_set(&request.options, BPN_OPT_MAX_SECONDS)
                                          ? bpn_now() + request.options.max_seconds
                                          : INFINITY;

    if (!bpn_settle_forecast_effort(job, &request.options) ||
        !bpn_arrange_series(job, &request, &panel, &result))
        return false;
    result.season = panel.season;
    return (result.fault != BPN_SERIES_ARE_SOUND ||
            (request.backtests ? backtest(&panel, deadline, &result)
                               : forecast_future(&panel, deadline, &result))) &&
           bpn_finish_job(job, bpn_code_forecast_result, &result);
}
