/* Checks what a scan has read, and describes it for the worker. */
#include "pg/scan/scan.h"

void bpn_check_width(const BpnScan *scan, int columns)
{
    int64 values = 0;

    for (const BpnScanColumn *column = scan->columns; column < scan->columns + columns; column++)
        if ((values += column->field.length) > BPN_MAX_WIDTH)
            BPN_ERROR(ERRCODE_PROGRAM_LIMIT_EXCEEDED, "Select fewer columns, or shorter arrays.",
                      "with column \"%s\" a row has more than %d values", column->name,
                      BPN_MAX_WIDTH);
}

void bpn_check_amounts(const BpnScanColumn *target, double power)
{
    if (power > 0 && target->min < 0)
        BPN_ERROR(ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE, "Leave out those rows, or use another loss.",
                  "target \"%s\" has the value %g, but the losses \"poisson\" and \"tweedie\" need "
                  "0 or more",
                  target->name, target->min);
    if (power == 2 && target->min == 0)
        BPN_ERROR(ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE, "Leave out those rows, or lower the power.",
                  "target \"%s\" has the value 0, which a \"tweedie_power\" of 2 does not allow",
                  target->name);
}

void bpn_require_rows(const BpnScan *scan)
{
    if (scan->file.rows == 0 && scan->skipped_rows + scan->unseen_class_rows == 0)
        BPN_ERROR(ERRCODE_NO_DATA_FOUND, "Check its WHERE clause, and any row security.",
                  "%s returned no rows", scan->query.role);
    if (scan->file.rows == 0)
        BPN_ERROR(ERRCODE_NO_DATA_FOUND, "Rows without a usable target are skipped.",
                  "%s returned no row with a usable value in \"%s\"", scan->query.role,
                  bpn_scan_targets(scan)->name);
    if (scan->weighted && !scan->weights_optional &&
        scan->columns[bpn_scan_column_count(scan) - 1].max == 0)
        BPN_ERROR(ERRCODE_DATA_EXCEPTION, "Give some rows a weight above 0.",
                  "column \"%s\" is 0 in every row of %s",
                  scan->columns[bpn_scan_column_count(scan) - 1].name, scan->query.role);
}

int bpn_lend_scan(const BpnScan *scan, int *files)
{
    files[0] = bpn_lend_temp_file(scan->file.file);
    if (!scan->kept.file)
        return 1;
    files[1] = bpn_lend_temp_file(scan->kept.file);
    return 2;
}

void bpn_close_scan(BpnScan *scan)
{
    FileClose(scan->file.file);
    bpn_close_spool(&scan->kept);
}

BpnTable bpn_scan_table(const BpnScan *scan)
{
    BpnTable table = {scan->file.rows,     scan->file.row_bytes,
                      scan->feature_count, scan->target_count,
                      scan->weighted,      palloc(bpn_scan_column_count(scan) * sizeof(BpnField)),
                      scan->keys.group,    scan->keys.time};

    for (int c = 0; c < bpn_scan_column_count(scan); c++) {
        table.fields[c] = scan->columns[c].field;
        table.fields[c].joins_previous = bpn_holds_words(&scan->columns[c].column);
    }
    return table;
}

void bpn_advise_on_skipped_rows(const BpnScan *scan)
{
    if (scan->skipped_rows > 0)
        ereport(NOTICE, errmsg("skipped " INT64_FORMAT " of %s's rows, whose target is NULL",
                               scan->skipped_rows, scan->query.role));
    if (scan->unseen_class_rows > 0)
        ereport(NOTICE,
                errmsg("skipped " INT64_FORMAT " of %s's rows, whose class no training row has",
                       scan->unseen_class_rows, scan->query.role));
}
