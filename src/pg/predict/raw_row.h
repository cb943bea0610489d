/* What all readers of features do: store a value in a raw row, and name one that is absent. */
#ifndef BPN_RAW_ROW_H
#define BPN_RAW_ROW_H

#include "pg/json.h"
#include "pg/store/cache.h"

typedef struct BpnRawRow {
    double *values;
    BpnText *texts; /* which follow the values */
    bool advised;   /* that no feature was given */
} BpnRawRow;

double bpn_scalar_value(const BpnRawRow *row, const BpnLoadedColumn *column, BpnScalar given);

/* As a category, a set of tags has no labels. */
double bpn_tags_value(const BpnRawRow *row, const BpnColumn *column, BpnText tags);

void bpn_fill_missing(double *values, int count);

/* The type that a literal or a JSON value is first read as. An optional uuid may be anything. */
BpnType bpn_written_type(const BpnColumn *column);

void bpn_read_path(const BpnRawRow *row, const BpnLoadedColumn *loaded, JsonbValue *root);

bool bpn_is_required(const BpnColumn *column);

/* Each may be optional, but without any of them every row gets the same answer. */
void bpn_advise_on_no_features(BpnRawRow *row, const BpnLoadedModel *loaded);
/* For a feature that may be absent, and is, though one of the names looks meant for it. */
void bpn_advise_on_capitals(BpnRawRow *row, const BpnLoadedColumn *feature, List *given);

/* If one of the names that were given looks meant for the feature, a hint that says so. */
const char *bpn_hint_at_spelling(const BpnLoadedModel *loaded, const char *feature, List *given,
                                 const char *otherwise);

char *bpn_feature_list(const BpnLoadedModel *loaded);

#endif
