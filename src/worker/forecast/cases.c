/* However many series there are, a sample of a fixed size bounds the work of learning from them. */
#include "worker/forecast/cases.h"

#include "model/random.h"
#include "worker/forecast/shift.h"

#define FIRST_ORIGIN 8
#define HELD_OUT_HORIZONS 2
#define HELD_OUT_CELLS 1000 /* of all series together, if there are so few */
#define LEAST_STEPS 4       /* of an origin, which share the work on its window */
#define ENOUGH_CASES 120000 /* beyond which an origin gives no more steps than that */
#define PIECE_CASES 1024
#define ROUND_PIECES 64

typedef struct Span {
    int32_t first; /* origin */
    int32_t end;   /* of the origins and of the answers */
} Span;

static int32_t held_out_steps(const BpnPanel *panel, BpnPeriod period)
{
    const BpnForecastRequest *request = panel->request;
    int32_t cycle =
        period == BPN_LAST_HORIZONS ? panel->season : BPN_MAX(panel->season, panel->long_season);

    return BPN_MAX(BPN_MAX(HELD_OUT_HORIZONS * request->horizon, cycle),
                   HELD_OUT_CELLS / request->series_count);
}

static Span span_of(const BpnPanel *panel, const BpnSeries *series, BpnPeriod period)
{
    bool is_latest = period == BPN_LATEST_PAST || period == BPN_LAST_HORIZONS;
    int32_t start = isnan(series->shift.factor) ? series->shift.cell : 0;
    int32_t third = (series->past - start) / 3;
    int32_t cut = series->past - BPN_MIN(held_out_steps(panel, period), third);
    /* Windows that lack a season are unlike the one that is forecast from, if that has several. */
    int32_t first = start + BPN_MAX(FIRST_ORIGIN, BPN_MIN(2 * panel->season, third));
    int32_t end = period == BPN_EARLIER_PAST ? cut : series->past;

    return (Span){BPN_MIN(is_latest ? BPN_MAX(first, cut) : first, end), end};
}

/* Such a case would be helped by the size of a shift, which was not yet known at its origin. */
static bool needs_hindsight(const BpnPanel *panel, BpnCase at)
{
    int32_t shift = panel->series[at.series].shift.cell;

    return shift > 0 && at.origin + at.step > shift && at.origin - shift < bpn_shift_steps(panel);
}

static void add_origin(BpnCases *cases, BpnCase at, int32_t end, int32_t steps, double phase)
{
    const BpnSeries *series = &cases->panel->series[at.series];
    int64_t before = cases->count;

    if (isnan(bpn_levelled_value(series, at.origin - 1)))
        return;
    for (int32_t s = 0; s < steps; s++) {
        at.step = 1 + (int32_t)(((int64_t)s * cases->panel->request->horizon +
                                 (int64_t)(phase * cases->panel->request->horizon)) /
                                steps);
        if (at.origin + at.step <= end && !needs_hindsight(cases->panel, at) &&
            !isnan(bpn_case_answer(cases->panel, at)))
            cases->each[cases->count++] = at;
    }
    cases->origins += cases->count > before;
}

/* The origins of all series lie end to end, and each equal stretch of them gives one. */
bool bpn_sample_cases(const BpnPanel *panel, BpnPeriod period, int64_t most, BpnCases *cases)
{
    const BpnForecastRequest *request = panel->request;
    uint64_t key = bpn_random((uint64_t)request->options.seed, period);
    int64_t all = 0;

    for (int32_t s = 0; s < request->series_count; s++) {
        Span span = span_of(panel, &panel->series[s], period);

        all += span.end - span.first;
    }

    int32_t steps = (int32_t)BPN_MIN(
        BPN_MAX(BPN_MIN(most, ENOUGH_CASES) / BPN_MAX(all, 1), LEAST_STEPS), request->horizon);
    int64_t origins = BPN_MIN(all, most / steps);
    int64_t passed = 0;
    int32_t s = 0;

    *cases = (BpnCases){panel, 0, 0, BPN_JOB_NEW(panel->job, BpnCase, origins * steps)};
    for (int64_t o = 0; cases->each && o < origins; o++) {
        int64_t low = o * all / origins;
        int64_t width = (o + 1) * all / origins - low;
        int64_t place = low + (int64_t)(bpn_random(key, 2 * o) % (uint64_t)width);
        Span span = span_of(panel, &panel->series[s], period);

        for (; place >= passed + span.end - span.first;
             span = span_of(panel, &panel->series[++s], period))
            passed += span.end - span.first;
        add_origin(cases, (BpnCase){s, span.first + (int32_t)(place - passed), 0}, span.end, steps,
                   bpn_uniform(key, 2 * o + 1));
    }
    return cases->each != NULL;
}

bool bpn_sample_latest_cases(const BpnPanel *panel, int64_t most, BpnCases *cases)
{
    BpnCases latest;
    BpnCases last;

    if (held_out_steps(panel, BPN_LAST_HORIZONS) == held_out_steps(panel, BPN_LATEST_PAST))
        return bpn_sample_cases(panel, BPN_LATEST_PAST, most, cases);
    if (!bpn_sample_cases(panel, BPN_LATEST_PAST, most / 2, &latest) ||
        !bpn_sample_cases(panel, BPN_LAST_HORIZONS, most / 2, &last))
        return false;
    *cases = (BpnCases){panel, latest.count + last.count, BPN_MAX(latest.origins, last.origins),
                        BPN_JOB_NEW(panel->job, BpnCase, latest.count + last.count)};
    for (int64_t c = 0; cases->each && c < cases->count; c++)
        cases->each[c] = c < latest.count ? latest.each[c] : last.each[c - latest.count];
    return cases->each != NULL;
}

typedef struct Visit {
    const BpnCases *cases;
    BpnCaseVisitor *visit;
    void *context;
    int64_t first;
} Visit;

static void visit_piece(void *context, int piece, int thread)
{
    const Visit *visit = context;
    const BpnCases *cases = visit->cases;
    int64_t first = visit->first + (int64_t)piece * PIECE_CASES;
    BpnWindow window = {0};

    (void)thread;
    for (int64_t c = first; c < BPN_MIN(first + PIECE_CASES, cases->count); c++) {
        bpn_turn_to_case(cases->panel, cases->each[c], &window);
        visit->visit(visit->context, c, &window, cases->each[c].step);
    }
}

bool bpn_visit_cases(const BpnCases *cases, BpnCaseVisitor *visitor, void *context)
{
    BpnJob *job = cases->panel->job;
    Visit visit = {cases, visitor, context, 0};

    for (; visit.first < cases->count; visit.first += (int64_t)ROUND_PIECES * PIECE_CASES) {
        bpn_pool_run(job->pool, ROUND_PIECES, visit_piece, &visit);
        if (!bpn_poll_job(job))
            return false;
    }
    return true;
}
