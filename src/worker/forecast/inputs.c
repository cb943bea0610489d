/*
 * A row has the window's values, the calendar, and the features known in advance. Values are given
 * as their distance from the plain blend over the window's scale, so all series look alike.
 */
#include "worker/forecast/inputs.h"

#define RECENT_VALUES 8
#define SEASONAL_VALUES 4
#define BLOCKS 4
#define LONG_VALUES 5
#define TRAITS 7
#define WINDOW_VALUES                                                                              \
    (BPN_PLAIN_FORECASTS + RECENT_VALUES + SEASONAL_VALUES + 2 + BLOCKS + LONG_VALUES + TRAITS)
#define CALENDAR_FIELDS 3
#define FEATURE_VALUES 4 /* beside the feature itself */
#define FEATURE_STEPS 112
#define MOST_PLACES 53
#define FARTHEST 30 /* in scales */
#define YEAR_DAYS 365.2425

typedef struct Row {
    const BpnWindow *window;
    int64_t cell;
    double plain;
    float *next;
} Row;

static void put(Row *row, double value)
{
    *row->next++ = (float)(value > 1e30 ? 1e30 : value < -1e30 ? -1e30 : value);
}

static void put_change(Row *row, double change)
{
    double scaled = change / row->window->scale;

    put(row, scaled > FARTHEST ? FARTHEST : scaled < -FARTHEST ? -FARTHEST : scaled);
}

static void put_value(Row *row, double value)
{
    put_change(row, value - row->plain);
}

/* How far a cell stood out from the same place in the seasons round it, as a holiday does. */
static double oddity_at(const BpnWindow *window, int64_t cell)
{
    int32_t season = window->panel->season;

    return bpn_past_value(window, cell) -
           (bpn_past_value(window, cell - season) + bpn_past_value(window, cell + season)) / 2;
}

static void put_past(Row *row)
{
    const BpnWindow *window = row->window;
    int32_t season = window->panel->season;
    int32_t period = window->panel->long_season;
    int64_t place = bpn_same_place(window, row->cell, season);
    int64_t long_place = period > 0 ? bpn_same_place(window, row->cell, period) : -LONG_VALUES;

    for (int64_t age = 1; age <= RECENT_VALUES; age++)
        put_change(row, bpn_past_value(window, window->origin - age) - window->recent_mean);
    for (int64_t s = 0; s < SEASONAL_VALUES; s++)
        put_value(row, bpn_past_value(window, place - s * season));
    put_value(row, bpn_past_value(window, place - 1));
    put_value(row, bpn_past_value(window, bpn_same_place(window, row->cell + 1, season)));
    for (int32_t b = 0; b < BLOCKS; b++)
        put_change(row,
                   b < window->block_count ? window->block_means[b] - window->recent_mean : NAN);
    /* A date of last year is one or two days before the same weekday. */
    for (int64_t earlier = 0; earlier < LONG_VALUES - 2; earlier++)
        put_change(row, oddity_at(window, long_place - earlier));
    put_change(row, oddity_at(window, long_place - period));
    put_value(row, bpn_past_value(window, long_place - period));
}

static void put_traits(Row *row, int32_t step, double scale_limit)
{
    const BpnWindow *window = row->window;

    put(row, log(step));
    put(row, log(window->scale / scale_limit));
    put(row, asinh(row->plain / window->scale));
    put(row, log(window->step_change / window->scale + 0.01));
    put(row, log(window->deviation / window->scale + 0.01));
    put(row, log(bpn_past_error(window, step) / window->scale));
    put(row, window->zeros);
}

static double fraction_of(double number)
{
    return number - floor(number);
}

/* The place in the season, that in the long season, and that in the month. */
static void put_calendar(Row *row)
{
    const BpnPanel *panel = row->window->panel;
    const BpnForecastRequest *request = panel->request;
    double position = (double)bpn_cell_position(panel, row->window->series, row->cell);
    double steps = floor(position / (double)request->stride) + 0.5;
    double days = request->unit == BPN_DAYS ? position : position / BPN_DAY_MICROSECONDS;
    bool is_daily = panel->long_season == 364;

    put(row, floor(fraction_of(steps / panel->season) * BPN_MIN(panel->season, MOST_PLACES)));
    put(row, is_daily             ? floor(fraction_of(days / YEAR_DAYS) * 12)
             : panel->long_season ? floor(fraction_of(steps / panel->long_season) * 7)
                                  : 0);
    put(row, is_daily ? floor(fraction_of(days / YEAR_DAYS * 12) * 6) : 0);
}

static double feature_at(const BpnWindow *window, int32_t feature, int64_t cell)
{
    return cell >= 0 && cell < window->series->length
               ? window->series->features[cell * window->panel->request->feature_count + feature]
               : NAN;
}

/* How far a feature was from its value in the row's cell. Two categories are 0 or 1 apart. */
static double feature_gap(const Row *row, int32_t feature, int64_t cell)
{
    double now = feature_at(row->window, feature, row->cell);
    double then = feature_at(row->window, feature, cell);

    if (row->window->panel->request->features[feature].code_count == 0)
        return now - then;
    return now != then && !(isnan(now) && isnan(then));
}

