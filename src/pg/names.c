/* Names the first few, and counts the rest. */
#include "pg/names.h"

#define MOST_NAMED 8

void bpn_add_name(BpnNames *names, const char *name, const char *remark)
{
    if (names->count++ == 0)
        initStringInfo(&names->text);
    if (names->count > MOST_NAMED)
        return;
    appendStringInfo(&names->text, "%s\"%s\"", names->count > 1 ? ", " : "", name);
    if (remark)
        appendStringInfo(&names->text, " (%s)", remark);
}

void bpn_notify(BpnNames *names, const char *subject, const char *hint)
{
    if (names->count > MOST_NAMED)
        appendStringInfo(&names->text, " and %d more", names->count - MOST_NAMED);
    if (names->count > 0)
        ereport(NOTICE, errmsg("%s: %s", subject, names->text.data),
                hint ? errhint("%s", hint) : 0);
}
