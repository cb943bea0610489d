/* What the fuzzers share. */
#ifndef BPN_TEST_FUZZ_H
#define BPN_TEST_FUZZ_H

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#include "model/random.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t most, unsigned int seed);
size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t most);

/* Unlike assert, no build turns it off. */
#define REQUIRE(condition)                                                                         \
    ((condition)                                                                                   \
         ? (void)0                                                                                 \
         : (fprintf(stderr, "%s:%d: not true: %s\n", __FILE__, __LINE__, #condition), abort()))

/* Half of the time, moves a small int by one: bounds fail there, and blind changes seldom land. */
static inline size_t mutate(uint8_t *data, size_t size, size_t most, unsigned int seed)
{
    for (uint64_t try = 1; bpn_random(seed, 0) % 2 && size > 4 && try < 256; try++) {
        uint8_t *at = data + bpn_random(seed, try) % (size - 3);

        if (!(at[1] | at[2] | at[3])) {
            *at += try % 2 ? 1 : -1;
            return size;
        }
    }
    return LLVMFuzzerMutate(data, size, most);
}

#endif
