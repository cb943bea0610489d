/*
 * Values that are set aside during a scan, because only all the rows can show how to read them.
 * They go to a temporary file in chunks, which several processes may write in any order, and come
 * back in the order of their rows.
 */
#ifndef BPN_SPOOL_H
#define BPN_SPOOL_H

#include "pg/scan/temp_file.h"

#include "lib/stringinfo.h"
#include "port/atomics.h"

#define BPN_NO_STREAM (-1) /* of a chunk that holds no entries */

/* In the memory that a leader shares with its parallel workers. */
typedef struct BpnSharedSpool {
    char path[MAXPGPATH];
    pg_atomic_uint64 size;
} BpnSharedSpool;

/* Zeroed, it is empty. It makes no file until it is written to or shared. */
typedef struct BpnSpool {
    File file;
    int64 size;
    BpnSharedSpool *shared;
} BpnSpool;

/* Its bytes follow it. */
typedef struct BpnEntry {
    int32 row; /* counted from its chunk's first */
    int32 tag; /* says whose it is */
    int32 size;
} BpnEntry;

/* Returns room for the entry's bytes. A chunk's entries must be added in the order of their rows.
 */
char *bpn_add_entry(StringInfo chunk, BpnEntry entry);
/* Adds again, for another row, the entry whose bytes start at that place in the chunk. */
void bpn_repeat_entry(StringInfo chunk, int32 place, int32 row);
/*
 * Empties the chunk, and returns where its bytes lie in the file. The chunks of one stream have no
 * row in common.
 */
int64 bpn_write_chunk(BpnSpool *spool, int stream, int64 first_row, StringInfo chunk);
void bpn_close_spool(BpnSpool *spool);

void bpn_share_spool(BpnSpool *spool, BpnSharedSpool *shared);
void bpn_join_spool(BpnSpool *spool, BpnSharedSpool *shared);
/* For the leader: counts what its workers have written against temp_file_limit. */
void bpn_charge_for_spool(BpnSpool *spool);

typedef struct BpnSpoolReader BpnSpoolReader;

/* Of a stream that is no longer written to. */
BpnSpoolReader *bpn_open_spool(const BpnSpool *spool, int stream);
/* The row's next entry, or NULL if it has no more. Rows may be left out, but not come back to. */
const BpnEntry *bpn_next_entry(BpnSpoolReader *reader, int64 row);
/* Where the bytes of the entry that was just returned lie in the file. */
int64 bpn_entry_offset(const BpnSpoolReader *reader, const BpnEntry *entry);

#endif
