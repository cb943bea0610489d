/* Fuzzes the tokenizer, and fills a bag from a vocabulary of the text's own tokens. */
#include <ctype.h>
#include <math.h>
#include <string.h>

#include "fuzz.h"
#include "model/bag.h"

#define MOST_KEYS 64

typedef struct Seen {
    uint64_t digest;
    int32_t count;
    uint64_t keys[MOST_KEYS]; /* those that are greater than all before them */
} Seen;

static void see(void *context, uint64_t key)
{
    Seen *seen = context;

    seen->digest = bpn_random(seen->digest, key);
    if (seen->count == 0 || (seen->count < MOST_KEYS && key > seen->keys[seen->count - 1]))
        seen->keys[seen->count++] = key;
}

static void fill_bag(BpnBagKind kind, BpnText text, Seen *seen)
{
    float weights[MOST_KEYS];
    uint16_t scratch[MOST_KEYS] = {0};
    BpnToken tokens[MOST_KEYS];
    BpnBag bag = {.kind = kind, .token_count = seen->count, .keys = seen->keys, .weights = weights};
    BpnArena arena = {0};
    int32_t count = 0;

    for (int t = 0; t < MOST_KEYS; t++)
        weights[t] = 1;
    REQUIRE(bpn_index_bags(&(BpnBags){.count = 1, .each = &bag}, &arena));
    REQUIRE(bpn_fill_bag(&bag, text, scratch, tokens, &count) && count == seen->count);
    for (int32_t t = 0; t < count; t++)
        REQUIRE(tokens[t].value > 0 && tokens[t].value <= 1 && scratch[t] == 0);
    bpn_arena_free(&arena);
}

/* As a scan keeps it, and for words also as it does so a word at a time. */
static void try_cut(BpnBagKind kind, BpnText text, uint64_t digest)
{
    const char *space = memchr(text.bytes, ' ', text.length);
    char *room = malloc(BPN_CUT_ROOM(text.length));
    char *other = malloc(BPN_CUT_ROOM(text.length));
    Seen seen = {0};

    REQUIRE(room && other);

    BpnText cut = bpn_cut_text(kind, text, room);

    REQUIRE(bpn_tokenize(kind, cut, see, &seen) && seen.digest == digest);
    if (kind == BPN_BAG_OF_WORDS && space && !memchr(text.bytes, 0, text.length)) {
        int32_t before = (int32_t)(space - text.bytes);
        BpnText first = bpn_cut_text(kind, (BpnText){text.bytes, before}, other);

        REQUIRE(first.length <= cut.length && memcmp(first.bytes, cut.bytes, first.length) == 0);

        BpnText rest = bpn_cut_text(kind, (BpnText){space + 1, text.length - before - 1}, other);

        REQUIRE(first.length + rest.length - 1 == cut.length &&
                memcmp(rest.bytes + 1, cut.bytes + first.length, rest.length - 1) == 0);
    }
    free(room);
    free(other);
}

static void try_kind(BpnBagKind kind, BpnText text, BpnText capitals)
{
    Seen seen = {0};
    Seen in_capitals = {0};
    bool read = bpn_tokenize(kind, text, see, &seen);
    const char *end = text.bytes;

    if (text.length == 0 || text.bytes[0] != BPN_CUT_MARK) {
        REQUIRE(read == bpn_tokenize(kind, capitals, see, &in_capitals));
        REQUIRE(seen.digest == in_capitals.digest);
        if (read)
            try_cut(kind, text, seen.digest);
    }
    if (read && seen.count > 0)
        fill_bag(kind, text, &seen);
    for (BpnText rest = text, word; bpn_next_word(kind, &rest, &word); end = rest.bytes)
        REQUIRE(word.bytes >= end && word.bytes + word.length <= rest.bytes && rest.bytes > end &&
                rest.bytes + rest.length == text.bytes + text.length);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *capitals = malloc(size + 1);

    REQUIRE(capitals);
    for (size_t i = 0; i < size; i++)
        capitals[i] = (char)(data[i] < 128 ? toupper(data[i]) : data[i]);
    for (BpnBagKind kind = BPN_BAG_OF_WORDS; kind <= BPN_BAG_OF_TAGS; kind++)
        try_kind(kind, (BpnText){(const char *)data, (int32_t)size},
                 (BpnText){capitals, (int32_t)size});
    free(capitals);
    return 0;
}
