/* Shares out what a group of players gains among them, by Shapley's rule. */
#ifndef BPN_SHAPLEY_H
#define BPN_SHAPLEY_H

#include <stdbool.h>

#include "model/arena.h"

/* With more players than these, the shares are estimated. */
#define BPN_EXACT_PLAYERS 11

typedef struct BpnGame {
    int32_t players;
    /* Puts a player in or takes it out. All are out at the start, and again at the end. */
    void (*place)(void *context, int32_t player, bool in);
    double (*worth)(void *context);
    void *context;
} BpnGame;

/*
 * Fills a share for each player. Exact or not, they add up to the worth of all less that of none,
 * and are the same every time. Returns false if memory runs out.
 */
bool bpn_shapley_values(const BpnGame *game, BpnArena *arena, double *shares);

#endif
