/* The job does not depend on this news, so the scan never waits to send it. */
#include "pg/train/scan_news.h"

#include "utils/resowner.h"

#define NEWS_BYTES (2 << 20)

typedef struct Sender {
    BpnRowListener listener;
    const BpnScan *scan;
    BpnConnection *connection;
    ResourceOwner owner; /* the file's, which outlasts that of the query */
    int64 told_rows;
    int32 row_bytes; /* once the file is lent */
} Sender;

static void lend_file(Sender *sender, int64 rows)
{
    ResourceOwner before = CurrentResourceOwner;
    BpnTable table = bpn_scan_table(sender->scan);

    CurrentResourceOwner = sender->owner;
    int file = bpn_lend_temp_file(sender->scan->file.file);

    CurrentResourceOwner = before;
    bpn_offer(sender->connection, BPN_MSG_SCANNED, bpn_code_scan_news, &(BpnScanNews){rows, &table},
              &file, 1);
    sender->row_bytes = table.row_bytes;
    pfree(table.fields);
}

static void send_news(BpnRowListener *listener, int64 rows)
{
    Sender *sender = (Sender *)listener;
    int32 row_bytes = sender->scan->file.row_bytes;

    /* Documents are not yet columns. */
    if ((rows - sender->told_rows) * row_bytes < NEWS_BYTES || sender->scan->documents.file)
        return;
    sender->told_rows = rows;
    /* Longer rows are in another file. So may others be, which the worker finds out in the end. */
    if (sender->row_bytes == 0)
        lend_file(sender, rows);
    else if (sender->row_bytes == row_bytes)
        bpn_offer(sender->connection, BPN_MSG_SCANNED, bpn_code_scan_news,
                  &(BpnScanNews){rows, NULL}, NULL, 0);
}

void bpn_send_scan_news(BpnScan *scan, BpnConnection *connection)
{
    Sender *sender = palloc(sizeof(Sender));

    *sender = (Sender){{send_news}, scan, connection, CurrentResourceOwner, 0, 0};
    /* Weights may take rows out of the survey. */
    scan->listener = scan->weighted ? NULL : &sender->listener;
}
