/*
 * Converts cells to doubles a span at a time, and maps the scan's category codes to the model's
 * labels, which were chosen only after the file was written.
 */
#include "worker/rows.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "model/random.h"

#define BUFFER_BYTES (128 << 10)
#define ROUND_BYTES (2 << 20) /* what a piece reads between looks for a cancel */

/* Adjacent cells of one type, which convert in one loop. */
typedef struct BpnSpan {
    BpnCell cell;
    int32_t offset;
    int32_t first_value;
    int32_t length;
} BpnSpan;

typedef struct BpnLabelMap {
    const BpnField *field;
    int32_t value;
    bool is_class;
    uint32_t mask;
    int32_t *buckets; /* open addressing over the keys: a label's number plus 1, or 0 */
} BpnLabelMap;

typedef struct BpnReadBuffer {
    uint8_t *bytes;
    double *raw;
    int failure; /* an errno */
} BpnReadBuffer;

static int32_t *find_bucket(const BpnLabelMap *category, double key)
{
    uint64_t bits;

    memcpy(&bits, &key, sizeof bits);
    for (uint32_t at = (uint32_t)bpn_random(bits, 0);; at++) {
        int32_t *bucket = &category->buckets[at & category->mask];

        if (*bucket == 0 || category->field->keys[*bucket - 1] == key)
            return bucket;
    }
}

static bool add_category(BpnRows *rows, const BpnField *field, int32_t value)
{
    BpnLabelMap *category = &rows->categories[rows->category_count++];

    *category = (BpnLabelMap){field, value, value >= rows->feature_values, 3, NULL};
    if (!field->keys)
        return true;
    while (category->mask < 4 * (uint32_t)field->label_count)
        category->mask = 2 * category->mask + 1;
    category->buckets = BPN_JOB_NEW(rows->job, int32_t, category->mask + 1);
    for (int32_t label = 0; category->buckets && label < field->label_count; label++)
        *find_bucket(category, field->keys[label]) = label + 1;
    return category->buckets != NULL;
}

static void add_span(BpnRows *rows, const BpnField *field, int32_t value)
{
    BpnSpan *last = &rows->spans[BPN_MAX(rows->span_count, 1) - 1];

    if (rows->span_count > 0 && last->cell == field->cell &&
        last->offset + last->length * bpn_cell_bytes(last->cell) == field->offset)
        last->length += field->length;
    else
        rows->spans[rows->span_count++] =
            (BpnSpan){field->cell, field->offset, value, field->length};
}

bool bpn_open_rows(BpnJob *job, const BpnTable *table, int file, BpnRows *rows)
{
    int32_t fields = bpn_field_count(table);

    if (file + bpn_has_texts(table) >= job->channel.file_count)
        return BPN_FAIL(&job->error, BPN_ERR_SYSTEM, "Raise the server's limit of open files.",
                        "bpn_worker did not receive the file of rows");
    *rows = (BpnRows){
        .job = job,
        .table = table,
        .file = job->channel.files[file],
        .text_file = job->channel.files[file + bpn_has_texts(table)],
        .feature_values = (int32_t)bpn_field_values(table, 0, table->feature_count),
        .target_values =
            (int32_t)bpn_field_values(table, table->feature_count, table->target_count),
        .exposure = -1,
        .buffer_rows = bpn_clamp(BUFFER_BYTES / table->row_bytes, 1, table->rows),
        .spans = BPN_JOB_NEW(job, BpnSpan, fields),
        .categories = BPN_JOB_NEW(job, BpnLabelMap, fields),
        .buffers = BPN_JOB_NEW(job, BpnReadBuffer, job->threads),
    };
    if (!rows->spans || !rows->categories || !rows->buffers)
        return false;
    for (const BpnField *field = table->fields; field < table->fields + fields; field++) {
        add_span(rows, field, rows->raw_width);
        if (field->kind == BPN_FIELD_CATEGORY && !add_category(rows, field, rows->raw_width))
            return false;
        rows->exposure = field->is_exposure ? rows->raw_width : rows->exposure;
        rows->raw_width += field->length;
    }
    for (int t = 0; t < job->threads; t++) {
        rows->buffers[t].bytes = BPN_JOB_NEW(job, uint8_t, rows->buffer_rows * table->row_bytes);
        rows->buffers[t].raw = BPN_JOB_NEW(job, double, rows->raw_width);
        if (!rows->buffers[t].bytes || !rows->buffers[t].raw)
            return false;
    }
    return true;
}

