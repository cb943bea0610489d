/*
 * Folded text is a list of runs: letters and digits that stand together, or one other sign. Where a
 * script has spaces, a run is a word. Where it has none, each of a run's characters is, and pairs
 * and pieces take the place of real words. Pieces let a word that training never saw, or a misspelt
 * one, borrow from those that look like it (Bojanowski et al., "Enriching word vectors").
 */
#include "model/tokens.h"

#include <stdlib.h>
#include <string.h>
#include <utf8proc.h>

#include "model/random.h"

#define SHORTEST_PIECE 3
#define LONGEST_PIECE 5

/* FNV-1a, over characters. */
#define EMPTY_HASH UINT64_C(0xcbf29ce484222325)

static uint64_t extend(uint64_t hash, int32_t character)
{
    return (hash ^ (uint64_t)character) * UINT64_C(0x100000001b3);
}

typedef enum Class {
    SPACE,
    SIGN,
    LETTER,
    DIGIT,
    UNSPACED, /* a letter of a script that has no spaces between its words */
    UNSEEN    /* such as a soft hyphen */
} Class;

static bool within(int32_t character, int32_t first, int32_t last)
{
    return character >= first && character <= last;
}

/* Thai and Lao, Myanmar, Khmer, Japanese and Chinese. */
static bool is_unspaced(int32_t c)
{
    return within(c, 0xe00, 0xeff) || within(c, 0x1000, 0x109f) || within(c, 0x1780, 0x17ff) ||
           within(c, 0x3005, 0x30ff) || within(c, 0x3400, 0x9fff) || within(c, 0xf900, 0xfaff) ||
           within(c, 0x20000, 0x3ffff);
}

/*
 * Unicode grows. So that utf8proc's release has little say, the blocks of emoji are signs whatever
 * it knows of them, and any other character that it does not know is a letter.
 */
static Class classify(int32_t c)
{
    if (within(c, 'a', 'z') || c == '\'')
        return LETTER;
    if (within(c, '0', '9'))
        return DIGIT;
    if (within(c, 0x1f000, 0x1fbff) || within(c, 0x20a0, 0x20cf))
        return SIGN;
    if (c <= ' ' || c == 0x200b)
        return SPACE;
    if (within(c, 0xfe00, 0xfe0f))
        return UNSEEN;

    utf8proc_category_t category = utf8proc_category(c);

    if (within(category, UTF8PROC_CATEGORY_PC, UTF8PROC_CATEGORY_SO))
        return SIGN;
    if (within(category, UTF8PROC_CATEGORY_ZS, UTF8PROC_CATEGORY_CC))
        return SPACE;
    return category == UTF8PROC_CATEGORY_CF ? UNSEEN : is_unspaced(c) ? UNSPACED : LETTER;
}

/* Small enough to be returned in a register. */
typedef struct Character {
    int32_t code : 24;
    Class class : 8;
    int32_t bytes; /* with any unseen ones before it; 0 at the end of the text */
} Character;

static Character decode_character(BpnText text)
{
    for (int32_t length = 0, code;;) {
        utf8proc_ssize_t bytes = utf8proc_iterate((const utf8proc_uint8_t *)text.bytes + length,
                                                  text.length - length, &code);

        if (bytes <= 0)
            return (Character){.class = SPACE};
        length += (int32_t)bytes;
        code = code == 0x2019 ? '\'' : code; /* a typesetter's apostrophe */

        Class class = classify(code);

        if (class != UNSEEN)
            return (Character){code, class, length};
    }
}

static inline Character first_character(BpnText text)
{
    int32_t first = text.length > 0 ? (uint8_t)text.bytes[0] : 0;

    return within(first, 'a', 'z') || within(first, '0', '9')
               ? (Character){first, first <= '9' ? DIGIT : LETTER, 1}
               : decode_character(text);
}

static void skip(BpnText *text, int32_t bytes)
{
    text->bytes += bytes;
    text->length -= bytes;
}

static bool is_spaced(Class class)
{
    return class == LETTER || class == DIGIT;
}

