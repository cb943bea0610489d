/*
 * Random numbers as pure functions of a key and a position. Every engine, and every thread in it,
 * so finds the same row order and dropout mask without sharing state.
 */
#ifndef BPN_RANDOM_H
#define BPN_RANDOM_H

#include <stdbool.h>
#include <stdint.h>

#include "model/generic.h"

/* The n-th value of the SplitMix64 sequence that starts at `key`. It can serve as a key in turn. */
BPN_SHARED uint64_t bpn_random(uint64_t key, uint64_t n)
{
    uint64_t x = key + (n + 1) * 0x9e3779b97f4a7c15U;

    x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9U;
    x = (x ^ (x >> 27)) * 0x94d049bb133111ebU;
    return x ^ (x >> 31);
}

/* In [0, 1). */
BPN_SHARED double bpn_uniform(uint64_t key, uint64_t n)
{
    return (double)(bpn_random(key, n) >> 11) / 9007199254740992.0;
}

BPN_SHARED uint32_t bpn_mix32(uint32_t x)
{
    x = (x ^ (x >> 16)) * 0x7feb352dU;
    x = (x ^ (x >> 15)) * 0x846ca68bU;
    return x ^ (x >> 16);
}

/* Where `position` goes in a random permutation of 0 .. count - 1: a cycle-walking Feistel net. */
BPN_SHARED uint32_t bpn_permute(uint64_t key, uint32_t count, uint32_t position)
{
    int half = 1;

    while (half < 16 && (count - 1) >> (2 * half))
        half++;
    uint32_t mask = (1U << half) - 1;

    do {
        uint32_t left = position >> half;
        uint32_t right = position & mask;

        for (uint32_t round = 0; round < 4; round++) {
            uint32_t round_key = (uint32_t)(key >> (round % 2 * 32)) + round * 0x9e3779b9U;
            uint32_t next = left ^ (bpn_mix32(right + round_key) & mask);

            left = right;
            right = next;
        }
        position = left << half | right;
    } while (position >= count);
    return position;
}

/* The key of a member's row order in one pass over its list. */
BPN_SHARED uint64_t bpn_order_key(uint64_t seed, int64_t pass)
{
    return bpn_random(~seed, (uint64_t)pass);
}

BPN_SHARED uint32_t bpn_dropout_step_key(uint64_t seed, int64_t step)
{
    return (uint32_t)bpn_random(seed, (uint64_t)step);
}

/* `layer` counts from 0, and `row` from the start of the batch. */
BPN_SHARED uint32_t bpn_dropout_row_key(uint32_t step_key, int layer, uint32_t row)
{
    return bpn_mix32(bpn_mix32(step_key + (uint32_t)layer) + row);
}

BPN_SHARED uint32_t bpn_dropout_threshold(double dropout)
{
    return (uint32_t)(dropout * 65536);
}

/* One hash serves units 2 * pair (its low half) and 2 * pair + 1 (its high half). */
BPN_SHARED uint32_t bpn_dropout_bits(uint32_t row_key, uint32_t pair)
{
    return bpn_mix32(row_key + pair * 0x9e3779b9U);
}

BPN_SHARED bool bpn_dropout_keeps(uint32_t row_key, uint32_t unit, uint32_t threshold)
{
    return (bpn_dropout_bits(row_key, unit / 2) >> (unit % 2 * 16) & 0xffff) >= threshold;
}

#endif
