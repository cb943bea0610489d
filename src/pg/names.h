/* A NOTICE that lists the columns, or the values, that it is about. */
#ifndef BPN_NAMES_H
#define BPN_NAMES_H

#include "pg/bpn.h"

#include "lib/stringinfo.h"

/* Zeroed, it is empty. */
typedef struct BpnNames {
    StringInfoData text;
    int count;
} BpnNames;

/* `remark` and `hint` may be NULL. With no names there is no notice. */
void bpn_add_name(BpnNames *names, const char *name, const char *remark);
void bpn_notify(BpnNames *names, const char *subject, const char *hint);

#endif
