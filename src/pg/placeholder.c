#include "pg/placeholder.h"

#include "utils/guc_tables.h"

static const struct config_generic *find_setting(const char *name)
{
#if PG_VERSION_NUM >= 160000
    return find_option(name, false, true, ERROR);
#else
    struct config_generic **settings = get_guc_variables();

    for (int s = 0; s < GetNumConfigOptions(); s++)
        if (pg_strcasecmp(settings[s]->name, name) == 0)
            return settings[s];
    return NULL;
#endif
}

void bpn_refuse_session_value(const char *name)
{
    const struct config_generic *setting = find_setting(name);

    if (setting && setting->reset_source > PGC_S_ARGV)
        BPN_ERROR(ERRCODE_CANT_CHANGE_RUNTIME_PARAM,
                  "Remove it from the options of the connection, role or database, and reconnect.",
                  "parameter \"%s\" can be set only in the server's configuration", name);
}
