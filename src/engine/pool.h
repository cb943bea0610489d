/* Threads that share the numbered items of one caller's work. */
#ifndef BPN_POOL_H
#define BPN_POOL_H

#include <stdint.h>

#define BPN_MAX_THREADS 256

typedef struct BpnPool BpnPool;

/* `thread` is below the pool's size, and no two items run with the same one at once. */
typedef void BpnPoolWork(void *context, int item, int thread);

/* The size counts the caller. Threads start at first use. Returns NULL if memory runs out. */
BpnPool *bpn_pool_create(int threads);
void bpn_pool_destroy(BpnPool *pool);
int bpn_pool_size(const BpnPool *pool);

/* Returns when all items are done. With no pool, the caller runs them all. */
void bpn_pool_run(BpnPool *pool, int items, BpnPoolWork *work, void *context);
/* The same in two halves. In between, the caller may do anything else but use the pool. */
void bpn_pool_start(BpnPool *pool, int items, BpnPoolWork *work, void *context);
void bpn_pool_finish(BpnPool *pool);

#endif
