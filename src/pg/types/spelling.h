/* Tells whether text spells a number or a date, and reads it if it does so plainly. */
#ifndef BPN_SPELLING_H
#define BPN_SPELLING_H

#include "pg/types/values.h"

typedef enum BpnSpelling {
    BPN_SPELT_WORD, /* anything else */
    BPN_SPELT_INTEGER,
    BPN_SPELT_DECIMAL,
    BPN_SPELT_CODE, /* digits that a number would not keep: 007, or too many for a double */
    BPN_SPELT_DATE,
    BPN_SPELT_TIMESTAMP,
    BPN_SPELT_TIMESTAMPTZ,

    /* These mean different things in different countries, so they are never read. */
    BPN_SPELT_LOCAL_POINT, /* $1,234.50 or 8.9% */
    BPN_SPELT_LOCAL_COMMA, /* 8,9 or 1.234,50 */
    BPN_SPELT_LOCAL_DATE,  /* 03/04/2024 */
    BPN_SPELT_WORDY_DATE   /* Mar 4, 2024 or 2024-03-04 18:30 UTC */
} BpnSpelling;
#define BPN_SPELLINGS (BPN_SPELT_WORDY_DATE + 1)

/* Sets of spellings. */
#define BPN_PLAIN_NUMBERS (1 << BPN_SPELT_INTEGER | 1 << BPN_SPELT_DECIMAL | 1 << BPN_SPELT_CODE)
#define BPN_ISO_DATES (1 << BPN_SPELT_DATE | 1 << BPN_SPELT_TIMESTAMP | 1 << BPN_SPELT_TIMESTAMPTZ)
#define BPN_LOCAL_NUMBERS (1 << BPN_SPELT_LOCAL_POINT | 1 << BPN_SPELT_LOCAL_COMMA)
#define BPN_LOCAL_DATES (1 << BPN_SPELT_LOCAL_DATE | 1 << BPN_SPELT_WORDY_DATE)

static inline bool bpn_spelt_as(BpnSpelling spelling, int set)
{
    return (1 << spelling & set) != 0;
}

/* Outer spaces do not count. `number` is NaN unless the text is a plain number or an ISO date. */
BpnSpelling bpn_read_spelling(const char *text, int length, double *number);

/* What a column makes of a value, by its `reading`. The value may be text, or of its own type. */
BpnScalar bpn_apply_reading(const BpnColumn *column, BpnScalar given);

#endif
