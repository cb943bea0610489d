/* Trains one model on some rows. */
#ifndef BPN_TRAIN_H
#define BPN_TRAIN_H

#include "worker/training.h"

/* Fills in the result, given the job, the request, the open rows and the deadline. */
bool bpn_train_model(BpnTraining *training);

/* Adds to the job's error that training had only these of the query's rows. Returns false. */
bool bpn_blame_part(const BpnRows *part, const char *which);

#endif
