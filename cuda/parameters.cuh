/* The members' parameters on the device: their layout, their way in and out, and checkpoints. */
#ifndef BPN_PARAMETERS_CUH
#define BPN_PARAMETERS_CUH

#include "session.cuh"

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
