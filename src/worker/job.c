/*
 * The list of jobs, the queue for permits, and the messages that any job exchanges.
 *
 * There are max_jobs permits. A free one goes to the waiting role that holds the fewest, and there
 * to the earliest job. Two rules take a permit back. A prediction loses its own to any job that
 * would otherwise wait, since its backend can go on alone. And if one role holds them all when
 * another arrives, its latest job gives way: it pauses, and waits in its old place.
 */
#include "worker/job.h"

#include <poll.h>
#include <pthread.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

#include "engine/host.h"

#define POLL_SECONDS 0.005
#define QUEUE_POLL_NANOSECONDS 50000000
#define MOST_CHOSEN_THREADS 16
#define LEAST_CHOSEN_MEMORY (16 << 20)
#define SMALL_REQUEST (256 << 10)

static pthread_mutex_t list_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t queue_moved = PTHREAD_COND_INITIALIZER;
static BpnJob *first_job;
static uint64_t last_ticket;
static int list_file = -1;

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

/*
 * The jobs share half of what shared_buffers leaves of the cgroup's memory. The rest is for the
 * server's sessions, and for what a job takes outside its limit.
 */
static void fit_memory_limit(BpnJob *job)
{
    BpnSettings *settings = &job->hello.settings;
    int64_t share = (bpn_cgroup_memory() - settings->shared_buffers) / 2 / settings->max_jobs;

    job->memory_limit_name = "bpn.memory_limit";
    if (!settings->memory_limit_is_default || share >= settings->memory_limit)
        return;
    settings->memory_limit = BPN_MAX(share, LEAST_CHOSEN_MEMORY);
    job->memory_limit_name = "bpn.memory_limit, lowered to fit the server's cgroup,";
}

/* The functions from here to share_permits need the lock held. */
static bool copy_list(BpnJobList *list, BpnArena *arena)
{
    int32_t count = 0;

    for (const BpnJob *job = first_job; job; job = job->next)
        count++;
    *list = (BpnJobList){count, BPN_NEW(arena, BpnJobStatus, count)};
    for (const BpnJob *job = first_job; job && list->jobs; job = job->next)
        list->jobs[--count] = (BpnJobStatus){job->hello.owner, job->published};
    return list->jobs != NULL;
}

/* No job depends on the file, so a failure leaves it as it was. */
static bool write_list(void)
{
    BpnArena arena = {0};
    BpnCodec codec = {0};
    BpnJobList list;
    bool written = false;

    if (list_file >= 0 && copy_list(&list, &arena)) {
        bpn_code_job_list(&codec, &list);
        codec = (BpnCodec){.output = BPN_NEW(&arena, uint8_t, (int64_t)codec.position),
                           .size = codec.position};
        bpn_code_job_list(&codec, &list);
        written = codec.output && pwrite(list_file, codec.output, codec.size, 0) > 0;
    }
    bpn_arena_free(&arena);
    return written;
}

static void publish(BpnJob *job)
{
    bool new_phase = job->published.phase != job->progress.phase;

    job->published = job->progress;
    if (new_phase)
        write_list();
}

/* Whose permits to count. */
typedef enum Holders {
    ALL_JOBS,
    QUEUED_JOBS,
    QUEUED_JOBS_OF_ROLE
} Holders;

static int count_permits(Holders holders, const BpnJob *like)
{
    int count = 0;

    for (const BpnJob *job = first_job; job; job = job->next)
        count +=
            job->has_permit && (holders == ALL_JOBS || job->ticket) &&
            (holders != QUEUED_JOBS_OF_ROLE || job->hello.owner.role == like->hello.owner.role);
    return count;
}

static BpnJob *next_in_line(void)
{
    BpnJob *best = NULL;
    int fewest = 0;

    for (BpnJob *job = first_job; job; job = job->next) {
        if (!job->ticket || job->has_permit)
            continue;

        int held = count_permits(QUEUED_JOBS_OF_ROLE, job);

        if (!best || held < fewest || (held == fewest && job->ticket < best->ticket)) {
            best = job;
            fewest = held;
        }
    }
    return best;
}

/* Returns whether a permit was freed. A role keeps one, or two would only change places. */
static bool make_way_for(const BpnJob *waiter)
{
    BpnJob *latest = NULL;
    int held = count_permits(QUEUED_JOBS, NULL);

    for (BpnJob *job = first_job; job; job = job->next)
        if (job->has_permit && job->ticket > (latest ? latest->ticket : 0))
            latest = job;
    if (!latest || held < 2 || count_permits(QUEUED_JOBS_OF_ROLE, latest) < held ||
        latest->hello.owner.role == waiter->hello.owner.role)
        return false;
    latest->has_permit = false;
    latest->gave_way = true;
    return true;
}

/* Each ends after its present block of rows. */
static void drop_predictions(int max_jobs)
{
    for (BpnJob *job = first_job; job; job = job->next)
        if (job->has_permit && !job->ticket && count_permits(ALL_JOBS, NULL) > max_jobs) {
            job->has_permit = false;
            shutdown(job->channel.socket, SHUT_RDWR);
        }
}

static void share_permits(void)
{
    for (BpnJob *job; (job = next_in_line());) {
        int max_jobs = job->hello.settings.max_jobs;

        if (count_permits(QUEUED_JOBS, NULL) >= max_jobs && !make_way_for(job))
            return;
        job->has_permit = true;
        drop_predictions(max_jobs);
        pthread_cond_broadcast(&queue_moved);
    }
}

