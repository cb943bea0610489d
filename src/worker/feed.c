/*
 * Sizes a session's block of rows to the memory limit, and fills it: once if all rows fit, else
 * again and again in each epoch.
 */
#include "worker/feed.h"

/* Enough that each block mirrors the whole table. */
#define CHUNKS_PER_BLOCK 1024

int64_t bpn_all_rows(const BpnTrainingRows *rows)
{
    return rows->table.table->rows + (rows->validation ? rows->validation_count : 0);
}

static void set_capacity(const BpnTrainingRows *rows, int64_t capacity, BpnPlan *plan)
{
    int64_t repeats = 1; /* see fill_list */

    for (int fold = 0; fold < rows->holdout.folds; fold++)
        repeats = BPN_MAX(
            repeats,
            bpn_divide_up(rows->train_count,
                          BPN_MAX(rows->table.table->rows - rows->holdout.fold_rows[fold], 1)));
    plan->row_capacity = capacity;
    plan->bags.block_tokens = bpn_most_tokens(&rows->tokens, capacity, 1);
    plan->bags.batch_tokens = bpn_most_tokens(&rows->tokens, plan->batch_size, repeats);
}

bool bpn_size_block(const BpnTrainingRows *rows, const BpnChosenDevice *device, BpnPlan *plan)
{
    int64_t fits = 0;
    int64_t too_many = bpn_divide_up(BPN_MIN(bpn_all_rows(rows), BPN_MAX_ROWS), plan->batch_size);

    set_capacity(rows, bpn_all_rows(rows), plan);
    if (plan->row_capacity <= BPN_MAX_ROWS &&
        device->engine->memory_needed(plan) <= device->memory_limit)
        return true;
    while (too_many - fits > 1) {
        int64_t batches = (fits + too_many) / 2;

        set_capacity(rows, batches * plan->batch_size, plan);
        if (device->engine->memory_needed(plan) <= device->memory_limit)
            fits = batches;
        else
            too_many = batches;
    }
    set_capacity(rows, BPN_MAX(fits, 1) * plan->batch_size, plan);
    return fits > 0;
}

static bool load_bags(BpnFeed *feed, int64_t first, BpnPreparedRows rows)
{
    return feed->filler.bags->count == 0 ||
           (bpn_fill_bags(&feed->filler, rows.texts, rows.count) &&
            feed->engine->write_bags(feed->session, first, rows.count, feed->filler.rows));
}

static bool load_rows(BpnFeed *feed, BpnCursor *cursor, int64_t first, BpnPreparedRows rows)
{
    bpn_start_reading_ahead(cursor);

    bool written = feed->engine->write_rows(feed->session, first, rows.count, rows.rows);

    return bpn_finish_reading_ahead(cursor) && written;
}

/* Moves the cursor's next `count` rows into the block, from `first` on. */
static bool load(BpnFeed *feed, BpnCursor *cursor, int64_t first, int64_t count)
{
    BpnPreparedRows next;

    for (int64_t done = 0; done < count; done += next.count)
        if (!bpn_next_rows(cursor, BPN_MIN(count - done, feed->filler.capacity), &next) ||
            !load_bags(feed, first + done, next) || !load_rows(feed, cursor, first + done, next))
            return false;
    return true;
}

/* One side of a member's list, on which `have` rows are spread evenly over `want` entries. */
typedef struct Side {
    uint32_t *next;
    int64_t have;
    int64_t want;
    int64_t owed;
} Side;

/*
 * Members step together, so their lists are equally long. Where groups have made one's fold larger
 * than the smallest, it skips some held-out rows and repeats as many training rows.
 */
static void fill_list(const BpnFeed *feed, int fold, uint32_t *list)
{
    const BpnTrainingRows *rows = feed->rows;
    BpnSelection training = bpn_member_rows(&rows->holdout, fold, false);
    int64_t held_out = rows->holdout.fold_rows[fold];
    Side sides[] = {{list + rows->train_count, held_out, rows->validation_count, 0},
                    {list, feed->block_rows - held_out, rows->train_count, 0}};

    for (int64_t row = 0; row < feed->block_rows; row++) {
        if (feed->streams || held_out == 0) {
            list[row] = (uint32_t)row;
            continue;
        }

        Side *side = &sides[bpn_selects(training, row)];

        for (side->owed += side->want; side->owed >= side->have; side->owed -= side->have)
            *side->next++ = (uint32_t)row;
    }
}

