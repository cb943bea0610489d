/* Keeps a call's look-up and its mapping of features in fn_extra. */
#include "pg/predict/call_site.h"

#include "catalog/pg_type.h"
#include "utils/builtins.h"

typedef struct CallSite {
    BpnBatchedCall *batched; /* if set, it stands for the look-up and the features */
    bool by_name;
    int first_feature;
    BpnLookup lookup;
    BpnLoadedModel *loaded;
    BpnFeatures *features;

    /* The class that was last asked for, of the model with that header. */
    text *class_name;
    uint8 class_header[BPN_HEADER_SIZE];
    int class;
} CallSite;

static CallSite *create_call_site(FunctionCallInfo fcinfo, int first_feature)
{
    FmgrInfo *flinfo = fcinfo->flinfo;
    CallSite *site = MemoryContextAllocZero(flinfo->fn_mcxt, sizeof(CallSite));

    if (!flinfo->fn_expr)
        BPN_ERROR(ERRCODE_FEATURE_NOT_SUPPORTED, "Call the function from SQL.",
                  "the types of the features are not known");

    Oid model_type = get_fn_expr_argtype(flinfo, 0);

    if (model_type == INTERNALOID) {
        site->batched = (BpnBatchedCall *)PG_GETARG_POINTER(0);
        return site;
    }
    site->by_name = bpn_type_is(bpn_reader(model_type, "model").type, BPN_FAMILY_TEXT);
    site->first_feature = first_feature;
    site->lookup = bpn_start_lookup(flinfo->fn_mcxt);
    site->features =
        bpn_plan_features(flinfo, first_feature, PG_NARGS() - first_feature, flinfo->fn_mcxt);
    return site;
}

BpnLoadedModel *bpn_call_model(FunctionCallInfo fcinfo, int first_feature)
{
    Datum model = bpn_argument(fcinfo, 0, "model");

    if (!fcinfo->flinfo->fn_extra)
        fcinfo->flinfo->fn_extra = create_call_site(fcinfo, first_feature);

    CallSite *site = fcinfo->flinfo->fn_extra;

    site->loaded = site->batched   ? site->batched->model(site->batched)
                   : site->by_name ? bpn_look_up_model(&site->lookup, DatumGetTextPP(model))
                                   : bpn_pin_model(site->lookup.pin, model);
    return site->loaded;
}

bool bpn_call_is_by_name(FunctionCallInfo fcinfo)
{
    return ((CallSite *)fcinfo->flinfo->fn_extra)->by_name;
}

int bpn_call_class(FunctionCallInfo fcinfo, const BpnLoadedModel *loaded)
{
    CallSite *site = fcinfo->flinfo->fn_extra;
    text *name = DatumGetTextPP(bpn_argument(fcinfo, 1, "class"));
    Size size = VARSIZE_ANY(name);

    if (site->class_name && VARSIZE_ANY(site->class_name) == size &&
        memcmp(site->class_name, name, size) == 0 &&
        memcmp(site->class_header, loaded->header, BPN_HEADER_SIZE) == 0)
        return site->class;

    int class = bpn_find_class(loaded->targets, text_to_cstring(name));
    text *copy = memcpy(MemoryContextAlloc(fcinfo->flinfo->fn_mcxt, size), name, size);

    if (site->class_name)
        pfree(site->class_name);
    site->class_name = copy;
    site->class = class;
    memcpy(site->class_header, loaded->header, BPN_HEADER_SIZE);
    return class;
}

int bpn_call_layer(FunctionCallInfo fcinfo, const BpnLoadedModel *loaded)
{
    int layers = loaded->model.predictor.network.layer_count;
    int given = DatumGetInt32(bpn_argument(fcinfo, 1, "layer"));

    if (given < -layers || given > layers)
        BPN_ERROR(ERRCODE_INVALID_PARAMETER_VALUE,
                  psprintf("0 is the encoded input, %d the output, and -1 the layer before that.",
                           layers),
                  "the model has no layer %d", given);
    return given < 0 ? layers + given : given;
}

const double *bpn_call_features(FunctionCallInfo fcinfo)
{
    CallSite *site = fcinfo->flinfo->fn_extra;

    return bpn_read_features(site->features, site->loaded, fcinfo->args + site->first_feature);
}

const void *bpn_run_to_layer(BpnLoadedModel *loaded, const double *raw, int layer)
{
    const void *values = layer == BPN_MEAN_OUTPUT
                             ? bpn_run_model(loaded, raw)
                             : bpn_infer_layer(bpn_inference_of(loaded), raw, layer);

    if (!values)
        bpn_raise_out_of_memory();
    return values;
}

const void *bpn_call_outputs(FunctionCallInfo fcinfo, int layer)
{
    CallSite *site = fcinfo->flinfo->fn_extra;

    if (site->batched)
        return site->batched->outputs(site->batched);

    const double *raw = bpn_call_features(fcinfo);

    return raw ? bpn_run_to_layer(site->loaded, raw, layer) : NULL;
}
