/* Keeps a call's look-up and its mapping of features in fn_extra. */
#include "pg/predict/call_site.h"

#include "catalog/pg_type.h"

typedef struct CallSite {
    bool by_name;
    int first_feature;
    BpnLookup lookup;
    BpnFeatures *features;
} CallSite;

static CallSite *create_call_site(FunctionCallInfo fcinfo, int first_feature)
{
    FmgrInfo *flinfo = fcinfo->flinfo;
    CallSite *site = MemoryContextAlloc(flinfo->fn_mcxt, sizeof(CallSite));

    if (!flinfo->fn_expr)
        BPN_ERROR(ERRCODE_FEATURE_NOT_SUPPORTED, "Call the function from SQL.",
                  "the types of the features are not known");
    site->by_name =
        bpn_type_is(bpn_reader(get_fn_expr_argtype(flinfo, 0), "model").type, BPN_FAMILY_TEXT);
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

    return site->by_name ? bpn_look_up_model(&site->lookup, DatumGetTextPP(model))
                         : bpn_pin_model(site->lookup.pin, model);
}

bool bpn_call_is_by_name(FunctionCallInfo fcinfo)
{
    return ((CallSite *)fcinfo->flinfo->fn_extra)->by_name;
}

const double *bpn_call_features(FunctionCallInfo fcinfo)
{
    CallSite *site = fcinfo->flinfo->fn_extra;

    return bpn_read_features(site->features, site->lookup.pin->loaded,
                             fcinfo->args + site->first_feature);
}
