/*
 * The step is the longest that divides every gap within a series: in months if each series keeps to
 * one day of the month, else in days if it keeps to one time of day, else in microseconds. Series
 * need not keep to the same ones. Each different time is taken apart only once.
 */
#include "pg/forecast/calendar.h"

#include "catalog/pg_type.h"
#include "utils/builtins.h"
#include "utils/date.h"
#include "utils/datetime.h"
#include "utils/timestamp.h"

#include "model/random.h"

#define NO_DIVISOR (-1)
#define LONGEST_MONTH 31

typedef struct MomentCode {
    int64 time;
    uint32 code;
    char status;
} MomentCode;

#define SH_PREFIX moments
#define SH_ELEMENT_TYPE MomentCode
#define SH_KEY_TYPE int64
#define SH_KEY time
#define SH_HASH_KEY(table, key) ((uint32)bpn_random((uint64)(key), 0))
#define SH_EQUAL(table, a, b) ((a) == (b))
#define SH_SCOPE static inline
#define SH_DECLARE
#define SH_DEFINE
#include "lib/simplehash.h"

BpnCalendar bpn_create_calendar(Oid type, const char *column)
{
    return (BpnCalendar){.type = type,
                         .column = column,
                         .codes = moments_create(CurrentMemoryContext, 1024, NULL),
                         .moment_capacity = 1024,
                         .moments = palloc(1024 * sizeof(BpnRhythm))};
}

__attribute__((noreturn)) static void refuse_far_time(const BpnCalendar *calendar)
{
    BPN_ERROR(ERRCODE_DATETIME_VALUE_OUT_OF_RANGE,
              "Leave out infinite and far-off times, or ask for a shorter horizon.",
              "column \"%s\" has a time, or would be forecast to one, that is out of range",
              calendar->column);
}

static TimestampTz in_session_zone(Timestamp clock)
{
    return DatumGetTimestampTz(
        DirectFunctionCall1(timestamp_timestamptz, TimestampGetDatum(clock)));
}

/* The time of day that was skipped, and reads as this moment; else the moment's own. */
static int64 skipped_time_of_day(const BpnRhythm *moment, int zone)
{
    struct pg_tm tm;
    fsec_t fraction;
    int earlier_zone = zone;

    timestamp2tm(moment->microseconds - USECS_PER_DAY, &earlier_zone, &tm, &fraction, NULL, NULL);

    int64 skipped = moment->times_of_day[0] - (earlier_zone - zone) * USECS_PER_SEC;

    return earlier_zone > zone && skipped >= 0 &&
                   in_session_zone(moment->day * USECS_PER_DAY + skipped) == moment->microseconds
               ? skipped
               : moment->times_of_day[0];
}

static BpnRhythm take_apart(const BpnCalendar *calendar, int64 time)
{
    int64 unit = calendar->type == DATEOID ? USECS_PER_DAY : 1;
    bool zoned = calendar->type == TIMESTAMPTZOID;
    struct pg_tm tm;
    fsec_t fraction;
    int zone = 0;

    if (time > BPN_FARTHEST_POSITION / unit || time < MIN_TIMESTAMP / unit ||
        timestamp2tm(time * unit, zoned ? &zone : NULL, &tm, &fraction, NULL, NULL) != 0)
        refuse_far_time(calendar);

    bool ends_month = tm.tm_mday == day_tab[isleap(tm.tm_year)][tm.tm_mon - 1];
    BpnRhythm moment = {.microseconds = time * unit,
                        .day = date2j(tm.tm_year, tm.tm_mon, tm.tm_mday) - POSTGRES_EPOCH_JDATE,
                        .month = (tm.tm_year - 2000) * MONTHS_PER_YEAR + tm.tm_mon - 1,
                        .times_of_day = {tm.tm_hour * USECS_PER_HOUR +
                                         tm.tm_min * USECS_PER_MINUTE + tm.tm_sec * USECS_PER_SEC +
                                         fraction},
                        .least_day = tm.tm_mday,
                        .most_day = ends_month ? LONGEST_MONTH : tm.tm_mday};

    moment.times_of_day[1] = zoned ? skipped_time_of_day(&moment, zone) : moment.times_of_day[0];
    return moment;
}

int64 bpn_time_of(const BpnCalendar *calendar, Datum time)
{
    return calendar->type == DATEOID ? DatumGetDateADT(time) : DatumGetTimestamp(time);
}

