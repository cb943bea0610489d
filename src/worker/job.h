/* A job: one connection, served by one thread. Jobs are listed, and take turns, through here. */
#ifndef BPN_JOB_H
#define BPN_JOB_H

#include "engine/pool.h"
#include "protocol/channel.h"

typedef struct BpnJob {
    BpnChannel channel;
    BpnHello hello;
    BpnArena arena;
    BpnError error;
    int threads;
    const char *memory_limit_name; /* for errors */
    BpnPool *pool;
    BpnProgress progress; /* the job's own; bpn_poll_job publishes it */
    double polled_at;
    double reported_at;
    double requested_at;
    double deadline; /* by which a job that gave way must go on, to end in time */

    /* Guarded by the list's lock. */
    struct BpnJob *next;
    BpnProgress published;
    uint64_t ticket; /* its place in the queue, or 0 */
    bool has_permit;
    bool gave_way; /* it lost its permit, and has yet to notice */
} BpnJob;

/* Seconds on a clock that never goes back. */
double bpn_now(void);

/* Lists a job whose `hello` is filled in. Whatever the result, bpn_end_job must follow. */
bool bpn_begin_job(BpnJob *job);
/* Gives up the job's permit and its place in the list. */
void bpn_end_job(BpnJob *job);

/*
 * Waits for the backend's request to begin. A large one is left unread until the job has a permit,
 * so that waiting jobs take little memory.
 */
bool bpn_await_request(BpnJob *job);

/* A job needs a permit to compute. A prediction only tries, and the others wait. */
bool bpn_wait_for_permit(BpnJob *job);
bool bpn_try_for_permit(BpnJob *job);

/* Takes a BpnJob, and may be called from any thread. */
bool bpn_backend_has_gone(const void *job);

/*
 * Publishes progress, fails if the backend has gone, and waits while the job has given way to
 * another. Cheap enough for any loop.
 */
bool bpn_poll_job(BpnJob *job);
bool bpn_enter_phase(BpnJob *job, BpnPhase phase);

bool bpn_list_jobs(BpnJob *asker, BpnJobList *list);
/* From now on, each change of a job's phase rewrites the list in this file. -1 ends that. */
void bpn_keep_jobs_in_file(int file);

bool bpn_receive_from_backend(BpnJob *job, BpnMessageType type, BpnDescribe *describe,
                              void *structure);
bool bpn_send_to_backend(BpnJob *job, BpnMessageType type, BpnDescribe *describe, void *structure);

/* Ends the job and then sends its result, so that its caller never finds it still listed. */
bool bpn_finish_job(BpnJob *job, BpnDescribe *describe, void *result);

/* Allocates for the life of the job. On failure the job's error is set. */
void *bpn_job_allocate(BpnJob *job, int64_t count, size_t size);
#define BPN_JOB_NEW(job, type, count) ((type *)bpn_job_allocate(job, count, sizeof(type)))

#endif
