/* The members' parameters on the device: their layout, their way in and out, and checkpoints. */
#ifndef BPN_PARAMETERS_CUH
#define BPN_PARAMETERS_CUH

#include "fragment.cuh"

/* Where a weight lies among a member's parameters. */
BPN_SHARED int64_t weight_index(const LayerPlace &place, bool tiled, uint32_t unit, uint32_t input)
{
    if (!tiled)
        return place.weights + (int64_t)unit * place.pitch + input;
    return place.weights +
           (int64_t)(unit / TILE * (place.inputs / TILE) + input / TILE) * TILE_VALUES +
           fp32_tile_index(unit % TILE, input % TILE);
}

/* Fills in the arrangement, the layers' places and the size. */
void arrange_parameters(Parameters *parameters, const BpnNetwork *network, Arrangement arrangement);
void reserve_parameters(BpnSession *session);

/* These are engine.h's. */
bool write_weights(BpnSession *session, int member, const void *parameters);
bool read_weights(BpnSession *session, int member, void *parameters);
bool checkpoint(BpnSession *session, int checkpoint);
bool read_losses(BpnSession *session, int checkpoint, BpnLossSums *sums);
bool keep(BpnSession *session, int checkpoint, int member);

#endif
