/* The general path's forward pass, which also predicts, and validates for the online path. */
#ifndef BPN_GENERAL_CUH
#define BPN_GENERAL_CUH

#include "session.cuh"

/* Sets stage.evaluation_rows, and reserves only what a forward pass needs. */
bool general_lay_out_evaluation(BpnSession *session);
bool general_validate(BpnSession *session, int rows);
/* Waits, and fills real[rows][output units] on the host from the staged rows. */
bool general_predict(BpnSession *session, int rows, void *outputs);
void free_general(General *general);

#endif
