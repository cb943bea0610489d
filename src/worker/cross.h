/* Cross-validation: trains a model for each fold of the rows, and keeps only its metrics. */
#ifndef BPN_CROSS_H
#define BPN_CROSS_H

#include "worker/training.h"

/* `whole` is as bpn_train_model would take it, with all the rows. */
bool bpn_cross_validate(const BpnTraining *whole, BpnCrossResult *result);

#endif
