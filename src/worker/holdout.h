/* Which rows each member holds out for validation. */
#ifndef BPN_HOLDOUT_H
#define BPN_HOLDOUT_H

#include "worker/kinship.h"

typedef struct BpnHoldout {
    int32_t folds;        /* sets that share no row; member m holds out set m % folds */
    uint8_t *fold_of_row; /* counted from 1, or 0; NULL if no row is held out */
    int64_t fold_rows[BPN_MOST_FOLDS]; /* all equal, unless there are groups */
    const uint16_t *group_of_row;      /* NULL if each row stands alone */
} BpnHoldout;

/* Each class gives its share of rows, but never its last row or group. Groups may be NULL. */
bool bpn_hold_out(const BpnRows *rows, const BpnSurvey *survey, const uint16_t *group_of_row,
                  double share, int members, uint64_t seed, BpnHoldout *holdout);

/* Puts every row in a fold. There are fewer folds than were asked for if the groups run out. */
bool bpn_deal_folds(const BpnRows *rows, const BpnSurvey *survey, const uint16_t *group_of_row,
                    int folds, uint64_t seed, BpnHoldout *holdout);

/* The rows of the smallest fold, and those of all folds. */
int64_t bpn_least_held_out(const BpnHoldout *holdout);
int64_t bpn_all_held_out(const BpnHoldout *holdout);

static inline BpnSelection bpn_member_rows(const BpnHoldout *holdout, int member, bool held_out)
{
    return (BpnSelection){holdout->fold_of_row, (uint8_t)(member % holdout->folds + 1), held_out};
}

#endif
