/* A scan: how a query's columns are read, and the file of rows that they become. */
#ifndef BPN_SCAN_H
#define BPN_SCAN_H

#include "pg/scan/scan_column.h"
#include "pg/scan/split_keys.h"

typedef struct BpnScan {
    BpnQuery query;
    int feature_count;
    int target_count;
    bool weighted;
    bool weights_optional; /* so one that is missing or negative is counted, and no error */
    bool rejects_missing;
    BpnScanColumn *columns; /* the features, the targets, then the weight */
    BpnSplitKeys keys;

    List *keepers;
    BpnSpool kept;      /* their values; in the end, the texts of the bags */
    BpnSpool documents; /* for a new model, until their paths are chosen */
    Size id_bytes;      /* that the dictionaries of ids may still grow by */

    bool reads_freely; /* so it looks for language and ids in a new model's columns */
    bool knows_bags;   /* since its columns are a model's */

    BpnRowFile file;
    BpnRowListener *listener; /* or NULL; for the pass over the query */
    int workers;              /* that read the query */
    int64 counted_rows;       /* that the dictionaries saw; some may have been dropped since */
    int64 skipped_rows;       /* for a missing target */
    int64 unseen_class_rows;  /* skipped for their class */
    int64 unusable_weights;
} BpnScan;

static inline BpnScanColumn *bpn_scan_targets(const BpnScan *scan)
{
    return scan->columns + scan->feature_count;
}

static inline int bpn_scan_column_count(const BpnScan *scan)
{
    return scan->feature_count + scan->target_count + scan->weighted;
}

/* Refuses one of the first `columns` that brings a row to more values than the limit. */
void bpn_check_width(const BpnScan *scan, int columns);

/* A query that leaves no row is an error, and so is one whose rows all weigh nothing. */
void bpn_require_rows(const BpnScan *scan);

/* Fills in the descriptors of the rows, and of their texts if there are any. Returns how many. */
int bpn_lend_scan(const BpnScan *scan, int *files);
void bpn_close_scan(BpnScan *scan);
BpnTable bpn_scan_table(const BpnScan *scan);

/* Says in a NOTICE how many rows were skipped, if any were. */
void bpn_advise_on_skipped_rows(const BpnScan *scan);

/* Refuses a scanned target that has no deviance of this power. A power of 0 allows any. */
void bpn_check_amounts(const BpnScanColumn *target, double power);

#endif
