/* Defines the bpn.* settings. */
#include "pg/settings.h"

#include <limits.h>

#include "miscadmin.h"
#include "utils/guc.h"
#include "utils/guc_tables.h"

int bpn_device = BPN_DEVICE_AUTO;
int bpn_progress_interval = 5000;
bool bpn_enable_batch = true;
bool bpn_enable_fused = true;
int bpn_model_cache_size = 64 * 1024;
int bpn_idle_timeout = 300;

static int gpu = 0;
static int gpu_memory_limit = 0;
static int memory_limit = 2 * 1024 * 1024;
static int cpu_threads = 0;
static int max_jobs = 4;
static const struct config_generic *memory_limit_setting;

static const struct config_enum_entry devices[] = {
    {"auto", BPN_DEVICE_AUTO, false},
    {"cpu", BPN_DEVICE_CPU, false},
    {"cuda", BPN_DEVICE_CUDA, false},
    {NULL, 0, false},
};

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

BpnSettings bpn_current_settings(void)
{
    return (BpnSettings){
        .device = bpn_device,
        .enable_fused = bpn_enable_fused,
        .progress_ms = bpn_progress_interval,
        .gpu = gpu,
        .cpu_threads = cpu_threads,
        .max_jobs = max_jobs,
        .memory_limit = (int64)memory_limit * 1024,
        .memory_limit_is_default = memory_limit_setting->source == PGC_S_DEFAULT,
        .shared_buffers = (int64)NBuffers * BLCKSZ,
        .gpu_memory_limit = (int64)gpu_memory_limit * 1024,
    };
}

/* The variable's initial value is the setting's default. */
static void define_int(const char *name, const char *description, int *variable, int low, int high,
                       GucContext context, int flags)
{
    DefineCustomIntVariable(name, description, NULL, variable, *variable, low, high, context, flags,
                            NULL, NULL, NULL);
}

static void define_bool(const char *name, const char *description, bool *variable)
{
    DefineCustomBoolVariable(name, description, NULL, variable, *variable, PGC_USERSET, 0, NULL,
                             NULL, NULL);
}

/*
 * Until bpn is loaded, its settings are placeholders, to which a session may give any value. One
 * from a connection's options takes the place of the server's, and defining the setting would then
 * lose both and leave the default.
 */
static void refuse_session_value(const char *name)
{
    const struct config_generic *setting = find_setting(name);

    if (setting && setting->reset_source > PGC_S_ARGV)
        BPN_ERROR(ERRCODE_CANT_CHANGE_RUNTIME_PARAM,
                  "Remove it from the options of the connection, role or database, and reconnect.",
                  "parameter \"%s\" can be set only in the server's configuration", name);
}

void bpn_define_settings(void)
{
    static const char *const administrators[] = {"bpn.gpu",          "bpn.gpu_memory_limit",
                                                 "bpn.memory_limit", "bpn.cpu_threads",
                                                 "bpn.max_jobs",     "bpn.idle_timeout"};

    for (size_t s = 0; s < lengthof(administrators); s++)
        refuse_session_value(administrators[s]);

    DefineCustomEnumVariable("bpn.device", "Where jobs run, unless their options say.", NULL,
                             &bpn_device, bpn_device, devices, PGC_USERSET, 0, NULL, NULL, NULL);
    define_int("bpn.progress_interval", "Time between a job's progress notices; 0 sends none.",
               &bpn_progress_interval, 0, INT_MAX, PGC_USERSET, GUC_UNIT_MS);
    define_bool("bpn.enable_batch", "Lets the planner predict many rows at a time.",
                &bpn_enable_batch);
    define_bool("bpn.enable_fused", "Lets the GPU train with fused kernels.", &bpn_enable_fused);
    define_int("bpn.model_cache_size", "Memory for the decoded models that a session is not using.",
               &bpn_model_cache_size, 0, INT_MAX, PGC_USERSET, GUC_UNIT_KB);

    define_int("bpn.gpu", "The number of the GPU to use.", &gpu, 0, 255, PGC_SIGHUP, 0);
    define_int("bpn.gpu_memory_limit",
               "GPU memory for each job; 0 shares the GPU among bpn.max_jobs.", &gpu_memory_limit,
               0, INT_MAX, PGC_SIGHUP, GUC_UNIT_KB);
    define_int("bpn.memory_limit", "Memory for each job's networks and rows.", &memory_limit, 64,
               INT_MAX, PGC_SIGHUP, GUC_UNIT_KB);
    memory_limit_setting = find_setting("bpn.memory_limit");
    define_int("bpn.cpu_threads", "Threads for each job; 0 chooses from the number of cores.",
               &cpu_threads, 0, 256, PGC_SIGHUP, 0);
    define_int("bpn.max_jobs", "Jobs that run at once; others wait.", &max_jobs, 1, 1024,
               PGC_SIGHUP, 0);
    define_int("bpn.idle_timeout", "Idle time after which the worker exits; 0 keeps it.",
               &bpn_idle_timeout, 0, INT_MAX, PGC_SIGHUP, GUC_UNIT_S);
#if PG_VERSION_NUM >= 150000
    MarkGUCPrefixReserved("bpn");
#else
    EmitWarningsOnPlaceholders("bpn");
#endif
}
