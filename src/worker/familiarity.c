/* Counts the words of each row's text that a vocabulary lacks. */
#include "worker/familiarity.h"

#include <stdlib.h>

#include "model/random.h"

/* The greatest share of unknown words that each label has. */
static const double unknown_shares[BPN_FAMILIARITIES] = {0.05, 0.2, 0.5};

typedef struct Count {
    const BpnBag *bag;
    const bool *barely_known;
    double words;
    double unknown;
} Count;

static void count_word(void *context, uint64_t key)
{
    Count *count = context;

    if (bpn_token_kind(key) != BPN_TOKEN_WORD && bpn_token_kind(key) != BPN_TOKEN_TAG)
        return;

    int32_t token = bpn_find_token(count->bag, key);

    count->words++;
    count->unknown +=
        token < 0 || (count->barely_known && count->barely_known[count->bag->first_token + token]);
}

static bool judge_row(const BpnRows *rows, int64_t index, Count count, char *buffer, double *label)
{
    BpnTextPlace place;
    BpnText text;

    bpn_place_texts(rows, 0, index, &(BpnBags){.count = 1, .each = (BpnBag *)count.bag}, &place);
    if (!bpn_read_text(place, buffer, &text) ||
        !bpn_tokenize(count.bag->kind, text, count_word, &count))
        return bpn_text_failed(rows->job);
    *label = isnan(bpn_raw_row(rows, 0, index)[count.bag->value]) ? NAN : 0;
    for (int f = 0; f < BPN_FAMILIARITIES; f++)
        *label += count.unknown > unknown_shares[f] * count.words;
    return bpn_poll_job(rows->job);
}

static bool judge_rows(const BpnRows *rows, Count count, int64_t most, char *buffer,
                       BpnFamiliarityReceiver *receiver, void *context)
{
    int64_t all = rows->table->rows;
    int64_t step = all > most ? 1 : rows->buffer_rows;
    double label = NAN;

    for (int64_t done = 0; done < BPN_MIN(all, most); done += step) {
        int64_t first =
            all > most ? bpn_permute(bpn_random(0, 4), (uint32_t)all, (uint32_t)done) : done;
        int64_t size = BPN_MIN(step, all - first);

        if (!bpn_read_rows(rows, 0, first, size))
            return bpn_check_rows(rows);
        for (int64_t r = 0; r < size; r++) {
            if (!judge_row(rows, r, count, buffer, &label))
                return false;
            receiver(context, label);
        }
    }
    return true;
}

bool bpn_judge_familiarity(const BpnRows *rows, const BpnVocabulary *vocabulary, int32_t bag,
                           int64_t most, BpnFamiliarityReceiver *receiver, void *context)
{
    Count count = {&vocabulary->bags.each[bag], vocabulary->barely_known, 0, 0};
    char *buffer = malloc(BPN_MAX_CUT_BYTES);
    bool judged = buffer ? judge_rows(rows, count, most, buffer, receiver, context)
                         : bpn_out_of_memory(&rows->job->error);

    free(buffer);
    return judged;
}
