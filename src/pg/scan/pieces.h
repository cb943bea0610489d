/* Runs a plan that only filters and projects tables one piece, a range of blocks, at a time. */
#ifndef BPN_PIECES_H
#define BPN_PIECES_H

#include "pg/bpn.h"

#include "storage/spin.h"
#include "tcop/dest.h"

typedef struct BpnTableBlocks {
    BlockNumber next;
    BlockNumber count;
} BpnTableBlocks;

/* What is left to read. It holds no pointer, so processes can share it. */
typedef struct BpnPieces {
    Size size;
    int workers; /* as many as PostgreSQL's settings give these tables */
    int64 blocks;
    BlockNumber piece_blocks;

    slock_t lock;
    int64 taken;
    BpnTableBlocks tables[FLEXIBLE_ARRAY_MEMBER]; /* by their numbers in the range table */
} BpnPieces;

/* NULL for a plan of another kind. Each table is one piece until `piece_blocks` is lowered. */
BpnPieces *bpn_divide_plan(const PlannedStmt *plan);

typedef struct BpnPieceRun {
    PlannedStmt *plan;
    const char *sql;
    BpnPieces *pieces;
    DestReceiver *receiver;
    /* Once the receiver has all of a piece's rows. Returns whether to take another. May be NULL. */
    bool (*after_piece)(struct BpnPieceRun *run);

    /* Of the piece that is being read. Pieces are numbered in the order of a serial scan. */
    int64 number;
    BlockNumber blocks;
} BpnPieceRun;

void bpn_run_pieces(BpnPieceRun *run);

#endif
