/*
 * Target statistics: for a column whose values repeat, slots that hold each value's mean target
 * and how common it is. A network learns from them what a postcode or a tariff step is worth.
 *
 * A row's own target must not be in what it shows a network, and nor may the targets that the
 * network is to be validated on. So training rows get these slots anew for each fold, counted from
 * other rows, and only the stored model has them from all.
 */
#ifndef BPN_STATISTICS_H
#define BPN_STATISTICS_H

#include "worker/holdout.h"

#define BPN_MOST_MEANS 4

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
    struct BpnCountedColumn *columns;
} BpnStatistics;

/* Adds slots to the encoder for the columns whose values say more than their neighbours do. */
bool bpn_add_statistics(const BpnRows *rows, const BpnSurvey *survey, const BpnHead *head,
                        const BpnHoldout *holdout, BpnEncoder *encoder, BpnStatistics *statistics);

/*
 * For a warm start, whose encoder may have such slots. Rows that are at least half as many as those
 * behind the slots may well be the same ones, so the slots are counted again from them.
 */
bool bpn_recount_statistics(const BpnRows *rows, const BpnSurvey *survey, const BpnHead *head,
                            const BpnHoldout *holdout, BpnEncoder *encoder,
                            BpnStatistics *statistics);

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
