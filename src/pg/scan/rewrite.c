/* A pass over the scan's file into a new one, with as many workers as its query had. */
#include "pg/scan/rewrite.h"

#include "miscadmin.h"
#include "optimizer/paths.h"
#include "utils/memutils.h"

#include "pg/scan/cells.h"
#include "pg/scan/parallel.h"
#include "pg/scan/scan_pass.h"

#define READ_BYTES (256 * 1024)

typedef enum Source {
    FROM_NOTHING,
    FROM_DOCUMENTS,
    FROM_KEEPERS
} Source;

typedef struct Rewrite {
    BpnScanPass pass;
    Source source;
    BpnRowFile old;
    char *blank; /* a new row in which the new fields are missing */

    char *old_rows;
    List *paths;   /* the features to fill in */
    List *targets; /* the keepers of those that become numbers */
    BpnSpoolReader *streams[BPN_KEPT_STREAMS];
} Rewrite;

static bool is_path(const BpnScanColumn *column)
{
    return column->column.in_json && !column->left_out;
}

/* A row's documents are in the order of their columns, as the features are. */
static void write_paths(Rewrite *rewrite, int64 number, char *row)
{
    const BpnEntry *entry = bpn_next_entry(rewrite->streams[0], number);
    JsonbValue *root = NULL;
    ListCell *cell;

    foreach (cell, rewrite->paths) {
        BpnScanColumn *column = lfirst(cell);

        for (; entry && entry->tag < column->attribute; root = NULL)
            entry = bpn_next_entry(rewrite->streams[0], number);
        if (!entry || entry->tag != column->attribute) {
            bpn_write_missing(column, row);
            continue;
        }
        root = root ? root : bpn_json_root((Jsonb *)(entry + 1));
        if (!bpn_write_path_cells(column, root, row) && rewrite->pass.scan->rejects_missing)
            bpn_refuse_missing(column->name);
    }
}

/* Returns whether the row is to be kept. */
static bool write_kept(Rewrite *rewrite, int64 number, char *row)
{
    BpnScan *scan = rewrite->pass.scan;
    ListCell *cell;

    bpn_write_kept_cells(scan->keepers, rewrite->streams, number, row);
    foreach (cell, rewrite->targets)
        if (isnan(*(double *)(row + ((BpnKeeper *)lfirst(cell))->number.offset))) {
            scan->skipped_rows++;
            return false;
        }
    foreach (cell, rewrite->targets) {
        const BpnKeeper *keeper = lfirst(cell);

        bpn_note_range(&bpn_scan_targets(scan)[keeper->target],
                       *(double *)(row + keeper->number.offset));
    }
    return true;
}

static void rewrite_row(Rewrite *rewrite, int64 number, const char *old)
{
    BpnPass *pass = &rewrite->pass.base;
    int32 old_bytes = rewrite->old.cell_bytes;
    char *row = memcpy(bpn_next_row(pass), old, old_bytes);

    memcpy(row + old_bytes, rewrite->blank + old_bytes, pass->file->row_bytes - old_bytes);
    if (rewrite->source == FROM_DOCUMENTS) {
        MemoryContext before = MemoryContextSwitchTo(pass->row_context);

        write_paths(rewrite, number, row);
        MemoryContextSwitchTo(before);
        MemoryContextReset(pass->row_context);
    }
    if (rewrite->source != FROM_KEEPERS || write_kept(rewrite, number, row))
        bpn_keep_row(pass);
}

static void open_sources(Rewrite *rewrite)
{
    const BpnScan *scan = rewrite->pass.scan;
    MemoryContext before = MemoryContextSwitchTo(rewrite->pass.base.context);

    rewrite->old_rows = palloc(READ_BYTES + rewrite->old.row_bytes);
    if (rewrite->source == FROM_DOCUMENTS)
        rewrite->streams[0] = bpn_open_spool(&scan->documents, 0);
    for (int s = 0; rewrite->source == FROM_KEEPERS && s < BPN_KEPT_STREAMS; s++)
        rewrite->streams[s] = bpn_open_spool(&scan->kept, s);
    MemoryContextSwitchTo(before);
}

static void read_rows(BpnPass *pass, int64 first, int64 count)
{
    Rewrite *rewrite = (Rewrite *)pass;
    int32 row_bytes = rewrite->old.row_bytes;
    int64 end = Min(first + count, rewrite->old.rows);

    if (!rewrite->old_rows)
        open_sources(rewrite);
    for (int64 number = first; number < end;) {
        int64 rows = Min(READ_BYTES / Max(row_bytes, 1) + 1, end - number);

        bpn_read_temp_file(rewrite->old.file, number * row_bytes, rewrite->old_rows,
                           rows * row_bytes);
        for (int64 r = 0; r < rows; r++) {
            CHECK_FOR_INTERRUPTS();
            rewrite_row(rewrite, number++, rewrite->old_rows + r * row_bytes);
        }
    }
}

static void code_rewrite(BpnCodec *codec, Rewrite *rewrite, const BpnScan *scan, char *path)
{
    bpn_code_bytes(codec, &rewrite->source, sizeof rewrite->source);
    bpn_code_bytes(codec, &rewrite->old, sizeof rewrite->old);
    bpn_code_chars(codec, path, MAXPGPATH);
    rewrite->blank = bpn_code_numbers(codec, rewrite->blank, scan->file.row_bytes, 1);
}

