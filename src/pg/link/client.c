/*
 * Connects to bpn_worker, starting it if need be. Every wait is on the latch too, so a cancel
 * always gets through.
 */
#include "pg/link/client.h"

#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "access/xact.h"
#include "lib/ilist.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "storage/fd.h"
#include "storage/latch.h"
#include "storage/lock.h"
#include "utils/memutils.h"
#include "utils/resowner.h"
#include "utils/timestamp.h"

#include "pg/link/supervisor.h"

/* Only the first field of Port is needed, and later ones need these libraries' headers. */
#undef ENABLE_GSS
#undef USE_OPENSSL
#include "libpq/libpq-be.h"

#define RETRY_MS 5
#define MOST_LAUNCHES 3
#define MOST_REFUSALS 2000
#define SLOT_RETRIES 100 /* a worker that is leaving holds its slot a moment longer */

struct BpnConnection {
    BpnChannel channel;
    dlist_node node;
    ResourceOwner owner;  /* NULL if its caller closes it */
    TimestampTz deadline; /* of the present wait; 0 is none */
    char model[sizeof(((BpnJobOwner *)NULL)->model)];
};

static dlist_head connections = DLIST_STATIC_INIT(connections);

const char *bpn_phase_name(BpnPhase phase)
{
    static const char *const names[] = {"scanning", "waiting",    "preparing",
                                        "training", "evaluating", "predicting"};

    return names[phase];
}

const char *bpn_device_name(BpnDevice device)
{
    return bpn_option_table[BPN_OPT_DEVICE].choice(device);
}

static void close_socket(BpnConnection *connection)
{
    if (connection->channel.socket < 0)
        return;
    close(connection->channel.socket);
    ReleaseExternalFD();
    connection->channel.socket = -1;
}

void bpn_disconnect(BpnConnection *connection)
{
    close_socket(connection);
    dlist_delete(&connection->node);
    pfree(connection);
}

static void release_connections(ResourceReleasePhase phase, bool commit, bool top_level,
                                void *argument)
{
    dlist_mutable_iter iterator;

    dlist_foreach_modify (iterator, &connections) {
        BpnConnection *connection = dlist_container(BpnConnection, node, iterator.cur);

        if (phase == RESOURCE_RELEASE_BEFORE_LOCKS && connection->owner == CurrentResourceOwner)
            bpn_disconnect(connection);
    }
}

void bpn_init_client(void)
{
    RegisterResourceReleaseCallback(release_connections, NULL);
}

static void wait_for(int events, pgsocket socket, long milliseconds)
{
    WaitLatchOrSocket(MyLatch, WL_LATCH_SET | WL_EXIT_ON_PM_DEATH | events, socket, milliseconds,
                      PG_WAIT_EXTENSION);
    ResetLatch(MyLatch);
    CHECK_FOR_INTERRUPTS();
}

static bool wait_for_socket(BpnChannel *channel, bool writing)
{
    TimestampTz deadline = ((BpnConnection *)channel)->deadline;
    long left = deadline ? TimestampDifferenceMilliseconds(GetCurrentTimestamp(), deadline) : -1;
    int event = writing ? WL_SOCKET_WRITEABLE : WL_SOCKET_READABLE;

    if (left != 0)
        wait_for(event | (deadline ? WL_TIMEOUT : 0), channel->socket, left);
    return left != 0;
}

static void pause_briefly(void)
{
    wait_for(WL_TIMEOUT, PGINVALID_SOCKET, RETRY_MS);
}

/*
 * The socket's name is relative to the data directory, so no path is too long for it. On failure,
 * errno is that of connect.
 */
static bool open_socket(BpnConnection *connection)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX, .sun_path = BPN_SOCKET_NAME};

    ReserveExternalFD();
    connection->channel.socket = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (connection->channel.socket < 0) {
        ReleaseExternalFD();
        ereport(ERROR, errcode_for_socket_access(),
                errmsg("could not create a socket for bpn_worker: %m"));
    }
    if (connect(connection->channel.socket, (struct sockaddr *)&address, sizeof address) == 0)
        return true;

    int reason = errno;

    close_socket(connection);
    errno = reason;
    return false;
}

