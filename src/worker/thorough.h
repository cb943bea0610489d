/* The effort "thorough": tries each recipe, and makes the model a mix of those that do best. */
#ifndef BPN_THOROUGH_H
#define BPN_THOROUGH_H

#include "worker/training.h"

/* There are several candidates, of one network, and rows to validate on. */
bool bpn_train_thoroughly(BpnTraining *training);

/* Trains just the mix that an earlier training of the same candidates chose. */
bool bpn_train_kept_recipes(BpnTraining *training, const BpnRecipeTrial *trials);

#endif
