/* Runs the pass over a scan's query, and for a model's columns the one that follows it. */
#include "pg/scan/run_scan.h"

#include "pg/names.h"
#include "pg/scan/query_pass.h"
#include "pg/scan/rewrite.h"

static void finish_scan(BpnScan *scan, BpnPass *pass)
{
    bpn_end_pass(pass);
    scan->workers = pass->workers;
    scan->counted_rows = scan->file.rows;
    for (int c = 0; c < bpn_scan_column_count(scan); c++)
        scan->columns[c].column.length = scan->columns[c].field.length;
    bpn_require_rows(scan);
    if (scan->knows_bags)
        bpn_add_kept_cells(scan);
}

/* An optional column may be absent, but figures that are measured without it would mislead. */
static bool advise_on_absent_columns(const BpnScan *scan)
{
    BpnNames absent = {0};

    for (const BpnScanColumn *column = scan->columns; column < bpn_scan_targets(scan); column++)
        if (column->column.used && !column->reader.column && !bpn_holds_words(&column->column))
            bpn_add_name(&absent, column->name, NULL);
    bpn_notify(&absent, psprintf("%s lacks columns that the model uses", scan->query.role),
               "They count as missing. Add them to the select list.");
    return absent.count > 0;
}

void bpn_run_scan(BpnScan *scan)
{
    BpnPass *pass = bpn_start_query_pass(scan);

    advise_on_absent_columns(scan);
    bpn_run_query(&scan->query, pass);
    finish_scan(scan, pass);
}

void bpn_run_two_scans(BpnScan *first, BpnScan *second)
{
    BpnPass *passes[] = {bpn_start_query_pass(first), bpn_start_query_pass(second)};

    if (!advise_on_absent_columns(first))
        advise_on_absent_columns(second);
    passes[0]->next = passes[1];
    bpn_run_query(&first->query, passes[0]);
    finish_scan(first, passes[0]);
    finish_scan(second, passes[1]);
}
