/* The engine that every host has. */
#ifndef BPN_CPU_ENGINE_H
#define BPN_CPU_ENGINE_H

#include "engine/engine.h"

extern const BpnEngine bpn_cpu_engine;

#endif
