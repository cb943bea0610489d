/* Allocates aligned blocks, and chains them so that one call frees all. */
#include "model/arena.h"

#include <stdlib.h>

/* AddressSanitizer would not notice an overrun into the bytes that alignment leaves over. */
#if __has_include(<sanitizer/asan_interface.h>)
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(start, size) ((void)(start), (void)(size))
#endif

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

    char *after_link = block + sizeof(void *);
    char *items = after_link + (CACHE_LINE - (uintptr_t)after_link % CACHE_LINE) % CACHE_LINE;
    char *end = items + (size_t)count * item_size;

    if (!arena->allocate) {
        *(void **)block = arena->blocks;
        arena->blocks = block;
        ASAN_POISON_MEMORY_REGION(after_link, (size_t)(items - after_link));
        ASAN_POISON_MEMORY_REGION(end, (size_t)(block + bytes - end));
    }
    arena->bytes += bytes;
    return items;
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

void bpn_join_arenas(BpnArena *arena, BpnArena *other)
{
    void **last = &arena->blocks;

    while (*last)
        last = *last;
    *last = other->blocks;
    arena->bytes += other->bytes;
    *other = (BpnArena){0};
}
