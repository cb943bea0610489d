/* Finds the words or tags of a value that weighed most in an answer. */
#ifndef BPN_TELLING_WORDS_H
#define BPN_TELLING_WORDS_H

#include "pg/store/cache.h"

/*
 * For a feature that has a bag, and the output that is being explained. Returns them as they were
 * written, the weightiest first, with commas between; NULL if the value is missing.
 */
char *bpn_telling_words(BpnLoadedModel *loaded, const BpnColumn *feature, const double *raw,
                        int output);

#endif
