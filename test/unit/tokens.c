/* The tokens of a text, which stored models depend on, and the table that holds their weights. */
#include "model/tokens.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <utf8proc.h>

#include "model/infer.h"
#include "model/random.h"

#define MOST_TOKENS 256
#define UNITS 19

static int tests;
static int failures;

static void check(bool passed, const char *claim)
{
    printf("%s %d - %s\n", passed ? "ok" : "not ok", ++tests, claim);
    failures += !passed;
}

typedef struct Tokens {
    int count;
    uint64_t keys[MOST_TOKENS];
} Tokens;

static void keep(void *context, uint64_t key)
{
    Tokens *tokens = context;

    if (tokens->count < MOST_TOKENS)
        tokens->keys[tokens->count++] = key;
}

static Tokens tokens_of(const char *text)
{
    Tokens tokens = {0};

    if (!bpn_tokenize(BPN_BAG_OF_WORDS, (BpnText){text, (int32_t)strlen(text)}, keep, &tokens))
        tokens.count = -1;
    return tokens;
}

static bool same_tokens(Tokens a, Tokens b)
{
    return a.count == b.count && memcmp(a.keys, b.keys, sizeof a.keys) == 0;
}

static bool has_kinds(const char *text, int words, int pairs, int pieces)
{
    Tokens tokens = tokens_of(text);
    int counts[BPN_TOKEN_KINDS] = {0};

    for (int t = 0; t < tokens.count; t++)
        counts[bpn_token_kind(tokens.keys[t])]++;
    return counts[BPN_TOKEN_WORD] == words && counts[BPN_TOKEN_PAIR] == pairs &&
           counts[BPN_TOKEN_PIECE] == pieces;
}

/* These two follow docs/model-format.md, for ASCII. */
static uint64_t hash_of(const char *characters)
{
    uint64_t hash = UINT64_C(0xcbf29ce484222325);

    for (; *characters; characters++)
        hash = (hash ^ (uint64_t)*characters) * UINT64_C(0x100000001b3);
    return hash;
}

static uint64_t key_of(BpnTokenKind kind, uint64_t hash)
{
    return (bpn_random(hash, 0) & ~UINT64_C(3)) | kind;
}

static void test_keys(void)
{
    Tokens words = {7,
                    {key_of(BPN_TOKEN_WORD, hash_of("a7")), key_of(BPN_TOKEN_WORD, hash_of("a0 ")),
                     key_of(BPN_TOKEN_PIECE, hash_of(" a7")),
                     key_of(BPN_TOKEN_PIECE, hash_of("a7 ")),
                     key_of(BPN_TOKEN_PIECE, hash_of(" a7 ")), key_of(BPN_TOKEN_WORD, hash_of("!")),
                     key_of(BPN_TOKEN_PAIR, bpn_random(hash_of("a7"), 0) ^ hash_of("!"))}};
    Tokens tags = {0};
    uint64_t digest = 0;

    check(same_tokens(tokens_of("A7!"), words), "words have the keys and the order of the manual");
    bpn_tokenize(BPN_BAG_OF_TAGS, (BpnText){" Dark red \0x\0", 13}, keep, &tags);
    check(same_tokens(tags, (Tokens){2,
                                     {key_of(BPN_TOKEN_TAG, hash_of("dark red")),
                                      key_of(BPN_TOKEN_TAG, hash_of("x"))}}),
          "so have tags");
    words = tokens_of("Don\u2019t pay \u00a312, \u0418\u0432\u0430\u043d! \u6771\u4eac\u3067\u3059 "
                      "\u0e2a\u0e27\u0e31\u0e2a \ud55c\uae00 \U0001f600\ufe0f \u0645\u0631\u062d");
    for (int t = 0; t < words.count; t++)
        digest = bpn_random(digest, words.keys[t]);
    printf("# %d tokens, with the digest 0x%016llx\n", words.count, (unsigned long long)digest);
    check(digest == UINT64_C(0xabe1152e0845ff4c),
          "no host and no release changes those of other scripts");
}

static void test_cutting(void)
{
    check(has_kinds(" \t\n", 0, 0, 0), "spaces have no tokens");
    check(has_kinds("good", 1, 0, 4 + 3 + 2), "a word has pieces of 3 to 5, with its ends");
    check(has_kinds("no, i", 3, 2, 3 + 1), "a sign is a word without pieces");
    check(has_kinds("\u6771\u4eac\u90fd", 3, 2, 3 + 2 + 1),
          "without spaces, a character is a word");
    check(same_tokens(tokens_of("Don\u2019t  STRA\u00dfE"), tokens_of("don't stras\u00adse")),
          "spellings of one text have the same tokens");
    check(tokens_of("caf\xe9").count < 0, "bytes that are not UTF-8 are refused");
}

static bool is_cut_as(BpnBagKind kind, BpnText text, BpnText runs)
{
    char room[BPN_CUT_ROOM(32)];
    BpnText cut = bpn_cut_text(kind, text, room);

    return cut.length == 1 + runs.length && memcmp(cut.bytes + 1, runs.bytes, runs.length) == 0;
}

#define TEXT(literal) ((BpnText){literal, sizeof(literal) - 1})

static void test_cut_texts(void)
{
    static char room[BPN_CUT_ROOM(4)];
    bool fit = true;

    check(is_cut_as(BPN_BAG_OF_WORDS, TEXT(" A\u00adb,, \u6771\u4eacx"),
                    TEXT("ab\0,\0,\0\u6771\u4eac\0x\0")),
          "a cut text is its runs");
    check(is_cut_as(BPN_BAG_OF_TAGS, TEXT(" A b \0\0"), TEXT("a b\0\0")), "or its tags");
    for (int32_t code = 1; code <= 0x10ffff; code++) {
        utf8proc_uint8_t bytes[4];
        BpnText text = {(char *)bytes, (int32_t)utf8proc_encode_char(code, bytes)};

        fit &= !utf8proc_codepoint_valid(code) || bpn_cut_text(BPN_BAG_OF_WORDS, text, room).bytes;
    }
    check(fit, "no character outgrows the room for its cut");
}

