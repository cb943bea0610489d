/* The one file that is compiled again whenever any source changes: see src/build_id.mk. */
#include "protocol/build_id.h"

const char bpn_build_id[] = BPN_BUILD_ID;
