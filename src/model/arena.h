/* Memory that is freed all at once, so that no error path has anything to undo. */
#ifndef BPN_ARENA_H
#define BPN_ARENA_H

#include <stddef.h>
#include <stdint.h>

/* A zeroed BpnArena is ready, and uses malloc. */
typedef struct BpnArena {
    /* If set, memory comes from here (zeroed, or NULL) and is the owner's to free. */
    void *(*allocate)(void *owner, size_t bytes);
    void *owner;
    void *blocks;
    size_t bytes;
} BpnArena;

/* Returns `count` zeroed items on a cache-line boundary, or NULL. */
void *bpn_allocate(BpnArena *arena, int64_t count, size_t item_size);
void bpn_arena_free(BpnArena *arena);
/* Empties `other` into the arena. Both use malloc. */
void bpn_join_arenas(BpnArena *arena, BpnArena *other);

#define BPN_NEW(arena, type, count) ((type *)bpn_allocate(arena, count, sizeof(type)))

/* Stored enumerations only grow at the end, so a table that is long enough has every value. */
#define BPN_CHECK_TRAITS(table, count)                                                             \
    _Static_assert(sizeof(table) / sizeof *(table) == (count), #table " lacks a value")

#define BPN_MIN(a, b) ((a) < (b) ? (a) : (b))
#define BPN_MAX(a, b) ((a) > (b) ? (a) : (b))

static inline int64_t bpn_clamp(int64_t value, int64_t low, int64_t high)
{
    return BPN_MAX(low, BPN_MIN(value, high));
}

static inline int64_t bpn_divide_up(int64_t value, int64_t divisor)
{
    return (value + divisor - 1) / divisor;
}

#endif
