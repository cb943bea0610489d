/* Reads the summary that a model holds, which may have been imported and so is checked. */
#include "pg/store/stored_summary.h"

#include "utils/builtins.h"

#include "model/format.h"

JsonbValue *bpn_read_summary(const BpnModel *model)
{
    JsonbValue *summary = bpn_json_root(DatumGetJsonbP(
        DirectFunctionCall1(jsonb_in, CStringGetDatum(bpn_from_utf8(model->summary)))));
    BpnError error;

    if (!bpn_json_is_object(summary)) {
        bpn_damaged(&error, "its summary is not a JSON object");
        bpn_raise(&error);
    }
    return summary;
}

Jsonb *bpn_stored_summary(const BpnModel *model, const char *name, int32 version, bool full)
{
    static const char *const short_keys[] = {"task",       "device",      "rows",    "skipped_rows",
                                             "epochs",     "stop_reason", "seconds", "classes",
                                             "validation", "baseline"};
    JsonbValue *summary = bpn_read_summary(model);
    List *keys = bpn_json_keys(summary);
    BpnJson json = {0};
    ListCell *cell;

    bpn_json_begin_object(&json, NULL);
    foreach (cell, keys) {
        bool wanted = full;

        for (size_t k = 0; k < lengthof(short_keys); k++)
            wanted |= strcmp(short_keys[k], lfirst(cell)) == 0;
        if (wanted)
            bpn_json_value(&json, lfirst(cell), bpn_json_member(summary, lfirst(cell)));
    }
    bpn_json_string(&json, "model", name);
    bpn_json_number(&json, "version", version);
    return bpn_json_finish(&json);
}
