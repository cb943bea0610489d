/* Says which of a query's columns a scan reads, and as what. */
#ifndef BPN_COLUMNS_H
#define BPN_COLUMNS_H

#include "pg/scan/scan.h"

/* With room for `most_columns`, and none yet. */
BpnScan *bpn_create_scan(BpnQuery query, int most_columns);

/* A column as its own type has it. Text is always categorical. */
BpnScanColumn bpn_query_column(const BpnQuery *query, int attribute, bool categorical);

/* Has a scan watch for numbers and dates in a text column. */
void bpn_start_text_census(BpnScan *scan, BpnScanColumn *column);

/* Takes a list of BpnScanColumn, which may point to the present ones. All the columns move. */
void bpn_replace_features(BpnScan *scan, List *features);

/* For a column of the option "text" or "tags", or one that is tags by its type. */
void bpn_read_as_language(BpnScan *scan, BpnScanColumn *column);
void bpn_read_as_tags(BpnScan *scan, BpnScanColumn *column);

/* Likewise for text that may prove to be language, if the scan looks for that. */
void bpn_watch_for_language(BpnScan *scan, BpnScanColumn *column);

/* It follows the features and the targets. */
void bpn_add_weight_column(BpnScan *scan, const char *name);

/*
 * For a model's own columns, matched by name. `weight_column` may be NULL, and `if_unseen_class`
 * says what becomes of a class that the model lacks.
 */
BpnScan *bpn_plan_matching_scan(BpnQuery query, const BpnModel *model, const char *weight_column,
                                BpnUnseenPolicy if_unseen_class);

/* The same for its features alone. */
BpnScan *bpn_plan_feature_scan(BpnQuery query, const BpnModel *model);

#endif
