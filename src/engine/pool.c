/*
 * A training step hands out work every few hundred microseconds, sooner than a sleeping thread
 * wakes, so idle threads spin for a while before they sleep. The caller waits for items, not for
 * threads, so a thread that the system has not scheduled holds nobody up.
 *
 * Each thread has a share of the items, and helps with the others' only when its own is done. Work
 * that repeats thus falls to the same threads, whose caches still hold its data.
 */
#include "engine/pool.h"

#include <pthread.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define SPIN_NANOSECONDS 200000

typedef struct Share {
    alignas(128) atomic_int unclaimed;
    int end;
} Share;

struct BpnPool {
    int size;
    int started; /* threads besides the caller */
    pthread_t threads[BPN_MAX_THREADS];
    atomic_int last_thread_number;

    /* Like a share's end, written only while no item is out, and published by `unclaimed`. */
    BpnPoolWork *work;
    void *context;

    atomic_int share_count;
    atomic_bool stopping;
    Share shares[BPN_MAX_THREADS];

    atomic_int unfinished;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    atomic_int sleepers;
};

static void wake_sleepers(BpnPool *pool)
{
    if (atomic_load(&pool->sleepers) == 0)
        return;
    pthread_mutex_lock(&pool->lock);
    pthread_cond_broadcast(&pool->changed);
    pthread_mutex_unlock(&pool->lock);
}

static int64_t nanoseconds_now(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

/* Not sched_yield, which on a busy host gives a whole time slice away. */
static void relax(void)
{
#if defined(__x86_64__) || defined(__i386__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

static void wait_until(BpnPool *pool, int thread, bool (*ready)(BpnPool *, int))
{
    for (int64_t end = nanoseconds_now() + SPIN_NANOSECONDS; nanoseconds_now() < end; relax())
        if (ready(pool, thread))
            return;
    pthread_mutex_lock(&pool->lock);
    atomic_fetch_add(&pool->sleepers, 1);
    while (!ready(pool, thread))
        pthread_cond_wait(&pool->changed, &pool->lock);
    atomic_fetch_sub(&pool->sleepers, 1);
    pthread_mutex_unlock(&pool->lock);
}

static bool has_news(BpnPool *pool, int thread)
{
    return atomic_load(&pool->shares[thread].unclaimed) > 0 || atomic_load(&pool->stopping);
}

static bool all_finished(BpnPool *pool, int thread)
{
    (void)thread;
    return atomic_load(&pool->unfinished) == 0;
}

static void run_share(BpnPool *pool, Share *share, int thread)
{
    int left = atomic_load(&share->unclaimed);

    while (left > 0) {
        if (!atomic_compare_exchange_weak(&share->unclaimed, &left, left - 1))
            continue;
        pool->work(pool->context, share->end - left, thread);
        if (atomic_fetch_sub(&pool->unfinished, 1) == 1)
            wake_sleepers(pool);
        left = atomic_load(&share->unclaimed);
    }
}

static void run_items(BpnPool *pool, int thread)
{
    run_share(pool, &pool->shares[thread], thread);
    for (int other = 1, count = atomic_load(&pool->share_count); other < count; other++)
        run_share(pool, &pool->shares[(thread + other) % count], thread);
}

static void *serve(void *argument)
{
    BpnPool *pool = argument;
    int thread = atomic_fetch_add(&pool->last_thread_number, 1) + 1;

    while (!atomic_load(&pool->stopping)) {
        run_items(pool, thread);
        wait_until(pool, thread, has_news);
    }
    return NULL;
}

BpnPool *bpn_pool_create(int threads)
{
    BpnPool *pool = aligned_alloc(alignof(BpnPool), sizeof(BpnPool));

    if (!pool)
        return NULL;
    memset(pool, 0, sizeof *pool);
    pool->size = threads < BPN_MAX_THREADS ? threads : BPN_MAX_THREADS;
    pthread_mutex_init(&pool->lock, NULL);
    pthread_cond_init(&pool->changed, NULL);
    return pool;
}

void bpn_pool_destroy(BpnPool *pool)
{
    if (!pool)
        return;
    atomic_store(&pool->stopping, true);
    wake_sleepers(pool);
    for (int t = 0; t < pool->started; t++)
        pthread_join(pool->threads[t], NULL);
    pthread_cond_destroy(&pool->changed);
    pthread_mutex_destroy(&pool->lock);
    free(pool);
}

int bpn_pool_size(const BpnPool *pool)
{
    return pool ? pool->size : 1;
}

void bpn_pool_start(BpnPool *pool, int items, BpnPoolWork *work, void *context)
{
    if (!pool || pool->size == 1 || items <= 1) {
        for (int t = 0; t < items; t++)
            work(context, t, 0);
        return;
    }
    /* A thread that cannot be started only makes the work slower. */
    while (pool->started + 1 < pool->size && pool->started + 1 < items &&
           pthread_create(&pool->threads[pool->started], NULL, serve, pool) == 0)
        pool->started++;

    int count = items <= pool->started ? items : pool->started + 1;

    pool->work = work;
    pool->context = context;
    atomic_store(&pool->unfinished, items);
    atomic_store(&pool->share_count, count);
    for (int s = 0, first = 0; s < count; s++) {
        int end = (int)((int64_t)items * (s + 1) / count);

        pool->shares[s].end = end;
        atomic_store_explicit(&pool->shares[s].unclaimed, end - first, memory_order_release);
        first = end;
    }
    /* Or a thread could fall asleep unseen, before its share has reached it. */
    atomic_thread_fence(memory_order_seq_cst);
    wake_sleepers(pool);
}

void bpn_pool_finish(BpnPool *pool)
{
    if (!pool || all_finished(pool, 0))
        return;
    run_items(pool, 0);
    wait_until(pool, 0, all_finished);
}

void bpn_pool_run(BpnPool *pool, int items, BpnPoolWork *work, void *context)
{
    bpn_pool_start(pool, items, work, context);
    bpn_pool_finish(pool);
}
