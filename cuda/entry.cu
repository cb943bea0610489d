/*
 * The library's one symbol, which gives the engine only to a program with the same build id. It has
 * a file of its own, since the build id changes with any source.
 */
#include <string.h>

#include "engine/engine.h"

extern "C" const BpnEngine bpn_cuda_engine;

extern "C" const BpnEngine *bpn_engine_of_build(const char *build_id)
{
    return strcmp(build_id, BPN_BUILD_ID) == 0 ? &bpn_cuda_engine : NULL;
}
