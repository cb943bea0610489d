/* Finds the different values of columns that have too many for the survey's sample, such as ids. */
#ifndef BPN_KEYS_H
#define BPN_KEYS_H

#include "worker/value_means.h"

/*
 * Gives each column at most `room` keys: all its values, or else about the commonest. A column is
 * left with none if most of its rows have a value that hardly repeats.
 */
bool bpn_find_keys(const BpnRows *rows, BpnCountedColumn *const *columns, int32_t count,
                   int32_t room);

#endif
