#include "pg/client.h"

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

#include "pg/supervisor.h"

#define RETRY_MS 5
#define MOST_LAUNCHES 3
#define MOST_REFUSALS 2000
#define SLOT_RETRIES 100 /* a worker that is leaving holds its slot a moment longer */

struct BpnConnection {
    BpnChannel channel;
    dlist_node node;
    ResourceOwner owner;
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
    return bpn_option_table[BPN_OPT_DEVICE].choices[device];
}

static void close_socket(BpnConnection *connection)
{
    if (connection->channel.socket < 0)
        return;
    close(connection->channel.socket);
    ReleaseExternalFD();
    connection->channel.socket = -1;
}

static void disconnect(BpnConnection *connection)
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
            disconnect(connection);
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
    wait_for(writing ? WL_SOCKET_WRITEABLE : WL_SOCKET_READABLE, channel->socket, -1);
    return true;
}

static void pause_briefly(void)
{
    wait_for(WL_TIMEOUT, PGINVALID_SOCKET, RETRY_MS);
}

/* The socket's name is relative to the data directory, so no path is too long for it. */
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
    close_socket(connection);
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
static void start_and_open(BpnConnection *connection)
{
    BackgroundWorkerHandle *handle = NULL;
    int launches = 0;
    LOCKTAG tag;
    pid_t pid;

    SET_LOCKTAG_ADVISORY(tag, InvalidOid, 0, 0, 0xb9);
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

/* Returns false if the connection is lost. The worker's own errors are raised. */
static bool receive(BpnConnection *connection, BpnMessage *message, BpnError *error)
{
    BpnArena arena = bpn_context_arena(CurrentMemoryContext);

    if (!bpn_receive(&connection->channel, message, &arena, error))
        return false;
    if (message->type == BPN_MSG_ERROR) {
        *error = (BpnError){0};
        decode(message, BPN_MSG_ERROR, bpn_code_error, error);
        bpn_raise(error);
    }
    return true;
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

/* Returns false if the worker was on its way out. */
static bool greet(BpnConnection *connection, BpnHello *hello)
{
    BpnBuild build;
    BpnMessage message;
    BpnError error;

    strlcpy(build.id, bpn_build_id, sizeof build.id);
    return send_message(connection, BPN_MSG_BUILD, bpn_code_build, &build, NULL, 0, &error) &&
           receive(connection, &message, &error) && message.type == BPN_MSG_READY &&
           send_message(connection, BPN_MSG_HELLO, bpn_code_hello, hello, NULL, 0, &error);
}

BpnConnection *bpn_connect(BpnJobKind kind, const char *model, BpnSettings settings)
{
    BpnConnection *connection = MemoryContextAllocZero(TopMemoryContext, sizeof(BpnConnection));
    BpnHello hello = {
        kind, settings, {MyProcPid, GetUserId(), MyDatabaseId, GetCurrentTimestamp(), ""}};
    int length = pg_mbcliplen(model, (int)strlen(model), sizeof connection->model - 1);

    connection->channel = (BpnChannel){.socket = -1, .wait = wait_for_socket};
    connection->owner = CurrentResourceOwner;
    dlist_push_head(&connections, &connection->node);
    memcpy(connection->model, model, length);

    char *utf8 = bpn_string_to_utf8(connection->model);

    memcpy(hello.owner.model, utf8,
           pg_encoding_mbcliplen(PG_UTF8, utf8, (int)strlen(utf8), sizeof hello.owner.model - 1));
    for (int refusals = 0; refusals < MOST_REFUSALS; refusals++) {
        if (!open_socket(connection)) {
            if (kind == BPN_JOB_LIST) {
                disconnect(connection);
                return NULL;
            }
            start_and_open(connection);
        }
        if (greet(connection, &hello))
            return connection;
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
    ereport(NOTICE, errmsg("model \"%s\": %s", connection->model, text.data));
    pfree(text.data);
}

void bpn_await_result(BpnConnection *connection, BpnDescribe *describe, void *result)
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
        report_progress(connection, &progress);
        MemoryContextReset(scratch);
    }
    MemoryContextSwitchTo(before);
    decode(&message, BPN_MSG_RESULT, describe, result);
    MemoryContextDelete(scratch);
    disconnect(connection);
}
