/*
 * Bags are the inputs that are too many to list. A column that is read as words or tags has a
 * vocabulary, and each row has only a few of its tokens. The first layer looks those up
 * (token_table.h), so a row costs what its own tokens do, whatever the size of the vocabulary.
 */
#ifndef BPN_BAG_H
#define BPN_BAG_H

#include "model/codec.h"
#include "model/tokens.h"

#define BPN_MAX_TOKENS (1 << 24) /* in all of a model's vocabularies */
#define BPN_MAX_BAG_TOKENS 8192  /* the different known tokens that one value gives */

/* One column's vocabulary. */
typedef struct BpnBag {
    int32_t value; /* the column's position in the raw row; more than that of the bag before */
    BpnBagKind kind;
    int32_t token_count;
    uint64_t *keys; /* rising */
    float *weights; /* larger for rarer words */

    /* Derived by bpn_index_bags. Keys are hashes, so their top bits say where to look. */
    int32_t first_token; /* tokens are numbered through all bags */
    int32_t shift;
    int32_t *starts;
} BpnBag;

typedef struct BpnBags {
    int32_t count;
    BpnBag *each;

    /* Derived likewise. */
    int32_t token_count;
    int32_t most_row_tokens;
} BpnBags;

/* An input that is not 0. A row has each token at most once. */
typedef struct BpnToken {
    int32_t number;
    float value;
} BpnToken;

/* The tokens of some rows. Those of row r start at r * stride. */
typedef struct BpnTokenRows {
    int64_t stride;
    int32_t *counts;
    BpnToken *tokens;
} BpnTokenRows;

/* These two return false if memory runs out. */
bool bpn_index_bags(BpnBags *bags, BpnArena *arena);
bool bpn_allocate_token_rows(const BpnBags *bags, int64_t count, BpnArena *arena,
                             BpnTokenRows *rows);

/* The number of the bag for a position in the raw row, or -1. */
static inline int32_t bpn_find_bag(const BpnBags *bags, int32_t value)
{
    for (int32_t b = 0; b < bags->count; b++)
        if (bags->each[b].value == value)
            return b;
    return -1;
}

static inline bool bpn_has_language(const BpnBags *bags)
{
    for (int32_t b = 0; b < bags->count; b++)
        if (bags->each[b].kind == BPN_BAG_OF_WORDS)
            return true;
    return false;
}

/* The place of the first key that is no less, or else the last place. */
static inline int32_t bpn_nearest_token(const BpnBag *bag, uint64_t key)
{
    int32_t last = bag->token_count - 1;
    int32_t t = BPN_MIN(bag->starts[key >> bag->shift], last);

    /* Two steps nearly always get there, and these take no branch. */
    t += (bag->keys[t] < key) & (t < last);
    t += (bag->keys[t] < key) & (t < last);
    while (bag->keys[t] < key && t < last)
        t++;
    return t;
}

/* The token's place in this bag, or -1. */
static inline int32_t bpn_find_token(const BpnBag *bag, uint64_t key)
{
    int32_t t = bpn_nearest_token(bag, key);

    return bag->keys[t] == key ? t : -1;
}

/*
 * Adds a value's tokens to the `count` that a row has, and fails as bpn_tokenize does. `scratch` is
 * uint16_t[bags.token_count], and is all 0 before and after.
 */
bool bpn_fill_bag(const BpnBag *bag, BpnText text, uint16_t *scratch, BpnToken *tokens,
                  int32_t *count);

/* `values` is the length of the raw row. */
void bpn_code_bags(BpnCodec *codec, BpnBags *bags, int32_t values);

#endif
