/*
 * Two passes over the file put every row in its cell: the first finds where each series starts and
 * ends. Nothing is sorted, so the time grows only with the rows.
 */
#include "worker/forecast/arrange.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "worker/forecast/past.h"

#define BUFFER_BYTES (256 << 10)
#define MOST_CELLS (1 << 28) /* of one series */
#define MOST_TOTALS (1 << 20)
#define FINEST_SEASON 86400 /* a day of seconds */

#define FEW_GAPS 4
#define LEAST_SINGLE_STEPS 0.01 /* of the gaps between a series' rows */
#define MOST_OF_ANOTHER_GAP 0.9

typedef struct Arrangement {
    BpnPanel *panel;
    BpnForecastResult *result;
    int64_t *ends; /* the position of each series' last row */
} Arrangement;

typedef void RowVisitor(Arrangement *, const BpnSeriesRow *row, int32_t rank, int64_t position);

static void note_fault(Arrangement *arrangement, BpnSeriesFault fault, int32_t rank,
                       int64_t position)
{
    BpnForecastResult *result = arrangement->result;

    if (result->fault != BPN_SERIES_ARE_SOUND)
        return;
    result->fault = fault;
    result->faulty_series = rank;
    result->faulty_position = position;
}

static bool refuse_file(BpnJob *job, int failure)
{
    char text[128];

    return BPN_FAIL(&job->error, BPN_ERR_SYSTEM,
                    "Check the disk that holds the server's temporary files.",
                    "could not read the file of rows: %s", strerror_r(failure, text, sizeof text));
}

static inline bool visit_rows(Arrangement *arrangement, RowVisitor *visit)
{
    BpnJob *job = arrangement->panel->job;
    const BpnForecastRequest *request = arrangement->panel->request;
    int64_t row_bytes = (int64_t)bpn_series_row_bytes(request->feature_count);
    char *buffer = BPN_JOB_NEW(job, char, BUFFER_BYTES);

    for (int64_t done = 0; buffer && done < request->rows;) {
        int64_t wanted = BPN_MIN(BUFFER_BYTES / row_bytes, request->rows - done) * row_bytes;
        ssize_t got = pread(job->channel.files[0], buffer, (size_t)wanted, done * row_bytes);

        if (got < row_bytes && (got >= 0 || errno != EINTR))
            return refuse_file(job, got < 0 ? errno : ENODATA);
        for (int64_t at = 0; at + row_bytes <= got; at += row_bytes, done++) {
            const BpnSeriesRow *row = (const BpnSeriesRow *)(buffer + at);

            if (row->series >= (uint32_t)request->series_count ||
                row->time >= (uint32_t)request->time_count)
                return refuse_file(job, EBADMSG);
            visit(arrangement, row, request->ranks[row->series], request->positions[row->time]);
        }
        if (!bpn_poll_job(job))
            return false;
    }
    return buffer != NULL;
}

static void note_extent(Arrangement *arrangement, const BpnSeriesRow *row, int32_t rank,
                        int64_t position)
{
    BpnPanel *panel = arrangement->panel;

    panel->series[rank].start = BPN_MIN(panel->series[rank].start, position);
    arrangement->ends[rank] = BPN_MAX(arrangement->ends[rank], position);
    if (!isnan(row->target))
        panel->latest = BPN_MAX(panel->latest, position);
}

static double cells_of(const Arrangement *arrangement, int32_t rank)
{
    const BpnPanel *panel = arrangement->panel;
    int64_t start = panel->series[rank].start;
    int64_t end = panel->request->absent_is_zero ? BPN_MAX(arrangement->ends[rank], panel->latest)
                                                 : arrangement->ends[rank];
    int64_t cells = end < start ? 0 : (end - start) / panel->request->stride + 1;

    return (double)cells;
}

