/* Reads the features that lie at paths in a json or jsonb column. */
#ifndef BPN_DOCUMENTS_H
#define BPN_DOCUMENTS_H

#include "pg/json.h"
#include "pg/types/values.h"

/* Spares a row's paths from unpacking their document each. Zero it for each row. */
typedef struct BpnLastDocument {
    Datum datum;
    JsonbValue *root;
} BpnLastDocument;

/* `type` is json, jsonb, or unknown for a quoted literal. */
Jsonb *bpn_unpack_document(Oid type, Datum value);
JsonbValue *bpn_document_root(BpnLastDocument *last, Oid type, Datum value);

/* NULL if the path is absent or null, or if `root` is NULL. */
JsonbValue *bpn_value_at_path(const BpnColumn *column, JsonbValue *root);

/* These take such a value. One of another shape than the feature's is missing. */
BpnScalar bpn_path_scalar(JsonbValue *value);
void bpn_path_array(const BpnColumn *column, JsonbValue *value, double *numbers);

/* What users know a feature as: its column's name and then its path, as in doc.address.city. */
char *bpn_feature_title(const BpnColumn *column);

#endif
