/* Scoring on the CPU. */
#ifndef BPN_CPU_SCORING_H
#define BPN_CPU_SCORING_H

#include "engine/scoring.h"

extern const BpnScoring bpn_cpu_scoring;

#endif