uint32 bpn_time_code(BpnCalendar *calendar, int64 time)
{
    bool found;
    MomentCode *entry = moments_insert(calendar->codes, time, &found);

    if (found)
        return entry->code;
    if (calendar->moment_count == BPN_MOST_FORECASTS)
        BPN_ERROR(ERRCODE_PROGRAM_LIMIT_EXCEEDED, BPN_TIMES_HINT,
                  "column \"%s\" has more than %d different times", calendar->column,
                  BPN_MOST_FORECASTS);
    if (calendar->moment_count == calendar->moment_capacity) {
        calendar->moment_capacity *= 2;
        calendar->moments =
            repalloc_huge(calendar->moments, calendar->moment_capacity * sizeof(BpnRhythm));
    }
    calendar->moments[calendar->moment_count] = take_apart(calendar, time);
    return entry->code = (uint32)calendar->moment_count++;
}

void bpn_forget_times(BpnCalendar *calendar)
{
    moments_reset(calendar->codes);
    calendar->moment_count = 0;
}

static void note_gap(int64 *divisor, int64 gap)
{
    if (*divisor == 1 || *divisor == NO_DIVISOR)
        return;
    for (gap = gap < 0 ? -gap : gap; *divisor != 0;) {
        int64 rest = gap % *divisor;

        gap = *divisor;
        *divisor = rest;
    }
    *divisor = gap;
}

static bool stands_for(const BpnRhythm *rhythm, int64 time_of_day)
{
    return rhythm->times_of_day[0] == time_of_day || rhythm->times_of_day[1] == time_of_day;
}

void bpn_join_rhythms(BpnCalendar *calendar, BpnRhythm *rhythm, const BpnRhythm *other)
{
    int64 *divisors = calendar->divisors;
    int64 *times = rhythm->times_of_day;

    for (int t = 0; t < 2; t++)
        times[t] = stands_for(other, times[t]) ? times[t] : times[1 - t];
    if (!stands_for(other, times[0]))
        divisors[BPN_DAYS] = divisors[BPN_MONTHS] = NO_DIVISOR;
    rhythm->least_day = Max(rhythm->least_day, other->least_day);
    rhythm->most_day = Min(rhythm->most_day, other->most_day);
    if (rhythm->least_day > rhythm->most_day)
        divisors[BPN_MONTHS] = NO_DIVISOR;
    note_gap(&divisors[BPN_MONTHS], other->month - rhythm->month);
    note_gap(&divisors[BPN_DAYS], other->day - rhythm->day);
    note_gap(&divisors[BPN_MICROSECONDS], other->microseconds - rhythm->microseconds);
}

void bpn_add_divisors(BpnCalendar *calendar, const int64 *divisors)
{
    for (size_t unit = 0; unit < lengthof(calendar->divisors); unit++)
        if (divisors[unit] == NO_DIVISOR)
            calendar->divisors[unit] = NO_DIVISOR;
        else
            note_gap(&calendar->divisors[unit], divisors[unit]);
}

static bool try_step(BpnCalendar *calendar, BpnTimeUnit unit, int64 stride)
{
    calendar->unit = unit;
    calendar->stride = stride;
    return stride > 0 && calendar->divisors[unit] != NO_DIVISOR &&
           calendar->divisors[unit] % stride == 0;
}

static void take_step(BpnCalendar *calendar, const Interval *step)
{
    bool fits;

    if (calendar->type == DATEOID && step->time % USECS_PER_DAY != 0)
        BPN_ERROR(ERRCODE_INVALID_PARAMETER_VALUE, "Give whole days, or cast it to timestamp.",
                  "option \"step\" has a part of a day, but column \"%s\" is a date",
                  calendar->column);
    if (step->month > 0)
        fits = try_step(calendar, BPN_MONTHS, step->month);
    else if (step->day == 0)
        fits = try_step(calendar, BPN_MICROSECONDS, step->time);
    else /* Days of UTC are not those of a zone with daylight saving. */
        fits = try_step(calendar, BPN_DAYS, step->day) ||
               (step->day < BPN_FARTHEST_POSITION / USECS_PER_DAY &&
                try_step(calendar, BPN_MICROSECONDS, step->day * USECS_PER_DAY));
    if (!fits)
        BPN_ERROR(ERRCODE_DATA_EXCEPTION,
                  "Round the times with date_trunc(), or set TimeZone to the zone that they were "
                  "rounded in.",
                  "column \"%s\" has times that are not a whole number of option \"step\" apart",
                  calendar->column);
}