static bool allocate_cells(Arrangement *arrangement)
{
    BpnPanel *panel = arrangement->panel;
    BpnJob *job = panel->job;
    const BpnForecastRequest *request = panel->request;
    double cells = 0;
    double longest = 0;

    for (int32_t s = 0; s < request->series_count; s++) {
        cells += cells_of(arrangement, s);
        longest = fmax(longest, cells_of(arrangement, s));
    }

    double bytes = cells * (double)((1 + request->feature_count) * sizeof(double) + sizeof(bool)) +
                   (double)request->series_count * request->horizon * sizeof(BpnForecast);
    const char *hint = cells > 100.0 * (double)request->rows
                           ? "Few of the steps have a row. Round the times with date_trunc(), and "
                             "sum the rows with GROUP BY."
                           : "Select fewer series or a shorter past, or raise the limit.";

    if (bytes > (double)job->hello.settings.memory_limit)
        return BPN_FAIL(&job->error, BPN_ERR_LIMIT, hint,
                        "the series have %.0f steps and need %.0f MB, but %s allows %lld MB", cells,
                        ceil(bytes / (1 << 20)), job->memory_limit_name,
                        (long long)(job->hello.settings.memory_limit >> 20));
    if (longest > MOST_CELLS)
        return BPN_FAIL(&job->error, BPN_ERR_LIMIT, "Select a shorter past, or a longer step.",
                        "a series has %.0f steps, and the limit is %d", longest, MOST_CELLS);

    double *values = BPN_JOB_NEW(job, double, (int64_t)cells);
    double *features = BPN_JOB_NEW(job, double, (int64_t)cells * request->feature_count);
    bool *has_row = BPN_JOB_NEW(job, bool, (int64_t)cells);

    if (!values || !features || !has_row)
        return false;
    for (int64_t s = 0, first = 0; s < request->series_count; first += panel->series[s++].length) {
        BpnSeries *series = &panel->series[s];

        series->first_negative = series->length = (int32_t)cells_of(arrangement, (int32_t)s);
        series->values = values + first;
        series->features = features + first * request->feature_count;
        series->has_row = has_row + first;
    }
    return true;
}

static double feature_value(const BpnKnownFeature *feature, double cell)
{
    if (feature->code_count == 0)
        return cell;
    return cell >= 0 && cell < feature->code_count ? (double)feature->labels[(int32_t)cell] : NAN;
}

static void place_row(Arrangement *arrangement, const BpnSeriesRow *row, int32_t rank,
                      int64_t position)
{
    const BpnForecastRequest *request = arrangement->panel->request;
    BpnSeries *series = &arrangement->panel->series[rank];
    int64_t cell = (position - series->start) / request->stride;

    /* The backend empties the file when it gives up, so the passes may not see the same rows. */
    if (cell < 0 || cell >= series->length)
        return;
    if (series->has_row[cell])
        note_fault(arrangement, BPN_TIME_IS_REPEATED, rank, position);
    series->has_row[cell] = true;
    series->values[cell] = row->target;
    if (row->target < 0)
        series->first_negative = (int32_t)BPN_MIN(series->first_negative, cell);
    for (int32_t f = 0; f < request->feature_count; f++)
        series->features[cell * request->feature_count + f] =
            feature_value(&request->features[f], row->features[f]);
}

/* Features are carried on, or their absence would give the zeros away. */
static void fill_absent_cells(const BpnPanel *panel, BpnSeries *series)
{
    int64_t width = panel->request->feature_count;

    for (int32_t cell = 1; cell < series->length; cell++) {
        if (series->has_row[cell])
            continue;

        bool is_past = bpn_cell_position(panel, series, cell) <= panel->latest;

        series->values[cell] = panel->request->absent_is_zero && is_past ? 0 : NAN;
        memcpy(series->features + cell * width, series->features + (cell - 1) * width,
               width * sizeof(double));
    }
}

typedef struct Gaps {
    int32_t commonest; /* by Boyer and Moore's vote, which finds a majority if there is one */
    int64_t lead;
    int64_t all;
    int64_t single;
    int64_t of_commonest; /* these two are right if it was known beforehand */
    int32_t stray_series;
    int32_t stray_cell;
} Gaps;

static Gaps count_gaps(const BpnPanel *panel, int32_t commonest)
{
    Gaps gaps = {0};

    for (int32_t s = 0; s < panel->request->series_count; s++)
        for (int32_t cell = 1, last = 0; cell < panel->series[s].length; cell++) {
            if (!panel->series[s].has_row[cell])
                continue;

            int32_t gap = cell - last;

            last = cell;
            gaps.commonest = gaps.lead == 0 ? gap : gaps.commonest;
            gaps.lead += gap == gaps.commonest ? 1 : -1;
            gaps.all++;
            gaps.single += gap == 1;
            gaps.of_commonest += gap == commonest;
            if (gaps.stray_cell == 0 && commonest > 1 && gap % commonest != 0) {
                gaps.stray_series = s;
                gaps.stray_cell = cell;
            }
        }
    return gaps;
}

