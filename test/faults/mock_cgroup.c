/* Preloaded, this makes a process read its cgroups from the folder that MOCK_CGROUP names. */
#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef FILE *Open(const char *path, const char *mode);

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
FILE *fopen(const char *path, const char *mode)
{
    char moved[PATH_MAX];

    snprintf(moved, sizeof moved, "%s%s", getenv("MOCK_CGROUP"), path);
    return ((Open *)dlsym(RTLD_NEXT, "fopen"))(strstr(path, "/cgroup") ? moved : path, mode);
}
