#include "protocol/messages.h"

const char bpn_build_id[] = BPN_BUILD_ID;
