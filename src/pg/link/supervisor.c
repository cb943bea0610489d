/*
 * PostgreSQL restarts the whole cluster when one of its own processes crashes, and GPU drivers do
 * crash. So the work is done by a child program, which shares no memory with the server.
 */
#include "pg/link/supervisor.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#include "miscadmin.h"
#include "pgstat.h"
#include "postmaster/interrupt.h"
#include "storage/ipc.h"
#include "storage/latch.h"
#include "tcop/tcopprot.h"
#include "utils/guc.h"

#include "pg/settings.h"
#include "protocol/channel.h"

#define SOCKET_OF_0_1_0 "pgsql_tmp_bpn.sock"
#define LOCK_OF_0_1_0 "pgsql_tmp_bpn.lock"

static volatile pid_t child;

char *bpn_worker_path(void)
{
    char *folder = pstrdup(bpn_library_path());

    get_parent_directory(folder);
    return psprintf("%s/bpn_worker", folder);
}

/*
 * The files of 0.1.0 make pg_rewind fail. If its worker still runs, a greeting makes it notice that
 * its program was replaced, so it exits after its jobs.
 */
static void dismiss_old_worker(void)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX, .sun_path = SOCKET_OF_0_1_0};
    BpnChannel channel = {.socket = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0)};
    BpnError ignored;

    if (channel.socket < 0)
        return;
    if (connect(channel.socket, (struct sockaddr *)&address, sizeof address) == 0)
        bpn_send(&channel, BPN_MSG_BUILD, bpn_code_build, &(BpnBuild){""}, NULL, 0, NULL, &ignored);
    close(channel.socket);
    unlink(SOCKET_OF_0_1_0);
    unlink(LOCK_OF_0_1_0);
}

BackgroundWorkerHandle *bpn_launch_supervisor(void)
{
    BackgroundWorker worker = {
        .bgw_name = "bpn worker",
        .bgw_type = "bpn worker",
        .bgw_flags = BGWORKER_SHMEM_ACCESS | BGWORKER_BACKEND_DATABASE_CONNECTION,
        .bgw_start_time = BgWorkerStart_ConsistentState,
        .bgw_restart_time = BGW_NEVER_RESTART,
        .bgw_library_name = "$libdir/bpn",
        .bgw_function_name = "bpn_supervise",
        .bgw_extra = BPN_SOCKET_NAME,
        .bgw_notify_pid = MyProcPid,
    };
    BackgroundWorkerHandle *handle;

    if (access(bpn_worker_path(), X_OK) != 0)
        BPN_ERROR(ERRCODE_UNDEFINED_FILE, "Install bpn again.", "could not run \"%s\": %m",
                  bpn_worker_path());
#if PG_VERSION_NUM >= 180000
    /* The session may have found the library by a dynamic_library_path of its own. */
    strlcpy(worker.bgw_library_name, bpn_library_path(), sizeof worker.bgw_library_name);
#endif
    dismiss_old_worker();
    return RegisterDynamicBackgroundWorker(&worker, &handle) ? handle : NULL;
}

/* It would trouble a copy of the stopped server's files. A newer worker's has the lock held. */
static void remove_stale_socket(void)
{
    int lock = open(BPN_LOCK_NAME, O_RDWR);

    if (lock < 0)
        return;
    if (flock(lock, LOCK_EX | LOCK_NB) == 0)
        unlink(BPN_SOCKET_NAME);
    close(lock);
}

/* An orphan would be adopted by a postmaster that is PID 1, which takes its death for a crash. */
static void end_child(int code, Datum argument)
{
    if (child <= 0)
        return;
    kill(child, SIGKILL);
    while (waitpid(child, NULL, 0) < 0 && errno == EINTR)
        continue;
    child = 0;
    remove_stale_socket();
}

static void quit_at_once(SIGNAL_ARGS)
{
    end_child(0, 0);
    _exit(2);
}

static void close_other_descriptors(void)
{
#ifdef SYS_close_range
    if (syscall(SYS_close_range, STDERR_FILENO + 1, ~0U, 0) == 0)
        return;
#endif
    for (long file = sysconf(_SC_OPEN_MAX); file > STDERR_FILENO; file--)
        close((int)file);
}

/* A backend keeps within the usual 1024, but the worker holds the files of every session's job. */
static void allow_more_descriptors(void)
{
    struct rlimit limit;

    if (getrlimit(RLIMIT_NOFILE, &limit) != 0)
        return;
    limit.rlim_cur = limit.rlim_max;
    if (setrlimit(RLIMIT_NOFILE, &limit) != 0)
        perror("could not raise the limit of open files");
}

