/*
 * Split conformal prediction: a width is the quantile of the held-out errors that gives the wanted
 * coverage. Each error is first divided by its series' past error at that step, so that calm and
 * wild series can be calibrated together.
 */
#include "worker/forecast/ranges.h"

#include <stdlib.h>

#include "model/ranking.h"

#define ENOUGH_ERRORS 200 /* for a band; with fewer it borrows from its neighbours */
#define FEW_ERRORS 10.0   /* at which the usual width counts for half */

_Static_assert(1 << (BPN_STEP_BANDS - 1) >= BPN_MOST_HORIZON, "a step has no band");

typedef struct Calibration {
    const BpnOutcome *outcomes;
    const BpnBlend *blend;
    double *errors;
} Calibration;

static int band_of(int32_t step)
{
    return step == 1 ? 0 : 32 - __builtin_clz((unsigned)step - 1);
}

static double blend_of(const BpnBlend *blend, const BpnWindow *window, const BpnOutcome *outcome)
{
    double value = bpn_blend(blend, window->kind, outcome->forecasts);

    return window->never_negative ? fmax(value, 0) : value;
}

/* The range of a series of mostly zeros always includes 0, so a zero is no error. */
static void note_error(void *context, int64_t index, const BpnWindow *window, int32_t step)
{
    const Calibration *calibration = context;
    const BpnOutcome *outcome = &calibration->outcomes[index];

    if (window->kind < BPN_LEARNED_KINDS && (window->kind != BPN_MOSTLY_ZEROS || outcome->answer))
        calibration->errors[index] =
            fabs(outcome->answer - blend_of(calibration->blend, window, outcome)) /
            bpn_past_error(window, step);
}

static int32_t gather_errors(const BpnCases *cases, const Calibration *calibration,
                             BpnWindowKind kind, int band, double *errors)
{
    int32_t count = 0;

    for (int reach = 0; reach < BPN_STEP_BANDS && count < ENOUGH_ERRORS; reach++)
        for (int64_t c = 0; c < cases->count; c++)
            if (calibration->outcomes[c].kind == kind &&
                abs(band_of(cases->each[c].step) - band) == reach)
                errors[count++] = calibration->errors[c];
    bpn_sort_doubles(errors, count);
    return count;
}

bool bpn_calibrate_ranges(const BpnCases *cases, const BpnOutcome *outcomes, const BpnBlend *blend,
                          BpnRanges *ranges)
{
    BpnJob *job = cases->panel->job;
    const BpnForecastRequest *request = cases->panel->request;
    Calibration calibration = {outcomes, blend, BPN_JOB_NEW(job, double, cases->count)};
    double *errors = BPN_JOB_NEW(job, double, cases->count);

    /* That of Laplace's distribution, which at 80% is also the normal one's. */
    *ranges = (BpnRanges){.blend = blend, .usual_width = -log1p(-request->coverage)};
    if (!calibration.errors || !errors || !bpn_visit_cases(cases, note_error, &calibration))
        return false;
    for (BpnWindowKind kind = 0; kind < BPN_LEARNED_KINDS; kind++)
        for (int band = 0; band <= band_of(request->horizon); band++) {
            int32_t count = gather_errors(cases, &calibration, kind, band, errors);
            int32_t rank = (int32_t)fmin(ceil(request->coverage * (count + 1)), count);
            double width = count > 0 ? errors[rank - 1] : 0;
            double evidence = fmin(count, (double)cases->origins);
            double doubt = FEW_ERRORS / (FEW_ERRORS + evidence);

            ranges->widths[kind][band] =
                count == 0 ? ranges->usual_width
                           : width + doubt * fmin(fmax(ranges->usual_width - width, 0), width);
        }
    return bpn_poll_job(job);
}

/* A new level may last or pass, so the range reaches both it and the old one. */
static void allow_for_young_shift(const BpnWindow *window, int32_t step, double reach,
                                  BpnForecast *forecast)
{
    BpnShift shift = window->series->young_shift;
    int64_t place =
        bpn_same_place(window, (int64_t)window->origin + step - 1, window->panel->season);

    if (shift.cell == 0)
        return;
    while (place >= shift.cell)
        place -= window->panel->season;

    double old = bpn_past_value(window, place);
    double new =
        isnan(shift.factor) ? bpn_past_value(window, window->origin - 1) : bpn_shifted(shift, old);

    forecast->low = fmin(forecast->low, fmin(old, new) - reach);
    forecast->high = fmax(forecast->high, fmax(old, new) + reach);
}

BpnForecast bpn_forecast_in_range(const BpnRanges *ranges, const BpnWindow *window, int32_t step,
                                  const BpnOutcome *outcome)
{
    double value = blend_of(ranges->blend, window, outcome);
    double width = window->kind < BPN_LEARNED_KINDS ? ranges->widths[window->kind][band_of(step)]
                                                    : ranges->usual_width;
    /* A little more, so that rounding puts no exact forecast's answer outside. */
    double reach = width * bpn_past_error(window, step) +
                   (window->kind < BPN_LEARNED_KINDS ? 1e-12 * fabs(value) : 0);
    BpnForecast forecast = {value, value - reach, value + reach};

    allow_for_young_shift(window, step, reach, &forecast);
    if (window->kind == BPN_MOSTLY_ZEROS)
        forecast = (BpnForecast){value, fmin(forecast.low, 0), fmax(forecast.high, 0)};
    if (window->never_negative)
        forecast.low = fmax(forecast.low, 0);
    return forecast;
}
