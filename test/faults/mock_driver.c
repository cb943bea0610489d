/* In the place of libcuda.so.1: a driver whose every call fails with MOCK_DRIVER_ERROR. */
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

int cuGetProcAddress_v2(const char *name, void **function, int version, uint64_t flags, int *found);

static int fail(void)
{
    const char *code = getenv("MOCK_DRIVER_ERROR");

    return code ? (int)strtol(code, NULL, 10) : 1;
}

static int get_version(int *version)
{
    *version = 99000;
    return 0;
}

/* CUDA's runtime finds all else through this. */
int cuGetProcAddress_v2(const char *name, void **function, int version, uint64_t flags, int *found)
{
    (void)version;
    (void)flags;
    *function = strcmp(name, "cuDriverGetVersion") == 0 ? (void *)get_version
                : strcmp(name, "cuGetProcAddress") == 0 ? (void *)cuGetProcAddress_v2
                                                        : (void *)fail;
    if (found)
        *found = 0;
    return 0;
}
