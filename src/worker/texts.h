/*
 * The texts of rows that have bags. A prepared row carries only where they lie, so it has a fixed
 * size. They are read and cut into tokens just before an engine gets the row.
 */
#ifndef BPN_TEXTS_H
#define BPN_TEXTS_H

#include "worker/rows.h"

/* In memory if `bytes` is set, and else in a file. */
typedef struct BpnTextPlace {
    const char *bytes;
    int64_t offset;
    int32_t length;
    int file;
} BpnTextPlace;

/* Fills a place for each bag, for a row of the thread's last read. */
void bpn_place_texts(const BpnRows *rows, int thread, int64_t index, const BpnBags *bags,
                     BpnTextPlace *places);

/* `buffer` has room for BPN_MAX_CUT_BYTES. Returns false if the file cannot be read. */
bool bpn_read_text(BpnTextPlace place, char *buffer, BpnText *text);

/* Reports that a text could not be read or cut into tokens, and returns false. */
bool bpn_text_failed(BpnJob *job);

/* Makes the tokens of some rows at a time, on the job's threads. */
typedef struct BpnBagFiller {
    BpnJob *job;
    const BpnBags *bags;
    int64_t capacity; /* in rows; without bags, as many as were asked for */
    BpnTokenRows rows;
    char *buffers;     /* [thread] */
    uint16_t *scratch; /* [thread] */
} BpnBagFiller;

bool bpn_open_filler(BpnJob *job, const BpnBags *bags, int64_t most_rows, BpnArena *arena,
                     BpnBagFiller *filler);
/* From places[count][bags] to filler->rows. */
bool bpn_fill_bags(const BpnBagFiller *filler, const BpnTextPlace *places, int64_t count);

/* How many rows have each number of tokens. That bounds the memory of any block or batch. */
typedef struct BpnTokenCensus {
    int32_t longest;
    int64_t *rows; /* [bags.most_row_tokens + 1] */
} BpnTokenCensus;

/* Adds the rows to a census, which starts zeroed. */
bool bpn_count_tokens(const BpnRows *rows, const BpnBags *bags, BpnTokenCensus *census);
/* The tokens of the `count` longest rows, if each may be taken `repeats` times. */
int64_t bpn_most_tokens(const BpnTokenCensus *census, int64_t count, int64_t repeats);

#endif