/* The step divides every gap, so one stray row makes it shorter than anyone meant. */
static void check_step(Arrangement *arrangement)
{
    const BpnPanel *panel = arrangement->panel;
    Gaps gaps = count_gaps(panel, 0);
    bool may_be_rare = panel->request->absent_is_zero && panel->request->unit != BPN_MICROSECONDS;

    if (gaps.all < FEW_GAPS || 2 * gaps.single > gaps.all)
        return;
    gaps = count_gaps(panel, gaps.commonest);
    if ((double)gaps.of_commonest >= MOST_OF_ANOTHER_GAP * (double)gaps.all ||
        (!may_be_rare && (double)gaps.single < LEAST_SINGLE_STEPS * (double)gaps.all))
        note_fault(arrangement, BPN_TIMES_ARE_UNEVEN, gaps.stray_series,
                   bpn_cell_position(panel, &panel->series[gaps.stray_series], gaps.stray_cell));
}

static void check_future(Arrangement *arrangement, int32_t rank)
{
    const BpnPanel *panel = arrangement->panel;
    const BpnSeries *series = &panel->series[rank];

    for (int32_t cell = series->past;
         series->past > 0 && cell < series->past + panel->request->horizon; cell++)
        if (cell >= series->length || !series->has_row[cell])
            note_fault(arrangement, BPN_FUTURE_IS_ABSENT, rank,
                       bpn_cell_position(panel, series, cell));
}

static int32_t steps_in(int64_t period, int64_t stride)
{
    return period % stride == 0 && period / stride <= FINEST_SEASON ? (int32_t)(period / stride)
                                                                    : 1;
}

static void find_seasons(BpnPanel *panel)
{
    int64_t stride = panel->request->stride;

    if (panel->request->unit == BPN_MONTHS) {
        panel->season = steps_in(12, stride);
    } else if (panel->request->unit == BPN_MICROSECONDS && stride % BPN_DAY_MICROSECONDS != 0) {
        panel->season = steps_in(BPN_DAY_MICROSECONDS, stride);
        panel->long_season = panel->season > 1 ? 7 * panel->season : 0;
    } else {
        int64_t days = panel->request->unit == BPN_DAYS ? stride : stride / BPN_DAY_MICROSECONDS;

        panel->season = days == 1 ? 7 : days % 7 == 0 ? steps_in(364, days) : 1;
        panel->long_season = days == 1 ? 364 : 0;
    }
}

static bool allocate_totals(BpnPanel *panel)
{
    int64_t stride = panel->request->stride;
    int64_t start = panel->latest;

    for (int32_t s = 0; s < panel->request->series_count; s++)
        start = BPN_MIN(start, panel->series[s].start);

    int64_t steps = (panel->latest - start) / stride + 1;

    panel->total_count = BPN_MIN(steps, MOST_TOTALS) + 1;
    panel->totals_start = start + (steps - BPN_MIN(steps, MOST_TOTALS)) * stride;
    panel->totals = BPN_JOB_NEW(panel->job, BpnTotals, panel->total_count);
    panel->index = BPN_JOB_NEW(panel->job, double, panel->total_count);
    return panel->totals && panel->index;
}

bool bpn_arrange_series(BpnJob *job, const BpnForecastRequest *request, BpnPanel *panel,
                        BpnForecastResult *result)
{
    Arrangement arrangement = {panel, result, BPN_JOB_NEW(job, int64_t, request->series_count)};

    *panel = (BpnPanel){.job = job,
                        .request = request,
                        .series = BPN_JOB_NEW(job, BpnSeries, request->series_count),
                        .latest = -BPN_FARTHEST_POSITION};
    if (job->channel.file_count == 0)
        return BPN_FAIL(&job->error, BPN_ERR_SYSTEM, "Raise the server's limit of open files.",
                        "bpn_worker did not receive the file of rows");
    if (!panel->series || !arrangement.ends)
        return false;
    for (int32_t s = 0; s < request->series_count; s++) {
        panel->series[s].start = BPN_FARTHEST_POSITION;
        arrangement.ends[s] = -BPN_FARTHEST_POSITION;
    }
    if (!visit_rows(&arrangement, note_extent) || !allocate_cells(&arrangement) ||
        !allocate_totals(panel) || !visit_rows(&arrangement, place_row))
        return false;
    for (int32_t s = 0; s < request->series_count; s++)
        fill_absent_cells(panel, &panel->series[s]);
    if (!request->step_is_given)
        check_step(&arrangement);
    find_seasons(panel);
    bpn_go_back_to(panel, panel->latest);
    for (int32_t s = 0; s < request->series_count; s++)
        if (request->feature_count > 0 && !request->backtests)
            check_future(&arrangement, s);
    return bpn_poll_job(job);
}
