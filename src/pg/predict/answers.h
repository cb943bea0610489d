/* From a model's outputs to what each prediction function returns. */
#ifndef BPN_ANSWERS_H
#define BPN_ANSWERS_H

#include "pg/store/cache.h"

typedef enum BpnAnswer {
    BPN_ANSWER_PREDICT,
    BPN_ANSWER_CLASSIFY,
    BPN_ANSWER_PROBABILITY,
    BPN_ANSWER_PROBABILITIES,
    BPN_ANSWER_OUTPUTS
} BpnAnswer;

/* Refuses a model that cannot give the answer, with a hint at the function that suits it. */
void bpn_check_answer(BpnAnswer answer, const BpnLoadedModel *loaded);

/* `class` matters only for a probability. */
Datum bpn_answer(BpnAnswer answer, const BpnLoadedModel *loaded, const double *outputs, int class);

#endif
