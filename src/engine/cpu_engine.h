/* The engine that every host has, and what the worker needs to know of the processor. */
#ifndef BPN_CPU_ENGINE_H
#define BPN_CPU_ENGINE_H

#include "engine/engine.h"

extern const BpnEngine bpn_cpu_engine;

/* The processors that this process may run on. */
int bpn_cpu_count(void);

/* A value for OPENBLAS_CORETYPE if OpenBLAS has misjudged this processor, else NULL. */
const char *bpn_better_blas_kernels(void);

#endif
