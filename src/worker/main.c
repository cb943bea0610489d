/*
 * bpn_worker: listens in the data directory, and serves each connection on a thread of its own.
 * It has no access to the server's memory, so it can crash alone. Lines on standard error reach the
 * server's log. Standard input brings bpn.idle_timeout, as an int32_t, whenever it changes.
 */
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <malloc.h>
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "engine/blas.h"
#include "worker/devices.h"
#include "worker/serve.h"

#define OWN_MAPPING_BYTES (1 << 20)
#define PARTING_MS 1000

static char program_path[PATH_MAX];
static int wake_up; /* an eventfd that the main thread waits on */
static atomic_int connections;
static atomic_bool retiring; /* takes no more jobs, so that a new worker can start */

static void wake_main_thread(void)
{
    eventfd_write(wake_up, 1);
}

static void retire(const char *reason)
{
    if (!atomic_exchange(&retiring, true))
        fprintf(stderr, "exiting after the running jobs: %s\n", reason);
    wake_main_thread();
}

static bool program_was_replaced(void)
{
    struct stat running;
    struct stat installed;

    return stat("/proc/self/exe", &running) == 0 && stat(program_path, &installed) == 0 &&
           running.st_ino != installed.st_ino;
}

/* Sets `welcome` if the job is to go on. */
static bool greet(BpnJob *job, bool *welcome)
{
    BpnBuild build = {0};

    if (!bpn_receive_from_backend(job, BPN_MSG_BUILD, bpn_code_build, &build))
        return false;
    if (program_was_replaced())
        retire("another build was installed");
    *welcome = !atomic_load(&retiring);
    if (*welcome && strcmp(build.id, bpn_build_id) != 0)
        return BPN_FAIL(&job->error, BPN_ERR_PROTOCOL,
                        "If bpn was upgraded, reconnect. Otherwise install it again.",
                        "bpn_worker is build %s, but this session has loaded build %s",
                        bpn_build_id, build.id);
    return bpn_send_to_backend(job, *welcome ? BPN_MSG_READY : BPN_MSG_RETRY, NULL, NULL);
}

static bool serve_job(BpnJob *job)
{
    BpnDeviceList devices;
    BpnJobList jobs;
    bool welcome = false;

    if (!greet(job, &welcome) || !welcome)
        return job->error.code == BPN_OK;
    if (!bpn_receive_from_backend(job, BPN_MSG_HELLO, bpn_code_hello, &job->hello))
        return false;
    if (job->hello.kind == BPN_JOB_DEVICES)
        return bpn_list_devices(job, &devices) &&
               bpn_finish_job(job, bpn_code_device_list, &devices);
    if (job->hello.kind == BPN_JOB_LIST)
        return bpn_list_jobs(job, &jobs) && bpn_finish_job(job, bpn_code_job_list, &jobs);
    if (!bpn_begin_job(job))
        return false;
    if (job->hello.kind == BPN_JOB_PREDICT)
        return bpn_await_request(job) && bpn_serve_prediction(job);
    bpn_warm_up_gpu(&job->hello.settings);
    if (job->hello.kind == BPN_JOB_TRAIN)
        return bpn_serve_training(job);
    return bpn_await_request(job) &&
           (job->hello.kind == BPN_JOB_FORECAST ? bpn_serve_forecast(job)
                                                : bpn_serve_evaluation(job));
}

/* The time that the last job ended. Only looking at the list of jobs does not keep the GPU held. */
static _Atomic double busy_at;

static void *serve_connection(void *argument)
{
    BpnJob *job = argument;
    bool served = serve_job(job);
    BpnError error = job->error;

    bpn_end_job(job);
    if (!served && error.code == BPN_ERR_DEVICE_FAULT)
        retire(error.message);
    if (!served && error.code != BPN_ERR_CANCELLED)
        bpn_send_to_backend(job, BPN_MSG_ERROR, bpn_code_error, &error);
    if (job->hello.kind != BPN_JOB_LIST)
        atomic_store(&busy_at, bpn_now());
    /* Whoever closes a file last waits for it to be freed, which need not be the user. */
    if (served && job->channel.file_count > 0)
        poll(&(struct pollfd){.fd = job->channel.socket, .events = POLLRDHUP}, 1, PARTING_MS);
    for (int f = 0; f < job->channel.file_count; f++)
        close(job->channel.files[f]);
    close(job->channel.socket);
    bpn_arena_free(&job->arena);
    free(job);
    atomic_fetch_sub(&connections, 1);
    wake_main_thread();
    return NULL;
}

