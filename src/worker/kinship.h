/* Finds the rows that belong together, so that none is judged by a network that learned its kin. */
#ifndef BPN_KINSHIP_H
#define BPN_KINSHIP_H

#include "worker/survey.h"

/* Groups beyond so many share a number with another, and are held out with it. */
#define BPN_MOST_GROUPS 65536

/*
 * Numbers each row's group: by the table's group column, or else by its features if they repeat as
 * copies do and the options leave that to bpn. Otherwise `group_of_row` is set to NULL.
 */
bool bpn_find_groups(const BpnRows *rows, const BpnSurvey *survey, const BpnOptions *options,
                     uint16_t **group_of_row);

#endif
