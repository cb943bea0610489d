/* The steps from a draft to the file, which are the same in the session and in a worker. */
#include "pg/scan/pass.h"

#include "utils/memutils.h"

Size bpn_parcel_size(const BpnPass *pass)
{
    Size size = sizeof(BpnParcel);
    ListCell *cell;

    foreach (cell, pass->tallies)
        size += bpn_packed_tally_size(lfirst(cell));
    return size;
}

void bpn_pack_parcel(BpnPass *pass, BpnParcel *parcel)
{
    BpnPackedTally *packed = parcel->tallies;
    ListCell *cell;

    *parcel = (BpnParcel){.rows = pass->draft.count};
    foreach (cell, pass->tallies) {
        bpn_pack_tally(lfirst(cell), packed);
        bpn_empty_tally(lfirst(cell));
        packed = bpn_next_tally(packed);
    }
    pass->bytes = 0;
}

void bpn_answer_parcel(BpnPass *pass, BpnParcel *parcel)
{
    MemoryContext before = MemoryContextSwitchTo(pass->row_context);

    parcel->first_row = bpn_reserve_rows(pass->file, parcel->rows);
    pass->methods->give_codes(pass, parcel);
    MemoryContextSwitchTo(before);
    MemoryContextReset(pass->row_context);
}

void bpn_write_draft(BpnPass *pass, BpnParcel *parcel, BpnDraft *draft)
{
    MemoryContext before = MemoryContextSwitchTo(pass->row_context);
    int32 row_bytes = pass->file->row_bytes;

    pass->methods->complete(pass, parcel, draft);
    bpn_write_temp_file(pass->file->file, parcel->first_row * row_bytes, draft->rows,
                        (Size)draft->count * row_bytes);
    draft->count = 0;
    MemoryContextSwitchTo(before);
    MemoryContextReset(pass->row_context);
}

static void end_own_draft(BpnPass *pass)
{
    Size size = bpn_parcel_size(pass);

    if (size > pass->parcel_room) {
        pass->parcel_room = size + size / 4;
        pass->parcel = repalloc_huge(pass->parcel, pass->parcel_room);
    }
    bpn_pack_parcel(pass, pass->parcel);
    bpn_answer_parcel(pass, pass->parcel);
    bpn_write_draft(pass, pass->parcel, &pass->draft);
    if (pass->listener)
        pass->listener->hear(pass->listener, pass->file->rows);
}

static void start_nothing(DestReceiver *self, int operation, TupleDesc columns)
{
}

/* So that an error in the last rows has the query as its context, as in any others. */
static void end_query(DestReceiver *self)
{
    for (BpnPass *pass = (BpnPass *)self; pass; pass = pass->next)
        if (pass->end_draft == end_own_draft)
            end_own_draft(pass);
}

static void do_nothing(DestReceiver *self)
{
}

void bpn_start_pass(BpnPass *pass, const BpnPassMethods *methods, BpnRowFile *file)
{
    pass->receiver = (DestReceiver){NULL, start_nothing, end_query, do_nothing, DestTuplestore};
    pass->methods = methods;
    pass->file = file;
    pass->end_draft = end_own_draft;
    pass->context = AllocSetContextCreate(CurrentMemoryContext, "bpn pass", ALLOCSET_DEFAULT_SIZES);
    pass->row_context = AllocSetContextCreate(pass->context, "bpn row", ALLOCSET_DEFAULT_SIZES);
    pass->parcel = MemoryContextAlloc(pass->context, sizeof(BpnParcel));
    bpn_start_draft(pass);
}

BpnTally *bpn_add_tally(BpnPass *pass)
{
    MemoryContext before = MemoryContextSwitchTo(pass->context);

    pass->tallies = lappend(pass->tallies, bpn_create_tally(&pass->bytes));
    MemoryContextSwitchTo(before);
    return llast(pass->tallies);
}

void bpn_start_draft(BpnPass *pass)
{
    MemoryContext before = MemoryContextSwitchTo(pass->context);

    if (pass->draft.rows)
        pfree(pass->draft.rows);
    else
        initStringInfo(&pass->draft.aside);
    pass->draft.rows = palloc0(BPN_PARCEL_BYTES + pass->file->row_bytes);
    MemoryContextSwitchTo(before);
}

void bpn_end_pass(BpnPass *pass)
{
    pass->end_draft(pass);
    MemoryContextDelete(pass->context);
}
