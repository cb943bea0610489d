/* The input rows of a batch node, read ahead where that is allowed, and singly elsewhere. */
#ifndef BPN_READER_H
#define BPN_READER_H

#include "pg/batch/groups.h"

typedef struct BpnReadAhead BpnReadAhead;

/* `early` filters rows before anything is predicted. `wanted` is what is evaluated afterwards. */
BpnReadAhead *bpn_create_reader(CustomScanState *node, BpnCurrentRow *current, List *groups,
                                List *early, Node *wanted);

/*
 * Makes the next row the current one, or returns false. With `client_reads_all`, the statement is
 * known to run to its end.
 */
bool bpn_next_input(BpnReadAhead *reader, bool client_reads_all);

/* Forgets what it has read, for the input to start again or to end. */
void bpn_reset_reader(BpnReadAhead *reader);

#endif
