/* Reads the summary that a model holds, which may have been imported and so is checked. */
#include "pg/store/stored_summary.h"

#include "utils/builtins.h"

#include "model/format.h"

#define PROFILE_KEY "profile"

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

char *bpn_weight_column_of(const BpnModel *model)
{
    JsonbValue *options = bpn_json_member(bpn_read_summary(model), "options");
    JsonbValue *name =
        options && bpn_json_is_object(options) ? bpn_json_member(options, "weight_column") : NULL;

    return name && name->type == jbvString ? bpn_json_text(name) : NULL;
}

void bpn_add_profile(BpnJson *json, BpnProfile profile, const BpnPredictor *predictor)
{
    BpnCodec measure = {0};

    bpn_code_profile(&measure, &profile, predictor);

    bytea *bytes = palloc(VARHDRSZ + measure.position);
    BpnCodec codec = {.output = (uint8 *)VARDATA(bytes), .size = measure.position};

    SET_VARSIZE(bytes, VARHDRSZ + measure.position);
    bpn_code_profile(&codec, &profile, predictor);
    bpn_json_string(json, PROFILE_KEY,
                    TextDatumGetCString(DirectFunctionCall2(binary_encode, PointerGetDatum(bytes),
                                                            CStringGetTextDatum("base64"))));
}

BpnProfile bpn_read_profile(const BpnModel *model)
{
    JsonbValue *stored = bpn_json_member(bpn_read_summary(model), PROFILE_KEY);
    BpnArena arena = bpn_context_arena(CurrentMemoryContext);
    BpnProfile profile = {0};
    BpnError error;

    if (!stored) {
        if (!bpn_infer_profile(model, &arena, &profile))
            bpn_raise_out_of_memory();
        return profile;
    }

    bytea *bytes = DatumGetByteaP(DirectFunctionCall2(
        binary_decode, CStringGetTextDatum(bpn_json_text(stored)), CStringGetTextDatum("base64")));
    BpnCodec codec = {
        .input = (uint8 *)VARDATA(bytes), .size = VARSIZE(bytes) - VARHDRSZ, .arena = &arena};

    bpn_code_profile(&codec, &profile, &model->predictor);
    if (codec.out_of_memory)
        bpn_raise_out_of_memory();
    if (codec.failed) {
        bpn_damaged(&error, "its profile of the training rows is not valid");
        bpn_raise(&error);
    }
    return profile;
}

Jsonb *bpn_stored_summary(const BpnModel *model, const char *name, int32 version, Jsonb *more,
                          bool full)
{
    static const char *const short_keys[] = {
        "task",    "device",  "rows",       "skipped_rows", "epochs",   "stop_reason",
        "seconds", "classes", "validation", "baseline",     "threshold"};
    JsonbValue *summary = bpn_read_summary(model);
    List *keys = bpn_json_keys(summary);
    BpnJson json = {0};
    ListCell *cell;

    bpn_json_begin_object(&json, NULL);
    foreach (cell, keys) {
        bool wanted = full && strcmp(lfirst(cell), PROFILE_KEY) != 0;

        for (size_t k = 0; k < lengthof(short_keys); k++)
            wanted |= strcmp(short_keys[k], lfirst(cell)) == 0;
        if (wanted)
            bpn_json_value(&json, lfirst(cell), bpn_json_member(summary, lfirst(cell)));
    }
    keys = more ? bpn_json_keys(bpn_json_root(more)) : NIL;
    foreach (cell, keys)
        bpn_json_value(&json, lfirst(cell), bpn_json_member(bpn_json_root(more), lfirst(cell)));
    bpn_json_string(&json, "model", name);
    bpn_json_number(&json, "version", version);
    return bpn_json_finish(&json);
}
