/* The arithmetic behind statistics.h: counts the rows of each value, and shrinks their means. */
#ifndef BPN_VALUE_MEANS_H
#define BPN_VALUE_MEANS_H

#include "worker/holdout.h"

#define BPN_MOST_MEANS 64
#define BPN_FEW_MEANS 4 /* with more, a column takes many slots, and must earn them */
#define BPN_MOST_COUNTED_COLUMNS 32
#define BPN_MOST_PAIRS 28 /* of those columns, which are counted as further ones */

typedef struct BpnCountedColumn {
    int32_t value;
    BpnPartner partner;
    bool is_number;
    bool is_time;
    int32_t key_count;
    double *keys;
    BpnSlot *slots; /* in the encoder: one for each mean, then the count's */

    double *sums;         /* [entry][part, and then the total][sum] */
    double *part_weights; /* [part, and then the total] */
    double *expected;     /* [NO_FOLD, then each fold][entry][mean] */
    double *shrinkage;    /* [mean]: the rows at which a value's own mean counts half */
    double *factors;      /* [mean] */
    double least_count;
    double count_center;

    /* The shares of the target's variance that the trend explains, and the values beyond it. */
    double trend;
    double signal;
} BpnCountedColumn;

static inline double bpn_counted_key(const BpnCountedColumn *column, const double *raw)
{
    return bpn_read_with(raw, column->value, column->partner);
}

static inline bool bpn_is_pair(const BpnCountedColumn *column)
{
    return column->partner.factor != 0;
}

typedef struct BpnStatistics {
    const BpnRows *rows; /* that they were counted from */
    const BpnHoldout *holdout;
    int32_t slot_count; /* of the encoder's, those that are statistics */
    int32_t *slots;     /* their positions there */

    int32_t folds; /* as the holdout had when they were counted */
    int32_t parts; /* of the rows: two for each fold, and some more for the rows that are in none */
    int32_t hidden_parts; /* that a training row's statistics leave out, from its own on */
    int32_t means;        /* of a column: one for each target or class */
    int32_t column_count;
    BpnCountedColumn *columns;
} BpnStatistics;

/* Divides the rows into parts, and makes room for the columns, of which there are none yet. */
bool bpn_start_statistics(const BpnRows *rows, const BpnHead *head, const BpnHoldout *holdout,
                          BpnStatistics *statistics);

/* The memory that each key of a column takes. */
int64_t bpn_key_bytes(const BpnStatistics *statistics);

/* Makes the sums of all the columns, in one pass. */
bool bpn_count_columns(const BpnRows *rows, const BpnSurvey *survey, const BpnHead *head,
                       BpnStatistics *statistics);

/* Sets `telling` to whether the column's values say anything of their own. */
bool bpn_fit_column(const BpnStatistics *statistics, BpnCountedColumn *column, BpnJob *job,
                    bool *telling);

/* Counts and fits the columns, and drops those whose values say nothing of their own. */
bool bpn_keep_telling_columns(const BpnSurvey *survey, const BpnHead *head,
                              BpnStatistics *statistics);

/* How many rows have the entry's value, by their weights. The column has been fitted. */
double bpn_entry_rows(const BpnStatistics *statistics, const BpnCountedColumn *column,
                      int32_t entry);

/* Gives the column's slots their entries, from all the rows. */
bool bpn_fill_slots(const BpnStatistics *statistics, const BpnCountedColumn *column, BpnJob *job);

/*
 * Fills values[folds][slot_count] with what a row of the table shows the networks that hold out
 * each fold, as real[].
 */
void bpn_row_statistics(const BpnStatistics *statistics, int64_t row, const double *raw,
                        int32_t folds, bool fp64, void *values);

/* Replaces the statistics among a row's slots with those that its own fold's networks see. */
void bpn_held_out_statistics(const BpnStatistics *statistics, int64_t row, const double *raw,
                             bool fp64, void *values);

#endif