static BackgroundWorkerHandle *launch(void)
{
    for (int attempt = 0; attempt < SLOT_RETRIES; attempt++) {
        BackgroundWorkerHandle *handle = bpn_launch_supervisor();

        if (handle)
            return handle;
        pause_briefly();
    }
    BPN_ERROR(ERRCODE_CONFIGURATION_LIMIT_EXCEEDED,
              "Raise max_worker_processes, or try again later.",
              "no background worker slot is free for bpn");
}

/* One session at a time starts the worker, so that a crowd does not take every slot. */
static LOCKTAG starter_lock(void)
{
    LOCKTAG tag;

    SET_LOCKTAG_ADVISORY(tag, InvalidOid, 0, 0, 0xb9);
    return tag;
}

static void start_and_open(BpnConnection *connection)
{
    BackgroundWorkerHandle *handle = NULL;
    int launches = 0;
    LOCKTAG tag = starter_lock();
    pid_t pid;

    LockAcquire(&tag, ExclusiveLock, false, false);
    while (!open_socket(connection)) {
        if (handle && GetBackgroundWorkerPid(handle, &pid) != BGWH_STOPPED)
            pause_briefly();
        else if (launches++ < MOST_LAUNCHES)
            handle = launch();
        else
            BPN_ERROR(ERRCODE_SYSTEM_ERROR, "The server's log says why.",
                      "bpn_worker could not be started");
    }
    LockRelease(&tag, ExclusiveLock, false);
}

__attribute__((noreturn)) static void raise_channel_error(const BpnError *error)
{
    if (error->code != BPN_ERR_CANCELLED)
        bpn_raise(error);
    /* If the server is stopping, that is the better message. */
    CHECK_FOR_INTERRUPTS();
    BPN_ERROR(ERRCODE_SYSTEM_ERROR,
              "Try again: the next job starts a new one. The server's log may say why.",
              "bpn_worker ended unexpectedly");
}

static void decode(const BpnMessage *message, BpnMessageType type, BpnDescribe *describe,
                   void *structure)
{
    BpnArena arena = bpn_context_arena(CurrentMemoryContext);
    BpnError error;

    if (!bpn_decode(message, type, describe, structure, &arena, &error))
        bpn_raise(&error);
}

/* Fails with the worker's own error, or with BPN_ERR_CANCELLED if the connection is lost. */
static bool receive(BpnConnection *connection, BpnMessage *message, BpnError *error)
{
    BpnArena arena = bpn_context_arena(CurrentMemoryContext);

    if (!bpn_receive(&connection->channel, message, &arena, error))
        return false;
    if (message->type != BPN_MSG_ERROR)
        return true;
    *error = (BpnError){0};
    decode(message, BPN_MSG_ERROR, bpn_code_error, error);
    return false;
}

static bool send_message(BpnConnection *connection, BpnMessageType type, BpnDescribe *describe,
                         void *structure, const int *files, int file_count, BpnError *error)
{
    MemoryContext scratch =
        AllocSetContextCreate(CurrentMemoryContext, "bpn message", ALLOCSET_SMALL_SIZES);
    BpnArena arena = bpn_context_arena(scratch);
    bool sent =
        bpn_send(&connection->channel, type, describe, structure, files, file_count, &arena, error);

    MemoryContextDelete(scratch);
    return sent;
}

/* Fails with BPN_ERR_CANCELLED if the worker was on its way out. */
static bool greet(BpnConnection *connection, BpnJobKind kind, BpnSettings settings, BpnError *error)
{
    BpnHello hello = {
        kind, settings, {MyProcPid, GetUserId(), MyDatabaseId, GetCurrentTimestamp(), ""}};
    char *utf8 = bpn_string_to_utf8(connection->model);
    BpnBuild build;
    BpnMessage message;

    memcpy(hello.owner.model, utf8,
           pg_encoding_mbcliplen(PG_UTF8, utf8, (int)strlen(utf8), sizeof hello.owner.model - 1));
    strlcpy(build.id, bpn_build_id, sizeof build.id);
    if (!send_message(connection, BPN_MSG_BUILD, bpn_code_build, &build, NULL, 0, error) ||
        !receive(connection, &message, error))
        return false;
    if (message.type != BPN_MSG_READY)
        return BPN_FAIL(error, BPN_ERR_CANCELLED, "", "bpn_worker is exiting");
    return send_message(connection, BPN_MSG_HELLO, bpn_code_hello, &hello, NULL, 0, error);
}

