/* Joins a scan's columns to a pass's tallies and spools. */
#include "pg/scan/scan_pass.h"

#include "pg/scan/codes.h"

void bpn_start_scan_pass(BpnScanPass *pass, const BpnPassMethods *methods, BpnScan *scan)
{
    bpn_start_pass(&pass->base, methods, &scan->file);
    pass->scan = scan;
    pass->base.spools[0] = scan->keepers ? &scan->kept : NULL;
    pass->base.spools[1] = scan->documents.file ? &scan->documents : NULL;
}

void bpn_tally_if_needed(BpnScanPass *pass, BpnScanColumn *column)
{
    if (column->paths)
        pass->base.spools[1] = &pass->scan->documents;
    if (column->field.cell != BPN_CELL_CODE && !column->dictionary && !column->paths)
        return;
    column->tally = bpn_add_tally(&pass->base);
    pass->tallied = lappend(pass->tallied, column);
}

void bpn_give_scan_codes(BpnPass *pass, BpnParcel *parcel)
{
    bpn_give_codes(((BpnScanPass *)pass)->tallied, parcel);
}

void bpn_complete_scan_draft(BpnPass *base, BpnParcel *parcel, BpnDraft *draft)
{
    const BpnScanPass *pass = (BpnScanPass *)base;
    BpnScan *scan = pass->scan;

    bpn_write_codes(pass->tallied, parcel, &scan->file, draft->rows, &scan->kept, pass->stream);
    bpn_group_lone_rows(&scan->keys, parcel->first_row, draft, scan->file.row_bytes);
    if (draft->aside.len > 0)
        bpn_write_chunk(&scan->documents, 0, parcel->first_row, &draft->aside);
}

/* The scan and its columns whole, though only their counts mean anything in another process. */
void bpn_write_scan_report(const BpnPass *pass, StringInfo report)
{
    const BpnScan *scan = ((const BpnScanPass *)pass)->scan;

    appendBinaryStringInfo(report, (const char *)scan, sizeof *scan);
    appendBinaryStringInfo(report, (const char *)scan->columns,
                           bpn_scan_column_count(scan) * (int)sizeof(BpnScanColumn));
}

void bpn_add_scan_report(BpnPass *pass, const char *report)
{
    BpnScan *scan = ((BpnScanPass *)pass)->scan;
    const BpnScan *other = (const BpnScan *)report;
    const BpnScanColumn *others = (const BpnScanColumn *)(other + 1);

    scan->skipped_rows += other->skipped_rows;
    scan->unseen_class_rows += other->unseen_class_rows;
    scan->unusable_weights += other->unusable_weights;
    for (int c = 0; c < bpn_scan_column_count(scan); c++) {
        BpnScanColumn *column = &scan->columns[c];

        column->unparsed += others[c].unparsed;
        column->absent += others[c].absent;
        column->min = Min(column->min, others[c].min);
        column->max = Max(column->max, others[c].max);
    }
}
