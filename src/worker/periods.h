/* time_column: learning from earlier rows, and being judged on later ones. */
#ifndef BPN_PERIODS_H
#define BPN_PERIODS_H

#include "worker/training.h"

/*
 * Cuts the rows' times into `count` periods after a first one, each with about `share` of the rows,
 * and fills in when each starts. Equal times stay together. `found` is false if they are too few.
 */
bool bpn_find_periods(const BpnRows *rows, int count, double share, double *starts, bool *found);

/*
 * Opens the rows before a period, and those in it. No group is on both sides, so with a group
 * column some rows are on neither.
 */
bool bpn_split_by_time(const BpnRows *rows, BpnRange period, const BpnOptions *options,
                       BpnRows *earlier, BpnRows *later);

/* As bpn_train_model, for rows that have a time. */
bool bpn_train_by_time(BpnTraining *training);

#endif
