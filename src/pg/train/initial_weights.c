/* Turns the JSON of the option initial_weights into arrays. */
#include "pg/train/initial_weights.h"

#include "miscadmin.h"

__attribute__((noreturn)) static void refuse(const char *problem)
{
    bpn_refuse_option(BPN_OPT_INITIAL_WEIGHTS, problem,
                      "Give [{\"weights\": [[...], ...], \"bias\": [...]}, ...]: an object for "
                      "each layer, with a "
                      "list of weights and a bias for each unit.");
}

/* 0 for anything but a list of usable length. */
static int list_length_of(const JsonbValue *value)
{
    return value && bpn_json_is_array(value) && bpn_json_length(value) <= BPN_MAX_WIDTH
               ? bpn_json_length(value)
               : 0;
}

static void read_numbers(const JsonbValue *list, int count, int layer, double *numbers)
{
    if (list_length_of(list) != count)
        refuse(psprintf("has a list of %d numbers in layer %d, where %d are expected",
                        list_length_of(list), layer, count));

    JsonbIterator *iterator = JsonbIteratorInit(list->val.binary.data);
    JsonbValue value;

    CHECK_FOR_INTERRUPTS();
    for (JsonbIteratorToken token;
         (token = JsonbIteratorNext(&iterator, &value, true)) != WJB_DONE;) {
        if (token != WJB_ELEM)
            continue;
        *numbers = value.type == jbvNumeric ? bpn_numeric_to_double(value.val.numeric) : NAN;
        if (!isfinite(*numbers++))
            refuse(psprintf("has something other than a finite number in layer %d", layer));
    }
}

static BpnInitialLayer read_layer(const JsonbValue *object, int number)
{
    JsonbValue *weights = bpn_json_is_object(object) && bpn_json_length(object) == 2
                              ? bpn_json_member(object, "weights")
                              : NULL;
    BpnInitialLayer layer = {list_length_of(weights), 0, NULL};

    layer.fan_in = layer.units ? list_length_of(bpn_json_element(weights, 0)) : 0;
    /* Each number takes bytes, so a larger product can only come from lists of unequal length. */
    if (layer.fan_in == 0 || (int64)layer.units * layer.fan_in > weights->val.binary.len)
        refuse(psprintf("has no matrix of \"weights\" with a \"bias\" in layer %d", number));
    layer.parameters =
        palloc_extended((Size)layer.units * (layer.fan_in + 1) * sizeof(double), MCXT_ALLOC_HUGE);
    for (int u = 0; u < layer.units; u++)
        read_numbers(bpn_json_element(weights, u), layer.fan_in, number,
                     layer.parameters + (int64)u * layer.fan_in);
    read_numbers(bpn_json_member(object, "bias"), layer.units, number,
                 layer.parameters + (int64)layer.units * layer.fan_in);
    return layer;
}

BpnInitialLayer *bpn_parse_initial_weights(const JsonbValue *list, int *layer_count)
{
    *layer_count = list_length_of(list);
    if (*layer_count == 0 || *layer_count > BPN_MAX_LAYERS)
        refuse(psprintf("must be a list of 1 to %d layers", BPN_MAX_LAYERS));

    BpnInitialLayer *layers = palloc(*layer_count * sizeof(BpnInitialLayer));

    for (int l = 0; l < *layer_count; l++)
        layers[l] = read_layer(bpn_json_element(list, l), l + 1);
    return layers;
}
