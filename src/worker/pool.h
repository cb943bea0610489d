/* Threads that share the numbered tasks of one caller. */
#ifndef BPN_POOL_H
#define BPN_POOL_H

#include <stdint.h>

#define BPN_MAX_THREADS 256

typedef struct BpnPool BpnPool;

/* `thread` is below the pool's size, and no two tasks run with the same one at once. */
typedef void BpnTask(void *context, int task, int thread);

/* The size counts the caller. Threads start at first use. Returns NULL if memory runs out. */
BpnPool *bpn_pool_create(int threads);
void bpn_pool_destroy(BpnPool *pool);

/* Returns when all tasks are done. With no pool, the caller runs them all. */
void bpn_pool_run(BpnPool *pool, int tasks, BpnTask *task, void *context);

#endif
