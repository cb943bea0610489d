/* Thin wrappers round PostgreSQL's jsonb builder and iterators. */
#include "pg/json.h"

#include "common/shortest_dec.h"
#include "utils/builtins.h"

static JsonbValue string_value(const char *string)
{
    return (JsonbValue){.type = jbvString,
                        .val.string = {.len = (int)strlen(string), .val = pstrdup(string)}};
}

static void push_key(BpnJson *json, const char *key)
{
    if (key) {
        JsonbValue value = string_value(key);

        pushJsonbValue(&json->state, WJB_KEY, &value);
    }
}

void bpn_json_begin_object(BpnJson *json, const char *key)
{
    push_key(json, key);
    pushJsonbValue(&json->state, WJB_BEGIN_OBJECT, NULL);
}

void bpn_json_begin_array(BpnJson *json, const char *key)
{
    push_key(json, key);
    pushJsonbValue(&json->state, WJB_BEGIN_ARRAY, NULL);
}

void bpn_json_end(BpnJson *json)
{
    bool object = json->state->contVal.type == jbvObject;

    json->result = pushJsonbValue(&json->state, object ? WJB_END_OBJECT : WJB_END_ARRAY, NULL);
}

void bpn_json_value(BpnJson *json, const char *key, JsonbValue *value)
{
    push_key(json, key);
    pushJsonbValue(&json->state, key ? WJB_VALUE : WJB_ELEM, value);
}

void bpn_json_string(BpnJson *json, const char *key, const char *string)
{
    JsonbValue value = string ? string_value(string) : (JsonbValue){.type = jbvNull};

    bpn_json_value(json, key, &value);
}

void bpn_json_number(BpnJson *json, const char *key, double number)
{
    JsonbValue value = {.type = jbvNull};

    if (isfinite(number)) {
        /* A cast to numeric would keep only 15 digits. */
        char digits[DOUBLE_SHORTEST_DECIMAL_LEN];

        double_to_shortest_decimal_buf(number, digits);
        value.type = jbvNumeric;
        value.val.numeric = DatumGetNumeric(DirectFunctionCall3(
            numeric_in, CStringGetDatum(digits), ObjectIdGetDatum(InvalidOid), Int32GetDatum(-1)));
    }
    bpn_json_value(json, key, &value);
}

void bpn_json_bool(BpnJson *json, const char *key, bool value)
{
    bpn_json_value(json, key, &(JsonbValue){.type = jbvBool, .val.boolean = value});
}

Jsonb *bpn_json_finish(BpnJson *json)
{
    bpn_json_end(json);
    return JsonbValueToJsonb(json->result);
}

JsonbValue *bpn_json_root(Jsonb *jsonb)
{
    JsonbValue *value = palloc(sizeof(JsonbValue));

    if (!JsonbExtractScalar(&jsonb->root, value))
        JsonbToJsonbValue(jsonb, value);
    return value;
}

List *bpn_json_keys(const JsonbValue *object)
{
    JsonbIterator *iterator = JsonbIteratorInit(object->val.binary.data);
    List *keys = NIL;
    JsonbValue value;

    for (JsonbIteratorToken token;
         (token = JsonbIteratorNext(&iterator, &value, true)) != WJB_DONE;)
        if (token == WJB_KEY)
            keys = lappend(keys, bpn_json_text(&value));
    return keys;
}

char *bpn_json_text(JsonbValue *value)
{
    if (value->type == jbvString)
        return pnstrdup(value->val.string.val, value->val.string.len);

    Jsonb *jsonb = JsonbValueToJsonb(value);

    return JsonbToCString(NULL, &jsonb->root, (int)VARSIZE(jsonb));
}

double bpn_numeric_to_double(Numeric number)
{
    return DatumGetFloat8(DirectFunctionCall1(numeric_float8_no_overflow, NumericGetDatum(number)));
}
