/*
 * Feeds a pass one piece, a range of blocks, at a time. The rows are those of a plan that only
 * filters and projects tables, or those of a file.
 */
#ifndef BPN_PIECES_H
#define BPN_PIECES_H

#include "pg/scan/pass.h"

#include "storage/spin.h"

typedef struct BpnTableBlocks {
    BlockNumber next;
    BlockNumber count;
} BpnTableBlocks;

/* What is left to read. It holds no pointer, so processes can share it. */
typedef struct BpnPieces {
    Size size;
    int workers; /* as many as PostgreSQL's settings give these tables */
    int64 blocks;
    BlockNumber first_blocks; /* of a parallel worker's pieces */
    BlockNumber most_blocks;

    slock_t lock;
    int64 taken;
    BpnTableBlocks tables[FLEXIBLE_ARRAY_MEMBER]; /* by their numbers in the range table */
} BpnPieces;

/* NULL for a plan of another kind. */
BpnPieces *bpn_divide_plan(const PlannedStmt *plan);
BpnPieces *bpn_divide_rows(int64 rows, int workers);

typedef struct BpnPieceRun {
    PlannedStmt *plan; /* NULL for the rows of a file */
    const char *sql;
    BpnPieces *pieces;
    BpnPass *pass;
    /* Once the pass has all of a piece's rows. Returns whether to take another. May be NULL. */
    bool (*after_piece)(struct BpnPieceRun *run);
    BlockNumber wanted_blocks;

    /* Of the piece that is being read. Pieces are numbered in the order of a serial scan. */
    int64 number;
    BlockNumber blocks;
} BpnPieceRun;

void bpn_run_pieces(BpnPieceRun *run);

#endif
