/* The functions that predict one row, in the calling backend. Each serves a name and its twin. */
#include "pg/predict/predict.h"

#include "access/transam.h"
#include "catalog/pg_type.h"
#include "utils/lsyscache.h"

#include "pg/predict/answers.h"
#include "pg/predict/call_site.h"

static Datum predict(FunctionCallInfo fcinfo, BpnAnswer answer)
{
    bool has_class = answer == BPN_ANSWER_PROBABILITY;
    BpnLoadedModel *loaded = bpn_call_model(fcinfo, has_class ? 2 : 1);

    if (!loaded)
        PG_RETURN_NULL();
    bpn_check_answer(answer, loaded);

    int class = has_class ? bpn_call_class(fcinfo, loaded) : 0;
    const double *outputs = bpn_call_outputs(fcinfo, BPN_MEAN_OUTPUT);

    if (!outputs)
        PG_RETURN_NULL();
    return bpn_answer(answer, loaded, outputs, class);
}

PG_FUNCTION_INFO_V1(bpn_predict);
Datum bpn_predict(PG_FUNCTION_ARGS)
{
    return predict(fcinfo, BPN_ANSWER_PREDICT);
}

PG_FUNCTION_INFO_V1(bpn_classify);
Datum bpn_classify(PG_FUNCTION_ARGS)
{
    return predict(fcinfo, BPN_ANSWER_CLASSIFY);
}

PG_FUNCTION_INFO_V1(bpn_probability);
Datum bpn_probability(PG_FUNCTION_ARGS)
{
    return predict(fcinfo, BPN_ANSWER_PROBABILITY);
}

PG_FUNCTION_INFO_V1(bpn_probabilities);
Datum bpn_probabilities(PG_FUNCTION_ARGS)
{
    return predict(fcinfo, BPN_ANSWER_PROBABILITIES);
}

PG_FUNCTION_INFO_V1(bpn_outputs);
Datum bpn_outputs(PG_FUNCTION_ARGS)
{
    return predict(fcinfo, BPN_ANSWER_OUTPUTS);
}

PG_FUNCTION_INFO_V1(bpn_quantile);
Datum bpn_quantile(PG_FUNCTION_ARGS)
{
    BpnLoadedModel *loaded = bpn_call_model(fcinfo, 2);

    if (!loaded)
        PG_RETURN_NULL();

    double level = DatumGetFloat8(bpn_argument(fcinfo, 1, "level"));

    if (loaded->model.predictor.head.levels == 0)
        BPN_ERROR(ERRCODE_WRONG_OBJECT_TYPE,
                  "Train a regression with the option \"quantiles\": true.",
                  "the model of \"%s\" has no quantiles", loaded->targets->name);
    if (!(level >= bpn_level(0) && level <= bpn_level(BPN_LEVELS - 1)))
        BPN_ERROR(ERRCODE_INVALID_PARAMETER_VALUE, "Give a level from 0.01 to 0.99.",
                  "level %g is out of range", level);

    const double *outputs = bpn_call_outputs(fcinfo, BPN_MEAN_OUTPUT);

    if (!outputs)
        PG_RETURN_NULL();
    PG_RETURN_FLOAT8(bpn_quantile_at(outputs + 1, level));
}

PG_FUNCTION_INFO_V1(bpn_activations);
Datum bpn_activations(PG_FUNCTION_ARGS)
{
    BpnLoadedModel *loaded = bpn_call_model(fcinfo, 2);

    if (!loaded)
        PG_RETURN_NULL();

    const BpnPredictor *predictor = &loaded->model.predictor;
    int layer = bpn_call_layer(fcinfo, loaded);
    int width = bpn_layer_width(predictor, layer);
    const void *values = bpn_call_outputs(fcinfo, layer);

    if (!values)
        PG_RETURN_NULL();
    return bpn_real_array(values, predictor->fp64, FLOAT4OID, 1, &width);
}

const BpnSignature *bpn_prediction_signature(Oid function)
{
    static const BpnSignature signatures[] = {
        {bpn_predict, 1, false},       {bpn_classify, 1, false}, {bpn_probability, 2, false},
        {bpn_probabilities, 1, false}, {bpn_outputs, 1, false},  {bpn_activations, 2, true},
        {bpn_quantile, 2, false},
    };
    FmgrInfo info;

    if (function < FirstNormalObjectId || !OidIsValid(get_func_support(function)))
        return NULL;
    /* By its code, since the extension can be in any schema. */
    fmgr_info(function, &info);
    for (size_t s = 0; s < lengthof(signatures); s++)
        if (info.fn_addr == signatures[s].code)
            return &signatures[s];
    return NULL;
}
