/* Reads texts from the backend's file of them, and fills bags from them. */
#include "worker/texts.h"

#include <errno.h>
#include <stdatomic.h>
#include <string.h>
#include <unistd.h>

/* Most of it is never touched, since each row has room for the longest. */
#define FILLER_BYTES (32 << 20)
#define ITEM_ROWS 8

void bpn_place_texts(const BpnRows *rows, int thread, int64_t index, const BpnBags *bags,
                     BpnTextPlace *places)
{
    const BpnField *field = rows->table->fields;

    for (int32_t b = 0, value = 0; b < bags->count; b++) {
        BpnTextCell cell = {0};

        while (value + field->length <= bags->each[b].value)
            value += field++->length;
        if (field->bag != BPN_NO_BAG)
            memcpy(&cell, bpn_row_cells(rows, thread, index) + field->text_offset, sizeof cell);
        places[b] = (BpnTextPlace){NULL, cell.offset, cell.length, rows->text_file};
    }
}

bool bpn_read_text(BpnTextPlace place, char *buffer, BpnText *text)
{
    *text = (BpnText){place.bytes ? place.bytes : buffer, place.length};
    if (place.length < 0 || place.length > BPN_MAX_CUT_BYTES)
        return false;
    for (int64_t done = 0; !place.bytes && done < place.length;) {
        ssize_t got =
            pread(place.file, buffer + done, (size_t)(place.length - done), place.offset + done);

        if (got <= 0 && (got == 0 || errno != EINTR))
            return false;
        done += BPN_MAX(got, 0);
    }
    return true;
}

/* The backend has checked the encoding, and empties its file when it is cancelled. */
bool bpn_text_failed(BpnJob *job)
{
    return bpn_poll_job(job) &&
           BPN_FAIL(&job->error, BPN_ERR_SYSTEM,
                    "Check the server's memory, and the disk that holds its temporary files.",
                    "could not read the text of a row");
}

bool bpn_open_filler(BpnJob *job, const BpnBags *bags, int64_t most_rows, BpnArena *arena,
                     BpnBagFiller *filler)
{
    *filler = (BpnBagFiller){.job = job, .bags = bags, .capacity = most_rows};
    if (bags->count == 0)
        return true;
    filler->capacity =
        bpn_clamp(FILLER_BYTES / (bags->most_row_tokens * (int64_t)sizeof(BpnToken)), 1, most_rows);
    filler->buffers = bpn_allocate(arena, job->threads, BPN_MAX_CUT_BYTES);
    filler->scratch = bpn_allocate(arena, job->threads, bags->token_count * sizeof(uint16_t));
    return (filler->buffers && filler->scratch &&
            bpn_allocate_token_rows(bags, filler->capacity, arena, &filler->rows)) ||
           bpn_out_of_memory(&job->error);
}

typedef struct Filling {
    const BpnBagFiller *filler;
    const BpnTextPlace *places;
    int64_t count;
    atomic_bool failed;
} Filling;

static void fill_rows(void *context, int item, int thread)
{
    Filling *filling = context;
    const BpnBagFiller *filler = filling->filler;
    const BpnBags *bags = filler->bags;
    int64_t first = (int64_t)item * ITEM_ROWS;
    BpnText text;

    for (int64_t r = first; r < BPN_MIN(first + ITEM_ROWS, filling->count); r++) {
        filler->rows.counts[r] = 0;
        for (int32_t b = 0; b < bags->count; b++)
            if (!bpn_read_text(filling->places[r * bags->count + b],
                               filler->buffers + (int64_t)thread * BPN_MAX_CUT_BYTES, &text) ||
                !bpn_fill_bag(
                    &bags->each[b], text, filler->scratch + (int64_t)thread * bags->token_count,
                    filler->rows.tokens + r * filler->rows.stride, &filler->rows.counts[r]))
                atomic_store(&filling->failed, true);
    }
}

bool bpn_fill_bags(const BpnBagFiller *filler, const BpnTextPlace *places, int64_t count)
{
    Filling filling = {filler, places, count, false};

    if (filler->bags->count == 0)
        return true;
    bpn_pool_run(filler->job->pool, (int)bpn_divide_up(count, ITEM_ROWS), fill_rows, &filling);
    return atomic_load(&filling.failed) ? bpn_text_failed(filler->job) : bpn_poll_job(filler->job);
}

static bool count_in_pieces(const BpnRows *rows, const BpnBags *bags, BpnArena *scratch,
                            BpnTokenCensus *census)
{
    BpnBagFiller filler;

    if (!bpn_open_filler(rows->job, bags, rows->buffer_rows, scratch, &filler))
        return false;

    BpnTextPlace *places = BPN_NEW(scratch, BpnTextPlace, filler.capacity * bags->count);

    if (!places)
        return bpn_out_of_memory(&rows->job->error);
    for (int64_t first = 0; first < rows->table->rows; first += filler.capacity) {
        int64_t count = BPN_MIN(filler.capacity, rows->table->rows - first);

        if (!bpn_read_rows(rows, 0, first, count))
            return bpn_check_rows(rows);
        for (int64_t r = 0; r < count; r++)
            bpn_place_texts(rows, 0, r, bags, places + r * bags->count);
        if (!bpn_fill_bags(&filler, places, count))
            return false;
        for (int64_t r = 0; r < count; r++) {
            census->rows[filler.rows.counts[r]]++;
            census->longest = BPN_MAX(census->longest, filler.rows.counts[r]);
        }
    }
    return true;
}

bool bpn_count_tokens(const BpnRows *rows, const BpnBags *bags, BpnTokenCensus *census)
{
    BpnArena scratch = {0};

    if (bags->count == 0)
        return true;
    if (!census->rows)
        census->rows = BPN_JOB_NEW(rows->job, int64_t, bags->most_row_tokens + 1);

    bool counted = census->rows && count_in_pieces(rows, bags, &scratch, census);

    bpn_arena_free(&scratch);
    return counted;
}

int64_t bpn_most_tokens(const BpnTokenCensus *census, int64_t count, int64_t repeats)
{
    int64_t tokens = 0;

    for (int32_t length = census->longest; length > 0 && count > 0; length--) {
        int64_t taken = BPN_MIN(count, census->rows[length] * repeats);

        tokens += taken * length;
        count -= taken;
    }
    return tokens;
}
