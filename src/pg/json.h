/* Building and reading jsonb. */
#ifndef BPN_JSON_H
#define BPN_JSON_H

#include "pg/bpn.h"

#include "utils/jsonb.h"

/* Zeroed, it is ready. Below, `key` is NULL for an array's element and for the outermost value. */
typedef struct BpnJson {
    JsonbParseState *state;
    JsonbValue *result;
} BpnJson;

void bpn_json_begin_object(BpnJson *json, const char *key);
void bpn_json_begin_array(BpnJson *json, const char *key);
void bpn_json_end(BpnJson *json);
void bpn_json_value(BpnJson *json, const char *key, JsonbValue *value);
/* NULL is null. */
void bpn_json_string(BpnJson *json, const char *key, const char *string);
/* What is not finite is null. */
void bpn_json_number(BpnJson *json, const char *key, double number);
void bpn_json_bool(BpnJson *json, const char *key, bool value);
/* Ends the outermost value. */
Jsonb *bpn_json_finish(BpnJson *json);

static inline bool bpn_json_is_object(const JsonbValue *value)
{
    return value->type == jbvBinary && JsonContainerIsObject(value->val.binary.data);
}

static inline bool bpn_json_is_array(const JsonbValue *value)
{
    return value->type == jbvBinary && JsonContainerIsArray(value->val.binary.data);
}

static inline int bpn_json_length(const JsonbValue *container)
{
    return (int)JsonContainerSize(container->val.binary.data);
}

static inline JsonbValue *bpn_json_element(const JsonbValue *array, int index)
{
    return getIthJsonbValueFromContainer(array->val.binary.data, (uint32)index);
}

/* NULL if the key is absent. */
static inline JsonbValue *bpn_json_member(const JsonbValue *object, const char *key)
{
    return getKeyJsonValueFromContainer(object->val.binary.data, key, (int)strlen(key), NULL);
}

JsonbValue *bpn_json_root(Jsonb *jsonb);
/* An object's keys, as C strings. */
List *bpn_json_keys(const JsonbValue *object);
/* A string's contents, or any other value as JSON. */
char *bpn_json_text(JsonbValue *value);
/* Infinite if it is beyond a double's range. */
double bpn_numeric_to_double(Numeric number);

#endif