static BpnConnection *create_connection(const char *model)
{
    BpnConnection *connection = MemoryContextAllocZero(TopMemoryContext, sizeof(BpnConnection));

    connection->channel = (BpnChannel){.socket = -1, .wait = wait_for_socket};
    connection->owner = CurrentResourceOwner;
    dlist_push_head(&connections, &connection->node);
    memcpy(connection->model, model,
           pg_mbcliplen(model, (int)strlen(model), sizeof connection->model - 1));
    return connection;
}

BpnConnection *bpn_connect(BpnJobKind kind, const char *model, BpnSettings settings)
{
    BpnConnection *connection = create_connection(model);
    BpnError error;

    for (int refusals = 0; refusals < MOST_REFUSALS; refusals++) {
        if (!open_socket(connection))
            start_and_open(connection);
        if (greet(connection, kind, settings, &error))
            return connection;
        if (error.code != BPN_ERR_CANCELLED)
            bpn_raise(&error);
        close_socket(connection);
        pause_briefly();
    }
    BPN_ERROR(ERRCODE_SYSTEM_ERROR, "The server's log may say why.",
              "bpn_worker does not accept jobs");
}

void bpn_send_request(BpnConnection *connection, BpnDescribe *describe, void *request,
                      const int *files, int file_count)
{
    BpnError error;

    /* If the worker hung up, what it said first is read with the result. */
    if (!send_message(connection, BPN_MSG_REQUEST, describe, request, files, file_count, &error) &&
        error.code != BPN_ERR_CANCELLED)
        bpn_raise(&error);
}

static bool has_room(pgsocket socket)
{
    return poll(&(struct pollfd){.fd = socket, .events = POLLOUT}, 1, 0) > 0;
}

void bpn_offer(BpnConnection *connection, BpnMessageType type, BpnDescribe *describe,
               void *structure, const int *files, int file_count)
{
    BpnError ignored;

    if (has_room(connection->channel.socket))
        send_message(connection, type, describe, structure, files, file_count, &ignored);
}

/* A notice to a client that has stopped reading would block this process, even against a cancel. */
static bool client_has_room(void)
{
    return !MyProcPort || has_room(MyProcPort->sock);
}

static void report_progress(const BpnConnection *connection, const BpnProgress *progress)
{
    StringInfoData text;

    initStringInfo(&text);
    appendStringInfoString(&text, bpn_phase_name(progress->phase));
    if (progress->device != BPN_DEVICE_AUTO)
        appendStringInfo(&text, " on %s", bpn_device_name(progress->device));
    if (progress->phase == BPN_PHASE_TRAINING) {
        appendStringInfo(&text, ", epoch %d of %d", Min(progress->epoch + 1, progress->epochs),
                         progress->epochs);
        if (!isnan(progress->train_loss))
            appendStringInfo(&text, ", train loss %.4g", progress->train_loss);
        if (!isnan(progress->validation_loss))
            appendStringInfo(&text, ", validation loss %.4g", progress->validation_loss);
        if (isfinite(progress->seconds_left))
            appendStringInfo(&text, ", about %.0f s left", ceil(progress->seconds_left));
    }
    ereport(NOTICE, connection->model[0] ? errmsg("model \"%s\": %s", connection->model, text.data)
                                         : errmsg("%s", text.data));
    pfree(text.data);
}

void bpn_receive_result(BpnConnection *connection, BpnDescribe *describe, void *result)
{
    MemoryContext scratch =
        AllocSetContextCreate(CurrentMemoryContext, "bpn message", ALLOCSET_SMALL_SIZES);
    MemoryContext before = MemoryContextSwitchTo(scratch);
    BpnMessage message;
    BpnError error;

    for (;;) {
        BpnProgress progress = {0};

        if (!receive(connection, &message, &error))
            raise_channel_error(&error);
        if (message.type != BPN_MSG_PROGRESS)
            break;
        decode(&message, BPN_MSG_PROGRESS, bpn_code_progress, &progress);
        if (client_has_room())
            report_progress(connection, &progress);
        MemoryContextReset(scratch);
    }
    MemoryContextSwitchTo(before);
    decode(&message, BPN_MSG_RESULT, describe, result);
    MemoryContextDelete(scratch);
}

