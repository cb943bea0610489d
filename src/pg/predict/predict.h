/* What the batch node needs to know of the prediction functions, to answer in their place. */
#ifndef BPN_PREDICT_H
#define BPN_PREDICT_H

#include "pg/predict/answers.h"

/* Sets `answer` if the function is one of those that give one. */
bool bpn_is_prediction(Oid function, BpnAnswer *answer);

static inline int bpn_first_feature(BpnAnswer answer)
{
    return answer == BPN_ANSWER_PROBABILITY ? 2 : 1;
}

/* Refuses a call that the model cannot answer. Returns the class that it asks about, or 0. */
int bpn_check_call(FunctionCallInfo fcinfo, BpnAnswer answer, const BpnLoadedModel *loaded);

#endif
