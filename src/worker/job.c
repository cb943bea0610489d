/* The list of jobs, the queue for permits, and the messages that any job exchanges. */
#include "worker/job.h"

#include <poll.h>
#include <pthread.h>
#include <time.h>

#include "engine/host.h"

#define POLL_SECONDS 0.005
#define QUEUE_POLL_NANOSECONDS 50000000
#define MOST_CHOSEN_THREADS 16

static pthread_mutex_t list_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t queue_moved = PTHREAD_COND_INITIALIZER;
static BpnJob *first_job;
static uint64_t last_ticket;

double bpn_now(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

/* By default half of the cores, so that the database keeps the rest. */
static int choose_threads(const BpnSettings *settings)
{
    int cores = bpn_cpu_count();

    if (settings->cpu_threads > 0)
        return BPN_MIN(settings->cpu_threads, BPN_MAX_THREADS);
    return (int)bpn_clamp(cores / 2, BPN_MIN(cores, 2), MOST_CHOSEN_THREADS);
}

bool bpn_begin_job(BpnJob *job)
{
    job->threads = choose_threads(&job->hello.settings);
    job->pool = bpn_pool_create(job->threads);
    job->progress = (BpnProgress){BPN_PHASE_SCANNING, BPN_DEVICE_AUTO, -1, -1, -1, NAN, NAN, NAN};
    job->published = job->progress;
    job->reported_at = bpn_now();

    pthread_mutex_lock(&list_lock);
    job->next = first_job;
    first_job = job;
    pthread_mutex_unlock(&list_lock);
    return job->pool || bpn_out_of_memory(&job->error);
}

void bpn_end_job(BpnJob *job)
{
    pthread_mutex_lock(&list_lock);
    for (BpnJob **link = &first_job; *link; link = &(*link)->next)
        if (*link == job) {
            *link = job->next;
            break;
        }
    pthread_cond_broadcast(&queue_moved);
    pthread_mutex_unlock(&list_lock);
    bpn_pool_destroy(job->pool);
    job->pool = NULL;
}

/* The caller holds the lock. */
static bool take_permit(BpnJob *job)
{
    int ahead = 0;

    for (const BpnJob *other = first_job; other; other = other->next)
        ahead +=
            other->has_permit || (other->ticket && (!job->ticket || other->ticket < job->ticket));
    job->has_permit = ahead < job->hello.settings.max_jobs;
    return job->has_permit;
}

bool bpn_try_for_permit(BpnJob *job)
{
    pthread_mutex_lock(&list_lock);
    bool taken = take_permit(job);

    pthread_mutex_unlock(&list_lock);
    return taken;
}

bool bpn_wait_for_permit(BpnJob *job)
{
    job->progress.phase = BPN_PHASE_WAITING;
    do {
        struct timespec until;

        clock_gettime(CLOCK_REALTIME, &until);
        until.tv_nsec += QUEUE_POLL_NANOSECONDS;
        until.tv_sec += until.tv_nsec / 1000000000;
        until.tv_nsec %= 1000000000;

        pthread_mutex_lock(&list_lock);
        job->ticket = job->ticket ? job->ticket : ++last_ticket;
        job->published = job->progress;
        bool taken = take_permit(job);

        if (!taken)
            pthread_cond_timedwait(&queue_moved, &list_lock, &until);
        pthread_mutex_unlock(&list_lock);
        if (taken)
            return true;
    } while (bpn_poll_job(job));
    return false;
}

bool bpn_backend_has_gone(const void *job)
{
    struct pollfd hangup = {.fd = ((const BpnJob *)job)->channel.socket, .events = POLLRDHUP};

    return poll(&hangup, 1, 0) > 0;
}

bool bpn_poll_job(BpnJob *job)
{
    int32_t interval_ms = job->hello.settings.progress_ms;
    double now = bpn_now();

    if (now - job->polled_at < POLL_SECONDS)
        return true;
    job->polled_at = now;
    pthread_mutex_lock(&list_lock);
    job->published = job->progress;
    pthread_mutex_unlock(&list_lock);

    if (bpn_backend_has_gone(job))
        return bpn_cancelled(&job->error);
    if (interval_ms == 0 || (now - job->reported_at) * 1000 < interval_ms)
        return true;
    job->reported_at = now;
    return bpn_send_to_backend(job, BPN_MSG_PROGRESS, bpn_code_progress, &job->progress);
}

bool bpn_enter_phase(BpnJob *job, BpnPhase phase)
{
    job->progress.phase = phase;
    job->polled_at = 0;
    return bpn_poll_job(job);
}

bool bpn_list_jobs(BpnJob *asker, BpnJobList *list)
{
    int32_t count = 0;

    pthread_mutex_lock(&list_lock);
    for (const BpnJob *job = first_job; job; job = job->next)
        count++;
    *list = (BpnJobList){count, BPN_JOB_NEW(asker, BpnJobStatus, count)};
    for (const BpnJob *job = first_job; job && list->jobs; job = job->next)
        list->jobs[--count] = (BpnJobStatus){job->hello.owner, job->published};
    pthread_mutex_unlock(&list_lock);
    return list->jobs != NULL;
}

bool bpn_receive_from_backend(BpnJob *job, BpnMessageType type, BpnDescribe *describe,
                              void *structure)
{
    BpnArena bytes = {0};
    BpnMessage message;
    bool received = bpn_receive(&job->channel, &message, &bytes, &job->error) &&
                    bpn_decode(&message, type, describe, structure, &job->arena, &job->error);

    bpn_arena_free(&bytes);
    return received;
}

bool bpn_send_to_backend(BpnJob *job, BpnMessageType type, BpnDescribe *describe, void *structure)
{
    BpnArena bytes = {0};
    bool sent = bpn_send(&job->channel, type, describe, structure, NULL, 0, &bytes, &job->error);

    bpn_arena_free(&bytes);
    return sent;
}

bool bpn_finish_job(BpnJob *job, BpnDescribe *describe, void *result)
{
    bpn_end_job(job);
    return bpn_send_to_backend(job, BPN_MSG_RESULT, describe, result);
}

void *bpn_job_allocate(BpnJob *job, int64_t count, size_t size)
{
    void *memory = bpn_allocate(&job->arena, count, size);

    if (!memory)
        bpn_out_of_memory(&job->error);
    return memory;
}
