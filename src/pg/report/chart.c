/* Chooses round axes, and draws the grid, the series and the legend. */
#include "pg/report/chart.h"

#define WIDTH 340
#define HEIGHT 250
#define LEFT 54
#define RIGHT (WIDTH - 16)
#define TOP 8
#define BOTTOM (HEIGHT - 36)

#define MOST_STEPS 5
#define LOG_RATIO 30
#define LARGEST 1e300 /* so that differences stay finite */

/* On a logarithmic axis, all but the values are exponents. */
typedef struct Axis {
    double low;
    double high;
    double step;
    bool logarithmic;
} Axis;

BpnSeries *bpn_add_series(BpnChart *chart, BpnSeries series, int capacity)
{
    BpnSeries *added = palloc(sizeof(BpnSeries));

    *added = series;
    added->points = palloc(capacity * sizeof(BpnPoint));
    chart->series = lappend(chart->series, added);
    return added;
}

void bpn_add_point(BpnSeries *series, double x, double y)
{
    if (fabs(x) < LARGEST && fabs(y) < LARGEST)
        series->points[series->count++] = (BpnPoint){x, y};
}

/* Widens a range to multiples of 1, 2 or 5 times a power of ten. */
static Axis round_axis(double low, double high, double least_step)
{
    if (low > high)
        low = high = 0;

    double span = Max(high - low, Max(fabs(low) * 1e-9, 1 / LARGEST));
    double rough = (high > low ? span : Max(fabs(low), 1)) / MOST_STEPS;
    double power = pow(10, floor(log10(rough)));
    double multiple = rough / power;
    double step = power * (multiple <= 1 ? 1 : multiple <= 2.01 ? 2 : multiple <= 5 ? 5 : 10);

    step = Max(step, least_step);
    low = floor(low / step) * step;
    return (Axis){low, Max(ceil(high / step) * step, low + step), step, false};
}

static void choose_axes(const BpnChart *chart, Axis *x, Axis *y)
{
    BpnPoint low = {INFINITY, INFINITY};
    BpnPoint high = {-INFINITY, -INFINITY};
    ListCell *cell;

    foreach (cell, chart->series) {
        const BpnSeries *series = lfirst(cell);

        for (const BpnPoint *point = series->points; point < series->points + series->count;
             point++) {
            low = (BpnPoint){Min(low.x, point->x), Min(low.y, point->y)};
            high = (BpnPoint){Max(high.x, point->x), Max(high.y, point->y)};
        }
    }
    if (chart->diagonal) {
        *x = *y = chart->shares ? round_axis(0, 1, 0)
                                : round_axis(Min(low.x, low.y), Max(high.x, high.y), 0);
        return;
    }
    bool logarithmic = chart->may_be_log_y && low.y > 0 && high.y > LOG_RATIO * low.y;

    *x = round_axis(low.x, high.x, chart->whole_x);
    *y = logarithmic ? round_axis(log10(low.y), log10(high.y), 1) : round_axis(low.y, high.y, 0);
    y->logarithmic = logarithmic;
}

static double position(const Axis *axis, double value, double from, double to)
{
    double along = axis->logarithmic ? log10(value) : value;

    return from + (to - from) * (along - axis->low) / (axis->high - axis->low);
}

static int step_count(const Axis *axis)
{
    return (int)rint((axis->high - axis->low) / axis->step);
}

static char *tick_label(const Axis *axis, int tick)
{
    static const char *const suffixes[] = {"", "k", "M", "G"};
    double value = (rint(axis->low / axis->step) + tick) * axis->step + 0.0;
    int thousands = 0;

    if (axis->logarithmic)
        return psprintf("%g", pow(10, value));
    while (thousands < (int)lengthof(suffixes) - 1 && axis->step >= pow(1000, thousands + 1) * 5)
        thousands++;
    return psprintf("%.10g%s", value / pow(1000, thousands), value != 0 ? suffixes[thousands] : "");
}

static void draw_line(StringInfo page, const char *class, double x1, double y1, double x2,
                      double y2)
{
    appendStringInfo(page, "<path class=\"%s\" d=\"M%.1f %.1fL%.1f %.1f\"/>", class, x1, y1, x2,
                     y2);
}

static void draw_axes(StringInfo page, const BpnChart *chart, const Axis *x, const Axis *y)
{
    for (int tick = 0; tick <= step_count(x); tick++) {
        double at = LEFT + (double)(RIGHT - LEFT) * tick / step_count(x);

        draw_line(page, "grid", at, TOP, at, BOTTOM);
        appendStringInfo(page, "<text x=\"%.1f\" y=\"%d\" text-anchor=\"middle\">%s</text>", at,
                         BOTTOM + 15, tick_label(x, tick));
    }
    for (int tick = 0; tick <= step_count(y); tick++) {
        double at = BOTTOM + (double)(TOP - BOTTOM) * tick / step_count(y);

        draw_line(page, "grid", LEFT, at, RIGHT, at);
        appendStringInfo(page, "<text x=\"%d\" y=\"%.1f\" text-anchor=\"end\">%s</text>", LEFT - 5,
                         at + 4, tick_label(y, tick));
    }
    appendStringInfo(
        page,
        "<text x=\"%d\" y=\"%d\" text-anchor=\"middle\">%s</text><text "
        "transform=\"translate(10 %d) rotate(-90)\" text-anchor=\"middle\">%s</text>\n",
        (LEFT + RIGHT) / 2, HEIGHT - 4, chart->x_label, (TOP + BOTTOM) / 2, chart->y_label);
    if (chart->diagonal)
        draw_line(page, "chance", LEFT, BOTTOM, RIGHT, TOP);
}

static void draw_series(StringInfo page, const BpnSeries *series, const Axis *x, const Axis *y)
{
    const BpnPoint *end = series->points + series->count;

    appendStringInfo(page, "<g class=\"s%d\"%s>", series->colour,
                     series->line || series->marks ? "" : " fill-opacity=\".4\"");
    if (series->line) {
        appendStringInfoString(page, "<polyline points=\"");
        for (const BpnPoint *point = series->points; point < end; point++)
            appendStringInfo(page, "%.1f,%.1f ", position(x, point->x, LEFT, RIGHT),
                             position(y, point->y, BOTTOM, TOP));
        appendStringInfoString(page, "\"/>");
    }
    if (series->dots || series->count == 1)
        for (const BpnPoint *point = series->points; point < end; point++)
            appendStringInfo(page, "<circle cx=\"%.1f\" cy=\"%.1f\" r=\"%d\"/>",
                             position(x, point->x, LEFT, RIGHT), position(y, point->y, BOTTOM, TOP),
                             series->marks  ? 5
                             : series->line ? 3
                                            : 2);
    appendStringInfoString(page, "</g>\n");
}

void bpn_draw_chart(StringInfo page, const BpnChart *chart)
{
    ListCell *cell;
    Axis x;
    Axis y;

    choose_axes(chart, &x, &y);
    appendStringInfo(page, "<svg viewBox=\"0 0 %d %d\" role=\"img\" aria-label=\"%s against %s\">",
                     WIDTH, HEIGHT, chart->y_label, chart->x_label);
    draw_axes(page, chart, &x, &y);
    foreach (cell, chart->series)
        draw_series(page, lfirst(cell), &x, &y);
    appendStringInfoString(page, "</svg><p class=\"legend\">");
    foreach (cell, chart->series) {
        const BpnSeries *series = lfirst(cell);

        if (series->label && series->count > 0)
            appendStringInfo(page, "<span><i class=\"s%d\"></i>%s</span> ", series->colour,
                             series->label);
    }
    appendStringInfoString(page, "</p>");
}
