/*
 * A pass writes a file of rows, a run of them at a time. A run's rows are converted into a *draft*,
 * in which a value that needs a code is only tallied. The tallies go to the session as a *parcel*.
 * It gives codes to the parcels in the order of their rows, and then the draft can be completed and
 * written. Everything else may be a parallel worker's work, so the session sees no row.
 */
#ifndef BPN_PASS_H
#define BPN_PASS_H

#include "pg/scan/row_file.h"
#include "pg/scan/spool.h"
#include "pg/scan/tally.h"

#include "tcop/dest.h"

#define BPN_PARCEL_BYTES (1024 * 1024) /* with its draft, so both stay in a processor's cache */
#define BPN_PASS_SPOOLS 2

typedef struct BpnDraft {
    char *rows;
    int32 count;
    StringInfoData aside; /* entries for a spool, which must wait for the rows' numbers */
} BpnDraft;

typedef struct BpnParcel {
    int64 piece;
    bool ends_piece;
    int32 rows;
    int64 first_row;                               /* the session's answer */
    BpnPackedTally tallies[FLEXIBLE_ARRAY_MEMBER]; /* step with bpn_next_tally */
} BpnParcel;

/* Hears, in the session, that the file's first `rows` are written. */
typedef struct BpnRowListener {
    void (*hear)(struct BpnRowListener *listener, int64 rows);
} BpnRowListener;

typedef struct BpnPass BpnPass;

typedef struct BpnPassMethods {
    void (*give_codes)(BpnPass *pass, BpnParcel *parcel);
    void (*complete)(BpnPass *pass, BpnParcel *parcel, BpnDraft *draft);

    /* For a pass over a file, and not a query. */
    void (*read_rows)(BpnPass *pass, int64 first, int64 count);

    /* If set, workers must wait until it is true: the first rows may change the rows' layout. */
    bool (*is_settled)(const BpnPass *pass);
    /* The function that they start in, and what it needs to make a pass like this one. */
    const char *worker_function;
    BpnDescribe *describe;
    /* What a worker has counted, in whatever order, goes to the session in the end. */
    void (*write_report)(const BpnPass *pass, StringInfo report);
    void (*add_report)(BpnPass *pass, const char *report);
} BpnPassMethods;

struct BpnPass {
    DestReceiver receiver;
    const BpnPassMethods *methods;
    BpnPass *next; /* another that needs the very same rows, or NULL */
    BpnRowFile *file;
    BpnSpool *spools[BPN_PASS_SPOOLS]; /* those that it reads or writes */
    int workers;                       /* that it had */
    BpnRowListener *listener;          /* or NULL */

    MemoryContext context;
    MemoryContext row_context;
    List *tallies;
    BpnDraft draft;
    Size bytes; /* of the draft's rows and the tallies */

    /* A worker's sends the parcel. The session's own does all the rest at once. */
    void (*end_draft)(BpnPass *pass);
    BpnParcel *parcel;
    Size parcel_room;
};

/* `pass` is zeroed, and must not move from now on. */
void bpn_start_pass(BpnPass *pass, const BpnPassMethods *methods, BpnRowFile *file);
BpnTally *bpn_add_tally(BpnPass *pass);
/* Call it again whenever the file's rows get longer, which they may only between drafts. */
void bpn_start_draft(BpnPass *pass);
/* Writes the last rows, and frees the pass's memory. */
void bpn_end_pass(BpnPass *pass);

static inline Size bpn_draft_bytes(const BpnPass *pass)
{
    return pass->bytes + pass->draft.aside.len;
}

/* Room for the next row, which counts once bpn_keep_row is called. Tally only a row that will. */
static inline char *bpn_next_row(BpnPass *pass)
{
    if (unlikely(bpn_draft_bytes(pass) >= BPN_PARCEL_BYTES))
        pass->end_draft(pass);
    return pass->draft.rows + (Size)pass->draft.count * pass->file->row_bytes;
}

static inline void bpn_keep_row(BpnPass *pass)
{
    pass->draft.count++;
    pass->bytes += Max(pass->file->row_bytes, 1);
}

/* The steps of ending a draft. Packing empties the tallies. */
Size bpn_parcel_size(const BpnPass *pass);
void bpn_pack_parcel(BpnPass *pass, BpnParcel *parcel);
void bpn_answer_parcel(BpnPass *pass, BpnParcel *parcel);
void bpn_write_draft(BpnPass *pass, BpnParcel *parcel, BpnDraft *draft);

#endif
