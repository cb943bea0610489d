/* Reads the backend's file of rows as raw rows: doubles for the features, targets and weight. */
#ifndef BPN_ROWS_H
#define BPN_ROWS_H

#include "worker/job.h"

typedef struct BpnRange {
    double low;
    double high;
} BpnRange;

typedef struct BpnRows {
    BpnJob *job;
    const BpnTable *table;
    int file;
    int text_file;
    int32_t feature_values;
    int32_t target_values;
    int32_t raw_width;
    int32_t exposure;       /* its position in the raw row, or -1 */
    int64_t buffer_rows;    /* the most that one read takes */
    const uint32_t *places; /* of its rows in the file, rising; NULL if it has them all */

    /* NULL, or for each target the range that its values are drawn into. */
    const BpnRange *target_limits;

    const struct BpnTotals *early_totals; /* NULL, or those of the file's first rows */

    /* If set, the rows are in no file: this makes them when they are read, on any thread. */
    void (*gather)(const void *source, int64_t first, int64_t count, uint8_t *bytes);
    const void *source;

    int32_t span_count;
    struct BpnSpan *spans;
    int32_t category_count;
    struct BpnLabelMap *categories;
    struct BpnReadBuffer *buffers; /* one for each of the job's threads */
} BpnRows;

/* Takes the job's file number `file`, and the next if the table has texts. */
bool bpn_open_rows(BpnJob *job, const BpnTable *table, int file, BpnRows *rows);

/* The rows that are in a fold, or with `inside` false all the others. Zeroed, it is every row. */
typedef struct BpnSelection {
    const uint8_t *fold_of_row;
    uint8_t fold;
    bool inside;
} BpnSelection;

static inline bool bpn_selects(BpnSelection selection, int64_t row)
{
    return !selection.fold_of_row ||
           (selection.fold_of_row[row] == selection.fold) == selection.inside;
}

/* Some of the rows, perhaps none, as a table of their own. The two share their read buffers. */
bool bpn_open_part(const BpnRows *whole, BpnSelection selection, BpnRows *part);

/* The same rows, with the table's group or time as their first raw value. */
bool bpn_open_key(const BpnRows *rows, BpnField key, BpnRows *keys);

/* For the job's pool: a failure here shows in bpn_check_rows. */
bool bpn_read_rows(const BpnRows *rows, int thread, int64_t first, int64_t count);
/* A row of the thread's last read, valid until its next call. */
const double *bpn_raw_row(const BpnRows *rows, int thread, int64_t index);
/* The same row as the file has it. */
const uint8_t *bpn_row_cells(const BpnRows *rows, int thread, int64_t index);

/* The errno of a read that failed, or 0. */
int bpn_read_failure(const BpnRows *rows);
/* Fails if a read has, or if the job is cancelled. */
bool bpn_check_rows(const BpnRows *rows);

static inline double bpn_raw_weight(const BpnRows *rows, const double *raw)
{
    return rows->table->weighted ? raw[rows->raw_width - 1] : 1;
}

static inline double bpn_raw_exposure(const BpnRows *rows, const double *raw)
{
    return rows->exposure >= 0 ? raw[rows->exposure] : 1;
}

typedef void BpnRowVisitor(void *context, int piece, int64_t row, const double *raw);

/*
 * Cuts the rows into equal pieces, which the job's threads visit side by side, each in order. Sums
 * that are kept for each piece therefore do not depend on the threads.
 */
bool bpn_visit_rows(const BpnRows *rows, int pieces, BpnRowVisitor *visit, void *context);

#endif
