/*
 * A player's share is what it adds on joining, averaged over the orders in which all could join.
 * Few players are tried in every group, and many in a fixed sample of orders.
 */
#include "model/shapley.h"

#include <string.h>

#include "model/random.h"

/* An estimate costs about what the largest exact answer does, unless the players are very many. */
#define WORTHS (1 << BPN_EXACT_PLAYERS)
#define LEAST_ORDERS 8

static void place_all(const BpnGame *game, bool in)
{
    for (int32_t p = 0; p < game->players; p++)
        game->place(game->context, p, in);
}

/* Of all orders, the share in which a player joins one given group of `size` others. */
static double group_weight(int32_t players, int32_t size)
{
    double weight = 1.0 / players;

    for (int32_t k = 1; k <= size; k++)
        weight *= (double)k / (players - k);
    return weight;
}

static bool share_exactly(const BpnGame *game, BpnArena *arena, double *shares)
{
    uint32_t groups = 1U << game->players;
    double *worths = BPN_NEW(arena, double, groups);
    double weights[BPN_EXACT_PLAYERS];

    if (!worths)
        return false;
    for (int32_t size = 0; size < game->players; size++)
        weights[size] = group_weight(game->players, size);
    for (uint32_t group = 0; group < groups; group++) {
        for (int32_t p = 0; p < game->players; p++)
            game->place(game->context, p, group >> p & 1);
        worths[group] = game->worth(game->context);
    }
    for (uint32_t group = 0; group < groups; group++)
        for (int32_t p = 0; p < game->players; p++)
            if (!(group >> p & 1))
                shares[p] +=
                    weights[__builtin_popcount(group)] * (worths[group | 1U << p] - worths[group]);
    return true;
}

/*
 * The players join in a random order, and then leave in the same one, which is to join in its
 * reverse. Such a pair is exact for whatever players gain alone or in twos.
 */
static bool share_by_orders(const BpnGame *game, BpnArena *arena, double *shares)
{
    int32_t *order = BPN_NEW(arena, int32_t, game->players);
    int32_t pairs = BPN_MAX(WORTHS / game->players, LEAST_ORDERS) / 2;

    if (!order)
        return false;

    double worth = game->worth(game->context);

    for (int32_t pair = 0; pair < pairs; pair++) {
        uint64_t key = bpn_random(0, (uint64_t)pair);

        for (int32_t p = 0; p < game->players; p++) {
            int32_t other = (int32_t)(bpn_random(key, (uint64_t)p) % (uint64_t)(p + 1));

            order[p] = order[other];
            order[other] = p;
        }
        for (int32_t step = 0; step < 2 * game->players; step++) {
            int32_t player = order[step % game->players];
            bool joins = step < game->players;
            double before = worth;

            game->place(game->context, player, joins);
            worth = game->worth(game->context);
            shares[player] += (joins ? worth - before : before - worth) / (2 * pairs);
        }
    }
    return true;
}

bool bpn_shapley_values(const BpnGame *game, BpnArena *arena, double *shares)
{
    memset(shares, 0, game->players * sizeof(double));

    bool done = game->players <= BPN_EXACT_PLAYERS ? share_exactly(game, arena, shares)
                                                   : share_by_orders(game, arena, shares);

    place_all(game, false);
    return done;
}