static void describe(BpnCodec *codec, void *pass)
{
    Rewrite *rewrite = pass;

    bpn_write_scan(codec, rewrite->pass.scan);
    code_rewrite(codec, rewrite, rewrite->pass.scan, FilePathName(rewrite->old.file));
}

static const BpnPassMethods methods = {.give_codes = bpn_give_scan_codes,
                                       .complete = bpn_complete_scan_draft,
                                       .read_rows = read_rows,
                                       .worker_function = "bpn_rewrite_in_worker",
                                       .describe = describe,
                                       .write_report = bpn_write_scan_report,
                                       .add_report = bpn_add_scan_report};

static void start_rewrite(Rewrite *rewrite, BpnScan *scan)
{
    ListCell *cell;

    bpn_start_scan_pass(&rewrite->pass, &methods, scan);
    rewrite->pass.stream = 1;
    for (BpnScanColumn *column = scan->columns; column < bpn_scan_targets(scan); column++)
        if (rewrite->source == FROM_DOCUMENTS && is_path(column)) {
            rewrite->paths = lappend(rewrite->paths, column);
            bpn_tally_if_needed(&rewrite->pass, column);
        }
    foreach (cell, scan->keepers)
        if (((BpnKeeper *)lfirst(cell))->target >= 0)
            rewrite->targets = lappend(rewrite->targets, lfirst(cell));
}

static BpnPass *restore(BpnCodec *codec)
{
    Rewrite *rewrite = palloc0(sizeof(Rewrite));
    BpnScan *scan = bpn_read_scan(codec);
    char path[MAXPGPATH];

    code_rewrite(codec, rewrite, scan, path);
    rewrite->old.file = bpn_join_temp_file(path);
    start_rewrite(rewrite, scan);
    return &rewrite->pass.base;
}

void bpn_rewrite_in_worker(dsm_segment *segment, shm_toc *toc)
{
    bpn_work_on_pass(segment, toc, restore);
}

/* The query may have kept little of its table. */
static int count_workers(const BpnScan *scan, const BpnRowFile *old)
{
    int64 bytes = old->rows * scan->file.row_bytes + scan->documents.size + scan->kept.size;

    return bytes >= (int64)min_parallel_table_scan_size * BLCKSZ ? scan->workers : 0;
}

static void rewrite_rows(BpnScan *scan, List *fields, Source source)
{
    Rewrite rewrite = {.source = source, .old = scan->file};
    ListCell *cell;

    foreach (cell, fields)
        bpn_place_field(&scan->file, lfirst(cell));
    if (!fields || scan->file.rows == 0)
        return;
    rewrite.blank = palloc0(scan->file.row_bytes);
    foreach (cell, fields)
        bpn_clear_field(lfirst(cell), rewrite.blank);
    scan->file.file = bpn_create_temp_file();
    scan->file.rows = 0;
    start_rewrite(&rewrite, scan);
    bpn_run_in_parallel((BpnPieceRun){
        .sql = scan->query.sql,
        .pieces = bpn_divide_rows(rewrite.old.rows, count_workers(scan, &rewrite.old)),
        .pass = &rewrite.pass.base});
    bpn_end_pass(&rewrite.pass.base);
    bpn_discard_temp_file(rewrite.old.file);
}

void bpn_add_fields(BpnScan *scan, List *fields)
{
    rewrite_rows(scan, fields, FROM_NOTHING);
}

void bpn_add_path_cells(BpnScan *scan)
{
    List *fields = NIL;

    for (BpnScanColumn *column = scan->columns; column < bpn_scan_targets(scan); column++)
        if (is_path(column))
            fields = lappend(fields, &column->field);
    rewrite_rows(scan, fields, FROM_DOCUMENTS);
    bpn_close_spool(&scan->documents);
}

void bpn_add_kept_cells(BpnScan *scan)
{
    BpnScanColumn *end = scan->columns + bpn_scan_column_count(scan);
    List *fields = NIL;
    bool has_bags = false;

    for (BpnScanColumn *column = scan->columns; column < end; column++) {
        if (column->keeper && column->column.bag != BPN_NO_BAG) {
            bpn_want_texts(column->keeper, &column->field, &scan->kept);
            fields = lappend(fields, &column->keeper->text);
            has_bags = true;
        } else if (column->keeper && column->column.reading == BPN_READ_PARSED) {
            fields = lappend(fields, &column->keeper->number);
        }
    }
    rewrite_rows(scan, fields, FROM_KEEPERS);
    for (BpnScanColumn *column = scan->columns; column < end; column++) {
        if (column->keeper && column->column.bag != BPN_NO_BAG) {
            column->field.bag = column->column.bag;
            column->field.text_offset = column->keeper->text.offset;
        } else if (column->keeper && column->column.reading == BPN_READ_PARSED) {
            column->field.offset = column->keeper->number.offset;
        }
    }
    if (!has_bags)
        bpn_close_spool(&scan->kept);
}
