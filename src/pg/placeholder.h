/* Until bpn is loaded, its settings are placeholders, to which a session may give any value. */
#ifndef BPN_PLACEHOLDER_H
#define BPN_PLACEHOLDER_H

#include "pg/bpn.h"

/*
 * Call it before an administrator's setting is defined. A value from a connection's options takes
 * the place of the server's, and defining the setting would then lose both and leave the default.
 */
void bpn_refuse_session_value(const char *name);

#endif