static bool write_lists(BpnFeed *feed, int members, const int *folds, void *room)
{
    BpnArena arena = {0};
    bool fits = room && feed->block_rows * sizeof(uint32_t) <= BPN_ROW_ROOM_BYTES;
    uint32_t *list = fits ? room : BPN_NEW(&arena, uint32_t, feed->block_rows);
    bool written = list || bpn_out_of_memory(&feed->rows->table.job->error);

    for (int fold = 0; written && fold < feed->rows->holdout.folds; fold++)
        for (int m = 0, filled = 0; written && m < members; m++) {
            if (folds[m] != fold)
                continue;
            if (!filled++)
                fill_list(feed, fold, list);
            written = feed->engine->write_list(feed->session, m, list, feed->block_rows) &&
                      bpn_poll_job(feed->rows->table.job);
        }
    bpn_arena_free(&arena);
    return written;
}

bool bpn_open_feed(const BpnTrainingRows *rows, const BpnEngine *engine, BpnSession *session,
                   const BpnPlan *plan, const int *folds, BpnArena *arena, BpnFeed *feed)
{
    *feed = (BpnFeed){.rows = rows,
                      .engine = engine,
                      .session = session,
                      .streams = plan->row_capacity < bpn_all_rows(rows),
                      .block_rows = plan->row_capacity};

    int64_t chunk_rows = feed->streams ? feed->block_rows / CHUNKS_PER_BLOCK : INT64_MAX;
    int64_t table_rows = rows->table.table->rows;
    void *room = engine->room_for_rows ? engine->room_for_rows(session) : NULL;

    if (!bpn_open_cursor(&rows->table, rows->preparation, chunk_rows, arena, &feed->table_cursor) ||
        !bpn_open_cursor(rows->validation ? rows->validation : &rows->table, rows->preparation,
                         INT64_MAX, arena, &feed->validation_cursor) ||
        !bpn_open_filler(rows->table.job, &rows->preparation.predictor->encoder.bags,
                         feed->block_rows, arena, &feed->filler) ||
        !write_lists(feed, plan->member_count, folds, room))
        return false;
    if (room)
        bpn_prepare_rows_in(&feed->table_cursor, room);
    return feed->streams ||
           (load(feed, &feed->table_cursor, 0, table_rows) &&
            load(feed, &feed->validation_cursor, table_rows, bpn_all_rows(rows) - table_rows));
}

/* Members that share a streamed block must share their training rows: there is then only one fold.
 */
bool bpn_feed_training(BpnFeed *feed, int64_t done, const uint64_t *key, BpnStretch *stretch)
{
    *stretch = (BpnStretch){0, BPN_MIN(feed->rows->train_count - done, feed->block_rows)};
    if (!feed->streams)
        return true;
    if (done == 0)
        bpn_rewind_cursor(&feed->table_cursor, bpn_member_rows(&feed->rows->holdout, 0, false),
                          key);
    return load(feed, &feed->table_cursor, 0, stretch->count);
}

bool bpn_feed_validation(BpnFeed *feed, int64_t done, BpnStretch *stretch)
{
    const BpnTrainingRows *rows = feed->rows;

    *stretch = (BpnStretch){feed->streams ? 0 : rows->train_count,
                            BPN_MIN(rows->validation_count - done, feed->block_rows)};
    if (!feed->streams)
        return true;
    if (done == 0)
        bpn_rewind_cursor(&feed->validation_cursor, bpn_member_rows(&rows->holdout, 0, true), NULL);
    return load(feed, &feed->validation_cursor, 0, stretch->count);
}

bool bpn_open_validation_cursor(const BpnTrainingRows *rows, int64_t most_chunk_rows,
                                BpnArena *arena, BpnCursor *cursor)
{
    BpnPreparation preparation = bpn_preparation_to_predict(rows->preparation.predictor);

    preparation.statistics = rows->validation ? NULL : rows->preparation.statistics;
    return bpn_open_cursor(rows->validation ? rows->validation : &rows->table, preparation,
                           most_chunk_rows, arena, cursor);
}
