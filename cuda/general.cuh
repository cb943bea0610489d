/* The general path's forward pass, which also validates for the online path. */
#ifndef BPN_GENERAL_CUH
#define BPN_GENERAL_CUH

#include "session.cuh"

/* Sets stage.evaluation_rows, and reserves only what a forward pass needs. */
bool general_lay_out_evaluation(BpnSession *session);
bool general_validate(BpnSession *session, int rows);
void free_general(General *general);

#endif
