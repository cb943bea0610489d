/*
 * The plan node that predicts many rows at a time.
 *
 *                                             Custom Scan (BpnPredict)
 *     Seq Scan on t                             Output: id, bpn_predict('m', t)
 *       Output: id, bpn_predict('m', t)   =>    Filter: bpn_predict('m', t) > 0
 *       Filter: x = 1                           ->  Seq Scan on t
 *           AND bpn_predict('m', t) > 0               Output: id, x, a, b
 *                                                     Filter: x = 1
 *
 * The node takes over the last conditions and the select list of a scan, a join or the like, and
 * evaluates them for one row at a time, as that node would have. Each prediction function is still
 * called at its own place and time. All that differs is where the function gets the network's
 * outputs: the node has read some rows ahead, and had the worker predict them.
 *
 * So reading ahead is the one thing that could show, by an error in a row that nobody asks for. The
 * node reads ahead if every row will be asked for, or else if its input cannot fail and its own
 * errors can be put off until their row's turn. Otherwise, and whenever PostgreSQL checks an
 * updated row again or goes backwards, it passes rows on singly.
 *
 *     planner.c   walks a finished plan, and knows how much of each node's result is read
 *     split.c     splits a node in two, as drawn above
 *     hoist.c     moves the arguments of aggregates and window functions down, to be split off
 *     calls.c     finds the calls in an expression, and the conditions under which they are made
 *     risks.c     tells what may fail or have side effects
 *     exec.c      runs the node
 *     reader.c    reads its input, ahead or singly
 *     groups.c    runs a model once for all the calls with the same features
 *     ring.c      takes blocks of rows through the worker
 *
 * The scan tuple is the input's columns, and then a column for each call that the node serves.
 * Those only stand for the calls, for EXPLAIN to show. `custom_exprs` has a list for each of them:
 * its guard, its model, its layer or NULL, and then its features.
 */
#ifndef BPN_BATCH_H
#define BPN_BATCH_H

#include "pg/bpn.h"

#include "nodes/extensible.h"

#define BPN_BATCH_NAME "BpnPredict"

/* How many of a node's rows are read, once one is. From the most to the fewest. */
typedef enum BpnReach {
    BPN_REACH_ALL,
    BPN_REACH_AS_CLIENT, /* all, unless the client fetches a few at a time */
    BPN_REACH_SOME
} BpnReach;

/* The plan's `custom_private` is a list of these integers, and then each call's row type, if its
 * row comes as columns. */
enum {
    BPN_PRIVATE_SURE,        /* a BpnReach: what is certain */
    BPN_PRIVATE_LIKELY,      /* a BpnReach: what to prepare for */
    BPN_PRIVATE_EARLY_QUALS, /* how many conditions come before the first call */
    BPN_PRIVATE_CATCHES,     /* whether errors in those and in the features can be put off */
    BPN_PRIVATE_INPUT_SAFE,  /* whether the input cannot fail after its first row */
    BPN_PRIVATE_TENTATIVE,   /* whether a call gives NULL, unless its answer is ready */
    BPN_PRIVATE_COUNT
};

enum {
    BPN_CALL_GUARD,
    BPN_CALL_MODEL,
    BPN_CALL_LAYER,
    BPN_CALL_FEATURES
};

static inline int bpn_private(const CustomScan *plan, int item)
{
    return list_nth_int(linitial(plan->custom_private), item);
}

extern const CustomScanMethods bpn_batch_scan_methods;

void bpn_init_batch_planner(void);
void bpn_init_batch_scan(void);

#endif
