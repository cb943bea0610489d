/* Keys under which different ways to write one category are equal. With no key, `bytes` is NULL. */
#ifndef BPN_LOOSE_KEYS_H
#define BPN_LOOSE_KEYS_H

#include "pg/types/values.h"

/* Whatever the case, outer spaces and Unicode normal form. The text is UTF-8. */
BpnKey bpn_folded_key(const char *text, int length);

/* Of a plain number, so that 4 and 4.0 are equal. It never equals a folded key. */
BpnKey bpn_number_key(const char *text, int length);

/* Of text that PostgreSQL reads as a boolean, such as t or yes. It equals no key of the others. */
BpnKey bpn_boolean_key(const char *text, int length);

#endif
