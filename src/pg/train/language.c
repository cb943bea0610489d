/*
 * A category tells nothing about a value that training never saw. So text gets a bag where new rows
 * will often bring such values, or where its values are sentences. The worker then takes the bag
 * away again if its tokens say nothing (worker/vocabulary.c).
 */
#include "pg/train/language.h"

#include "pg/train/typed_text.h"

#define RARE_ROWS 3 /* a value with fewer is rare */
#define RARE_SHARE 0.1
#define MANY_VALUES 100

/* The mean number of words in language: if many values are rare, if there are some, and at all. */
#define SHORT_WORDS 2.5
#define SENTENCE_WORDS 4
#define SENTENCES 50
#define LONG_WORDS 10

/* Scripts without spaces take three bytes a character, and about two characters a word. */
static double count_words(const char *label)
{
    double words = 0;

    for (const char *at = label; *at; at++)
        if ((unsigned char)*at >= 0xe0)
            words += 0.5;
        else
            words += (unsigned char)*at > ' ' && (at == label || (unsigned char)at[-1] <= ' ');
    return words;
}

static void judge_text(BpnScanColumn *column)
{
    int count = bpn_dictionary_size(column->dictionary);
    BpnCategory **categories = bpn_list_categories(column->dictionary, BPN_BY_CODE);
    int64 rare_rows = column->present;
    double words = 0;

    for (int c = 0; c < count; c++) {
        words += count_words(categories[c]->label) / count;
        rare_rows -= categories[c]->count < RARE_ROWS ? 0 : categories[c]->count;
    }
    pfree(categories);

    bool often_rare = (double)rare_rows >= RARE_SHARE * (double)column->present;
    bool language = words >= (often_rare           ? SHORT_WORDS
                              : count >= SENTENCES ? SENTENCE_WORDS
                                                   : LONG_WORDS);

    if (language || (often_rare && column->dictionary->next_code >= MANY_VALUES)) {
        column->column.bag = BPN_BAG_OF_WORDS;
        column->field.bag_reason = language ? BPN_BAG_OF_LANGUAGE : BPN_BAG_OF_MANY_VALUES;
    }
}

void bpn_choose_bags(BpnScan *scan)
{
    for (BpnScanColumn *column = scan->columns; column < bpn_scan_targets(scan); column++) {
        if (!column->keeper || !column->keeper->keeps_texts || !column->dictionary)
            continue;
        /* One value, or none, has nothing that its words could add. */
        if (column->dictionary->next_code < 2)
            column->column.bag = BPN_NO_BAG;
        else if (column->column.bag == BPN_NO_BAG && !bpn_will_be_typed(column))
            judge_text(column);
    }
}
