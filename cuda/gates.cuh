/* The members' gates (model/shaping.h). Every path has them, since the stage applies them. */
#ifndef BPN_GATES_CUH
#define BPN_GATES_CUH

#include "session.cuh"

/* These do nothing for a plan without shaping. */
void reserve_gates(BpnSession *session);
bool checkpoint_gates(BpnSession *session, int checkpoint);
bool keep_gates(BpnSession *session, int checkpoint, int member);

/* Follows the step of that number, if bpn_gates_move_after says so. */
bool move_gates(BpnSession *session, const BpnSteps *steps, int64_t step);

/* This is engine.h's. */
bool read_gates(BpnSession *session, int member, BpnGate *gates);

#endif