static void accept_connection(int listener)
{
    int socket = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
    BpnJob *job = socket >= 0 ? calloc(1, sizeof(BpnJob)) : NULL;
    pthread_t thread;

    if (job) {
        job->channel.socket = socket;
        atomic_fetch_add(&connections, 1);
        if (pthread_create(&thread, NULL, serve_connection, job) == 0) {
            pthread_detach(thread);
            return;
        }
        atomic_fetch_sub(&connections, 1);
        free(job);
    }
    /* Out of descriptors, memory or threads: the backend tries again, once a job has ended. */
    if (socket >= 0)
        close(socket);
    usleep(10000);
}

static int listen_for_backends(void)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX, .sun_path = BPN_SOCKET_NAME};
    int listener = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);

    /* The lock is ours, so any socket here was left by a worker that died. */
    unlink(BPN_SOCKET_NAME);
    if (listener < 0 || bind(listener, (struct sockaddr *)&address, sizeof address) != 0 ||
        listen(listener, SOMAXCONN) != 0)
        return -1;
    return listener;
}

static void serve_until_idle(int listener)
{
    struct pollfd events[] = {{.fd = listener, .events = POLLIN},
                              {.fd = wake_up, .events = POLLIN},
                              {.fd = STDIN_FILENO, .events = POLLIN}};
    int32_t idle_seconds = 0; /* for ever */

    atomic_store(&busy_at, bpn_now());
    while (!atomic_load(&retiring)) {
        bool counting = atomic_load(&connections) == 0 && idle_seconds > 0;
        double left = atomic_load(&busy_at) + idle_seconds - bpn_now();
        eventfd_t ignored;

        if (counting && left <= 0)
            return;
        if (poll(events, 3, counting ? (int)fmin(left * 1000 + 1, INT_MAX) : -1) <= 0)
            continue;
        if (events[0].revents)
            accept_connection(listener);
        if (events[1].revents)
            eventfd_read(wake_up, &ignored);
        if (events[2].revents && read(STDIN_FILENO, &idle_seconds, sizeof idle_seconds) <= 0)
            events[2].fd = -1;
    }
}

static int fail_to(const char *action)
{
    fprintf(stderr, "could not %s: %s\n", action, strerror(errno));
    return EXIT_FAILURE;
}

/* OpenBLAS chooses its kernels as it loads, so another choice takes another start. */
static void restart_if_blas_is_slow(void)
{
    const char *better = bpn_better_blas_kernels();
    const char *asked = getenv("OPENBLAS_CORETYPE");

    if (better && !(asked && strcmp(asked, better) == 0) &&
        setenv("OPENBLAS_CORETYPE", better, 1) == 0)
        execl(program_path, program_path, BPN_SOCKET_NAME, (char *)NULL);
}

int main(int count, char **arguments)
{
    char folder[PATH_MAX];
    eventfd_t ignored;

    /* A session of another release would wait for ever for a socket of another name. */
    if (count != 2 || strcmp(arguments[1], BPN_SOCKET_NAME) != 0) {
        fputs("another release of bpn asked for this worker: reconnect that session, or restart "
              "the server if it preloads bpn\n",
              stderr);
        return EXIT_FAILURE;
    }
    if (!realpath("/proc/self/exe", program_path))
        return fail_to("find this program");
    restart_if_blas_is_slow();
    memcpy(folder, program_path, sizeof folder);
    bpn_set_library_folder(dirname(folder));
#ifdef M_MMAP_THRESHOLD
    /* Otherwise glibc raises this as it goes, and then keeps the memory of jobs that have ended. */
    mallopt(M_MMAP_THRESHOLD, OWN_MAPPING_BYTES);
#endif

    /* The server's umask decides whether its group may read the file. */
    int lock = open(BPN_LOCK_NAME, O_CREAT | O_RDWR | O_CLOEXEC, S_IRUSR | S_IWUSR | S_IRGRP);

    if (lock < 0)
        return fail_to("open " BPN_LOCK_NAME);
    if (flock(lock, LOCK_EX | LOCK_NB) != 0)
        return errno == EWOULDBLOCK ? EXIT_SUCCESS : fail_to("lock " BPN_LOCK_NAME);

    bpn_keep_jobs_in_file(lock);

    int listener = listen_for_backends();

    wake_up = eventfd(0, EFD_CLOEXEC);
    if (listener < 0 || wake_up < 0)
        return fail_to("listen on " BPN_SOCKET_NAME);
    serve_until_idle(listener);

    unlink(BPN_SOCKET_NAME);
    close(listener);
    bpn_keep_jobs_in_file(-1);
    close(lock);
    while (atomic_load(&connections) > 0)
        eventfd_read(wake_up, &ignored);
    /* The exit handlers of a CUDA runtime that has faulted may never return. */
    _exit(EXIT_SUCCESS);
}
