/* Chooses which columns have bags, and the tokens that each knows. */
#ifndef BPN_VOCABULARY_H
#define BPN_VOCABULARY_H

#include "worker/texts.h"

typedef struct BpnVocabulary {
    BpnBags bags;
    /* NULL, or for each token whether it would be unknown without one of the rows that have it. */
    bool *barely_known;
} BpnVocabulary;

/*
 * With `like`, the same columns have bags as there, if they can. The rows get a table in which the
 * other columns have none, and those that were read only for their bag have no cell.
 */
bool bpn_fit_vocabulary(BpnRows *rows, const BpnVocabulary *like, BpnVocabulary *vocabulary);

#endif
