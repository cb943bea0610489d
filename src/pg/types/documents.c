/* A value at a path is read by its text, so that 4 and "4" are one value, as they are in a column.
 */
#include "pg/types/documents.h"

#include "catalog/pg_type.h"
#include "utils/builtins.h"
#include "utils/json.h"

#include "pg/types/literals.h"

Jsonb *bpn_unpack_document(Oid type, Datum value)
{
    if (type == JSONOID)
        value = CStringGetDatum(TextDatumGetCString(value));
    return DatumGetJsonbP(type == JSONBOID ? value : DirectFunctionCall1(jsonb_in, value));
}

JsonbValue *bpn_document_root(BpnLastDocument *last, Oid type, Datum value)
{
    if (last->datum != value)
        *last = (BpnLastDocument){value, bpn_json_root(bpn_unpack_document(type, value))};
    return last->root;
}

JsonbValue *bpn_value_at_path(const BpnColumn *column, JsonbValue *root)
{
    JsonbValue *value = root;

    for (int k = 0; value && k < column->depth; k++)
        value = bpn_json_is_object(value) ? bpn_json_member(value, bpn_from_utf8(column->keys[k]))
                                          : NULL;
    return value && value->type != jbvNull ? value : NULL;
}

BpnScalar bpn_path_scalar(JsonbValue *value)
{
    if (!value || value->type == jbvBinary)
        return (BpnScalar){.missing = true};
    return bpn_json_scalar(BPN_TYPE_TEXT, value, NULL);
}

void bpn_path_array(const BpnColumn *column, JsonbValue *value, double *numbers)
{
    if (value && bpn_json_is_array(value) && bpn_json_length(value) > 0) {
        bpn_json_array(value, bpn_feature_title(column), column->length, numbers);
        return;
    }
    for (int i = 0; i < column->length; i++)
        numbers[i] = NAN;
}

char *bpn_feature_title(const BpnColumn *column)
{
    StringInfoData title;

    initStringInfo(&title);
    appendStringInfoString(&title, bpn_from_utf8(column->name));
    for (int k = 0; k < column->depth; k++) {
        const char *key = bpn_from_utf8(column->keys[k]);

        appendStringInfoChar(&title, '.');
        if (!*key || strpbrk(key, ".\""))
            escape_json(&title, key);
        else
            appendStringInfoString(&title, key);
    }
    return title.data;
}
