/* The session's part of a scan: it counts a parcel's values in the dictionaries, and gives codes.
 */
#ifndef BPN_CODES_H
#define BPN_CODES_H

#include "pg/scan/categories.h"

/* `columns` are those of the parcel's tallies. */
void bpn_give_codes(List *columns, BpnParcel *parcel);

__attribute__((noreturn)) void bpn_refuse_many_classes(const char *column);

#endif
