/* A word weighs as much as the answer moves when that word alone is taken out of the value. */
#include "pg/inspect/telling_words.h"

#include <float.h>

#include "miscadmin.h"

#include "pg/types/loose_keys.h"

#define MOST_TRIED 256 /* different words, from the value's start */
#define MOST_SHOWN 5
#define LEAST_SHARE 0.1 /* of the weightiest word's */

typedef struct Word {
    BpnText text;
    int kind; /* the same for all its spellings; -1 if it is not tried */
} Word;

typedef struct Trial {
    BpnLoadedModel *loaded;
    BpnBagKind bag;
    int output;
    BpnText whole;
    int word_count;
    Word *words;
    int kind_count;
    BpnText spellings[MOST_TRIED]; /* the first of each kind */
} Trial;

static void list_words(Trial *trial)
{
    BpnDictionary *kinds = bpn_create_dictionary(0);
    BpnText rest = trial->whole;

    trial->words = palloc(rest.length * sizeof(Word));
    for (BpnText word; bpn_next_word(trial->bag, &rest, &word);) {
        BpnKey key = bpn_folded_key(word.bytes, word.length);

        key = key.bytes ? key : (BpnKey){word.bytes, word.length};

        BpnCategory *kind = bpn_find_category(kinds, key);

        if (!kind && trial->kind_count < MOST_TRIED) {
            kind = bpn_add_category(kinds, key, "");
            trial->spellings[trial->kind_count++] = word;
        }
        trial->words[trial->word_count++] = (Word){word, kind ? (int)kind->code : -1};
    }
}

/* A word leaves a space, and a tag takes the 0 after it along. */
static BpnText text_without(const Trial *trial, int kind, StringInfo text)
{
    const char *from = trial->whole.bytes;
    bool tags = trial->bag == BPN_BAG_OF_TAGS;

    resetStringInfo(text);
    for (const Word *word = trial->words; word < trial->words + trial->word_count; word++) {
        if (word->kind != kind)
            continue;
        appendBinaryStringInfo(text, from, (int)(word->text.bytes - from));
        appendStringInfoSpaces(text, !tags);
        from = word->text.bytes + word->text.length + tags;
    }
    appendBinaryStringInfo(text, from, (int)(trial->whole.bytes + trial->whole.length - from));
    return (BpnText){text->data, text->len};
}

/* A probability is taken as log odds, which still move when it is all but 1. */
static double answer(const Trial *trial, const double *raw)
{
    const BpnHead *head = &trial->loaded->model.predictor.head;
    const double *outputs = bpn_run_model(trial->loaded, raw);
    double others = 0;

    CHECK_FOR_INTERRUPTS();
    if (!bpn_has_probabilities(head))
        return outputs[trial->output];
    for (int o = 0; o < head->outputs; o++)
        others += o == trial->output ? 0 : outputs[o];
    return log(fmax(outputs[trial->output], DBL_MIN)) - log(fmax(others, DBL_MIN));
}

char *bpn_telling_words(BpnLoadedModel *loaded, const BpnColumn *feature, const double *raw,
                        int output)
{
    if (isnan(raw[feature->first_value]))
        return NULL;

    const BpnEncoder *encoder = &loaded->model.predictor.encoder;
    double *changed = memcpy(palloc(bpn_raw_bytes(encoder)), raw, bpn_raw_bytes(encoder));
    BpnText *text = &bpn_raw_texts(encoder, changed)[feature->bag_number];
    Trial trial = {.loaded = loaded, .bag = feature->bag, .output = output, .whole = *text};
    double whole_answer = answer(&trial, raw);
    double weights[MOST_TRIED];
    StringInfoData words;

    initStringInfo(&words);
    list_words(&trial);
    for (int k = 0; k < trial.kind_count; k++) {
        *text = text_without(&trial, k, &words);
        weights[k] = fabs(answer(&trial, changed) - whole_answer);
    }

    int *order = bpn_rank_downwards(weights, trial.kind_count);

    resetStringInfo(&words);
    for (int k = 0; k < Min(trial.kind_count, MOST_SHOWN) &&
                    weights[order[k]] > LEAST_SHARE * weights[order[0]];
         k++)
        appendStringInfo(
            &words, "%s%s", k > 0 ? ", " : "",
            pnstrdup(trial.spellings[order[k]].bytes, trial.spellings[order[k]].length));
    return bpn_from_utf8(words.data);
}
