/* The effort "fast": trains a whole model for each candidate, of which there is usually one. */
#ifndef BPN_SEARCH_H
#define BPN_SEARCH_H

#include "worker/training.h"

/* Makes the model with the least validation loss the job's result. */
bool bpn_train_candidates(BpnTraining *training);

#endif
