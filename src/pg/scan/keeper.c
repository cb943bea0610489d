/*
 * Most text columns are plain categories, which should cost nothing. So rows with one of a column's
 * first few values are known by their codes. Any other row has an entry in the spool.
 */
#include "pg/scan/keeper.h"

#include "pg/scan/cutter.h"
#include "pg/types/dictionary.h"

#define EARLY_BYTES (64 * 1024)

typedef struct Cells {
    BpnTextCell text;
    double number;
    BpnSpelling spelling;
} Cells;

/* The text follows it. The entry's tag holds the spelling. */
typedef struct pg_attribute_packed() Spooled
{
    double number;
    uint32 hash;
}
Spooled;

BpnKeeper *bpn_create_keeper(int32 tag)
{
    BpnKeeper *keeper = palloc(sizeof(BpnKeeper));

    *keeper = (BpnKeeper){.tag = tag, .target = -1};
    initStringInfo(&keeper->early);
    initStringInfo(&keeper->early_texts);
    return keeper;
}

/* For a parallel worker, which needs no early texts. */
void bpn_code_keeper(BpnCodec *codec, void *structure)
{
    BpnKeeper *keeper = structure;

    bpn_code_bytes(codec, keeper, sizeof *keeper);
    keeper->early.data = bpn_code_numbers(codec, keeper->early.data, keeper->early.len, 1);
}

static BpnText text_to_keep(const BpnKeeper *keeper, BpnKeptValue value)
{
    return keeper->keeps_texts ? bpn_cut_kept_text(value.bag, value.text)
                               : (BpnText){value.text.bytes, 0};
}

static void free_cut(BpnText text, BpnKeptValue value)
{
    if (text.bytes != value.text.bytes)
        pfree(unconstify(char *, text.bytes));
}

static uint32 hash_of(const BpnKeeper *keeper, BpnKeptValue value)
{
    return keeper->keeps_texts ? bpn_hash_key((BpnKey){value.text.bytes, value.text.length}) : 0;
}

void bpn_keep_early(BpnKeeper *keeper, BpnKeptValue value)
{
    if (keeper->early.len + keeper->early_texts.len >= EARLY_BYTES)
        return;

    BpnText text = text_to_keep(keeper, value);
    Cells cells = {{keeper->early_texts.len, text.length, hash_of(keeper, value)},
                   value.number,
                   value.spelling};

    appendBinaryStringInfo(&keeper->early, (const char *)&cells, sizeof cells);
    appendBinaryStringInfo(&keeper->early_texts, text.bytes, text.length);
    keeper->early_codes++;
    free_cut(text, value);
}

int32 bpn_keep_value(const BpnKeeper *keeper, StringInfo chunk, int32 row, BpnKeptValue value)
{
    if (!keeper->keeps_texts && isnan(value.number))
        return 0;

    BpnText text = text_to_keep(keeper, value);
    Spooled *spooled = (Spooled *)bpn_add_entry(
        chunk, (BpnEntry){row, keeper->tag * BPN_SPELLINGS + (int32)value.spelling,
                          (int32)sizeof(Spooled) + text.length});

    *spooled = (Spooled){value.number, hash_of(keeper, value)};
    memcpy(spooled + 1, text.bytes, text.length);
    free_cut(text, value);
    return (int32)((char *)spooled - chunk->data);
}

static Cells *early_cells(const BpnKeeper *keeper)
{
    return (Cells *)keeper->early.data;
}

void bpn_want_texts(BpnKeeper *keeper, const BpnField *codes, BpnSpool *spool)
{
    int64 offset = bpn_write_chunk(spool, BPN_NO_STREAM, 0, &keeper->early_texts);

    for (uint32 code = 0; code < keeper->early_codes; code++)
        early_cells(keeper)[code].text.offset += offset;
    keeper->codes = *codes;
    keeper->text =
        (BpnField){.cell = BPN_CELL_DOUBLE, .length = sizeof(BpnTextCell) / sizeof(double)};
}

void bpn_want_numbers(BpnKeeper *keeper, const BpnField *codes, int spellings, int target)
{
    keeper->codes = *codes;
    keeper->number = (BpnField){.cell = BPN_CELL_DOUBLE, .length = 1};
    keeper->spellings = spellings;
    keeper->target = target;
}

static void write_cells(const BpnKeeper *keeper, const Cells *cells, char *row)
{
    if (keeper->text.cell != BPN_CELL_NONE)
        *(BpnTextCell *)(row + keeper->text.offset) = cells->text;
    if (bpn_spelt_as(cells->spelling, keeper->spellings)) {
        *(double *)(row + keeper->number.offset) = cells->number;
        bpn_clear_field(&keeper->codes, row);
    }
}

static void write_entry(List *keepers, const BpnSpoolReader *stream, const BpnEntry *entry,
                        char *row)
{
    const Spooled *spooled = (const Spooled *)(entry + 1);
    Cells cells = {{bpn_entry_offset(stream, entry) + (int64)sizeof *spooled,
                    entry->size - (int32)sizeof *spooled, spooled->hash},
                   spooled->number,
                   entry->tag % BPN_SPELLINGS};

    write_cells(list_nth(keepers, entry->tag / BPN_SPELLINGS), &cells, row);
}

void bpn_write_kept_cells(List *keepers, BpnSpoolReader *const *streams, int64 number, char *row)
{
    static const Cells missing = {.spelling = BPN_SPELT_WORD};
    ListCell *cell;

    foreach (cell, keepers) {
        const BpnKeeper *keeper = lfirst(cell);

        if (!bpn_is_wanted(keeper))
            continue;

        uint32 code = *bpn_code_cell(&keeper->codes, row);

        write_cells(keeper, code < keeper->early_codes ? &early_cells(keeper)[code] : &missing,
                    row);
    }
    for (int s = 0; s < BPN_KEPT_STREAMS; s++)
        for (const BpnEntry *entry; (entry = bpn_next_entry(streams[s], number));)
            write_entry(keepers, streams[s], entry, row);
}
