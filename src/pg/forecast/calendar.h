/* The times of a forecast's rows, the step that they keep to, and the times that follow. */
#ifndef BPN_CALENDAR_H
#define BPN_CALENDAR_H

#include "pg/bpn.h"

#include "datatype/timestamp.h"

#include "protocol/forecast.h"

#define BPN_TIMES_HINT                                                                             \
    "Round the times with date_trunc(), set TimeZone to the zone that they were rounded in, or "   \
    "give the option \"step\"."

/* A time, and how it reads on a clock in the session's time zone. */
typedef struct BpnMoment {
    int64 microseconds; /* as its type counts them */
    int64 time_of_day;
    int32 day;   /* from the start of 2000 */
    int32 month; /* likewise */
    int32 day_of_month;
    bool ends_month;
} BpnMoment;

/* What the times of one series have in common. Zeroed, it has seen none. */
typedef struct BpnRhythm {
    bool has_begun;
    BpnMoment first;
    int64 time_of_day;
    int32 least_day; /* of the month: its last day stands for any later one too */
    int32 most_day;
} BpnRhythm;

typedef struct BpnCalendar {
    Oid type; /* date, timestamp or timestamptz */
    const char *column;
    struct moments_hash *codes;
    int32 moment_count;
    int32 moment_capacity;
    BpnMoment *moments;

    /* For each unit, what divides all gaps within a series: 0 before the first, -1 if none does. */
    int64 divisors[BPN_MONTHS + 1];
    BpnTimeUnit unit;
    int64 stride;
} BpnCalendar;

BpnCalendar bpn_create_calendar(Oid type, const char *column);

/* Returns the time's code. */
uint32 bpn_note_time(BpnCalendar *calendar, BpnRhythm *rhythm, Datum time);

/* `given` is NULL, or has months, days or a time but only one of them. */
void bpn_settle_step(BpnCalendar *calendar, const Interval *given, BpnForecastRequest *request);

TimestampTz bpn_time_at(const BpnCalendar *calendar, const BpnRhythm *rhythm, int64 position);
/* As the column's type spells it. */
char *bpn_spell_time(const BpnCalendar *calendar, const BpnRhythm *rhythm, int64 position);
char *bpn_spell_step(const BpnCalendar *calendar);

#endif
