/*
 * Nearly every text is new, so its drift is judged by how many of its words or tags the model
 * knows. That is a category with this many labels, and a value of which most are unknown has none.
 */
#ifndef BPN_FAMILIARITY_H
#define BPN_FAMILIARITY_H

#include "worker/vocabulary.h"

#define BPN_FAMILIARITIES 3

typedef void BpnFamiliarityReceiver(void *context, double label);

/*
 * Gives the label, or NaN, of all rows or of a sample of `most`. For training rows, the
 * vocabulary's `barely_known` tokens count as unknown, as they would be in a new row.
 */
bool bpn_judge_familiarity(const BpnRows *rows, const BpnVocabulary *vocabulary, int32_t bag,
                           int64_t most, BpnFamiliarityReceiver *receiver, void *context);

#endif
