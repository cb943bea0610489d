/* Describes a file of rows that the backend wrote. The file never leaves its host. */
#ifndef BPN_TABLE_H
#define BPN_TABLE_H

#include "model/bag.h"

#define BPN_MAX_ROWS INT64_C(4294967295)
#define BPN_NULL_CODE UINT32_MAX

typedef enum BpnCell {
    BPN_CELL_NONE, /* not in the file: always missing */
    BPN_CELL_FLOAT,
    BPN_CELL_DOUBLE,
    BPN_CELL_CODE /* a uint32_t */
} BpnCell;

typedef enum BpnFieldKind {
    BPN_FIELD_NUMBER,
    BPN_FIELD_ARRAY,
    BPN_FIELD_INSTANT, /* seconds since 1970 */
    BPN_FIELD_CLOCK,   /* seconds since midnight */
    BPN_FIELD_CATEGORY
} BpnFieldKind;

/* Why a column is read as words or tags. The worker may find that the last two say nothing. */
typedef enum BpnBagReason {
    BPN_BAG_AS_ASKED, /* by an option, a type or a model */
    BPN_BAG_OF_LANGUAGE,
    BPN_BAG_OF_MANY_VALUES
} BpnBagReason;

/* Where a value's text lies, in the table's second file. A missing one is all 0. */
typedef struct BpnTextCell {
    int64_t offset;
    int32_t length;
    uint32_t hash;
} BpnTextCell;

typedef struct BpnField {
    BpnFieldKind kind;
    BpnCell cell;
    int32_t length; /* in cells */
    int32_t offset; /* in bytes, from the start of the row */
    int32_t label_count;
    int32_t rare_labels;     /* the last ones, which get no input but may get statistics */
    int32_t uncommon_labels; /* those and some before, which get none once they are counted */
    double *keys;            /* the cell of each label; if NULL, a cell is its label's number */
    bool joins_previous;     /* the two are parts of one column, and have one importance */
    bool is_exposure;

    /* A category that has a bag also has a BpnTextCell. */
    BpnBagKind bag;
    BpnBagReason bag_reason;
    bool only_for_bag; /* without one it is left out */
    int32_t text_offset;
} BpnField;

typedef struct BpnTable {
    int64_t rows;
    int32_t row_bytes;
    int32_t feature_count;
    int32_t target_count;
    bool weighted;
    BpnField *fields; /* the features, the targets, then the weight if there is one */

    /* These say only which rows to hold out. Each is a number, or has no cell. */
    BpnField group; /* a hash of the value, below 2^48 */
    BpnField time;
} BpnTable;

static inline int32_t bpn_cell_bytes(BpnCell cell)
{
    return cell == BPN_CELL_NONE ? 0 : cell == BPN_CELL_DOUBLE ? 8 : 4;
}

static inline int32_t bpn_field_count(const BpnTable *table)
{
    return table->feature_count + table->target_count + table->weighted;
}

/* The values in `count` fields from `first` on. */
static inline int64_t bpn_field_values(const BpnTable *table, int32_t first, int32_t count)
{
    int64_t values = 0;

    for (int32_t f = first; f < first + count; f++)
        values += table->fields[f].length;
    return values;
}

static inline bool bpn_has_texts(const BpnTable *table)
{
    for (int32_t f = 0; f < table->feature_count; f++)
        if (table->fields[f].bag != BPN_NO_BAG)
            return true;
    return false;
}

static inline bool bpn_table_is_classified(const BpnTable *table)
{
    return table->target_count > 0 &&
           table->fields[table->feature_count].kind == BPN_FIELD_CATEGORY;
}

#endif
