/* Reads quoted literals, JSON values and stored labels as the type that a column was trained on. */
#ifndef BPN_LITERALS_H
#define BPN_LITERALS_H

#include "pg/json.h"
#include "pg/types/values.h"

#define BPN_DIGITS "0123456789"

/* `column` names it in errors. The text is in the database's encoding. */
BpnScalar bpn_parse_scalar(BpnType type, const char *string, const char *column);
BpnScalar bpn_json_scalar(BpnType type, JsonbValue *value, const char *column);
/* A label as a model stores it. */
BpnScalar bpn_label_scalar(BpnType type, const char *label, const char *column);

/* Each fills `length` doubles, from an array of any dimensions or a vector. */
void bpn_parse_array(const char *string, const char *column, int length, double *numbers);
void bpn_json_array(JsonbValue *value, const char *column, int length, double *numbers);

/* ISO 8601 as seconds. Returns false, and leaves them alone, if the string is not that. */
bool bpn_parse_time(BpnType type, const char *at, double *seconds);

/* Whether the whole string is one finite number. */
bool bpn_looks_like_number(const char *string);

#endif
