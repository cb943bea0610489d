/*
 * Finds a value's tokens in a vocabulary, and weighs them. A tag counts once, as a category does.
 * For text this is TF-IDF: a token's weight times the root of its count, and then each kind of
 * token is scaled to a length of 1, so that a long text weighs no more than a short one.
 *
 * Stored predictions depend on every bit, and on the order of the tokens.
 */
#include "model/bag.h"

#include <math.h>
#include <stdlib.h>

#define LEAST_WEIGHT 1e-6F
#define MOST_WEIGHT 1e6F
#define QUEUED_KEYS 64

static bool index_bag(BpnBag *bag, BpnArena *arena)
{
    int bits = 1;

    while (1 << bits < bag->token_count)
        bits++;
    bag->shift = 64 - bits;
    bag->starts = BPN_NEW(arena, int32_t, (1 << bits) + 1);
    for (int32_t s = 0, t = 0; bag->starts && s <= 1 << bits; s++) {
        while (t < bag->token_count && bag->keys[t] >> bag->shift < (uint64_t)s)
            t++;
        bag->starts[s] = t;
    }
    return bag->starts != NULL;
}

bool bpn_index_bags(BpnBags *bags, BpnArena *arena)
{
    bags->token_count = bags->most_row_tokens = 0;
    for (int32_t b = 0; b < bags->count; b++) {
        BpnBag *bag = &bags->each[b];

        bag->first_token = bags->token_count;
        bags->token_count += bag->token_count;
        bags->most_row_tokens += BPN_MIN(bag->token_count, BPN_MAX_BAG_TOKENS);
        if (!index_bag(bag, arena))
            return false;
    }
    return true;
}

bool bpn_allocate_token_rows(const BpnBags *bags, int64_t count, BpnArena *arena,
                             BpnTokenRows *rows)
{
    *rows = (BpnTokenRows){bags->most_row_tokens, BPN_NEW(arena, int32_t, count),
                           BPN_NEW(arena, BpnToken, count * bags->most_row_tokens)};
    return rows->counts && rows->tokens;
}

typedef struct Filling {
    const BpnBag *bag;
    uint16_t *places; /* of each token among `tokens`, plus 1 */
    BpnToken *tokens; /* with counts as their values */
    int32_t count;
    int32_t queued;
    uint64_t queue[QUEUED_KEYS];
} Filling;

static void count_token(Filling *filling, int32_t token)
{
    if (filling->places[token] > 0) {
        filling->tokens[filling->places[token] - 1].value++;
    } else if (filling->count < BPN_MAX_BAG_TOKENS) {
        filling->tokens[filling->count++] = (BpnToken){token, 1};
        filling->places[token] = (uint16_t)filling->count;
    }
}

/* No branch here asks whether a key is known, which is a toss-up, so the look-ups overlap. */
static void count_queue(Filling *filling)
{
    const BpnBag bag = *filling->bag;
    int32_t found[QUEUED_KEYS] = {0};
    int32_t count = 0;

    for (int32_t q = 0; q < filling->queued; q++) {
        int32_t token = found[count] = bpn_nearest_token(&bag, filling->queue[q]);

        count += bag.keys[token] == filling->queue[q];
    }
    for (int32_t f = 0; f < count; f++)
        count_token(filling, found[f]);
    filling->queued = 0;
}

static void queue_key(void *context, uint64_t key)
{
    Filling *filling = context;

    __builtin_prefetch(filling->bag->starts + (key >> filling->bag->shift));
    filling->queue[filling->queued++] = key;
    if (filling->queued == QUEUED_KEYS)
        count_queue(filling);
}

static void weigh_words(const BpnBag *bag, BpnToken *tokens, int32_t count)
{
    double lengths[BPN_TOKEN_KINDS] = {0};

    for (BpnToken *token = tokens; token < tokens + count; token++) {
        token->value = sqrtf(token->value) * bag->weights[token->number];
        lengths[bpn_token_kind(bag->keys[token->number])] += (double)token->value * token->value;
    }
    for (int k = 0; k < BPN_TOKEN_KINDS; k++)
        lengths[k] = sqrt(lengths[k]);
    for (BpnToken *token = tokens; token < tokens + count; token++)
        token->value = (float)(token->value / lengths[bpn_token_kind(bag->keys[token->number])]);
}

static int compare_tokens(const void *left, const void *right)
{
    return ((const BpnToken *)left)->number - ((const BpnToken *)right)->number;
}

/* They are sorted, so that their order cannot show even in how a sum is rounded. */
static void weigh_tags(const BpnBag *bag, BpnToken *tokens, int32_t count)
{
    qsort(tokens, (size_t)count, sizeof(BpnToken), compare_tokens);
    for (int32_t t = 0; t < count; t++)
        tokens[t].value = bag->weights[tokens[t].number];
}

bool bpn_fill_bag(const BpnBag *bag, BpnText text, uint16_t *scratch, BpnToken *tokens,
                  int32_t *count)
{
    Filling filling = {.bag = bag, .places = scratch, .tokens = tokens + *count};
    bool read = bpn_tokenize(bag->kind, text, queue_key, &filling);

    count_queue(&filling);
    switch (bag->kind) {
    case BPN_BAG_OF_WORDS:
        weigh_words(bag, filling.tokens, filling.count);
        break;
    case BPN_BAG_OF_TAGS:
        weigh_tags(bag, filling.tokens, filling.count);
        break;
    case BPN_NO_BAG:
        break;
    }
    for (int32_t t = 0; t < filling.count; t++) {
        scratch[filling.tokens[t].number] = 0;
        filling.tokens[t].number += bag->first_token;
    }
    *count += filling.count;
    return read;
}

static void code_bag(BpnCodec *codec, void *structure)
{
    BpnBag *bag = structure;

    bag->value = bpn_code_int(codec, bag->value, 0, INT32_MAX);
    bag->kind = bpn_code_int(codec, bag->kind, BPN_BAG_OF_WORDS, BPN_BAG_OF_TAGS);
    bag->token_count = bpn_code_int(codec, bag->token_count, 1, BPN_MAX_TOKENS);
    bag->keys = bpn_code_numbers(codec, bag->keys, bag->token_count, sizeof(uint64_t));
    bag->weights = bpn_code_reals(codec, bag->weights, bag->token_count, sizeof(float));
    for (int32_t t = 0; t < bag->token_count && !codec->failed; t++)
        bpn_code_require(codec, (t == 0 || bag->keys[t] > bag->keys[t - 1]) &&
                                    bag->weights[t] >= LEAST_WEIGHT &&
                                    bag->weights[t] <= MOST_WEIGHT);
}

void bpn_code_bags(BpnCodec *codec, BpnBags *bags, int32_t values)
{
    int64_t tokens = 0;

    bags->count = bpn_code_int(codec, bags->count, 0, values);
    bags->each = bpn_code_array(codec, bags->each, bags->count, sizeof(BpnBag), code_bag);
    for (int32_t b = 0; b < bags->count && !codec->failed; b++) {
        tokens += bags->each[b].token_count;
        bpn_code_require(codec, tokens <= BPN_MAX_TOKENS && bags->each[b].value < values &&
                                    (b == 0 || bags->each[b].value > bags->each[b - 1].value));
    }
    if (codec->input && !codec->failed && !bpn_index_bags(bags, codec->arena))
        codec->failed = codec->out_of_memory = true;
}