void bpn_await_result(BpnConnection *connection, BpnDescribe *describe, void *result)
{
    bpn_receive_result(connection, describe, result);
    bpn_disconnect(connection);
}

static void allow_time(BpnConnection *connection, int milliseconds)
{
    connection->deadline = TimestampTzPlusMilliseconds(GetCurrentTimestamp(), milliseconds);
}

static bool is_overdue(const BpnConnection *connection)
{
    return GetCurrentTimestamp() >= connection->deadline;
}

/* To the channel, a worker that is silent and one that has hung up look the same. */
static bool explain_loss(const BpnConnection *connection, BpnError *error)
{
    if (error->code != BPN_ERR_CANCELLED)
        return false;
    if (is_overdue(connection))
        return BPN_FAIL(error, BPN_ERR_SYSTEM, "", "bpn_worker did not answer in time");
    return BPN_FAIL(error, BPN_ERR_CANCELLED, "", "bpn_worker closed the connection");
}

bool bpn_ask_for_jobs(BpnJobList *list, BpnSettings settings, int patience_ms)
{
    BpnConnection *connection = create_connection("");
    BpnMessage message;
    BpnError error;
    bool answered = true;

    allow_time(connection, patience_ms);
    while (answered) {
        if (!open_socket(connection)) {
            /* A worker that has long been stopped has no room for another connection. */
            answered = errno != EAGAIN;
            break;
        }
        if (greet(connection, BPN_JOB_LIST, settings, &error) &&
            receive(connection, &message, &error)) {
            decode(&message, BPN_MSG_RESULT, bpn_code_job_list, list);
            break;
        }
        if (error.code != BPN_ERR_CANCELLED)
            bpn_raise(&error);
        close_socket(connection);
        answered = !is_overdue(connection);
        pause_briefly();
    }
    bpn_disconnect(connection);
    return answered;
}

/* Launches the worker at most once, and waits for no lock. */
static bool try_to_open(BpnConnection *connection, BpnError *error)
{
    BackgroundWorkerHandle *handle = NULL;
    LOCKTAG tag = starter_lock();
    bool locked = false;
    bool opened;
    pid_t pid;

    while (!(opened = open_socket(connection)) && !is_overdue(connection)) {
        if (!locked && LockAcquire(&tag, ExclusiveLock, false, true) != LOCKACQUIRE_NOT_AVAIL) {
            locked = true;
            continue;
        }
        if (locked && !handle && access(bpn_worker_path(), X_OK) == 0)
            handle = bpn_launch_supervisor();
        if (locked && (!handle || GetBackgroundWorkerPid(handle, &pid) == BGWH_STOPPED))
            break;
        pause_briefly();
    }
    if (locked)
        LockRelease(&tag, ExclusiveLock, false);
    /* The processes of a parallel query share their locks, so another's launch may have won. */
    return opened || open_socket(connection) ||
           BPN_FAIL(error, BPN_ERR_CANCELLED, "", "bpn_worker could not be started");
}

BpnConnection *bpn_try_connect(BpnJobKind kind, const char *model, BpnSettings settings,
                               int patience_ms, BpnError *error)
{
    BpnConnection *connection = create_connection(model);

    allow_time(connection, patience_ms);
    if (try_to_open(connection, error) &&
        (greet(connection, kind, settings, error) || explain_loss(connection, error))) {
        connection->owner = NULL;
        return connection;
    }
    bpn_disconnect(connection);
    return NULL;
}

bool bpn_try_send(BpnConnection *connection, BpnMessageType type, BpnDescribe *describe,
                  void *structure, const int *files, int file_count, int patience_ms,
                  BpnError *error)
{
    BpnMessage last_words;

    allow_time(connection, patience_ms);
    if (send_message(connection, type, describe, structure, files, file_count, error))
        return true;
    /* A worker that hangs up on a request says why first. */
    while (error->code == BPN_ERR_CANCELLED && receive(connection, &last_words, error))
        continue;
    return explain_loss(connection, error);
}

bool bpn_try_receive(BpnConnection *connection, BpnMessageType type, BpnDescribe *describe,
                     void *structure, int patience_ms, BpnError *error)
{
    BpnMessage message;

    allow_time(connection, patience_ms);
    if (!receive(connection, &message, error))
        return explain_loss(connection, error);
    decode(&message, type, describe, structure);
    return true;
}