/* Runs in the forked child, and leaves nothing of the server to the program. */
__attribute__((noreturn)) static void become_worker(char *path, pid_t parent, int input, int output)
{
    sigset_t none;

    if (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || getppid() != parent ||
        dup2(input, STDIN_FILENO) < 0 || dup2(output, STDOUT_FILENO) < 0 ||
        dup2(output, STDERR_FILENO) < 0)
        _exit(1);
    /* The server signals its processes' whole groups, and only the supervisor is to act on that. */
    setsid();
    for (int number = 1; number < NSIG; number++)
        signal(number, number == SIGPIPE ? SIG_IGN : SIG_DFL);
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);

    /* If memory runs out, the kernel is to kill this rather than the database. */
    int score = open("/proc/self/oom_score_adj", O_WRONLY);

    if (score >= 0 && write(score, "1000", 4) < 0)
        perror("could not set oom_score_adj");
    close_other_descriptors();
    allow_more_descriptors();
    /* Each kind of OpenBLAS would otherwise use a thread for each core, which changes its sums. */
    setenv("OPENBLAS_NUM_THREADS", "1", 1);
    setenv("OMP_NUM_THREADS", "1", 1);
    execl(path, path, MyBgworkerEntry->bgw_extra, (char *)NULL);
    perror(path);
    _exit(1);
}

static void start_child(int *to_child, int *from_child)
{
    char *path = bpn_worker_path();
    int input[2];
    int output[2];
    sigset_t all;
    sigset_t before;

    if (pipe(input) != 0 || pipe(output) != 0)
        ereport(ERROR, errcode_for_file_access(),
                errmsg("could not create a pipe for bpn_worker: %m"));
    /* Until the child has reset them, our handlers must not run in it. */
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, &before);
    child = fork();
    if (child == 0)
        become_worker(path, MyProcPid, input[0], output[1]);
    sigprocmask(SIG_SETMASK, &before, NULL);
    if (child < 0)
        ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_RESOURCES),
                errmsg("could not start bpn_worker: %m"));
    close(input[0]);
    close(output[1]);
    *to_child = input[1];
    *from_child = output[0];
    pg_set_noblock(*to_child);
    pg_set_noblock(*from_child);
}

static void send_idle_timeout(int to_child)
{
    int32 seconds = bpn_idle_timeout;

    if (write(to_child, &seconds, sizeof seconds) < 0)
        ereport(DEBUG1, errmsg("could not send bpn.idle_timeout to bpn_worker: %m"));
}

/* Returns false once the child has closed its end, which it does by exiting. */
static bool relay_messages(int from_child)
{
    char text[4096];
    char *rest;
    ssize_t size = read(from_child, text, sizeof text - 1);

    if (size <= 0)
        return size < 0 && (errno == EAGAIN || errno == EINTR);
    text[size] = '\0';
    for (char *line = strtok_r(text, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest))
        ereport(LOG, errmsg("bpn_worker: %s", line));
    return true;
}

void bpn_supervise(Datum argument)
{
    int to_child;
    int from_child;
    int status = 0;

    pqsignal(SIGHUP, SignalHandlerForConfigReload);
    /* There is no statement here to cancel, and an error would end every session's job. */
    pqsignal(SIGINT, SIG_IGN);
    pqsignal(SIGTERM, die);
    pqsignal(SIGQUIT, quit_at_once);
    BackgroundWorkerUnblockSignals();
    /* No database, but this lists the process in pg_stat_activity. */
    BackgroundWorkerInitializeConnection(NULL, NULL, 0);
    before_shmem_exit(end_child, 0);
    start_child(&to_child, &from_child);
    send_idle_timeout(to_child);

    while (relay_messages(from_child)) {
        WaitLatchOrSocket(MyLatch, WL_LATCH_SET | WL_SOCKET_READABLE | WL_EXIT_ON_PM_DEATH,
                          from_child, -1, PG_WAIT_EXTENSION);
        ResetLatch(MyLatch);
        CHECK_FOR_INTERRUPTS();
        if (ConfigReloadPending) {
            ConfigReloadPending = false;
            ProcessConfigFile(PGC_SIGHUP);
            send_idle_timeout(to_child);
        }
    }
    while (waitpid(child, &status, 0) < 0 && errno == EINTR)
        CHECK_FOR_INTERRUPTS();
    child = 0;
    remove_stale_socket();
    if (status != 0)
        ereport(LOG, errmsg("bpn_worker ended: %s", wait_result_to_str(status)));
}