/*
 * Series answer a feature differently, so each is asked: a line is fitted to how its changes over
 * a season went with the feature's.
 */
static void put_feature_effect(Row *row, int32_t feature)
{
    const BpnWindow *window = row->window;
    int32_t season = window->origin > 2 * window->panel->season ? window->panel->season : 1;
    double products = 0, squares = 0, gaps = 0, count = 0;

    for (int64_t cell = window->origin - 1; cell >= BPN_MAX(window->origin - FEATURE_STEPS, season);
         cell--) {
        double gap = feature_gap(row, feature, cell);
        double change = feature_gap(row, feature, cell - season) - gap;
        double rise = bpn_past_value(window, cell) - bpn_past_value(window, cell - season);

        if (isnan(change) || isnan(rise))
            continue;
        products += change * rise;
        squares += change * change;
        if (count < RECENT_VALUES * SEASONAL_VALUES) {
            gaps += gap;
            count++;
        }
    }

    double slope = squares > 0 ? products / squares : 0;
    double seasonal_gap =
        feature_gap(row, feature, bpn_same_place(window, row->cell, window->panel->season));

    put(row, count > 0 ? gaps / count : NAN);
    put_change(row, count > 0 ? slope * gaps / count : NAN);
    put_change(row, slope * seasonal_gap);
    put_change(row, slope * feature_gap(row, feature, window->origin - 1));
}

static void write_row(const BpnCaseRows *source, BpnCase at, const BpnWindow *window, float *cells)
{
    int32_t features = window->panel->request->feature_count;
    double forecasts[BPN_PLAIN_FORECASTS];

    bpn_plain_forecasts(window, at.step, forecasts);

    Row row = {window, (int64_t)at.origin + at.step - 1,
               bpn_blend(source->plain, window->kind, forecasts), cells};
    double limit = source->plain->scale_limit;

    for (int p = 0; p < BPN_PLAIN_FORECASTS; p++)
        put_value(&row, forecasts[p]);
    put_past(&row);
    put_traits(&row, at.step, limit);
    put_calendar(&row);
    for (int32_t f = 0; f < features; f++) {
        put(&row, feature_at(window, f, row.cell));
        put_feature_effect(&row, f);
    }
    put_value(&row, source->has_answers ? bpn_case_answer(window->panel, at) : row.plain);
    put(&row, fmin(window->scale / limit, 1));
}

static void gather_rows(const void *context, int64_t first, int64_t count, uint8_t *bytes)
{
    const BpnCaseRows *source = context;
    BpnWindow window = {0};

    for (int64_t r = 0; r < count; r++) {
        BpnCase at = source->cases.each[first + r];

        bpn_turn_to_case(source->cases.panel, at, &window);
        write_row(source, at, &window, (float *)(bytes + r * source->table.row_bytes));
    }
}

static void add_field(BpnTable *table, BpnFieldKind kind, int32_t length, int32_t labels)
{
    table->fields[table->feature_count++] = (BpnField){.kind = kind,
                                                       .cell = BPN_CELL_FLOAT,
                                                       .length = length,
                                                       .offset = table->row_bytes,
                                                       .label_count = labels};
    table->row_bytes += length * (int32_t)sizeof(float);
}

static int32_t count_labels(const BpnKnownFeature *feature)
{
    return BPN_MIN(feature->code_count, BPN_MOST_KNOWN_LABELS);
}

bool bpn_open_case_rows(BpnCaseRows *source, BpnRows *rows)
{
    const BpnPanel *panel = source->cases.panel;
    const BpnForecastRequest *request = panel->request;
    BpnTable *table = &source->table;

    *table = (BpnTable){.rows = source->cases.count,
                        .target_count = 1,
                        .weighted = true,
                        .fields = BPN_JOB_NEW(panel->job, BpnField,
                                              3 + CALENDAR_FIELDS + 2 * request->feature_count)};
    if (!table->fields)
        return false;
    add_field(table, BPN_FIELD_ARRAY, WINDOW_VALUES, 0);
    add_field(table, BPN_FIELD_CATEGORY, 1, BPN_MIN(panel->season, MOST_PLACES));
    add_field(table, BPN_FIELD_CATEGORY, 1, 12);
    add_field(table, BPN_FIELD_CATEGORY, 1, 6);
    for (const BpnKnownFeature *feature = request->features;
         feature < request->features + request->feature_count; feature++) {
        add_field(table, feature->code_count > 0 ? BPN_FIELD_CATEGORY : BPN_FIELD_ARRAY, 1,
                  count_labels(feature));
        add_field(table, BPN_FIELD_ARRAY, FEATURE_VALUES, 0);
    }
    /* The target and the weight. */
    add_field(table, BPN_FIELD_NUMBER, 1, 0);
    add_field(table, BPN_FIELD_NUMBER, 1, 0);
    table->feature_count -= 2;
    if (!bpn_open_rows(panel->job, table, 0, rows))
        return false;
    rows->gather = gather_rows;
    rows->source = source;
    return true;
}
