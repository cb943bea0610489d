/* The processors and memory that this process may use. */
#ifndef BPN_HOST_H
#define BPN_HOST_H

#include <stdint.h>

/* Those that it may run on, or fewer if its cgroup has a quota. */
int bpn_cpu_count(void);

/* The bytes that its cgroup may hold, or 2^62 if it has no limit. */
int64_t bpn_cgroup_memory(void);

/* The lesser of that and the machine's memory. */
int64_t bpn_host_memory(void);

/* What it holds now, or -1. */
int64_t bpn_resident_memory(void);

#endif
