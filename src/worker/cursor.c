/*
 * The file is cut into chunks of rows. The job's threads read and prepare a group of chunks at a
 * time, each into a place that was counted out beforehand, so the order never depends on timing.
 */
#include "worker/cursor.h"

#include <string.h>

#include "engine/engine.h"
#include "model/random.h"

#define GROUP_BYTES (BPN_ROW_ROOM_BYTES / 2)
#define MOST_GROUP_CHUNKS 4096
#define FORGETFUL_SHARE 0.2

BpnPreparation bpn_preparation_to_predict(const BpnPredictor *predictor)
{
    int32_t slots = predictor->encoder.slot_count;

    return (BpnPreparation){.predictor = predictor, .layout = {.width = slots, .slots = slots}};
}

static size_t row_bytes(const BpnCursor *cursor)
{
    return cursor->preparation.layout.width * bpn_real_size(cursor->preparation.predictor->fp64);
}

static const BpnBags *bags_of(const BpnCursor *cursor)
{
    return &cursor->preparation.predictor->encoder.bags;
}

bool bpn_open_cursor(const BpnRows *rows, BpnPreparation preparation, int64_t most_chunk_rows,
                     BpnArena *arena, BpnCursor *cursor)
{
    *cursor = (BpnCursor){.rows = rows, .preparation = preparation};

    int32_t bags = bags_of(cursor)->count;
    int64_t bytes = (int64_t)(row_bytes(cursor) + rows->target_values * sizeof(double) +
                              bags * sizeof(BpnTextPlace));

    cursor->chunk_rows = bpn_clamp(most_chunk_rows, 1, rows->buffer_rows);
    cursor->chunk_count = bpn_divide_up(rows->table->rows, cursor->chunk_rows);
    cursor->group_size = (int32_t)bpn_clamp(GROUP_BYTES / (cursor->chunk_rows * bytes), 1,
                                            BPN_MIN(cursor->chunk_count, MOST_GROUP_CHUNKS));

    int64_t capacity = cursor->group_size * cursor->chunk_rows;

    cursor->group_chunks = BPN_NEW(arena, int64_t, cursor->group_size);
    cursor->group_starts = BPN_NEW(arena, int64_t, cursor->group_size);
    cursor->prepared = bpn_allocate(arena, capacity, row_bytes(cursor));
    cursor->lent = bpn_allocate(arena, capacity, row_bytes(cursor));
    cursor->targets = BPN_NEW(arena, double, capacity * rows->target_values);
    cursor->weights = BPN_NEW(arena, double, capacity);
    cursor->texts = BPN_NEW(arena, BpnTextPlace, capacity * bags);
    return (cursor->group_chunks && cursor->group_starts && cursor->prepared && cursor->lent &&
            cursor->targets && cursor->weights && cursor->texts) ||
           bpn_out_of_memory(&rows->job->error);
}

void bpn_prepare_rows_in(BpnCursor *cursor, void *room)
{
    if (cursor->group_size * cursor->chunk_rows * row_bytes(cursor) > GROUP_BYTES)
        return;
    cursor->prepared = room;
    cursor->lent = (char *)room + GROUP_BYTES;
}

void bpn_rewind_cursor(BpnCursor *cursor, BpnSelection selection, const uint64_t *shuffle_key)
{
    cursor->selection = selection;
    cursor->shuffle = shuffle_key != NULL;
    cursor->key = shuffle_key ? *shuffle_key : 0;
    cursor->next_chunk = cursor->buffered = cursor->taken = 0;
}

/* After the encoder's slots, a row for training has the statistics again for each fold. */
static void add_statistics(const BpnCursor *cursor, int64_t number, const double *raw, void *row)
{
    const BpnPreparation *preparation = &cursor->preparation;
    const BpnStatistics *statistics = preparation->statistics;
    bool fp64 = preparation->predictor->fp64;
    int32_t common = preparation->predictor->encoder.slot_count;
    int32_t own = preparation->layout.slots - common;

    if (own == 0)
        bpn_held_out_statistics(statistics, number, raw, fp64, row);
    else if (cursor->rows == statistics->rows)
        bpn_row_statistics(statistics, number, raw, own / statistics->slot_count, fp64,
                           (char *)row + common * bpn_real_size(fp64));
    else
        for (int32_t s = 0; s < own; s++)
            bpn_set_real(row, fp64, common + s,
                         bpn_get_real(row, fp64, statistics->slots[s % statistics->slot_count]));
}

/* Takes from a row what only the training period has: a date's bins, and its statistics. */
static void forget_dates(const BpnPreparation *preparation, void *row)
{
    const BpnEncoder *encoder = &preparation->predictor->encoder;
    const BpnStatistics *statistics = preparation->statistics;
    bool fp64 = preparation->predictor->fp64;

    for (int32_t date = 0; date < encoder->slot_count; date++) {
        if (encoder->slots[date].transform != BPN_IN_RANGE)
            continue;
        bpn_set_real(row, fp64, date, NAN);
        for (int32_t s = 0; statistics && s < preparation->layout.slots - encoder->slot_count;
             s++) {
            const BpnSlot *slot = &encoder->slots[statistics->slots[s % statistics->slot_count]];

            if (slot->value == encoder->slots[date].value)
                bpn_set_real(row, fp64, encoder->slot_count + s, slot->entries[slot->key_count]);
        }
    }
}

