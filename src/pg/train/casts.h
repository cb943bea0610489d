/* Advice on numbers and dates that are written in a local way. */
#ifndef BPN_CASTS_H
#define BPN_CASTS_H

#include "pg/types/dictionary.h"

/* `values` lists the column's categories that are written so. This gives the SQL that reads them.
 */
char *bpn_cast_advice(const BpnColumn *column, List *values);

/* For plain decimals such as 1.400. */
char *bpn_thousands_advice(const BpnColumn *column);

/* The first of a list of categories, cut to fit in a message. */
char *bpn_shown_value(List *values);

#endif
