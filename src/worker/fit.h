/* Fits the encoder, and the scale of the targets, to the training rows. */
#ifndef BPN_FIT_H
#define BPN_FIT_H

#include "worker/survey.h"

typedef struct BpnBinning {
    int32_t most_bins;    /* of one column */
    int32_t rows_per_bin; /* at least */
    int32_t most_inputs;  /* bins are added only while the inputs stay below this */
} BpnBinning;

/* Sets moves_on for each number of which many later rows lie outside the survey's range. */
bool bpn_note_later_rows(const BpnRows *later, BpnSurvey *survey);

bool bpn_fit_encoder(const BpnRows *rows, const BpnSurvey *survey, BpnEncoding encoding,
                     BpnBinning binning, BpnEncoder *encoder);

bool bpn_fit_head(const BpnRows *rows, const BpnSurvey *survey, const BpnOptions *options,
                  BpnHead *head);

/*
 * A target that was never negative is never predicted so. In a warm start, that must also have held
 * for the `earlier` head.
 */
bool bpn_fit_floors(const BpnRows *rows, const BpnSurvey *survey, const BpnHead *earlier,
                    BpnHead *head);

#endif
