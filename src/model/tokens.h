/*
 * Cuts text into tokens: words, pairs of words and pieces of words, or else tags.
 *
 * A model knows a token by its key alone. So all of this is part of the model format, as
 * docs/model-format.md describes it, and no key may ever change.
 */
#ifndef BPN_TOKENS_H
#define BPN_TOKENS_H

#include <stdbool.h>
#include <stdint.h>

#include "model/fold.h"

#define BPN_MAX_TEXT_BYTES 65535

/* How a column is read as a bag of tokens. Stored in models: append only. */
typedef enum BpnBagKind {
    BPN_NO_BAG,
    BPN_BAG_OF_WORDS,
    BPN_BAG_OF_TAGS /* its text is the tags, each followed by a 0 */
} BpnBagKind;

static inline const char *bpn_bag_name(BpnBagKind kind)
{
    return kind == BPN_BAG_OF_TAGS ? "tags" : "words";
}

/* The two lowest bits of a key. */
typedef enum BpnTokenKind {
    BPN_TOKEN_WORD,
    BPN_TOKEN_PAIR,
    BPN_TOKEN_PIECE,
    BPN_TOKEN_TAG
} BpnTokenKind;
#define BPN_TOKEN_KINDS (BPN_TOKEN_TAG + 1)

static inline BpnTokenKind bpn_token_kind(uint64_t key)
{
    return (BpnTokenKind)(key % BPN_TOKEN_KINDS);
}

/* UTF-8 of at most BPN_MAX_TEXT_BYTES, or its cut. No 0 ends it. A missing value is empty. */
typedef struct BpnText {
    const char *bytes;
    int32_t length;
} BpnText;

/*
 * A text is *cut* into its runs or tags, each folded and followed by a 0. Folding is slow, so a
 * scan's workers do that once. A cut text starts with a byte that UTF-8 never has, and serves
 * wherever the text itself would.
 */
#define BPN_CUT_MARK '\xff'
#define BPN_CUT_ROOM(length) (2 * BPN_FOLD_GROWTH * (length) + 1)
#define BPN_MAX_CUT_BYTES BPN_CUT_ROOM((int64_t)BPN_MAX_TEXT_BYTES)

/* `room` has BPN_CUT_ROOM. The result has no bytes if memory runs out or the text is not UTF-8. */
BpnText bpn_cut_text(BpnBagKind kind, BpnText text, char *room);

typedef void BpnTokenSink(void *context, uint64_t key);

/* Gives each token as often as it comes, and fails as bpn_cut_text does. */
bool bpn_tokenize(BpnBagKind kind, BpnText text, BpnTokenSink *sink, void *context);

/* Takes the first word off folded text, or the first tag off any. False if there is none. */
bool bpn_next_word(BpnBagKind kind, BpnText *text, BpnText *word);

#endif
