/* The times of a forecast's rows, the step that they keep to, and the times that follow. */
#ifndef BPN_CALENDAR_H
#define BPN_CALENDAR_H

#include "pg/bpn.h"

#include "datatype/timestamp.h"

#include "protocol/forecast.h"

#define BPN_TIMES_HINT                                                                             \
    "Round the times with date_trunc(), set TimeZone to the zone that they were rounded in, or "   \
    "give the option \"step\"."

/* What some times have in common on a clock in the session's time zone, and one of them. */
typedef struct BpnRhythm {
    int64 microseconds; /* as its type counts them */
    int32 day;          /* from the start of 2000 */
    int32 month;        /* likewise */

    /* A time of day that daylight saving skips reads as a later one, which may stand for either. */
    int64 times_of_day[2];
    int32 least_day; /* of the month: its last day stands for any later one too */
    int32 most_day;
} BpnRhythm;

typedef struct BpnCalendar {
    Oid type; /* date, timestamp or timestamptz */
    const char *column;
    struct moments_hash *codes;
    int32 moment_count;
    int32 moment_capacity;
    BpnRhythm *moments; /* of each time alone, by its code */

    /* For each unit, what divides all gaps within a series: 0 before the first, -1 if none does. */
    int64 divisors[BPN_MONTHS + 1];
    BpnTimeUnit unit;
    int64 stride;
} BpnCalendar;

BpnCalendar bpn_create_calendar(Oid type, const char *column);

int64 bpn_time_of(const BpnCalendar *calendar, Datum time);
uint32 bpn_time_code(BpnCalendar *calendar, int64 time);
/* For a parallel worker, whose codes only spare it from taking a time apart again. */
void bpn_forget_times(BpnCalendar *calendar);

/* For times of one series. Neither their order nor their grouping affects the step. */
void bpn_join_rhythms(BpnCalendar *calendar, BpnRhythm *rhythm, const BpnRhythm *other);
/* Adds what another calendar has found in other rows. */
void bpn_add_divisors(BpnCalendar *calendar, const int64 *divisors);

/* `given` is NULL, or has months, days or a time but only one of them. */
void bpn_settle_step(BpnCalendar *calendar, const Interval *given, BpnForecastRequest *request);

TimestampTz bpn_time_at(const BpnCalendar *calendar, const BpnRhythm *rhythm, int64 position);
/* As the column's type spells it. */
char *bpn_spell_time(const BpnCalendar *calendar, const BpnRhythm *rhythm, int64 position);
char *bpn_spell_step(const BpnCalendar *calendar);

#endif
