/*
 * Asks Linux what this process may use. Containers and systemd set limits through cgroups, of
 * version 1 or 2. A limit on any group above the process's own binds it too, and a container may
 * see its own group as the top one, so every folder up to the top is read.
 */
#include "engine/host.h"

#include <limits.h>
#include <math.h>
#include <sched.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define CGROUPS "/sys/fs/cgroup"

/* The file's number in that position, from 0. NaN for "max", -1 or a file that is not there. */
static double read_number(const char *folder, const char *name, int position)
{
    char text[PATH_MAX + 32];
    char *at = text;
    double number = NAN;

    snprintf(text, sizeof text, "%s/%s", folder, name);
    FILE *file = fopen(text, "re");

    if (!file)
        return NAN;
    if (fgets(text, sizeof text, file))
        for (int n = 0; n <= position; n++)
            number = strtod(at, &at);
    fclose(file);
    return number > 0 ? number : NAN;
}

static double memory_of(const char *folder)
{
    return fmin(read_number(folder, "memory.max", 0),
                read_number(folder, "memory.limit_in_bytes", 0));
}

static double cores_of(const char *folder)
{
    return fmin(read_number(folder, "cpu.max", 0) / read_number(folder, "cpu.max", 1),
                read_number(folder, "cpu.cfs_quota_us", 0) /
                    read_number(folder, "cpu.cfs_period_us", 0));
}

static bool is_listed(const char *controller, char *list)
{
    for (const char *name; (name = strsep(&list, ","));)
        if (strcmp(name, controller) == 0)
            return true;
    return false;
}

/* Each line is "id:controllers:path". Version 2 names no controller, and has one tree for all. */
static double lowest_limit(const char *controller, double (*limit_of)(const char *folder))
{
    FILE *groups = fopen("/proc/self/cgroup", "re");
    char line[PATH_MAX];
    char folder[PATH_MAX];
    double lowest = INFINITY;

    if (!groups)
        return lowest;
    while (fgets(line, sizeof line, groups)) {
        char *rest = line;

        strsep(&rest, ":");
        char *controllers = strsep(&rest, ":");

        if (!rest || (*controllers && !is_listed(controller, controllers)))
            continue;
        snprintf(folder, sizeof folder, CGROUPS "%s%s%s", *controllers ? "/" : "",
                 *controllers ? controller : "", strsep(&rest, "\n"));
        for (; strlen(folder) >= strlen(CGROUPS); *strrchr(folder, '/') = '\0')
            lowest = fmin(lowest, limit_of(folder));
    }
    fclose(groups);
    return lowest;
}

int bpn_cpu_count(void)
{
    cpu_set_t allowed;
    int count = sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : 1;

    return (int)fmin(count, ceil(lowest_limit("cpu", cores_of)));
}

int64_t bpn_cgroup_memory(void)
{
    return (int64_t)fmin(lowest_limit("memory", memory_of), 0x1p62);
}

int64_t bpn_host_memory(void)
{
    return (int64_t)fmin((double)sysconf(_SC_PHYS_PAGES) * (double)sysconf(_SC_PAGESIZE),
                         (double)bpn_cgroup_memory());
}

int64_t bpn_resident_memory(void)
{
    double pages = read_number("/proc/self", "statm", 1);

    return isnan(pages) ? -1 : (int64_t)pages * sysconf(_SC_PAGESIZE);
}
