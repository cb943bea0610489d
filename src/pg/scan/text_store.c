/*
 * Only all the rows show whether a text column is language, and most are plain categories, which
 * should cost nothing. So the first few different values of a column stay in memory, and their rows
 * are known by their codes. Any other value goes to a file, and its cell to a spool.
 */
#include "pg/scan/text_store.h"

#include "common/hashfn.h"

#include "pg/scan/spool.h"

#define EARLY_BYTES (64 * 1024)
#define PASSES 2

struct BpnTextStore {
    MemoryContext context;
    List *keepers;
    BpnSpool *spools[PASSES];
    BpnRowFile file; /* made when it is first needed */
    int64 size;
};

struct BpnTextKeeper {
    BpnTextStore *store;
    int number;
    int pass;
    List *early; /* of Early, by code */
    Size early_bytes;

    BpnField *field; /* NULL unless its texts are wanted */
    BpnField cells;
};

typedef struct Early {
    BpnTextCell cell;
    char bytes[FLEXIBLE_ARRAY_MEMBER];
} Early;

BpnTextStore *bpn_create_text_store(void)
{
    BpnTextStore *store = palloc0(sizeof(BpnTextStore));

    store->context = CurrentMemoryContext;
    for (int pass = 0; pass < PASSES; pass++)
        store->spools[pass] = bpn_create_spool();
    return store;
}

BpnTextKeeper *bpn_keep_texts(BpnTextStore *store, int pass)
{
    BpnTextKeeper *keeper = palloc(sizeof(BpnTextKeeper));

    *keeper = (BpnTextKeeper){.store = store, .number = list_length(store->keepers), .pass = pass};
    store->keepers = lappend(store->keepers, keeper);
    return keeper;
}

static BpnTextCell write_text(BpnTextStore *store, BpnText text)
{
    BpnTextCell cell = {store->size, text.length,
                        hash_bytes((const unsigned char *)text.bytes, text.length)};

    if (!store->file.buffer) {
        MemoryContext before = MemoryContextSwitchTo(store->context);

        store->file = bpn_create_row_file();
        MemoryContextSwitchTo(before);
    }
    bpn_append_bytes(&store->file, text.bytes, text.length);
    store->size += text.length;
    return cell;
}

static void keep_early(BpnTextKeeper *keeper, BpnText text)
{
    MemoryContext before = MemoryContextSwitchTo(keeper->store->context);
    Early *early = palloc(sizeof(Early) + text.length);

    early->cell.length = text.length;
    memcpy(early->bytes, text.bytes, text.length);
    keeper->early = lappend(keeper->early, early);
    keeper->early_bytes += 2 * sizeof(Early) + text.length;
    MemoryContextSwitchTo(before);
}

bool bpn_knows_text(const BpnTextKeeper *keeper, uint32 code)
{
    return code < (uint32)list_length(keeper->early);
}

void bpn_note_text(BpnTextKeeper *keeper, BpnText text, uint32 code, int64 row)
{
    if (code == (uint32)list_length(keeper->early) && keeper->early_bytes < EARLY_BYTES)
        keep_early(keeper, text);
    if (bpn_knows_text(keeper, code))
        return;

    BpnSpool *spool = keeper->store->spools[keeper->pass];
    BpnTextCell cell = write_text(keeper->store, text);

    bpn_begin_entry(spool, row, keeper->number);
    bpn_write_spool(spool, &cell, sizeof cell);
}

void bpn_want_texts(BpnTextKeeper *keeper, BpnField *field)
{
    ListCell *cell;

    keeper->field = field;
    keeper->cells =
        (BpnField){.cell = BPN_CELL_DOUBLE, .length = sizeof(BpnTextCell) / sizeof(double)};
    foreach (cell, keeper->early) {
        Early *early = lfirst(cell);

        early->cell = write_text(keeper->store, (BpnText){early->bytes, early->cell.length});
    }
}

static bool fill_cells(void *context, int64 number, char *row)
{
    const BpnTextStore *store = context;
    ListCell *cell;

    foreach (cell, store->keepers) {
        const BpnTextKeeper *keeper = lfirst(cell);

        if (!keeper->field)
            continue;

        uint32 code = *(uint32 *)(row + keeper->field->offset);

        *(BpnTextCell *)(row + keeper->cells.offset) =
            bpn_knows_text(keeper, code) ? ((Early *)list_nth(keeper->early, (int)code))->cell
                                         : (BpnTextCell){0};
    }
    for (int pass = 0; pass < PASSES; pass++)
        for (int tag; (tag = bpn_next_entry(store->spools[pass], number)) >= 0;) {
            const BpnTextKeeper *keeper = list_nth(store->keepers, tag);
            BpnTextCell text;

            bpn_read_spool(store->spools[pass], &text, sizeof text);
            if (keeper->field)
                *(BpnTextCell *)(row + keeper->cells.offset) = text;
        }
    return true;
}

void bpn_add_text_cells(BpnTextStore *store, BpnRowFile *rows)
{
    List *fields = NIL;
    ListCell *cell;

    foreach (cell, store->keepers)
        if (((BpnTextKeeper *)lfirst(cell))->field)
            fields = lappend(fields, &((BpnTextKeeper *)lfirst(cell))->cells);
    for (int pass = 0; fields && pass < PASSES; pass++)
        bpn_rewind_spool(store->spools[pass]);
    if (fields)
        bpn_add_fields(rows, fields, fill_cells, store);
    else
        store->size = 0;
    foreach (cell, store->keepers) {
        BpnTextKeeper *keeper = lfirst(cell);

        if (keeper->field)
            keeper->field->text_offset = keeper->cells.offset;
    }
    for (int pass = 0; pass < PASSES; pass++)
        bpn_close_spool(store->spools[pass]);
}

int64 bpn_append_texts(BpnTextStore *store, BpnRowFile *rows)
{
    int64 start = rows->written;

    if (store->size > 0)
        bpn_append_file(rows, &store->file);
    if (store->file.buffer)
        FileClose(store->file.file);
    return start;
}
