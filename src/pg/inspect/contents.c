/* A stored model's history and weights, as rows. */
#include "pg/store/catalog.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/builtins.h"

PG_FUNCTION_INFO_V1(bpn_history);
Datum bpn_history(PG_FUNCTION_ARGS)
{
    const BpnHistory *history =
        &bpn_open_model(bpn_text_argument(fcinfo, 0, "model"))->model.history;

    bpn_begin_rows(fcinfo);
    for (const BpnEpoch *epoch = history->epochs; epoch < history->epochs + history->count;
         epoch++) {
        Datum values[] = {Int32GetDatum(epoch->member), Int32GetDatum(epoch->epoch),
                          Float8GetDatum(epoch->train_loss), Float8GetDatum(epoch->validation_loss),
                          Float8GetDatum(epoch->seconds)};
        bool nulls[] = {false, false, false, isnan(epoch->validation_loss), false};

        bpn_return_row(fcinfo, values, nulls);
    }
    return 0;
}

PG_FUNCTION_INFO_V1(bpn_weights);
Datum bpn_weights(PG_FUNCTION_ARGS)
{
    const BpnPredictor *predictor =
        &bpn_open_model(bpn_text_argument(fcinfo, 0, "model"))->model.predictor;
    size_t real_size = bpn_real_size(predictor->fp64);

    bpn_begin_rows(fcinfo);
    for (int m = 0; m < predictor->member_count; m++)
        for (int l = 0; l < predictor->network.layer_count; l++) {
            const BpnLayer *layer = &predictor->network.layers[l];
            const char *weights = (const char *)bpn_member_parameters(predictor, m) +
                                  bpn_layer_offset(&predictor->network, l) * real_size;
            int lengths[] = {layer->units, bpn_fan_in(layer)};
            Datum values[] = {
                Int32GetDatum(m + 1),
                Int32GetDatum(l + 1),
                CStringGetTextDatum(bpn_activation_traits[layer->activation].name),
                bpn_real_array(weights, predictor->fp64, FLOAT8OID, 2, lengths),
                bpn_real_array(weights + bpn_weight_count(layer) * real_size, predictor->fp64,
                               FLOAT8OID, 1, lengths),
            };

            bpn_return_row(fcinfo, values, NULL);
            pfree(DatumGetPointer(values[3]));
            CHECK_FOR_INTERRUPTS();
        }
    return 0;
}
