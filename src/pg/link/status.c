/* The worker's devices and jobs, as rows. */
#include "pg/link/client.h"

#include "catalog/pg_authid.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/timestamp.h"

#include "pg/settings.h"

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

PG_FUNCTION_INFO_V1(bpn_job_list);
Datum bpn_job_list(PG_FUNCTION_ARGS)
{
    BpnConnection *connection = bpn_connect(BPN_JOB_LIST, "", bpn_current_settings());
    BpnJobList list = {0};

    bpn_begin_rows(fcinfo);
    if (connection)
        bpn_await_result(connection, bpn_code_job_list, &list);
    for (int j = 0; j < list.count; j++)
        return_job(fcinfo, &list.jobs[j].owner, &list.jobs[j].progress);
    return 0;
}