bool bpn_begin_job(BpnJob *job)
{
    fit_memory_limit(job);
    job->deadline = INFINITY;
    job->threads = choose_threads(&job->hello.settings);
    job->pool = bpn_pool_create(job->threads);
    job->progress = (BpnProgress){BPN_PHASE_SCANNING, BPN_DEVICE_AUTO, -1, -1, -1, NAN, NAN, NAN};
    job->published = job->progress;
    job->reported_at = job->requested_at = bpn_now();

    pthread_mutex_lock(&list_lock);
    job->next = first_job;
    first_job = job;
    write_list();
    pthread_mutex_unlock(&list_lock);
    return job->pool || bpn_out_of_memory(&job->error);
}

void bpn_end_job(BpnJob *job)
{
    pthread_mutex_lock(&list_lock);
    for (BpnJob **link = &first_job; *link; link = &(*link)->next)
        if (*link == job) {
            *link = job->next;
            write_list();
            share_permits();
            break;
        }
    pthread_mutex_unlock(&list_lock);
    bpn_pool_destroy(job->pool);
    job->pool = NULL;
}

bool bpn_try_for_permit(BpnJob *job)
{
    pthread_mutex_lock(&list_lock);
    job->has_permit |= count_permits(ALL_JOBS, NULL) < job->hello.settings.max_jobs;
    bool taken = job->has_permit;

    pthread_mutex_unlock(&list_lock);
    return taken;
}

/* A backend that is not reading gets no report, since the job would stop until it did. */
static bool report_progress(BpnJob *job)
{
    struct pollfd room = {.fd = job->channel.socket, .events = POLLOUT};
    int32_t interval_ms = job->hello.settings.progress_ms;
    double now = bpn_now();

    if (bpn_backend_has_gone(job))
        return bpn_cancelled(&job->error);
    if (interval_ms == 0 || (now - job->reported_at) * 1000 < interval_ms)
        return true;
    job->reported_at = now;
    return poll(&room, 1, 0) <= 0 ||
           bpn_send_to_backend(job, BPN_MSG_PROGRESS, bpn_code_progress, &job->progress);
}

/* Returns whether the job has its permit. If not, it has waited a little for one. */
static bool await_turn(BpnJob *job)
{
    struct timespec until;

    clock_gettime(CLOCK_REALTIME, &until);
    until.tv_nsec += QUEUE_POLL_NANOSECONDS;
    until.tv_sec += until.tv_nsec / 1000000000;
    until.tv_nsec %= 1000000000;

    pthread_mutex_lock(&list_lock);
    if (!job->ticket) {
        job->ticket = ++last_ticket;
        share_permits();
    }
    if (!job->has_permit) {
        publish(job);
        pthread_cond_timedwait(&queue_moved, &list_lock, &until);
    }
    job->gave_way = false;
    bool taken = job->has_permit;

    pthread_mutex_unlock(&list_lock);
    return taken;
}

bool bpn_wait_for_permit(BpnJob *job)
{
    BpnPhase phase = job->progress.phase;

    job->progress.phase = BPN_PHASE_WAITING;
    while (!await_turn(job) && bpn_now() < job->deadline)
        if (!report_progress(job))
            return false;
    job->progress.phase = phase;
    return true;
}

bool bpn_await_request(BpnJob *job)
{
    int32_t progress_ms = job->hello.settings.progress_ms;
    BpnMessage request;

    if (!bpn_peek(&job->channel, &request, &job->error))
        return false;
    job->requested_at = bpn_now();
    if (request.size <= SMALL_REQUEST)
        return true;
    if (job->hello.kind == BPN_JOB_PREDICT)
        return bpn_try_for_permit(job) ||
               BPN_FAIL(&job->error, BPN_ERR_LIMIT, "", "bpn_worker is busy");
    /* The backend reads nothing while it sends, so reports would only pile up. */
    job->hello.settings.progress_ms = 0;
    bool admitted = bpn_wait_for_permit(job);

    job->hello.settings.progress_ms = progress_ms;
    return admitted;
}

bool bpn_backend_has_gone(const void *job)
{
    struct pollfd hangup = {.fd = ((const BpnJob *)job)->channel.socket, .events = POLLRDHUP};

    return poll(&hangup, 1, 0) > 0;
}

bool bpn_poll_job(BpnJob *job)
{
    double now = bpn_now();

    if (now - job->polled_at < POLL_SECONDS)
        return true;
    job->polled_at = now;
    pthread_mutex_lock(&list_lock);
    publish(job);
    bool gave_way = job->gave_way;

    pthread_mutex_unlock(&list_lock);
    return report_progress(job) && (!gave_way || bpn_wait_for_permit(job));
}

bool bpn_enter_phase(BpnJob *job, BpnPhase phase)
{
    job->progress.phase = phase;
    job->polled_at = 0;
    return bpn_poll_job(job);
}

bool bpn_list_jobs(BpnJob *asker, BpnJobList *list)
{
    pthread_mutex_lock(&list_lock);
    bool copied = copy_list(list, &asker->arena);

    pthread_mutex_unlock(&list_lock);
    return copied || bpn_out_of_memory(&asker->error);
}

void bpn_keep_jobs_in_file(int file)
{
    pthread_mutex_lock(&list_lock);
    list_file = file;
    write_list();
    pthread_mutex_unlock(&list_lock);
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