bool bpn_open_part(const BpnRows *whole, BpnSelection selection, BpnRows *part)
{
    int64_t count = 0;

    for (int64_t row = 0; row < whole->table->rows; row++)
        count += bpn_selects(selection, row);

    BpnTable *table = BPN_JOB_NEW(whole->job, BpnTable, 1);
    uint32_t *places = BPN_JOB_NEW(whole->job, uint32_t, count);

    if (!table || !places)
        return false;
    *table = *whole->table;
    table->rows = count;
    *part = *whole;
    part->table = table;
    part->places = places;
    for (int64_t row = 0; row < whole->table->rows; row++)
        if (bpn_selects(selection, row))
            *places++ = whole->places ? whole->places[row] : (uint32_t)row;
    return bpn_poll_job(whole->job);
}

bool bpn_open_key(const BpnRows *rows, BpnField key, BpnRows *keys)
{
    BpnTable *table = BPN_JOB_NEW(rows->job, BpnTable, 1);
    BpnField *fields = BPN_JOB_NEW(rows->job, BpnField, 2);

    if (!table || !fields)
        return false;
    /* A table has a feature and a target, so the key is both. */
    fields[0] = fields[1] = key;
    *table = (BpnTable){.rows = rows->table->rows,
                        .row_bytes = rows->table->row_bytes,
                        .feature_count = 1,
                        .target_count = 1,
                        .fields = fields};
    if (!bpn_open_rows(rows->job, table, 0, keys))
        return false;
    keys->file = rows->file;
    keys->places = rows->places;
    keys->gather = rows->gather;
    keys->source = rows->source;
    return true;
}

/* Reads neighbours in the file, into the buffer from its row `at` on. */
static bool read_stretch(const BpnRows *rows, BpnReadBuffer *buffer, int64_t at, int64_t first,
                         int64_t count)
{
    int64_t row_bytes = rows->table->row_bytes;
    int64_t size = count * row_bytes;

    if (rows->gather) {
        rows->gather(rows->source, first, count, buffer->bytes + at * row_bytes);
        return true;
    }
    for (int64_t done = 0; done < size;) {
        ssize_t got = pread(rows->file, buffer->bytes + at * row_bytes + done,
                            (size_t)(size - done), first * row_bytes + done);

        if (got <= 0 && (got == 0 || errno != EINTR)) {
            buffer->failure = got == 0 ? ENODATA : errno;
            return false;
        }
        done += BPN_MAX(got, 0);
    }
    return true;
}

/* For a part, it fills what room is left from the file and closes the gaps, until it has all. */
bool bpn_read_rows(const BpnRows *rows, int thread, int64_t first, int64_t count)
{
    BpnReadBuffer *buffer = &rows->buffers[thread];
    int64_t row_bytes = rows->table->row_bytes;

    if (!rows->places)
        return read_stretch(rows, buffer, 0, first, count);

    const uint32_t *places = rows->places + first;

    for (int64_t done = 0; done < count;) {
        int64_t at = done;
        int64_t start = places[done];
        int64_t end = BPN_MIN(start + rows->buffer_rows - at, (int64_t)places[count - 1] + 1);

        if (!read_stretch(rows, buffer, at, start, end - start))
            return false;
        for (; done < count && places[done] < end; done++)
            memmove(buffer->bytes + done * row_bytes,
                    buffer->bytes + (at + places[done] - start) * row_bytes, (size_t)row_bytes);
    }
    return true;
}