/* A last character that is not ASCII, here an unseen one, makes a text take the general way. */
static void test_ascii(void)
{
    char room[BPN_CUT_ROOM(8)];
    bool alike = true;

    for (int pair = 0; pair < 127 * 127; pair++) {
        char text[] = {(char)(1 + pair / 127), (char)(1 + pair % 127), '\xc2', '\xad'};
        BpnText general = bpn_cut_text(BPN_BAG_OF_WORDS, (BpnText){text, 4}, room);

        alike &= is_cut_as(BPN_BAG_OF_WORDS, (BpnText){text, 2},
                           (BpnText){general.bytes + 1, general.length - 1});
    }
    check(alike, "ASCII is cut as any other text is");
}

static void test_table(void)
{
    double rows[4][UNITS];
    double unpacked[4][UNITS];
    float scales[2][4];
    int8_t entries[2][4 * UNITS];
    bool close = true;

    for (int t = 0; t < 4; t++)
        for (int u = 0; u < UNITS; u++)
            rows[t][u] = t * pow(100, t) * (bpn_uniform((uint64_t)t, (uint64_t)u) - 0.5);
    rows[1][0] = -127.49;
    bpn_pack_token_table((BpnTokenTable){4, UNITS, scales[0], entries[0]}, rows, true);
    bpn_unpack_token_table((BpnTokenTable){4, UNITS, scales[0], entries[0]}, unpacked, true);
    for (int t = 0; t < 4; t++) {
        double largest = 0;

        for (int u = 0; u < UNITS; u++)
            largest = fmax(largest, fabs(rows[t][u]));
        for (int u = 0; u < UNITS; u++)
            close &= fabs(unpacked[t][u] - rows[t][u]) <= largest / 127;
    }
    check(close, "a packed weight is within 1% of its row's largest");
    bpn_pack_token_table((BpnTokenTable){4, UNITS, scales[1], entries[1]}, unpacked, true);
    for (int t = 0; t < 4; t++)
        close &= scales[0][t] == scales[1][t];
    check(close && memcmp(entries[0], entries[1], sizeof *entries) == 0,
          "packing it again changes nothing");
    rows[2][5] = INFINITY;
    bpn_pack_token_table((BpnTokenTable){4, UNITS, scales[0], entries[0]}, rows, true);
    check(!isfinite(scales[0][2]), "a row that has diverged shows it");
}

static int compare_keys(const void *left, const void *right)
{
    return *(const uint64_t *)left < *(const uint64_t *)right ? -1 : 1;
}

/* A linear network with no other input, and more units than a whole number of vectors has. */
static void test_sums(bool fp64)
{
    enum {
        TOKENS = 3,
        WIDE = 75
    };
    Tokens tokens = tokens_of("a b");
    uint64_t keys[TOKENS] = {tokens.keys[0], tokens.keys[1], tokens.keys[2]};
    BpnBag bag = {0, BPN_BAG_OF_WORDS, TOKENS, keys, (float[]){1.5F, 2, 7}, 0, 0, NULL};
    BpnArena arena = {0};
    BpnPredictor predictor = {.encoder = {.value_count = 1,
                                          .slot_count = 1,
                                          .slots = &(BpnSlot){0},
                                          .bags = {1, &bag, 0, 0}},
                              .network = {.layer_count = 1, .layers = {{1, WIDE, 0, BPN_LINEAR}}},
                              .fp64 = fp64,
                              .member_count = 1,
                              .token_units = WIDE - 2};
    struct {
        double value;
        BpnText text;
    } raw = {0, {"a b a", 5}};
    BpnInference inference;

    qsort(keys, TOKENS, sizeof *keys, compare_keys);

    bool right = bpn_index_bags(&predictor.encoder.bags, &arena) &&
                 bpn_derive_inputs(&predictor.encoder, &arena) &&
                 (predictor.parameters = bpn_allocate(&arena, 1, bpn_member_bytes(&predictor))) &&
                 bpn_start_inference(&inference, &predictor, &arena);
    BpnTokenTable table = bpn_token_table(&predictor, predictor.parameters);

    for (int i = 0; right && i < TOKENS * table.units; i++) {
        table.scales[i % TOKENS] = ldexpf(1, -3 * (i % TOKENS));
        table.entries[i] = (int8_t)bpn_random(7, (uint64_t)i);
    }

    const void *z = right ? bpn_infer_layer(&inference, &raw.value, 1) : NULL;

    right = z && *inference.workspace.bags.counts == TOKENS;
    for (int u = 0; right && u < WIDE; u++) {
        double wide = 0;
        float narrow = 0;

        for (int t = 0; t < TOKENS && u < table.units; t++) {
            BpnToken token = inference.workspace.bags.tokens[t];
            float factor = token.value * table.scales[token.number];

            wide += (double)factor * table.entries[token.number * table.units + u];
            narrow += factor * (float)table.entries[token.number * table.units + u];
        }
        right = bpn_get_real(z, fp64, u) == (fp64 ? wide : narrow);
    }
    check(right, "tokens are added as in a plain loop");
    bpn_arena_free(&arena);
}

int main(void)
{
    test_keys();
    test_cutting();
    test_cut_texts();
    test_ascii();
    test_table();
    test_sums(false);
    test_sums(true);
    printf("1..%d\n", tests);
    return failures > 0;
}
