/* Charts of points and lines, as inline SVG. */
#ifndef BPN_CHART_H
#define BPN_CHART_H

#include "pg/report/html.h"

#define BPN_CHART_COLOURS 6

typedef struct BpnPoint {
    double x;
    double y;
} BpnPoint;

typedef struct BpnSeries {
    const char *label; /* HTML; NULL keeps it out of the legend */
    int colour;
    bool line;
    bool dots;
    bool marks; /* its points stand out from the others */
    int count;
    BpnPoint *points;
} BpnSeries;

typedef struct BpnChart {
    const char *x_label; /* HTML */
    const char *y_label;
    bool diagonal;     /* the axes share a range, and a dashed line shows where they are equal */
    bool shares;       /* that range is 0 to 1 */
    bool whole_x;      /* x counts something */
    bool may_be_log_y; /* if y spans orders of magnitude */
    List *series;
} BpnChart;

/* With room for `capacity` points. */
BpnSeries *bpn_add_series(BpnChart *chart, BpnSeries series, int capacity);
/* One that is not finite is left out. */
void bpn_add_point(BpnSeries *series, double x, double y);

void bpn_draw_chart(StringInfo page, const BpnChart *chart);

#endif
