/*
 * Folding what is not ASCII takes five times as long as the rest of a scan. But nothing folds
 * across a space, and most words come again, so their cuts are remembered.
 */
#include "pg/scan/cutter.h"

#include "model/fold.h"
#include "pg/types/dictionary.h"

#define KNOWN_WORDS 16384
#define LONGEST_CODE 64 /* bytes */

typedef struct KnownWord {
    uint8 length;
    uint8 cut_length;
    char bytes[62]; /* the word, and then its cut without the mark */
} KnownWord;

static KnownWord known_words[KNOWN_WORDS];

static BpnText cut_or_fail(BpnBagKind kind, BpnText text, char *room)
{
    BpnText cut = bpn_cut_text(kind, text, room);

    if (!cut.bytes)
        bpn_raise_out_of_memory();
    return cut;
}

/* Writes the word's runs at `end`, and returns their length. */
static int32 append_word(BpnText word, char *end)
{
    BpnKey key = {word.bytes, word.length};
    KnownWord *known = &known_words[bpn_hash_key(key) % KNOWN_WORDS];

    if (bpn_same_key((BpnKey){known->bytes, known->length}, key)) {
        memcpy(end, known->bytes + word.length, known->cut_length);
        return known->cut_length;
    }

    int32 length = cut_or_fail(BPN_BAG_OF_WORDS, word, end).length - 1;

    memmove(end, end + 1, length);
    if (word.length + length <= (int32)sizeof known->bytes) {
        known->length = (uint8)word.length;
        known->cut_length = (uint8)length;
        memcpy(known->bytes, word.bytes, word.length);
        memcpy(known->bytes + word.length, end, length);
    }
    return length;
}

BpnText bpn_cut_kept_text(BpnBagKind kind, BpnText text)
{
    /* Ids and codes seldom keep a bag, and are then never read again. */
    if (kind == BPN_BAG_OF_WORDS && text.length <= LONGEST_CODE &&
        !memchr(text.bytes, ' ', text.length))
        return text;

    char *room = palloc(BPN_CUT_ROOM(text.length) + 1);
    const char *end = text.bytes + text.length;
    int32 length = 1;

    if (kind != BPN_BAG_OF_WORDS || bpn_is_ascii(text.bytes, text.length))
        return cut_or_fail(kind, text, room);
    *room = BPN_CUT_MARK;
    for (const char *word = text.bytes, *space; word < end; word = space + 1) {
        space = memchr(word, ' ', end - word);
        space = space ? space : end;
        length += append_word((BpnText){word, (int32)(space - word)}, room + length);
    }
    return (BpnText){room, length};
}
