#include "model/arena.h"

#include <stdlib.h>

#define CACHE_LINE 64

void *bpn_allocate(BpnArena *arena, int64_t count, size_t item_size)
{
    size_t bytes;
    char *block;

    if (count < 0 || __builtin_mul_overflow((size_t)count, item_size, &bytes) ||
        bytes > SIZE_MAX / 4)
        return NULL;
    bytes += sizeof(void *) + CACHE_LINE;
    block = arena->allocate ? arena->allocate(arena->owner, bytes) : calloc(1, bytes);
    if (!block)
        return NULL;
    if (!arena->allocate) {
        *(void **)block = arena->blocks;
        arena->blocks = block;
    }
    arena->bytes += bytes;
    block += sizeof(void *);
    return block + (CACHE_LINE - (uintptr_t)block % CACHE_LINE) % CACHE_LINE;
}

void bpn_arena_free(BpnArena *arena)
{
    while (arena->blocks) {
        void *block = arena->blocks;

        arena->blocks = *(void **)block;
        free(block);
    }
    arena->bytes = 0;
}
