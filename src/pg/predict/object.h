/* Reads features that are given as a JSON object. */
#ifndef BPN_OBJECT_H
#define BPN_OBJECT_H

#include "pg/predict/raw_row.h"

void bpn_read_object(BpnRawRow *row, const BpnLoadedModel *loaded, Jsonb *jsonb);

/*
 * If a model's only column is JSON, one JSON argument may be that column's value, and not an object
 * with the column as a key. This says whether it is.
 */
bool bpn_is_lone_document(const BpnModel *model, JsonbValue *given);

#endif
