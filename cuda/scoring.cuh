/* What engine.cu needs of scoring.cu. */
#ifndef BPN_SCORING_CUH
#define BPN_SCORING_CUH

#include "model/error.h"

extern "C" const struct BpnScoring bpn_cuda_scoring;

/* Loads the usual kernels on the thread's device, which CUDA would put off until their first use.
 */
bool load_scoring_kernels(BpnError *error);

#endif
