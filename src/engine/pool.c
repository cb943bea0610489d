/*
 * A training step hands out work every few hundred microseconds, sooner than a sleeping thread
 * wakes, so idle threads spin for a while before they sleep. The caller waits for items, not for
 * threads, so a thread that the system has not scheduled holds nobody up.
 */
#include "engine/pool.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <time.h>

#define SPIN_NANOSECONDS 200000

struct BpnPool {
    int size;
    int started; /* threads besides the caller */
    pthread_t threads[BPN_MAX_THREADS];
    atomic_int last_thread_number;

    /* Written only while no item is out, and published by `unclaimed`. */
    BpnPoolWork *work;
    void *context;
    int items;

    atomic_int unclaimed;
    atomic_int unfinished;
    atomic_bool stopping;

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

static void wait_until(BpnPool *pool, bool (*ready)(BpnPool *))
{
    for (int64_t end = nanoseconds_now() + SPIN_NANOSECONDS; nanoseconds_now() < end; relax())
        if (ready(pool))
            return;
    pthread_mutex_lock(&pool->lock);
    atomic_fetch_add(&pool->sleepers, 1);
    while (!ready(pool))
        pthread_cond_wait(&pool->changed, &pool->lock);
    atomic_fetch_sub(&pool->sleepers, 1);
    pthread_mutex_unlock(&pool->lock);
}

static bool has_news(BpnPool *pool)
{
    return atomic_load(&pool->unclaimed) > 0 || atomic_load(&pool->stopping);
}

static bool all_finished(BpnPool *pool)
{
    return atomic_load(&pool->unfinished) == 0;
}

static void run_items(BpnPool *pool, int thread)
{
    int left = atomic_load(&pool->unclaimed);

    while (left > 0) {
        if (!atomic_compare_exchange_weak(&pool->unclaimed, &left, left - 1))
            continue;
        pool->work(pool->context, pool->items - left, thread);
        if (atomic_fetch_sub(&pool->unfinished, 1) == 1)
            wake_sleepers(pool);
        left = atomic_load(&pool->unclaimed);
    }
}

static void *serve(void *argument)
{
    BpnPool *pool = argument;
    int thread = atomic_fetch_add(&pool->last_thread_number, 1) + 1;

    while (!atomic_load(&pool->stopping)) {
        run_items(pool, thread);
        wait_until(pool, has_news);
    }
    return NULL;
}

BpnPool *bpn_pool_create(int threads)
{
    BpnPool *pool = calloc(1, sizeof(BpnPool));

    if (!pool)
        return NULL;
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

void bpn_pool_run(BpnPool *pool, int items, BpnPoolWork *work, void *context)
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

    pool->work = work;
    pool->context = context;
    pool->items = items;
    atomic_store(&pool->unfinished, items);
    atomic_store(&pool->unclaimed, items);
    wake_sleepers(pool);
    run_items(pool, 0);
    wait_until(pool, all_finished);
}
