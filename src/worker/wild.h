/* Keeps a mistyped target from swamping the squared error, while real large values still count. */
#ifndef BPN_WILD_H
#define BPN_WILD_H

#include "worker/survey.h"

/* Sets `count` to the number of wild values, and if there are any the rows' target_limits. */
bool bpn_limit_wild_targets(BpnRows *rows, const BpnSurvey *survey, int32_t *count);

#endif
