/* The worker's devices and jobs, as rows. */
#include "pg/link/client.h"

#include <sys/stat.h>
#include <unistd.h>

#include "catalog/pg_authid.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "storage/fd.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/timestamp.h"

#include "pg/settings.h"

#define PATIENCE_MS 2000

PG_FUNCTION_INFO_V1(bpn_devices);
Datum bpn_devices(PG_FUNCTION_ARGS)
{
    BpnDeviceList list = {0};

    bpn_begin_rows(fcinfo);
    bpn_await_result(bpn_connect(BPN_JOB_DEVICES, "", bpn_current_settings()), bpn_code_device_list,
                     &list);
    for (const BpnDeviceRow *row = list.rows; row < list.rows + list.count; row++) {
        Datum values[] = {CStringGetTextDatum(bpn_device_name(row->device)),
                          CStringGetTextDatum(bpn_from_utf8(row->name)),
                          BoolGetDatum(row->usable),
                          Int64GetDatum(row->memory_total),
                          Int64GetDatum(row->memory_used),
                          CStringGetTextDatum(bpn_from_utf8(row->detail))};
        bool nulls[] = {false, !row->name[0], false, row->memory_total < 0, row->memory_used < 0,
                        false};

        bpn_return_row(fcinfo, values, nulls);
    }
    return 0;
}

/* A name from another database may have characters that this one's encoding lacks. */
static char *model_name(const BpnJobOwner *owner)
{
    char *name = pstrdup(owner->model);

    if (owner->database == MyDatabaseId ||
        (GetDatabaseEncoding() == PG_UTF8 && pg_verifymbstr(name, (int)strlen(name), true)))
        return bpn_from_utf8(name);
    for (char *at = name; *at; at++)
        if (IS_HIGHBIT_SET(*at))
            *at = '?';
    return name;
}

static void return_job(FunctionCallInfo fcinfo, const BpnJobOwner *owner,
                       const BpnProgress *progress)
{
    bool hidden = !has_privs_of_role(GetUserId(), (Oid)owner->role) &&
                  !has_privs_of_role(GetUserId(), ROLE_PG_READ_ALL_STATS);
    const struct {
        Datum value;
        bool null;
    } columns[] = {
        {Int32GetDatum(owner->pid), false},
        {ObjectIdGetDatum((Oid)owner->database), false},
        {ObjectIdGetDatum((Oid)owner->role), false},
        {CStringGetTextDatum(hidden ? "<insufficient privilege>" : model_name(owner)), false},
        {CStringGetTextDatum(bpn_phase_name(progress->phase)), hidden},
        {CStringGetTextDatum(bpn_device_name(progress->device)),
         hidden || progress->device == BPN_DEVICE_AUTO},
        {Int64GetDatum(progress->rows), hidden || progress->rows < 0},
        {Int32GetDatum(progress->epoch), hidden || progress->epoch < 0},
        {Int32GetDatum(progress->epochs), hidden || progress->epochs < 0},
        {Float8GetDatum(progress->train_loss), hidden || isnan(progress->train_loss)},
        {Float8GetDatum(progress->validation_loss), hidden || isnan(progress->validation_loss)},
        {Float8GetDatum(progress->seconds_left), hidden || !isfinite(progress->seconds_left)},
        {TimestampTzGetDatum(owner->started_at), hidden},
    };
    Datum values[lengthof(columns)];
    bool nulls[lengthof(columns)];

    for (size_t c = 0; c < lengthof(columns); c++) {
        values[c] = columns[c].value;
        nulls[c] = columns[c].null;
    }
    bpn_return_row(fcinfo, values, nulls);
}

/* What the worker last wrote down. The file keeps the tail of any longer list. */
static BpnJobList last_known_jobs(void)
{
    int file = OpenTransientFile(BPN_LOCK_NAME, O_RDONLY);
    BpnArena arena = bpn_context_arena(CurrentMemoryContext);
    BpnJobList list = {0};
    struct stat status;

    if (file < 0 || fstat(file, &status) != 0)
        ereport(ERROR, errcode_for_file_access(),
                errmsg("could not read file \"%s\": %m", BPN_LOCK_NAME));

    uint8 *bytes = palloc(status.st_size);
    ssize_t size = read(file, bytes, status.st_size);
    BpnCodec codec = {.input = bytes, .size = Max(size, 0), .arena = &arena};

    CloseTransientFile(file);
    bpn_code_job_list(&codec, &list);
    return codec.failed ? (BpnJobList){0} : list;
}

PG_FUNCTION_INFO_V1(bpn_job_list);
Datum bpn_job_list(PG_FUNCTION_ARGS)
{

    BpnJobList list = {0};

    bpn_begin_rows(fcinfo);
    if (!bpn_ask_for_jobs(&list, bpn_current_settings(), PATIENCE_MS)) {
        ereport(WARNING, errcode(ERRCODE_SYSTEM_ERROR), errmsg("bpn_worker does not answer"),
                errdetail("Each job is shown as it was when a job last changed its phase."),
                errhint("To end the worker and its jobs, call pg_terminate_backend for the process "
                        "that pg_stat_activity lists as \"bpn worker\"."));
        list = last_known_jobs();
    }
    for (int j = 0; j < list.count; j++)
        return_job(fcinfo, &list.jobs[j].owner, &list.jobs[j].progress);
    return 0;
}