static int64 position_of(const BpnRhythm *moment, BpnTimeUnit unit)
{
    switch (unit) {
    case BPN_MICROSECONDS:
        return moment->microseconds;
    case BPN_DAYS:
        return moment->day;
    case BPN_MONTHS:
        return moment->month;
    }
    pg_unreachable();
}

void bpn_settle_step(BpnCalendar *calendar, const Interval *given, BpnForecastRequest *request)
{
    const int64 *divisors = calendar->divisors;

    if (given)
        take_step(calendar, given);
    else if (!try_step(calendar, BPN_MONTHS, divisors[BPN_MONTHS]) &&
             !try_step(calendar, BPN_DAYS, divisors[BPN_DAYS]) &&
             !try_step(calendar, BPN_MICROSECONDS, divisors[BPN_MICROSECONDS]))
        BPN_ERROR(ERRCODE_DATA_EXCEPTION, "Give the option \"step\", such as \"1 day\".",
                  "no series has two different times in column \"%s\" to find the step from",
                  calendar->column);
    if (calendar->stride > BPN_FARTHEST_POSITION / BPN_BACKTEST_FOLDS / request->horizon)
        refuse_far_time(calendar);
    request->unit = calendar->unit;
    request->stride = calendar->stride;
    request->step_is_given = given != NULL;
    request->time_count = calendar->moment_count;
    request->positions = palloc(calendar->moment_count * sizeof(int64));
    for (int32 m = 0; m < calendar->moment_count; m++)
        request->positions[m] = position_of(&calendar->moments[m], calendar->unit);
}

static int64 day_in_month(const BpnCalendar *calendar, int64 position, int32 day_of_month)
{
    int month = (int)(position % MONTHS_PER_YEAR + MONTHS_PER_YEAR) % MONTHS_PER_YEAR;
    int64 year = 2000 + (position - month) / MONTHS_PER_YEAR;

    if (year >= JULIAN_MAXYEAR)
        refuse_far_time(calendar);
    return date2j((int)year, month + 1, Min(day_of_month, day_tab[isleap(year)][month])) -
           POSTGRES_EPOCH_JDATE;
}

/* As the column's type counts microseconds. */
static int64 column_time(const BpnCalendar *calendar, const BpnRhythm *rhythm, int64 position)
{
    if (calendar->unit == BPN_MICROSECONDS)
        return position;

    int64 day =
        calendar->unit == BPN_DAYS ? position : day_in_month(calendar, position, rhythm->most_day);

    if (day > BPN_FARTHEST_POSITION / USECS_PER_DAY)
        refuse_far_time(calendar);

    Timestamp clock = day * USECS_PER_DAY + rhythm->times_of_day[0];

    return calendar->type == TIMESTAMPTZOID ? in_session_zone(clock) : clock;
}

TimestampTz bpn_time_at(const BpnCalendar *calendar, const BpnRhythm *rhythm, int64 position)
{
    int64 time = column_time(calendar, rhythm, position);

    return calendar->type == TIMESTAMPTZOID ? time : in_session_zone(time);
}

char *bpn_spell_time(const BpnCalendar *calendar, const BpnRhythm *rhythm, int64 position)
{
    int64 time = column_time(calendar, rhythm, position);

    if (calendar->type == DATEOID)
        return DatumGetCString(
            DirectFunctionCall1(date_out, DateADTGetDatum(time / USECS_PER_DAY)));
    return DatumGetCString(DirectFunctionCall1(
        calendar->type == TIMESTAMPOID ? timestamp_out : timestamptz_out, TimestampGetDatum(time)));
}

char *bpn_spell_step(const BpnCalendar *calendar)
{
    Interval step = {.time = calendar->unit == BPN_MICROSECONDS ? calendar->stride : 0,
                     .day = calendar->unit == BPN_DAYS ? (int32)calendar->stride : 0,
                     .month = calendar->unit == BPN_MONTHS ? (int32)calendar->stride : 0};

    return DatumGetCString(DirectFunctionCall1(interval_out, IntervalPGetDatum(&step)));
}