static void prepare_row(const BpnCursor *cursor, int64_t number, const double *raw, void *row)
{
    const BpnRows *rows = cursor->rows;
    const BpnPredictor *predictor = cursor->preparation.predictor;
    BpnRowLayout layout = cursor->preparation.layout;
    double weight = cursor->preparation.weight_scale;

    bpn_prepare_slots(&predictor->encoder, raw, predictor->fp64, row);
    if (cursor->preparation.statistics)
        add_statistics(cursor, number, raw, row);
    if (rows == cursor->preparation.forgetful && bpn_uniform(1, (uint64_t)number) < FORGETFUL_SHARE)
        forget_dates(&cursor->preparation, row);
    if (layout.width == layout.slots)
        return;
    weight *= bpn_prepare_targets(&predictor->head, raw + rows->feature_values,
                                  bpn_raw_exposure(rows, raw), predictor->fp64,
                                  (char *)row + layout.slots * bpn_real_size(predictor->fp64));
    if (layout.weighted)
        bpn_set_real(row, predictor->fp64, layout.width - 1, weight * bpn_raw_weight(rows, raw));
}

static int64_t chunk_end(const BpnCursor *cursor, int64_t chunk)
{
    return BPN_MIN((chunk + 1) * cursor->chunk_rows, cursor->rows->table->rows);
}

static void prepare_chunk(void *context, int item, int thread)
{
    const BpnCursor *cursor = context;
    const BpnRows *rows = cursor->rows;
    int64_t first = cursor->group_chunks[item] * cursor->chunk_rows;
    int64_t end = chunk_end(cursor, cursor->group_chunks[item]);
    int64_t place = cursor->group_starts[item];

    if (!bpn_read_rows(rows, thread, first, end - first))
        return;
    for (int64_t row = first; row < end; row++) {
        if (!bpn_selects(cursor->selection, row))
            continue;
        const double *raw = bpn_raw_row(rows, thread, row - first);

        prepare_row(cursor, row, raw, (char *)cursor->prepared + place * row_bytes(cursor));
        if (bags_of(cursor)->count > 0)
            bpn_place_texts(rows, thread, row - first, bags_of(cursor),
                            cursor->texts + place * bags_of(cursor)->count);
        cursor->weights[place] = bpn_raw_weight(rows, raw);
        memcpy(cursor->targets + place++ * rows->target_values, raw + rows->feature_values,
               rows->target_values * sizeof(double));
    }
}

static bool needs_refill(const BpnCursor *cursor)
{
    return cursor->taken == cursor->buffered && cursor->next_chunk < cursor->chunk_count;
}

static void start_refill(BpnCursor *cursor)
{
    int chunks = (int)BPN_MIN(cursor->group_size, cursor->chunk_count - cursor->next_chunk);

    cursor->buffered = cursor->taken = 0;
    for (int c = 0; c < chunks; c++) {
        int64_t chunk = cursor->next_chunk++;

        if (cursor->shuffle)
            chunk = bpn_permute(cursor->key, (uint32_t)cursor->chunk_count, (uint32_t)chunk);
        cursor->group_chunks[c] = chunk;
        cursor->group_starts[c] = cursor->buffered;
        for (int64_t row = chunk * cursor->chunk_rows, end = chunk_end(cursor, chunk); row < end;
             row++)
            cursor->buffered += bpn_selects(cursor->selection, row);
    }
    bpn_pool_start(cursor->rows->job->pool, chunks, prepare_chunk, cursor);
}

void bpn_start_reading_ahead(BpnCursor *cursor)
{
    void *given = cursor->prepared;

    if (!needs_refill(cursor))
        return;
    cursor->prepared = cursor->lent;
    cursor->lent = given;
    start_refill(cursor);
}

bool bpn_finish_reading_ahead(BpnCursor *cursor)
{
    bpn_pool_finish(cursor->rows->job->pool);
    return bpn_check_rows(cursor->rows);
}

bool bpn_next_rows(BpnCursor *cursor, int64_t most, BpnPreparedRows *next)
{
    while (needs_refill(cursor)) {
        start_refill(cursor);
        if (!bpn_finish_reading_ahead(cursor))
            return false;
    }
    next->count = BPN_MIN(most, cursor->buffered - cursor->taken);
    next->rows = (char *)cursor->prepared + cursor->taken * row_bytes(cursor);
    next->targets = cursor->targets + cursor->taken * cursor->rows->target_values;
    next->weights = cursor->weights + cursor->taken;
    next->texts = cursor->texts + cursor->taken * bags_of(cursor)->count;
    cursor->taken += next->count;
    return true;
}
