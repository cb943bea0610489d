/*
 * Values that are set aside during a scan, because only all the rows can show how to read them.
 * They go to a temporary file, and come back once, in the order of their rows.
 */
#ifndef BPN_SPOOL_H
#define BPN_SPOOL_H

#include "pg/bpn.h"

typedef struct BpnSpool BpnSpool;

/* It makes no file until it is written to. */
BpnSpool *bpn_create_spool(void);

/* An entry is a tag, which says whose it is, and then whatever bytes are written. */
void bpn_begin_entry(BpnSpool *spool, int64 row, int tag);
void bpn_write_spool(BpnSpool *spool, const void *bytes, Size size);

void bpn_rewind_spool(BpnSpool *spool);
/* The tag of the row's next entry, or -1 if it has no more. Every entry must be read whole. */
int bpn_next_entry(BpnSpool *spool, int64 row);
void bpn_read_spool(BpnSpool *spool, void *bytes, Size size);

void bpn_close_spool(BpnSpool *spool);

#endif