/* Takes off what comes before the next 0. */
static bool next_ended(BpnText *text, BpnText *part)
{
    const char *end = text->length > 0 ? memchr(text->bytes, 0, (size_t)text->length) : NULL;

    if (!end)
        return false;
    *part = (BpnText){text->bytes, (int32_t)(end - text->bytes)};
    skip(text, part->length + 1);
    return true;
}

bool bpn_next_word(BpnBagKind kind, BpnText *text, BpnText *word)
{
    Character next;

    if (kind == BPN_BAG_OF_TAGS)
        return next_ended(text, word);
    while ((next = first_character(*text)).class == SPACE) {
        if (next.bytes == 0)
            return false;
        skip(text, next.bytes);
    }
    word->bytes = text->bytes;
    do
        skip(text, next.bytes);
    while (is_spaced(next.class) && is_spaced((next = first_character(*text)).class));
    word->length = (int32_t)(text->bytes - word->bytes);
    return true;
}

typedef struct Cut {
    char *bytes;
    int32_t length;
} Cut;

/* As cut_runs does, but no branch asks where a word ends, which is a toss-up. */
static void cut_ascii_runs(BpnText text, Cut *cut)
{
    char *end = cut->bytes + cut->length;
    int in_run = 0;
    int in_word = 0;

    for (const char *c = text.bytes; c < text.bytes + text.length; c++) {
        int spaced = ((uint8_t)(*c - 'a') < 26) | ((uint8_t)(*c - '0') < 10) | (*c == '\'');

        *end = 0;
        end += in_run & ~(in_word & spaced);
        in_run = (uint8_t)(*c - '!') <= '~' - '!';
        in_word = spaced;
        *end = *c;
        end += in_run;
    }
    if (in_run)
        *end++ = 0;
    cut->length = (int32_t)(end - cut->bytes);
}

static void cut_runs(BpnText text, Cut *cut)
{
    utf8proc_uint8_t *end = (utf8proc_uint8_t *)cut->bytes + cut->length;

    if (bpn_is_ascii(text.bytes, (size_t)text.length)) {
        cut_ascii_runs(text, cut);
        return;
    }
    for (Character this = first_character(text), next; this.bytes > 0; this = next) {
        skip(&text, this.bytes);
        next = first_character(text);
        if (this.class == SPACE)
            continue;
        *end = (utf8proc_uint8_t)this.code;
        end += this.code < 0x80 ? 1 : utf8proc_encode_char(this.code, end);
        if (is_spaced(this.class) ? !is_spaced(next.class)
                                  : this.class == SIGN || next.class != UNSPACED)
            *end++ = 0;
    }
    cut->length = (int32_t)((char *)end - cut->bytes);
}

static void cut_tag(BpnText tag, Cut *cut)
{
    while (tag.length > 0 && tag.bytes[tag.length - 1] == ' ')
        tag.length--;
    while (tag.length > 0 && tag.bytes[0] == ' ')
        skip(&tag, 1);
    memcpy(cut->bytes + cut->length, tag.bytes, tag.length);
    cut->length += tag.length;
    cut->bytes[cut->length++] = 0;
}

static bool cut_folded(BpnText text, void (*append)(BpnText, Cut *), Cut *cut)
{
    char *folded = bpn_fold(text.bytes, (size_t)text.length);
    size_t length = folded ? strlen(folded) : 0;
    bool fits = folded && length <= (size_t)BPN_FOLD_GROWTH * text.length;

    if (fits)
        append((BpnText){folded, (int32_t)length}, cut);
    free(folded);
    return fits;
}

BpnText bpn_cut_text(BpnBagKind kind, BpnText text, char *room)
{
    Cut cut = {room, 1};

    *room = BPN_CUT_MARK;
    switch (kind) {
    case BPN_BAG_OF_WORDS:
        if (text.length > 0 && !cut_folded(text, cut_runs, &cut))
            return (BpnText){0};
        break;
    case BPN_BAG_OF_TAGS:
        for (BpnText tag; next_ended(&text, &tag);)
            if (!cut_folded(tag, cut_tag, &cut))
                return (BpnText){0};
        break;
    case BPN_NO_BAG:
        break;
    }
    return (BpnText){room, cut.length};
}

