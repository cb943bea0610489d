/*
 * Forecasts are picked greedily, with repeats, by the absolute error of their mean. For a series of
 * mostly zeros that error is least if nothing is ever forecast, so there it is the squared error.
 */
#include "worker/forecast/blend.h"

#include "model/ranking.h"

#define PICKS 20
#define LARGE_SHARE 0.1   /* of the cases, whose scale is limited */
#define LARGEST_ERROR 100 /* in scales, so that one wild answer does not drown the rest */
#define SLIGHT_LOSS 1.01
#define EVENING_STEPS 4
#define DOUBT 2.0 /* the horizons of evidence at which the first forecast keeps half */

static bool limit_scale(const BpnCases *cases, const BpnOutcome *outcomes, BpnBlend *blend)
{
    double *scales = BPN_JOB_NEW(cases->panel->job, double, cases->count);
    int32_t count = 0;

    if (!scales)
        return false;
    for (int64_t c = 0; c < cases->count; c++)
        if (outcomes[c].kind < BPN_LEARNED_KINDS)
            scales[count++] = outcomes[c].scale;
    bpn_sort_doubles(scales, count);
    blend->scale_limit = count > 0 ? scales[(int32_t)((1 - LARGE_SHARE) * count)] : 1;
    return true;
}

static double loss_of(BpnWindowKind kind, double error)
{
    double size = BPN_MIN(fabs(error), LARGEST_ERROR);

    return kind == BPN_MOSTLY_ZEROS ? size * size : size;
}

/* For each forecast, the loss if it were picked next. Returns the cases of that kind. */
static int64_t try_picks(const BpnCases *cases, const BpnOutcome *outcomes, BpnWindowKind kind,
                         const BpnBlend *blend, int picked, double *losses)
{
    int64_t count = 0;

    for (const BpnOutcome *outcome = outcomes; outcome < outcomes + cases->count; outcome++) {
        if (outcome->kind != kind)
            continue;

        double so_far = bpn_blend(blend, kind, outcome->forecasts) - (picked + 1) * outcome->answer;
        double factor = 1 / (fmax(outcome->scale, blend->scale_limit) * (picked + 1));

        count++;
        for (int f = 0; f < blend->count; f++)
            losses[f] += loss_of(kind, (so_far + outcome->forecasts[f]) * factor);
    }
    return count;
}

/* A small gain on little evidence may be luck, so the first forecast then keeps more weight. */
static void weigh_kind(const BpnCases *cases, const BpnOutcome *outcomes, BpnWindowKind kind,
                       BpnBlend *blend)
{
    double *weights = blend->weights[kind];
    double first_loss = 0;
    double loss = 0;
    int64_t count = 0;

    for (int picked = 0; picked < PICKS; picked++) {
        double losses[BPN_PLAIN_FORECASTS] = {0};
        int best = 0;

        count = try_picks(cases, outcomes, kind, blend, picked, losses);
        for (int f = 1; f < blend->count; f++)
            best = losses[f] < losses[best] ? f : best;
        weights[best]++;
        loss = losses[best];
        first_loss = picked == 0 ? losses[0] : first_loss;
    }

    double horizons = (double)cases->origins * (double)count / (double)BPN_MAX(cases->count, 1) /
                      cases->panel->request->horizon;
    double left = first_loss > 0 ? fmin(loss / first_loss, 1) : 1;

    blend->confidence[kind] = horizons / (DOUBT + horizons);

    double doubt = left * left * (1 - blend->confidence[kind]);

    for (int f = 0; f < blend->count; f++)
        weights[f] = (1 - doubt) * weights[f] / PICKS + (f == 0 ? doubt : 0);
    blend->is_exact &= loss <= 1e-9 * first_loss;
}

bool bpn_choose_blend(const BpnCases *cases, const BpnOutcome *outcomes, int count, BpnBlend *blend)
{
    *blend = (BpnBlend){.count = count, .is_exact = true};
    if (!limit_scale(cases, outcomes, blend))
        return false;
    for (BpnWindowKind kind = 0; kind < BPN_LEARNED_KINDS; kind++)
        weigh_kind(cases, outcomes, kind, blend);
    return bpn_poll_job(cases->panel->job);
}

static double blend_loss(const BpnCases *cases, const BpnOutcome *outcomes, BpnWindowKind kind,
                         const BpnBlend *blend)
{
    double loss = 0;

    for (const BpnOutcome *outcome = outcomes; outcome < outcomes + cases->count; outcome++)
        if (outcome->kind == kind)
            loss += loss_of(kind, (bpn_blend(blend, kind, outcome->forecasts) - outcome->answer) /
                                      fmax(outcome->scale, blend->scale_limit));
    return loss;
}

/* The best weights of one period are seldom those of the next, and even ones hedge against that. */
void bpn_even_out(const BpnCases *cases, const BpnOutcome *outcomes, int a, int b, BpnBlend *blend)
{
    for (BpnWindowKind kind = 0; kind < BPN_LEARNED_KINDS; kind++) {
        double allowed = SLIGHT_LOSS * blend_loss(cases, outcomes, kind, blend);
        double shift = (blend->weights[kind][a] - blend->weights[kind][b]) / 2 / EVENING_STEPS;

        for (int s = 0; s < EVENING_STEPS; s++) {
            BpnBlend evener = *blend;

            evener.weights[kind][a] -= shift;
            evener.weights[kind][b] += shift;
            if (blend_loss(cases, outcomes, kind, &evener) < allowed)
                *blend = evener;
        }
    }
}
