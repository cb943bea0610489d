/* Totals are running sums over the steps, so the growth over any span takes two lookups. */
#include "worker/forecast/past.h"

#include <string.h>

#include "worker/forecast/shift.h"

#define WILD_GROWTH 10 /* over a season, which says nothing of the other series */

static int64_t first_total(const BpnPanel *panel, const BpnSeries *series)
{
    return (series->start - panel->totals_start) / panel->request->stride;
}

static void add_to_totals(BpnPanel *panel, const BpnSeries *series)
{
    int64_t first = first_total(panel, series);
    int64_t end = BPN_MIN(series->past, panel->total_count - 1 - first);

    for (int64_t cell = BPN_MAX(panel->season, -first); cell < end; cell++) {
        double now = bpn_levelled_value(series, cell);
        double before = bpn_levelled_value(series, cell - panel->season);

        if (now <= WILD_GROWTH * before && before <= WILD_GROWTH * now) {
            panel->totals[first + cell + 1].now += now;
            panel->totals[first + cell + 1].before += before;
        }
    }
}

double bpn_common_growth(const BpnPanel *panel, const BpnSeries *series, int32_t origin,
                         int64_t steps)
{
    int64_t end = bpn_clamp(first_total(panel, series) + origin, 0, panel->total_count - 1);
    BpnTotals first = panel->totals[BPN_MAX(end - steps, 0)];
    double now = panel->totals[end].now - first.now;
    double before = panel->totals[end].before - first.before;

    return now > 0 && before > 0 ? (log(now) - log(before)) / panel->season : 0;
}

static void sum_each_step(BpnPanel *panel)
{
    memset(panel->totals, 0, panel->total_count * sizeof(BpnTotals));
    for (int32_t s = 0; s < panel->request->series_count; s++)
        add_to_totals(panel, &panel->series[s]);
}

/* A plain sum would jump wherever a series starts, ends or has a gap. */
static BpnSeries chain_totals(BpnPanel *panel)
{
    BpnSeries all = {.start = panel->totals_start, .values = panel->index, .is_index = true};

    for (int32_t cell = 0; cell < panel->total_count - 1; cell++) {
        BpnTotals step = panel->totals[cell + 1];
        bool is_known = step.now > 0 && step.before > 0;

        all.values[cell] = cell < panel->season ? 1
                                                : all.values[cell - panel->season] *
                                                      (is_known ? step.now / step.before : 1);
        all.past = is_known ? cell + 1 : all.past;
    }
    all.first_negative = all.length = all.past;
    return all;
}

/* A shift that the noise of each series hides may be plain in all of them together. */
static void find_shifts(BpnPanel *panel)
{
    sum_each_step(panel);

    BpnSeries all = chain_totals(panel);

    bpn_find_own_shifts(panel, &all);
    for (int32_t s = 0; s < panel->request->series_count; s++) {
        bpn_find_own_shifts(panel, &panel->series[s]);
        bpn_share_shifts(panel, &all, &panel->series[s]);
    }
}

void bpn_go_back_to(BpnPanel *panel, int64_t position)
{
    for (int32_t s = 0; s < panel->request->series_count; s++) {
        BpnSeries *series = &panel->series[s];
        int64_t cells =
            position < series->start ? 0 : (position - series->start) / panel->request->stride + 1;

        series->past = (int32_t)BPN_MIN(cells, series->length);
        while (series->past > 0 && isnan(series->values[series->past - 1]))
            series->past--;
        series->shift = (BpnShift){0};
    }
    find_shifts(panel);
    sum_each_step(panel);
    for (BpnTotals *sum = panel->totals + 1; sum < panel->totals + panel->total_count; sum++)
        *sum = (BpnTotals){sum->now + sum[-1].now, sum->before + sum[-1].before};
}
