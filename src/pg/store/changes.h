/* Warns when a new version of a model would break the calls that were written for the active one.
 */
#ifndef BPN_CHANGES_H
#define BPN_CHANGES_H

#include "pg/json.h"

/* Both are full summaries. */
void bpn_warn_of_changes(const char *name, JsonbValue *active, JsonbValue *added);

#endif
