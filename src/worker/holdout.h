/* Which rows each member holds out for validation. */
#ifndef BPN_HOLDOUT_H
#define BPN_HOLDOUT_H

#include "worker/survey.h"

typedef struct BpnHoldout {
    int64_t count;        /* the same for every member */
    int32_t folds;        /* sets that share no row; member m holds out set m % folds */
    uint8_t *fold_of_row; /* counted from 1, or 0; NULL if no row is held out */
} BpnHoldout;

/* Each class gives its share of rows, but never its last one. */
bool bpn_hold_out(const BpnRows *rows, const BpnSurvey *survey, double share, int members,
                  uint64_t seed, BpnHoldout *holdout);

/* The rows that are in a fold, or with `inside` false all the others. Zeroed, it is every row. */
typedef struct BpnSelection {
    const uint8_t *fold_of_row;
    uint8_t fold;
    bool inside;
} BpnSelection;

static inline BpnSelection bpn_member_rows(const BpnHoldout *holdout, int member, bool held_out)
{
    return (BpnSelection){holdout->fold_of_row, (uint8_t)(member % holdout->folds + 1), held_out};
}

static inline bool bpn_selects(BpnSelection selection, int64_t row)
{
    return !selection.fold_of_row ||
           (selection.fold_of_row[row] == selection.fold) == selection.inside;
}

#endif
