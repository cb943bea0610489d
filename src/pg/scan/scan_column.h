/* One feature, target or weight of a scan: where it comes from, and what its values were like. */
#ifndef BPN_SCAN_COLUMN_H
#define BPN_SCAN_COLUMN_H

#include "pg/scan/keeper.h"
#include "pg/scan/pass.h"
#include "pg/types/dictionary.h"

/* What becomes of a value that the column's dictionary lacks. */
typedef enum BpnUnseenPolicy {
    BPN_UNSEEN_IS_OTHER,
    BPN_UNSEEN_IS_ADDED,
    BPN_UNSEEN_SKIPS_ROW,
    BPN_UNSEEN_IS_ERROR
} BpnUnseenPolicy;

/* Of text that may turn out to hold numbers or dates. It is scanned as categories. */
typedef struct BpnTextCensus {
    bool must_be_number; /* a regression's target */
    int64 rows[BPN_SPELLINGS];
} BpnTextCensus;

static inline int64 bpn_rows_spelt_as(const BpnTextCensus *census, int spellings)
{
    int64 rows = 0;

    for (BpnSpelling s = 0; s < BPN_SPELLINGS; s++)
        rows += bpn_spelt_as(s, spellings) ? census->rows[s] : 0;
    return rows;
}

typedef struct BpnScanColumn {
    BpnColumn column; /* an array's length is -1 until a row shows it */
    const char *name; /* with its path, if it has one */
    int attribute;    /* -1 if it is not read */
    int16 type_length;
    bool by_value;
    BpnReader reader;
    BpnField field;
    const char *left_out; /* why, if it is */

    /* A category's. An integer target's counts its first few values, and its cells stay numbers. */
    BpnDictionary *dictionary;
    BpnUnseenPolicy if_unseen;
    int64 present;  /* values that were looked up */
    int64 unparsed; /* text that was not the number or date that the column holds */
    int64 absent;   /* documents that have nothing at the column's path */

    BpnTally *tally;     /* in the pass that writes its cells */
    bool has_had_enough; /* as the session last said of that tally */
    BpnKeeper *keeper;   /* if it has a census or a bag, or may get a bag */

    /* For a new model, until it is settled how the column is read. */
    BpnTextCensus *census;
    BpnDictionary *paths; /* of a JSON column; see path_census.c */

    double min; /* of a numeric target or a weight */
    double max;
} BpnScanColumn;

static inline void bpn_note_range(BpnScanColumn *column, double number)
{
    column->min = Min(column->min, number);
    column->max = Max(column->max, number);
}

#endif