typedef struct Tokenizer {
    BpnTokenSink *sink;
    void *context;
    uint64_t last_word; /* 0 before the first */

    /* The word so far, and the same with every digit as 0, which tells a price from a postcode. */
    uint64_t word;
    uint64_t shape;
    bool has_digit;

    /* The run so far, with a space before it: ends[n] is the hash of its last n characters. */
    int32_t run_length;
    uint64_t ends[LONGEST_PIECE + 1];
} Tokenizer;

static void give(const Tokenizer *tokenizer, BpnTokenKind kind, uint64_t hash)
{
    tokenizer->sink(tokenizer->context,
                    bpn_random(hash, 0) / BPN_TOKEN_KINDS * BPN_TOKEN_KINDS + kind);
}

static void extend_run(Tokenizer *tokenizer, int32_t character)
{
    tokenizer->run_length++;
    for (int n = LONGEST_PIECE; n > 0; n--)
        tokenizer->ends[n] = extend(tokenizer->ends[n - 1], character);
    for (int n = SHORTEST_PIECE; n <= LONGEST_PIECE && n <= tokenizer->run_length; n++)
        give(tokenizer, BPN_TOKEN_PIECE, tokenizer->ends[n]);
}

static void end_word(Tokenizer *tokenizer)
{
    give(tokenizer, BPN_TOKEN_WORD, tokenizer->word);
    if (tokenizer->has_digit)
        give(tokenizer, BPN_TOKEN_WORD, extend(tokenizer->shape, ' '));
    if (tokenizer->last_word)
        give(tokenizer, BPN_TOKEN_PAIR, bpn_random(tokenizer->last_word, 0) ^ tokenizer->word);
    tokenizer->last_word = tokenizer->word;
    tokenizer->word = tokenizer->shape = EMPTY_HASH;
    tokenizer->has_digit = false;
}

static void give_run(Tokenizer *tokenizer, BpnText run)
{
    Character this = first_character(run);
    Class class = this.class;

    tokenizer->run_length = 0;
    if (class != SIGN)
        extend_run(tokenizer, ' ');
    for (; this.bytes > 0; this = first_character(run)) {
        skip(&run, this.bytes);
        tokenizer->word = extend(tokenizer->word, this.code);
        tokenizer->shape = extend(tokenizer->shape, this.class == DIGIT ? '0' : this.code);
        tokenizer->has_digit |= this.class == DIGIT;
        if (run.length == 0 || !is_spaced(class))
            end_word(tokenizer);
        if (class == SIGN)
            return;
        extend_run(tokenizer, this.code);
    }
    extend_run(tokenizer, ' ');
}

static void give_tag(const Tokenizer *tokenizer, BpnText tag)
{
    uint64_t hash = EMPTY_HASH;

    for (int32_t i = 0; i < tag.length; i++)
        hash = extend(hash, (uint8_t)tag.bytes[i]);
    give(tokenizer, BPN_TOKEN_TAG, hash);
}

static void give_cut(BpnBagKind kind, BpnText cut, BpnTokenSink *sink, void *context)
{
    Tokenizer tokenizer = {.sink = sink,
                           .context = context,
                           .word = EMPTY_HASH,
                           .shape = EMPTY_HASH,
                           .ends = {EMPTY_HASH}};

    skip(&cut, 1);
    for (BpnText part; next_ended(&cut, &part);)
        if (kind == BPN_BAG_OF_TAGS)
            give_tag(&tokenizer, part);
        else
            give_run(&tokenizer, part);
}

bool bpn_tokenize(BpnBagKind kind, BpnText text, BpnTokenSink *sink, void *context)
{
    char *room = NULL;

    if (text.length == 0)
        return true;
    if (text.bytes[0] != BPN_CUT_MARK) {
        room = malloc(BPN_CUT_ROOM((size_t)text.length));
        text = room ? bpn_cut_text(kind, text, room) : (BpnText){0};
    }
    if (text.length > 0)
        give_cut(kind, text, sink, context);
    free(room);
    return text.length > 0;
}
