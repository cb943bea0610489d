/* Asks Linux what this process may use. */
#include "engine/host.h"

#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "engine/blas.h"

int bpn_cpu_count(void)
{
    cpu_set_t allowed;

    return sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : 1;
}

void bpn_describe_host(BpnDeviceInfo *info)
{
    *info = (BpnDeviceInfo){.usable = true, .memory_used = -1};
    snprintf(info->name, sizeof info->name, "%d cores, %s kernels", bpn_cpu_count(),
             bpn_blas_kernels());
    snprintf(info->detail, sizeof info->detail, "%s", bpn_blas_build());
    info->memory_total = (int64_t)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);

    FILE *file = fopen("/proc/self/statm", "r");
    char line[128];

    if (!file)
        return;
    if (fgets(line, sizeof line, file) && strchr(line, ' '))
        info->memory_used = strtoll(strchr(line, ' '), NULL, 10) * sysconf(_SC_PAGESIZE);
    fclose(file);
}
