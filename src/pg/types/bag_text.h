/* From SQL values to the text that a bag is filled from. The results are palloc'd, or borrowed. */
#ifndef BPN_BAG_TEXT_H
#define BPN_BAG_TEXT_H

#include "pg/json.h"
#include "pg/types/values.h"

/* A scalar of text, cut to the limit. Bytes that are not UTF-8 become question marks. */
BpnText bpn_language_text(const BpnScalar *scalar);

/* Whether the type is read as tags without being asked. */
bool bpn_is_tags_by_type(const BpnReader *reader);

/* These refuse a value that is over the limits, since any cut would depend on the tags' order. */
BpnText bpn_read_tags(const BpnReader *reader, Datum value);
/* A literal is of an array, unless the column was trained on a tsvector. */
BpnText bpn_parse_tags(const BpnColumn *column, const char *literal, const char *name);
/* An array, or else a string that holds a literal. */
BpnText bpn_json_tags(const BpnColumn *column, JsonbValue *value, const char *name);
/* At a path, where a single value is one tag. Returns false if the value is missing. */
bool bpn_path_tags(JsonbValue *value, const char *name, BpnText *text);

#endif
