/* Runs a problem on an engine, the way the training loop and the scorer do. */
#ifndef BPN_TEST_DRIVE_H
#define BPN_TEST_DRIVE_H

#include "problem.h"

/* Ways to run a problem. All zero is the plain one. */
typedef struct Manner {
    Random *slicer;         /* cuts calls into pieces at random */
    bool slice_validation;  /* those of validate too */
    bool streamed;          /* moves the rows about in the block before each pass */
    int64_t first_row;      /* leaves the block unwritten before this */
    uint64_t stopped;       /* members that are inactive after the first pass */
    bool keep_last_but_one; /* returns that pass's weights, chosen after the last was queued */
} Manner;

/* Returns null if a call fails, with a note of why. */
Outcome *engine_train(const BpnEngine *engine, const Problem *problem, Manner manner);
/* Fills outputs[row_count][output units] from the initial weights, and rows cut to their slots. */
bool engine_predict(const BpnEngine *engine, const Problem *problem, Manner manner,
                    double *outputs);

#endif