BPN_SHARED void convert_span(BpnSpan span, const uint8_t *restrict cells, double *restrict values)
{
    if (span.cell == BPN_CELL_DOUBLE) {
        memcpy(values, cells, span.length * sizeof(double));
    } else if (span.cell == BPN_CELL_FLOAT) {
        for (int32_t i = 0; i < span.length; i++) {
            float number;

            memcpy(&number, cells + i * sizeof number, sizeof number);
            values[i] = number;
        }
    } else {
        for (int32_t i = 0; i < span.length; i++) {
            uint32_t code = BPN_NULL_CODE;

            if (span.cell == BPN_CELL_CODE)
                memcpy(&code, cells + i * sizeof code, sizeof code);
            values[i] = code == BPN_NULL_CODE ? NAN : (double)code;
        }
    }
}

BPN_SIMD static void convert_row(const BpnRows *rows, const uint8_t *bytes, double *raw)
{
    for (const BpnSpan *span = rows->spans; span < rows->spans + rows->span_count; span++)
        convert_span(*span, bytes + span->offset, raw + span->first_value);
}

const uint8_t *bpn_row_cells(const BpnRows *rows, int thread, int64_t index)
{
    return rows->buffers[thread].bytes + index * rows->table->row_bytes;
}

const double *bpn_raw_row(const BpnRows *rows, int thread, int64_t index)
{
    BpnReadBuffer *buffer = &rows->buffers[thread];

    convert_row(rows, bpn_row_cells(rows, thread, index), buffer->raw);
    for (int32_t c = 0; c < rows->category_count; c++) {
        const BpnLabelMap *category = &rows->categories[c];
        int32_t labels = category->field->label_count;
        double *value = &buffer->raw[category->value];

        if (category->buckets && !isnan(*value))
            *value = *find_bucket(category, *value) - 1;
        if (*value < 0 || *value > labels)
            *value = labels;
        /* Classes index arrays, so a file that names another must not get far. */
        if (category->is_class && !(*value < labels)) {
            buffer->failure = EBADMSG;
            *value = 0;
        }
    }
    for (int32_t t = 0; rows->target_limits && t < rows->target_values; t++) {
        double *target = &buffer->raw[rows->feature_values + t];

        *target = fmin(fmax(*target, rows->target_limits[t].low), rows->target_limits[t].high);
    }
    return buffer->raw;
}

int bpn_read_failure(const BpnRows *rows)
{
    for (int t = 0; t < rows->job->threads; t++)
        if (rows->buffers[t].failure)
            return rows->buffers[t].failure;
    return 0;
}

bool bpn_check_rows(const BpnRows *rows)
{
    int failure = bpn_read_failure(rows);
    char text[128];

    if (failure)
        return BPN_FAIL(&rows->job->error, BPN_ERR_SYSTEM,
                        "Check the disk that holds the server's temporary files.",
                        "could not read the file of rows: %s",
                        strerror_r(failure, text, sizeof text));
    return bpn_poll_job(rows->job);
}

typedef struct Visit {
    const BpnRows *rows;
    BpnRowVisitor *visit;
    void *context;
    int64_t piece_rows;
    int64_t round_start; /* within each piece */
    int64_t round_rows;
} Visit;

static void visit_piece(void *context, int piece, int thread)
{
    const Visit *visit = context;
    const BpnRows *rows = visit->rows;
    int64_t start = piece * visit->piece_rows;
    int64_t end =
        BPN_MIN(start + BPN_MIN(visit->round_start + visit->round_rows, visit->piece_rows),
                rows->table->rows);

    for (int64_t first = start + visit->round_start; first < end; first += rows->buffer_rows) {
        int64_t count = BPN_MIN(rows->buffer_rows, end - first);

        if (!bpn_read_rows(rows, thread, first, count))
            return;
        for (int64_t r = 0; r < count; r++)
            visit->visit(visit->context, piece, first + r, bpn_raw_row(rows, thread, r));
    }
}

bool bpn_visit_rows(const BpnRows *rows, int pieces, BpnRowVisitor *visitor, void *context)
{
    Visit visit = {rows,    visitor,
                   context, bpn_divide_up(rows->table->rows, pieces),
                   0,       BPN_MAX(ROUND_BYTES / rows->table->row_bytes, 1)};

    for (; visit.round_start < visit.piece_rows; visit.round_start += visit.round_rows) {
        bpn_pool_run(rows->job->pool, pieces, visit_piece, &visit);
        if (!bpn_check_rows(rows))
            return false;
    }
    return true;
}
