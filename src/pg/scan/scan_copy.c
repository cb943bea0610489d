/*
 * Copies a scan to a parallel worker. Both run the same program, so structures go as they are, and
 * the worker then replaces each pointer that it will follow.
 */
#include "pg/scan/scan_pass.h"

static void code_name(BpnCodec *codec, const char **name)
{
    if (*name)
        bpn_code_string_at(codec, (void *)name);
}

/* Rows are skipped for their class before they are tallied, so a worker must know the classes. */
static bool needs_labels(const BpnScanColumn *column)
{
    return column->if_unseen == BPN_UNSEEN_SKIPS_ROW;
}

static void code_column(BpnCodec *codec, void *structure)
{
    BpnScanColumn *scanned = structure;
    BpnColumn *column = &scanned->column;

    bpn_code_bytes(codec, scanned, sizeof *scanned);
    bpn_code_string_at(codec, (void *)&column->name);
    code_name(codec, &scanned->name);
    code_name(codec, &scanned->reader.column);
    column->keys = bpn_code_array(codec, (void *)column->keys, column->depth, sizeof(char *),
                                  bpn_code_string_at);
    if (needs_labels(scanned))
        column->labels = bpn_code_array(codec, (void *)column->labels, column->label_count,
                                        sizeof(char *), bpn_code_string_at);
}

static void code_scan(BpnCodec *codec, BpnScan *scan)
{
    bpn_code_bytes(codec, scan, sizeof *scan);
    scan->columns = bpn_code_array(codec, scan->columns, bpn_scan_column_count(scan),
                                   sizeof(BpnScanColumn), code_column);
    code_name(codec, &scan->keys.time_reader.column);
}

void bpn_write_scan(BpnCodec *codec, const BpnScan *scan)
{
    ListCell *cell;

    code_scan(codec, unconstify(BpnScan *, scan));
    bpn_code_int(codec, list_length(scan->keepers), 0, INT_MAX);
    foreach (cell, scan->keepers)
        bpn_code_keeper(codec, lfirst(cell));
    for (int c = 0; c < bpn_scan_column_count(scan); c++)
        if (scan->columns[c].keeper)
            bpn_code_int(codec, scan->columns[c].keeper->tag, 0, INT_MAX);
}

/* Of the dictionaries and the census, the worker's only show that the column has them. */
static void renew_column(BpnScanColumn *column)
{
    if (column->dictionary)
        column->dictionary = needs_labels(column) ? bpn_dictionary_of(&column->column, column->name)
                                                  : bpn_create_dictionary(0);
    if (column->paths)
        column->paths = bpn_create_dictionary(0);
    if (column->census)
        column->census = palloc0(sizeof(BpnTextCensus));
    column->left_out = column->left_out ? "" : NULL;
    column->field.keys = NULL;
    column->tally = NULL;
    column->unparsed = column->absent = 0;
}

BpnScan *bpn_read_scan(BpnCodec *codec)
{
    BpnScan *scan = palloc0(sizeof(BpnScan));

    code_scan(codec, scan);
    if (codec->failed)
        bpn_raise_out_of_memory();
    scan->query = (BpnQuery){0};
    scan->keepers = NIL;
    scan->skipped_rows = scan->unseen_class_rows = scan->unusable_weights = 0;
    if (scan->keys.group.cell != BPN_CELL_NONE)
        fmgr_info(scan->keys.hash.fn_oid, &scan->keys.hash);
    for (int count = bpn_code_int(codec, 0, 0, INT_MAX); count > 0; count--) {
        scan->keepers = lappend(scan->keepers, palloc0(sizeof(BpnKeeper)));
        bpn_code_keeper(codec, llast(scan->keepers));
    }
    for (int c = 0; c < bpn_scan_column_count(scan); c++)
        renew_column(&scan->columns[c]);
    for (int c = 0; scan->keepers && c < bpn_scan_column_count(scan); c++)
        if (scan->columns[c].keeper)
            scan->columns[c].keeper = list_nth(scan->keepers, bpn_code_int(codec, 0, 0, INT_MAX));
    return scan;
}
