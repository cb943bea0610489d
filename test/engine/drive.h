/* Runs a problem on an engine, the way the training loop does. */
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
    bool omit_last_pass;    /* but keeps to the schedule of all */
} Manner;

/* Returns null if a call fails, with a note of why. */
Outcome *engine_train(const BpnEngine *engine, const Problem *problem, Manner manner);

#endif
