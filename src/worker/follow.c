/*
 * Labels are chosen only after the scan, so here a category is added up by its cells, and put right
 * afterwards. This takes no permit: it is one thread's work, and far less than the scan's own.
 */
#include "worker/follow.h"

#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static bool start(BpnJob *job, BpnTable *table, BpnFollower *follower)
{
    for (BpnField *field = table->fields; field < table->fields + bpn_field_count(table); field++)
        *field = (BpnField){.cell = field->cell, .length = field->length, .offset = field->offset};
    if (!bpn_open_rows(job, table, 0, &follower->rows))
        return false;
    follower->table = table;
    job->channel.file_count = 0; /* the request's files will take its place */
    return bpn_start_totals(&follower->rows, 1, &job->arena, &follower->totals);
}

static bool receive_news(BpnJob *job, BpnFollower *follower)
{
    BpnScanNews news = {0};

    if (!bpn_receive_from_backend(job, BPN_MSG_SCANNED, bpn_code_scan_news, &news))
        return false;
    follower->written = news.rows;
    return follower->table || !news.table || start(job, news.table, follower);
}

static bool make_room_for_classes(BpnFollower *follower, int64_t rows)
{
    uint16_t *classes = realloc(follower->totals.classes, rows * sizeof(uint16_t));

    if (!classes)
        return bpn_out_of_memory(&follower->rows.job->error);
    follower->totals.classes = classes;
    follower->class_room = rows;
    return true;
}

static bool has_a_block(const BpnFollower *follower)
{
    return follower->table &&
           follower->totals.rows + bpn_block_rows(follower->table) <= follower->written;
}

static bool add_a_block(BpnFollower *follower)
{
    int64_t rows = follower->table->rows = follower->totals.rows + bpn_block_rows(follower->table);

    if (rows > follower->class_room && !make_room_for_classes(follower, rows + rows / 2))
        return false;
    bpn_add_blocks(&follower->rows, &follower->totals);
    return true;
}

bool bpn_follow_scan(BpnJob *job, BpnFollower *follower)
{
    struct pollfd waiting = {.fd = job->channel.socket, .events = POLLIN};
    BpnMessage next;

    for (;;) {
        while (has_a_block(follower) && poll(&waiting, 1, 0) == 0)
            if (!add_a_block(follower))
                return false;
        if (!bpn_peek(&job->channel, &next, &job->error))
            return false;
        if (next.type != BPN_MSG_SCANNED)
            return true;
        if (!receive_news(job, follower))
            return false;
    }
}

static bool is_same_file(int one, int other)
{
    struct stat a;
    struct stat b;

    return fstat(one, &a) == 0 && fstat(other, &b) == 0 && a.st_dev == b.st_dev &&
           a.st_ino == b.st_ino;
}

/* A column may have been left out since. */
static bool has_same_cells(const BpnTable *early, const BpnTable *table)
{
    if (early->feature_count != table->feature_count ||
        bpn_field_count(early) != bpn_field_count(table) || early->row_bytes != table->row_bytes ||
        early->rows > table->rows || table->weighted)
        return false;
    for (const BpnField *a = early->fields, *b = table->fields;
         b < table->fields + bpn_field_count(table); a++, b++)
        if (a->length != b->length ||
            (b->cell != BPN_CELL_NONE && (a->cell != b->cell || a->offset != b->offset)))
            return false;
    return true;
}

/* A category's range tells only whether it varies, and the backend leaves out one that does not. */
static void restate_totals(const BpnTable *table, BpnValueTotals *values)
{
    for (const BpnField *field = table->fields; field < table->fields + bpn_field_count(table);
         values += field++->length)
        if (field->cell == BPN_CELL_NONE)
            memset(values, 0, field->length * sizeof *values);
        else if (field->kind == BPN_FIELD_CATEGORY)
            *values = (BpnValueTotals){.count = values->count, .max = field->label_count};
}

/* Returns false if two classes have one tag. */
static bool restate_classes(const BpnField *target, uint16_t *class_of_tag, BpnTotals *totals)
{
    for (int32_t c = 0; c < target->label_count; c++)
        class_of_tag[bpn_class_tag(target->keys ? target->keys[c] : c)] = (uint16_t)c;
    for (int32_t c = 0; target->keys && c < target->label_count; c++)
        if (class_of_tag[bpn_class_tag(target->keys[c])] != c)
            return false;
    for (int64_t row = 0; row < totals->rows; row++)
        totals->classes[row] = class_of_tag[totals->classes[row]];
    return true;
}

bool bpn_adopt_totals(BpnFollower *follower, BpnRows *rows)
{
    const BpnTable *table = rows->table;
    BpnTotals *totals = &follower->totals;

    if (totals->rows == 0 || bpn_read_failure(&follower->rows) ||
        !is_same_file(follower->rows.file, rows->file) || !has_same_cells(follower->table, table))
        return true;
    if (bpn_table_is_classified(table)) {
        uint16_t *class_of_tag = BPN_JOB_NEW(rows->job, uint16_t, UINT16_MAX + 1);

        if (!class_of_tag || !make_room_for_classes(follower, table->rows))
            return false;
        if (!restate_classes(&table->fields[table->feature_count], class_of_tag, totals))
            return true;
    } else {
        free(totals->classes);
        totals->classes = NULL;
    }
    restate_totals(table, totals->values);
    rows->early_totals = totals;
    return true;
}

void bpn_close_follower(BpnFollower *follower)
{
    if (follower->table)
        close(follower->rows.file);
    free(follower->totals.classes);
}
