/* The functions that predict one row, in the calling backend. Each serves a name and its twin. */
#include "pg/predict/predict.h"

#include "catalog/pg_type.h"
#include "utils/lsyscache.h"

#include "pg/predict/call_site.h"

int bpn_check_call(FunctionCallInfo fcinfo, BpnAnswer answer, const BpnLoadedModel *loaded)
{
    bpn_check_answer(answer, loaded);
    if (answer != BPN_ANSWER_PROBABILITY)
        return 0;
    return bpn_find_class(loaded->targets, bpn_text_argument(fcinfo, 1, "class"));
}

static Datum predict(FunctionCallInfo fcinfo, BpnAnswer answer)
{
    BpnLoadedModel *loaded = bpn_call_model(fcinfo, bpn_first_feature(answer));
    int class = bpn_check_call(fcinfo, answer, loaded);
    const double *raw = bpn_call_features(fcinfo);

    if (!raw)
        PG_RETURN_NULL();
    return bpn_answer(answer, loaded, bpn_run_model(loaded, raw), class);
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

bool bpn_is_prediction(Oid function, BpnAnswer *answer)
{
    static const PGFunction functions[] = {[BPN_ANSWER_PREDICT] = bpn_predict,
                                           [BPN_ANSWER_CLASSIFY] = bpn_classify,
                                           [BPN_ANSWER_PROBABILITY] = bpn_probability,
                                           [BPN_ANSWER_PROBABILITIES] = bpn_probabilities,
                                           [BPN_ANSWER_OUTPUTS] = bpn_outputs};
    FmgrInfo info;

    if (!OidIsValid(get_func_support(function)))
        return false;
    /* By its code, since the extension can be in any schema. */
    fmgr_info(function, &info);
    for (*answer = 0; *answer < lengthof(functions); (*answer)++)
        if (info.fn_addr == functions[*answer])
            return true;
    return false;
}

PG_FUNCTION_INFO_V1(bpn_activations);
Datum bpn_activations(PG_FUNCTION_ARGS)
{
    BpnLoadedModel *loaded = bpn_call_model(fcinfo, 2);
    const BpnPredictor *predictor = &loaded->model.predictor;
    int layers = predictor->network.layer_count;
    int given = DatumGetInt32(bpn_argument(fcinfo, 1, "layer"));

    if (given < -layers || given > layers)
        BPN_ERROR(ERRCODE_INVALID_PARAMETER_VALUE,
                  psprintf("0 is the encoded input, %d the output, and -1 the layer before that.",
                           layers),
                  "the model has no layer %d", given);

    int layer = given < 0 ? layers + given : given;
    int width =
        layer == 0 ? predictor->encoder.input_count : predictor->network.layers[layer - 1].units;
    const double *raw = bpn_call_features(fcinfo);

    if (!raw)
        PG_RETURN_NULL();
    return bpn_real_array(bpn_infer_layer(bpn_inference_of(loaded), raw, layer), predictor->fp64,
                          FLOAT4OID, 1, &width);
}
