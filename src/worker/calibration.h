/* Finds the shifts that put each level's share of the held-out targets below its quantile. */
#ifndef BPN_CALIBRATION_H
#define BPN_CALIBRATION_H

#include "worker/scorer.h"

typedef struct BpnCalibration {
    const BpnHead *head;
    int64_t stride; /* one row in so many is kept */
    int64_t seen;
    int64_t count;
    struct BpnMiss *misses; /* [row][level] */
} BpnCalibration;

/* `head` must not shift its quantiles yet. */
bool bpn_start_calibration(BpnJob *job, const BpnHead *head, int64_t rows,
                           BpnCalibration *calibration);
BpnScoreReceiver bpn_note_misses;
bool bpn_find_shifts(BpnJob *job, const BpnCalibration *calibration, double *shifts);

#endif
