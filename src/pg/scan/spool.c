/* A row's number is written once, before its first entry, and a row with none takes no room. */
#include "pg/scan/spool.h"

#include "storage/buffile.h"

#define ROW_TAG PG_UINT16_MAX

struct BpnSpool {
    MemoryContext context;
    BufFile *file;
    int64 row; /* whose entries are being written or read */
};

BpnSpool *bpn_create_spool(void)
{
    BpnSpool *spool = palloc(sizeof(BpnSpool));

    *spool = (BpnSpool){CurrentMemoryContext, NULL, -1};
    return spool;
}

void bpn_write_spool(BpnSpool *spool, const void *bytes, Size size)
{
    MemoryContext before = MemoryContextSwitchTo(spool->context);

    if (!spool->file)
        spool->file = BufFileCreateTemp(false);
    BufFileWrite(spool->file, unconstify(void *, bytes), size);
    MemoryContextSwitchTo(before);
}

static void mark_row(BpnSpool *spool, int64 row)
{
    bpn_write_spool(spool, &(uint16){ROW_TAG}, sizeof(uint16));
    bpn_write_spool(spool, &row, sizeof row);
    spool->row = row;
}

void bpn_begin_entry(BpnSpool *spool, int64 row, int tag)
{
    if (row != spool->row)
        mark_row(spool, row);
    bpn_write_spool(spool, &(uint16){(uint16)tag}, sizeof(uint16));
}

void bpn_rewind_spool(BpnSpool *spool)
{
    if (spool->file) {
        mark_row(spool, PG_INT64_MAX);
        if (BufFileSeek(spool->file, 0, 0, SEEK_SET) != 0)
            ereport(ERROR, errcode_for_file_access(), errmsg("could not rewind a temporary file"));
    }
    spool->row = spool->file ? -1 : PG_INT64_MAX;
}

void bpn_read_spool(BpnSpool *spool, void *bytes, Size size)
{
    if (BufFileRead(spool->file, bytes, size) != size)
        ereport(ERROR, errcode_for_file_access(), errmsg("could not read from a temporary file"));
}

int bpn_next_entry(BpnSpool *spool, int64 row)
{
    while (spool->row <= row) {
        uint16 tag;

        bpn_read_spool(spool, &tag, sizeof tag);
        if (tag != ROW_TAG)
            return tag;
        bpn_read_spool(spool, &spool->row, sizeof spool->row);
    }
    return -1;
}

void bpn_close_spool(BpnSpool *spool)
{
    if (spool->file)
        BufFileClose(spool->file);
    spool->file = NULL;
}
