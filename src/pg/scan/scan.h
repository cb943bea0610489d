/* Runs a query into a file of rows for the worker. */
#ifndef BPN_SCAN_H
#define BPN_SCAN_H

#include "pg/scan/split_keys.h"
#include "pg/types/dictionary.h"

/* An integer target with no more values than this may be classes. */
#define BPN_FEW_VALUES 20

/* What becomes of a value that the column's dictionary lacks. */
typedef enum BpnUnseenPolicy {
    BPN_UNSEEN_IS_OTHER,
    BPN_UNSEEN_IS_ADDED,
    BPN_UNSEEN_SKIPS_ROW,
    BPN_UNSEEN_IS_ERROR
} BpnUnseenPolicy;

typedef struct BpnScanColumn {
    BpnColumn column; /* an array's length is -1 until a row shows it */
    const char *name;
    int attribute; /* -1 if it is not read */
    BpnReader reader;
    BpnField field;
    const char *left_out; /* why, if it is */

    /* A category's. An integer target's counts its first few values, and its cells stay numbers. */
    BpnDictionary *dictionary;
    BpnUnseenPolicy if_unseen;
    int64 present; /* values that were looked up */

    double min; /* of a numeric target or a weight */
    double max;
} BpnScanColumn;

typedef struct BpnScan {
    BpnQuery query;
    int feature_count;
    int target_count;
    bool weighted;
    bool weights_optional; /* so one that is missing or negative is counted, and no error */
    bool rejects_missing;
    BpnScanColumn *columns; /* the features, the targets, then the weight */
    BpnSplitKeys keys;

    BpnRowFile file;
    int64 skipped_rows;      /* for a missing target */
    int64 unseen_class_rows; /* skipped for their class */
    int64 unusable_weights;
} BpnScan;

static inline BpnScanColumn *bpn_scan_targets(const BpnScan *scan)
{
    return scan->columns + scan->feature_count;
}

/* A query that leaves no row is an error. */
void bpn_run_scan(BpnScan *scan);
/* For two scans of one query, which runs once, so that both see the same rows. */
void bpn_run_two_scans(BpnScan *first, BpnScan *second);
BpnTable bpn_scan_table(const BpnScan *scan);

/* Says in a NOTICE how many rows were skipped, if any were. */
void bpn_advise_on_skipped_rows(const BpnScan *scan);

#endif
